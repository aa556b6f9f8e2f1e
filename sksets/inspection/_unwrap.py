"""Finding the sksets model inside a search or a pipeline."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from sksets._data import SetArray, read_sets
from sksets._estimators.base import BaseSetTransformer


def unwrap(estimator: Any) -> tuple[list[Any], BaseSetTransformer]:
    """The transformers that come first, and the final estimator."""
    steps = []
    while not isinstance(estimator, BaseSetTransformer):
        if isinstance(estimator, Pipeline):
            steps += [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
            estimator = estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise TypeError(
                f"Got a {type(estimator).__name__}. Pass a fitted sksets estimator, or a fitted "
                "pipeline or search that ends in one."
            )
    return steps, estimator


def model_and_sets(estimator: Any, X: Any) -> tuple[BaseSetTransformer, SetArray]:
    """The final estimator, and `X` as it reaches that estimator."""
    (steps, estimator), given = unwrap(estimator), X
    for step in steps:
        X = step.transform(X)
    sets = estimator._read(X)
    if X is not given and not np.array_equal(read_sets(given).sizes, sets.sizes):
        raise ValueError(
            "The pipeline adds or removes elements, so values cannot be traced back to X. "
            "Pass its last step, with the sets as they reach it."
        )
    return estimator, sets
