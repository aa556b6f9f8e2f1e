"""A fine description of what lies near each point, which no turn or mirroring changes.

Each neighbour has a few *channels*, made from its traits. Over the neighbours, the channels are
summed by distance. Over the pairs of neighbours, their products are summed by both distances and by
the angle between them. Those sums are thousands, and their leading principal components are kept.
All weights are smooth, so a point that moves a little changes the description a little.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sksets._data import spaced
from sksets._encoding.geometry.neighbours import Neighbours
from sksets._stored import Stored

_MAX_CHANNELS = 8  # the sums over pairs grow with their square
_SAMPLED_POINTS = 4096  # that the components are learned from
_CHUNK = 256  # points, whose pairs of neighbours stay in the cache
_NEGLIGIBLE = 1e-4  # of the first component's spread, or of one neighbour. Less may be rounding
_WHITENING = 0.5  # a power. Without it the first components drown the rest, and at 1 noise does


@dataclass
class Surroundings(Stored):
    """Distances are in a frame's units."""

    mix: np.ndarray  # (n_traits, n_channels)
    center: np.ndarray  # of the sums
    components: np.ndarray  # (n_sums, width)
    softening: float = 0.2  # nearer neighbours are all alike, and have no direction
    reach: float = 3.0  # of the sums by distance
    n_distances: int = 16
    pair_reach: float = 2.0  # of those over pairs
    n_pair_distances: int = 4
    n_angles: int = 4  # cosines of multiples of the angle, from zero times

    @classmethod
    def fit(
        cls, points: np.ndarray, neighbours: Neighbours, traits: np.ndarray, max_width: int
    ) -> Self:
        """The traits should be scaled by how much they matter."""
        mix = _leading_axes(traits, _MAX_CHANNELS)[1]
        found = cls(mix, np.zeros(0), np.zeros((0, 0)))
        rows = spaced(len(points), _SAMPLED_POINTS)
        chunks = zip(*found._sums(points, neighbours, traits, rows, np.float32), strict=True)
        parts = [np.vstack(own) for own in chunks]

        # Distances and angles get equal weight.
        spreads = [max(float(np.sqrt(own.var(0).sum())), _NEGLIGIBLE) for own in parts]
        scales = 1 / np.repeat(spreads, [own.shape[1] for own in parts]).astype(np.float32)
        sums = np.hstack(parts)
        found.center = sums.mean(0, dtype=np.float64).astype(np.float32)
        strengths, axes = _leading_axes((sums - found.center) * scales, max_width)
        gains = (strengths / strengths.max(initial=0)) ** (1 - _WHITENING) / strengths
        found.components = (scales[:, None] * axes * gains).astype(np.float32)
        return found

    @property
    def width(self) -> int:
        return self.components.shape[1]

    def describe(
        self, points: np.ndarray, neighbours: Neighbours, traits: np.ndarray, dtype: Any
    ) -> np.ndarray:
        """(n_points, width). The first column has unit variance, and each next one less."""
        chunks = self._sums(points, neighbours, traits, np.arange(len(points)), dtype)
        components = self.components.astype(dtype)
        parts = [(np.hstack(sums) - self.center) @ components for sums in chunks]
        return np.vstack([components[:0], *parts])

    def _sums(
        self,
        points: np.ndarray,
        neighbours: Neighbours,
        traits: np.ndarray,
        rows: np.ndarray,
        dtype: Any,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For these points, a chunk at a time: the sums by distance, and those over pairs."""
        channels, fading = (traits @ self.mix).astype(dtype), neighbours.fading
        for start in range(0, len(rows), _CHUNK):
            own = rows[start : start + _CHUNK]
            # Small sets have fewer neighbours, which saves work.
            used = slice((neighbours.distances[own] < self.reach).sum(1).max())
            others, weights = neighbours.rows[own, used], fading[own, used].astype(dtype)
            distances = neighbours.distances[own, used].clip(max=self.reach).astype(dtype)
            weighted = channels[others] * weights[..., None]
            by_distance = weighted.transpose(0, 2, 1) @ self._bumps(
                distances, self.reach, self.n_distances
            )
            offsets = np.nan_to_num(points[others] - points[own, None]).astype(dtype)
            yield by_distance.reshape(len(own), -1), self._over_pairs(offsets, distances, weighted)

    def _over_pairs(
        self, offsets: np.ndarray, distances: np.ndarray, channels: np.ndarray
    ) -> np.ndarray:
        """Each argument starts with the axes (n_points, n_neighbours)."""
        n_points, count, n_channels = channels.shape
        bumps = self._bumps(distances, self.pair_reach, self.n_pair_distances)
        weights = channels[..., None] * bumps[:, :, None]
        weights = weights.reshape(n_points, count, n_channels * self.n_pair_distances)
        lengths = np.sqrt(np.square(offsets).sum(2, keepdims=True) + (self.softening / 4) ** 2)
        directions = offsets / lengths
        cosines = directions @ directions.transpose(0, 2, 1)

        # Chebyshev's recursion gives the cosine of each multiple. No neighbour pairs with itself.
        multiples = [np.broadcast_to(1 - np.eye(count, dtype=cosines.dtype), cosines.shape)]
        multiples.append(cosines * multiples[0])
        while len(multiples) < self.n_angles:
            multiples.append(2 * cosines * multiples[-1] - multiples[-2])
        first, second = np.triu_indices(weights.shape[2])  # as the sums are symmetric
        sums = (weights.transpose(0, 2, 1) @ (own @ weights) for own in multiples)
        return np.hstack([own[:, first, second] for own in sums])

    def _bumps(self, distances: np.ndarray, reach: float, count: int) -> np.ndarray:
        """Gaussians along one more axis, evenly spaced in the logarithm of the distance.

        They fall with its square, as there are more neighbours farther out, and end at `reach`.
        """
        squares = np.square(distances) + self.softening**2
        lowest, highest = np.log([2 * self.softening**2, reach**2]).tolist()
        places = (np.log(squares) - lowest) * ((count - 1) / (highest - lowest))
        heights = np.square(np.maximum(1 - np.square(distances / reach), 0)) / squares
        gaps = places[..., None] - np.arange(count, dtype=distances.dtype)
        # The limit keeps clear of subnormal numbers, which are very slow.
        return np.exp(np.square(gaps).clip(max=40) / -2) * heights[..., None]


def _leading_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' root mean squares along their first principal axes, and those axes as columns."""
    from sklearn.utils.extmath import randomized_svd  # slow to import, and only a fit needs it

    _, values, axes = randomized_svd(rows, min(count, *rows.shape), n_iter=2, random_state=0)
    strengths = values / len(rows) ** 0.5
    is_kept = strengths > _NEGLIGIBLE * max(strengths[0], 1)
    return strengths[is_kept], axes[is_kept].T
