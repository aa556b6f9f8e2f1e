"""From sets to what a model reads of them: the columns of their rows, and their statistics."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import BATCH_CELLS, Clock, Store, cuts_by_size
from sksets._encoding.elements.context import ElementContext
from sksets._encoding.elements.pieces import Pieces
from sksets._encoding.geometry.frame import Frame
from sksets._encoding.geometry.geometry import Geometry, is_located, vectors_of, without_vectors
from sksets._encoding.items import ItemColumn
from sksets._encoding.row_index import RowIndex
from sksets._encoding.scaling import CACHE_CELLS
from sksets._encoding.statistics.operations import Statistic
from sksets._encoding.statistics.scaler import StatisticScaler
from sksets._encoding.statistics.spans import Spans
from sksets._encoding.statistics.values import RowValues
from sksets._encoding.table import Columns, TableEncoder, with_null_row
from sksets._encoding.table_rows import TableRows, own_copies
from sksets._encoding.timing import TIMELESS
from sksets._stored import Stored

# With BATCH_CELLS, these bound the memory of one batch.
_WORKING_COLUMNS = 8  # what encoding holds for each row besides its result
_MAX_SETS = 4096  # however small they are, as each has its statistics
_MAX_ELEMENTS = 2**13  # where each has statistics of its own
# Batches may read the rows this often in all, and this many more for each set.
_MAX_READINGS, _ROWS_PER_SET = 1.5, 4
_MAX_STATISTICS = 2**27  # of a batch that has grown to keep to that


class Encoded(NamedTuple):
    tables: list[Columns]  # each distinct row once, and null rows. Empty if nothing reads rows
    indexes: list[RowIndex]  # which of those rows each set reads
    features: Columns  # a row per set
    statistics: np.ndarray  # a row per output: per set, or in a model of elements per element
    sizes: np.ndarray  # of each set, as the model is to see it


@dataclass(frozen=True)
class TableShape(Stored):
    """What the networks read of one table, or of the set-level features."""

    n_numbers: int
    n_levels: list[int]  # of each category
    n_time_columns: int  # the last of the numbers: when a row happened, and its weight


@dataclass
class Encoding(Stored):
    """What was learned about the columns."""

    tables: list[TableEncoder]
    features: TableEncoder
    items: list[ItemColumn]
    statistics: list[Statistic]
    scaler: StatisticScaler
    # These count the first scaled statistics.
    n_statistics: int = 0  # that the model reads
    n_network_statistics: int = 0
    n_candidate_statistics: int = 0  # that bear on a matched candidate
    n_context: int | None = None  # that stand in for the set-level numbers, if any do
    context_is_ranks: bool = False  # whether they do so by their ranks alone, as only old models do
    # (2, n_tables): a size beyond these counts as the nearer one, and sums shrink or grow to match.
    size_range: np.ndarray | None = None
    # (n_tables, n_outputs): whether each output is a sum over each table, which `add_up` then takes
    # beyond that range. None unless the fit could tell how every output follows the sizes.
    is_sum: np.ndarray | None = None
    per_element: ElementContext | None = None  # in a model with an output for each element
    geometry: Geometry | None = None  # in one with coordinates, which has one table and no times

    @property
    def shapes(self) -> list[TableShape]:
        """For each table, and then the features."""
        added = self.per_element.width if self.per_element else 0
        added += self.geometry.width if self.geometry else 0
        n_time_columns = len(TIMELESS) if self.tables[0].timing else 0  # all have one, or none
        shapes = []
        for table in self.tables:
            width = table.width + added + len(table.matches) + n_time_columns
            shapes.append(TableShape(width, table.n_levels, n_time_columns))
        width = self.features.width if self.n_context is None else self.n_context
        return [*shapes, TableShape(width, self.features.n_levels, 0)]

    @property
    def frame(self) -> Frame | None:
        return self.geometry.frame if self.geometry else None

    @property
    def n_read(self) -> int | None:
        """The most rows of a table that a prediction reads, if there is a limit."""
        timing = self.tables[0].timing
        return timing.n_read if timing else None

    @property
    def leans_on_size(self) -> bool:
        """Whether the results may depend on a set's size, in a way that fit could not tell."""
        is_known = self.size_range is not None and self.is_sum is not None
        return bool(self.n_statistics) and not (is_known or self.per_element)

    @property
    def batch_size(self) -> int:
        """How many rows to encode at a time."""
        width = max(table.width + len(table.n_levels) for table in self.tables)
        width += self.geometry.width if self.geometry else 0
        size = max(1, BATCH_CELLS // (width + _WORKING_COLUMNS))
        return min(size, _MAX_ELEMENTS) if self.per_element else size

    def sizes(self, store: Store) -> np.ndarray:
        """(n_tables, n_sets): how many rows the networks read."""
        return np.clip(store.sizes_by_table, 0, self.n_read)

    def output_counts(self, store: Store) -> np.ndarray:
        """How many rows of outputs each set has."""
        return store.sizes if self.per_element else np.ones(len(store), np.int64)

    def having_seen(self, store: Store) -> Self:
        """For training that goes on with these sets."""
        geometry = self.geometry
        geometry = geometry and replace(geometry, frame=geometry.frame.having_seen(store))
        return replace(self, size_range=None, geometry=geometry)

    def locate(self, store: Store, dtype: Any) -> Store:
        """In a model with coordinates, give each element what the shape of its set says of it."""
        if self.geometry is None or is_located(store):
            return store
        return self.geometry.locate(store, self.tables[0], dtype)

    def pieces(self, store: Store, dtype: Any) -> Pieces:
        """What a prediction reads at once of some located sets."""
        if self.geometry and self.geometry.tile_size:
            return Pieces.tiled(store, self.geometry, dtype)
        return Pieces.whole(self.output_counts(store))

    def batches(
        self, store: Store, max_read: int | None = None, with_rows: bool = True
    ) -> list[np.ndarray]:
        """The positions of the sets, in batches that can each be encoded at once.

        Sets that share rows come together, and so share the work. The others go by size, which
        saves padding. With `max_read`, the networks read about that many rows of a batch at most.

        Under a busy key, or under several keys, every batch would read most rows again. There the
        batches grow until they are few, so that the cost stays that of the rows plus the sets.
        """
        if len(store) == 1:
            return [np.zeros(1, int)]
        shared = store.tables if self.tables[0].timing else ()
        bounds = [bound for table in shared[::-1] for bound in (table.stops, table.starts)]
        order = np.lexsort([store.sizes, Clock(store).now, *bounds])
        new_rows = self.n_new_rows(store.take(order)).sum(0)
        max_rows, max_sets = self.batch_size, _MAX_SETS
        if shared and not with_rows:  # then no text is written out
            width = max(len(table.scaler.center) + len(table.n_levels) for table in self.tables)
            max_rows = max(1, BATCH_CELLS // (width + _WORKING_COLUMNS))
        if max_read is not None:
            n_read = max(self.sizes(store).sum(), 1)
            max_rows = min(max_rows, 1 + max_read * new_rows.sum() // n_read)
        allowed = _MAX_READINGS * new_rows.sum() + _ROWS_PER_SET * len(store)
        while True:
            cuts = cuts_by_size(new_rows, max_rows, np.arange(len(store)) // max_sets)
            batches = np.split(order, cuts)
            is_full = 2 * max(map(len, batches)) * self.n_statistics > _MAX_STATISTICS
            if not shared or len(batches) == 1 or is_full:
                return batches
            if sum(self.n_new_rows(store.take(own)).sum() for own in batches) <= allowed:
                return batches
            max_rows, max_sets = 2 * max_rows, 2 * max_sets

    def n_new_rows(self, store: Store) -> np.ndarray:
        """(n_tables, n_sets): the rows to encode that no other set has brought."""
        found = store.sizes_by_table
        for j, table in enumerate(store.tables if self.tables[0].timing else ()):
            if table.time is None:
                found[j] *= np.isin(np.arange(len(store)), own_copies(table, store)[0])
            else:
                found[j] = table.disjoint().sizes
        return found

    def encode(self, store: Store, dtype: Any, with_rows: bool = True) -> Encoded:
        """One located batch. Without its rows, it serves only the paths on statistics and items."""
        # An element's context comes from double precision, where fewer values tie.
        *rows, features = all_rows = self.read(store, np.float64 if self.per_element else dtype)
        parts = self.raw_statistics(store, all_rows)
        statistics = np.empty((len(store), len(self.scaler.kept)), dtype)
        context = np.empty((len(store), self.n_context or 0), dtype)
        step = max(1, CACHE_CELLS // max(statistics.shape[1], 1))
        for start in range(0, len(store) if parts else 0, step):
            sets = slice(start, start + step)
            statistics[sets], ranks = self.scaler.transform(np.hstack([p[sets] for p in parts]))
            scaled = ranks if self.context_is_ranks else statistics[sets]
            context[sets] = scaled[:, : context.shape[1]]

        rows = rows if with_rows else []
        tables = [own.columns for own in rows]
        of_sets = Columns(*(part[:-1] for part in features.columns))  # without the null row
        geometry = self.geometry if tables else None  # the statistics of a whole set hold no shape
        vectors = vectors_of(store) if geometry else np.empty((store.sizes.sum(), 0))
        if self.per_element:
            shape = vectors[:, : geometry.width] if geometry else vectors
            tables[0], statistics = self.per_element.extend(store, tables[0], of_sets, shape, dtype)
        if geometry:
            added = with_null_row(vectors)
            tables[0] = Columns(np.hstack([tables[0].numbers, added], dtype=dtype), tables[0].codes)
        return Encoded(
            tables,
            [own.index for own in rows],
            of_sets._replace(
                numbers=of_sets.numbers.astype(dtype) if self.n_context is None else context
            ),
            statistics[:, : self.n_statistics],
            self._apparent_sizes(store).sum(0).astype(dtype),
        )

    def read(self, store: Store, dtype: Any) -> list[TableRows]:
        """For each table, and then the features."""
        store = without_vectors(store) if self.geometry and is_located(store) else store
        pairs = zip(store.all_tables, (*self.tables, self.features), strict=True)
        return [TableRows(table, store, encoder, dtype) for table, encoder in pairs]

    def raw_statistics(self, store: Store, all_rows: list[TableRows]) -> list[np.ndarray]:
        """What each operation gives. They go table by table, so that few totals are held."""
        parts = {}
        # Ranks are of single precision in any case, and a busy key's batches are large.
        dtype = np.float64 if self.scaler.knots is None else np.float32
        sizes = [*self._apparent_sizes(store), store.features.sizes]
        for table in {own.table for own in self.statistics}:
            spans = Spans.of_sets(RowValues(all_rows[table], sizes[table]))
            with np.errstate(all="ignore"):  # a mean of no rows is NaN, which is read as missing
                for j, own in enumerate(self.statistics):
                    if own.table == table:
                        parts[j] = own.compute(spans).astype(dtype, copy=False)
        return [parts[j] for j in range(len(parts))]

    def places(self, store: Store) -> list[np.ndarray]:
        """For each table, where each row that the networks read stands among its set's rows."""
        found = []
        for rows in self.read(store, np.float32)[:-1]:
            read, sets = rows.index.read_flat()
            is_real = rows.index.sizes[sets] > 0
            found.append(rows.order[read[is_real]] - rows.index.starts[sets[is_real]])
        return found

    def all_rows(self, store: Store) -> list[Columns]:
        """For each table, every row of one set in its stored order, with no null row."""
        store = self.locate(store.compact(), np.float32) if self.geometry else store
        found = [
            rows.index.gather(
                rows.columns, rows.order[:-1].argsort(), np.zeros_like(rows.order[1:])
            )
            for rows in self.read(store, np.float32)[:-1]
        ]
        if self.geometry:
            found[0] = Columns(np.hstack([found[0].numbers, vectors_of(store)]), found[0].codes)
        return found

    def _apparent_sizes(self, store: Store) -> np.ndarray:
        sizes = store.sizes_by_table
        if self.size_range is None:
            return sizes
        return np.clip(sizes, *self.size_range[..., None]) * (sizes > 0)
