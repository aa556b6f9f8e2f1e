"""One value per column."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import check_scoring
from sklearn.utils import check_scalar

from sksets._data import (
    Allow,
    DataError,
    DataWarning,
    Store,
    allowing,
    as_set_array,
    check_target_alignment,
    permute_column,
    read_per_set,
    read_sets,
)
from sksets._estimators import also_allowing, unwrap


def feature_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    random_state: Any = None,
    allow: Allow = (),
) -> pd.DataFrame:
    """Measure how far the score falls when each column is shuffled.

    A column of the elements is shuffled across all elements, and a set-level feature across sets.
    Shuffling a time gives the rows other ages. Where very many sets share a long history, as under
    a busy key, its rows swap their times instead: that hides which are recent, but not their pace.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator, pipeline or search that takes sets.
    X : collection of sets
        Sets, preferably held out from training.
    y : array-like of shape (n_sets,) or (n_sets, n_outputs)
        Their targets.
    scoring : str or callable, default=None
        A scikit-learn scorer. By default, the estimator's ``score``.
    n_repeats : int, default=5
        Number of shuffles per column.
    random_state : int, RandomState instance or None, default=None
        Seed for the shuffles.
    allow : str or list of str, default=()
        Checks whose :class:`~sksets.DataError` to accept, beside those that the estimator allows.

    Returns
    -------
    DataFrame
        One row per column of `X`, by name, the most important first, with the mean fall
        ("importance") and its standard deviation ("std").

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetTransformerRegressor
    >>> from sksets.inspection import feature_importance
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(3, 2)) for _ in range(100)]
    >>> y = [elements[:, 1].sum() for elements in X]
    >>> model = SetTransformerRegressor(n_estimators=2, max_epochs=5).fit(X, y)
    >>> feature_importance(model, X, y).index.tolist()
    ['x1', 'x0']
    """
    check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
    estimator = also_allowing(estimator, allow)
    model = _model_of_sets(estimator)
    with allowing(getattr(model, "allow", allow)):
        scorer, sets = check_scoring(estimator, scoring), read_sets(X)
        check_target_alignment(sets, y)
        if y is not None and not hasattr(model, "predict_survival"):  # whose y has named columns
            y = read_per_set(y, "y")
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    rng = np.random.default_rng(random_state)

    def score(shuffled: Store, accepted: list[str]) -> float:
        """The intact sets have passed the checks, so one that fails now found our own shuffling."""
        try:
            return scorer(also_allowing(estimator, accepted), as_set_array(shuffled), y)
        except DataError as error:
            if error.check in accepted:  # its step lies in a wrapper that hides it
                raise
            return score(shuffled, [*accepted, error.check])

    intact = scorer(estimator, as_set_array(sets), y)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # we broke these ourselves
        falls = np.array(
            [
                [intact - score(permute_column(sets, j, rng), []) for _ in range(n_repeats)]
                for j in range(len(sets.names))
            ]
        )
    table = pd.DataFrame({"importance": falls.mean(1), "std": falls.std(1)}, index=list(sets.names))
    return table.sort_values("importance", ascending=False, kind="stable")


def _model_of_sets(estimator: Any) -> Any:
    """The final sksets estimator, if there is one. A model of elements is refused."""
    try:
        unwrap(estimator, of_elements_too=True)
    except TypeError:
        return None
    return unwrap(estimator)[0].estimator
