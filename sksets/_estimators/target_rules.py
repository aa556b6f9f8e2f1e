"""How classifiers and regressors of sets or elements read their targets and choose a loss."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from sksets._constraints import FRACTION, one_of
from sksets._data import Store
from sksets._estimators import targets
from sksets._estimators.class_weights import class_weights, label_weights
from sksets._estimators.fitting import Fitting
from sksets._model import LabelLogLoss, LogLoss, Objective, PinballLoss, PoissonLoss, SquaredError
from sksets._targets import ClassTarget, Target, ValueTarget

VALUE_ATTRIBUTES = ("_target_shape", "_fitted_loss", "_is_non_negative")
VALUE_CONSTRAINTS = {
    "loss": [one_of("squared_error", "absolute_error", "poisson", "quantile")],
    "quantile": [FRACTION],
}


class LearnsClasses(Fitting):
    class_weight: Any

    def _read_target(self, y: Any, sets: Store, name: str, first: bool) -> Target:
        labels = targets.as_labels(targets.read_target(y, sets, type(self).__name__, name))
        if first:
            announced = self.__dict__.pop("_announced_classes", None)
            self._label_dtype = labels.dtype.name if labels.ndim == 2 else None
            self.classes_ = targets.classes_of(labels, announced)
        return targets.encode_labels(labels, self.classes_, self._label_dtype is not None)

    def _weigh(self, target: Target | None, weights: np.ndarray) -> np.ndarray:
        # With several labels, the objective weighs each one.
        if self.class_weight is None or not isinstance(target, ClassTarget):
            return weights
        by_class = class_weights(self.class_weight, self.classes_, target.values, weights)
        return weights * by_class[target.values]

    def _make_objective(self, target: Target, weights: np.ndarray) -> Objective:
        y = target.values
        if isinstance(target, ClassTarget):
            return LogLoss.fit(y, weights, target.n_classes)
        return LabelLogLoss.fit(y, weights, label_weights(self.class_weight, y, weights))


class LearnsValues(Fitting):
    _target_attributes: ClassVar[tuple[str, ...]] = VALUE_ATTRIBUTES
    _is_non_negative: list[bool] | None = None
    loss: str
    quantile: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _read_target(self, y: Any, sets: Store, name: str, first: bool) -> Target:
        values = targets.read_target(y, sets, type(self).__name__, name)
        loss = f"quantile {self.quantile}" if self.loss == "quantile" else self.loss
        if first:
            self._target_shape, self._fitted_loss = list(values.shape[1:]), loss
        if loss != self._fitted_loss:
            raise ValueError(
                f"The loss is now {loss}, but the model was fitted with {self._fitted_loss}, so "
                "training cannot continue from it. Call fit with warm_start=False."
            )
        values = targets.check_width(targets.as_numbers(values), int(np.prod(self._target_shape)))
        if self.loss == "poisson" and (values < 0).any():
            raise ValueError(
                f"loss='poisson' needs non-negative targets, but {name} has {values.min():g} at "
                f"position {values.min(1).argmin()}. Use another loss."
            )
        if name == "y" and (first or self._is_non_negative):
            was_so = np.array(first or self._is_non_negative)
            self._is_non_negative = (was_so & (values >= 0).all(0)).tolist()
        return ValueTarget(values)

    def _advice_on_wild_targets(self) -> str | None:
        if self.loss in ("absolute_error", "quantile"):
            return None
        return "use loss='absolute_error', or fit the target's logarithm."

    def _make_objective(self, target: Target, weights: np.ndarray) -> Objective:
        y = target.values
        if self.loss == "squared_error":
            return SquaredError.fit(y, weights)
        if self.loss != "poisson":
            return PinballLoss.fit(y, weights, self.quantile if self.loss == "quantile" else 0.5)
        if not y.any(0).all():
            raise ValueError("loss='poisson' needs a positive target, but y is zero throughout.")
        return PoissonLoss.fit(y, weights)
