"""Finding the sksets model inside a search or a pipeline."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from sksets._data import SetArray, read_sets
from sksets._estimators.base import BaseSetTransformer


def model_and_sets(estimator: Any, X: Any) -> tuple[BaseSetTransformer, SetArray]:
    """The final estimator, and `X` as it reaches that estimator."""
    given = X
    while not isinstance(estimator, BaseSetTransformer):
        if isinstance(estimator, Pipeline):
            for _, step in estimator.steps[:-1]:
                X = X if step is None or step == "passthrough" else step.transform(X)
            estimator = estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise TypeError(
                f"Got a {type(estimator).__name__}. Pass a fitted sksets estimator, or a fitted "
                "pipeline or search that ends in one."
            )
    sets = estimator._read(X)
    if X is not given and not np.array_equal(read_sets(given).sizes, sets.sizes):
        raise ValueError(
            "The pipeline adds or removes elements, so values cannot be traced back to X. "
            "Pass its last step, with the sets as they reach it."
        )
    return estimator, sets
