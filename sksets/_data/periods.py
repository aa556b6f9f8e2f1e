"""Which keys are known at each cutoff, and what their rows in the period after it come to."""

from typing import Any, NamedTuple

import numpy as np

from sksets._data.readers.keys import Keys, arrange_in_time
from sksets._data.readers.steps import first_hidden
from sksets._data.readers.times import as_compared, first_from
from sksets._data.store.field import Field
from sksets._data.store.table import expand, offsets_of
from sksets._data.store.times import DAY, span


class KeyTimes(NamedTuple):
    """A table's rows, key after key and ascending in time."""

    order: np.ndarray
    offsets: np.ndarray
    times: np.ndarray

    @classmethod
    def build(cls, keys: Keys, time: Field) -> "KeyTimes":
        sizes, order = arrange_in_time(keys, time.read())
        return cls(order, offsets_of(sizes), time.read(order))

    def first_hidden(self, keys: np.ndarray, moments: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """The position of each key's first row that its moment does not see."""
        starts, stops = self.offsets[keys], self.offsets[keys + 1]
        return first_hidden(self.times, starts, stops, moments, floors)

    def seen(
        self, moments: np.ndarray, floors: np.ndarray, since: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Key after key, each with the positions of the moments that see one of its rows."""
        keys, positions = self._with_earlier_row(moments, since)
        if (floors == moments).all():
            return keys, positions
        # That row may have only the date of the moment itself.
        starts = self.offsets[keys]
        stops = self.first_hidden(keys, moments[positions], floors[positions])
        if since is not None:
            starts = first_from(self.times, starts, stops, since[positions])
        return keys[starts < stops], positions[starts < stops]

    def _with_earlier_row(
        self, moments: np.ndarray, since: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Key after key, each with the positions of the moments before which it has a row.

        With `since`, that row must be no older than the moment's own. Each row serves the moments
        up to the key's next row, so the work grows with the rows and the result, not their product.
        """
        times, moments = as_compared(self.times, moments)
        firsts = moments.searchsorted(times, "right")
        stops = np.append(firsts[1:], 0)
        stops[self.offsets[1:] - 1] = len(moments)
        if since is not None:
            _, since = as_compared(self.times, since)
            lowest = np.minimum.accumulate(since[::-1])[::-1]  # months' ends may break their order
            stops = np.minimum(stops, lowest.searchsorted(times, "right"))
        counts = np.maximum(stops - firsts, 0)
        rows, positions = np.arange(len(times)).repeat(counts), expand(firsts, counts)
        is_recent = slice(None) if since is None else times[rows] >= since[positions]
        keys = np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))
        return keys[rows[is_recent]], positions[is_recent]


# A table's values and times, and the start and the stop of the run of rows that each label covers.
Runs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def aggregate(tables: list[Runs], agg: str) -> np.ndarray:
    """Each label's target over its runs in all the tables, or NaN. It is quick if runs ascend."""
    if agg == "mean":
        with np.errstate(invalid="ignore"):
            return aggregate(tables, "sum") / aggregate(tables, "count")
    function, if_empty = (np.fmax, np.nan) if agg == "max" else (np.add, 0)
    total: Any = if_empty
    for values, _, starts, stops in tables:
        counted = {"any": values != 0, "count": 1}.get(agg, values)
        padded = np.append(np.where(np.isnan(values), if_empty, counted), if_empty)
        # reduceat goes from each edge to the next, so every second result is that of a run.
        found = function.reduceat(padded, np.column_stack([starts, stops]).ravel())[::2]
        total = function(total, np.where(stops > starts, found, if_empty))
    return np.minimum(total, 1) if agg == "any" else total


def first_events(
    tables: list[Runs], cutoffs: np.ndarray, ends: np.ndarray
) -> dict[str, np.ndarray]:
    """For each label: whether any of its rows is true, and the time to the first or to its end."""
    is_event, durations = np.zeros(len(cutoffs), bool), span(cutoffs, ends)
    for values, times, starts, stops in tables:
        true_rows = np.append(np.flatnonzero(~np.isnan(values) & (values != 0)), len(values))
        first = true_rows[true_rows.searchsorted(starts)]
        is_found = first < stops
        # A float32 time at its cutoff may lie just under it.
        waits = span(cutoffs[is_found], times[first[is_found]]).clip(min=0)
        durations[is_found] = np.minimum(durations[is_found], waits)
        is_event |= is_found
    return {"event": is_event, "duration": durations / (DAY if cutoffs.dtype.kind == "M" else 1)}
