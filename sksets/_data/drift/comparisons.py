"""The measures of one table of later sets, beside what fit saw of them.

There are three kinds: the values of its numbers and dates, the levels of one category, and the
extents of the sets. Each has the `shares` of these sets, the `band` that fit saw, and `rows` for
the table of drift. Shares are counted only on demand, as most rules skip a single request.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sksets._data.drift.bands import Band, Shares, least_share
from sksets._data.drift.measures import MISSING, NEW, OUTSIDE, Draws, Levels, Numbers
from sksets._data.drift.samples import (
    LATEST,
    REPEATS,
    SIZE,
    SPAN,
    Effort,
    Sample,
    extents,
    is_linked,
    linked_keys,
    population,
    value_fields,
)
from sksets._data.drift.summary import Summary
from sksets._data.store.ages import Clock
from sksets._data.store.export import as_value
from sksets._data.store.field import Field
from sksets._data.store.store import ELEMENTS, Store
from sksets._data.store.table import Table, spaced
from sksets._data.store.times import DAY


class Row(NamedTuple):
    """One measure in the table of drift. A vector's components share their name."""

    name: str
    fit: Any  # a typical value in training
    now: Any
    distance: float  # the largest change of a share, from 0 to 1


class KeyCount(NamedTuple):
    """Of a table with a key of its own, whose sets are independent only as far as those keys are.

    A hundred flights from one airport are one draw among the airports, and may well be odd. But
    with all three airports, no choice of them can explain a change. So, as for any sample from a
    small population, a key counts for more the fewer of training's keys are left out.
    """

    held: int  # how many keys these sets have
    draws: int  # how many independent draws those are worth. Neither exceeds the number of groups

    @classmethod
    def of(cls, table: Table, store: Store, summary: Summary, n_groups: int) -> Self:
        if not is_linked(table, store):
            return cls(n_groups, n_groups)
        held = min(linked_keys(table, store).max(), n_groups)
        left_out = 1 - held / summary.n_groups
        return cls(held, min(int(held / left_out), n_groups) if left_out > 0 else n_groups)


@dataclass
class _Comparison:
    table: Table
    store: Store
    summary: Summary
    effort: Effort
    n_groups: int  # how many independent sources the measures come from

    @property
    def is_linked(self) -> bool:
        return is_linked(self.table, self.store)

    @cached_property
    def portions(self) -> np.ndarray:
        """How many groups, and how many rows, these sets have for each one of training."""
        return population(self.table, self.store) / self.summary.population


@dataclass
class ValueComparison(_Comparison):
    sample: Sample
    band: Band
    uniform_shares: np.ndarray  # in fit, for each of the fields

    @cached_property
    def fields(self) -> list[Field]:
        return value_fields(self.table)

    @cached_property
    def shares(self) -> Shares:
        wound_back, n_dates = None, len(self.table.fields_of("datetime"))
        if n_dates and isinstance(self.store.cutoffs, pd.DatetimeIndex):
            wound_back = self.sample.values.copy()  # the model reads these dates as ages
            wound_back[:, -n_dates:] -= max(0, self.summary.time_passed(self.store))
        return self.summary.values.shares(self.sample.values, self.n_groups, wound_back)

    def rows(self) -> Iterator[Row]:
        found = moves(self.summary.values, self.sample.values, self.shares)
        for field, (fit, now, distance) in zip(self.fields, found, strict=True):
            yield Row(field.name, as_value(fit, field), as_value(now, field), distance)


@dataclass
class LevelComparison(_Comparison):
    sample: Sample
    position: int  # among the table's categories
    fields: list[Field]  # just that one
    levels: Levels
    band: Band
    uniform_shares: np.ndarray

    @cached_property
    def draws(self) -> Draws:
        return self.sample.draws(self.position, self.levels.of_words, self.effort)

    @cached_property
    def shares(self) -> Shares:
        return self.levels.shares(self.draws)

    @cached_property
    def commonest(self) -> tuple[Any, float, float]:
        """The commonest level of these sets, its share, and the most that fit saw of it."""
        codes, levels, _ = self.draws
        if not (codes >= 0).any():
            return None, 0.0, 0.0
        used, counts = np.unique(codes[codes >= 0], return_counts=True)
        level = levels[used[counts.argmax()]]
        # A known level that is not listed was no commoner than the last one that is.
        place = min(self.levels.places.get(level, NEW), len(self.band.high) + NEW - 1)
        return level, counts.max() / counts.sum(), self.band.high[place, 0]

    def rows(self) -> Iterator[Row]:
        now, share, expected = self.commonest
        fit: Any = next(iter(self.levels.known), None)
        if self.levels.of_words:  # whose commonest is a stop word, or a matter of chance
            fit, now = float(self.band.high[NEW, 0]), self.shares.least[NEW, 0]
        rise = least_share(share, self.n_groups) - expected
        yield Row(self.fields[0].name, fit, now, max(rise, self.band.distances(self.shares).max()))


@dataclass
class ExtentComparison(_Comparison):
    groups: np.ndarray  # a number for each set
    keys: KeyCount

    @cached_property
    def values(self) -> np.ndarray:
        return extents(self.table, self.store, np.arange(len(self.store)), self.effort)

    @cached_property
    def band(self) -> Band:
        """A history grows with time, so today's sets are held to the latest of training."""
        is_today = self.summary.time_passed(self.store) > 0 and not self.store.spans_periods
        return self.summary.latest_band if is_today else self.summary.extents.band

    @cached_property
    def shares(self) -> Shares:
        n_groups = len(np.unique(self.groups[spaced(len(self.store), self.effort.sets)]))
        shares = self.summary.extents.shares(self.values, n_groups, self._wound_back())
        # The sets of one key have one history. What depends on the hour is a matter of chance even
        # with all the keys: the latest age, and under a window every extent.
        draws = np.full(self.values.shape[1], self.keys.draws)
        draws[slice(None) if self.store.window_of(self.table) else LATEST] = self.keys.held
        shares.evidence[:MISSING] = np.minimum(shares.evidence[:MISSING], draws)
        return shares

    def ages(self, effort: Effort) -> np.ndarray:
        """Of a sample of the rows, in ascending order."""
        return np.sort(Clock(self.store).ages(self.table, *self.table.spaced(effort.rows)))

    def rows(self) -> Iterator[Row]:
        """One for the sizes, with their repeats, and one for the ages."""
        fit, now = self.summary.extents.medians, _medians(self.values)
        by_region = self.band.distances(self.shares)
        distances = by_region[:OUTSIDE].max(0, initial=0)
        of_sizes = max(distances[SIZE], distances[REPEATS], by_region[MISSING, SIZE])
        yield Row(size_name(self.table), fit[SIZE], np.nan_to_num(now[SIZE]), of_sizes)
        if time := self.table.time:
            unit = DAY if time.kind == "datetime" else 1
            of_ages = max(distances[LATEST], distances[SPAN])
            yield Row(time.name, fit[LATEST] / unit, now[LATEST] / unit, of_ages)

    def _wound_back(self) -> np.ndarray | None:
        """What the extents may have been when training ended.

        Ageing explains longer and larger histories, and lapsed keys. Not a lack of new rows.
        """
        passed = self.summary.time_passed(self.store)
        if passed <= 0 or self.table.time is None or self.store.window_of(self.table):
            return None
        found, wound_back = self.values, self.values.copy()
        wound_back[:, SPAN] = np.maximum(found[:, SPAN] - passed, 0)
        wound_back[:, SIZE] *= wound_back[:, SPAN] / np.maximum(found[:, SPAN], passed)
        young = np.minimum(found[:, LATEST], self.summary.recent_age)
        wound_back[:, LATEST] = np.maximum(found[:, LATEST] - passed, young)
        return wound_back


Comparison = ValueComparison | LevelComparison | ExtentComparison


def moves(seen: Numbers, values: np.ndarray, shares: Shares) -> Iterator[tuple[Any, Any, float]]:
    """For each measure: its median in fit and now, and its distance."""
    distances = np.delete(seen.band.distances(shares), OUTSIDE, axis=0).max(0)
    return zip(seen.medians, _medians(values), distances, strict=True)


def size_name(table: Table) -> str:
    return "(size)" if table.name == ELEMENTS else f"{table.name}.(size)"


def _medians(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values, dtype=float).median().to_numpy()
