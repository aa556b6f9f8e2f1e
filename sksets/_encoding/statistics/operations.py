"""The operations that give statistics. A model stores a list of them, with their numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np

from sksets._data import expand
from sksets._encoding.runs import opens_run, reduce_runs
from sksets._encoding.statistics.pairs import ByLevel, Pairs, Weighting
from sksets._stored import Variant

# Below this, the variance of a set's standard scores is rounding. Stored models depend on it.
ROUNDING_VARIANCE = 1e-11


@dataclass
class Statistic(Variant, ABC):
    table: int  # among all the tables, the set-level features last

    @abstractmethod
    def compute(self, pairs: Pairs) -> np.ndarray:
        """(n_sets, k), with NaN where a set has too few rows."""


@dataclass
class Aggregate(Statistic):
    """Some values of the rows, reduced over each set as in a group-by. Gaps are skipped."""

    kind = "aggregate"
    values: str  # a name in `RowValues`
    reduction: str
    weighting: Weighting | None = None
    by: ByLevel | None = None
    column: int | None = None  # the only one of the values to read

    def compute(self, pairs: Pairs) -> np.ndarray:
        return self._of_runs(pairs)[pairs.run_of_set]

    def _of_runs(self, pairs: Pairs) -> np.ndarray:
        numbers, filled, known = pairs.values.get(self.values, self.column)

        total = partial(pairs.total, weighting=self.weighting, by=self.by)

        match self.reduction:
            case "sum":
                return total(filled) * pairs.stretch
            case "log of sum":
                return np.log1p(total(filled) * pairs.stretch)
            case "mean":
                return total(filled) / total(known)
            case "spread":  # it takes no weighting. `total` would keep the squares in memory
                squares = pairs.reduce(np.add, pairs.of_pairs(filled) ** 2, self.by)
                variance = squares / total(known) - (total(filled) / total(known)) ** 2
                return np.sqrt(np.where(variance > ROUNDING_VARIANCE, variance, 0))
            case "share":  # of all the set's rows, those that have a value
                shares = total(known) / pairs.total(pairs.values.ones, self.weighting, None)
                return np.broadcast_to(shares, total(filled).shape)
            case "depth":  # how far the lowest value lies under zero
                return pairs.reduce(np.fmax, -pairs.of_pairs(numbers), self.by)
        extreme = {"min": np.fmin, "max": np.fmax}[self.reduction]
        return pairs.reduce(extreme, pairs.of_pairs(numbers), self.by)


@dataclass
class Rhythm(Statistic):
    """When the rows of a table with a time happened: ages, gaps between events, and rates."""

    kind = "rhythm"

    def compute(self, pairs: Pairs) -> np.ndarray:
        sizes, owners, ages = pairs.counts, pairs.owners, pairs.ages
        opens = pairs.values.rows.opens[pairs.rows]

        total = partial(np.bincount, owners, minlength=len(sizes))
        largest = partial(reduce_runs, np.fmax, sizes=sizes)

        follows = opens & (np.diff(owners, prepend=-1) == 0)
        gaps = np.where(follows, -np.diff(ages, prepend=0), np.nan)
        youngest, oldest, events = -largest(-ages), largest(ages), total(opens)
        mean_age, mean_gap = total(ages) / sizes, (oldest - youngest) / (events - 1)
        columns = [
            youngest,
            oldest,
            oldest - youngest,
            mean_age,
            np.sqrt(total((ages - mean_age[owners]) ** 2) / sizes),
            mean_gap,
            largest(gaps),
            largest(np.where(pairs.ranks == 0, gaps, np.nan)),
            np.sqrt(total(np.where(follows, gaps - mean_gap[owners], 0) ** 2) / (events - 1)),
            youngest / mean_gap,
            events / oldest,
            youngest / oldest,
            sizes / events,
        ]
        return np.column_stack(columns)[pairs.run_of_set]


@dataclass
class Matched(Statistic):
    """The rows that equal a set's candidate: how many, when, and what they held."""

    kind = "matched"
    match: int  # among those of the table's encoder
    decay_ages: list[float]
    values: str
    n_numbers: int  # the first so many of those values are summed

    def compute(self, pairs: Pairs) -> np.ndarray:
        row_keys = pairs.index.row_keys[:, self.match]
        keys = pairs.index.set_keys[pairs.sets, self.match]
        found, sizes = _pairs_with(pairs, row_keys, pairs.run_of_set, keys)
        numbers = pairs.values.get(self.values).numbers[pairs.rows[found], : self.n_numbers]
        sums = reduce_runs(np.add, np.nan_to_num(numbers), sizes)
        means = sums / reduce_runs(np.add, 1.0 * ~np.isnan(numbers), sizes)
        counts = _counts_and_ages(pairs, self.decay_ages, pairs.run_of_set, found, sizes)
        parts = [counts, np.nan_to_num(sums), means]
        if pairs.index.timing:  # without which the rows are in the user's order
            parts.append(np.full_like(means, np.nan))
            parts[-1][sizes > 0] = numbers[sizes.cumsum()[sizes > 0] - 1]  # the latest
        return np.hstack(parts)


@dataclass
class Followed(Statistic):
    """The rows that hold each of a few levels: how many, and when."""

    kind = "followed"
    category: int  # among the table's categories
    keys: np.ndarray
    decay_ages: list[float]

    def compute(self, pairs: Pairs) -> np.ndarray:
        rows, n_runs = pairs.values.rows, len(pairs.counts)
        columns = [j for j, field in enumerate(rows.table.fields) if field.kind == "category"]
        runs, keys = np.arange(n_runs).repeat(len(self.keys)), np.tile(self.keys, n_runs)
        found, sizes = _pairs_with(pairs, rows.keys(columns[self.category]), runs, keys)
        counts = _counts_and_ages(pairs, self.decay_ages, runs, found, sizes)
        return counts.reshape(n_runs, -1)[pairs.run_of_set]


def _pairs_with(
    pairs: Pairs, row_keys: np.ndarray, runs: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each run and key, the pairs that hold the key in order of time, and their number.

    The pairs with any wanted key are sorted by run and key, so each answer is one stretch of them.
    """
    wanted, numbers = np.unique(keys, return_inverse=True)
    pair_keys = pairs.of_pairs(row_keys)
    pair_numbers = wanted.searchsorted(pair_keys).clip(max=len(wanted) - 1)
    found = np.flatnonzero(wanted[pair_numbers] == pair_keys)
    slots = pairs.owners[found] * len(wanted) + pair_numbers[found]
    order = slots.argsort(kind="stable")
    sought = runs * len(wanted) + numbers
    starts = slots[order].searchsorted(sought)
    sizes = slots[order].searchsorted(sought, "right") - starts
    return found[order][expand(starts, sizes)], sizes


def _counts_and_ages(
    pairs: Pairs, decay_ages: list[float], runs: np.ndarray, found: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """A row for each stretch of `sizes` pairs."""
    columns = [sizes, sizes / pairs.counts[runs]]
    if not pairs.index.is_dated:
        return np.column_stack(columns)
    owners = np.arange(len(sizes)).repeat(sizes)
    ages, ranks = pairs.ages[found], pairs.ranks[found]
    opens_event = opens_run(owners, ranks)

    total = partial(np.bincount, owners, minlength=len(sizes))

    n_events = total(opens_event)
    youngest = reduce_runs(np.fmin, ages, sizes)
    mean_gap = (reduce_runs(np.fmax, ages, sizes) - youngest) / (n_events - 1)
    # Inverses, so that "never" is zero, and lies next to "long ago".
    freshness = np.nan_to_num(1 / (youngest + min(decay_ages, default=1.0)))
    nearness = np.nan_to_num(1 / (1 + reduce_runs(np.fmin, ranks, sizes)))
    columns += [n_events, freshness, nearness, mean_gap]
    columns += [total(np.exp(ages / -age)) for age in decay_ages]
    return np.column_stack(columns)
