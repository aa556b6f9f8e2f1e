"""Totals over runs of rows that overlap, at a cost that grows with the rows plus the runs.

The rows are cut wherever a run starts or stops, which gives the smallest *blocks*. Neighbouring
blocks are merged in twos, again and again, so that any run consists of a few. Each row is then read
once, and a run's total is that of its blocks.

Running totals from a key's first row would cost as little. But a window would be the difference of
two, which loses precision over a long history and cannot give an extreme.
"""

from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sksets._data import offsets_of
from sksets._encoding.runs import reduce_runs


class Weights(NamedTuple):
    of_rows: csr_array  # in the smallest blocks
    of_left: list[np.ndarray]  # for each level, of the earlier block in each merge
    of_parts: csr_array  # in the runs


class Slots(NamedTuple):
    """Spreads one column of values over several, such as one for each level of a category."""

    cells: np.ndarray  # each row's place in a flattened table of this shape
    shape: tuple[int, int]  # (n_smallest_blocks, n_slots)


class Blocks:
    """Run ``i`` is the rows ``starts[i]:stops[i]``. Values come as (n_rows, k) arrays.

    A block that spans the gap between two runs is in neither, so it may hold anything.
    """

    def __init__(self, starts: np.ndarray, stops: np.ndarray, n_rows: int):
        self.stops = stops
        self.edges, places = np.unique(np.r_[starts, stops, 0, n_rows], return_inverse=True)
        low, high = places[: len(starts)], places[len(starts) : -2]

        # Blocks are numbered level after level. At each level, a run takes the block at either of
        # its ends if that block's partner lies outside the run.
        self.merges: list[tuple[slice, slice, slice]] = []  # left, right, and what they become
        taken, first, end = [], 0, len(self.edges) - 1
        while True:
            takes_low = (low < high) & (low % 2 == 1)
            takes_high = (low + takes_low < high) & (high % 2 == 1)
            taken += [np.where(takes_low, first + low, -1)]
            taken += [np.where(takes_high, first + high - 1, -1)]
            low, high = (low + 1) // 2, high // 2
            if (low >= high).all():
                break
            merged = slice(end, end + (end - first) // 2)
            self.merges.append((slice(first, end - 1, 2), slice(first + 1, end, 2), merged))
            first, end = merged.start, merged.stop
        by_run = np.column_stack(taken)
        self.n_blocks, self.counts = end, (by_run >= 0).sum(1)
        self.parts = by_run[by_run >= 0]  # the blocks of each run, run after run

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, and the later rows to which a total carries them.

        Each block's total stands as of its own last row, and so does each run's.
        """
        lasts = self._merged(self.edges[1:] - 1, np.maximum)
        pairs = [
            (np.arange(self.edges[-1]), lasts[self._block_of_rows]),
            (lasts[self.parts], self.stops.repeat(self.counts) - 1),
            *((lasts[left], lasts[right]) for left, right, _ in self.merges),
        ]
        earlier, later = map(np.concatenate, zip(*pairs, strict=True))
        return earlier, later

    def weights(self, kept: np.ndarray | None) -> Weights:
        """`kept` is the share of a weight that outlasts each of the `steps`. None keeps it all."""
        n_rows = self.edges[-1]
        sizes = [n_rows, len(self.parts), *(own.stop - own.start for *_, own in self.merges)]
        kept = np.ones(sum(sizes)) if kept is None else kept
        of_rows, of_parts, *of_left = np.split(kept, np.cumsum(sizes)[:-1])
        by_block = of_rows, np.arange(n_rows), self.edges
        by_run = of_parts, self.parts, offsets_of(self.counts)
        return Weights(
            csr_array(by_block, (len(self.edges) - 1, n_rows)),
            [own[:, None] for own in of_left],
            csr_array(by_run, (len(self.counts), self.n_blocks)),
        )

    def slots(self, of_rows: np.ndarray, count: int) -> Slots:
        return Slots(self._block_of_rows * count + of_rows, (len(self.edges) - 1, count))

    def total(self, values: np.ndarray, weights: Weights, slots: Slots | None) -> np.ndarray:
        if slots is None:
            smallest = weights.of_rows @ values
        else:
            weighted = weights.of_rows.data * values[:, 0]
            smallest = np.bincount(slots.cells, weighted, prod(slots.shape)).reshape(slots.shape)
        totals = self._with_room(smallest)
        for (left, right, merged), faded in zip(self.merges, weights.of_left, strict=True):
            totals[merged] = faded * totals[left] + totals[right]
        return weights.of_parts @ totals

    def extreme(self, function: np.ufunc, values: np.ndarray, slots: Slots | None) -> np.ndarray:
        """By `np.fmin` or `np.fmax`, with NaN where there is no value."""
        if slots is None:
            smallest = function.reduceat(values, self.edges[:-1])
        else:
            smallest = np.full(slots.shape, np.nan)
            function.at(smallest.reshape(-1), slots.cells, values[:, 0])
        return reduce_runs(function, self._merged(smallest, function)[self.parts], self.counts)

    def mean_and_spread(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of one value per row, where NaN is skipped.

        A block's squared deviations are from its own mean, so that a large mean costs no precision.
        """
        owners, is_known = self._block_of_rows, ~np.isnan(values)
        counts = self._merged(np.bincount(owners, is_known), np.add)
        sums = self._merged(np.bincount(owners, np.where(is_known, values, 0)), np.add)
        means = sums / np.maximum(counts, 1)
        deviations = np.where(is_known, values - means[owners], 0)
        squares = self._with_room(np.bincount(owners, deviations**2))
        for left, right, merged in self.merges:
            between = (means[left] - means[right]) ** 2 * counts[left] * counts[right]
            squares[merged] = squares[left] + squares[right] + between / counts[merged].clip(min=1)

        count, total = (reduce_runs(np.add, own[self.parts], self.counts) for own in (counts, sums))
        offsets = means[self.parts] - (total / count).repeat(self.counts)
        about_the_run = squares[self.parts] + counts[self.parts] * offsets**2
        return total / count, np.sqrt(reduce_runs(np.add, about_the_run, self.counts) / count)

    @cached_property
    def _block_of_rows(self) -> np.ndarray:
        return np.arange(len(self.edges) - 1).repeat(np.diff(self.edges))

    def _with_room(self, smallest: np.ndarray) -> np.ndarray:
        found = np.empty((self.n_blocks, *smallest.shape[1:]), smallest.dtype)
        found[: len(smallest)] = smallest
        return found

    def _merged(self, smallest: np.ndarray, function: np.ufunc) -> np.ndarray:
        """From a value for each of the smallest blocks to one for each block."""
        found = self._with_room(smallest)
        for left, right, merged in self.merges:
            function(found[left], found[right], out=found[merged])
        return found
