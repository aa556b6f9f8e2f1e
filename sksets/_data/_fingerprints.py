"""A hash of each set's content that ignores the order of its elements."""

import numpy as np
import pandas as pd

from sksets._data._cells import Cells
from sksets._data._set_array import SetArray

_CHUNK_CELLS = 2**15  # small enough for every pass to stay in cache
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(sets: SetArray) -> np.ndarray:
    """Return one uint64 per set, equal for sets with equal elements and set-level features."""
    store = sets._store
    totals = np.zeros(len(sets), dtype=np.uint64)
    hasher = _RowHasher(sets, set_level=False)
    for positions, first, counts in store.chunks(hasher.step):
        # Summing is blind to order and, unlike xor, counts repeats.
        rows = hasher(sets._element_cells(positions))
        filled = np.flatnonzero(counts)
        totals[first + filled] += np.add.reduceat(rows, (counts.cumsum() - counts)[filled])
    totals = _mix(totals + _GOLDEN)

    hasher, done = _RowHasher(sets, set_level=True), 0
    for positions in store.spans(True, hasher.width):
        rows = hasher(store.set_reader.read(positions))
        totals[done : done + len(rows)] += rows
        done += len(rows)
    return _mix(totals)


class _RowHasher:
    def __init__(self, sets: SetArray, *, set_level: bool) -> None:
        self.width = len(sets._store.level(set_level))
        self.step = max(1, _CHUNK_CELLS // max(1, self.width))
        self.weights = _mix(np.arange(1, self.width + 1, dtype=np.uint64) * _GOLDEN) | np.uint64(1)
        self.levels = [
            np.append(pd.util.hash_array(levels, categorize=False), _GOLDEN)
            for levels in sets._levels(set_level)
        ]

    def __call__(self, cells: Cells) -> np.ndarray:
        rows = np.full(len(cells.numbers), _GOLDEN)
        column = 0
        for values in (cells.numbers, cells.times):
            if values.shape[1]:
                weights = self.weights[column : column + values.shape[1]]
                rows += np.einsum("ij,j->i", _bits(values), weights)
                column += len(weights)
        for j, hashes in enumerate(self.levels):
            rows += hashes[cells.codes[:, j]] * self.weights[column + j]
        return _mix(rows)


def _bits(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a signalling NaN is just another NaN
        wide = values.astype(np.float64)
        wide += 0.0  # turns -0.0 into 0.0
    missing = np.isnan(values)
    if missing.any():
        wide[missing] = np.nan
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
