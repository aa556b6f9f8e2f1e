"""How much work the networks get, in elements processed over all members and epochs."""

from typing import NamedTuple

import numpy as np
import torch

from sksets._training import time_limit
from sksets._training.costs import SECONDS_PER_ELEMENT, SET_OVERHEAD, relative_cost

# The budget grows more slowly than the data, so small data gets many passes and large data few.
# These three were tuned on the benchmark tasks, for fits of 1 to 30 seconds on one core.
_SCALE = 30_000  # elements
_EXTRA_SETS = 100  # added to the number of sets, so that the smallest data gets some work too
_GROWTH = 0.5  # the power of that number
_COLUMNS_PER_NETWORK = 500  # reading this many columns costs as much as the rest of the network
_THREAD_POWER = 0.5  # a step's operations are small, so four threads only double its pace
_CUDA_PACE = 20  # in cores. An estimate from counting operations, not yet from hardware


class Hardware(NamedTuple):
    device: torch.device
    n_threads: int = 1  # over all ranks


class Budget(NamedTuple):
    elements: float
    is_timed: bool  # whether it comes from max_time
    is_ample: bool  # whether it is well above the default

    @classmethod
    def choose(
        cls, n_sets: int, n_columns: int, hardware: Hardware, max_time: float | None
    ) -> "Budget":
        """With no `max_time`, the hardware plays no part."""
        elements = usual = _SCALE * (n_sets + _EXTRA_SETS) ** _GROWTH
        if max_time is not None:
            is_cuda = hardware.device.type == "cuda"
            pace = _CUDA_PACE if is_cuda else hardware.n_threads**_THREAD_POWER
            elements = time_limit.NETWORKS * max_time * pace / SECONDS_PER_ELEMENT
        reading = 1 + n_columns / _COLUMNS_PER_NETWORK
        return cls(elements / reading, is_timed=max_time is not None, is_ample=elements > 2 * usual)

    def at_width(self, width: int) -> "Budget":
        """Only a time limit makes a wider network do less."""
        if not self.is_timed:
            return self
        return self._replace(elements=self.elements / relative_cost(width))

    def passes(self, sizes: np.ndarray) -> float:
        """How many times it covers sets of these (n_tables, n_sets) sizes."""
        return self.elements / float(sizes.sum() + SET_OVERHEAD * sizes.shape[1])

    def largest_size(self, sizes: np.ndarray, passes: int, least: int) -> int | None:
        """The largest limit on the rows per table that affords the passes, if one is needed."""
        ordered = np.sort(sizes, axis=None)
        room = self.elements / passes - SET_OVERHEAD * sizes.shape[1]
        # If the first sets stay whole, the others share the room that is left.
        taken_by_smaller = ordered.cumsum() - ordered
        n_limited = np.arange(len(ordered), 0, -1)
        limits = (room - taken_by_smaller) / n_limited
        limit = max(least, int(limits.max()))
        return limit if limit < ordered[-1] else None
