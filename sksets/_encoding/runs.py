"""Arithmetic on rows that come in consecutive runs, such as one set after another."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Table, starts_of


def reduce_runs(function: np.ufunc, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A row for each run. An empty run gives NaN."""
    found, filled = np.full((len(sizes), *values.shape[1:]), np.nan), sizes > 0
    found[filled] = function.reduceat(values, starts_of(sizes)[filled])
    return found


def opens_run(*traits: np.ndarray) -> np.ndarray:
    """For each entry, whether it is the first, or differs from the one before in any trait."""
    opens = np.ones(len(traits[0]), bool)
    opens[1:] = np.any([own[1:] != own[:-1] for own in traits], axis=0)
    return opens


def of_own_run(function: np.ufunc, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each row, what its whole run reduces to."""
    return reduce_runs(function, values, sizes).repeat(sizes, axis=0)


def latest_rows(table: Table, count: int | None) -> Table:
    """The same sets, each with at most so many of its last rows."""
    return replace(table, starts=np.maximum(table.starts, table.stops - (count or table.n_rows)))


def to_tf_idf(counts: csr_matrix, idf: np.ndarray, damping: float) -> csr_matrix:
    """In place, weigh the columns, and divide each row by sqrt(`damping` + its squared length)."""
    counts.data *= idf[counts.indices]
    rows = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    counts.data /= np.sqrt(damping + np.bincount(rows, counts.data**2))[rows]
    return counts
