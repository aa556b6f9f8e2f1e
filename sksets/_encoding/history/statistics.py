"""Statistics of one table of a history: when its rows happened, and what they held lately."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Table
from sksets._encoding.history.projections import Projection
from sksets._encoding.history.timeline import Timeline
from sksets._encoding.kinds.categories import FIRST_LEVEL
from sksets._encoding.table import TableEncoder, own_columns
from sksets._stored import Stored

# Rows fade with age at three speeds, set by these quantiles of the events' ages in training, and
# by this factor with each later event. Both scored better than hard windows.
_AGE_QUANTILES = (0.04, 0.12, 0.4)
_EVENT_DECAY = 0.7
_COUNTED_LEVELS = 20  # of each category
# In long format, with few numbers, each is also summarised within the levels that explain it.
_MAX_LONG_FORMAT_NUMBERS = 2
_PROFILED_LEVELS = 64
_MIN_PROFILED_SHARE = 0.5  # of the rows that those levels hold. With less, they name items


@dataclass
class HistoryStatistics(Stored):
    decay_ages: list[float]  # at each of these ages, a row's weight has fallen to 1/e
    event_decay: float
    counted_levels: list[int]
    profiles: list[list[int]]  # a number, a category, and how many of its levels
    projections: list[Projection]

    @classmethod
    def fit(cls, table: Table, encoder: TableEncoder, ages: np.ndarray) -> Self:
        """`ages` is a sample of the positive ages of the table's events."""
        decay_ages = np.unique(np.quantile(ages, _AGE_QUANTILES)).tolist() if len(ages) else []
        is_long = len(own_columns(encoder.kinds).get("number", ())) <= _MAX_LONG_FORMAT_NUMBERS
        n_levels = [n - FIRST_LEVEL for n in encoder.n_levels]
        profiles = [
            [scale.number, scale.category, min(n_levels[scale.category], _PROFILED_LEVELS)]
            for scale in (encoder.level_scales if is_long else ())
            if _commonest_share(table, scale.category) >= _MIN_PROFILED_SHARE
        ]
        return cls(
            decay_ages, _EVENT_DECAY, counted_levels(encoder), profiles, Projection.fit_all(table)
        )

    def timing(self, timeline: Timeline) -> np.ndarray:
        """(n_sets, k): ages, gaps between events, and rates. NaN where there are too few rows."""
        if timeline.table.time is None:
            return timeline.sizes[:, None].astype(float)
        sizes, owners, ages = timeline.sizes, timeline.owners, timeline.ages
        opens = timeline.opens[timeline.pairs]

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values, len(sizes))

        def largest(values: np.ndarray) -> np.ndarray:
            return reduce_runs(np.fmax, values, sizes)

        follows = opens & (np.diff(owners, prepend=-1) == 0)
        gaps = np.where(follows, -np.diff(ages, prepend=0), np.nan)
        youngest, oldest, events = -largest(-ages), largest(ages), total(opens)
        mean_age, mean_gap = total(ages) / sizes, (oldest - youngest) / (events - 1)
        columns = [
            youngest,
            oldest,
            oldest - youngest,
            mean_age,
            np.sqrt(total((ages - mean_age[owners]) ** 2) / sizes),
            mean_gap,
            largest(gaps),
            largest(np.where(timeline.ranks == 0, gaps, np.nan)),
            np.sqrt(total(np.where(follows, gaps - mean_gap[owners], 0) ** 2) / (events - 1)),
            youngest / mean_gap,
            events / oldest,
            youngest / oldest,
            sizes / events,
        ]
        return np.column_stack(columns)

    def values(self, timeline: Timeline) -> np.ndarray:
        """(n_sets, k): extremes; and counts, sums, means and shares under each weighting."""
        numbers, sizes = self._numbers(timeline), timeline.sizes
        missing = np.isnan(numbers)
        has_gaps = missing.any(0)
        parts = [
            np.column_stack([np.ones(len(numbers)), timeline.opens]),
            np.where(missing, 0, numbers),
            ~missing[:, has_gaps],
            level_flags(timeline.codes, self.counted_levels),
        ]
        summed = np.concatenate(parts, axis=1)
        edges = np.cumsum([part.shape[1] for part in parts[:-1]])
        paired, offsets = numbers[timeline.pairs], np.append(0, sizes.cumsum())
        found = [reduce_runs(extreme, paired, sizes) for extreme in (np.fmin, np.fmax)]
        # Phases and text count over all the rows. The latest phases would give away the cutoff's.
        found.append(reduce_runs(np.add, timeline.ready[timeline.pairs], sizes) / sizes[:, None])
        matrices = [
            csr_matrix((weights, timeline.pairs, offsets), (len(sizes), len(numbers)))
            for weights in self._weightings(timeline)
        ]
        for projection in self.projections:  # a wide vector keeps its whole mean
            vectors = timeline.raw[:, projection.columns]
            found.append(
                (matrices[0] @ np.nan_to_num(vectors)) / (matrices[0] @ ~np.isnan(vectors))
            )
        for matrix in matrices:
            counts, sums, known, levels = np.split(matrix @ summed, edges, axis=1)
            present = counts[:, :1].repeat(numbers.shape[1], axis=1)
            present[:, has_gaps] = known
            shares = np.concatenate([present, levels], axis=1) / counts[:, :1]
            found += [counts, sums, sums / present, shares]
        return np.concatenate(found, axis=1)

    def _numbers(self, timeline: Timeline) -> np.ndarray:
        is_narrow = np.ones(timeline.raw.shape[1], bool)
        for projection in self.projections:
            is_narrow[projection.columns] = False
        parts = [timeline.raw[:, is_narrow]]
        parts += [timeline.raw[:, own.columns] @ own.axes for own in self.projections]
        for number, category, n_levels in self.profiles:
            flags = level_flags(timeline.codes[:, [category]], [n_levels])
            parts.append(np.where(flags, timeline.raw[:, [number]], np.nan))
        return np.concatenate(parts, axis=1)

    def _weightings(self, timeline: Timeline) -> list[np.ndarray]:
        """A weight per pair: equal, fading with age, the last event alone, fading with events."""
        equal = np.ones(len(timeline.pairs))
        if timeline.table.time is None:
            return [equal]
        by_age = [np.exp(timeline.ages / -age) for age in self.decay_ages]
        by_event = np.exp(timeline.ranks * np.log(self.event_decay))
        return [equal, *by_age, equal * (timeline.ranks == 0), by_event]


def _commonest_share(table: Table, category: int) -> float:
    counts = np.sort(table.level_counts(table.fields_of("category")[category]))
    return float(counts[-_PROFILED_LEVELS:].sum() / max(counts.sum(), 1))


def counted_levels(encoder: TableEncoder) -> list[int]:
    return [min(n - FIRST_LEVEL, _COUNTED_LEVELS) for n in encoder.n_levels]


def level_flags(codes: np.ndarray, n_levels: list[int]) -> np.ndarray:
    """A column for each of the commonest levels of each category."""
    flags = [codes[:, [j]] == FIRST_LEVEL + np.arange(n) for j, n in enumerate(n_levels)]
    return np.concatenate([np.empty((len(codes), 0), bool), *flags], axis=1)


def reduce_runs(function: np.ufunc, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Over consecutive runs of the values. An empty run gives NaN."""
    found, filled = np.full((len(sizes), *values.shape[1:]), np.nan), sizes > 0
    found[filled] = function.reduceat(values, (sizes.cumsum() - sizes)[filled])
    return found
