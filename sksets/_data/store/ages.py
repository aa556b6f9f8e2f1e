"""Times as ages: how long before its set's cutoff, or its set's latest row, something happened."""

import numpy as np

from sksets._data.store.cells import CellReader, Cells
from sksets._data.store.field import Field, Positions
from sksets._data.store.store import Store
from sksets._data.store.table import Table
from sksets._data.store.times import DATETIME, as_moments, on_one_scale, span


class Clock:
    """The moment from which each set of a store looks back. Spans of dates are in seconds."""

    def __init__(self, store: Store):
        times = [table.time for table in store.tables if table.time]
        self.zone = times[0].zone if times else None
        self.is_known = np.full(len(store), store.cutoffs is not None)
        if store.cutoffs is not None:
            self.now = as_moments(store.cutoffs)
        else:
            dtype = np.result_type(*(time.dtype for time in times)) if times else float
            self.now = np.zeros(len(store), dtype)
            for table in store.tables:  # a set's moment is that of its latest row in any table
                if table.time and len(filled := np.flatnonzero(table.sizes)):
                    last = table.time.read(table.stops[filled] - 1)
                    later = np.maximum(self.now[filled], last)
                    self.now[filled] = np.where(self.is_known[filled], later, last)
                    self.is_known[filled] = True
        self.has_dates = self.now.dtype == DATETIME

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
        now = on_one_scale(self.now[owners])
        now[~self.is_known[owners]] = np.nan
        return cells._replace(times=elapsed(cells.times, now))


def elapsed(dates: np.ndarray, now: np.ndarray) -> np.ndarray:
    """From (n, k) dates to (n,) moments, both in seconds. Rounding restores whole microseconds."""
    return (now[:, None] - dates).round(6)
