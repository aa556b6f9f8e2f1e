"""Making and predicting the sets that lie between a reference set and the set being explained."""

from collections.abc import Callable, Iterable

import numpy as np

from sksets._data import Mix, Reference, Store, hash_rows, hash_values, mixed, pool_with

_BATCH_CELLS = 2**22  # of the sets that are predicted at once
_LENDERS = 4  # reference sets that give rows to one. With more, it would lose its character


class Walker:
    """The set's elements are numbered through its tables.

    For each reference set, each element has a *stand-in*: a reference row that takes its place
    while it is absent. The *pool* holds the set itself at position 0, and then the reference sets.
    """

    def __init__(self, one: Store, reference: Reference, respond: Callable[[Store], np.ndarray]):
        self.pool = pool_with(one, reference.sets)
        self.reference = reference
        self.respond = respond
        self.sizes = np.array([table.sizes[0] for table in one.tables])
        self.tables = np.arange(len(self.sizes)).repeat(self.sizes)  # of each element
        self.rows = np.concatenate([np.arange(size) for size in self.sizes])  # in the pool
        self.n_features = len(one.features.fields)
        self.stand_ins = [
            np.concatenate([self._stand_ins(k, j) for j in range(len(self.sizes))])
            for k in range(len(reference.sets))
        ]

    def mix(self, k: int, own: np.ndarray, theirs: np.ndarray, features: np.ndarray) -> Mix:
        """By masks, some own elements, stand-ins of reference set `k`, and own features."""
        rows, start = [], 0
        for size in self.sizes.tolist():
            table = slice(start, start + size)
            own_rows = self.rows[table][own[table]]
            their_rows = self.stand_ins[k][table][theirs[table]]
            rows.append(np.concatenate([own_rows, their_rows]))
            start += size
        return Mix(rows, np.where(features, 0, k + 1))

    def resized(self, k: int, tables: Iterable[int]) -> Mix:
        """Reference set `k`, with the set's size in some tables."""
        sizes = self.reference.predicted_sizes[:, k]
        rows = [np.resize(self._rows_of(k, j), size) for j, size in enumerate(sizes)]
        for j in tables:
            rows[j] = self.stand_ins[k][self.tables == j]
        return Mix(rows, np.full(self.n_features, k + 1))

    def predict(self, mixes: Iterable[Mix]) -> np.ndarray:
        found = [np.empty(0)]
        batch: list[Mix] = []
        cells = 0
        for mix in mixes:
            if cells > _BATCH_CELLS:
                found.append(self.respond(mixed(self.pool, batch)))
                batch, cells = [], 0
            batch.append(mix)
            cells += sum(map(len, mix.rows)) * self.pool.width
        if batch:
            found.append(self.respond(mixed(self.pool, batch)))
        return np.concatenate(found)

    def contents(self) -> np.ndarray:
        """A hash per element, equal for equal elements."""
        hashes = []
        for j, (table, size) in enumerate(zip(self.pool.tables, self.sizes, strict=True)):
            times = table.time.read(slice(size)).astype(float) if table.time else np.zeros(size)
            hashes.append(hash_values(hash_rows(table.read(slice(size))), times + j))
        return np.concatenate(hashes)

    def _rows_of(self, k: int, j: int) -> np.ndarray:
        """The rows of reference set `k` in table `j` of the pool."""
        table = self.pool.tables[j]
        return np.arange(table.starts[k + 1], table.stops[k + 1])

    def _stand_ins(self, k: int, j: int) -> np.ndarray:
        """Rows of reference set `k`, and if those run out, of the sets that predict most alike."""
        table, size = self.pool.tables[j], self.sizes[j]
        rng = np.random.default_rng([k, j])
        # The reference sets ascend in their predictions.
        nearest = np.abs(np.arange(len(self.reference.sets)) - k).argsort(kind="stable")
        has_rows = table.sizes[1:] > 0
        lenders = nearest[has_rows[nearest]][:_LENDERS]
        if len(lenders) == 0:
            return np.arange(size)  # with nothing to compare, each element stands in for itself
        lent = np.concatenate([rng.permutation(self._rows_of(other, j)) for other in lenders])
        rows = np.resize(lent, size)
        if table.time is None:
            return rows
        # The latest row stands in for the latest, and so on.
        return rows[table.time.read(rows).argsort(kind="stable")]
