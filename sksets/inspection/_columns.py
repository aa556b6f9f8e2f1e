"""How a fitted model reads each column, and how new values compare with those that it saw."""

from typing import Any

import numpy as np
import pandas as pd

from sksets._data import CHECKS, allowing, column_shares, read_for_predict
from sksets._encoding import describe_columns, known_levels
from sksets._estimators import unwrap


@allowing(CHECKS)  # it is how a user looks into a refusal
def column_report(estimator: Any, X: Any = None) -> pd.DataFrame:
    """Report how a model reads each column, and what is new to it in `X`.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets estimator, or a pipeline, search or other wrapper around one.
    X : collection of sets, default=None
        Sets to compare with the training sets.

    Returns
    -------
    DataFrame
        One row per column that reaches the sksets estimator, by name.

        - ``table``: its table, or missing for a set-level feature.
        - ``read_as``: "number", "duration", "vector", "category", "text", "datetime", or in a
          history "time" and "age".
        - ``used``: False if the model ignores its values, because they never varied in training or
          no category repeated.

        With `X` there are three shares more, from up to 100,000 rows of each table. They are NaN
        where they do not apply.

        - ``missing``: of the rows.
        - ``unseen``: of the categories that are present, those that the model does not know.
        - ``out_of_range``: of the values that are present, those beyond the least or the most in
          training. A model keeps those two rounded outwards.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier
    >>> from sksets.inspection import column_report
    >>> model = SetTransformerClassifier(max_epochs=1).fit([["egg", "jam"], ["egg"]], [0, 1])
    >>> column_report(model, [["egg", "rice"]])[["read_as", "unseen"]].to_dict("records")
    [{'read_as': 'category', 'unseen': 0.5}]
    """
    model, X = unwrap(estimator, X, of_elements_too=X is None)
    report = describe_columns(model.schema, model.encoding)
    if X is None:
        return report
    sets = read_for_predict(X, model.schema, owner=type(model.estimator).__name__, name=None)
    sets = model.encoding.frame.placed(sets) if model.encoding.frame else sets
    levels = known_levels(model.schema, model.encoding)
    report = report.join(column_shares(sets, model.schema, levels))
    report.loc[report["read_as"] == "time", "missing"] = 0.0
    report.loc[report["read_as"] == "text", "unseen"] = np.nan  # new cells share words with old
    report.loc[report["read_as"] == "age", "out_of_range"] = np.nan  # the date itself is not read
    return report
