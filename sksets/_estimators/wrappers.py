"""Finding the sksets estimator inside a pipeline, a search or another wrapper."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from sksets._data import Allow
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


def also_allowing(estimator: Any, allow: Allow) -> Any:
    """A twin of a fitted estimator, in which each sksets step allows these checks too.

    Each step reads its input under its own `allow`, however deep it lies in wrappers. So the
    wrappers and the steps are copied, and share all else with the user's, which stay as they are.
    """
    if type(estimator) in (list, tuple):
        return type(estimator)(also_allowing(part, allow) for part in estimator)
    is_estimator = any(hasattr(estimator, name) for name in ("get_params", "estimator", "allow"))
    if not allow or not is_estimator or isinstance(estimator, type):
        return estimator
    state = vars(estimator)
    if "allow" in state:
        changes = {"allow": _names(state["allow"]) + _names(allow)}
    else:
        changes = {name: also_allowing(part, allow) for name, part in state.items()}
    twin = object.__new__(type(estimator))  # copy.copy would rebuild a model from its state
    vars(twin).update(state | changes)
    return twin


def _names(allow: Allow) -> list[str]:
    return [allow] if isinstance(allow, str) else list(allow)


def _way_out(estimator: Any, steps: list[Any]) -> str:
    if any(isinstance(step, BaseSetTransformer) for step in steps):
        return "Pass the pipeline up to its sksets step, such as pipeline[:-1]."
    if hasattr(estimator, "refit"):
        return "Fit the search with refit=True first, so that it keeps its best model."
    return (
        "Pass a fitted sksets estimator, or a fitted pipeline, search, FrozenEstimator or "
        "threshold classifier that ends in one. An exported model can only predict."
    )
