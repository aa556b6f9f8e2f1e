"""Altered copies of sets, for measuring what a model relies on."""

from dataclasses import replace

import numpy as np

from sksets._data.store.ages import Clock
from sksets._data.store.store import Store
from sksets._data.store.table import Table

# To shuffle ages, each set gets a copy of its rows. That may take so many rows in all, which is a
# few hundred MiB, or else so many copies of the average row.
_COPIED_ROWS, _COPIES = 2**23, 32


def permute_column(store: Store, position: int, rng: np.random.Generator) -> Store:
    """Return the sets with one column shuffled: across elements, or across sets if set-level."""
    # A mapped folder stays mapped, and only the shuffled column is held in memory.
    store = store.compact() if store.folder is None else store
    columns = list(store.columns)
    table, field = columns[position]
    if field is table.time:
        n_affordable = max(_COPIED_ROWS, _COPIES * table.union().rows.sizes.sum())
        permute = _permute_ages if table.sizes.sum() <= n_affordable else _permute_within_keys
        return permute(store, table, rng)
    positions = table.union().rows.positions()
    values = np.zeros((table.n_rows, *field.read(slice(0)).shape[1:]), dtype=field.dtype)
    values[positions] = rng.permutation(field.read(positions))
    columns[position] = table, field.holding(values)
    return store.with_columns(columns)


def _permute_ages(store: Store, table: Table, rng: np.random.Generator) -> Store:
    """Shuffled times could pass a cutoff, so each set gets its own rows, with shuffled ages."""
    owners, time = table.owners(), table.columns[-1]
    now, positions = Clock(store).now[owners], np.arange(table.n_rows)[table.positions()]
    times = now - rng.permutation(now - time.read(positions))
    order = np.lexsort((times, owners))
    own = table.gather(positions[order], table.sizes)
    return _with_table(store, replace(own, time=time.holding(times[order])))


def _permute_within_keys(store: Store, table: Table, rng: np.random.Generator) -> Store:
    """Where the sets of a busy key cannot each have a copy, that key's rows swap their times.

    A set then has as many rows as before, and at the same pace, but any may be its latest. Sets
    that overlap have one key, so rows swap only within a run of such sets.
    """
    rows, order, starts = table.union()
    runs = (rows.starts == table.starts[order]).cumsum().repeat(rows.sizes)
    positions = np.arange(table.n_rows)[rows.positions()]
    own = table.gather(positions[np.lexsort((rng.random(len(runs)), runs))], [len(runs)])
    time = table.columns[-1].holding(table.columns[-1].read(positions))
    return _with_table(store, replace(own, starts=starts, stops=starts + table.sizes, time=time))


def _with_table(store: Store, table: Table) -> Store:
    tables = (table if own.name == table.name else own for own in store.all_tables)
    return replace(store.with_tables(tables), folder=None)
