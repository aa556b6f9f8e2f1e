"""Times to an event, which may be censored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sksets._data import Store
from sksets._tasks.base import Params, Task
from sksets._tasks.reading import read_survival
from sksets._tasks.targets import SurvivalTarget, Target

_SETS_AT_ONCE = 4096  # whose whole curves are held


@dataclass
class SurvivalTask(Task):
    """Its results are a set's risk, and then its hazard ratio in each interval."""

    kind = "survival"
    # Kaplan-Meier's curve of the training sets: its "times", its "hazards" there, and the interval
    # of each among the "intervals".
    baseline: dict[str, np.ndarray] = field(default_factory=dict)
    last_followed: float = 0.0

    def read(self, y: Any, sets: Store, name: str, params: Params, first: bool) -> Target:
        return SurvivalTarget(read_survival(y, sets, name))

    def fit_loss(
        self, target: Target, weights: np.ndarray, params: Params, losses: Mapping[str, Any]
    ) -> Any:
        if not target.values[:, 0].any():
            raise ValueError(
                "y has no event at all, among the sets that have a weight, so there is no time to "
                "learn. The event must be true where it was seen, and false where the set was "
                "censored. If it is so, follow the sets for longer."
            )
        loss = losses["hazards"].fit(target.values, weights, target.n_outputs)
        state = loss.state()
        self.baseline = {name: state[name] for name in ("times", "hazards")}
        self.baseline["intervals"] = state["intervals"].argmax(1)
        self.last_followed = float(target.values[:, 1].max())
        return loss

    def response(self, results: np.ndarray) -> np.ndarray:
        return results[:, :1]

    def curves(self, results: np.ndarray) -> Iterator[np.ndarray]:
        """For some sets at a time, the chance of lasting until the first time and past each."""
        for ratios in np.split(results[:, 1:], range(_SETS_AT_ONCE, len(results), _SETS_AT_ONCE)):
            hazards = ratios[:, self.baseline["intervals"]] * self.baseline["hazards"]
            yield np.exp(-np.pad(hazards.cumsum(1), ((0, 0), (1, 0))))
