"""Numbers of any scale, with gaps, to values that a network can read."""

from dataclasses import dataclass

import numpy as np

_LINEAR_RANGE = 4.0  # standard deviations
_MAX_EXCESS = 1e6
_CACHE_CELLS = 2**17
_KNOTS = 32
_UNIT_VARIANCE = 12**0.5  # of a uniform rank


def compress_tails(z: np.ndarray) -> np.ndarray:
    """Keep standard scores within ±4, shrink the rest by logarithm, and zero NaN. In place."""
    outside = np.flatnonzero(~(np.abs(z) <= _LINEAR_RANGE))
    if len(outside):
        tails = z.take(outside)
        excess = np.minimum(np.abs(tails) - _LINEAR_RANGE, _MAX_EXCESS)
        tails = np.copysign(_LINEAR_RANGE + np.log1p(excess), tails)
        z.put(outside, np.where(np.isnan(tails), 0, tails))
    return z


def standard_scores(values: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # what overflows is a tail like any other
        z = values - center.astype(values.dtype, copy=False)
        z /= scale.astype(values.dtype, copy=False)
    return compress_tails(z)


class Moments:
    """Count, mean and spread of each column, gathered piece by piece without overflow."""

    def __init__(self, width: int):
        self.rows = 0
        self.count, self.mean, self.spread = np.zeros((3, width))
        self.low, self.high = np.full((2, width), np.nan)

    def add(self, values: np.ndarray) -> None:
        if not values.size:
            return
        self.rows += len(values)
        self.low = np.fmin(self.low, np.fmin.reduce(values))
        self.high = np.fmax(self.high, np.fmax.reduce(values))
        # A power of two divides exactly.
        magnitude = np.nan_to_num(np.maximum(-self.low, self.high))
        unit = np.ldexp(0.5, np.frexp(magnitude)[1])
        z = values / unit.astype(values.dtype)
        missing = np.isnan(z)
        count = len(z) - missing.sum(0) if missing.any() else np.full(z.shape[1], len(z))
        np.copyto(z, 0, where=missing)
        mean = z.sum(0, dtype=np.float64) / np.maximum(count, 1)
        z -= mean.astype(z.dtype)
        np.copyto(z, 0, where=missing)
        total = np.maximum(self.count + count, 1)
        old, new, shift = self.count / total, count / total, mean - self.mean / unit
        variance = np.einsum("ij,ij->j", z, z) / total
        variance += old * (self.spread / unit) ** 2 + old * new * shift**2
        self.mean = (self.mean / unit + new * shift) * unit
        self.spread = np.sqrt(variance) * unit
        self.count += count


@dataclass
class NumberScaler:
    """Gives standard scores, then ranks for skewed columns, then flags for missing values.

    Columns that are missing together share a flag. So do all that had no gap in training.
    """

    center: np.ndarray
    scale: np.ndarray  # infinite for a column with nothing to learn from
    ranked: list[int]
    knots: list[np.ndarray]
    ranks: list[np.ndarray]
    flags: np.ndarray  # the flag of each column

    @classmethod
    def fit(cls, moments: Moments, sample: np.ndarray, keep_constant: bool) -> "NumberScaler":
        varies = (moments.low < moments.high) & (moments.spread > 0)
        unlearned = (
            np.where(moments.mean == 0, 1, np.abs(moments.mean)) if keep_constant else np.inf
        )
        scale = np.where(varies, moments.spread, unlearned)
        scaler = cls(moments.mean, scale, [], [], [], _flag_groups(moments, sample))
        ordered = np.sort(sample.T, axis=1)
        for column in np.flatnonzero(varies).tolist():
            values = ordered[column, : ordered[column].searchsorted(np.nan)]
            if _is_skewed(values, moments, column):
                knots, ranks = _rank_curve(values)
                scaler.ranked.append(column)
                scaler.knots.append(knots)
                scaler.ranks.append(ranks)
        return scaler

    @property
    def width(self) -> int:
        return len(self.center) + len(self.ranked) + int(self.flags.max(initial=-1)) + 1

    def transform(self, values: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, which has `width` columns."""
        n_columns = len(self.center)
        if not n_columns:
            return
        step = max(1, _CACHE_CELLS // n_columns)
        for start in range(0, len(values), step):
            rows, target = values[start : start + step], out[start : start + step]
            rows = rows.astype(np.promote_types(rows.dtype, out.dtype), copy=False)
            target[:, :n_columns] = standard_scores(rows, self.center, self.scale)
            for j, column in enumerate(self.ranked):
                ranks = np.interp(rows[:, column], self.knots[j], self.ranks[j])
                target[:, n_columns + j] = np.where(np.isfinite(ranks), ranks, 0)
            flags = target[:, n_columns + len(self.ranked) :]
            flags[:] = 0
            if np.isnan(rows.min()):
                gaps, columns = np.isnan(rows).nonzero()
                flags[gaps, self.flags[columns]] = 1


def _flag_groups(moments: Moments, sample: np.ndarray) -> np.ndarray:
    groups: dict[tuple[float, bytes], int] = {}
    patterns = np.packbits(np.isnan(sample), axis=0).T
    keys = zip(moments.count.tolist(), map(np.ndarray.tobytes, patterns), strict=True)
    return np.array([groups.setdefault(key, len(groups)) for key in keys], dtype=np.int64)


def _is_skewed(ordered: np.ndarray, moments: Moments, column: int) -> bool:
    """Whether a few large values squeeze most others into a sliver of the standard scores."""
    if not len(ordered):
        return False
    low, high = ordered[len(ordered) // 4], ordered[3 * len(ordered) // 4]
    if low == high:
        # Mostly one value, so the others decide.
        ordered = ordered[ordered != low]
        if not len(ordered):
            return False
        low, high = ordered[len(ordered) // 4], ordered[3 * len(ordered) // 4]
    return bool(low < high and float(high) - float(low) < 0.675 * moments.spread[column])


def _rank_curve(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def spaced(values: np.ndarray) -> np.ndarray:
        return values[np.linspace(0, len(values) - 1, _KNOTS).astype(int)]

    knots = np.union1d(spaced(ordered), spaced(np.unique(ordered)))
    middle = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
    return knots.astype(np.float64), (middle / len(ordered) - 0.5) * _UNIT_VARIANCE
