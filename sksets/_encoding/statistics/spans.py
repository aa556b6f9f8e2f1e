"""Sums and extremes over the rows of each set, from which every statistic is made."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sksets._data import span
from sksets._encoding.kinds.base import Coded
from sksets._encoding.statistics.blocks import Blocks, Slots, Weights
from sksets._encoding.statistics.values import RowValues
from sksets._encoding.table import with_null_row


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


@dataclass
class Spans:
    """Runs of a table's rows, each seen from a moment. Results have a row for each span."""

    values: RowValues
    rows: np.ndarray | slice  # of the table, among which the starts and stops count
    starts: np.ndarray
    stops: np.ndarray
    now: np.ndarray
    latest: np.ndarray  # the last row of the table that each span's set holds
    _known: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of_sets(cls, values: RowValues) -> Self:
        """One for each distinct set. In a table with no timing, an empty set has its null row."""
        rows, sets = values.rows, values.distinct_sets
        starts, sizes = rows.starts[sets], rows.table.sizes[sets]
        stops = starts + (sizes if rows.encoder.timing else np.maximum(sizes, 1))
        return cls(values, slice(None), starts, stops, rows.now[sets], stops - 1)

    def holding(self, row_keys: np.ndarray, spans: np.ndarray, keys: np.ndarray) -> "Spans":
        """For each of some spans, its rows that have a given key.

        The rows with any wanted key are sorted by it, so each answer is again one run of them.
        """
        wanted, numbers = np.unique(keys, return_inverse=True)
        of_rows = pd.Index(wanted).get_indexer(row_keys)
        found = np.flatnonzero(of_rows >= 0)
        places = np.sort(of_rows[found] * len(row_keys) + found)
        starts, stops = (
            places.searchsorted(numbers * len(row_keys) + own[spans])
            for own in (self.starts, self.stops)
        )
        rows = np.append(places % len(row_keys), len(row_keys) - 1)  # with the null row last
        return Spans(self.values, rows, starts, stops, self.now[spans], self.latest[spans])

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.stops - self.starts

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.starts, self.stops, len(self.values.ones[self.rows]))

    @cached_property
    def times(self) -> np.ndarray:
        return self.values.rows.times[self.rows]

    @cached_property
    def events(self) -> np.ndarray:
        return self.values.rows.events[self.rows]

    def at(self, per_row: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """One row's values for each span, or NaN if it is empty."""
        return np.where(self.sizes > 0, per_row[rows].T, np.nan).T

    def ages(self, rows: np.ndarray) -> np.ndarray:
        """Likewise, one row's age."""
        return np.where(self.sizes > 0, span(self.times[rows], self.now), np.nan)

    def total(
        self, values: np.ndarray, weighting: Weighting | None = None, by: ByLevel | None = None
    ) -> np.ndarray:
        """From values for each row of the table. Means and shares reuse the same few sums."""
        key = (id(values), weighting, by)
        if key not in self._known:
            # The values are kept so that no others get their id.
            self._known[key] = self._total(values[self.rows], weighting, by), values
        return self._known[key][0]

    def total_of_ready(self, part: np.ndarray | Coded) -> np.ndarray:
        """Of one of the table's `ready_parts`, in which the null row is zeros."""
        if not isinstance(part, Coded):
            return self.total(with_null_row(part), EVERY_ROW)
        weights, distinct = self._weights(EVERY_ROW), with_null_row(part.distinct)
        codes = np.append(part.codes, len(part.distinct))[self.rows]
        by_block = weights.of_rows.data, codes, self.blocks.edges
        of_codes = csr_array(by_block, (len(self.blocks.edges) - 1, len(distinct)))
        return self.blocks.total(distinct, weights._replace(of_rows=of_codes), None)

    def extreme(self, function: np.ufunc, values: np.ndarray, by: ByLevel | None) -> np.ndarray:
        found = self.blocks.extreme(function, values[self.rows], self._slots(by))
        return found[:, : by and by.count]

    def _total(
        self, values: np.ndarray, weighting: Weighting | None, by: ByLevel | None
    ) -> np.ndarray:
        if weighting is not None and weighting.kind == "tilt":
            tilted = self.values.get("scaled", weighting.column).filled[self.rows]
            values = values * np.exp(weighting.rate * tilted)
        weights = self._weights(weighting if weighting and weighting.kind != "tilt" else EVERY_ROW)
        totals = self.blocks.total(values, weights, self._slots(by))[:, : by and by.count]
        if weighting is None and by is None:
            totals[self.sizes == 0] = np.nan
        elif weighting is not None and weighting.kind == "age":  # on from each span's last row
            totals *= np.exp(self._youngest / -weighting.rate)
        return totals

    def _weights(self, weighting: Weighting) -> Weights:
        if weighting not in self._known:
            kept = None
            if weighting.kind == "age":
                kept = np.exp(self._steps_in_time / -weighting.rate)
            elif weighting != EVERY_ROW:
                powers = weighting.rate ** np.arange(self._steps_in_events.max(initial=0) + 1)
                kept = powers[self._steps_in_events]
            self._known[weighting] = self.blocks.weights(kept)
        return self._known[weighting]

    @cached_property
    def _steps_in_time(self) -> np.ndarray:
        earlier, later = self.blocks.steps
        return span(self.times[earlier], self.times[later])

    @cached_property
    def _steps_in_events(self) -> np.ndarray:
        earlier, later = self.blocks.steps
        return self.events[later] - self.events[earlier]

    @cached_property
    def _youngest(self) -> np.ndarray:
        return np.nan_to_num(self.ages(self.stops - 1))[:, None]  # an empty span's total is zero

    def _slots(self, by: ByLevel | None) -> Slots | None:
        """A slot for each level, and a last one for the levels that are left out."""
        if by is not None and by not in self._known:
            levels = self.values.codes[self.rows, by.category] - by.first
            is_counted = (levels >= 0) & (levels < by.count)
            levels = np.where(is_counted, levels, by.count if by.first else 0)
            self._known[by] = self.blocks.slots(levels, by.count + 1)
        return self._known.get(by)
