"""Statistics of any distribution to one scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._encoding.scaling import UNIT_VARIANCE, Tails, evenly_spaced, ranks_among
from sksets._encoding.sharing import between_keys
from sksets._stored import Stored

_MIN_SPREAD = 1e-4  # of a statistic of standard scores, under which it is rounding
_MIN_RANK_SPREAD = 0.02  # below this, nearly all the sets have one value
_SCORE_GAIN = 1.5  # gives the logarithm of a normal column's scores about unit variance


@dataclass
class StatisticScaler(Stored):
    """Gives standard scores with soft tails, and drops the statistics that hardly vary.

    Statistics in the user's units have any distribution, and gaps. Those get their ranks too, and
    the result is the mean of both, since ranks alone lose how far out a value lies.
    """

    kept: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    gain: np.ndarray  # of the scores
    tails: Tails
    knots: np.ndarray | None = None  # (n_kept, n_knots), ascending
    ranks: np.ndarray | None = None  # at the knots, with unit variance if no values are tied

    @classmethod
    def fit(cls, sample: np.ndarray) -> Self:
        """For statistics of standard scores, where zero stands in for a gap."""
        sample = np.nan_to_num(sample)
        spread = sample.std(0)
        kept = np.flatnonzero(spread > _MIN_SPREAD)
        return cls(kept, sample.mean(0)[kept], spread[kept], np.ones(len(kept)), Tails())

    @classmethod
    def fit_with_ranks(cls, sample: np.ndarray, keys: np.ndarray, keep_constant: bool) -> Self:
        """`keys` has each set's. A statistic that only one key has counts as having no values.

        A statistic that ranks the sets as an earlier one does is dropped too.
        """
        found, seen = [], set()
        for position, values in enumerate(_rounded(sample).T):
            holders = keys[~np.isnan(values)]
            is_shared = (holders != holders[:1]).any()
            ordered = np.sort(values[~np.isnan(values)]) if is_shared else np.zeros(1)
            knots = evenly_spaced(ordered)
            at_knots = ranks_among(ordered, knots)
            ranks = np.interp(ordered, knots, at_knots)
            ranking = np.interp(values, knots, at_knots).astype(np.float32).tobytes()
            if ranks.std() > _MIN_RANK_SPREAD and (keep_constant or ranking not in seen):
                center, scale = ordered.mean(), ordered.std()
                scores = np.sign(ordered - center) * np.log1p(np.abs(ordered - center) / scale)
                # A rare value has a large score, and should not outweigh the other statistics.
                gain = min(_SCORE_GAIN, 2 * UNIT_VARIANCE * ranks.std() / scores.std())
            elif keep_constant:
                center, gain = ordered.mean(), _SCORE_GAIN
                scale = max(abs(center), ordered.std()) or 1
            else:
                continue
            seen.add(ranking)
            # Those knots are values of single sets, so others are stored.
            knots = evenly_spaced(between_keys(values, keys))
            at_knots = ranks_among(ordered, knots)
            at_knots = (at_knots - np.interp(ordered, knots, at_knots).mean()) * UNIT_VARIANCE
            found.append((position, center, scale, gain, knots, at_knots))
        if not found:
            return cls.fit(sample[:, :0])
        kept, center, scale, gain, knots, ranks = map(np.array, zip(*found, strict=True))
        return cls(kept, center, scale, gain, Tails(linear_range=0.0), knots, ranks)

    def transform(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scaled statistics, and their ranks alone, or else the same again."""
        values = raw.take(self.kept, axis=1)
        values = np.nan_to_num(values, copy=False) if self.knots is None else _rounded(values)
        scores = self.tails.standardise(values, self.center, self.scale) * self.gain
        if self.knots is None or self.ranks is None:
            return scores, scores
        ranks = np.where(np.isnan(values), 0, _interpolate(values, self.knots, self.ranks))
        return (ranks + scores) / 2, ranks


def _interpolate(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`np.interp` for all the columns at once, which one request needs to be quick.

    Each value's knot is found by a bisection, one bit of its position at a time.
    """
    n_columns, n_knots = knots.shape
    knots, heights = knots.ravel(), heights.ravel()
    below = np.tile(np.arange(n_columns) * n_knots, (len(values), 1))
    last = below + (n_knots - 1)
    for bit in reversed(range(n_knots.bit_length() - 1)):
        below += (knots[below + 2**bit] <= values) << bit
    above = np.minimum(below + 1, last)
    low, width = knots[below], knots[above] - knots[below]
    share = np.clip((values - low) / np.where(width > 0, width, np.inf), 0, 1)
    return heights[below] + share * (heights[above] - heights[below])


def _rounded(values: np.ndarray) -> np.ndarray:
    """To single precision, or ranks would magnify rounding errors. Infinity becomes missing."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32).astype(np.float64)
    values[np.isinf(values)] = np.nan
    return values
