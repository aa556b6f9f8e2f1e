"""What fit saw of one table, and how later sets compare with that."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data.drift.bands import Band, Shares
from sksets._data.drift.measures import OUTSIDE, Draws, Levels, Numbers
from sksets._data.drift.samples import (
    LATEST,
    QUICK,
    SIZE,
    SPAN,
    THOROUGH,
    Effort,
    Sample,
    extents,
    group_numbers,
    values_of,
)
from sksets._data.store.ages import Clock, as_moments, on_one_scale
from sksets._data.store.store import Store
from sksets._data.store.table import Table, spaced
from sksets._stored import Stored

_MIN_PERIOD, _MAX_PERIODS = 16, 48  # sets in a period, and how many periods are compared
_LATEST_SETS = 128  # at least so many show what histories had grown to when training ended


class Compared(NamedTuple):
    """Some values, and their shares in the regions that fit chose."""

    values: np.ndarray
    shares: Shares
    band: Band


@dataclass
class Summary(Stored):
    n_groups: int
    values: Numbers  # they follow the columns of a `Sample`
    categories: list[Levels]
    extents: Numbers
    # A history grows with time. So sets at a later cutoff are held to the latest sets' extents.
    latest_band: Band
    latest_cutoff: float | None

    @classmethod
    def fit(cls, table: Table, store: Store) -> Self | None:
        groups, clock = group_numbers(store), Clock(store)
        sample = Sample.take(table, groups, THOROUGH)
        if not len(sample.groups):
            return None
        categories = [
            Levels.fit(sample.words(j, THOROUGH.texts), sample.words(j, THOROUGH.texts, every=True))
            if field.is_text
            else Levels.fit(sample.draws(j))
            for j, field in enumerate(table.fields_of("category"))
        ]
        sets = spaced(len(store), THOROUGH.sets)
        of_sets = Numbers.fit(extents(table, clock, sets, THOROUGH), groups.max() + 1)
        values = Numbers.fit(sample.values, sample.n_groups)
        summary = cls(sample.n_groups, values, categories, of_sets, of_sets.band, None)
        summary.widen(table, store)
        return summary

    def having_seen(self, table: Table, store: Store) -> Self:
        """After training on these sets too. The known levels stay, as a model's do."""
        seen = copy.deepcopy(self)
        seen.widen(table, store)
        return seen

    def widen(self, table: Table, store: Store) -> None:
        for period in periods(store):
            self._add_period(table.take(period), store.take(period))
        for positions in table.union().rows.scan(table.width):  # so that none is out of range
            self.values.reach(values_of(table.read(positions)))
        self._note_latest(table, store)

    def compare_values(self, table: Table, store: Store, sample: Sample) -> Compared:
        wound_back, n_dates = None, len(table.fields_of("datetime"))
        if n_dates and store.cutoffs is not None and store.cutoffs.dtype.kind == "M":
            wound_back = sample.values.copy()  # the model reads these dates as ages
            wound_back[:, -n_dates:] -= self.time_passed(store)
        shares = self.values.shares(sample.values, sample.n_groups, wound_back)
        return Compared(sample.values, shares, self.values.band)

    def draws(self, sample: Sample, category: int, effort: Effort) -> Draws:
        if self.categories[category].of_words:
            return sample.words(category, effort.texts)
        return sample.draws(category)

    def compare_extents(
        self, table: Table, store: Store, groups: np.ndarray, effort: Effort
    ) -> Compared:
        sets = spaced(len(store), effort.sets)
        found = extents(table, Clock(store), sets, effort)
        passed = self.time_passed(store)
        wound_back = None
        if passed > 0 and table.time is not None and store.window is None:
            wound_back = self._wound_back(found, passed)
        shares = self.extents.shares(found, len(np.unique(groups[sets])), wound_back)
        is_today = passed > 0 and not store.spans_periods
        return Compared(found, shares, self.latest_band if is_today else self.extents.band)

    def time_passed(self, store: Store) -> float:
        """From the latest cutoff of training to the latest of these sets, or zero."""
        latest = _latest_cutoff(store)
        if latest is None or self.latest_cutoff is None:
            return 0.0
        return max(0.0, latest - self.latest_cutoff)

    def _wound_back(self, found: np.ndarray, passed: float) -> np.ndarray:
        """Ageing explains longer and larger histories, and lapsed keys. Not a lack of new rows."""
        wound_back = found.copy()
        wound_back[:, SPAN] = np.maximum(found[:, SPAN] - passed, 0)
        wound_back[:, SIZE] *= wound_back[:, SPAN] / np.maximum(found[:, SPAN], passed)
        young = np.minimum(found[:, LATEST], self.extents.medians[LATEST])
        wound_back[:, LATEST] = np.maximum(found[:, LATEST] - passed, young)
        return wound_back

    def _add_period(self, table: Table, store: Store) -> None:
        groups = group_numbers(store)
        sample = Sample.take(table, groups, QUICK)
        self.values.band.widen(self.values.shares(sample.values, sample.n_groups))
        for j, levels in enumerate(self.categories):
            levels.band.widen(levels.shares(self.draws(sample, j, QUICK)))
        found = extents(table, Clock(store), spaced(len(store), QUICK.sets), QUICK)
        self.extents.band.widen(self.extents.shares(found, groups.max() + 1))
        self.extents.reach(found)

    def _note_latest(self, table: Table, store: Store) -> None:
        band, latest = self.extents.band, _latest_cutoff(store)
        self.latest_band = Band(band.low, band.high.copy())
        if store.cutoffs is None or latest is None:
            return
        self.latest_cutoff = max(latest, self.latest_cutoff or latest)
        cutoffs = as_moments(store.cutoffs)
        sets = np.flatnonzero(cutoffs >= np.sort(cutoffs)[-_LATEST_SETS:][0])
        sets = sets[spaced(len(sets), THOROUGH.sets)]
        found = extents(table, Clock(store), sets, QUICK)
        shares = self.extents.shares(found, len(np.unique(group_numbers(store)[sets])))
        highest = np.fmin(band.high, shares.most + band.margin(shares))
        self.latest_band.high[:OUTSIDE, [SIZE, SPAN]] = highest[:OUTSIDE, [SIZE, SPAN]]

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return super().from_state(state if "values" in state else _upgrade(state))


def summarise(store: Store) -> dict[str, Summary]:
    """By the name of each table that has rows."""
    found = {table.name: Summary.fit(table, store) for table in store.all_tables}
    return {name: summary for name, summary in found.items() if summary is not None}


def periods(store: Store) -> Iterator[np.ndarray]:
    """The sets of each of some cutoffs, from the first to the last. Those with few sets join up."""
    if store.cutoffs is None:
        yield np.arange(len(store))
        return
    cutoffs = as_moments(store.cutoffs)
    order = cutoffs.argsort(kind="stable")
    _, starts = np.unique(cutoffs[order], return_index=True)
    _, kept = np.unique(starts // _MIN_PERIOD, return_index=True)
    bounds = np.append(starts[kept], len(order))
    for j in np.unique(np.append(0, spaced(len(kept), _MAX_PERIODS))):
        yield order[bounds[j] : bounds[j + 1]]


def _latest_cutoff(store: Store) -> float | None:
    """In the unit of the ages."""
    if store.cutoffs is None:
        return None
    return float(on_one_scale(as_moments(store.cutoffs).max(keepdims=True))[0])


def _upgrade(old: dict[str, Any]) -> dict[str, Any]:
    """From the state that models had up to format 4, exports in format 1, and their transformers.

    It has the shares of the last few regions, and so gives their warnings.
    """

    def band(*shares: Any) -> dict[str, np.ndarray]:
        high = np.array(np.broadcast_arrays(*shares), float).reshape(len(shares), -1)
        return {"low": np.zeros_like(high), "high": high}

    def numbers(ranges: Any, far: Any, small: np.ndarray, missing: Any) -> dict[str, Any]:
        return {
            "ranges": np.array(ranges, float),
            "far": np.array(far, float),
            "edges": np.empty((0, small.shape[1])),
            "medians": np.full(small.shape[1], np.nan),
            "small": small[0],
            "band": band(2 / (old["n_sets"] + 1), small[1], missing),
        }

    small = np.array(old.get("small", np.zeros_like(old["far"])), float)
    of_values, of_categories = np.split(old["missing"], [small.shape[1]])
    unknown = np.full((2, 4), np.nan)
    of_sets = numbers(unknown, unknown, unknown, old.get("empty", 1))
    return {
        "n_groups": old["n_sets"],
        "values": numbers(old["ranges"], old["far"], small, of_values),
        "categories": [
            {"known": known, "of_words": not known, "band": band(novelty, missing)}
            for known, novelty, missing in zip(
                old["levels"], old["novelty"], of_categories, strict=True
            )
        ],
        "extents": of_sets,
        "latest_band": of_sets["band"],
        "latest_cutoff": None,
    }
