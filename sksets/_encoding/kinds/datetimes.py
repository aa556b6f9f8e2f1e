"""Dates as numbers: when, at what point of the day, week and year, and how far from the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._data import DAY, Clock, Store, Table
from sksets._encoding.kinds.base import KindEncoder, KindInput, Parts, Scores, Width, has_context
from sksets._encoding.runs import of_own_run

_PERIODS = (1.0 * DAY, 7.0 * DAY, 365.2425 * DAY)
# Each pair of an element's date and a set-level date gives a number. More would drown the rest.
_MAX_DATE_PAIRS = 16


@dataclass
class DatetimeEncoder(KindEncoder):
    n_columns: int
    periods: list[float]  # in seconds
    within_set: bool  # whether to measure from the set's latest and earliest values
    n_set_dates: int  # how many set-level dates to measure from

    @classmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        own, of_sets = (len(t.fields_of("datetime")) for t in (table, store.features))
        if Clock(store).has_dates:
            own = 0  # they are read as ages
        within_set = has_context(table, store)
        paired = within_set and own * of_sets <= _MAX_DATE_PAIRS
        return cls(own, list(_PERIODS), within_set, of_sets if paired else 0)

    @property
    def width(self) -> Width:
        per_column = 2 * self.within_set + 1 + 2 * len(self.periods) + self.n_set_dates
        return Width(raw=self.n_columns * per_column)

    def transform(self, rows: KindInput) -> Parts:
        times, parts = rows.cells.times, []
        if self.within_set:
            parts += [times - of_own_run(own, times, rows.sizes) for own in (np.fmax, np.fmin)]
        parts += [times, *phases(rows.cells.clock, self.periods)]
        for column in rows.features.times.T[: self.n_set_dates] if rows.features else ():
            parts.append(times - column.repeat(rows.sizes)[:, None])
        return Parts(raw=np.concatenate(parts, axis=1))


def phases(clock: np.ndarray, periods: list[float]) -> list[np.ndarray]:
    """The sine and the cosine of the position in each period."""
    angles = [clock % period * (2 * np.pi / period) for period in periods]
    # Rounding keeps sin(pi) at zero, where standardising would magnify its error.
    return [wave(angle).round(12) for angle in angles for wave in (np.sin, np.cos)]
