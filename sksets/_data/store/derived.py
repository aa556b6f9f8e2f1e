"""Altered copies of sets, for measuring what a model relies on."""

from dataclasses import replace

import numpy as np

from sksets._data.store.store import Store


def permute_column(store: Store, position: int, rng: np.random.Generator) -> Store:
    """Return the sets with one column shuffled: across elements, or across sets if set-level."""
    # A mapped folder stays mapped, and only the shuffled column is held in memory.
    store = store.compact() if store.folder is None else store
    columns = list(store.columns)
    table, field = columns[position]
    positions = table.positions()
    if isinstance(positions, np.ndarray):
        positions = np.unique(positions)
    values = np.zeros(table.n_rows, dtype=field.dtype)
    values[positions] = rng.permutation(field.read(positions))
    columns[position] = table, field.holding(values)
    return store.with_columns(columns)


def subsets(store: Store, sets: np.ndarray, kept: list[np.ndarray]) -> Store:
    """New sets: number ``i`` holds the elements ``kept[i]`` of set ``sets[i]``.

    Elements are numbered through the tables in order, and each ``kept[i]`` ascends.
    """
    view = store.take(sets)
    owners = np.arange(len(sets)).repeat([len(elements) for elements in kept])
    places, tables = np.concatenate(kept), []
    for table in view.tables:
        inside = (places >= 0) & (places < table.sizes[owners])
        sizes = np.bincount(owners[inside], minlength=len(sets))
        tables.append(table.gather((table.starts[owners] + places)[inside], sizes))
        places = places - table.sizes[owners]
    return replace(view, tables=tuple(tables), flat=False, folder=None)
