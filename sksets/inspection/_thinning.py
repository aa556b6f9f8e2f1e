"""A set far larger than any in training is explained through a sample of its elements.

With full attention, hundreds of predictions of the whole set would take minutes.
"""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from sksets._data import Store, subsets
from sksets._estimators import Probe
from sksets.inspection._removal import element_positions

_MIN_SAMPLE, _TIMES_LARGEST = 256, 2  # elements; of the largest training set
_UNUSUAL = 8  # elements per table that are always in the sample, since one may decide the set


class Thinned(NamedTuple):
    sample: Store
    nearest: list[np.ndarray]  # for each table, the row of the sample that speaks for each element


def thin(one: Store, model: Probe) -> Thinned:
    sizes = [int(table.sizes[0]) for table in one.tables]
    limit = max(_MIN_SAMPLE, _TIMES_LARGEST * (model.size_range or [0, 0])[1])
    # A sample of a history would have other gaps and rates.
    if one.is_history or sum(sizes) <= limit:
        return Thinned(one, [np.arange(size) for size in sizes])
    rng, positions = np.random.default_rng(0), element_positions(one, 0, model.encoding)
    kept, nearest = [], []
    for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        points, chosen = positions[start : start + size], np.arange(size)
        if size > _UNUSUAL:
            unusual = np.square(points - points.mean(0)).sum(1).argsort()[-_UNUSUAL:]
            chosen = np.union1d(unusual, rng.permutation(size)[: limit * size // sum(sizes)])
        own = pairwise_distances_argmin(points, points[chosen]) if size else np.arange(0)
        own[chosen] = np.arange(len(chosen))
        kept.append(start + chosen)
        nearest.append(own)
    return Thinned(subsets(one, np.zeros(1, int), [np.concatenate(kept)]), nearest)
