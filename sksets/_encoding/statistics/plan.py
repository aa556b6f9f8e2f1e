"""Choosing the statistics of each table.

A table with no time gets the moments and extremes of its standard scores, which suit few sets of
wide elements. A time adds weightings that favour the latest rows. Those statistics are of the raw
numbers, as a sum of amounts means more there than a sum of scores.
"""

from typing import NamedTuple

import numpy as np

from sksets._data import Store, Table
from sksets._encoding.items import ItemColumn
from sksets._encoding.kinds.base import Scores
from sksets._encoding.kinds.categories import FIRST_LEVEL
from sksets._encoding.kinds.keywords import choose_keywords
from sksets._encoding.sharing import key_numbers, keyed_for
from sksets._encoding.statistics.operations import Aggregate, Followed, Matched, Rhythm, Statistic
from sksets._encoding.statistics.spans import EVERY_ROW, LAST_EVENT, ByLevel, Weighting
from sksets._encoding.table import TableEncoder, own_columns

# Rows fade with age at three speeds, set by these quantiles of the events' ages in training, and
# by this factor with each later event. Both scored better than hard windows.
_AGE_QUANTILES = (0.04, 0.12, 0.4)
_EVENT_DECAY = 0.7
# A busy table also changes by the hour. So faster speeds follow, each this many times the last, for
# as long as this share of the sets has a row so fresh.
_SPEED_RATIO, _FRESH_QUANTILE, _MAX_FASTER = 5.0, 0.1, 4

_MAX_COUNTED_LEVELS = 2048  # over all the categories of a table
_COMMONEST_LEVELS = 20  # of each category, where every level would get many statistics

# A profile summarises a number within each level that explains it. That suits the long format: a
# variable's name, its value and perhaps a date. On a wider table it would drown the rest.
_MAX_LONG_FORMAT_COLUMNS, _PROFILED_LEVELS = 4, 128
_MAX_LONG_FORMAT_NUMBERS_WITH_TIME, _PROFILED_LEVELS_WITH_TIME = 2, 64
_MIN_PROFILED_SHARE = 0.5  # of the rows that those levels hold. With less, they name items
_TILT = 3.0  # a profile's two ends: rows weigh exp(3) times more per standard deviation

_MAX_FOLLOWED = 8  # levels of a column. Each adds about ten statistics
_MAX_MATCHED_NUMBERS = 8  # that are summed over the matching rows. The networks read the others


class Plan(NamedTuple):
    """The statistics in their order. A network may read only the first few sections."""

    context: list[Statistic]  # the set-level features, and the rows that match them
    sizes: list[Statistic]  # how many rows there are, and when they came
    followed: list[Statistic]
    values: list[Statistic]


def choose_decay_ages(ages: np.ndarray, latest: np.ndarray) -> list[float]:
    """From a sample of the ages of a table's events, and those of each set's latest."""
    ages, latest = ages[ages > 0], latest[latest > 0]
    if not len(ages):
        return []
    slow = np.quantile(ages, _AGE_QUANTILES)
    fast = slow[0] / _SPEED_RATIO ** np.arange(1, _MAX_FASTER + 1)
    is_seen = fast >= (np.quantile(latest, _FRESH_QUANTILE) if len(latest) else 0)
    return np.unique([*fast[is_seen], *slow]).tolist()


def commonest_levels(encoder: TableEncoder) -> list[ByLevel]:
    return [
        ByLevel(category, FIRST_LEVEL, min(n_levels - FIRST_LEVEL, _COMMONEST_LEVELS))
        for category, n_levels in enumerate(encoder.n_levels)
    ]


def most_levels(encoder: TableEncoder) -> list[ByLevel]:
    return [
        ByLevel(category, 0, min(n_levels, max(1, _MAX_COUNTED_LEVELS // len(encoder.n_levels))))
        for category, n_levels in enumerate(encoder.n_levels)
    ]


def of_features(position: int, levels: list[ByLevel], is_raw: bool) -> list[Statistic]:
    """A set has one row of them, so its maximum is that row."""
    names = ("raw", "missing", "ready") if is_raw else ("scaled",)
    numbers = [Aggregate(position, name, "max") for name in names]
    return [*numbers, *(Aggregate(position, "ones", "sum", by=by) for by in levels)]


def add_table(
    plan: Plan,
    position: int,
    table: Table,
    encoder: TableEncoder,
    levels: list[ByLevel],
    decay_ages: list[float],
) -> None:
    n_numbers = min(len(own_columns(encoder.kinds).get("number", ())), _MAX_MATCHED_NUMBERS)
    matched = "scaled" if table.time is None else "raw"
    for match in range(len(encoder.matches)):
        plan.context.append(Matched(position, match, decay_ages, matched, n_numbers))
    if table.time is None:
        # Beside tables with times, an empty set has no null row, and only a weighted sum is zero.
        weighting = EVERY_ROW if encoder.timing else None
        for reduction in ("sum", "log of sum"):
            plan.sizes.append(Aggregate(position, "real", reduction, weighting))
        plan.values.extend(_moments(position, encoder, levels))
    else:
        plan.sizes.append(Rhythm(position))
        plan.values.extend(_fading(position, table, encoder, levels, decay_ages))


def follow(
    column: ItemColumn, store: Store, scores: Scores, decay_ages: list[float]
) -> list[Statistic]:
    """For the items whose presence in a set goes with the target, beyond chance."""
    sample = column.sample(store)
    counts, _ = column.count(sample)
    keys = key_numbers(keyed_for(column.table, sample))
    chosen = choose_keywords(counts, scores(len(sample)), keys)[:_MAX_FOLLOWED]
    if not len(chosen):
        return []
    return [Followed(column.table, column.category, column.keys[chosen], decay_ages)]


def _moments(position: int, encoder: TableEncoder, levels: list[ByLevel]) -> list[Statistic]:
    reductions = ("mean", "sum", "spread", "min", "max")
    name = "reduced" if encoder.projections else "scaled"
    found: list[Statistic] = [Aggregate(position, name, own) for own in reductions]
    if encoder.projections:  # what the reduced numbers leave out
        found += [Aggregate(position, own, "mean") for own in ("wide", "ready")]
    found += [Aggregate(position, "ones", "sum", by=by) for by in levels]

    axes = [j for columns in own_columns(encoder.kinds).values() for j in columns]
    scales = encoder.level_scales if len(axes) <= _MAX_LONG_FORMAT_COLUMNS else []
    for column, scale in enumerate(scales, encoder.slices["scaled by level"].start):
        by = ByLevel(scale.category, 0, min(encoder.n_levels[scale.category], _PROFILED_LEVELS))
        found.append(Aggregate(position, "ones", "max", by=by))
        for reduction in ("max", "depth", "mean"):
            found.append(Aggregate(position, "scaled", reduction, None, by, column))
        # Its means at the two ends of each other column, such as its first and its last dates.
        ends = [Weighting("tilt", t, j) for j in axes if j != scale.number for t in (_TILT, -_TILT)]
        found += [Aggregate(position, "scaled", "mean", end, by, column) for end in ends]
    return found


def _fading(
    position: int,
    table: Table,
    encoder: TableEncoder,
    levels: list[ByLevel],
    decay_ages: list[float],
) -> list[Statistic]:
    profiles = _profiles_with_time(table, encoder)

    def of_numbers(reduction: str, weighting: Weighting | None = None) -> list[Statistic]:
        whole = Aggregate(position, "reduced", reduction, weighting)
        return [whole, *(Aggregate(position, "raw", reduction, weighting, *p) for p in profiles)]

    found = of_numbers("min") + of_numbers("max")
    # Phases and text count over all the rows. The latest phases would give away the cutoff's.
    found.append(Aggregate(position, "ready", "mean"))
    found.append(Aggregate(position, "wide", "mean", EVERY_ROW))
    by_age = [Weighting("age", age) for age in decay_ages]
    for weighting in (EVERY_ROW, *by_age, LAST_EVENT, Weighting("event", _EVENT_DECAY)):
        found += [Aggregate(position, name, "sum", weighting) for name in ("ones", "events")]
        for reduction in ("sum", "mean", "share"):
            found += of_numbers(reduction, weighting)
        found += [Aggregate(position, "ones", "share", weighting, by) for by in levels]
    return found


def _profiles_with_time(table: Table, encoder: TableEncoder) -> list[tuple[ByLevel, int]]:
    """The levels, and the raw number that is summarised within each."""
    if len(own_columns(encoder.kinds).get("number", ())) > _MAX_LONG_FORMAT_NUMBERS_WITH_TIME:
        return []
    profiles = []
    for scale in encoder.level_scales:
        counts = np.sort(table.level_counts(table.fields_of("category")[scale.category]))
        if counts[-_PROFILED_LEVELS_WITH_TIME:].sum() >= _MIN_PROFILED_SHARE * counts.sum():
            count = min(encoder.n_levels[scale.category] - FIRST_LEVEL, _PROFILED_LEVELS_WITH_TIME)
            profiles.append((ByLevel(scale.category, FIRST_LEVEL, count), scale.number))
    return profiles
