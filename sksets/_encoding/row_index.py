"""Which rows of an encoded table each set reads.

A row is encoded once, however many sets hold it. What depends on the set, such as the row's age or
its match with a candidate, is added as the row is read.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sksets._data import expand, span, starts_of
from sksets._encoding.table import Columns
from sksets._encoding.timing import TIMELESS, Timing


@dataclass
class RowIndex:
    timing: Timing | None
    is_dated: bool  # whether the rows have times of their own
    # For each set
    starts: np.ndarray  # an empty set starts at the null row
    sizes: np.ndarray
    now: np.ndarray
    set_keys: np.ndarray  # a column for each match
    # For each row. Times and events are left empty where nothing reads them.
    times: np.ndarray
    events: np.ndarray  # a number that grows with each new time
    row_keys: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self], order: np.ndarray) -> Self:
        """For the tables of some batches, one below the other. `order` picks from all the sets."""
        firsts = starts_of(np.array([len(part.row_keys) for part in parts]))
        pairs = zip(parts, firsts, strict=True)
        parts = [replace(part, starts=part.starts + first) for part, first in pairs]

        def whole(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        of_sets = (whole(name)[order] for name in ("starts", "sizes", "now", "set_keys"))
        of_rows = (whole(name) for name in ("times", "events", "row_keys"))
        return cls(parts[0].timing, parts[0].is_dated, *of_sets, *of_rows)

    def read(
        self, sets: np.ndarray, width: int, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(n_sets, width) rows, and how many rows each stands for.

        A larger set is sampled. A smaller one is padded with its last row, which stands for none.
        """
        counts = np.maximum(self.sizes[sets], 1)
        places = np.minimum(np.arange(width), counts[:, None] - 1)
        weights = (np.arange(width) < counts[:, None]).astype(np.float32)
        is_long = counts > width
        if is_long.any() and self.timing:
            places[is_long], weights[is_long] = self.timing.sample(counts[is_long], width, rng)
        elif rng is not None:
            places[is_long] = _sample_evenly(counts[is_long], width, rng)
        return places + self.starts[sets, None], weights

    def read_flat(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that a prediction reads, set after set with no padding, and the set of each."""
        counts = np.clip(self.sizes, 1, self.timing.n_read if self.timing else None)
        sets = np.arange(len(counts)).repeat(counts)
        rows = expand(self.starts, counts)
        is_long = self.sizes > counts
        if is_long.any():
            rows[is_long[sets]] = self.read(np.flatnonzero(is_long), counts.max())[0].ravel()
        return rows, sets

    def gather(self, table: Columns, rows: np.ndarray, sets: np.ndarray) -> Columns:
        """Some rows of the encoded table, as the networks read them in the given sets."""
        parts = [table.numbers[rows], self.columns(rows, sets)]
        return Columns(np.concatenate(parts, -1, dtype=table.numbers.dtype), table.codes[rows])

    def columns(self, rows: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """For pairs of a row and a set: whether the row matches, and when it happened."""
        matches = self.row_keys[rows] == self.set_keys[sets]
        if self.timing is None:
            return matches
        when = np.tile(TIMELESS, (*rows.shape, 1))
        has_rows = self.sizes[sets] > 0
        if self.is_dated and has_rows.any():
            ages = np.where(has_rows, span(self.times[rows], self.now[sets]), 0)
            latest = self.starts[sets] + np.maximum(self.sizes[sets], 1) - 1
            ranks = self.events[latest] - self.events[rows]
            when = np.where(has_rows[..., None], self.timing.columns(ages, ranks), when)
        return np.concatenate([matches, when], -1)


def _sample_evenly(sizes: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """(n_sets, width) distinct places in each set, which all have the same chance.

    A set is turned by a random offset and cut into `width` runs, and each run gives one place.
    """
    sizes, draws = sizes[:, None], rng.random((len(sizes), width + 1))
    edges = np.arange(width + 1) * sizes // width
    places = edges[:, :-1] + (draws[:, 1:] * np.diff(edges)).astype(int)
    return (places + (draws[:, :1] * sizes).astype(int)) % sizes
