"""Measuring what elements do by removing them, in a bounded number of passes."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

import numpy as np
from scipy.linalg import block_diag

from sksets._data import Mix, Pick, Store
from sksets._encoding import Encoding
from sksets.inspection._pool import Respond, predict_mixes

MAX_REMOVALS = 64  # for one set, whatever its size
# That leaves five rounds of splits, which narrow a cluster down to a thirty-second of itself.
_FIRST_CLUSTERS, _SPLITS_PER_ROUND = 24, 4
_CATEGORY_AXES = 4  # on which a level gets an arbitrary place, so that few levels meet by chance
_TABLE_DISTANCE = 100.0  # so that no cluster mixes tables


class Search:
    """The clusters of one set whose effect has been, or is about to be, measured.

    A small set is measured element by element. A larger one starts from clusters of similar
    elements, which act alike, and then splits the clusters that matter most. Only such a set needs
    its `points`, which come by table.
    """

    def __init__(self, size: int, points: Callable[[], list[np.ndarray]]):
        self.measured: list[tuple[np.ndarray, np.ndarray]] = []  # clusters and their effects
        if size <= MAX_REMOVALS:
            self.pending, self.n_splits_left = list(np.arange(size)[:, None]), 0
        else:
            self.points = block_diag(*points())
            self.pending = self._first_clusters()
            self.n_splits_left = (MAX_REMOVALS - len(self.pending)) // 2

    def record(self, effects: Iterable[np.ndarray]) -> None:
        """Take the effects of the pending clusters, and choose the next ones."""
        self.measured += zip(self.pending, effects, strict=True)
        self.pending = []
        self.measured.sort(key=lambda pair: np.abs(pair[1]).max())
        for position in reversed(range(len(self.measured))):
            if not self.n_splits_left or len(self.pending) == 2 * _SPLITS_PER_ROUND:
                break
            if self._spread(self.measured[position][0]) > 0:
                self.pending += self._halves(self.measured.pop(position)[0])
                self.n_splits_left -= 1

    def _first_clusters(self) -> list[np.ndarray]:
        """Split the widest cluster again and again."""
        whole = np.arange(len(self.points))
        spreads = [(self._spread(whole), whole)]
        while len(spreads) < _FIRST_CLUSTERS and spreads[-1][0] > 0:
            spreads += [(self._spread(half), half) for half in self._halves(spreads.pop()[1])]
            spreads.sort(key=lambda pair: pair[0])
        return [cluster for _, cluster in spreads]

    def _spread(self, cluster: np.ndarray) -> float:
        # The range, unlike the variance, notices one unusual element among many.
        return float(np.square(np.ptp(self.points[cluster], axis=0)).sum() * len(cluster) ** 0.5)

    def _halves(self, cluster: np.ndarray) -> list[np.ndarray]:
        """Split between the element farthest from the centre and the one farthest from that."""
        points = self.points[cluster].astype(np.float64)
        first = points[np.square(points - points.mean(0)).sum(1).argmax()]
        to_first = np.square(points - first).sum(1)
        nearer = to_first <= np.square(points - points[to_first.argmax()]).sum(1)
        return [cluster[nearer], cluster[~nearer]]


def removal_effects(sets: Store, encoding: Encoding, respond: Respond) -> list[np.ndarray]:
    """For each set, (size, n_outputs): the outputs with each element, less those without it."""
    sets, whole = sets.compact(), respond(sets)
    searches = [
        Search(size, partial(element_points, sets.take(slice(k, k + 1)), encoding))
        for k, size in enumerate(sets.sizes.tolist())
    ]
    # Each round predicts for all the sets together, since a call costs more than a small set.
    while any(search.pending for search in searches):
        mixes = (
            _without(sets, k, cluster)
            for k, search in enumerate(searches)
            for cluster in search.pending
        )
        reduced = iter(predict_mixes(sets, mixes, respond))
        for outputs, search in zip(whole, searches, strict=True):
            search.record([outputs - own for own in islice(reduced, len(search.pending))])

    found = [np.zeros((size, whole.shape[1])) for size in sets.sizes]
    for effects, search in zip(found, searches, strict=True):
        for cluster, effect in search.measured:
            effects[cluster] = effect / len(cluster)
    return found


def _without(sets: Store, k: int, cluster: np.ndarray) -> Mix:
    """Set `k` without some of its elements, which are numbered through its tables."""
    is_kept = np.ones(sets.sizes[k], bool)
    is_kept[cluster] = False
    picks = []
    for table in sets.tables:
        picks.append(Pick(table.starts[k] + np.flatnonzero(is_kept[: table.sizes[k]])))
        is_kept = is_kept[table.sizes[k] :]
    return [*picks, Pick(np.array([k]))]


def element_points(one: Store, encoding: Encoding) -> list[np.ndarray]:
    """For each table of one set, a point per element, close to those of similar elements."""
    tables = []
    for numbers, codes in encoding.all_rows(one):
        angles = codes[..., None] * np.sqrt(np.arange(2, 2 + _CATEGORY_AXES) + 0.5)
        levels = 2 * np.cos(angles).reshape(len(codes), codes.shape[1] * _CATEGORY_AXES)
        apart = np.full((len(codes), 1), _TABLE_DISTANCE)
        tables.append(np.concatenate([numbers, levels, apart], axis=1, dtype=np.float32))
    return tables
