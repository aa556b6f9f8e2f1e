"""Attention between pairs in a large set, at a cost that grows with its size."""

import numpy as np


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
