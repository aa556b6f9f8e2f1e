"""The elements through which a set is explained, where those are not all of them."""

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
    # For each table, the row of the sample that speaks for each element, or -1 if it is never read.
    nearest: list[np.ndarray]


def read_rows(sets: Store, model: Probe) -> Store:
    """The sets without the rows that the model never reads."""
    if model.encoding.n_statistics or not sets.is_history:
        return sets
    tables, read = [], zip(model.encoding.places(sets), model.encoding.sizes(sets), strict=True)
    for table, (places, sizes) in zip(sets.tables, read, strict=True):
        tables.append(table.gather(np.sort(table.starts.repeat(sizes) + places), sizes))
    return sets.with_tables([*tables, sets.features])


def thin(one: Store, model: Probe) -> Thinned:
    """A set far larger than any in training is sampled, or full attention would take minutes."""
    sizes = [int(table.sizes[0]) for table in one.tables]
    read = read_rows(one, model)
    if read is not one:
        rows = [np.full(size, -1) for size in sizes]
        for own, places in zip(rows, model.encoding.places(one), strict=True):
            own[np.sort(places)] = np.arange(len(places))
        return Thinned(read, rows)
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
