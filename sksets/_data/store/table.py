"""One table of a store: its columns, and which of its rows each set holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksets._data.store.cells import CellReader, Cells
from sksets._data.store.field import Field, Positions, take_rows

_CHUNK_CELLS = 2**18  # read at a time: little memory, and yet few calls of numpy
BATCH_CELLS = 2**21  # built or encoded at once, which is 16 MiB in double precision
SAMPLED_CELLS = 2**19  # of the training sets, which show what a typical row or set is like
_GOLDEN = (5**0.5 - 1) / 2  # the fractions of its multiples spread evenly, with no period


class Chunk(NamedTuple):
    """Some rows of a table, set after set. The first and the last set may be partial."""

    positions: Positions
    first_set: int
    counts: np.ndarray  # how many of the rows belong to each set from `first_set` on

    @property
    def owners(self) -> np.ndarray:
        """The set of each row."""
        return np.arange(self.first_set, self.first_set + len(self.counts)).repeat(self.counts)


class Union(NamedTuple):
    """The rows that any set holds, each once, in stored order."""

    rows: "Table"  # its run ``i`` holds the rows that set ``sets[i]`` is the first to reach
    sets: np.ndarray
    starts: np.ndarray  # where each set starts among just these rows


@dataclass(frozen=True, eq=False)
class Table:
    """Set ``i`` holds the rows ``starts[i]:stops[i]``.

    Sets may skip rows or share them, so choosing sets changes these two arrays and copies no row.
    """

    name: str
    fields: tuple[Field, ...]
    n_rows: int  # stored, whether or not a set holds them
    starts: np.ndarray
    stops: np.ndarray
    labels: pd.Index | None = None  # what the user's table called each stored row
    # When each row happened. It is none of `fields`, and ascends within each set.
    time: Field | None = None
    # Only among the set-level features: the sets' keys that a table has as a column. They are none
    # of `fields`, and are read only to be matched with that column.
    keys: tuple[Field, ...] = ()

    @classmethod
    def from_sizes(
        cls,
        name: str,
        fields: Sequence[Field],
        sizes: Sequence[int] | np.ndarray,
        labels: pd.Index | None = None,
        time: Field | None = None,
    ) -> "Table":
        """A table whose sets follow each other."""
        offsets = offsets_of(sizes)
        return cls(name, tuple(fields), int(offsets[-1]), offsets[:-1], offsets[1:], labels, time)

    @cached_property
    def sizes(self) -> np.ndarray:
        sizes = self.stops - self.starts
        sizes.flags.writeable = False
        return sizes

    @cached_property
    def is_consecutive(self) -> bool:
        """Whether the sets' rows form one run, which can be read without a copy."""
        return len(self.starts) > 0 and bool((self.starts[1:] == self.stops[:-1]).all())

    @property
    def columns(self) -> tuple[Field, ...]:
        """The fields, and the time if there is one."""
        return self.fields if self.time is None else (*self.fields, self.time)

    @property
    def matchable(self) -> tuple[Field, ...]:
        """The fields, and then the keys."""
        return self.fields + self.keys

    @cached_property
    def width(self) -> int:
        """The number of fields, where a vector counts as its components."""
        return sum(field.width for field in self.fields)

    @property
    def is_whole(self) -> bool:
        """Whether the sets hold every stored row once, in order."""
        return self.is_consecutive and self.stops[-1] - self.starts[0] == self.n_rows

    def take(self, sets: np.ndarray | slice) -> "Table":
        return replace(self, starts=self.starts[sets], stops=self.stops[sets])

    def owners(self) -> np.ndarray:
        """For each row of the sets, the position of its set."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def positions(self) -> Positions:
        """Where the sets' rows are stored, set after set."""
        if self.is_consecutive:
            return slice(int(self.starts[0]), int(self.stops[-1]))
        return expand(self.starts, self.sizes)

    def read(self, positions: Positions | None = None) -> Cells:
        """The values at `positions`, by default those of all the sets."""
        return self._reader.read(self.positions() if positions is None else positions)

    def row_labels(self) -> pd.Index:
        """The label of each of the sets' rows, or its stored position if there are no labels."""
        labels = pd.RangeIndex(self.n_rows) if self.labels is None else self.labels
        return labels[self.positions()]

    def chunks(self, step: int) -> Iterator[Chunk]:
        """The sets' rows, `step` at a time.

        Count the rows as if the sets followed each other, cut that line into equal parts, and give
        each part the stretches of the sets that it overlaps.
        """
        offsets = offsets_of(self.sizes)
        for low in range(0, offsets[-1], step):
            high = min(low + step, offsets[-1])
            first, stop = int(offsets.searchsorted(low, "right")) - 1, offsets.searchsorted(high)
            edges = offsets[first : stop + 1].clip(low, high)  # of the sets' parts in this chunk
            starts = self.starts[first:stop] + edges[:-1] - offsets[first:stop]
            counts = np.diff(edges)
            run = slice(int(starts[0]), int(starts[0] + high - low))
            yield Chunk(run if self.is_consecutive else expand(starts, counts), first, counts)

    def spaced(self, count: int) -> tuple[Positions, np.ndarray]:
        """The positions of at most `count` rows from all over the sets, and the set of each."""
        ends = np.cumsum(self.sizes)
        total = self.sizes.sum()
        if total <= count:
            return self.positions(), self.owners()
        # One from each of equal stretches, at a place that varies so that no period can hide.
        turns = np.arange(count + 1)  # whose products with the total itself may overflow
        edges = turns * (total // count) + turns * (total % count) // count
        places = edges[:-1] + (np.arange(count) * _GOLDEN % 1 * np.diff(edges)).astype(np.int64)
        owners = ends.searchsorted(places, "right")
        return self.stops[owners] - (ends[owners] - places), owners

    def scan(self, width: int = 1) -> Iterator[Positions]:
        """The sets' rows in chunks of bounded memory, for reading `width` columns of them.

        A row comes once for each set that holds it. Where that may be many, scan the `union`.
        """
        return (chunk.positions for chunk in self.chunks(rows_per_chunk(width)))

    def is_blank(self, field: Field) -> bool:
        """Whether a column has no value in these sets."""
        if not field.is_missing(self.starts[:1][self.sizes[:1] > 0]).all():
            return False  # the usual answer, from one row
        chunks = self.union().rows.scan(max(64, field.width))
        return all(field.is_missing(positions).all() for positions in chunks)

    def level_counts(self, field: Field) -> np.ndarray:
        """How often each level of a category column occurs in these sets."""
        counts = np.zeros(len(field.levels) + 1, np.int64)  # the last is for missing, code -1
        for positions in self.scan():
            np.add.at(counts, field.read(positions), 1)
        return counts[:-1]

    def shared_levels(self, field: Field, groups: np.ndarray) -> np.ndarray:
        """Whether each level occurs in several groups. `groups` has a number for each set."""
        first = np.full(len(field.levels) + 1, -1)  # the last is for missing, code -1
        is_shared = np.zeros(len(first), bool)
        for chunk in self.chunks(rows_per_chunk(1)):
            codes, own = field.read(chunk.positions), groups[chunk.owners]
            is_new = first[codes] < 0
            first[codes[is_new]] = own[is_new]
            is_shared[codes[first[codes] != own]] = True
        return is_shared[:-1]

    def fields_of(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields if field.kind in kinds]

    def gather(self, positions: Positions, sizes: Sequence[int] | np.ndarray) -> "Table":
        """A table of its own, whose sets take `sizes` of the rows at `positions` in turn."""
        labels = None if self.labels is None else self.labels[positions]
        matrices = {id(field.matrix): field.matrix for field in self.fields}  # each once
        taken = {key: take_rows(matrix, positions) for key, matrix in matrices.items()}
        fields = [field._replace(matrix=taken[id(field.matrix)]) for field in self.fields]
        time = self.time and self.time.holding(self.time.read(positions))
        keys = tuple(key.holding(key.read(positions)) for key in self.keys)
        return replace(Table.from_sizes(self.name, fields, sizes, labels, time), keys=keys)

    def union(self) -> Union:
        """Go through the sets in stored order, and leave each the rows that none before it had."""
        sets = self._ranks().argsort(kind="stable")
        starts, stops = self.starts[sets], self.stops[sets]
        reached = np.zeros_like(stops)  # how far the sets before each one go
        np.maximum.accumulate(stops[:-1], out=reached[1:])
        # A set moves down by all the rows before it that no set holds.
        moved = np.empty_like(starts)
        moved[sets] = starts - np.maximum(starts - reached, 0).cumsum()
        rows = replace(self, starts=np.maximum(starts, reached), stops=np.maximum(stops, reached))
        return Union(rows, sets, moved)

    def disjoint(self) -> "Table":
        """The same sets, but a row that several hold is left only to the earliest."""
        union = self.union()
        places = np.empty_like(union.sets)
        places[union.sets] = np.arange(len(places))
        return union.rows.take(places)

    def distinct(self) -> tuple["Table", np.ndarray]:
        """The sets without those that repeat another's rows, and each set's place among them."""
        if self.is_consecutive:
            return self, np.arange(len(self.sizes))
        _, firsts, places = np.unique(self._ranks(), return_index=True, return_inverse=True)
        return self.take(firsts), places

    def trim(self) -> "Table":
        """Like `compact`, but rows that sets share stay shared."""
        union = self.union()
        return replace(union.rows.compact(), starts=union.starts, stops=union.starts + self.sizes)

    def compact(self) -> "Table":
        """The same sets, in a table that stores no other rows."""
        return self if self.is_whole else self.gather(self.positions(), self.sizes)

    def _ranks(self) -> np.ndarray:
        """One number for each set, which orders them by their start and then by their stop."""
        return self.starts.astype(np.int64) * (self.sizes.max(initial=0) + 1) + self.sizes

    @cached_property
    def _reader(self) -> CellReader:
        return CellReader(self.fields, self.n_rows)


def bare_name(table: Table, field: Field) -> str:
    """A column's name without its table's."""
    return field.name.removeprefix(f"{table.name}.")


def rows_per_chunk(width: int) -> int:
    return max(1, _CHUNK_CELLS // max(width, 1))


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs starts, along the last axis."""
    return sizes.cumsum(-1) - sizes


def offsets_of(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of consecutive runs starts, and where the last one stops."""
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    offsets[1:] = sizes
    return offsets.cumsum(out=offsets)


def expand(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start, start + size)`` for every start and size."""
    positions = np.repeat(starts - starts_of(sizes), sizes)
    positions += np.arange(len(positions))
    return positions


def cuts_by_size(sizes: np.ndarray, limit: int, blocks: np.ndarray) -> np.ndarray:
    """Where to cut consecutive runs into parts of about `limit` rows, or of one larger run.

    `blocks` has an ascending number for each run, and no part spans two blocks.
    """
    return np.flatnonzero(np.diff(sizes.cumsum() // limit + blocks)) + 1


def spaced(length: int, count: int) -> np.ndarray:
    """At most `count` evenly spaced positions, the last among them."""
    count = min(length, count)
    return np.arange(1, count + 1) * length // max(count, 1) - 1
