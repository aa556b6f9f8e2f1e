"""Hashes of rows, and of sets whatever the order of their elements."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sksets._data.store.ages import Clock, elapsed
from sksets._data.store.cells import Cells
from sksets._data.store.store import Store
from sksets._data.store.table import BATCH_CELLS, Table, cuts_by_size, rows_per_chunk
from sksets._data.store.times import on_one_scale, span

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: its multiples spread evenly
_INVERSE = np.uint64(pow(int(_GOLDEN), -1, 2**64))  # its product with that one wraps round to 1
_IN_CACHE = 8  # with chunks this many times smaller than usual, every pass stays in cache


def fingerprints(store: Store) -> np.ndarray:
    """Return one uint64 per set, equal for sets with equal elements and set-level features.

    Times count as ages, so moving a set and its cutoff in time changes nothing. A row that many
    sets hold is hashed only once.
    """
    clock = Clock(store)
    totals = np.zeros(len(store), dtype=np.uint64)
    for table in store.tables:
        hashes = _hash_timeless(table, clock) if table.time is None else _hash_timed(table, clock)
        totals = _mix(totals + hashes + _GOLDEN)
    features = replace(store.features, fields=store.features.matchable)
    return _mix(totals + _hash_timeless(features, clock))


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


def row_hashes(table: Table, moments: np.ndarray | None = None) -> np.ndarray:
    """Of the sets' rows. They go by value, so they compare between stores.

    With `moments`, one for each of those rows and in seconds, a date counts back from its row's.
    """
    level_hashes, hashes, done = _level_hashes(table), np.empty(table.sizes.sum(), np.uint64), 0
    for positions in table.scan(_IN_CACHE * table.width):
        cells = table.read(positions)
        rows = slice(done, done := done + len(cells.codes))
        if moments is not None:
            cells = cells._replace(times=elapsed(cells.times, moments[rows]))
        hashes[rows] = hash_rows(cells, level_hashes)
    return hashes


def _level_hashes(table: Table) -> list[np.ndarray]:
    return [
        np.append(pd.util.hash_array(field.levels, categorize=False), _GOLDEN)
        for field in table.fields_of("category")
    ]


def _hash_timeless(table: Table, clock: Clock) -> np.ndarray:
    """The sum of each set's row hashes, which is blind to order and, unlike xor, counts repeats.

    Sets that hold the same rows share one sum, though their cutoffs differ. So dates count back
    from the latest among those rows, and only the age of that one is hashed for each set.
    """
    runs, run_of_set = table.distinct()
    latest = np.full(len(runs.sizes), np.nan)
    for field in table.fields_of("datetime") if clock.has_dates else ():
        for chunk in runs.chunks(rows_per_chunk(1)):
            np.fmax.at(latest, chunk.owners, on_one_scale(field.read(chunk.positions)))

    level_hashes, sums = _level_hashes(table), np.zeros(len(latest), np.uint64)
    for chunk in runs.chunks(rows_per_chunk(_IN_CACHE * table.width)):
        cells, owners = runs.read(chunk.positions), chunk.owners
        if clock.has_dates:
            cells = cells._replace(times=elapsed(cells.times, latest[owners]))
        np.add.at(sums, owners, hash_rows(cells, level_hashes))
    if not clock.has_dates:
        return sums[run_of_set]
    now = np.where(clock.is_known, on_one_scale(clock.now), np.nan)
    return hash_values(sums[run_of_set], elapsed(latest[run_of_set, None], now)[:, 0])


def _hash_timed(table: Table, clock: Clock) -> np.ndarray:
    """A history is told by the sequence of its rows and pauses, and the age of its last row."""
    hashes, filled = np.zeros(len(table.sizes), np.uint64), np.flatnonzero(table.sizes)
    union = table.take(filled).union()
    cuts = cuts_by_size(union.rows.sizes, BATCH_CELLS, np.zeros_like(filled))  # to bound memory
    for sets in np.split(filled[union.sets], cuts) if len(filled) else ():
        ages = clock.ages(table, table.stops[sets] - 1, sets)
        hashes[sets] = hash_values(_hash_sequences(table.take(sets), clock.has_dates), ages)
    return hashes


def _hash_sequences(table: Table, has_dates: bool) -> np.ndarray:
    """A rolling hash of each set, none of which is empty.

    Each row adds its own hash and that of the pause before it, times a weight. The weight is
    multiplied by an odd number whenever the time changes, so rows of one time may come in any
    order. Sums that wrap round are exact, and an odd number can be divided out again. So a set's
    hash is the difference of two running sums, divided by the weight of its first row.
    """
    assert table.time is not None
    rows, _, starts = table.union()
    times = table.time.read(rows.positions())
    pauses = np.append(0, span(times[:-1], times[1:]))
    weights, inverses = (np.where(pauses, n, np.uint64(1)).cumprod() for n in (_GOLDEN, _INVERSE))
    of_pauses = hash_values(pauses)
    terms = weights * (row_hashes(rows, on_one_scale(times) if has_dates else None) + of_pauses)
    running = np.append(np.uint64(0), terms.cumsum())
    sums = (running[starts + table.sizes] - running[starts]) * inverses[starts]
    return sums - of_pauses[starts]  # the pause before its first row is no part of a set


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
