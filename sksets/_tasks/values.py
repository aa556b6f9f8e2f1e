"""One or several numbers per set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sksets._data import Store, check_wild_targets
from sksets._tasks.base import Params, Task
from sksets._tasks.reading import as_numbers, check_width
from sksets._tasks.targets import Target


@dataclass
class ValueTask(Task):
    """Its results are in the target's units."""

    kind = "values"
    shape: list[int] = field(default_factory=list)  # of one set's target
    loss: str = "squared_error"  # with its quantile, if it has one
    is_non_negative: list[bool] = field(default_factory=list)  # by output, in all of training

    def encode(self, y: np.ndarray, name: str, params: Params, first: bool) -> Target:
        loss = params.get("loss", self.loss)
        loss = f"quantile {params['quantile']}" if loss == "quantile" else loss
        if first:
            self.shape, self.loss, self.is_non_negative = list(y.shape[1:]), loss, [True]
        values = check_width(as_numbers(y, name), int(np.prod(self.shape)))
        if loss == "poisson" and (values < 0).any():
            raise ValueError(
                f"loss='poisson' needs non-negative targets, but {name} has {values.min():g} at "
                f"position {values.min(1).argmin()}. Use another loss."
            )
        if name == "y":
            self.is_non_negative = np.logical_and(
                (values >= 0).all(0), self.is_non_negative
            ).tolist()
        return Target(values)

    def weigh(
        self, target: Target, weights: np.ndarray, sets: Store, name: str, params: Params
    ) -> np.ndarray:
        fix = "use loss='absolute_error', or fit the target's logarithm."
        is_robust = self.loss not in ("squared_error", "poisson")
        check_wild_targets(target.values, weights, sets, name, None if is_robust else fix)
        return weights

    def fit_loss(
        self, target: Target, weights: np.ndarray, params: Params, losses: Mapping[str, Any]
    ) -> Any:
        y = target.values
        if self.loss == "squared_error":
            return losses["values"].fit(y, weights)
        if self.loss != "poisson":
            quantile = 0.5 if self.loss == "absolute_error" else params["quantile"]
            return losses["quantiles"].fit(y, weights, quantile)
        if not y.any(0).all():
            raise ValueError("loss='poisson' needs a positive target, but y is zero throughout.")
        return losses["rates"].fit(y, weights)

    def for_metric(self, y: np.ndarray) -> np.ndarray:
        return as_numbers(y)

    def predictions(self, results: np.ndarray) -> np.ndarray:
        return self.bounded(results).reshape(-1, *self.shape)

    def bounded(self, values: np.ndarray) -> np.ndarray:
        return np.where((values < 0) & self.is_non_negative, 0, values)
