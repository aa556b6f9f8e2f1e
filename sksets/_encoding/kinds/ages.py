"""Dates in a history: never the date itself, which a later set would never repeat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sksets._data import DAY, Clock, Store, Table, elapsed
from sksets._encoding.kinds.base import Coded, KindEncoder, KindInput, Parts, Scores, Width
from sksets._encoding.kinds.datetimes import phases

# The time of year is left out: over the few years of most data it stands in for the date.
_PERIODS = (1.0 * DAY, 7.0 * DAY)
# So does a phase that is seen at few moments, or nearly always at one point of its period.
_MIN_MOMENTS = 200  # distinct ones
_MIN_PERIODS = 3  # that they span
_MAX_CONCENTRATION = 0.9  # the length of their mean on the circle
_SAMPLED_ROWS = 2**16  # that these are measured on


@dataclass
class AgeEncoder(KindEncoder):
    """Each date column as its distance from the row's moment, and the phases of that moment.

    The moment of a row with no time, and of the set-level features, is that of the set.
    """

    n_dates: int
    periods: list[float]  # in seconds

    @classmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        clock = Clock(store)
        if not clock.has_dates:
            return cls(0, [])
        periods, chunk = [], next(table.chunks(_SAMPLED_ROWS), None)
        if chunk is not None and (table.time is not None or table is store.features):
            moments = clock.dates(table, chunk.positions, chunk.owners).clock
            moments = np.unique(moments[np.isfinite(moments)])
            if len(moments) >= _MIN_MOMENTS:
                periods = [period for period in _PERIODS if _goes_round(moments, period)]
        return cls(len(table.fields_of("datetime")), periods)

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return self.n_dates + len(self.periods)

    @property
    def width(self) -> Width:
        return Width(raw=self.n_dates, ready=2 * len(self.periods))

    def transform(self, rows: KindInput) -> Parts:
        assert rows.dates is not None
        distances = elapsed(rows.cells.times, rows.dates.times[:, 0])
        if not self.periods:
            return Parts(distances)
        codes, moments = pd.factorize(np.floor(rows.dates.clock[:, 0]), use_na_sentinel=False)
        waves = np.nan_to_num(np.column_stack(phases(moments, self.periods)))
        return Parts(distances, [Coded(waves, codes)])


def _goes_round(moments: np.ndarray, period: float) -> bool:
    concentration = np.abs(np.exp(2j * np.pi * (moments % period) / period).mean())
    return bool(np.ptp(moments) >= _MIN_PERIODS * period and concentration <= _MAX_CONCENTRATION)
