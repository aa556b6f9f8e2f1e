"""From histories to each table's latest rows, a context per set, and statistics of all the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import Clock, Store, Table, expand
from sksets._encoding.encoding import Encoded, Encoding, counting
from sksets._encoding.history.ranks import RankScaler
from sksets._encoding.history.statistics import HistoryStatistics, counted_levels, level_flags
from sksets._encoding.history.timeline import Timeline
from sksets._encoding.table import EncodedTable, TableEncoder, read_rows
from sksets._encoding.table_fit import fit_table
from sksets._targets import Target

_BATCH_CELLS = 2**21
_WORKING_COLUMNS = 16  # what encoding holds per pair of a set and a row, besides its numbers
_MAX_SETS_PER_BATCH = 512
_SAMPLED_SETS = 4000  # that the scales of the statistics are learned from
_SAMPLED_AGES = 2**20  # likewise for the scales of time
_TIMELESS = np.array([0.0, 0.0, 0.0, 1.0])  # what a row with no time has for its Recency


class Recency(NamedTuple):
    """Turns a row's age and its rank from the latest into numbers of about unit scale.

    The last is the row's weight when the networks average its table.
    """

    unit: float  # ages below this are hardly told apart
    center: float
    scale: float

    @classmethod
    def fit(cls, ages: np.ndarray, unit: float) -> Self:
        logs = np.log1p(ages / unit) if len(ages) else np.zeros(1)
        return cls(unit, float(logs.mean()), max(float(logs.std()), 0.1))

    def transform(self, ages: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        scores = (np.log1p(ages / self.unit) - self.center) / self.scale
        return np.column_stack(
            [scores, 1.5 * (np.log1p(ranks) - 1), 2 * (ranks == 0), 1 / (1 + ranks)]
        )


@dataclass
class HistoryEncoding(Encoding):
    """The networks read the latest rows, and a context: set-level features and timing.

    What the older rows held is left to the other paths. Given to the networks, it made them
    follow the drift of the training period, so they get it only where they predict alone.
    """

    kind = "history"

    tables: list[TableEncoder]
    features: TableEncoder
    n_latest: int | None  # rows per table
    recencies: list[Recency | None]  # None for a table with no time
    statistics: list[HistoryStatistics]  # for each table, or for none
    counted_levels: list[int]  # of the set-level categories
    scaler: RankScaler
    n_context: int  # how many of the scaled statistics the networks read
    networks_alone: bool
    n_timing = len(_TIMELESS)

    @classmethod
    def fit(
        cls,
        store: Store,
        target: Target | None = None,
        *,
        statistics: bool,
        keep_constant: bool,
        n_latest: int | None,
        networks_alone: bool,
    ) -> Self:
        """The sets should be in an order unrelated to their content."""
        once = store
        if store.cutoffs is not None:
            once = store.with_tables([*(t.disjoint() for t in store.tables), store.features])
        *tables, features = (
            fit_table(table, once, target, keep_constant) for table in once.all_tables
        )
        sample, planned, recencies = store.take(slice(_SAMPLED_SETS)), [], []
        for table, encoder in zip(sample.tables, tables, strict=True):
            of_events, of_latest = _sample_ages(table, sample, n_latest)
            planned.append(HistoryStatistics.fit(encoder, of_events))
            unit = min(planned[-1].decay_ages, default=1.0)
            recencies.append(None if table.time is None else Recency.fit(of_latest, unit))
        unscaled = RankScaler.fit(np.empty((1, 0)), False)
        planned = planned if statistics else []
        encoding = cls(
            tables,
            features,
            n_latest,
            recencies,
            planned,
            counted_levels(features),
            unscaled,
            0,
            networks_alone,
        )

        # The scaler sees the sets in their given order, whatever the order of the batches.
        raw = np.empty((len(sample), 0))
        for sets, batch, timelines in encoding._batches(sample):
            context, values, _ = encoding._raw_statistics(batch, timelines)
            if not raw.size:
                raw = np.empty((len(sample), context.shape[1] + values.shape[1]))
            raw[sets] = np.concatenate([context, values], axis=1)
        encoding.scaler = RankScaler.fit(raw, keep_constant)
        n_raw = raw.shape[1] if networks_alone else context.shape[1]
        encoding.n_context = int((encoding.scaler.kept < n_raw).sum())
        return encoding

    @property
    def shapes(self) -> list[tuple[int, list[int]]]:
        rows = [(table.width + self.n_timing, table.n_levels) for table in self.tables]
        return [*rows, (self.n_context, self.features.n_levels)]

    @property
    def n_statistics(self) -> int:
        return len(self.scaler.kept) if self.statistics else 0

    @property
    def batch_size(self) -> int:
        width = max(table.width + len(table.n_levels) for table in self.tables)
        return max(1, _BATCH_CELLS // (width + _WORKING_COLUMNS))

    def sizes(self, store: Store) -> np.ndarray:
        return np.clip(super().sizes(store), 0, self.n_latest)

    def encode(self, store: Store, dtype: Any) -> Encoded:
        counts = np.maximum(self.sizes(store), 1)
        starts = counts.cumsum(1) - counts
        *tables, features = (
            EncodedTable(np.zeros((n, width), dtype), np.zeros((n, len(n_levels)), np.int32))
            for n, (width, n_levels) in zip([*counts.sum(1), len(store)], self.shapes, strict=True)
        )
        statistics = np.empty((len(store), self.n_statistics), dtype)
        for sets, batch, timelines in self._batches(store):
            for position, (timeline, out) in enumerate(zip(timelines, tables, strict=True)):
                first, sizes = starts[position, sets], np.clip(timeline.sizes, 0, self.n_latest)
                rows = expand(first, sizes)
                pairs = timeline.latest(self.n_latest)
                out.numbers[rows], out.codes[rows] = self._rows(position, timeline, pairs, dtype)
                out.numbers[first[sizes == 0], self.tables[position].slices["null"]] = 1
                out.numbers[first[sizes == 0], -self.n_timing :] = _TIMELESS
            context, values, features.codes[sets] = self._raw_statistics(batch, timelines)
            ranks, mixed = self.scaler.transform(np.concatenate([context, values], axis=1))
            features.numbers[sets] = (mixed if self.networks_alone else ranks)[:, : self.n_context]
            statistics[sets] = mixed[:, : self.n_statistics]
        return Encoded(tables, features, statistics, self.sizes(store).sum(0).astype(dtype))

    def places(self, store: Store) -> list[np.ndarray]:
        return [t.places(t.latest(self.n_latest)) for t in self._timelines(store)]

    def all_rows(self, store: Store) -> list[EncodedTable]:
        return [
            self._rows(position, timeline, timeline.order.argsort(), np.float32)
            for position, timeline in enumerate(self._timelines(store))
        ]

    def _batches(self, store: Store) -> Iterator[tuple[np.ndarray, Store, list[Timeline]]]:
        """The positions of some sets, those sets, and their tables. A key's sets come together."""
        order, done = np.lexsort([table.starts for table in store.tables]), 0
        for batch in store.take(order).batches(self.batch_size, _MAX_SETS_PER_BATCH):
            yield order[done : done + len(batch)], batch, self._timelines(batch)
            done += len(batch)

    def _timelines(self, store: Store) -> list[Timeline]:
        pairs = zip(store.tables, self.tables, strict=True)
        return [Timeline(table, store, encoder) for table, encoder in pairs]

    def _rows(
        self, position: int, timeline: Timeline, pairs: np.ndarray, dtype: Any
    ) -> EncodedTable:
        rows, recency = timeline.encode(pairs, dtype), self.recencies[position]
        if recency is None:
            when = np.tile(_TIMELESS, (len(pairs), 1))
        else:
            when = recency.transform(timeline.ages[pairs], timeline.ranks[pairs])
        return rows._replace(numbers=np.concatenate([rows.numbers, when], axis=1, dtype=dtype))

    def _raw_statistics(
        self, store: Store, timelines: list[Timeline]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The context, the statistics of the rows' values, and the set-level codes."""
        raw, codes, ready = self.features.unscaled(read_rows(store.features, store))
        context = [raw, np.isnan(raw), ready, level_flags(codes, self.counted_levels)]
        values = [np.empty((len(store), 0))]
        with np.errstate(all="ignore"):  # a mean of no rows is NaN, which is read as missing
            for statistics, timeline in zip(self.statistics, timelines, strict=False):
                context.append(statistics.timing(timeline))
                values.append(statistics.values(timeline))
        return np.concatenate(context, axis=1), np.concatenate(values, axis=1), codes


def _sample_ages(table: Table, store: Store, n_latest: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The positive ages of some sets' events, and the ages of those sets' latest rows."""
    chunk = None if table.time is None else next(table.chunks(_SAMPLED_AGES), None)
    if chunk is None:
        return np.empty(0), np.empty(0)
    ages, place = Clock(store).ages(table, chunk.positions, chunk.owners), counting(chunk.counts)
    opens = (place == 0) | (np.diff(ages, prepend=0) != 0)
    is_latest = chunk.counts.repeat(chunk.counts) - place <= (n_latest or np.inf)
    return ages[opens & (ages > 0)], ages[is_latest]
