"""Finding the sksets estimator inside a search or a pipeline."""

from typing import Any

from sklearn.pipeline import Pipeline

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
