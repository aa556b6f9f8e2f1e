"""Making and predicting sets whose columns come from two sets of a pool."""

from collections.abc import Iterable, Iterator

import numpy as np

from sksets._data import Rows, Splice, Store, hash_rows, resampled, spliced

_BATCH_CELLS = 2**21  # of the sets that are predicted at once


class Splicer:
    """The pool's sets are all at one cutoff. Its tables end with the set-level features."""

    def __init__(self, pool: Store):
        self.pool = pool
        self.sizes = np.array([table.sizes for table in pool.all_tables])
        self._orders = [self._order(j) for j in range(len(self.sizes))]
        self._spans = [self._usual_span(j) for j in range(len(self.sizes))]

    def positions(self, k: int, j: int) -> np.ndarray:
        """The rows of set `k` in table `j`, in an order that the user's own does not change."""
        table = self.pool.all_tables[j]
        return self._orders[j][table.starts[k] : table.stops[k]]

    def rows(self, k: int, j: int, size: int, kept: np.ndarray | slice = slice(None)) -> Rows:
        """Those rows, or the `kept` ones among them, brought to a size."""
        return resampled(self.pool.all_tables[j], self.positions(k, j)[kept], size, self._spans[j])

    def whole(self, j: int, rows: Rows) -> Splice:
        return Splice(rows, rows, np.zeros(len(self.pool.all_tables[j].columns), bool))

    def batches(self, sets: Iterable[list[Splice]]) -> Iterator[Store]:
        batch, cells = [], 0
        for splices in sets:
            batch.append(splices)
            cells += sum(len(splice.ours.positions) for splice in splices) * self.pool.width
            if cells > _BATCH_CELLS:
                yield spliced(self.pool, batch)
                batch, cells = [], 0
        if batch:
            yield spliced(self.pool, batch)

    def _order(self, j: int) -> np.ndarray:
        table = self.pool.all_tables[j]
        owners = table.owners()
        times = [] if table.time is None else [table.time.read()]
        return np.lexsort([hash_rows(table.read()), *times, owners])

    def _usual_span(self, j: int) -> float:
        table = self.pool.all_tables[j]
        is_filled = table.sizes > 0
        if table.time is None or not is_filled.any():
            return 0.0
        first, last = table.starts[is_filled], table.stops[is_filled] - 1
        return float(np.median((table.time.read(last) - table.time.read(first)).astype(float)))
