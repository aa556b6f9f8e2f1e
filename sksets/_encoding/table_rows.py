"""One table of a batch of sets, read once for both the networks and the statistics."""

from functools import cached_property
from typing import Any

import numpy as np

from sksets._data import Cells, Clock, Store, Table, hash_rows, starts_of
from sksets._encoding.level_keys import NO_KEY, level_keys
from sksets._encoding.row_index import RowIndex
from sksets._encoding.runs import opens_run
from sksets._encoding.table import Columns, TableEncoder, read_unscaled, with_null_row

_NO_CANDIDATE = NO_KEY + 1  # so that a missing candidate matches no missing value


class TableRows:
    """Each distinct row once, and then the null row. What only the networks need comes on demand.

    An *event* is the rows of a set that have one time, such as the lines of an invoice. Where rows
    are sampled by their place, those of an event go by their content, so that nothing depends on
    the order of the user's table.
    """

    def __init__(self, table: Table, store: Store, encoder: TableEncoder, dtype: Any):
        self.table, self.encoder, self.dtype = table, encoder, dtype
        self._keys: dict[int, np.ndarray] = {}
        self.now = Clock(store).now
        distinct, starts, holders = table, starts_of(table.sizes), store
        if table.time is not None:
            distinct, _, starts = table.union()
        elif encoder.timing:
            firsts, copies = own_copies(table, store)
            distinct, holders = table.take(firsts), store.take(firsts)
            starts = starts_of(distinct.sizes)[copies]
        self.positions = distinct.positions()
        self.unscaled = read_unscaled(encoder.kinds, distinct, holders)
        n_rows = len(self.unscaled.raw)
        self.starts = np.where(table.sizes > 0, starts, n_rows)

        self.times, self.opens = self.now[:0], np.zeros(0, bool)
        if encoder.timing:
            self.opens = np.zeros(n_rows + 1, bool)  # whether a row is the first of its event
            self.opens[starts[table.sizes > 0]] = True
        if table.time is not None:
            self.times = with_null_row(table.time.read(self.positions) if n_rows else self.times)
            self.opens[1:] |= self.times[1:] != self.times[:-1]
        self.events = self.opens.cumsum()

        self.set_keys = np.zeros((len(store), len(encoder.matches)), np.int64)
        for j, (_, feature) in enumerate(encoder.matches):
            keys = level_keys(store.features.matchable[feature], store.features.positions())
            self.set_keys[:, j] = np.where(keys == NO_KEY, _NO_CANDIDATE, keys)

    @cached_property
    def scaled(self) -> Columns:
        return self.encoder.scaled(self.unscaled, self.dtype)

    @cached_property
    def order(self) -> np.ndarray:
        """Of the rows, as the networks read them."""
        rows = np.arange(len(self.unscaled.raw) + 1)
        return self.by_content(rows, self.opens) if self.encoder.timing else rows

    @cached_property
    def columns(self) -> Columns:
        """In that order."""
        order = self.order if self.encoder.timing else slice(None)
        return Columns(*(part[order] for part in self.scaled))

    @cached_property
    def index(self) -> RowIndex:
        """It leads to the `columns`."""
        row_keys = np.zeros((len(self.order), len(self.encoder.matches)), np.int64)
        for j, (column, _) in enumerate(self.encoder.matches):
            row_keys[:, j] = self.keys(column)[self.order]
        of_sets = self.starts, self.table.sizes, self.now, self.set_keys
        is_dated = self.table.time is not None
        return RowIndex(self.encoder.timing, is_dated, *of_sets, self.times, self.events, row_keys)

    def keys(self, column: int) -> np.ndarray:
        """The key of each row's level in one of the table's fields."""
        if column not in self._keys:  # hashing the levels is slow
            self._keys[column] = with_null_row(
                level_keys(self.table.fields[column], self.positions)
            )
        return self._keys[column]

    def by_content(self, rows: np.ndarray, opens: np.ndarray) -> np.ndarray:
        """Some rows and then the null row, where those of each run are sorted by their hashes."""
        if opens[:-1].all():
            return rows
        parts = self.unscaled.raw, self.unscaled.ready, self.unscaled.codes
        raw, ready, codes = (part.take(rows[:-1], axis=0) for part in parts)
        # In single precision, a value has one hash whatever type it arrives in.
        with np.errstate(over="ignore"):
            numbers = np.hstack([raw, ready], dtype=np.float32)
        hashes = hash_rows(Cells(numbers, codes, [], raw[:, :0], raw[:, :0]))
        # One number with the run in its high bits sorts several times as fast as two.
        bits, runs = len(rows).bit_length(), opens[:-1].cumsum(dtype=np.uint64)
        packed = runs << np.uint64(64 - bits) | hashes >> np.uint64(bits)
        return np.append(rows[packed.argsort()], rows[-1])


def own_copies(table: Table, store: Store) -> tuple[np.ndarray, np.ndarray]:
    """In a table with no time: the sets that get a copy of their rows, and each set's copy.

    A date in such a row is measured from its set's dates. So sets share a copy if they have the
    same rows, and those rows have no dates or the sets have the same.
    """
    traits = [table.starts, table.stops]
    if table.fields_of("datetime"):
        positions = store.features.positions()
        traits.append(Clock(store).now)
        traits += [field.read(positions) for field in store.features.fields_of("datetime")]
    order = np.lexsort(traits[::-1])
    is_first = opens_run(*(own[order] for own in traits))
    return order[is_first], (is_first.cumsum() - 1)[order.argsort()]
