"""Times to an event, from sets."""

from typing import Any

from sklearn.utils import Tags

from sksets._data import with_allow
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.parameters import with_shared_docs
from sksets._predicting import SurvivalPredictions
from sksets._runtime import FittedModel
from sksets._tasks import SurvivalTask, concordance, read_survival, read_weights


@with_shared_docs
class SetTransformerSurvival(SurvivalPredictions, BaseSetTransformer, module="sksets"):
    """Predict when an event will come to each set, from durations that may be censored.

    `y` is a structured array as in scikit-survival, or a frame or an (n_sets, 2) array with the
    event and the duration in either order. The event is true where it was seen, and false where the
    set was only followed for so long. A 1-D `y` is durations with no censoring. Timedeltas count in
    days. Competing risks and late entry are not supported.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetTransformerSurvival
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(rng.integers(1, 9), 1)) for _ in range(200)]
    >>> lives = rng.exponential([np.exp(-2 * elements.mean()) for elements in X])
    >>> y = np.column_stack([lives < 2, lives.clip(max=2)])  # followed for 2 years
    >>> model = SetTransformerSurvival(n_estimators=2, random_state=0).fit(X, y)
    >>> (model.predict_survival([[[-1.0]], [[1.0]]], times=[1]) > 0.5).tolist()
    [[True], [False]]
    """

    _task_type = SurvivalTask

    @with_allow
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute Harrell's concordance of the predicted risks.

        Parameters
        ----------
        X : collection of sets
            Sets with the columns seen in `fit`.
        y : array-like
            The event and the duration of each set, as for `fit`.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set. A pair weighs the product of its two.

        Returns
        -------
        float
            Of the pairs where one set is known to fail first, the share in which it has the higher
            risk. Chance gives 0.5.
        """
        self._check_periods(X, is_test=True)
        sets = self._read(X)
        outcomes = read_survival(y, sets, "y", is_fitted_on=False)
        weights = read_weights(sample_weight, sets)
        return concordance(outcomes, self._infer(FittedModel.results, sets)[:, 0], weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = True
        return tags
