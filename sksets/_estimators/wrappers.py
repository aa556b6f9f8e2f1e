"""Finding the sksets estimator inside a pipeline, a search or another wrapper."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.fitting import Fitting
from sksets._estimators.probe import Probe


def unwrap(estimator: Any, X: Any = None, *, of_elements_too: bool = False) -> tuple[Probe, Any]:
    """A probe of the final estimator, which must be fitted, and any `X` as it reaches that."""
    steps = []
    while not isinstance(estimator, Fitting):
        if isinstance(estimator, Pipeline):
            steps += [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
            estimator = estimator[-1]
        elif isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
            # A threshold changes no probability. A fixed one may wrap a model that was fitted.
            estimator = getattr(estimator, "estimator_", estimator.estimator)
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise TypeError(f"Got a {type(estimator).__name__}. {_way_out(estimator, steps)}")
    if not (of_elements_too or isinstance(estimator, BaseSetTransformer)):
        raise TypeError(
            f"{type(estimator).__name__} predicts for each element, and this takes only models of "
            "whole sets. For its columns, use sklearn.inspection.permutation_importance."
        )
    model = Probe(estimator)
    for step in steps:
        X = None if X is None else step.transform(X)
    return model, X


def _way_out(estimator: Any, steps: list[Any]) -> str:
    if any(isinstance(step, BaseSetTransformer) for step in steps):
        return "Pass the pipeline up to its sksets step, such as pipeline[:-1]."
    if hasattr(estimator, "refit"):
        return "Fit the search with refit=True first, so that it keeps its best model."
    return (
        "Pass a fitted sksets estimator, or a fitted pipeline, search, FrozenEstimator or "
        "threshold classifier that ends in one. An exported model can only predict."
    )
