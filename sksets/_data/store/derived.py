"""Altered copies of sets, for measuring what a model relies on."""

from dataclasses import replace

import numpy as np

from sksets._data.store.ages import Clock
from sksets._data.store.field import Field
from sksets._data.store.store import Store
from sksets._data.store.table import Table


def permute_column(store: Store, position: int, rng: np.random.Generator) -> Store:
    """Return the sets with one column shuffled: across elements, or across sets if set-level."""
    # A mapped folder stays mapped, and only the shuffled column is held in memory.
    store = store.compact() if store.folder is None else store
    columns = list(store.columns)
    table, field = columns[position]
    if field is table.time:
        return _permute_ages(store, table, field, rng)
    positions = table.union().rows.positions()
    values = np.zeros((table.n_rows, *field.read(slice(0)).shape[1:]), dtype=field.dtype)
    values[positions] = rng.permutation(field.read(positions))
    columns[position] = table, field.holding(values)
    return store.with_columns(columns)


def _permute_ages(store: Store, table: Table, time: Field, rng: np.random.Generator) -> Store:
    """Shuffled times could pass a cutoff, so each set gets its own rows, with shuffled ages."""
    owners = table.owners()
    now, positions = Clock(store).now[owners], np.arange(table.n_rows)[table.positions()]
    times = now - rng.permutation(now - time.read(positions))
    order = np.lexsort((times, owners))
    own = table.gather(positions[order], table.sizes)
    own = replace(own, time=time.holding(times[order]))
    return replace(
        store.with_tables(own if t is table else t for t in store.all_tables), folder=None
    )
