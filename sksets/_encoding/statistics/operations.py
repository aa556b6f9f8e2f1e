"""The operations that give statistics. A model stores a list of them, with their numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np

from sksets._data import offsets_of, span
from sksets._encoding.runs import opens_run
from sksets._encoding.statistics.blocks import Blocks
from sksets._encoding.statistics.spans import EVERY_ROW, ByLevel, Spans, Weighting
from sksets._stored import Variant

# Below this, the variance of a set's standard scores is rounding. Stored models depend on it.
ROUNDING_VARIANCE = 1e-11


@dataclass
class Statistic(Variant, ABC):
    table: int  # among all the tables, the set-level features last

    @abstractmethod
    def compute(self, spans: Spans) -> np.ndarray:
        """(n_sets, k), with NaN where a set has too few rows."""


@dataclass
class Aggregate(Statistic):
    """Some values of the rows, reduced over each set as in a group-by. Gaps are skipped."""

    kind = "aggregate"
    values: str  # a name in `RowValues`
    reduction: str
    weighting: Weighting | None = None
    by: ByLevel | None = None
    column: int | None = None  # the only one of the values to read

    def compute(self, spans: Spans) -> np.ndarray:
        return spans.values.by_set(self._of_spans(spans))

    def _of_spans(self, spans: Spans) -> np.ndarray:
        if self == Aggregate(self.table, "ready", "mean"):  # text is wide, so it stays coded
            totals = map(spans.total_of_ready, spans.values.rows.unscaled.ready_parts)
            return np.hstack([np.empty((len(spans.sizes), 0)), *totals]) / spans.sizes[:, None]
        numbers, filled, known = spans.values.get(self.values, self.column)
        total = partial(spans.total, weighting=self.weighting, by=self.by)

        match self.reduction:
            case "sum":
                return total(filled) * spans.values.stretch
            case "log of sum":
                return np.log1p(total(filled) * spans.values.stretch)
            case "mean":
                return total(filled) / total(known)
            case "spread":
                variance = total(filled**2) / total(known) - (total(filled) / total(known)) ** 2
                return np.sqrt(np.where(variance > ROUNDING_VARIANCE, variance, 0))
            case "share":  # of all the set's rows, those that have a value
                shares = total(known) / spans.total(spans.values.ones, self.weighting)
                return np.broadcast_to(shares, total(filled).shape)
            case "depth":  # how far the lowest value lies under zero
                return -spans.extreme(np.fmin, numbers, self.by)
        return spans.extreme({"min": np.fmin, "max": np.fmax}[self.reduction], numbers, self.by)


@dataclass
class Rhythm(Statistic):
    """When the rows of a table with a time happened: ages, gaps between events, and rates."""

    kind = "rhythm"

    def compute(self, spans: Spans) -> np.ndarray:
        times, opens, lasts = spans.times, spans.values.rows.opens, spans.stops - 1
        youngest, oldest = spans.ages(lasts), spans.ages(spans.starts)
        events = (spans.events[lasts] - spans.events[spans.starts] + 1) * (spans.sizes > 0)
        mean_gap = (oldest - youngest) / (events - 1)

        origin = times[(len(times) - 1) // 2, None]  # any will do that is near the others
        mean_time, spread = spans.blocks.mean_and_spread(span(origin, times))
        # Where all the rows have one time, rounding must not make up a difference.
        mean_age = np.where(events > 1, span(origin, spans.now) - mean_time, youngest)

        # Each row has the gap before its event, and the first row of a span is left out.
        steps = span(np.roll(times, 1), times)
        gaps = np.where(opens, steps, np.nan)
        last_gap = np.append(np.nan, steps[opens])[spans.events[lasts]]
        later = Blocks(np.minimum(spans.starts + 1, spans.stops), spans.stops, len(times))
        columns = [
            youngest,
            oldest,
            oldest - youngest,
            mean_age,
            spread * (events > 1),
            mean_gap,
            later.extreme(np.fmax, gaps, None),
            np.where(events > 1, last_gap, np.nan),
            np.where(events > 0, later.mean_and_spread(gaps)[1], 0),
            youngest / mean_gap,
            events / oldest,
            youngest / oldest,
            spans.sizes / events,
        ]
        return spans.values.by_set(np.column_stack(columns))


@dataclass
class Matched(Statistic):
    """The rows that equal a set's candidate: how many, when, and what they held."""

    kind = "matched"
    match: int  # among those of the table's encoder
    decay_ages: list[float]
    values: str
    n_numbers: int  # the first so many of those values are summed

    def compute(self, spans: Spans) -> np.ndarray:
        rows, of_sets = spans.values.rows, spans.values.span_of_set
        row_keys = rows.keys(rows.encoder.matches[self.match][0])
        found = spans.holding(row_keys, of_sets, rows.set_keys[:, self.match])
        numbers, filled, known = spans.values.get(self.values)
        sums = found.total(filled[:, : self.n_numbers], EVERY_ROW)
        means = sums / found.total(known[:, : self.n_numbers], EVERY_ROW)
        parts = [_counts_and_ages(found, row_keys, spans.sizes[of_sets], self.decay_ages)]
        parts += [sums, means]
        if rows.encoder.timing:  # without which no row is the latest
            assert isinstance(found.rows, np.ndarray)
            ordered = rows.by_content(found.rows, opens_run(row_keys[found.rows], found.events))
            parts.append(found.at(numbers[:, : self.n_numbers], ordered[found.stops - 1]))
        return np.hstack(parts)


@dataclass
class Followed(Statistic):
    """The rows that hold each of a few levels: how many, and when."""

    kind = "followed"
    category: int  # among the table's categories
    keys: np.ndarray
    decay_ages: list[float]

    def compute(self, spans: Spans) -> np.ndarray:
        rows, n_spans = spans.values.rows, len(spans.sizes)
        columns = [j for j, field in enumerate(rows.table.fields) if field.kind == "category"]
        row_keys, asked = (
            rows.keys(columns[self.category]),
            np.arange(n_spans).repeat(len(self.keys)),
        )
        found = spans.holding(row_keys, asked, np.tile(self.keys, n_spans))
        counts = _counts_and_ages(found, row_keys, spans.sizes[asked], self.decay_ages)
        return spans.values.by_set(counts.reshape(n_spans, -1))


def _counts_and_ages(
    found: Spans, row_keys: np.ndarray, set_sizes: np.ndarray, decay_ages: list[float]
) -> np.ndarray:
    """For spans of the rows with one key."""
    rows, lasts = found.values.rows, found.stops - 1
    columns = [found.sizes, found.sizes / set_sizes]
    if rows.table.time is None:
        return np.column_stack(columns)
    events_before = offsets_of(opens_run(row_keys[found.rows], found.events))
    n_events = events_before[found.stops] - events_before[found.starts]
    youngest = found.ages(lasts)
    mean_gap = (found.ages(found.starts) - youngest) / (n_events - 1)
    # Inverses, so that "never" is zero, and lies next to "long ago".
    freshness = np.nan_to_num(1 / (youngest + min(decay_ages, default=1.0)))
    nearness = np.nan_to_num(1 / (1 + rows.events[found.latest] - found.at(found.events, lasts)))
    columns += [n_events, freshness, nearness, mean_gap]
    columns += [found.total(found.values.ones, Weighting("age", age)) for age in decay_ages]
    return np.column_stack(columns)
