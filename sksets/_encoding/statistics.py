"""Fixed statistics of each set's encoded elements, for the default model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._encoding.scaling import Tails
from sksets._encoding.table import EncodedTable, TableEncoder, own_columns
from sksets._stored import Stored

# Rarer levels join the unknown one, which bounds the number of statistics.
_MAX_COUNTED_LEVELS = 2048  # over all columns
_MAX_PROFILED_LEVELS = 128
# Profiles suit the long format: a variable's name, its value and perhaps a time. On a wider table
# they would drown the other statistics.
_MAX_LONG_FORMAT_NUMBERS = 4
_TILT = 3.0  # an element weighs exp(3) times more for each standard deviation along an axis
_MIN_VARIANCE = 1e-11  # below this, a set's variance is rounding noise
_MIN_SPREAD = 1e-4  # likewise for a statistic of standard scores, across sets
_SAMPLE_CELLS = 2**24  # of statistics that a fit holds at once
_MIN_SAMPLE_SETS = 1024  # however many statistics there are
_MAX_SAMPLE_SETS = 8192  # however few


def statistics_sample_size(n_statistics: int) -> int:
    """How many sets' statistics are held at once."""
    return min(_MAX_SAMPLE_SETS, max(_MIN_SAMPLE_SETS, _SAMPLE_CELLS // max(n_statistics, 1)))


@dataclass
class Profile(Stored):
    """Asks for statistics of one number within each level of one category."""

    number: int
    category: int
    n_levels: int
    axes: list[int]  # other numbers, such as time, at whose two ends it is averaged


@dataclass
class Statistics(Stored):
    """Size, moments, extremes, category counts, profiles and set-level features."""

    counted_levels: list[int]  # for each category of the elements, then of the features
    profiles: list[Profile]
    tilt: float
    min_variance: float
    tails: Tails
    kept: np.ndarray  # the statistics that varied in training
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def plan(cls, elements: TableEncoder, feature_levels: list[int]) -> Self:
        """Choose what to compute. `fit_scale` completes the result."""
        n_levels = elements.n_levels + feature_levels
        counted = [min(n, _MAX_COUNTED_LEVELS // len(n_levels)) for n in n_levels]
        axes = [j for columns in own_columns(elements.kinds).values() for j in columns]
        scales = elements.level_scales if len(axes) <= _MAX_LONG_FORMAT_NUMBERS else []
        profiles = [
            Profile(
                number,
                scale.category,
                min(n_levels[scale.category], _MAX_PROFILED_LEVELS),
                [j for j in axes if j != scale.number],
            )
            for number, scale in enumerate(scales, elements.slices["scaled by level"].start)
        ]
        return cls(counted, profiles, _TILT, _MIN_VARIANCE, Tails.default(), *np.empty((3, 0)))

    def fit_scale(self, raw: np.ndarray) -> None:
        spread = raw.std(0)
        self.kept = np.flatnonzero(spread > _MIN_SPREAD)
        self.center, self.scale = raw.mean(0)[self.kept], spread[self.kept]

    def standardise(self, raw: np.ndarray) -> np.ndarray:
        return self.tails.standardise(raw[:, self.kept], self.center, self.scale)

    def compute(
        self,
        elements: EncodedTable,
        sizes: np.ndarray,
        apparent: np.ndarray,
        features: EncodedTable,
    ) -> np.ndarray:
        """Raw statistics, in float64. An empty set is present as its one null element.

        Sizes, sums and counts are those that the sets would have at the `apparent` sizes.
        """
        counts = np.maximum(sizes, 1)
        starts, sets = counts.cumsum() - counts, np.arange(len(sizes))
        stretch = (np.maximum(apparent, 1) / counts)[:, None]
        mean, total, *others = _moments_and_extremes(
            elements.numbers, starts, counts[:, None], self.min_variance
        )
        parts = [apparent[:, None], np.log1p(apparent)[:, None], features.numbers]
        parts += [mean, total * stretch, *others]
        owners = sets.repeat(counts)
        categories = [(owners, c, stretch) for c in elements.codes.T]
        categories += [(sets, c, 1) for c in features.codes.T]
        for (whose, codes, scale), n_levels in zip(categories, self.counted_levels, strict=True):
            parts.append(_Slots(whose, codes, len(sets), n_levels).sum() * scale)
        for profile in self.profiles:
            slots = _Slots(owners, elements.codes[:, profile.category], len(sets), profile.n_levels)
            parts += _profile(slots, elements.numbers, profile, self.tilt)
        return np.concatenate(parts, axis=1, dtype=np.float64)


def _moments_and_extremes(
    numbers: np.ndarray, starts: np.ndarray, counts: np.ndarray, min_variance: float
) -> list[np.ndarray]:
    # Standard scores are small and complete, so they need none of the care that Moments takes.
    wide = numbers.astype(np.float64)
    total = np.add.reduceat(wide, starts)
    mean = total / counts
    variance = np.add.reduceat(np.square(wide, out=wide), starts) / counts - mean**2
    spread = np.sqrt(np.where(variance > min_variance, variance, 0))
    low, high = np.minimum.reduceat(numbers, starts), np.maximum.reduceat(numbers, starts)
    return [mean, total, spread, low, high]


class _Slots:
    """One slot per set and level. Levels past `n_levels`, the rare ones, join the unknown level."""

    def __init__(self, owners: np.ndarray, codes: np.ndarray, n_sets: int, n_levels: int):
        self.shape = (n_sets, max(n_levels, 1))
        self.index = owners * self.shape[1] + np.where(codes < n_levels, codes, 0)

    def sum(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.index, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.sum(values * weights) / np.maximum(self.sum(weights), 1e-300)

    def maximum(self, values: np.ndarray) -> np.ndarray:
        maxima = np.full(self.shape, -np.inf)
        np.maximum.at(maxima.reshape(-1), self.index, values)
        return np.where(np.isinf(maxima), 0, maxima)


def _profile(slots: _Slots, numbers: np.ndarray, profile: Profile, tilt: float) -> list[np.ndarray]:
    values = numbers[:, profile.number].astype(np.float64)
    parts = [slots.sum() > 0, slots.maximum(values), slots.maximum(-values)]
    parts.append(slots.mean(values, np.ones_like(values)))
    for axis in profile.axes:
        weights = np.exp(tilt * numbers[:, axis].astype(np.float64))
        parts += [slots.mean(values, weights), slots.mean(values, 1 / weights)]
    return parts
