"""The one search for near elements, which all that reads distances shares."""

from typing import NamedTuple, Self

import numpy as np


class Neighbours(NamedTuple):
    """For each point, the nearest others of its set, by ascending distance."""

    distances: np.ndarray  # (n_points, count). Infinite where a set has no more
    rows: np.ndarray  # likewise

    @classmethod
    def find(cls, points: np.ndarray, sizes: np.ndarray, count: int) -> Self:
        """The points come set after set. A missing one is nobody's neighbour, and has none."""
        from scipy.spatial import KDTree  # slow to import, and serving does not need it

        # One tree serves all the sets, as one more axis keeps them from each other.
        is_missing, points = np.isnan(points).any(1), np.nan_to_num(points)
        apart = 8 * points.shape[1] * (np.abs(points).max(initial=0) + 1)
        floors = np.where(is_missing, -is_missing.cumsum(), np.arange(len(sizes)).repeat(sizes))
        stacked = np.column_stack([points, apart * floors])

        # A tree cannot split the copies of a point, so it gets only as many as anyone needs.
        order, n_found = np.lexsort(stacked.T), count + 1
        ordered, is_surplus = stacked[order], np.zeros(len(order), bool)
        is_surplus[n_found:] = (ordered[n_found:] == ordered[:-n_found]).all(1)
        tree = KDTree(ordered[~is_surplus])
        distances, found = tree.query(ordered, n_found, distance_upper_bound=apart / 2)
        back = order.argsort()
        distances, rows = distances[back], order[~is_surplus].take(found[back], mode="clip")

        # Where points coincide, the element itself need not come first.
        is_self = rows == np.arange(len(rows))[:, None]
        rows = np.where(is_self, rows[:, :1], rows)
        return cls(distances[:, 1:], rows[:, 1:])

    @property
    def fading(self) -> np.ndarray:
        """Weights that reach zero at the last neighbour, so a tie for that place is harmless."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.nan_to_num(1 - (self.distances / self.distances[:, -1:]) ** 4)
