"""What lies near each element, where distances between some columns matter."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Store
from sksets._encoding.runs import of_own_run
from sksets._stored import Stored

_NEIGHBOURS = 16
_KNOTS = 16  # distances between which attention's bias is linear. More of them are short
_SHELLS = (0.02, 0.07, 0.14, 0.25, 0.45, 0.75)  # quantiles of the neighbours' distances
_MIN_TILE, _MAX_TILE = 64, 128  # elements that attend to each other
_FAR = 1e6  # units. Anything farther counts as this far


@dataclass
class Geometry(Stored):
    """Distances are in `unit`s, the usual one to the nearest element."""

    columns: list[int]  # among the table's fields
    unit: float
    knots: list[float]
    radii: list[float]
    tile_size: int
    n_neighbours: int = _NEIGHBOURS
    n_nearest: int = 4  # of those, whose distances are features themselves

    @classmethod
    def fit(cls, sample: Store, coordinates: list[str], largest_size: int) -> Self:
        names = [field.name for field in sample.tables[0].fields]
        columns = [names.index(name) for name in coordinates]
        points, sizes = _read_points(sample, columns), sample.sizes
        tile_size = int(np.clip(largest_size, _MIN_TILE, _MAX_TILE))
        extent = float(np.ptp(points, axis=0).max()) or 1.0
        distances, _ = _neighbours(_centred(points, sizes) / extent, sizes, _NEIGHBOURS)
        is_real = np.isfinite(distances) & (distances > 0)
        if not is_real.any():
            return cls(columns, extent, [0.0, 1.0], [1.0], tile_size)
        nearest = np.where(is_real, distances, np.inf).min(1)
        unit = float(np.median(nearest[np.isfinite(nearest)]))
        distances = distances[is_real] / unit

        def quantiles(shares: Any) -> list[float]:
            return np.unique(np.quantile(distances, shares).round(2).clip(min=0.01)).tolist()

        knots = [0.0, *quantiles(np.linspace(0.1, 1, _KNOTS) ** 2)]
        return cls(columns, extent * unit, knots, quantiles(_SHELLS), tile_size)

    def points(self, store: Store) -> np.ndarray:
        """In units, around each set's own centre, so that single precision keeps the distances."""
        centred = _centred(_read_points(store, self.columns), store.sizes)
        return (centred / self.unit).clip(-_FAR, _FAR)

    def context(self, points: np.ndarray, sizes: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """In shells around each scaled point: how many elements, their `traits` and their side.

        Also the distances to the nearest few.
        """
        distances, others = _neighbours(points, sizes, self.n_neighbours + 1)
        # Weights fade to zero at the last neighbour, so a tie for that place changes nothing.
        with np.errstate(invalid="ignore", divide="ignore"):
            fading = np.nan_to_num(1 - (distances / distances[:, -1:]) ** 4)
        reach = 2 * self.knots[-1]
        parts = [np.log1p(distances[:, : self.n_nearest].clip(max=reach))]
        summed = np.hstack([np.ones((len(points), 1)), traits, points])
        offsets = np.arange(0, others.size + 1, others.shape[1])
        edges = [0.0, *self.radii, 2 * self.radii[-1]]
        for (inner, radius), outer in zip(pairwise(edges), edges[2:], strict=False):
            heights = [float(inner == 0), 1, 0]
            weights = fading * np.interp(distances, [inner, radius, outer], heights)
            shell = csr_matrix((weights.ravel(), others.ravel(), offsets), (len(points),) * 2)
            sums = shell @ summed
            sums[:, -points.shape[1] :] -= sums[:, :1] * points
            parts.append(sums)
        return np.hstack(parts)


def _read_points(store: Store, columns: list[int]) -> np.ndarray:
    table = store.tables[0]
    return np.column_stack([table.fields[j].read(table.positions()) for j in columns]).astype(float)


def tiles(points: np.ndarray, size: int, n_neighbours: int) -> list[tuple[np.ndarray, int]]:
    """Cover one large set with tiles of `size` elements, and say how many are each tile's own.

    Those come first, and lie close together. The rest are their nearest neighbours.
    """
    from scipy.spatial import KDTree  # slow to import, and serving does not need it

    tree = KDTree(points)
    cores, pending = [], [np.arange(len(points))]
    while pending:
        rows = pending.pop()
        if len(rows) <= size // 2:
            cores.append(rows)
        else:
            widest = np.ptp(points[rows], axis=0).argmax()
            pending += np.array_split(rows[points[rows, widest].argsort(kind="stable")], 2)
    found = []
    for core in cores:
        by_nearness = tree.query(points[core], min(size, 2 * n_neighbours))[1].T.ravel()
        rows, firsts = np.unique(np.concatenate([core, by_nearness]), return_index=True)
        found.append((rows[firsts.argsort()][:size], len(core)))
    return found


def _centred(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return points - of_own_run(np.add, points, sizes) / sizes.repeat(sizes)[:, None]


def _neighbours(points: np.ndarray, sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances to the nearest others of the same set, or infinity, and their rows."""
    from scipy.spatial import KDTree  # slow to import, and serving does not need it

    apart = 8 * _FAR * points.shape[1]  # one more axis keeps the sets from each other
    placed = np.column_stack([points, apart * np.arange(len(sizes)).repeat(sizes)])
    distances, rows = KDTree(placed).query(placed, count + 1, distance_upper_bound=apart / 2)
    # Where points coincide, the element itself need not come first.
    is_self = rows == np.arange(len(rows))[:, None]
    rows = np.where(is_self, rows[:, :1], rows)
    return distances[:, 1:], rows[:, 1:].clip(max=len(rows) - 1)
