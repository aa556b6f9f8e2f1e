"""What fit saw of each table, and of its own predictions, for later sets to be compared with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._data.drift.bands import Band
from sksets._data.drift.measures import OUTSIDE, Levels, Numbers, magnitudes, rounded
from sksets._data.drift.samples import (
    LATEST,
    QUICK,
    SIZE,
    SPAN,
    THOROUGH,
    Sample,
    extents,
    group_numbers,
    is_linked,
    linked_keys,
    population,
    uniform_shares,
)
from sksets._data.store.store import Store
from sksets._data.store.table import Table, spaced
from sksets._data.store.times import as_moments, on_one_scale
from sksets._stored import Stored

MIN_FITTED_GROUPS = 10  # fewer say too little of what is usual to warn of anything
_MIN_PERIOD, _MAX_PERIODS = 16, 48  # sets in a period, and how many periods are compared
_MANY = 0.3  # of the sets, which is enough to miss
_LATEST_SETS = 128  # at least so many show what histories had grown to when training ended


@dataclass
class Summary(Stored):
    n_groups: int  # or for a table with a key of its own, the number of those keys
    values: Numbers  # they follow the columns of a `Sample`
    categories: list[Levels]
    extents: Numbers
    # A history grows with time. So sets at a later cutoff are held to the latest sets' extents.
    latest_band: Band
    latest_cutoff: float | None
    # These tell a broken batch from a segment. Each is what the function of its name gives.
    population: np.ndarray
    magnitudes: np.ndarray
    uniform_shares: np.ndarray

    @classmethod
    def fit(cls, table: Table, store: Store, groups: np.ndarray) -> Self:
        """Choose the regions from all the sets, and then widen their bands to hold each period.

        `groups` are the table's `table_keys`.
        """
        sample = Sample.take(table, groups, THOROUGH)
        categories = [
            Levels.fit(
                sample.draws(j, field.is_text, THOROUGH),
                sample.words(j, THOROUGH.texts, every=True) if field.is_text else None,
            )
            for j, field in enumerate(table.fields_of("category"))
        ]
        found = extents(table, store, np.arange(len(store)), THOROUGH)
        of_sets = Numbers.fit(found, groups[spaced(len(groups), THOROUGH.sets)])
        exact = magnitudes(sample.values)
        summary = cls(
            n_groups=int(linked_keys(table, store).max())
            if is_linked(table, store)
            else sample.n_groups,
            values=Numbers.fit(sample.values, sample.groups),
            categories=categories,
            extents=of_sets,
            latest_band=of_sets.band,
            latest_cutoff=None,
            population=np.zeros(2),
            magnitudes=rounded(exact, exact / 2),
            uniform_shares=uniform_shares(table),
        )
        summary.widen(table, store)
        return summary

    def widen(self, table: Table, store: Store) -> None:
        """Let each band hold every period of these sets, and each range all their values."""
        for period in _periods(store):
            rows, sets = table.take(period), store.take(period)
            groups = group_numbers(sets)
            sample = Sample.take(rows, groups, QUICK)
            self.values.band.widen(self.values.shares(sample.values, sample.n_groups))
            for j, levels in enumerate(self.categories):
                levels.band.widen(levels.shares(sample.draws(j, levels.of_words, QUICK)))
            found = extents(rows, sets, np.arange(len(sets)), QUICK)
            self.extents.band.widen(self.extents.shares(found, groups.max() + 1))
            self.extents.reach(found)
        for positions in table.union().rows.scan(table.width):  # so that none is out of range
            self.values.reach(table.read(positions).values)
        self.population = self.population + population(table, store)
        self._note_latest(table, store)

    @property
    def recent_age(self) -> float:
        """Of a set's latest row: the median, or the next edge if many sets share the least age."""
        edges, shares = self.extents.edges[:, LATEST], self.extents.band.high[:OUTSIDE, LATEST]
        return np.fmax(self.extents.medians[LATEST], edges[shares >= _MANY].min(initial=np.inf))

    def time_passed(self, store: Store) -> float:
        """From the latest cutoff of training to the latest of these sets. It may be negative."""
        if store.cutoffs is None or self.latest_cutoff is None:
            return 0.0
        return on_one_scale(as_moments(store.cutoffs)).max() - self.latest_cutoff

    def _note_latest(self, table: Table, store: Store) -> None:
        """Sizes and spans only grow, so later sets should not fall short of the latest ones."""
        band = self.extents.band
        self.latest_band = Band(band.low, band.high.copy())
        if store.cutoffs is None:
            return
        cutoffs = on_one_scale(as_moments(store.cutoffs))
        sets = np.flatnonzero(cutoffs >= np.sort(cutoffs)[-_LATEST_SETS:][0])
        # A cutoff that several groups and all of these sets share is nobody's own, and stays.
        n_groups, last = len(np.unique(group_numbers(store)[sets])), cutoffs.max()
        latest = rounded(last, np.ptp(cutoffs[sets]) if n_groups > 1 else abs(last), np.floor)
        self.latest_cutoff = max(float(latest), self.latest_cutoff or -np.inf)
        found = extents(table, store, sets, QUICK._replace(sets=THOROUGH.sets))
        shares = self.extents.shares(found, n_groups)
        highest = np.fmin(band.high, shares.most + band.margin(shares))
        self.latest_band.high[:OUTSIDE, [SIZE, SPAN]] = highest[:OUTSIDE, [SIZE, SPAN]]


def summarise(store: Store, keys: dict[str, np.ndarray]) -> dict[str, Summary]:
    """By the name of each table that has rows. `keys` are the `table_keys`."""
    return {t.name: Summary.fit(t, store, keys[t.name]) for t in store.all_tables if t.sizes.any()}


def summarise_predictions(predictions: np.ndarray, sets: Store) -> Numbers:
    """`predictions` are (n_sets, n_outputs) probabilities or values."""
    groups = group_numbers(sets)
    seen = Numbers.fit(predictions, groups)
    # They may be few, so the band allows for their own chance.
    error = np.sqrt(seen.band.low * (1 - seen.band.low) / (groups.max() + 1), dtype=np.float32)
    for period in _periods(sets):
        seen.band.widen(seen.shares(predictions[period], len(np.unique(groups[period]))))
    seen.band = Band(seen.band.low - error, seen.band.high + error)
    return seen


def _periods(store: Store) -> Iterator[np.ndarray]:
    """The sets of each of some cutoffs, from the first to the last. Those with few sets join up."""
    if store.cutoffs is None:
        yield np.arange(len(store))
        return
    cutoffs = as_moments(store.cutoffs)
    order = cutoffs.argsort(kind="stable")
    _, starts = np.unique(cutoffs[order], return_index=True)
    # A period begins at the first cutoff in each stretch of the least number of sets.
    _, kept = np.unique(starts // _MIN_PERIOD, return_index=True)
    bounds = np.append(starts[kept], len(order))
    for j in np.unique(np.append(0, spaced(len(kept), _MAX_PERIODS))):
        yield order[bounds[j] : bounds[j + 1]]
