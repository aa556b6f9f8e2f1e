"""How much work a fit gets: by default from the size of its data, and else from `max_time`.

The networks' work is counted in elements processed, over all members and epochs. Under `max_time`,
each step that cannot be cut short takes as many sets as its share of the time affords. The networks
follow the clock, and so absorb any error in those estimates.
"""

import math
from collections.abc import Callable
from time import monotonic

import numpy as np
import torch

from sksets._training.batches import SetDataset
from sksets._training.examples import Examples

# What the steps cost, as measured on one core of a recent server.
NARROW = 32  # the usual width of a network
_SECONDS_PER_ELEMENT = 3.5e-6  # in one epoch of one member of that width
_WIDTH_POWER = 1.2  # a wider one costs this power of the ratio
_SET_OVERHEAD = 8  # what a set costs the networks beyond its elements, in elements
_COLUMNS_PER_NETWORK = 500  # reading this many columns costs as much as the rest of the network
_ENCODING_PER_CELL = 1.5e-7  # seconds
_WORKING_COLUMNS = 2  # what encoding costs per element beyond its columns, in columns
_SHAPE_COLUMNS = 200  # and what finding its surroundings costs
_CUDA_PACE = 20  # in cores. An estimate from counting operations, not yet from hardware

# The default budget grows with the root of the sets, so small data gets many passes and large data
# few. These two were tuned on the benchmark tasks, for fits of 1 to 30 seconds on one core.
_SCALE = 30_000  # elements
_EXTRA_SETS = 100  # added to the number of sets, so that the smallest data gets some work too

# Shares of `max_time`. They are upper limits, which few fits all reach.
_ENCODING = 0.25
EACH_PATH = 0.2  # beside the networks
_VALIDATION = 0.03  # after each epoch
_NETWORKS = 0.75  # what their work is planned for
_LEAST_TRAINING = 0.1  # what they get, even if the steps before them overran
_CALIBRATION = 0.08  # set aside for after the last step

_MIN_SETS = 128  # that any step takes, however short the time


def timed_work(max_time: float | None, device: torch.device, n_threads: int) -> float | None:
    """The work that narrow networks can do in their share of the time, if there is a limit."""
    # A step's operations are small, so four threads only double its pace.
    pace = _CUDA_PACE if device.type == "cuda" else n_threads**0.5
    return None if max_time is None else _NETWORKS * max_time * pace / _SECONDS_PER_ELEMENT


class Budget:
    """The networks' work. Without `timed` work, neither hardware nor width plays a part."""

    def __init__(self, n_sets: int, n_columns: int, width: int, timed: float | None):
        usual = _SCALE * (n_sets + _EXTRA_SETS) ** 0.5
        elements = usual if timed is None else timed / _relative_cost(width)
        self.elements = elements / (1 + n_columns / _COLUMNS_PER_NETWORK)
        self.is_ample = timed is not None and timed > 2 * usual

    def passes(self, sizes: np.ndarray) -> float:
        """How many times it covers sets of these (n_tables, n_sets) sizes."""
        return self.elements / cost_in_elements(sizes, NARROW)

    def largest_size(self, sizes: np.ndarray, passes: int, least: int) -> int | None:
        """The largest limit on the rows per table that affords the passes, if one is needed."""
        ordered = np.sort(sizes, axis=None)
        room = self.elements / passes - _SET_OVERHEAD * sizes.shape[1]
        # If the first sets stay whole, the others share the room that is left.
        taken_by_smaller = ordered.cumsum() - ordered
        n_limited = np.arange(len(ordered), 0, -1)
        limits = (room - taken_by_smaller) / n_limited
        limit = max(least, int(limits.max()))
        return limit if limit < ordered[-1] else None


class TimeLimit:
    """It counts from its creation. With no `seconds`, it limits nothing."""

    def __init__(self, seconds: float | None):
        self.seconds, self.started = seconds or math.inf, monotonic()

    def affordable(self, seconds_per_set: np.ndarray, share: float) -> int:
        """How many of the first sets a step can take."""
        count = seconds_per_set.cumsum().searchsorted(share * self.seconds, "right")
        return min(len(seconds_per_set), max(_MIN_SETS, int(count)))

    def to_encode(self, examples: Examples, has_coordinates: bool) -> Examples:
        """The first sets, if there is no time to encode them all."""
        width = examples.sets.width + _WORKING_COLUMNS + has_coordinates * _SHAPE_COLUMNS
        cells = np.maximum(examples.sets.sizes, 1) * width
        count = self.affordable(_ENCODING_PER_CELL * cells, _ENCODING)
        if count == len(cells):
            return examples
        first = examples.take(np.arange(count))
        return first._replace(weights=first.weights / first.weights.mean())

    def to_validate(self, validation: SetDataset, width: int) -> SetDataset:
        """Likewise, those that there is time to score after each epoch."""
        # A forward pass takes a third of a training step, on the members that hold a set out.
        elements = (validation.sizes + _SET_OVERHEAD) * (validation.weights > 0).sum(0) / 3
        count = self.affordable(
            _SECONDS_PER_ELEMENT * _relative_cost(width) * elements, _VALIDATION
        )
        return validation.subset(np.arange(count))

    def start_training(self) -> Callable[[], float] | None:
        """A function that tells what share of the networks' time has passed."""
        if self.seconds == math.inf:
            return None
        now = monotonic()
        end = self.started + self.seconds - _CALIBRATION * self.seconds
        allowed = max(end - now, _LEAST_TRAINING * self.seconds)
        return lambda: (monotonic() - now) / allowed


def cost_in_elements(sizes: np.ndarray, width: int) -> float:
    """Of one pass of one member over sets of these (n_tables, n_sets) sizes."""
    return float(sizes.sum() + _SET_OVERHEAD * sizes.shape[1]) * _relative_cost(width)


def _relative_cost(width: int) -> float:
    return max(width / NARROW, 1) ** _WIDTH_POWER
