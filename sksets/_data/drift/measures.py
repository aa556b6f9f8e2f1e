"""The two kinds of measure, numbers and levels, and the regions into which each is cut."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sksets._data.drift.bands import Band, Shares
from sksets._data.store.categories import commonest_first
from sksets._stored import Stored

# The last regions of a measure. Before them come the values under each edge, or the listed levels.
OUTSIDE, SMALL, MISSING = -3, -2, -1
NEW = -2

_QUANTILES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
_TAIL = 0.01  # of the values at each end, which do not count towards a column's usual width
_SMALL = 0.25  # of the upper quartile of a column's absolute values
_MIN_DISTINCT = 50  # values, so that a year, a month or a flag may well be small in all later sets
_MAX_KNOWN = 1000  # levels of a column
_MAX_LISTED = 16  # the commonest of those, which are a region each


@dataclass
class Numbers(Stored):
    """Several measures side by side. Each array has a column for each."""

    ranges: np.ndarray  # the least and the most, or NaN
    far: np.ndarray  # beyond these two, a value is far from all that were seen
    edges: np.ndarray  # quantiles, if any were stored
    medians: np.ndarray
    small: np.ndarray  # the bound under which an absolute value is small, or 0
    band: Band

    @classmethod
    def fit(cls, values: np.ndarray, n_groups: int) -> Self:
        """`values` are (n_draws, n_measures), and come from `n_groups` independent sources.

        A value is far if it is out of range, and also a whole usual width beyond the usual values.
        """
        ordered = np.sort(values.T.astype(np.float64), axis=1)  # NaN goes last
        edges = _quantiles(ordered, _QUANTILES)
        least, most = edges[0], edges[-1]
        low, median, high = _quantiles(ordered, (_TAIL, 0.5, 1 - _TAIL))
        with np.errstate(over="ignore"):
            width = np.where(high > low, high - low, most - least)
            far = np.stack([np.minimum(least, low - width), np.maximum(most, high + width)])
            edges = np.vstack([edges, np.nextafter(most, np.inf)])
        is_varied = (ordered[:, 1:] > ordered[:, :-1]).sum(1) >= _MIN_DISTINCT
        (upper_quartile,) = _quantiles(np.sort(np.abs(ordered), axis=1), (0.75,))
        small = np.where(is_varied, _SMALL * upper_quartile, 0)

        numbers = cls(np.stack([least, most]), far, edges, median, small, Band.at(np.zeros(0)))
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
        """Take these values into the range."""
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
        self.ranges, self.far = (
            np.stack([np.fmin(low, least), np.fmax(high, most)])
            for low, high in (self.ranges, self.far)
        )

    def _counts(self, values: np.ndarray, n_present: np.ndarray) -> np.ndarray:
        by_measure = np.ascontiguousarray(values.T, np.float64)  # which is the faster to count
        counts = [
            *((by_measure < edge[:, None]).sum(1, dtype=np.int32) for edge in self.edges),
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
        used, inverse = np.unique(draws.codes[is_present], return_inverse=True)
        places = np.array([self.places.get(level, -1) for level in draws.levels[used]], int)
        n_listed = len(self.band.low) - 2
        # The new levels, then each listed one, then any others.
        counts = np.bincount(places[inverse] + 1, minlength=n_listed + 1)
        of_present = np.roll(counts[: n_listed + 1], -1) / (len(inverse) or np.nan)
        shares = np.append(of_present, 1 - len(inverse) / (len(is_present) or np.nan))[:, None]

        groups = draws.groups[is_present]
        evidence = np.full(shares.shape, len(np.unique(groups)))
        evidence[NEW] = len(np.unique(groups * len(used) + inverse))  # a repeat is no more evidence
        evidence[MISSING] = len(np.unique(draws.groups))
        return Shares(shares, shares, evidence)


def outside(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return (values < bounds[0]) | (values > bounds[1])


def _quantiles(ordered: np.ndarray, quantiles: tuple[float, ...]) -> np.ndarray:
    """`ordered` has a row of ascending values for each measure, with its NaNs at the end."""
    last = np.maximum((ordered == ordered).sum(1) - 1, 0)
    places = np.outer(quantiles, last).round().astype(int)
    return ordered[np.arange(len(ordered)), places]


def _recurring(draws: Draws) -> list[str]:
    """A level that only one group has would have been new, had that group come later."""
    by_code = pd.Series(draws.groups).groupby(draws.codes).agg(["size", "nunique"])
    counts = by_code["size"][(by_code["nunique"] > 1) & (by_code.index >= 0)]
    return commonest_first(draws.levels[counts.index], counts.to_numpy())[:_MAX_KNOWN].tolist()
