"""Shuffling one column, for permutation importance."""

from dataclasses import replace

import numpy as np

from sksets._data._set_array import SetArray


def permute_column(sets: SetArray, position: int, rng: np.random.Generator) -> SetArray:
    """Return the sets with one column shuffled: across elements, or across sets if set-level."""
    # A mapped folder stays mapped, and only the shuffled column is held in memory.
    store = sets._store if sets._mapped else sets._store.compact()
    field = store.fields[position]
    positions = store.set_positions if field.set_level else store.element_positions()
    if isinstance(positions, np.ndarray):
        positions = np.unique(positions)
    values = np.zeros(len(field.block), dtype=field.dtype)
    values[positions] = rng.permutation(field.read(positions))
    fields = list(store.fields)
    fields[position] = field.holding(values)
    return SetArray._wrap(replace(store, fields=tuple(fields)))
