"""Measuring what elements do by removing them, in a bounded number of passes."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from sksets._data import Store, subsets
from sksets._encoding import Encoding

MAX_REMOVALS = 64
_FIRST_CLUSTERS = 24
_SPLITS_PER_ROUND = 4
_BATCH_CELLS = 2**22
_CATEGORY_AXES = 4
_TABLE_DISTANCE = 100.0  # so that no cluster mixes tables


class Search:
    """The clusters of one set whose removal has been, or is about to be, measured.

    A small set is measured element by element. A larger one starts from clusters of similar
    elements, which act alike, and then splits the clusters that matter most.
    """

    def __init__(self, size: int, positions: Callable[[], np.ndarray]):
        self.size = size
        self.measured: list[tuple[np.ndarray, np.ndarray]] = []
        if size <= MAX_REMOVALS:
            self.pending, self.left = list(np.arange(size)[:, None]), 0
        else:
            self.positions = positions()
            self.pending = self._first_clusters()
            self.left = MAX_REMOVALS - len(self.pending)

    def record(self, effects: list[np.ndarray]) -> None:
        """Take the effects of the pending clusters, and choose the next ones."""
        self.measured += zip(self.pending, effects, strict=True)
        self.pending = []
        if self.left < 2:
            return
        self.measured.sort(key=lambda pair: np.abs(pair[1]).max())
        for position in reversed(range(len(self.measured))):
            if self.left < 2 or len(self.pending) == 2 * _SPLITS_PER_ROUND:
                break
            if self._spread(self.measured[position][0]) > 0:
                self.pending += self._halves(self.measured.pop(position)[0])
                self.left -= 2

    def effects(self, n_outputs: int) -> np.ndarray:
        effects = np.zeros((self.size, n_outputs))
        for cluster, effect in self.measured:
            effects[cluster] = effect / len(cluster)
        return effects

    def _first_clusters(self) -> list[np.ndarray]:
        whole = np.arange(self.size)
        spreads = [(self._spread(whole), whole)]
        while len(spreads) < _FIRST_CLUSTERS and spreads[-1][0] > 0:
            spreads += [(self._spread(half), half) for half in self._halves(spreads.pop()[1])]
            spreads.sort(key=lambda pair: pair[0])
        return [cluster for _, cluster in spreads]

    def _spread(self, cluster: np.ndarray) -> float:
        # The range, unlike the variance, notices one unusual element among many.
        return float(np.square(np.ptp(self.positions[cluster], axis=0)).sum() * len(cluster) ** 0.5)

    def _halves(self, cluster: np.ndarray) -> list[np.ndarray]:
        """Split between the element farthest from the centre and the one farthest from that."""
        points = self.positions[cluster].astype(np.float64)
        first = points[np.square(points - points.mean(0)).sum(1).argmax()]
        to_first = np.square(points - first).sum(1)
        nearer = to_first <= np.square(points - points[to_first.argmax()]).sum(1)
        return [cluster[nearer], cluster[~nearer]]


def run_searches(
    searches: list[Search], sets: Store, whole: np.ndarray, outputs: Callable[..., np.ndarray]
) -> None:
    """Measure the pending clusters of all the sets together, round after round."""
    while any(search.pending for search in searches):
        jobs = [(row, cluster) for row, search in enumerate(searches) for cluster in search.pending]
        rows = np.array([row for row, _ in jobs])
        filled = sets.sizes[rows].cumsum() * sets.width // _BATCH_CELLS
        reduced = []
        for part in np.split(np.arange(len(jobs)), np.flatnonzero(np.diff(filled)) + 1):
            kept = [np.delete(np.arange(sets.sizes[jobs[j][0]]), jobs[j][1]) for j in part]
            reduced.append(outputs(subsets(sets, rows[part], kept)))
        effects = iter(whole[rows] - np.concatenate(reduced))
        for search in searches:
            search.record([next(effects) for _ in search.pending])


def element_positions(sets: Store, row: int, encoding: Encoding) -> np.ndarray:
    """A point per element of one set, close to those of similar elements."""
    tables = []
    for numbers, codes in encoding.all_rows(sets.take(slice(row, row + 1))):
        angles = codes[..., None] * np.sqrt(np.arange(2, 2 + _CATEGORY_AXES) + 0.5)
        levels = 2 * np.cos(angles).reshape(len(codes), codes.shape[1] * _CATEGORY_AXES)
        apart = np.full((len(codes), 1), _TABLE_DISTANCE)
        tables.append(np.concatenate([numbers, levels, apart], axis=1, dtype=np.float32))
    return block_diag(*tables)
