"""One table of a batch of sets, read once for both the networks and the statistics."""

from functools import cached_property
from typing import Any

import numpy as np

from sksets._data import Cells, Clock, Store, Table, hash_rows, starts_of
from sksets._encoding.kinds.base import Parts
from sksets._encoding.level_keys import NO_KEY, level_keys
from sksets._encoding.row_index import RowIndex
from sksets._encoding.runs import opens_run
from sksets._encoding.table import Columns, TableEncoder, read_unscaled, with_null_row

_NO_CANDIDATE = NO_KEY + 1  # so that a missing candidate matches no missing value


class TableRows:
    """Each distinct row once, and then the null row.

    An *event* is the rows of a set that have one time, such as the lines of an invoice. Where rows
    are sampled by their place, those of an event go by their content, so that nothing depends on
    the order of the user's table.
    """

    def __init__(self, table: Table, store: Store, encoder: TableEncoder, dtype: Any):
        self.table, self.encoder, self.dtype = table, encoder, dtype
        self._keys: dict[int, np.ndarray] = {}
        distinct, starts, holders = table, starts_of(table.sizes), store
        if table.time is not None:
            distinct, _, starts = table.union()
        elif not (is_new := needs_copy(table, store)).all():
            distinct, holders = table.take(is_new), store.take(np.flatnonzero(is_new))
            starts = starts_of(distinct.sizes)[is_new.cumsum() - 1]
        self.positions = distinct.positions()
        self.unscaled = read_unscaled(encoder.kinds, distinct, holders)
        n_rows, now = len(self.unscaled.raw), Clock(store).now

        times, self.opens, self.order = now[:0], np.zeros(0, bool), np.arange(n_rows)
        if encoder.timing:
            self.opens = np.zeros(n_rows + 1, bool)  # whether a row is the first of its event
            self.opens[starts[table.sizes > 0]] = True
            if table.time is not None and n_rows:
                times = table.time.read(self.positions)
                self.opens[1:-1] |= times[1:] != times[:-1]
            self._order_by_content()

        row_keys = np.zeros((n_rows + 1, len(encoder.matches)), np.int64)
        set_keys = np.zeros((len(store), len(encoder.matches)), np.int64)
        for j, (column, feature) in enumerate(encoder.matches):
            row_keys[:, j] = self.keys(column)
            keys = level_keys(store.features.matchable[feature], store.features.positions())
            set_keys[:, j] = np.where(keys == NO_KEY, _NO_CANDIDATE, keys)
        self.index = RowIndex(
            timing=encoder.timing,
            is_dated=table.time is not None,
            starts=np.where(table.sizes > 0, starts, n_rows),
            sizes=table.sizes,
            now=now,
            set_keys=set_keys,
            times=times if table.time is None else with_null_row(times),
            events=self.opens.cumsum(),
            row_keys=row_keys,
        )

    @cached_property
    def columns(self) -> Columns:
        return self.encoder.scaled(self.unscaled, self.dtype)

    def keys(self, column: int) -> np.ndarray:
        """The key of each row's level in one of the table's fields."""
        if column not in self._keys:  # hashing the levels is slow
            keys = level_keys(self.table.fields[column], self.positions)
            self._keys[column] = with_null_row(keys[self.order])
        return self._keys[column]

    def _order_by_content(self) -> None:
        if self.opens[:-1].all():
            return
        raw, ready, codes = self.unscaled
        # In single precision, a value has one hash whatever type it arrives in.
        with np.errstate(over="ignore"):
            numbers = np.hstack([raw, ready], dtype=np.float32)
        hashes = hash_rows(Cells(numbers, codes, [], raw[:, :0], raw[:, :0]))
        self.order = np.lexsort((hashes, self.opens[:-1].cumsum()))
        self.unscaled = Parts(raw[self.order], ready[self.order], codes[self.order])


def needs_copy(table: Table, store: Store) -> np.ndarray:
    """Which sets get their own copy of their rows in a table with no time.

    The columns of such a row depend on its set's dates. So a set can only share the copy of the one
    before it, if their rows and dates are the same, as those of candidates are.
    """
    if store.cutoffs is None or table is store.features:
        return np.ones(len(store), bool)
    positions = store.features.positions()
    dates = [field.read(positions) for field in store.features.fields_of("datetime")]
    return opens_run(table.starts, table.stops, Clock(store).now, *dates)
