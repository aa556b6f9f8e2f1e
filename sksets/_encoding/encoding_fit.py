"""Learning the encoding from the training sets."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from sksets._data import Clock, Store, Table
from sksets._encoding.elements.context import ElementContext
from sksets._encoding.encoding import Encoding
from sksets._encoding.geometry.geometry import Geometry, GeometryNeeds, for_the_encoder
from sksets._encoding.items import fit_items
from sksets._encoding.kinds.base import Scores
from sksets._encoding.projections import Projection
from sksets._encoding.runs import latest_rows
from sksets._encoding.sharing import key_numbers, keyed_for
from sksets._encoding.statistics import plan as planning
from sksets._encoding.statistics.plan import Plan
from sksets._encoding.statistics.scaler import StatisticScaler
from sksets._encoding.table import TableEncoder
from sksets._encoding.table_fit import fit_table
from sksets._encoding.timing import Timing

_SAMPLE_CELLS = 2**24  # of statistics that a fit holds at once
_MIN_SAMPLE_SETS = 1024  # however many statistics there are
_MAX_SAMPLE_SETS = 8192  # however few
_SAMPLED_HISTORIES = 4000  # that ages and ranks are learned from
_SAMPLED_AGES = 2**16  # in those


class Needs(NamedTuple):
    """What a model asks of its encoding."""

    statistics: bool = True  # without them, only the latest rows of a long history are read
    keep_constant: bool = False  # columns, which may vary in a later call of partial_fit
    n_read: int | None = None  # the most rows of a table with times that a prediction may read
    networks_alone: bool = False  # whether no other path will read the statistics
    per_element: bool = False  # whether each element has an output
    geometry: GeometryNeeds | None = None


def fit_encoding(
    store: Store, scores: Scores | None, needs: Needs, given: Store | None = None
) -> Encoding:
    """`scores` are the target's. The sets should be in an order unrelated to their content.

    If equal sets have been merged, `given` has them as they were.
    """
    as_read = store
    store = for_the_encoder(store, needs.geometry.frame) if needs.geometry else store
    once = store.with_tables([*map(store.each_row_once, store.tables), store.features])

    def encoder_of(position: int) -> TableEncoder:
        keyed = keyed_for(position, store).with_tables(once.all_tables)
        as_given = keyed_for(position, given or store)
        return fit_table(position, keyed, as_given, scores, needs.keep_constant)

    *tables, features = map(encoder_of, range(len(store.all_tables)))
    encoding = Encoding(tables, features, [], [], StatisticScaler.fit(np.empty((1, 0))))
    if needs.geometry:
        encoding.geometry = Geometry.fit(as_read, tables[0], needs.geometry)
    if needs.per_element:
        tables[0].matches = []  # an element's statistics hold its set's features already
        n_shape_columns = encoding.geometry.width if encoding.geometry else 0
        encoding.per_element = ElementContext.fit(store, tables[0], features, n_shape_columns)
        encoding.n_statistics = encoding.per_element.n_statistics
        return encoding

    # If one table has a time, they all get a timing, so that a long one can be sampled alike.
    is_history = needs.n_read is not None or store.is_history
    decay_ages: list[list[float]] = [[] for _ in tables]
    if is_history:
        sample = store.take(slice(_SAMPLED_HISTORIES))
        for position, table in enumerate(sample.tables):
            _, of_events = _sample_ages(table, sample)
            of_latest, _ = _sample_ages(latest_rows(table, 1), sample)
            decay_ages[position] = planning.choose_decay_ages(of_events, of_latest)
            of_read_rows, _ = _sample_ages(latest_rows(table, needs.n_read), sample)
            tables[position].projections = Projection.fit_all(once.tables[position])
            unit = min(decay_ages[position], default=1.0)
            tables[position].timing = Timing.fit(
                of_read_rows, unit, needs.n_read, latest_only=not needs.statistics
            )

    # The features of a history go by their ranks, so they pass through the statistics in any case.
    counted = planning.commonest_levels if is_history else planning.most_levels
    levels = [counted(encoder) for encoder in (*tables, features)]
    plan = Plan([], [], [], [])
    if needs.statistics or is_history:
        plan.context.extend(planning.of_features(len(tables), levels[-1], is_raw=is_history))
    if needs.statistics:
        for j, table in enumerate(once.tables):
            planning.add_table(plan, j, table, tables[j], levels[j], decay_ages[j])
        encoding.items = fit_items(store, [[by.count for by in own] for own in levels])
    for column in encoding.items:
        if scores is not None and column.table < len(tables):
            plan.followed.extend(planning.follow(column, store, scores, decay_ages[column.table]))
    if any(plan):
        _fit_scale(encoding, plan, store, needs, is_history)
    return encoding


def statistics_sample_size(n_statistics: int) -> int:
    """How many sets' statistics are held at once."""
    return min(_MAX_SAMPLE_SETS, max(_MIN_SAMPLE_SETS, _SAMPLE_CELLS // max(n_statistics, 1)))


def _fit_scale(
    encoding: Encoding, plan: Plan, store: Store, needs: Needs, with_ranks: bool
) -> None:
    """Give the encoding the planned statistics and their scaler, and say who reads which."""
    encoding.statistics = list(chain(*plan))
    one = store.take(slice(1))
    parts = encoding.raw_statistics(one, encoding.read(one, np.float32))
    edges = np.cumsum([0, *(part.shape[1] for part in parts)])

    n_sets = _SAMPLED_HISTORIES if with_ranks else statistics_sample_size(edges[-1])
    sample = store.take(slice(n_sets))
    raw = np.empty((len(sample), edges[-1]))
    for positions in encoding.batches(sample, with_rows=False):
        batch = sample.take(positions)
        raw[positions] = np.hstack(encoding.raw_statistics(batch, encoding.read(batch, np.float32)))
    if with_ranks:
        by_table = [key_numbers(keyed_for(j, sample)) for j in range(len(store.all_tables))]
        tables = np.repeat([own.table for own in encoding.statistics], np.diff(edges))
        keys = [by_table[table] for table in tables]
        encoding.scaler = StatisticScaler.fit_with_ranks(raw, keys, needs.keep_constant)
    else:
        encoding.scaler = StatisticScaler.fit(raw)

    section_ends = edges[np.cumsum([len(section) for section in plan])]
    n_context, n_sizes, n_followed, n_all = encoding.scaler.kept.searchsorted(section_ends).tolist()
    encoding.n_context = n_context if with_ranks else None
    if needs.statistics:
        # Given the statistics of values, the networks follow the drift of the training period. So
        # they get those only if there is one period, or no other path to read them.
        reads_values = needs.networks_alone or not store.spans_periods
        has_matches = any(table.matches for table in encoding.tables)
        encoding.n_statistics = n_all
        encoding.n_network_statistics = n_all if reads_values else n_followed
        encoding.n_candidate_statistics = n_sizes if has_matches else 0


def _sample_ages(table: Table, store: Store) -> tuple[np.ndarray, np.ndarray]:
    """The ages of some of the sets' rows, and of those that are the first of their event."""
    rows, owners = table.spaced(_SAMPLED_AGES)
    if table.time is None or not len(owners):
        return np.empty(0), np.empty(0)
    rows, clock = np.r_[rows], Clock(store)
    ages = clock.ages(table, rows, owners)
    opens = (rows == table.starts[owners]) | (ages != clock.ages(table, rows - 1, owners))
    return ages, ages[opens]
