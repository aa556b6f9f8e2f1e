"""What fit saw of the values in one table, and how later rows compare with that."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data.store.cells import Cells
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table

_MAX_LEVELS = 1000
_SAMPLED_CELLS, _MAX_ROWS = 2**18, 100_000
_TAIL = 0.01  # of the values at each end, which do not count towards a column's usual width
_SMALL = 0.25  # of the upper quartile of a column's absolute values
_MIN_DISTINCT = 50  # values, so that a year, a month or a flag may well be small in all later sets
_ARRAYS = ("missing", "ranges", "far", "novelty", "small")


class Sample(NamedTuple):
    """Evenly spaced rows of a table."""

    values: np.ndarray  # numbers, the components of vectors, then dates in seconds
    codes: np.ndarray
    levels: list[np.ndarray]
    owners: np.ndarray  # the set of each row

    @classmethod
    def take(cls, table: Table, n_rows: int | None = None) -> Self:
        if n_rows is None:
            n_rows = _SAMPLED_CELLS // max(1, table.width)
        positions, owners = table.spaced(min(_MAX_ROWS, max(64, n_rows)))
        cells = table.read(positions)
        return cls(_values(cells), cells.codes, cells.levels, owners)


def _values(cells: Cells) -> np.ndarray:
    return np.hstack([cells.numbers, cells.times]) if cells.times.shape[1] else cells.numbers


def value_fields(table: Table) -> list[Field]:
    """The column behind each of a sample's values. A vector comes once per component."""
    fields = table.fields_of("number", "duration", "vector") + table.fields_of("datetime")
    return [field for field in fields for _ in range(field.width)]


@dataclass(frozen=True, eq=False)
class Summary:
    """Arrays follow the columns of a `Sample`."""

    n_sets: int
    missing: np.ndarray  # the share in each of the values, then in each of the codes
    ranges: np.ndarray  # (2, n_values): the least and the most, or NaN
    far: np.ndarray  # (2, n_values): beyond these, a value is far from all that were seen
    # Those of each category that several groups of sets have, and the share of the other values.
    levels: list[list[str]]
    novelty: np.ndarray
    # (2, n_values): the bound under which an absolute value is small, or 0, and the share under it.
    small: np.ndarray
    empty: float  # the share of the sets that have no rows

    @classmethod
    def fit(cls, table: Table, store: Store) -> Self | None:
        sample = Sample.take(table)
        if not len(sample.owners):
            return None
        groups = (
            sample.owners if store.groups is None else store.groups.factorize()[0][sample.owners]
        )
        ordered = np.sort(sample.values.T.astype(np.float64), axis=1)  # NaN goes last
        last = np.maximum((~np.isnan(ordered)).sum(1) - 1, 0)
        places = np.outer([0, _TAIL, 1 - _TAIL, 1], last).round().astype(int)
        least, low, high, most = ordered[np.arange(len(ordered)), places]
        if len(sample.owners) < table.sizes.sum():  # so that no training value is out of range
            for positions in table.union().rows.scan(table.width):
                values = _values(table.read(positions))
                least = np.fmin(least, np.fmin.reduce(values))
                most = np.fmax(most, np.fmax.reduce(values))
        with np.errstate(over="ignore"):
            width = np.where(high > low, high - low, most - least)
            far = np.stack([np.minimum(least, low - width), np.maximum(most, high + width)])
        recurring = [
            ([], 1.0) if field.is_text else _recurring(codes, field.levels, groups)
            for field, codes in zip(table.fields_of("category"), sample.codes.T, strict=True)
        ]
        levels = [levels for levels, _ in recurring]
        return cls(
            len(np.unique(groups)),
            missing_shares(sample, levels),
            np.stack([least, most]),
            far,
            levels,
            np.array([novelty for _, novelty in recurring]),
            _small_values(ordered, last),
            float(np.mean(table.sizes == 0)),
        )

    @cached_property
    def known(self) -> list[frozenset[str]]:
        return [frozenset(levels) for levels in self.levels]

    def widened(self, later: "Summary") -> Self:
        """After training on more sets. The levels stay, as a model's do."""

        def both(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return np.stack([np.fmin(ours[0], theirs[0]), np.fmax(ours[1], theirs[1])])

        return replace(
            self,
            missing=np.maximum(self.missing, later.missing),
            ranges=both(self.ranges, later.ranges),
            far=both(self.far, later.far),
            small=np.minimum(self.small, later.small),
            empty=max(self.empty, later.empty),
        )

    def state(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        return {"n_sets": self.n_sets, "levels": self.levels} | arrays | {"empty": self.empty}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        # A state without these two gives neither of their warnings.
        state = {"small": np.zeros_like(state["far"]), "empty": 1} | state
        arrays = {name: np.array(state[name], np.float64) for name in _ARRAYS}
        return cls(state["n_sets"], levels=state["levels"], empty=state["empty"], **arrays)


def summarise(store: Store) -> dict[str, Summary]:
    """By the name of each table that has rows."""
    found = {table.name: Summary.fit(table, store) for table in store.all_tables}
    return {name: summary for name, summary in found.items() if summary is not None}


def missing_shares(sample: Sample, known: list[list[str]] | None = None) -> np.ndarray:
    """In a column with no `known` levels, such as text, an empty string is missing too."""
    counts = (sample.codes < 0).sum(0)
    for j, (codes, levels) in enumerate(zip(sample.codes.T, sample.levels, strict=True)):
        if known is not None and not known[j]:
            counts[j] += np.count_nonzero(levels[codes[codes >= 0]] == "")
    return np.concatenate([np.isnan(sample.values).sum(0), counts]) / len(sample.owners)


def outside(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return (values < bounds[0]) | (values > bounds[1])


def is_new(codes: np.ndarray, levels: np.ndarray, known: frozenset[str]) -> np.ndarray:
    """For each of some codes, none of them missing, whether its level is not known."""
    used, inverse = np.unique(codes, return_inverse=True)
    return np.array([level not in known for level in levels[used]], bool)[inverse]


def _small_values(ordered: np.ndarray, last: np.ndarray) -> np.ndarray:
    """`ordered` has a row of ascending values per column, with its NaNs after `last`."""
    sizes = np.sort(np.abs(ordered), axis=1)
    is_varied = (ordered[:, 1:] > ordered[:, :-1]).sum(1) >= _MIN_DISTINCT
    bounds = np.where(is_varied, _SMALL * sizes[np.arange(len(sizes)), last * 3 // 4], 0)
    return np.stack([bounds, (sizes < bounds[:, None]).sum(1) / (last + 1)])


def _recurring(
    codes: np.ndarray, levels: np.ndarray, groups: np.ndarray
) -> tuple[list[str], float]:
    """A level that only one group has would have been new, had that group come later."""
    present = codes >= 0
    if not present.any():
        return [], 1.0
    used, inverse, counts = np.unique(codes[present], return_inverse=True, return_counts=True)
    one_group = np.empty(len(used), groups.dtype)
    one_group[inverse] = groups[present]
    shared = np.flatnonzero(np.bincount(inverse, one_group[inverse] != groups[present]))
    shared = shared[np.argsort(levels[used[shared]])]  # ties go by value, never by code
    kept = shared[np.argsort(-counts[shared], kind="stable")[:_MAX_LEVELS]]
    return levels[used[kept]].tolist(), float(1 - counts[kept].sum() / counts.sum())
