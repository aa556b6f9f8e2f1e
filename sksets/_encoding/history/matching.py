"""Statistics of the rows that hold one level: a candidate's, or one that goes with the target."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._data import Field, Store, Table, expand
from sksets._encoding.history.statistics import reduce_runs
from sksets._encoding.history.timeline import Timeline
from sksets._encoding.items import ItemColumn
from sksets._encoding.kinds.keywords import choose_keywords
from sksets._encoding.level_keys import NO_KEY, level_keys
from sksets._stored import Stored
from sksets._targets import Target

_MAX_FOLLOWED = 8  # levels of a column. Each adds about ten statistics
_MAX_TESTED_ROWS = 2**21  # of the sets on which they are chosen
_MAX_MATCHED_NUMBERS = 8  # that are summed over the matching rows. The networks read the others
_NO_CANDIDATE = NO_KEY + 1  # so that a missing value matches none


@dataclass
class Match(Stored):
    """A set-level feature that is compared with its namesake in a table."""

    table: int
    column: int  # among the table's fields
    feature: int  # among the set-level fields
    n_numbers: int  # the table's first numbers, which are summed over the matching rows

    @classmethod
    def find(cls, store: Store, n_numbers: list[int]) -> list[Self]:
        """`n_numbers` says how many each table has."""
        features = {f.name: j for j, f in enumerate(store.features.fields) if _names_things(f)}
        matches = []
        for position, table in enumerate(store.tables):
            summed = min(n_numbers[position], _MAX_MATCHED_NUMBERS)
            for column, field in enumerate(table.fields):
                feature = features.get(field.name.removeprefix(f"{table.name}."))
                if feature is not None and _names_things(field):
                    matches.append(cls(position, column, feature, summed))
        return matches

    def row_keys(self, timeline: Timeline) -> np.ndarray:
        return timeline.keys(timeline.table.fields[self.column])

    def set_keys(self, store: Store) -> np.ndarray:
        keys = level_keys(store.features.fields[self.feature], store.features.positions())
        return np.where(keys == NO_KEY, _NO_CANDIDATE, keys)

    def statistics(
        self, timeline: Timeline, decay_ages: list[float], histories: np.ndarray, keys: np.ndarray
    ) -> np.ndarray:
        """For each candidate, given by its history in the timeline and its key."""
        pairs, sizes = _pairs_with(timeline, self.row_keys(timeline), histories, keys)
        numbers = timeline.raw[timeline.pairs[pairs], : self.n_numbers]
        sums = reduce_runs(np.add, np.nan_to_num(numbers), sizes)
        means = sums / reduce_runs(np.add, 1.0 * ~np.isnan(numbers), sizes)
        latest = np.full_like(means, np.nan)
        latest[sizes > 0] = numbers[sizes.cumsum()[sizes > 0] - 1]
        counts = _counts_and_ages(timeline, decay_ages, histories, pairs, sizes)
        return np.hstack([counts, np.nan_to_num(sums), means, latest])


@dataclass
class Followed(Stored):
    """The levels of a column whose presence in a set goes with the target, beyond chance."""

    table: int
    category: int  # among the table's categories
    keys: np.ndarray

    @classmethod
    def choose(cls, column: ItemColumn, store: Store, target: Target) -> Self:
        sample = next(store.batches(_MAX_TESTED_ROWS))
        groups = np.arange(len(sample)) if sample.groups is None else sample.groups.to_numpy()
        counts, _ = column.count(sample)
        chosen = choose_keywords(counts, target.take(slice(len(sample))), groups)
        return cls(column.table, column.category, column.keys[chosen[:_MAX_FOLLOWED]])

    def statistics(self, timeline: Timeline, decay_ages: list[float]) -> np.ndarray:
        """(n_sets, k)."""
        n_sets = len(timeline.sizes)
        row_keys = timeline.keys(_category(timeline.table, self.category))
        histories = np.arange(n_sets).repeat(len(self.keys))
        pairs, sizes = _pairs_with(timeline, row_keys, histories, np.tile(self.keys, n_sets))
        return _counts_and_ages(timeline, decay_ages, histories, pairs, sizes).reshape(n_sets, -1)


def _names_things(field: Field) -> bool:
    return field.kind == "category" or (field.kind == "number" and field.source == "integer")


def _category(table: Table, position: int) -> Field:
    return table.fields_of("category")[position]


def _pairs_with(
    timeline: Timeline, row_keys: np.ndarray, histories: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each history and key, the pairs that hold the key in order of time, and their number."""
    wanted, numbers = np.unique(keys, return_inverse=True)
    row_numbers = wanted.searchsorted(row_keys).clip(max=len(wanted) - 1)
    is_wanted = wanted[row_numbers] == row_keys
    pairs = np.flatnonzero(is_wanted[timeline.pairs])
    slots = timeline.owners[pairs] * len(wanted) + row_numbers[timeline.pairs[pairs]]
    order = slots.argsort(kind="stable")
    sought = histories * len(wanted) + numbers
    starts = slots[order].searchsorted(sought)
    sizes = slots[order].searchsorted(sought, "right") - starts
    return pairs[order][expand(starts, sizes)], sizes


def _counts_and_ages(
    timeline: Timeline,
    decay_ages: list[float],
    histories: np.ndarray,
    pairs: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """A row for each run of `sizes` pairs. NaN where it has too few."""
    columns = [sizes, sizes / timeline.sizes[histories]]
    if timeline.table.time is None:
        return np.column_stack(columns)
    owners = np.arange(len(sizes)).repeat(sizes)
    ages, ranks = timeline.ages[pairs], timeline.ranks[pairs]
    opens_event = (np.diff(owners, prepend=-1) != 0) | (np.diff(ranks, prepend=-1) != 0)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(sizes))

    n_events = total(opens_event)
    youngest = reduce_runs(np.fmin, ages, sizes)
    mean_gap = (reduce_runs(np.fmax, ages, sizes) - youngest) / (n_events - 1)
    # Inverses, so that "never" is zero, and lies next to "long ago".
    freshness = np.nan_to_num(1 / (youngest + min(decay_ages, default=1.0)))
    nearness = np.nan_to_num(1 / (1 + reduce_runs(np.fmin, ranks, sizes)))
    columns += [n_events, freshness, nearness, mean_gap]
    columns += [total(np.exp(ages / -age)) for age in decay_ages]
    return np.column_stack(columns)
