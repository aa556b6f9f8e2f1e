"""Dates in a history: never the date itself, which a later set would never repeat."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sksets._data import Clock, Store, Table, elapsed
from sksets._encoding.kinds.base import KindEncoder, Parts, Rows, Width
from sksets._encoding.kinds.datetimes import phases

# With this year, every phase repeats after 28 years, as the calendar does.
_PERIODS = (86_400.0, 7 * 86_400.0, 365.25 * 86_400.0)
# Seen over fewer periods or moments than these, a phase would only stand in for the date.
_MIN_PERIODS, _MIN_MOMENTS = 3, 24
_SAMPLED_ROWS = 2**16


@dataclass
class AgeEncoder(KindEncoder):
    """Each date column as its distance from the row's moment, and the phases of that moment.

    The moment of a row with no time, and of the set-level features, is that of the set.
    """

    n_dates: int
    periods: list[float]  # in seconds

    @classmethod
    def fit(cls, table: Table, store: Store) -> Self:
        clock = Clock(store)
        if not clock.has_dates:
            return cls(0, [])
        periods, chunk = [], next(table.chunks(_SAMPLED_ROWS), None)
        if chunk is not None and (table.time is not None or table is store.features):
            moments = clock.dates(table, chunk.positions, chunk.owners).clock
            moments = np.unique(moments[np.isfinite(moments)])
            if len(moments) >= _MIN_MOMENTS:
                periods = [p for p in _PERIODS if np.ptp(moments) >= _MIN_PERIODS * p]
                periods = [p for p in periods if np.ptp(moments % p) > 0]
        return cls(len(table.fields_of("datetime")), periods)

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return self.width.raw

    @property
    def width(self) -> Width:
        return Width(raw=self.n_dates + 2 * len(self.periods))

    def transform(self, rows: Rows) -> Parts:
        assert rows.dates is not None
        distances = elapsed(rows.cells.times, rows.dates.times[:, 0])
        return Parts(np.hstack([distances, *phases(np.floor(rows.dates.clock), self.periods)]))

    def state(self) -> dict[str, Any]:
        return {"n_dates": self.n_dates, "periods": self.periods}
