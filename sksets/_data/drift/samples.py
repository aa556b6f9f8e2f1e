"""Reading the measures of one table from a sample: its rows' values, and its sets' extents."""

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sksets._data.drift.measures import Draws
from sksets._data.store.ages import Clock
from sksets._data.store.field import Field, object_array
from sksets._data.store.hashing import hash_rows, hash_values
from sksets._data.store.store import Store
from sksets._data.store.table import Table, expand, spaced
from sksets._data.store.words import split_words

# The extents of a set in a table: its rows, the share of them that repeat another, and the ages of
# the latest and of the earliest.
SIZE, REPEATS, LATEST, SPAN = range(4)

_MIN_ROWS = 64  # that are read, however wide they are
_READ_CHARACTERS = 100  # of a text
_COMPARED_CELLS, _COMPARED_COLUMNS = 2**12, 16  # of a set, to find repeats
_PROBED_SETS, _PROBED_ROWS = 256, 16  # and rows of each, to see whether a column varies inside sets


class Effort(NamedTuple):
    """The most that is read of a table."""

    cells: int
    rows: int
    texts: int
    sets: int
    sets_for_repeats: int


# `predict` should hardly notice the first. The second is for `fit` and for reports.
QUICK = Effort(cells=2**13, rows=512, texts=48, sets=512, sets_for_repeats=24)
THOROUGH = Effort(cells=2**18, rows=100_000, texts=4096, sets=2**14, sets_for_repeats=128)


class Sample(NamedTuple):
    """Evenly spaced rows of a table."""

    values: np.ndarray  # numbers, the components of vectors, then dates in seconds
    codes: np.ndarray
    levels: list[np.ndarray]
    groups: np.ndarray  # of each row's set
    n_groups: int

    @classmethod
    def take(cls, table: Table, groups: np.ndarray, effort: Effort) -> Self:
        """`groups` has a number for each set."""
        n_rows = min(effort.rows, effort.cells // max(1, table.width))
        positions, owners = table.spaced(max(_MIN_ROWS, n_rows))
        cells, own = table.read(positions), groups[owners]
        return cls(cells.values, cells.codes, cells.levels, own, len(pd.unique(own)))

    def draws(self, category: int, of_words: bool, effort: Effort) -> Draws:
        if of_words:
            return self.words(category, effort.texts)
        return Draws(self.codes[:, category], self.levels[category], self.groups)

    def words(self, category: int, n_texts: int, *, every: bool = False) -> Draws:
        """One word from each of some texts, or `every` word. A text with none is missing."""
        rows = spaced(len(self.codes), n_texts)
        cells = [
            self.levels[category][code] if code >= 0 else "" for code in self.codes[rows, category]
        ]
        words: list[Any] = [split_words(cell[:_READ_CHARACTERS]) for cell in cells]
        if not every:  # the place of the word goes round, so that no place is favoured
            words = [[own[turn % len(own)] if own else None] for turn, own in enumerate(words)]
        codes, levels = pd.factorize(object_array(list(chain(*words))))
        return Draws(codes, levels, self.groups[rows].repeat([len(own) for own in words]))


def value_fields(table: Table) -> list[Field]:
    """The column behind each of a sample's values. A vector comes once per component."""
    fields = table.fields_of("number", "duration", "vector") + table.fields_of("datetime")
    return [field for field in fields for _ in range(field.width)]


def group_numbers(store: Store) -> np.ndarray:
    """A number for each set. The sets of one group are alike, and count as one draw."""
    if store.groups is None or len(store) == 1:
        return np.arange(len(store))
    if isinstance(store.groups, pd.MultiIndex):  # whose own factorize builds a tuple for each
        return pd.factorize(hash_values(*(codes.astype(float) for codes in store.groups.codes)))[0]
    return pd.factorize(store.groups)[0]


def table_keys(store: Store) -> dict[str, np.ndarray]:
    """By table, what `keys_in` gives."""
    groups = group_numbers(store)
    return {table.name: keys_in(table, store, groups) for table in store.all_tables}


def keys_in(table: Table, store: Store, groups: np.ndarray) -> np.ndarray:
    """A number for each set that says whose rows it holds in this table.

    That is its group. But in a table with a key of its own, a merchant's rows are one merchant's,
    however many customers see them. So there all the sets of a key take the group of one of them,
    and two numbers stand for two keys and for two groups. A table of one key is everybody's.
    """
    if not is_linked(table, store):
        return groups
    own = linked_keys(table, store)
    holders = np.zeros(own.max() + 1, int)
    # At random, or the last customer would stand for all the products that were offered to all.
    order = np.random.default_rng(0).permutation(len(own))
    holders[own[order]] = groups[order]
    return np.where(own > 0, holders[own], groups) if len(pd.unique(holders[1:])) > 1 else groups


def is_linked(table: Table, store: Store) -> bool:
    """Whether its key is another than the sets' own."""
    return table.name in (store.linked or ())


def linked_keys(table: Table, store: Store) -> np.ndarray:
    """Number a linked table's keys from 1, and give each set its own, or 0 if it has no rows."""
    assert store.linked is not None
    keys, is_filled = np.zeros(len(store), int), table.sizes > 0
    keys[is_filled] = 1 + pd.factorize(store.linked[table.name][is_filled])[0]
    return keys


def population(table: Table, store: Store) -> np.ndarray:
    """The numbers of groups and of the table's rows. What several cutoffs share counts once."""
    n_groups = group_numbers(store).max() + 1
    return np.array(
        [n_groups, n_groups if table is store.features else table.disjoint().sizes.sum()]
    )


def uniform_shares(table: Table) -> np.ndarray:
    """The share of the rows whose set has one value throughout: for each value, then category."""
    n_sets = np.clip(
        THOROUGH.cells // (_PROBED_ROWS * (1 + table.width)), _PROBED_ROWS, _PROBED_SETS
    )
    _, sets = table.spaced(n_sets)
    places = np.linspace(table.starts[sets], table.stops[sets] - 1, _PROBED_ROWS).astype(np.int64)
    cells = table.read(places.ravel())
    probes = np.stack(np.split(np.hstack([cells.values, cells.codes]), _PROBED_ROWS))
    return ((probes == probes[0]) | (np.isnan(probes) & np.isnan(probes[0]))).all(0).mean(0)


def extents(table: Table, store: Store, sets: np.ndarray, effort: Effort) -> np.ndarray:
    """Four for each of a sample of the `sets`. NaN is for no rows, or for what was not read."""
    sets = sets[spaced(len(sets), effort.sets)]
    found = np.full((len(sets), 4), np.nan)
    filled = np.flatnonzero(table.sizes[sets])
    found[filled, SIZE] = table.sizes[sets[filled]]
    compared = filled[spaced(len(filled), effort.sets_for_repeats)]
    found[compared, REPEATS] = _repeated_shares(table, sets[compared])
    if table.time is not None:
        clock = Clock(store)
        found[filled, LATEST] = clock.ages(table, table.stops[sets[filled]] - 1, sets[filled])
        found[filled, SPAN] = clock.ages(table, table.starts[sets[filled]], sets[filled])
    return found


def _repeated_shares(table: Table, sets: np.ndarray) -> np.ndarray:
    """Among each set's last rows, by their first columns and their time."""
    widths = np.cumsum([field.width for field in table.fields])
    compared = replace(table, fields=table.fields[: 1 + widths.searchsorted(_COMPARED_COLUMNS)])
    counts = np.minimum(table.sizes[sets], max(_MIN_ROWS, _COMPARED_CELLS // (1 + compared.width)))
    positions = expand(table.stops[sets] - counts, counts)
    owners = np.arange(len(sets)).repeat(counts)
    hashes = hash_rows(compared.read(positions)) + owners.astype(np.uint64)
    if table.time is not None:
        hashes = hash_values(hashes, table.time.read(positions).astype(float))
    is_repeat = pd.Index(hashes).duplicated()
    return np.bincount(owners, is_repeat, len(sets)) / counts
