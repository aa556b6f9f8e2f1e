"""The two kinds of measure, numbers and levels, and the regions into which each is cut."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sksets._data.checks.warning import ENOUGH
from sksets._data.drift.bands import Band, Shares
from sksets._data.shared_values import is_lone
from sksets._data.store.categories import commonest_first
from sksets._stored import Stored

# The last regions of a measure. Before them come the values under each edge, or the listed levels.
OUTSIDE, SMALL, MISSING = -3, -2, -1
NEW = -2

_QUANTILES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
MAGNITUDES = slice(4, 11, 3)  # of those, the 20%, the 50% and the 80%, which tell a measure's unit
LOWEST_TENTH, HIGHEST_TWENTIETH = _QUANTILES.index(0.1), _QUANTILES.index(0.95)
_FINER = 4  # a bound is rounded by this part of its distance, and so moves by a sixteenth at most
_TAIL = 0.01  # of the values at each end, which do not count towards a column's usual width
_SMALL = 0.25  # of the upper quartile of a column's absolute values
_MIN_DISTINCT = 50  # values, so that a year, a month or a flag may well be small in all later sets
_MAX_KNOWN = 1000  # levels of a column
_MAX_LISTED = 16  # the commonest of those, which are a region each


@dataclass
class Numbers(Stored):
    """Several measures side by side. Each array has a column for each, and is `rounded`."""

    ranges: np.ndarray  # the least and the most, or NaN
    far: np.ndarray  # beyond these two, a value is far from all that were seen
    edges: np.ndarray  # quantiles, if any were stored
    medians: np.ndarray
    small: np.ndarray  # the bound under which an absolute value is small, or 0
    band: Band

    @classmethod
    def fit(cls, values: np.ndarray, groups: np.ndarray) -> Self:
        """`values` are (n_draws, n_measures), and `groups` numbers the source of each draw.

        A value is far if it is out of range, and also a whole usual width beyond the usual values.
        """
        values = np.asfortranarray(values)  # in which a pass over each measure is the faster
        ordered = np.sort(values.T.astype(np.float64), axis=1)  # NaN goes last
        # Rounding leaves a constant as it is, which tells nothing only if several groups have it.
        ordered[~_is_shared(values == values, groups)] = np.nan
        least, low, high, most = _quantiles(ordered, (0, _TAIL, 1 - _TAIL, 1))
        with np.errstate(over="ignore"):
            width = np.where(high > low, high - low, most - least)
            far = _rounded_outwards(np.stack([low - width, high + width]), width / _FINER)
        edges = _rounded_quantiles(_quantiles(ordered, _QUANTILES), values, groups)
        is_varied = (ordered[:, 1:] > ordered[:, :-1]).sum(1) >= _MIN_DISTINCT
        (upper_quartile,) = _quantiles(np.sort(np.abs(ordered), axis=1), (0.75,))
        small = np.where(is_varied, _SMALL * rounded(upper_quartile, upper_quartile / _FINER), 0)

        medians, ranges = edges[_QUANTILES.index(0.5)].copy(), np.full(far.shape, np.nan)
        numbers = cls(ranges, far, edges, medians, small, Band.at(np.zeros(0)))
        numbers.reach(values)
        least, most = numbers.ranges
        # Where many have the least value, as a zero, an edge just above it gives their share.
        with np.errstate(over="ignore"):
            edges[1] = np.where(edges[1] == edges[0], np.nextafter(edges[1], np.inf), edges[1])
            numbers.edges = np.vstack([least, edges[1:-1], most, np.nextafter(most, np.inf)])
        n_groups = len(pd.unique(groups))
        numbers.band = Band.at(numbers.shares(values, n_groups).least)
        numbers.band.high[OUTSIDE] = 2 / (n_groups + 1)  # how often one more group sets a record
        return numbers

    @property
    def varies(self) -> np.ndarray:
        """For each measure, whether fit saw more than one value."""
        return self.ranges[0] < self.ranges[1]

    def shares(
        self, values: np.ndarray, n_groups: int, wound_back: np.ndarray | None = None
    ) -> Shares:
        """`wound_back` holds what the values may have been when training ended."""
        n_present = (values == values).sum(0)
        least = self._counts(values, n_present)
        most = least.copy()
        if wound_back is not None:
            most[:OUTSIDE] = self._counts(wound_back, n_present)[:OUTSIDE]
        draws = np.tile(n_present, (len(least), 1))
        draws[MISSING] = len(values)
        with np.errstate(invalid="ignore"):  # a share of no values is NaN
            return Shares(least / draws, most / draws, np.minimum(draws, n_groups))

    def reach(self, values: np.ndarray) -> None:
        """Take these values into the range. The farther out an end is, the more it is rounded."""
        values = np.asfortranarray(values)
        ends = np.stack([np.fmin.reduce(values), np.fmax.reduce(values)]).astype(np.float64)
        with np.errstate(over="ignore"):
            least, most = _rounded_outwards(ends, abs(ends - np.nan_to_num(self.medians)) / _FINER)
        least, most = np.fmin(self.ranges[0], least), np.fmax(self.ranges[1], most)
        self.ranges = np.stack([least, most])
        self.far = np.stack([np.minimum(self.far[0], least), np.maximum(self.far[1], most)])

    def _counts(self, values: np.ndarray, n_present: np.ndarray) -> np.ndarray:
        by_measure = np.ascontiguousarray(values.T, np.float64)  # which is the faster to count
        # A few edges at a time, as the flags for them all would outweigh the values.
        stretches = np.array_split(self.edges[..., None], 4)
        counts = [
            *((by_measure < edges).sum(2, dtype=np.int32) for edges in stretches),
            outside(by_measure, self.ranges[..., None]).sum(1),
            (np.abs(by_measure) < self.small[:, None]).sum(1),
            len(values) - n_present,
        ]
        return np.vstack(counts)


class Draws(NamedTuple):
    """Some values of a category, or words of a text."""

    codes: np.ndarray  # into the levels. Missing is -1
    levels: np.ndarray
    groups: np.ndarray  # where each comes from


@dataclass
class Levels(Stored):
    known: list[str]  # those that several groups have, the commonest first
    of_words: bool
    band: Band  # of one measure

    @classmethod
    def fit(cls, draws: Draws, vocabulary: Draws | None = None) -> Self:
        """The draws from a text come with a `vocabulary`: all the words of its cells."""
        known = _recurring(draws if vocabulary is None else vocabulary)
        n_regions = min(len(known), _MAX_LISTED) + 2
        levels = cls(known, vocabulary is not None, Band.at(np.zeros((n_regions, 1))))
        levels.band = Band.at(levels.shares(draws).least)
        return levels

    @cached_property
    def places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.known)}

    def shares(self, draws: Draws) -> Shares:
        is_present = draws.codes >= 0
        inverse, used = pd.factorize(draws.codes[is_present])
        places = np.array([self.places.get(level, -1) for level in draws.levels[used]], int)
        n_listed = len(self.band.low) - 2
        # The new levels, then each listed one, then any others.
        counts = np.bincount(places[inverse] + 1, minlength=n_listed + 1)
        of_present = np.roll(counts[: n_listed + 1], -1) / (len(inverse) or np.nan)
        shares = np.append(of_present, 1 - len(inverse) / (len(is_present) or np.nan))[:, None]

        groups = draws.groups[is_present]
        evidence = np.full(shares.shape, len(pd.unique(groups)))
        evidence[NEW] = len(pd.unique(groups * len(used) + inverse))  # a repeat is no more evidence
        evidence[MISSING] = len(pd.unique(draws.groups))
        return Shares(shares, shares, evidence)


def outside(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return (values < bounds[0]) | (values > bounds[1])


def magnitudes(values: np.ndarray) -> np.ndarray:
    """A small, a middling and a large absolute value of each measure, or NaN for too few.

    Zero is the same in any unit, and so does not count.
    """
    ordered = np.sort(np.where(values == 0, np.nan, np.abs(values.astype(np.float64))).T, axis=1)
    ordered[(ordered == ordered).sum(1) < ENOUGH] = np.nan
    return _quantiles(ordered, _QUANTILES[MAGNITUDES])


def rounded(values: Any, gaps: Any, how: Callable[[Any], Any] = np.round) -> np.ndarray:
    """To a power of two that is a quarter to an eighth of each gap. Without a gap, a value stays.

    A stored model must not hold the exact value of a row or a set. Rounding by the gap to other
    values, and not by the value's size, also suits a column with a large offset, such as a date.
    """
    with np.errstate(all="ignore"):
        steps = 2 ** np.floor(np.log2(gaps / 4))
        found = how(values / steps) * steps
    return np.where(np.isfinite(found), found, values)


def _rounded_outwards(ends: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """`ends` are the lower and the upper bound of each measure."""
    signs = np.array([[-1], [1]])
    return signs * rounded(signs * ends, gaps, np.ceil) + 0.0  # which turns -0.0 into 0.0


def _rounded_quantiles(exact: np.ndarray, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each by its gap to the nearest that differs, so that they stay apart in a skewed column.

    A value that fills several quantiles and that several groups have is nobody's own, and stays.
    """
    found = np.empty_like(exact)
    for j, own in enumerate(exact):
        with np.errstate(over="ignore"):
            gaps = np.fmin.reduce(np.where(exact == own, np.nan, np.abs(exact - own)))
        is_common = ((exact == own).sum(0) > 1) & _is_shared(values == own, groups)
        found[j] = np.where(is_common, own, rounded(own, gaps))
    return found


def _is_shared(flags: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each column of flags, whether more than one group has any."""
    return (flags.T & (groups != groups[flags.argmax(0), None])).any(1)


def _quantiles(ordered: np.ndarray, quantiles: Any) -> np.ndarray:
    """`ordered` has a row of ascending values for each measure, with its NaNs at the end."""
    last = np.maximum((ordered == ordered).sum(1) - 1, 0)
    places = np.outer(quantiles, last).round().astype(int)
    return ordered[np.arange(len(ordered)), places]


def _recurring(draws: Draws) -> list[str]:
    """A level that only one group has would have been new, had that group come later."""
    codes = draws.codes[(draws.codes >= 0) & ~is_lone(draws.codes, draws.groups)]
    counts = np.bincount(codes, minlength=len(draws.levels))
    return commonest_first(draws.levels, counts)[:_MAX_KNOWN].tolist()
