"""From histories to their rows, each once, and to statistics of all the rows of each set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import Clock, Store, Table
from sksets._encoding.encoding import Encoded, Encoding, counting, join_tables
from sksets._encoding.history.batches import Batch, history_batches, timelines_of
from sksets._encoding.history.matching import Followed, Match
from sksets._encoding.history.ranks import RankScaler
from sksets._encoding.history.rows_builder import RowsBuilder
from sksets._encoding.history.shared_rows import TIMELESS, Recency, SharedRows, sample_rows
from sksets._encoding.history.statistics import HistoryStatistics, counted_levels, level_flags
from sksets._encoding.history.timeline import Timeline
from sksets._encoding.items import ItemColumn, fit_items
from sksets._encoding.table import EncodedTable, TableEncoder, own_columns, read_rows
from sksets._encoding.table_fit import fit_table
from sksets._targets import Target

_BATCH_CELLS = 2**21  # encoded at a time, which bounds the memory
_WORKING_COLUMNS = 16  # what encoding holds per pair of a set and a row, besides its numbers
_SAMPLED_SETS = 4000  # that the scales of the statistics are learned from
_SAMPLED_AGES = 2**20  # likewise for the scales of time


class _RawStatistics(NamedTuple):
    """In the order in which they are scaled, so that a network reads the first few."""

    context: np.ndarray  # the set-level features, and what matches them
    timing: np.ndarray
    followed: np.ndarray
    values: np.ndarray


@dataclass
class HistoryEncoding(Encoding):
    """Time adds columns to each row, weightings to the statistics, and a rule for sampling."""

    kind = "history"

    tables: list[TableEncoder]
    features: TableEncoder
    items: list[ItemColumn]
    n_read: int | None  # the most rows per table that a prediction reads
    latest_only: bool  # whether those are just the latest, with no sample of the others
    recencies: list[Recency | None]  # None for a table with no time
    matches: list[Match]
    statistics: list[HistoryStatistics]  # for each table, or for none
    followed: list[Followed]
    counted_levels: list[int]  # of the set-level categories
    scaler: RankScaler
    n_context: int  # how many of the scaled statistics stand in for the set-level numbers
    context_is_ranks: bool  # whether those are ranks alone, which lose how far out a value lies
    n_network_statistics: int
    n_candidate_statistics: int
    n_timing = len(TIMELESS)

    @classmethod
    def fit(
        cls,
        store: Store,
        target: Target | None = None,
        *,
        statistics: bool,
        keep_constant: bool,
        n_read: int | None,
        networks_alone: bool,
    ) -> Self:
        """The sets should be in an order unrelated to their content.

        With no `statistics`, as for the published architecture, only the latest rows are read.
        """
        once = store
        if store.cutoffs is not None:
            once = store.with_tables([*(t.disjoint() for t in store.tables), store.features])
        *tables, features = (fit_table(t, once, target, keep_constant) for t in once.all_tables)
        sample = store.take(slice(_SAMPLED_SETS))
        planned, recencies = [], []
        for table, each_row, encoder in zip(sample.tables, once.tables, tables, strict=True):
            of_events, of_read_rows = _sample_ages(table, sample, n_read)
            planned.append(HistoryStatistics.fit(each_row, encoder, of_events))
            unit = min(planned[-1].decay_ages, default=1.0)
            recencies.append(None if table.time is None else Recency.fit(of_read_rows, unit))

        counted = [counted_levels(encoder) for encoder in (*tables, features)]
        items = fit_items(store, counted) if statistics else []
        n_numbers = [len(own_columns(encoder.kinds).get("number", ())) for encoder in tables]
        encoding = cls(
            tables=tables,
            features=features,
            items=items,
            n_read=n_read,
            latest_only=not statistics,
            recencies=recencies,
            matches=Match.find(store, n_numbers),
            statistics=planned if statistics else [],
            followed=_choose_followed(items, store, target),
            counted_levels=counted[-1],
            scaler=RankScaler.fit(np.empty((1, 0)), False),
            n_context=0,
            context_is_ranks=False,
            n_network_statistics=0,
            n_candidate_statistics=0,
        )
        # Given the statistics of values, the networks follow the drift of the training period. So
        # they get those only if there is one period, or no other path to read them.
        reads_values = networks_alone or not store.spans_periods
        encoding._fit_scale(sample, keep_constant, reads_values)
        return encoding

    @property
    def shapes(self) -> list[tuple[int, list[int]]]:
        rows = [
            (table.width + len(self._matches_of(position)) + self.n_timing, table.n_levels)
            for position, table in enumerate(self.tables)
        ]
        return [*rows, (self.n_context, self.features.n_levels)]

    @property
    def n_statistics(self) -> int:
        return len(self.scaler.kept) if self.statistics else 0

    @property
    def batch_size(self) -> int:
        width = max(table.width + len(table.n_levels) for table in self.tables)
        return max(1, _BATCH_CELLS // (width + _WORKING_COLUMNS))

    def sizes(self, store: Store) -> np.ndarray:
        return np.clip(super().sizes(store), 0, self.n_read)

    def n_encoded_rows(self, store: Store) -> list[int]:
        shared = (table if table.time is None else table.disjoint() for table in store.tables)
        return [int(table.sizes.sum()) for table in shared]

    def encode(self, store: Store, dtype: Any) -> Encoded:
        for_rows: Iterable[Batch] = self._batches(store, by_pairs=False)
        for_statistics: Iterable[Batch] = self._batches(store, by_pairs=True)
        if store.sizes.sum() <= self.batch_size:  # then one reading serves both
            for_rows = for_statistics = list(for_statistics)
        tables, shared = self._encode_rows(store, for_rows, dtype)

        context = np.empty((len(store), self.n_context), dtype)
        codes = np.empty((len(store), len(self.features.n_levels)), np.int32)
        statistics = np.empty((len(store), self.n_statistics), dtype)
        for batch in for_statistics:
            raw, codes[batch.sets] = self._raw_statistics(store, batch)
            ranks, mixed = self.scaler.transform(np.hstack(raw))
            context[batch.sets] = (ranks if self.context_is_ranks else mixed)[:, : self.n_context]
            statistics[batch.sets] = mixed[:, : self.n_statistics]
        features = EncodedTable(context, codes)
        return Encoded(tables, features, statistics, store.sizes.astype(dtype), shared)

    def places(self, store: Store) -> list[np.ndarray]:
        found = []
        for timeline in self._timelines(store):
            places = self._places_read(timeline.sizes)
            starts = timeline.starts.repeat(np.clip(timeline.sizes, 0, self.n_read))
            found.append(timeline.order[starts + places] - starts)
        return found

    def read_rows(self, store: Store, encoded: Encoded) -> list[EncodedTable]:
        found = []
        for table, shared in zip(encoded.tables, encoded.shared or [], strict=True):
            sizes = np.maximum(shared.sizes, 1)
            sets = np.arange(len(store)).repeat(np.clip(sizes, 0, self.n_read))
            found.append(shared.with_columns(table, self._places_read(sizes), sets))
        return found

    def all_rows(self, store: Store) -> list[EncodedTable]:
        (batch,) = self._batches(store, by_pairs=True)
        tables, shared = self._encode_rows(store, [batch], np.float32)
        return [
            own.with_columns(table, timeline.order.argsort(), np.zeros(len(timeline.order), int))
            for table, own, timeline in zip(tables, shared, batch.timelines, strict=True)
        ]

    def _places_read(self, sizes: np.ndarray) -> np.ndarray:
        """Set after set, the places of the rows that a prediction reads."""
        counts = np.clip(sizes, 0, self.n_read)
        places = counting(counts)
        is_long = sizes > counts
        if self.n_read is not None and is_long.any():
            sample = sample_rows(sizes[is_long], self.n_read, self.latest_only)
            places[is_long.repeat(counts)] = sample.places.ravel()
        return places

    def _fit_scale(self, sample: Store, keep_constant: bool, reads_values: bool) -> None:
        # The scaler sees the sets in their given order, whatever the order of the batches.
        raw = np.empty((len(sample), 0))
        for batch in self._batches(sample, by_pairs=True):
            parts, _ = self._raw_statistics(sample, batch)
            ends = np.cumsum([part.shape[1] for part in parts])
            if not raw.size:
                raw = np.empty((len(sample), ends[-1]))
            raw[batch.sets] = np.hstack(parts)
        self.scaler = RankScaler.fit(raw, keep_constant)
        kept_ends = self.scaler.kept.searchsorted(ends).tolist()
        self.n_context, with_timing, with_followed, with_values = kept_ends
        if self.statistics:
            self.n_network_statistics = with_values if reads_values else with_followed
            self.n_candidate_statistics = with_timing if self.matches else 0

    def _batches(self, store: Store, by_pairs: bool) -> Iterator[Batch]:
        return history_batches(store, self.tables, self.batch_size, by_pairs)

    def _timelines(self, store: Store) -> list[Timeline]:
        return timelines_of(store, self.tables)

    def _matches_of(self, position: int) -> list[Match]:
        return [match for match in self.matches if match.table == position]

    def _encode_rows(
        self, store: Store, batches: Iterable[Batch], dtype: Any
    ) -> tuple[list[EncodedTable], list[SharedRows]]:
        now = Clock(store).now
        builders = [
            RowsBuilder(encoder, self._matches_of(position), now, dtype)
            for position, encoder in enumerate(self.tables)
        ]
        for batch in batches:
            for builder, timeline in zip(builders, batch.timelines, strict=True):
                builder.add(timeline, batch)
        is_weighted = self.n_read is None
        shared = [
            builder.shared_rows(store, table, recency, self.latest_only, is_weighted)
            for builder, table, recency in zip(builders, store.tables, self.recencies, strict=True)
        ]
        return [join_tables(builder.rows) for builder in builders], shared

    def _raw_statistics(self, store: Store, batch: Batch) -> tuple[_RawStatistics, np.ndarray]:
        """The statistics, and the set-level codes."""
        sets = store.take(batch.sets)
        raw, codes, ready = self.features.unscaled(read_rows(sets.features, sets))
        context = [raw, np.isnan(raw), ready, level_flags(codes, self.counted_levels)]
        timing = [np.empty((len(batch.timelines[0].sizes), 0))]
        followed, values = timing.copy(), timing.copy()
        with np.errstate(all="ignore"):  # a mean of no rows is NaN, which is read as missing
            for statistics, timeline in zip(self.statistics, batch.timelines, strict=False):
                timing.append(statistics.timing(timeline))
                values.append(statistics.values(timeline))
            for own in self.followed:
                decay_ages = self.statistics[own.table].decay_ages
                followed.append(own.statistics(batch.timelines[own.table], decay_ages))
            for match in self.matches if self.statistics else ():
                timeline = batch.timelines[match.table]
                decay_ages = self.statistics[match.table].decay_ages
                keys = match.set_keys(sets)
                context.append(match.statistics(timeline, decay_ages, batch.histories, keys))
        by_set = (np.hstack(parts)[batch.histories] for parts in (timing, followed, values))
        return _RawStatistics(np.hstack(context), *by_set), codes


def _choose_followed(
    items: list[ItemColumn], store: Store, target: Target | None
) -> list[Followed]:
    if target is None:
        return []
    of_rows = (column for column in items if column.table < len(store.tables))
    chosen = (Followed.choose(column, store, target) for column in of_rows)
    return [own for own in chosen if len(own.keys)]


def _sample_ages(table: Table, store: Store, n_read: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The positive ages of some sets' events, and the ages of those sets' latest rows."""
    chunk = None if table.time is None else next(table.chunks(_SAMPLED_AGES), None)
    if chunk is None:
        return np.empty(0), np.empty(0)
    ages = Clock(store).ages(table, chunk.positions, chunk.owners)
    place = counting(chunk.counts)
    opens = (place == 0) | (np.diff(ages, prepend=0) != 0)
    is_latest = chunk.counts.repeat(chunk.counts) - place <= (n_read or np.inf)
    return ages[opens & (ages > 0)], ages[is_latest]
