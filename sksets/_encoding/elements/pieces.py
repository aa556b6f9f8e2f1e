"""Cutting large sets into the pieces that a network with an output per element reads at once."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._data import Store, expand, starts_of
from sksets._encoding.geometry.geometry import Geometry
from sksets._encoding.geometry.tiles import tiles


class Pieces(NamedTuple):
    """The index from what the networks read at once to the rows of outputs and to the sets.

    With an output per set, each set is one piece, with one row.
    """

    rows: np.ndarray  # piece after piece, as positions among all the sets' outputs
    starts: np.ndarray  # of each piece, among those rows
    sizes: np.ndarray
    n_own: np.ndarray  # the first so many get their output here. The others are only context
    sets: np.ndarray  # of each piece

    @classmethod
    def whole(cls, counts: np.ndarray) -> Self:
        """A piece for each set, given how many outputs it has."""
        sets = np.arange(len(counts))
        return cls(np.arange(counts.sum()), starts_of(counts), counts, counts, sets)

    @classmethod
    def from_parts(cls, sizes: np.ndarray, parts: dict[int, list[tuple[np.ndarray, int]]]) -> Self:
        """Whole sets, except those that have `parts`: places in the set, and how many are own."""
        if not parts:
            return cls.whole(sizes)
        pieces = [
            (start + places, len(places), n_own, j)
            for j, (start, size) in enumerate(zip(starts_of(sizes), sizes, strict=True))
            for places, n_own in parts.get(j, [(np.arange(size), size)])
        ]
        rows, *others = zip(*pieces, strict=True)
        lengths, n_own, sets = map(np.array, others)
        return cls(np.concatenate(rows), starts_of(lengths), lengths, n_own, sets)

    @classmethod
    def tiled(cls, store: Store, geometry: Geometry, dtype: Any) -> Self:
        """A large located set is read in tiles of near elements."""
        assert geometry.tile_size
        parts = {}
        for j in np.flatnonzero(store.sizes > geometry.tile_size).tolist():
            points = geometry.points_of(store.take(slice(j, j + 1))).astype(dtype)
            parts[j] = tiles(points, geometry.tile_size, geometry.n_neighbours)
        return cls.from_parts(store.sizes, parts)

    @classmethod
    def at_random(
        cls, sizes: np.ndarray, limit: int, seed: int, is_needed: np.ndarray | None
    ) -> Self:
        """For training. With elements that are needed, a large set gives one sample around them."""
        rng, starts, parts = np.random.default_rng(seed), starts_of(sizes), {}
        for j in np.flatnonzero(sizes > limit).tolist():
            order = rng.permutation(sizes[j])
            cut = np.array_split(order, math.ceil(sizes[j] / limit))
            if is_needed is not None:
                needed_first = order[np.argsort(~is_needed[starts[j] + order], kind="stable")]
                cut = [np.sort(needed_first[: max(limit, 2)])]
            parts[j] = [(places, len(places)) for places in cut]
        return cls.from_parts(sizes, parts)

    def outputs(self, pieces: np.ndarray) -> np.ndarray:
        """The rows of outputs that these pieces give."""
        return self.rows[expand(self.starts[pieces], self.n_own[pieces])]
