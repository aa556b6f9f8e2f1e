"""Statistics of any distribution to one scale."""

from dataclasses import dataclass
from functools import cached_property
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
    def fit_with_ranks(
        cls, sample: np.ndarray, all_keys: list[np.ndarray], keep_constant: bool
    ) -> Self:
        """`all_keys` has, for each statistic, the key of each set.

        A statistic that only one key has counts as having no values. One that ranks the sets as an
        earlier one does is dropped too.
        """
        found, seen = [], set()
        for position, (values, keys) in enumerate(zip(_rounded(sample).T, all_keys, strict=True)):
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
        ranks = np.where(np.isnan(values), 0, self._curves.at(values))
        return (ranks + scores) / 2, ranks

    @cached_property
    def _curves(self) -> "_Curves":
        assert self.knots is not None and self.ranks is not None
        return _Curves(self.knots, self.ranks)


class _Curves:
    """`np.interp` for all the columns at once, on values that single precision holds exactly."""

    def __init__(self, knots: np.ndarray, heights: np.ndarray):
        self.knots, self.heights = knots, heights
        widths, rises = (np.diff(own, append=own[:, -1:]) for own in (knots, heights))
        self.slopes = rises / np.where(widths > 0, widths, np.inf)
        # Rounded up, the knots compare with such values as they did before, and twice as fast.
        single = knots.astype(np.float32)
        single = np.where(single < knots, np.nextafter(single, np.inf), single)
        self.steps = np.ascontiguousarray(single.T[1:, None])

    def at(self, values: np.ndarray) -> np.ndarray:
        # Comparing with every knot takes no branch, and so beats a bisection.
        n_passed = (values.astype(np.float32) >= self.steps).view(np.uint8).sum(0, np.uint8)
        below = n_passed + np.arange(0, self.knots.size, self.knots.shape[1])
        beyond = np.maximum(values - self.knots.take(below), 0)
        return self.heights.take(below) + beyond * self.slopes.take(below)


def _rounded(values: np.ndarray) -> np.ndarray:
    """To single precision, or ranks would magnify rounding errors. Infinity becomes missing."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32).astype(np.float64)
    values[np.isinf(values)] = np.nan
    return values
