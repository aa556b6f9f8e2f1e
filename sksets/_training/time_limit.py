"""Sharing out `max_time`.

The steps that cannot be cut short take as many sets as their share affords, at the rates in
`costs.py`. The networks follow the clock, and so absorb any error in those rates.
"""

import math
from collections.abc import Callable
from time import monotonic

import numpy as np

from sksets._training.costs import encoding_seconds
from sksets._training.examples import Examples

# Shares of the time. They are upper limits, which few fits all reach.
_ENCODING = 0.25
EACH_PATH = 0.2  # beside the networks
VALIDATION = 0.03  # after each epoch
NETWORKS = 0.75  # what their work is planned for
_LEAST_TRAINING = 0.1  # what they get, even if the steps before them overran
_CALIBRATION = 0.08  # set aside for after the last step

_MIN_SETS = 128  # that any step takes, however short the time


class TimeLimit:
    """It counts from its creation. With no `seconds`, it limits nothing."""

    def __init__(self, seconds: float | None):
        self.seconds, self.started = seconds or math.inf, monotonic()

    def affordable(self, seconds_per_set: np.ndarray, share: float) -> int:
        """How many of the first sets a step can take."""
        count = seconds_per_set.cumsum().searchsorted(share * self.seconds, "right")
        return min(len(seconds_per_set), max(_MIN_SETS, int(count)))

    def to_encode(self, examples: Examples) -> Examples:
        """The first sets, if there is no time to encode them all."""
        sets = examples.sets
        count = self.affordable(encoding_seconds(sets.sizes, sets.width), _ENCODING)
        if count == len(sets):
            return examples
        first = examples.take(np.arange(count))
        return first._replace(weights=first.weights / first.weights.mean())

    def start_training(self) -> Callable[[], float] | None:
        """A function that tells what share of the networks' time has passed."""
        if self.seconds == math.inf:
            return None
        now = monotonic()
        end = self.started + self.seconds - _CALIBRATION * self.seconds
        allowed = max(end - now, _LEAST_TRAINING * self.seconds)
        return lambda: (monotonic() - now) / allowed
