"""One table of a batch of histories: each row once, and which sets see it at what age."""

from functools import cached_property

import numpy as np

from sksets._data import Cells, Clock, Field, Store, Table, expand, hash_rows
from sksets._encoding.level_keys import level_keys
from sksets._encoding.table import EncodedTable, TableEncoder, read_rows


class Timeline:
    """An *event* is the rows of a set that have one time, such as the lines of an invoice.

    Rows are numbered in order of time. Within an event they go by their content, so that nothing
    depends on the order of the user's table. A table with no time is one event per set.
    A *pair* is a set and one of its rows; arrays of pairs go set after set.
    """

    def __init__(self, table: Table, store: Store, encoder: TableEncoder):
        self.table, self.store, self.encoder, self.sizes = table, store, encoder, table.sizes
        if table.time is None:  # its dates count from each set's own cutoff, so nothing is shared
            self.starts, distinct = self.sizes.cumsum() - self.sizes, table
        else:
            distinct, _, self.starts = table.union()
        self.rows, self.stops = read_rows(distinct, store), self.starts + self.sizes
        self.positions = distinct.positions()
        self.times = None if table.time is None else table.time.read(self.positions)
        raw, codes, ready = encoder.unscaled(self.rows)

        self.opens = np.zeros(len(raw), bool)  # whether a row is the first of its event
        self.opens[self.starts[self.sizes > 0]] = True
        if self.times is not None:
            self.opens[1:] |= self.times[1:] != self.times[:-1]
        self.events = self.opens.cumsum()
        self.order = np.arange(len(raw))
        if not self.opens.all():
            # In single precision, a value has one hash whatever type it arrives in.
            with np.errstate(over="ignore"):
                content = Cells(
                    np.hstack([raw, ready], dtype=np.float32), codes, [], raw[:, :0], raw[:, :0]
                )
            self.order = np.lexsort((hash_rows(content), self.events))
        self.raw, self.codes = raw[self.order].astype(np.float64), codes[self.order]
        self.ready = ready[self.order]

    @cached_property
    def pairs(self) -> np.ndarray:
        """The row of each pair."""
        return expand(self.starts, self.sizes)

    @cached_property
    def owners(self) -> np.ndarray:
        """The set of each pair."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def ages(self) -> np.ndarray:
        """The age of each pair."""
        return Clock(self.store).ages(self.table, self.table.positions(), self.owners)

    @cached_property
    def ranks(self) -> np.ndarray:
        """For each pair, how many events of its set came later."""
        filled = self.sizes > 0
        return (
            self.events[self.stops[filled] - 1].repeat(self.sizes[filled]) - self.events[self.pairs]
        )

    def keys(self, field: Field) -> np.ndarray:
        """The key of each row's level in one column."""
        return level_keys(field, self.positions)[self.order]

    def encode(self, dtype: type) -> EncodedTable:
        """The columns of each row."""
        n_rows = len(self.order)
        out = self.encoder.empty(n_rows, dtype)
        self.encoder.transform(self.rows._replace(sizes=np.array([n_rows])), out)
        return EncodedTable(out.numbers[self.order], out.codes[self.order])
