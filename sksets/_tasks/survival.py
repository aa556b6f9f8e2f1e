"""Times to an event, which may be censored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sksets._data import Store
from sksets._tasks.base import Params, Task
from sksets._tasks.reading import read_survival
from sksets._tasks.targets import SurvivalTarget, Target

_NEARLY_NONE = 0.05  # of the sets, that a curve may have left before its last step
_SETS_AT_ONCE = 4096  # whose whole curves are held
_PRECISION = 1e-3  # the share of a duration by which rounding may move it


@dataclass
class SurvivalTask(Task):
    """Its results are a set's risk, and then its hazard ratio in each interval."""

    kind = "survival"
    # Kaplan-Meier's curve of the training sets: its "times", its "hazards" there, and the interval
    # of each among the "intervals".
    baseline: dict[str, np.ndarray] = field(default_factory=dict)
    last_followed: float = 0.0
    ends_at_zero: bool = False  # whether no training set is known to outlast the last event

    def read(self, y: Any, sets: Store, name: str, params: Params, first: bool) -> Target:
        outcomes = read_survival(y, sets, name)
        if self.ends_at_zero:  # which later training may disprove
            self.ends_at_zero = not _outlasts(outcomes, self.last_followed)
        return SurvivalTarget(outcomes)

    def fit_loss(
        self, target: Target, weights: np.ndarray, params: Params, losses: Mapping[str, Any]
    ) -> Any:
        if not target.values[:, 0].any():
            raise ValueError(
                "y has no event at all, among the sets that have a weight, so there is no time to "
                "learn. The event must be true where it was seen, and false where the set was "
                "censored. If it is so, follow the sets for longer."
            )
        # The loss counts an event at its next time, and a curve has fallen from its step on. So
        # the one rounds up and the other down, and both are exact at every training duration.
        below, above, places = _round_both_ways(target.values[:, 1])
        outcomes = np.column_stack([target.values[:, 0], above[places]])
        loss = losses["hazards"].fit(outcomes, weights, target.n_outputs)
        state = loss.state()
        self.baseline = {
            "times": below[above.searchsorted(state["times"])],
            "hazards": state["hazards"],
            "intervals": state["intervals"].argmax(1),
        }
        self.last_followed = float(above[-1])
        # Under censoring, the last set's event says little of those that were no longer followed.
        is_spent = outcomes[:, 0].all() or np.exp(-state["hazards"][:-1].sum()) < _NEARLY_NONE
        self.ends_at_zero = bool(is_spent) and not _outlasts(outcomes, self.last_followed)
        return loss

    def response(self, results: np.ndarray) -> np.ndarray:
        return results[:, :1]

    def curves(self, results: np.ndarray) -> Iterator[np.ndarray]:
        """For some sets at a time, the chance of lasting until the first time and past each."""
        for ratios in np.split(results[:, 1:], range(_SETS_AT_ONCE, len(results), _SETS_AT_ONCE)):
            hazards = ratios[:, self.baseline["intervals"]] * self.baseline["hazards"]
            if self.ends_at_zero:  # however low a set's ratio is
                hazards[:, -1] = np.inf
            yield np.exp(-np.pad(hazards.cumsum(1), ((0, 0), (1, 0))))


def _outlasts(outcomes: np.ndarray, time: float) -> bool:
    """Whether any set is known to last beyond a time. One that is censored there does."""
    events, durations = outcomes.T
    return bool(np.where(events > 0, durations > time, durations >= time).any())


def _round_both_ways(durations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct durations rounded down and up, and the place of each set's among them.

    A stored model is to hold no duration that only one set has. Whole numbers stay as they are, and
    no duration is moved as far as its neighbour.
    """
    exact, places, counts = np.unique(durations, return_inverse=True, return_counts=True)
    gaps = np.diff(exact, prepend=-np.inf, append=np.inf)
    room = np.minimum.reduce([gaps[:-1], gaps[1:], _PRECISION * exact])
    scale = 10 ** np.ceil(-np.log10(room.clip(1e-300, 1)))
    digits = np.round(exact * scale, 6)  # or 0.29 would have 28.999 hundredths
    below, above = np.where(
        counts > 1, exact, np.stack([np.floor(digits), np.ceil(digits)]) / scale
    )
    return np.minimum(below, exact), np.maximum(above, exact), places
