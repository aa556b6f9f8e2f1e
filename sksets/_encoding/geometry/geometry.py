"""The columns that each element gets from its set's shape, in models of sets and of elements.

Sets are *located* once, while they are whole: they get one more column, a vector with all that is
known of each element's place. From then on they are ordinary sets, whose rows may be sampled, cut
into pieces or mixed by an explanation.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Field, Store
from sksets._encoding.geometry.frame import SAMPLED_POINTS, Frame
from sksets._encoding.geometry.neighbours import Neighbours
from sksets._encoding.geometry.surroundings import Surroundings
from sksets._encoding.kinds.categories import level_flags
from sksets._encoding.statistics.plan import commonest_levels
from sksets._encoding.statistics.scaler import StatisticScaler
from sksets._encoding.table import TableEncoder, own_columns
from sksets._encoding.table_rows import TableRows
from sksets._stored import Stored

SHAPE = "(surroundings)"  # the name of that column

_NEIGHBOURS = 24
_NEAR = 100.0  # units. Farther neighbours are of another cluster, and set no scale
_KNOTS = 16  # distances between which attention's bias is linear. More of them are short
_SHELLS = (0.02, 0.07, 0.14, 0.25, 0.45, 0.75)  # quantiles of the neighbours' distances
_MAX_TRAITS = 12  # numbers, and as many levels, that are summed over the neighbours
_BATCH_POINTS = 2**13  # that are located at once, unless one set has more


class GeometryNeeds(NamedTuple):
    frame: Frame
    max_components: int  # of the surroundings
    tile_size: int | None  # if attention reads the distances between pairs


@dataclass
class Geometry(Stored):
    """The vector holds sums in a few coarse shells, then the surroundings, then maybe the point."""

    frame: Frame
    trait_numbers: list[int]  # among the encoded ones
    trait_levels: list[int]  # how many of each category's
    radii: list[float]  # of the shells
    knots: list[float]
    tile_size: int | None  # the elements that attend to each other by their distances, if any do
    scaler: StatisticScaler  # of the shells
    surroundings: Surroundings | None
    n_neighbours: int = _NEIGHBOURS
    n_nearest: int = 4  # of those, whose distances are features themselves
    # In the surroundings, beside a level's flag: any neighbour, and all its numbers together.
    count_weight: float = 0.3
    numbers_weight: float = 0.3

    @classmethod
    def fit(cls, store: Store, encoder: TableEncoder, needs: GeometryNeeds) -> Self:
        """The encoder was fitted on the sets `for_the_encoder`."""
        frame, sample = needs.frame, next(store.batches(SAMPLED_POINTS))
        points = frame.points(sample)
        neighbours = Neighbours.find(points, sample.sizes, _NEIGHBOURS + 1)
        distances = neighbours.distances
        near = distances[(distances > 0) & (distances < _NEAR)]

        def quantiles(shares: Any) -> list[float]:
            found = np.quantile(near if len(near) else [1.0], shares)
            return np.unique(found.round(2).clip(min=0.01)).tolist()

        geometry = cls(
            frame=frame,
            trait_numbers=_other_numbers(sample, encoder, frame)[:_MAX_TRAITS],
            trait_levels=_first_levels([by.count for by in commonest_levels(encoder)]),
            radii=quantiles(_SHELLS),
            knots=[0.0, *quantiles(np.linspace(0.1, 1, _KNOTS) ** 2)],
            tile_size=needs.tile_size,
            scaler=StatisticScaler.fit(np.empty((1, 0))),
            surroundings=None,
        )
        traits = geometry._traits(for_the_encoder(sample, frame), encoder)
        geometry.scaler = StatisticScaler.fit(geometry._shells(sample, points, neighbours, traits))
        weighted = geometry._weighted(traits)
        geometry.surroundings = Surroundings.fit(points, neighbours, weighted, needs.max_components)
        if not geometry.width:  # as no shape varies. A vector needs a number, so it gets the first
            geometry.scaler = StatisticScaler.fit(np.eye(2, 1))
        return geometry

    @property
    def width(self) -> int:
        """Of the vector, without the point."""
        return len(self.scaler.kept) + (self.surroundings.width if self.surroundings else 0)

    @property
    def n_pair_axes(self) -> int:
        """Of the point, which comes twice: in single precision, and what that has rounded off."""
        return len(self.frame.columns) if self.tile_size else 0

    def locate(self, store: Store, encoder: TableEncoder, dtype: Any) -> Store:
        """The sets `for_the_encoder`, and with the vector as their last column."""
        placed, table = for_the_encoder(store, self.frame), store.tables[0]
        matrix = np.zeros((table.n_rows, self.width + 2 * self.n_pair_axes), dtype)
        batches = zip(store.batches(_BATCH_POINTS), placed.batches(_BATCH_POINTS), strict=True)
        for given, batch in batches:
            if given.sizes.any():
                vectors = self._vectors(given, self._traits(batch, encoder), dtype)
                matrix[given.tables[0].positions()] = vectors
        fields = (*placed.tables[0].fields, Field(SHAPE, "vector", matrix))
        located = replace(table, fields=fields)
        return replace(placed, tables=(located,), names=(*store.names, SHAPE), folder=None)

    def points_of(self, located: Store) -> np.ndarray:
        vectors = vectors_of(located)[:, self.width :].astype(np.float64)
        return np.add(*np.split(vectors, 2, axis=1))

    def _vectors(self, store: Store, traits: np.ndarray, dtype: Any) -> np.ndarray:
        points = self.frame.points(store)
        neighbours = Neighbours.find(points, store.sizes, self.n_neighbours + 1)
        parts = [self.scaler.transform(self._shells(store, points, neighbours, traits))[0]]
        if self.surroundings:
            parts.append(
                self.surroundings.describe(points, neighbours, self._weighted(traits), dtype)
            )
        if self.tile_size:
            points = np.nan_to_num(points, nan=self.frame.far)
            rounded = points.astype(np.float32)
            parts += [rounded, points - rounded]
        return np.hstack(parts, dtype=dtype)

    def _traits(self, placed: Store, encoder: TableEncoder) -> np.ndarray:
        """A one, then some numbers, and then the flags of some levels."""
        numbers, codes = TableRows(placed.tables[0], placed, encoder, np.float64).scaled
        parts = [np.ones((len(codes), 1)), numbers[:, self.trait_numbers]]
        return np.hstack([*parts, level_flags(codes, self.trait_levels)])[:-1]  # no null row

    def _weighted(self, traits: np.ndarray) -> np.ndarray:
        """Levels count most, as numbers that say nothing would otherwise drown them."""
        n_numbers = len(self.trait_numbers)
        weights = np.ones(traits.shape[1])
        weights[0] = self.count_weight
        weights[1 : 1 + n_numbers] = self.numbers_weight / max(n_numbers, 1) ** 0.5
        return traits * weights

    def _shells(
        self, store: Store, points: np.ndarray, neighbours: Neighbours, traits: np.ndarray
    ) -> np.ndarray:
        """The distances to the nearest few, and the sums of the traits in shells around each point.

        Where direction counts, also the side on which each shell's points lie. Where it does not,
        the coordinates are blank, so here is the distance from the set's centre.
        """
        (distances, others), fading = neighbours, neighbours.fading
        parts = [np.log1p(distances[:, : self.n_nearest].clip(max=2 * self.knots[-1]))]
        sides = np.nan_to_num(points)
        if self.frame.is_invariant:
            radii = np.linalg.norm(self.frame.offsets(store), axis=1, keepdims=True)
            parts, sides = [*parts, np.log1p(radii)], sides[:, :0]
        summed = np.hstack([traits, sides])
        starts = np.arange(0, others.size + 1, others.shape[1])
        edges = [0.0, *self.radii, 2 * self.radii[-1]]
        for (inner, radius), outer in zip(pairwise(edges), edges[2:], strict=False):
            heights = [float(inner == 0), 1, 0]
            weights = fading * np.interp(distances, [inner, radius, outer], heights)
            shell = csr_matrix((weights.ravel(), others.ravel(), starts), (len(points),) * 2)
            sums = shell @ summed
            sums[:, traits.shape[1] :] -= sums[:, :1] * sides
            parts.append(sums)
        return np.hstack(parts)


def for_the_encoder(store: Store, frame: Frame) -> Store:
    """The sets as their encoder reads them. In an invariant frame, a coordinate is 0 or NaN.

    Even a distance from the centre would not do there, as its ranks would turn on rounding.
    """
    placed = frame.placed(store)
    if frame.is_invariant:
        return frame.with_coordinates(placed, 0 * placed.tables[0].fields[frame.columns[0]].matrix)
    return placed


def is_located(store: Store) -> bool:
    return store.names[-1] == SHAPE


def vectors_of(located: Store) -> np.ndarray:
    table = located.tables[0]
    return table.fields[-1].read(table.positions())


def without_vectors(located: Store) -> Store:
    table = replace(located.tables[0], fields=located.tables[0].fields[:-1])
    return replace(located, tables=(table,), names=located.names[:-1])


def _other_numbers(store: Store, encoder: TableEncoder, frame: Frame) -> list[int]:
    """The encoded numbers that are no coordinates."""
    table, own = store.tables[0], own_columns(encoder.kinds)
    fields = table.fields_of("number", "duration", "vector")
    is_coordinate = [field.name in frame.names(table) for field in fields]
    places = np.flatnonzero(~np.repeat(is_coordinate, [field.width for field in fields]))
    return [own["number"][place] for place in places]


def _first_levels(counts: list[int]) -> list[int]:
    return np.diff(np.cumsum([0, *counts]).clip(max=_MAX_TRAITS)).tolist()
