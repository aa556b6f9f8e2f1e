"""Sums and extremes over the rows of each set, from which every statistic is made."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import expand, offsets_of, span
from sksets._encoding.runs import reduce_runs
from sksets._encoding.statistics.values import RowValues


class Weighting(NamedTuple):
    """How much each row counts in a sum."""

    # "age": it falls to 1/e at the age `rate`. "event": by the factor `rate` with each later event.
    # "tilt": it grows by exp(`rate`) with each standard deviation of the scaled `column`.
    kind: str
    rate: float
    column: int = 0


EVERY_ROW = Weighting("event", 1.0)
LAST_EVENT = Weighting("event", 0.0)


class ByLevel(NamedTuple):
    """Asks for a statistic within each of `count` codes of a category, from the `first` on.

    If those include the unknown level, the rarer ones join it. Otherwise they are left out.
    """

    category: int
    first: int
    count: int  # type: ignore[assignment]


class Pairs:
    """A *pair* is a set and one of its rows in one table. Arrays of pairs go set after set.

    Neighbouring sets with the same rows and cutoff, as candidates have, form one *run*, whose
    statistics are computed once. In a table with no timing, an empty set has its null row.
    """

    def __init__(self, values: RowValues, sets: slice, apparent_sizes: np.ndarray):
        self.values, self.sets, self.index = values, sets, values.rows.index
        opens_run = values.opens_run[sets].copy()
        opens_run[0] = True
        self.run_of_set = opens_run.cumsum() - 1
        firsts = sets.start + np.flatnonzero(opens_run)
        self.starts, self.now = self.index.starts[firsts], self.index.now[firsts]
        sizes = self.index.sizes[firsts]
        self.counts = sizes if self.index.timing else np.maximum(sizes, 1)
        # Sums are those that the sets would have at their apparent sizes.
        self.stretch = (np.maximum(apparent_sizes[firsts], 1) / np.maximum(sizes, 1))[:, None]
        self.rows = expand(self.starts, self.counts)
        self.owners = np.arange(len(firsts)).repeat(self.counts)
        self._known: dict[Any, Any] = {}

    @cached_property
    def ages(self) -> np.ndarray:
        return span(self.index.times[self.rows], self.now[self.owners])

    @cached_property
    def ranks(self) -> np.ndarray:
        """For each pair, how many events of its set came later."""
        latest = (self.starts + self.counts - 1)[self.owners]
        return self.index.events[latest] - self.index.events[self.rows]

    def total(
        self, values: np.ndarray, weighting: Weighting | None, by: ByLevel | None
    ) -> np.ndarray:
        """From a value per row to a sum per run. Means and shares reuse the same few sums."""
        key = (id(values), weighting, by)
        if key not in self._known:
            if weighting is None:
                found = self.reduce(np.add, self.of_pairs(values), by)
            elif by is None:
                found = self._weights(weighting) @ values
            else:
                weights = self._weights(weighting).data[:, None]
                found = self.reduce(np.add, self.of_pairs(values) * weights, by)
            self._known[key] = found, values  # which are kept so that no others get their id
        return self._known[key][0]

    def of_pairs(self, values: np.ndarray) -> np.ndarray:
        """From a value per row to one per pair, with no copy where each row is in one pair."""
        if len(self.rows) and (self.starts[1:] == (self.starts + self.counts)[:-1]).all():
            return values[self.rows[0] : self.rows[-1] + 1]
        return values.take(self.rows, axis=0)

    def reduce(self, function: np.ufunc, of_pairs: np.ndarray, by: ByLevel | None) -> np.ndarray:
        """A row per run. By level, the values are one column, and each level gets a column."""
        if by is None:
            return reduce_runs(function, of_pairs, self.counts)
        found = np.full((len(self.counts), by.count + 1), 0.0 if function is np.add else np.nan)
        function.at(found.reshape(-1), self._slots(by), of_pairs[:, 0])
        return found[:, :-1]

    def _slots(self, by: ByLevel) -> np.ndarray:
        """A slot for each run and level. A run's last slot takes the levels that are left out."""
        if by not in self._known:
            levels = self.of_pairs(self.values.codes[:, by.category]) - by.first
            is_counted = (levels >= 0) & (levels < by.count)
            levels = np.where(is_counted, levels, by.count if by.first else 0)
            self._known[by] = self.owners * (by.count + 1) + levels
        return self._known[by]

    def _weights(self, weighting: Weighting) -> csr_matrix:
        """(n_runs, n_rows)."""
        if weighting not in self._known:
            kind, rate, column = weighting
            if kind == "age":
                weights = np.exp(self.ages / -rate)
            elif kind == "event":
                weights = (rate ** np.arange(self.counts.max()))[self.ranks]
            else:
                weights = np.exp(rate * self.of_pairs(self.values.get("scaled", column).filled))
            offsets = offsets_of(self.counts)
            shape = len(self.counts), len(self.values.codes)
            self._known[weighting] = csr_matrix((weights.ravel(), self.rows, offsets), shape)
        return self._known[weighting]
