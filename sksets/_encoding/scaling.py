"""Numbers of any scale, with gaps, to values that a network can read."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sksets._encoding.moments import Moments
from sksets._encoding.sharing import between_keys
from sksets._stored import Stored

CACHE_CELLS = 2**17  # numbers that stay in a core's cache
_KNOTS = 32  # of the piecewise-linear curve from a value to its rank
UNIT_VARIANCE = 12**0.5  # the factor that gives it to a uniform rank
# A normal column's quartiles lie 1.35 standard deviations apart. Under half of that is skewed.
_SKEWED_QUARTILE_RANGE = 0.675


class Tails(NamedTuple):
    """Standard scores are kept within ±`linear_range`, and shrink by logarithm beyond."""

    linear_range: float = 4.0  # standard deviations
    max_excess: float = 1e6  # beyond the range, so that even infinity gives a finite score

    def compress(self, z: np.ndarray) -> np.ndarray:
        """In place. NaN becomes zero."""
        if not self.linear_range:  # all are tails, so none need be picked out
            np.copysign(np.log1p(np.minimum(np.abs(z), self.max_excess)), z, out=z)
            np.copyto(z, 0, where=np.isnan(z))
            return z
        outside = np.flatnonzero(~(np.abs(z) <= self.linear_range))
        tails = z.take(outside)
        excess = np.minimum(np.abs(tails) - self.linear_range, self.max_excess)
        tails = np.copysign(self.linear_range + np.log1p(excess), tails)
        z.put(outside, np.where(np.isnan(tails), 0, tails))
        return z

    def standardise(self, values: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # what overflows is a tail like any other
            z = values - center.astype(values.dtype, copy=False)
            z /= scale.astype(values.dtype, copy=False)
        return self.compress(z)


@dataclass
class NumberScaler(Stored):
    """Gives standard scores, then ranks for skewed columns, then flags for missing values.

    Without ranks, a model cannot read the low end of a column that spans orders of magnitude.
    Columns that are missing together share a flag. So do all that had no gap in training.
    """

    center: np.ndarray
    scale: np.ndarray  # infinite for a column with nothing to learn from
    ranked: list[int]
    knots: list[np.ndarray]
    ranks: list[np.ndarray]
    flags: np.ndarray  # the flag of each column
    tails: Tails

    @classmethod
    def fit(
        cls,
        moments: Moments,
        is_shared: np.ndarray,
        sample: np.ndarray,
        keys: np.ndarray,
        keep_constant: bool,
    ) -> Self:
        """A column counts as empty unless it `is_shared` by several keys. `keys` are the sample's.

        With `keep_constant`, a column that has not varied yet still passes its values on.
        """
        mean, spread = np.where(is_shared, [moments.mean[0], moments.spread[0]], 0)
        varies = (moments.low[0] < moments.high[0]) & (spread > 0)
        unlearned = np.where(mean == 0, 1, np.abs(mean)) if keep_constant else np.inf
        flags = _shared_flags(moments.count[0], sample)
        scaler = cls(mean, np.where(varies, spread, unlearned), [], [], [], flags, Tails())
        ordered = np.sort(sample.T, axis=1)
        for column in np.flatnonzero(varies).tolist():
            values = ordered[column, : ordered[column].searchsorted(np.nan)]
            if _is_skewed(values, spread[column]):
                shared = between_keys(sample[:, column], keys)
                knots = np.union1d(evenly_spaced(shared), evenly_spaced(np.unique(shared)))
                scaler.ranked.append(column)
                scaler.knots.append(knots)
                scaler.ranks.append((ranks_among(values, knots) - 0.5) * UNIT_VARIANCE)
        return scaler

    @property
    def width(self) -> int:
        return len(self.center) + len(self.ranked) + int(self.flags.max(initial=-1)) + 1

    def transform(self, values: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, which has `width` columns."""
        n_columns = len(self.center)
        if not n_columns:
            return
        step = max(1, CACHE_CELLS // n_columns)
        for start in range(0, len(values), step):
            rows, target = values[start : start + step], out[start : start + step]
            rows = rows.astype(np.promote_types(rows.dtype, out.dtype), copy=False)
            target[:, :n_columns] = self.tails.standardise(rows, self.center, self.scale)
            for j, column in enumerate(self.ranked):
                ranks = np.interp(rows[:, column], self.knots[j], self.ranks[j])
                target[:, n_columns + j] = np.where(np.isfinite(ranks), ranks, 0)
            flags = target[:, n_columns + len(self.ranked) :]
            flags[:] = 0
            if np.isnan(rows.min()):
                gaps, columns = np.isnan(rows).nonzero()
                flags[gaps, self.flags[columns]] = 1


def _shared_flags(counts: np.ndarray, sample: np.ndarray) -> np.ndarray:
    flags: dict[tuple[float, bytes], int] = {}
    patterns = np.packbits(np.isnan(sample), axis=0).T
    keys = zip(counts.tolist(), map(np.ndarray.tobytes, patterns), strict=True)
    return np.array([flags.setdefault(key, len(flags)) for key in keys], dtype=np.int64)


def _is_skewed(ordered: np.ndarray, spread: float) -> bool:
    """Whether a few large values squeeze most others into a sliver of the standard scores."""
    if len(ordered) and _quartile_range(ordered) == 0:  # mostly one value, so the others decide
        ordered = ordered[ordered != ordered[len(ordered) // 2]]
    return len(ordered) > 0 and 0 < _quartile_range(ordered) < _SKEWED_QUARTILE_RANGE * spread


def _quartile_range(ordered: np.ndarray) -> float:
    return float(ordered[3 * len(ordered) // 4]) - float(ordered[len(ordered) // 4])


def evenly_spaced(ordered: np.ndarray) -> np.ndarray:
    """The knots for a curve of ranks, from the least value to the greatest."""
    return ordered[np.linspace(0, len(ordered) - 1, _KNOTS).astype(int)]


def ranks_among(ordered: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The share of the values below each knot. Those equal to it count half."""
    return (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2 / len(ordered)
