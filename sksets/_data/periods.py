"""Which keys are known at each cutoff, and what their rows in the period after it come to."""

from typing import NamedTuple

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


def aggregate(values: np.ndarray, starts: np.ndarray, stops: np.ndarray, agg: str) -> np.ndarray:
    """One target for each run of values, or NaN. It is quick if the runs ascend."""

    def reduce(function: np.ufunc, values: np.ndarray, if_empty: float) -> np.ndarray:
        # reduceat goes from each edge to the next, so every second result is that of a run.
        edges = np.column_stack([starts, stops]).ravel()
        found = function.reduceat(np.append(values, if_empty), edges)[::2]
        return np.where(stops > starts, found, if_empty)

    is_present = ~np.isnan(values)
    if agg in ("any", "count"):
        so_far = offsets_of(is_present & (values != 0) if agg == "any" else is_present)
        counts = so_far[stops] - so_far[starts]
        return np.minimum(counts, 1) if agg == "any" else counts
    if agg == "max":
        return reduce(np.fmax, values, np.nan)
    sums = reduce(np.add, np.where(is_present, values, 0), 0)
    with np.errstate(invalid="ignore"):
        return sums if agg == "sum" else sums / aggregate(values, starts, stops, "count")


def first_events(
    values: np.ndarray,
    times: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    cutoffs: np.ndarray,
    ends: np.ndarray,
) -> dict[str, np.ndarray]:
    """For each run of rows: whether any is true, and the time to the first or to its `ends`."""
    true_rows = np.append(np.flatnonzero(~np.isnan(values) & (values != 0)), len(values))
    first = true_rows[true_rows.searchsorted(starts)]
    is_event = first < stops
    durations = span(cutoffs, ends)
    # A float32 time at its cutoff may lie just under it.
    durations[is_event] = span(cutoffs[is_event], times[first[is_event]]).clip(min=0)
    unit = DAY if cutoffs.dtype.kind == "M" else 1
    return {"event": is_event, "duration": durations / unit}
