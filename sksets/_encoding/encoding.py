"""From sets to what a model reads of them: the columns of their rows, and their statistics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sksets._data import BATCH_CELLS, Clock, Store, cuts_by_size
from sksets._encoding.elements.context import ElementContext
from sksets._encoding.elements.pieces import Pieces
from sksets._encoding.items import ItemColumn
from sksets._encoding.row_index import RowIndex
from sksets._encoding.statistics.operations import Statistic
from sksets._encoding.statistics.pairs import Pairs
from sksets._encoding.statistics.scaler import StatisticScaler
from sksets._encoding.statistics.values import RowValues
from sksets._encoding.table import Columns, TableEncoder
from sksets._encoding.table_rows import TableRows, needs_copy
from sksets._encoding.timing import TIMELESS
from sksets._stored import Stored

# With BATCH_CELLS, these bound the memory of one batch.
_WORKING_COLUMNS = 8  # what encoding holds for each row besides its result
_MAX_SETS = 4096  # however small they are, as each has its statistics
_MAX_RAW_SETS = 512  # whose statistics are held in double precision
_MAX_ELEMENTS = 2**13  # where each has statistics of its own


class Encoded(NamedTuple):
    tables: list[Columns]  # each distinct row once, and null rows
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

    @property
    def shapes(self) -> list[TableShape]:
        """For each table, and then the features."""
        added = self.per_element.width if self.per_element else 0
        n_time_columns = len(TIMELESS) if self.tables[0].timing else 0  # all have one, or none
        shapes = []
        for table in self.tables:
            width = table.width + added + len(table.matches) + n_time_columns
            shapes.append(TableShape(width, table.n_levels, n_time_columns))
        width = self.features.width if self.n_context is None else self.n_context
        return [*shapes, TableShape(width, self.features.n_levels, 0)]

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
        size = max(1, BATCH_CELLS // (width + _WORKING_COLUMNS))
        return min(size, _MAX_ELEMENTS) if self.per_element else size

    def sizes(self, store: Store) -> np.ndarray:
        """(n_tables, n_sets): how many rows the networks read."""
        return np.clip(store.sizes_by_table, 0, self.n_read)

    def output_counts(self, store: Store) -> np.ndarray:
        """How many rows of outputs each set has."""
        return store.sizes if self.per_element else np.ones(len(store), np.int64)

    def pieces(self, store: Store, dtype: Any) -> Pieces:
        """What a prediction reads at once."""
        if self.per_element and self.per_element.geometry:
            return Pieces.tiled(store, self.per_element.geometry, dtype)
        return Pieces.whole(self.output_counts(store))

    def batches(self, store: Store, max_pairs: int | None = None) -> list[np.ndarray]:
        """The positions of the sets, in batches that can each be encoded at once.

        Sets that share rows come together, and so share the work. The others go by size, which
        saves padding. With `max_pairs`, the sizes of a batch's sets add up to about that at most.
        """
        dated = [table for table in store.tables if table.time is not None]
        bounds = [table.stops for table in dated] + [table.starts for table in dated]
        order = np.lexsort([store.sizes, Clock(store).now, *bounds])
        new_rows = n_new_rows(store.take(order)).sum(0)
        max_rows = self.batch_size
        if max_pairs is not None:
            max_rows = min(max_rows, 1 + max_pairs * new_rows.sum() // max(store.sizes.sum(), 1))
        return np.split(order, cuts_by_size(new_rows, max_rows, np.arange(len(store)) // _MAX_SETS))

    def encode(self, store: Store, dtype: Any) -> Encoded:
        """One batch."""
        # An element's context comes from double precision, where fewer values tie.
        *rows, features = all_rows = self.read(store, np.float64 if self.per_element else dtype)
        tables = [own.columns for own in rows]
        statistics = np.empty((len(store), len(self.scaler.kept)), dtype)
        context = np.empty((len(store), self.n_context or 0), dtype)
        for sets, parts in self.raw_statistics(store, all_rows):
            statistics[sets], ranks = self.scaler.transform(np.hstack(parts))
            scaled = ranks if self.context_is_ranks else statistics[sets]
            context[sets] = scaled[:, : context.shape[1]]

        of_sets = Columns(*(part[:-1] for part in features.columns))  # without the null row
        if self.per_element:
            tables[0], statistics = self.per_element.extend(store, tables[0], of_sets, dtype)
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
        pairs = zip(store.all_tables, (*self.tables, self.features), strict=True)
        return [TableRows(table, store, encoder, dtype) for table, encoder in pairs]

    def raw_statistics(
        self, store: Store, all_rows: list[TableRows]
    ) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """For a few sets at a time, what each operation gives.

        Sets that share rows have many more pairs than the batch has rows, so it is cut again.
        """
        if not self.statistics:
            return
        values = [RowValues(rows) for rows in all_rows]
        sizes = [*self._apparent_sizes(store), store.features.sizes]
        n_pairs = np.sum([own.rows.index.sizes * own.opens_run for own in values[:-1]], axis=0)
        cuts = cuts_by_size(n_pairs, self.batch_size, np.arange(len(store)) // _MAX_RAW_SETS)
        for sets in map(slice, [0, *cuts], [*cuts, len(store)]):
            pairs = [Pairs(own, sets, size) for own, size in zip(values, sizes, strict=True)]
            with np.errstate(all="ignore"):  # a mean of no rows is NaN, which is read as missing
                parts = [own.compute(pairs[own.table]) for own in self.statistics]
            yield sets, parts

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
        return [
            rows.index.gather(rows.columns, rows.order.argsort(), np.zeros_like(rows.order))
            for rows in self.read(store, np.float32)[:-1]
        ]

    def _apparent_sizes(self, store: Store) -> np.ndarray:
        sizes = store.sizes_by_table
        if self.size_range is None:
            return sizes
        return np.clip(sizes, *self.size_range[..., None]) * (sizes > 0)


def n_new_rows(store: Store) -> np.ndarray:
    """(n_tables, n_sets): the rows to encode that no earlier set shares."""
    return np.array(
        [
            table.sizes * needs_copy(table, store) if table.time is None else table.disjoint().sizes
            for table in store.tables
        ]
    )
