"""The one comparison behind every sign of drift: a share now, against the shares that fit saw.

A *measure* is something read from the sets, such as a column or their sizes. A *region* is a part
of its values, such as those under the median or the missing ones. Arrays are (regions, measures).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sksets._stored import Stored

_MARGIN = 2.0  # standard errors, by which a period's share may be chance
_REPORTED_MARGIN = 2.5  # likewise in a report, which shows the largest of many shares' changes
_MIN_ODDS_RATIO = 8.0  # of a gross change
_MIN_SURPRISE = 12.0  # the chance of a gross change is under about exp(-12)
_LEAST_EXPECTED = 0.02  # nothing counts as rarer than this


class Shares(NamedTuple):
    """Of some sets. `most` exceeds `least` where the passing of time leaves a share in doubt."""

    least: np.ndarray
    most: np.ndarray
    evidence: np.ndarray  # how many independent draws each share rests on


class Change(NamedTuple):
    """The largest gross change among the shares of one measure."""

    measure: int
    region: int
    is_fall: bool
    share: float
    expected: float  # the nearer end of the band


@dataclass
class Band(Stored):
    """From the lowest to the highest share in any period of training, so seasons lie inside."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def at(cls, shares: np.ndarray) -> Self:
        return cls(shares.astype(np.float32), shares.astype(np.float32))

    def widen(self, period: Shares) -> None:
        """To hold one more period, as far as that differs beyond chance."""
        margin = self.margin(period)
        self.low = np.fmin(self.low, period.most + margin).astype(np.float32)
        self.high = np.fmax(self.high, period.least - margin).astype(np.float32)

    def margin(self, now: Shares) -> np.ndarray:
        between = (now.least + np.clip(now.least, self.low, self.high)) / 2
        return _MARGIN * np.sqrt(np.abs(between * (1 - between)) / np.maximum(now.evidence, 1))

    def distances(self, now: Shares) -> np.ndarray:
        """How far each share lies outside the band, beyond chance."""
        rises = least_share(now.least, now.evidence) - self.high
        falls = least_share(1 - now.most, now.evidence) - (1 - self.low)
        return np.fmax(np.fmax(rises, falls), 0)

    def changes(self, now: Shares, where: Any, min_rise: Any, min_fall: Any) -> Iterator[Change]:
        """Among the shares at the index `where`."""
        evidence = now.evidence[where]
        rises = gross_rises(now.least[where], self.high[where], evidence, min_rise)
        falls = gross_rises(1 - now.most[where], 1 - self.low[where], evidence, min_fall)
        sizes = np.zeros(self.low.shape)
        sizes[where] = rises - falls
        for j in np.flatnonzero(sizes.any(0)).tolist():
            region = int(np.abs(sizes[:, j]).argmax())
            is_fall = sizes[region, j] < 0
            share, expected = (now.most, self.low) if is_fall else (now.least, self.high)
            yield Change(j, region, is_fall, share[region, j], expected[region, j])


def gross_rises(
    shares: np.ndarray, expected: np.ndarray, evidence: np.ndarray, min_rise: ArrayLike
) -> np.ndarray:
    """Each rise that is large in size and in odds, and by Chernoff's bound no chance. Else zero."""
    rises = shares - expected
    is_gross = rises >= min_rise
    if is_gross.any():
        # The surprise is the relative entropy of the two shares. Times the number of independent
        # draws, it bounds the logarithm of the chance of so large a share.
        now = shares.astype(float).clip(1e-9, 1 - 1e-9)
        before = expected.astype(float).clip(_LEAST_EXPECTED, 1 - 1e-9)
        is_gross &= now * (1 - before) >= _MIN_ODDS_RATIO * before * (1 - now)
        surprise = now * np.log(now / before) + (1 - now) * np.log((1 - now) / (1 - before))
        is_gross &= evidence * surprise > _MIN_SURPRISE
    return np.where(is_gross, rises, 0)


def least_share(shares: Any, evidence: Any) -> Any:
    """The least true share that may give this one by chance: the low end of Wilson's interval.

    Unlike a standard error, it leaves room for chance where all of a few draws agree.
    """
    weight = _REPORTED_MARGIN**2 / np.maximum(evidence, 1)
    margin = np.sqrt(weight * np.abs(shares * (1 - shares)) + weight**2 / 4)
    return (shares + weight / 2 - margin) / (1 + weight)
