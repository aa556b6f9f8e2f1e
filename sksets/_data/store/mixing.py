"""New sets from the rows of one set and of some others, for measuring what each row does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sksets._data.store.ages import Clock
from sksets._data.store.categories import recode
from sksets._data.store.field import Field, Positions, concatenate, pack
from sksets._data.store.store import Store
from sksets._data.store.table import Table


class Swap(NamedTuple):
    """One cell of a pool's row, taken from another row."""

    table: int
    field: int
    row: int
    source: int


class Mix(NamedTuple):
    """One set, as positions in a pool."""

    rows: list[np.ndarray]  # for each table
    features: np.ndarray  # for each set-level feature, the pool's set that it comes from
    swap: Swap | None = None


def detached(table: Table, positions: Positions, sizes: np.ndarray) -> Table:
    """Some rows, with nothing of the others: no labels, no hidden columns and no unused levels."""
    fields = pack([_own_values(field, positions) for field in table.fields])
    time = table.time and _own_values(table.time, positions)
    return replace(Table.from_sizes(table.name, fields, sizes), time=time)


def pool_with(one: Store, others: Store) -> Store:
    """A set, followed by other sets that are moved in time so that their rows keep their ages."""
    clock = Clock(one)
    shifts = clock.now[0] - Clock(others).now
    tables = []
    for own, theirs in zip(one.all_tables, others.all_tables, strict=True):
        own, joined = detached(own, own.positions(), own.sizes), []
        for ours, field in zip(own.columns, theirs.columns, strict=True):
            field = _own_values(field, theirs.positions())
            is_moment = ours is own.time or (field.kind == "datetime" and clock.has_dates)
            if is_moment and len(field.matrix):
                field = field.holding(field.read() + shifts.repeat(theirs.sizes))
            joined.append(concatenate([ours, field], ["X", "the training sets"]))
        time = own.time and joined.pop()
        table = Table.from_sizes(own.name, pack(joined), np.append(own.sizes, theirs.sizes))
        tables.append(replace(table, time=time))
    return at_first_cutoff(one, tables)


def mixed(pool: Store, mixes: Sequence[Mix]) -> Store:
    tables = []
    for position, table in enumerate(pool.tables):
        parts = [mix.rows[position] for mix in mixes]
        if table.time is not None:
            parts = [rows[table.time.read(rows).argsort(kind="stable")] for rows in parts]
        new = table.gather(np.concatenate(parts), [len(rows) for rows in parts])
        for start, rows, (_, _, swap) in zip(new.starts, parts, mixes, strict=True):
            if swap is not None and swap.table == position:
                place = start + (rows == swap.row).argmax()
                _copy(table.fields[swap.field], swap.source, new.fields[swap.field], place)
        tables.append(new)
    features = pool.features.gather(np.zeros(len(mixes), int), np.ones(len(mixes), int))
    sources = np.array([mix.features for mix in mixes]).T
    for old, field, rows in zip(pool.features.fields, features.fields, sources, strict=True):
        _copy(old, rows, field, slice(None))
    return at_first_cutoff(pool, [*tables, features])


def at_first_cutoff(store: Store, all_tables: list[Table]) -> Store:
    """Other sets with the columns of `store`, all at the cutoff of its first."""
    *tables, features = all_tables
    first = np.zeros(len(features.starts), int)
    cutoffs = None if store.cutoffs is None else store.cutoffs[first]
    return Store(tuple(tables), features, store.names, store.named, cutoffs=cutoffs)


def _own_values(field: Field, positions: Positions) -> Field:
    values = np.array(field.read(positions))
    if field.kind != "category":
        return field.holding(values)
    used = np.unique(values[values >= 0])
    levels, ranks = np.unique(field.levels[used], return_inverse=True)
    codes = recode(np.where(values < 0, -1, used.searchsorted(values)), ranks)
    return field.holding(codes)._replace(levels=levels)


def _copy(old: Field, rows: Positions | int, new: Field, places: Positions | int) -> None:
    slots = slice(old.slot, old.slot + old.width)
    new.matrix[places, slots] = old.matrix[rows, slots]
