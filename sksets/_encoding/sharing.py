"""What several keys share, which is all that an encoding may keep of the training sets.

A *key* stands for one person or thing: it is a group where there are groups, and else a set.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from sksets._data import Field, Store, Table, group_numbers, keys_in

MIN_KEYS = 2  # what a single key has could only identify it
_BATCH_ROWS = 2**20  # whose levels are counted at a time
_STRIDE = 4  # between kept midpoints. From all of them, the values could be worked out


def key_numbers(store: Store) -> np.ndarray:
    """A number for each set. A model of one group is that group's own, so there each set counts."""
    groups = group_numbers(store)
    return groups if groups.any() else np.arange(len(store))


def keyed_for(position: int, store: Store) -> Store:
    """The same sets, grouped by whose rows they hold in one table, which may have its own key."""
    keys = keys_in(store.all_tables[position], store, key_numbers(store))
    return replace(store, groups=pd.Index(keys))


def count_keys(holds: csr_matrix, keys: np.ndarray) -> np.ndarray:
    """For each column, how many keys have an entry in it, given the key of each row."""
    by_key = csr_matrix((np.ones(len(keys)), (keys, np.arange(len(keys)))))
    return (by_key @ holds).getnnz(axis=0)


def keys_holding(table: Table, field: Field, store: Store) -> tuple[np.ndarray, int]:
    """For each level, how many keys hold it; and how many keys there are."""
    keys = key_numbers(store)
    n_holding = np.zeros(len(field.levels), np.int64)
    # Each row is read once, in batches of whole keys.
    once = table.disjoint()
    batches = (np.bincount(keys, once.sizes).cumsum() // _BATCH_ROWS)[keys]
    for batch in np.unique(batches):
        sets = np.flatnonzero(batches == batch)
        rows = once.take(sets)
        codes, owners = field.read(rows.positions()), keys[sets].repeat(rows.sizes)
        pairs = (np.ones(int(np.sum(codes >= 0)), bool), (owners[codes >= 0], codes[codes >= 0]))
        n_holding += csr_matrix(pairs, (keys.max() + 1, len(n_holding))).getnnz(axis=0)
    return n_holding, int(keys.max()) + 1


def between_keys(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Ascending stand-ins for the quantiles of some values, none of which is one key's own.

    Each lies halfway between two neighbouring values of different keys. So it is either a value
    that both have, or one that nobody has. The outermost are left out, as they would show an
    outlier. With too few keys, there is only a zero.
    """
    order = values.argsort(kind="stable")[: np.count_nonzero(~np.isnan(values))]
    halves = values[order].astype(np.float64) / 2  # whose sums cannot overflow
    midpoints = (halves[:-1] + halves[1:])[np.diff(keys[order]) != 0]
    kept = midpoints[_STRIDE // 2 : -_STRIDE // 2 : _STRIDE]
    return kept if len(kept) else np.zeros(1)
