"""Times as ages: how long before its set's cutoff, or its set's latest row, something happened."""

import numpy as np
import pandas as pd

from sksets._data.store.cells import CellReader, Cells
from sksets._data.store.field import DATETIME, Field, Positions
from sksets._data.store.store import Store
from sksets._data.store.table import Table


class Clock:
    """The moment from which each set of a store looks back. Spans of dates are in seconds."""

    def __init__(self, store: Store):
        timed = [table for table in store.tables if table.time is not None]
        self.is_known = np.full(len(store), store.cutoffs is not None)
        if store.cutoffs is not None:
            self.now = as_moments(store.cutoffs)
        else:
            self.now = self._latest(timed, len(store))
        self.has_dates = self.now.dtype == DATETIME
        self.zone = timed[0].time.zone if timed and timed[0].time else None

    def ages(self, table: Table, positions: Positions, owners: np.ndarray) -> np.ndarray:
        """The age of each row, for the set in `owners`."""
        assert table.time is not None
        return span(table.time.read(positions), self.now[owners])

    def dates(self, table: Table, positions: Positions, owners: np.ndarray) -> Cells:
        """When each row happened, as one date column. Without a time, that is its set's moment."""
        if table.time is not None:
            return CellReader([table.time], table.n_rows).read(positions)
        now = np.where(self.is_known, self.now, np.datetime64("NaT", "us"))
        field = Field("", "datetime", now[:, None], zone=self.zone)
        return CellReader([field], len(now)).read(owners)

    def look_back(self, cells: Cells, owners: np.ndarray) -> Cells:
        """Turn the other date columns into ages too, unless the times are plain numbers."""
        if not self.has_dates or not cells.times.shape[1]:
            return cells
        now = span(np.zeros(1, DATETIME), self.now[owners])
        now[~self.is_known[owners]] = np.nan
        return cells._replace(times=elapsed(cells.times, now))

    def _latest(self, timed: list[Table], n_sets: int) -> np.ndarray:
        times = [table.time for table in timed if table.time is not None]
        now = np.zeros(n_sets, np.result_type(*(t.dtype for t in times)) if times else float)
        for table in timed:
            filled = np.flatnonzero(table.sizes)
            if len(filled) and table.time is not None:
                last = table.time.read(table.stops[filled] - 1)
                now[filled] = np.where(self.is_known[filled], np.maximum(now[filled], last), last)
                self.is_known[filled] = True
        return now


def as_moments(index: pd.Index) -> np.ndarray:
    """Values that compare with those of a time column: numbers, or microseconds in UTC."""
    if isinstance(index, pd.DatetimeIndex):
        return (
            (index.tz_convert(None) if index.tz else index).to_numpy().astype(DATETIME, copy=False)
        )
    return index.to_numpy()


def span(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """As float64. Subtracting first makes the result exact, whatever the date."""
    if not earlier.size or not later.size:  # a table with no rows may have times of any kind
        return np.zeros(np.broadcast_shapes(earlier.shape, later.shape))
    difference = later - earlier
    if difference.dtype.kind == "m":
        return difference / np.timedelta64(1, "s")
    return difference.astype(np.float64)


def on_one_scale(moments: np.ndarray) -> np.ndarray:
    """As float64, with dates in seconds."""
    return span(np.zeros(1, moments.dtype), moments)


def elapsed(dates: np.ndarray, now: np.ndarray) -> np.ndarray:
    """From (n, k) dates to (n,) moments, both in seconds. Rounding restores whole microseconds."""
    return (now[:, None] - dates).round(6)
