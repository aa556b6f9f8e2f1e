"""Hashes of rows, and of sets whatever the order of their elements."""

import numpy as np
import pandas as pd

from sksets._data.store.ages import Clock
from sksets._data.store.cells import Cells
from sksets._data.store.store import Store
from sksets._data.store.table import Table, rows_per_chunk

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: its multiples spread evenly


def fingerprints(store: Store) -> np.ndarray:
    """Return one uint64 per set, equal for sets with equal elements and set-level features.

    Times count as ages, so moving a set and its cutoff in time changes nothing.
    """
    clock = Clock(store)
    totals = np.zeros(len(store), dtype=np.uint64)
    for table in store.tables:
        totals = _mix(totals + _sum_of_row_hashes(table, clock) + _GOLDEN)
    return _mix(totals + _sum_of_row_hashes(store.features, clock))


def hash_rows(cells: Cells, level_hashes: list[np.ndarray] | None = None) -> np.ndarray:
    """Return one uint64 per row, equal for equal rows.

    Categories count by their codes, which compare only within one store, unless `level_hashes`
    gives a hash for each code of each column. A row's hash is the sum of its cells' bits, each
    times an odd number of its column, so that a whole matrix takes one pass.
    """
    width = cells.numbers.shape[1] + cells.times.shape[1]
    weights = _mix(np.arange(1, width + cells.codes.shape[1] + 1, dtype=np.uint64) * _GOLDEN)
    weights |= np.uint64(1)
    rows = np.einsum("ij,j->i", _bits(cells.values), weights[:width]) + _GOLDEN
    for j, codes in enumerate(cells.codes.T):
        hashes = codes.astype(np.uint64) if level_hashes is None else level_hashes[j][codes]
        rows += hashes * weights[width + j]
    return _mix(rows)


def hash_values(*columns: np.ndarray) -> np.ndarray:
    """Return one uint64 per row of some 1-D arrays of floats or of hashes."""
    rows = np.full(len(columns[0]), _GOLDEN)
    for column in columns:
        rows = _mix(rows + (column if column.dtype == np.uint64 else _bits(column)))
    return rows


def row_hashes(table: Table) -> np.ndarray:
    """Of the sets' rows. They go by value, so they compare between stores."""
    level_hashes = _level_hashes(table)
    parts = [hash_rows(table.read(rows), level_hashes) for rows in table.scan(table.width)]
    return np.concatenate([np.empty(0, np.uint64), *parts])


def _level_hashes(table: Table) -> list[np.ndarray]:
    return [
        np.append(pd.util.hash_array(field.levels, categorize=False), _GOLDEN)
        for field in table.fields_of("category")
    ]


def _sum_of_row_hashes(table: Table, clock: Clock) -> np.ndarray:
    """A sum is blind to order and, unlike xor, counts repeats."""
    level_hashes = _level_hashes(table)
    totals = np.zeros(len(table.starts), dtype=np.uint64)
    # In an eighth of the usual chunk, every pass stays in cache.
    for chunk in table.chunks(rows_per_chunk(8 * table.width)):
        positions, owners = chunk.positions, chunk.owners
        rows = hash_rows(clock.look_back(table.read(positions), owners), level_hashes)
        if table.time is not None:
            rows = hash_values(rows, clock.ages(table, positions, owners))
        np.add.at(totals, owners, rows)
    return totals


def _bits(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a signalling NaN is just another NaN
        wide = values.astype(np.float64)
        wide += 0.0  # turns -0.0 into 0.0
    np.copyto(wide, np.nan, where=np.isnan(values))
    bits = wide.view(np.uint64)
    # Round numbers differ only in their high bits, which a product would push out.
    bits ^= bits >> np.uint64(33)
    return bits


def _mix(bits: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 finaliser in place."""
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
