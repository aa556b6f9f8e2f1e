"""Fixed statistics of each set's encoded elements, for the default model."""

from dataclasses import dataclass

import numpy as np

from sksets.preprocessing._numbers import standard_scores

_MAX_COUNTED_LEVELS = 2048  # over all columns
_MAX_PROFILED_LEVELS = 128
_MIN_SPREAD = 1e-4  # below this, a statistic of standard scores is rounding noise
_TILT = 3.0


@dataclass
class Profile:
    """Asks for statistics of one number within each level of one category."""

    number: int
    category: int
    axes: list[int]  # other numbers, such as time, at whose two ends it is averaged


@dataclass
class Summaries:
    """Size, moments, extremes, category counts, profiles and set-level features."""

    n_levels: list[int]
    n_set_levels: list[int]
    profiles: list[Profile]
    kept: np.ndarray
    center: np.ndarray
    scale: np.ndarray

    def learn_scale(self, raw: np.ndarray) -> None:
        spread = raw.std(0)
        self.kept = np.flatnonzero(spread > _MIN_SPREAD)
        self.center, self.scale = raw.mean(0)[self.kept], spread[self.kept]

    def standardise(self, raw: np.ndarray) -> np.ndarray:
        return standard_scores(raw[:, self.kept], self.center, self.scale)

    def compute(
        self,
        numbers: np.ndarray,
        codes: np.ndarray,
        sizes: np.ndarray,
        set_numbers: np.ndarray,
        set_codes: np.ndarray,
    ) -> np.ndarray:
        """Raw statistics, in float64. An empty set is present as its one null element."""
        counts = np.maximum(sizes, 1)
        starts, sets = counts.cumsum() - counts, np.arange(len(sizes))
        parts = [sizes[:, None], np.log1p(sizes)[:, None], set_numbers]
        parts += _moments_and_extremes(numbers, starts, counts[:, None])
        owners = sets.repeat(counts)
        limit = _MAX_COUNTED_LEVELS // max(1, len(self.n_levels) + len(self.n_set_levels))
        for column, n_levels in zip(codes.T, self.n_levels, strict=True):
            parts.append(_Slots(owners, column, len(sets), min(n_levels, limit)).sum())
        for column, n_levels in zip(set_codes.T, self.n_set_levels, strict=True):
            parts.append(_Slots(sets, column, len(sets), min(n_levels, limit)).sum())
        for profile in self.profiles:
            n_levels = min(self.n_levels[profile.category], _MAX_PROFILED_LEVELS)
            slots = _Slots(owners, codes[:, profile.category], len(sets), n_levels)
            parts += _profile(slots, numbers, profile)
        return np.concatenate(parts, axis=1, dtype=np.float64)


def _moments_and_extremes(
    numbers: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> list[np.ndarray]:
    wide = numbers.astype(np.float64)
    total = np.add.reduceat(wide, starts)
    mean = total / counts
    variance = np.add.reduceat(np.square(wide, out=wide), starts) / counts - mean**2
    spread = np.sqrt(np.where(variance > 1e-11, variance, 0))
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


def _profile(slots: _Slots, numbers: np.ndarray, profile: Profile) -> list[np.ndarray]:
    values = numbers[:, profile.number].astype(np.float64)
    parts = [slots.sum() > 0, slots.maximum(values), slots.maximum(-values)]
    parts.append(slots.mean(values, np.ones_like(values)))
    for axis in profile.axes:
        tilt = np.exp(_TILT * numbers[:, axis].astype(np.float64))
        parts += [slots.mean(values, tilt), slots.mean(values, 1 / tilt)]
    return parts
