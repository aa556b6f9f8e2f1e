"""How far new sets, and their predictions, have moved from those of training."""

from typing import Any

import pandas as pd

from sksets._data import CHECKS, allowing
from sksets._estimators import unwrap


@allowing(CHECKS)  # it is how a user looks into a refusal
def drift_report(estimator: Any, X: Any) -> pd.DataFrame:
    """Report how far each input, and the prediction, have moved since `fit`.

    `predict` refuses or warns of only a gross change. This shows a slow one too, and refuses none.
    It needs no labels.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets estimator, or a pipeline, search or other wrapper around one.
    X : collection of sets
        The sets that are being scored, such as all of this month's.

    Returns
    -------
    DataFrame
        A row for each column, where a time stands for the rows' ages. One more for each table's
        ``"(size)"``, and except for an encoder one for the ``"(prediction)"``. The largest distance
        comes first.

        - ``fit``, ``now``: a typical value. That is the median, or the commonest level. For text it
          is the share of new words. For a time it is the median age of a set's latest row, in days
          for timestamps. ``fit`` is rounded, since a model holds no set's exact values.
        - ``distance``: from 0 to 1, the largest change in the share of the values under a
          quantile, in a level, or missing. Chance, the differences between the cutoffs of
          training, and the ageing of histories since then do not count.

    Raises
    ------
    ValueError
        If an older sksets fitted the model.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier, group_sets
    >>> from sksets.datasets import make_orders
    >>> from sksets.inspection import drift_report
    >>> orders, customers = make_orders(200, as_tables=True, random_state=0)
    >>> X, y = group_sets(orders, "customer", sets=customers, target="churned")
    >>> model = SetTransformerClassifier(max_epochs=1, random_state=0).fit(X, y)
    >>> orders["amount"] *= 1.5
    >>> X = group_sets(orders, "customer", sets=customers, drop="churned")
    >>> drift_report(model, X).drop("(prediction)").index[0]
    'amount'
    """
    model, X = unwrap(estimator, X)
    return model.drift_report(X)
