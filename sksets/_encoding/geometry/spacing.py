"""How closely the points of a set lie: the scale of all distances, and a check of later sets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sksets._data import BATCH, refuse_or_warn
from sksets._encoding.geometry.neighbours import Neighbours
from sksets._stored import Stored

# A gap is the distance to this neighbour. A nearer one may be the same point, measured again.
_GAP_NEIGHBOUR, _SEARCHED = 4, 16
_REPEAT_DISTANCE = 1e-3  # usual gaps, under which two points are one
_FEW_REPEATS, _MANY_REPEATS = 0.05, 0.3  # shares of the points. Each of them twice gives a half
_MIN_REPEATS = 5  # fewer are no pattern
_REPEATS_TO_REFUSE = 50  # fewer are a request, which may be odd
_OTHER_UNIT = 1.5  # times the usual gap. A mile is 1.6 km


@dataclass
class Spacing(Stored):
    """What fit saw. The points come set after set, in a frame's units."""

    repeated_share: float  # of the points
    # The least and the most: of the sets' usual gaps, and of the sizes of the sets that had gaps.
    gaps: list[float]
    sizes: list[int]

    @classmethod
    def fit(cls, points: np.ndarray, sizes: np.ndarray) -> Self:
        gaps = _gaps(points, sizes)
        repeated_share = float(are_repeats(points, sizes, _usual(gaps)).sum() / max(len(points), 1))
        by_set = _by_set(gaps, sizes)
        if len(by_set) < BATCH:  # too few to tell what is usual
            return cls(repeated_share, [0.0, np.inf], [0, 0])
        # They are rounded outwards, as the extremes are those of single sets.
        least, most = np.floor(10 * by_set.min()) / 10, np.ceil(10 * by_set.max()) / 10
        gap_range = [min(float(least), 1 / _OTHER_UNIT), max(float(most), _OTHER_UNIT)]
        seen = sizes[by_set.index]
        return cls(repeated_share, gap_range, [int(seen.min()), int(seen.max())])

    def having_seen(self, points: np.ndarray, sizes: np.ndarray) -> Self:
        """After training has continued on these sets."""
        new, gaps = self.fit(points, sizes), self.gaps
        if any(new.sizes):
            gaps = [min(gaps[0], new.gaps[0]), max(gaps[1], new.gaps[1])]
        return type(self)(max(self.repeated_share, new.repeated_share), gaps, self.sizes)

    def check(self, points: np.ndarray, sizes: np.ndarray, argument: str) -> None:
        """`argument` is what the user passed the sets as."""
        gaps = _gaps(points, sizes)
        if self.repeated_share <= _FEW_REPEATS:
            self._check_repeats(are_repeats(points, sizes, _usual(gaps)), argument)
        by_set = _by_set(gaps, sizes)
        # A set of another size may well be more crowded, or less.
        by_set = by_set[pd.Series(sizes).between(*self.sizes)[by_set.index]]
        if len(by_set) and not self.gaps[0] <= by_set.median() <= self.gaps[1]:
            message = (
                f"The points of {argument} lie {by_set.median():.3g} times as far apart as in fit. "
                "Give the coordinates in the unit of fit, or fit again on sets like these."
            )
            refuse_or_warn("changed_values", message, len(by_set) >= BATCH)

    def _check_repeats(self, is_repeat: np.ndarray, argument: str) -> None:
        """A point's copy would be its nearest neighbour, which a model of distances leans on."""
        if is_repeat.sum() >= max(_MIN_REPEATS, _MANY_REPEATS * len(is_repeat)):
            message = (
                f"{is_repeat.mean():.0%} of the points of {argument} repeat another point of their "
                f"set, against {self.repeated_share:.0%} in fit. That changes what lies near each "
                "point. Drop the duplicates, or fit again on sets like these."
            )
            refuse_or_warn("changed_rows", message, is_repeat.sum() >= _REPEATS_TO_REFUSE)


def usual_gap(points: np.ndarray, sizes: np.ndarray) -> float:
    return _usual(_gaps(points, sizes))


def _usual(gaps: np.ndarray) -> float:
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def _gaps(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """In a small set, to the last neighbour. Copies of a point do not count. Zero is for none."""
    distances = Neighbours.find(points, sizes, _SEARCHED).distances
    is_other = np.isfinite(distances) & (distances > 0)
    return np.where(is_other & (is_other.cumsum(1) <= _GAP_NEIGHBOUR), distances, 0).max(1)


def _by_set(gaps: np.ndarray, sizes: np.ndarray) -> pd.Series:
    """The usual gap of each set that has any."""
    owners = np.arange(len(sizes)).repeat(sizes)
    return pd.Series(gaps[gaps > 0]).groupby(owners[gaps > 0]).median()


def are_repeats(points: np.ndarray, sizes: np.ndarray, gap: float) -> np.ndarray:
    """For each point, whether an earlier one of its set lies there too, given the usual gap."""
    cells = pd.DataFrame((points / (_REPEAT_DISTANCE * gap)).round())
    is_repeat = cells.assign(set=np.arange(len(sizes)).repeat(sizes)).duplicated()
    return is_repeat.to_numpy() & cells[0].notna().to_numpy()
