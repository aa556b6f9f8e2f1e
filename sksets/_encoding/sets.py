"""The encoding of sets that have no times."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sksets._data import Store
from sksets._encoding.encoding import Encoded, Encoding
from sksets._encoding.items import ItemColumn, fit_items
from sksets._encoding.statistics import Statistics, statistics_sample_size
from sksets._encoding.table import EncodedTable, TableEncoder, read_rows
from sksets._encoding.table_fit import fit_table
from sksets._targets import Target

_BATCH_CELLS = 2**21  # encoded at a time, which bounds the memory
_WORKING_COLUMNS = 4  # what encoding holds per element besides its result


@dataclass
class SetsEncoding(Encoding):
    kind = "sets"

    tables: list[TableEncoder]
    features: TableEncoder
    items: list[ItemColumn]
    statistics: list[Statistics]  # for each table, or for none. The first cover the features too
    # (2, n_tables): a size beyond these counts as the nearer one, and sums shrink or grow to match.
    size_range: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        store: Store,
        target: Target | None = None,
        *,
        statistics: bool,
        keep_constant: bool,
    ) -> Self:
        """The sets should be in an order unrelated to their content."""
        *tables, features = (fit_table(t, store, target, keep_constant) for t in store.all_tables)
        encoding = cls(tables, features, [], [])
        if statistics:
            encoding.statistics = [
                Statistics.plan(table, [] if position else features.n_levels)
                for position, table in enumerate(tables)
            ]
            width = sum(part.shape[1] for part in encoding.raw_statistics(store.take(slice(1))))
            batches = store.take(slice(statistics_sample_size(width))).batches(encoding.batch_size)
            for own, *raw in zip(
                encoding.statistics, *map(encoding.raw_statistics, batches), strict=True
            ):
                own.fit_scale(np.concatenate(raw))
            encoding.items = fit_items(store, encoding._counted_levels())
        return encoding

    @property
    def shapes(self) -> list[tuple[int, list[int]]]:
        return [(table.width, table.n_levels) for table in (*self.tables, self.features)]

    @property
    def n_statistics(self) -> int:
        return sum(len(own.kept) for own in self.statistics)

    @property
    def n_network_statistics(self) -> int:  # type: ignore[override]
        return self.n_statistics

    @property
    def batch_size(self) -> int:
        width = max(table.width + len(table.n_levels) for table in self.tables)
        return max(1, _BATCH_CELLS // (width + _WORKING_COLUMNS))

    def encode(self, store: Store, dtype: Any) -> Encoded:
        encoded, done = self._empty(store, dtype), np.zeros(len(store.all_tables), int)
        statistics = np.empty((len(store), self.n_statistics), dtype)
        for batch in store.batches(self.batch_size):
            starts, done = done, done + self._lengths(batch)
            parts = [
                EncodedTable(table.numbers[start:stop], table.codes[start:stop])
                for table, start, stop in zip(encoded, starts, done, strict=True)
            ]
            raw = self._fill(batch, parts)
            if raw:
                scaled = [own.standardise(x) for own, x in zip(self.statistics, raw, strict=True)]
                statistics[starts[-1] : done[-1]] = np.concatenate(scaled, axis=1)
        sizes = self._apparent_sizes(store).sum(0).astype(dtype)
        return Encoded(encoded[:-1], encoded[-1], statistics, sizes)

    def raw_statistics(self, store: Store, dtype: Any = np.float32) -> list[np.ndarray]:
        return self._fill(store, self._empty(store, dtype))

    def _counted_levels(self) -> list[list[int]]:
        """For each table and then the features, how many levels of each category are counted."""
        counted = [own.counted_levels for own in self.statistics]
        n_own = len(self.tables[0].n_levels)
        return [counted[0][:n_own], *counted[1:], counted[0][n_own:]]

    def _apparent_sizes(self, store: Store) -> np.ndarray:
        sizes = self.sizes(store)
        if self.size_range is None:
            return sizes
        return np.clip(sizes, *self.size_range[..., None]) * (sizes > 0)

    def _lengths(self, store: Store) -> list[int]:
        return [int(np.maximum(table.sizes, 1).sum()) for table in store.all_tables]

    def _empty(self, store: Store, dtype: Any) -> list[EncodedTable]:
        pairs = zip((*self.tables, self.features), self._lengths(store), strict=True)
        return [encoder.empty(length, dtype) for encoder, length in pairs]

    def _fill(self, store: Store, out: list[EncodedTable]) -> list[np.ndarray]:
        """Encode the tables and the features into `out`, and return the raw statistics."""
        encoders = (*self.tables, self.features)
        for encoder, table, part in zip(encoders, store.all_tables, out, strict=True):
            encoder.transform(read_rows(table, store), part)
        features, none = out[-1], EncodedTable(*(part[:, :0] for part in out[-1]))
        sizes, apparent = self.sizes(store), self._apparent_sizes(store)
        return [
            own.compute(out[j], sizes[j], apparent[j], none if j else features)
            for j, own in enumerate(self.statistics)
        ]
