"""The rows through which a set is explained, where those are not all of them."""

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from sksets._data import Reference, Store
from sksets._estimators import Probe
from sksets.inspection._removal import element_points

# A table is sampled down to so many times the largest training set, but not below so many rows.
_TIMES_LARGEST, _MIN_SAMPLE = 2, 256
_MAX_HISTORY = 2**11  # rows of a table. Hundreds of predictions read them all
_UNUSUAL = 8  # elements per table that are always in the sample, since one may decide the set


def read_rows(sets: Store, model: Probe) -> Store:
    """The sets without the rows that the model never reads. Statistics read them all."""
    if model.encoding.n_statistics:
        return sets
    read = zip(sets.tables, model.encoding.places(sets), model.encoding.sizes(sets), strict=True)
    tables = [
        table.gather(np.sort(table.starts.repeat(sizes) + places), sizes)
        for table, places, sizes in read
    ]
    return sets.with_tables([*tables, sets.features])


def read_reference(reference: Reference, model: Probe) -> Reference:
    """Likewise for the reference sets. One that loses rows counts as having its new size."""
    sets = read_rows(reference.sets, model)
    before, after = reference.sets.sizes_by_table, sets.sizes_by_table
    return reference._replace(sets=sets, sizes=np.where(after < before, after, reference.sizes))


def thin(one: Store, model: Probe) -> tuple[Store, list[np.ndarray]]:
    """A sample of a set, and by table, the row of the sample that speaks for each element.

    That is -1 for an element that the model never reads. A table far larger than any in training
    is sampled too, or full attention would take minutes, and then the nearest row speaks. A sample
    of a table with times would have other gaps and rates. So a very long one keeps its latest rows,
    and nothing speaks for the others.
    """
    limit = max(_MIN_SAMPLE, _TIMES_LARGEST * (model.size_range or [0, 0])[1])
    tables, speakers = [], []
    for j, table in enumerate(one.tables):
        kept = np.arange(table.sizes[0])
        nearest = np.full(len(kept), -1)
        if not model.encoding.n_statistics:
            kept = np.sort(model.encoding.places(one)[j])
        if table.time is not None:
            kept = kept[-_MAX_HISTORY:]
        elif len(kept) > limit:
            points = element_points(one, model.encoding)[j][kept]
            unusual = np.square(points - points.mean(0)).sum(1).argsort()[-_UNUSUAL:]
            chosen = np.union1d(unusual, np.random.default_rng(0).permutation(len(kept))[:limit])
            nearest[kept] = pairwise_distances_argmin(points, points[chosen])
            kept = kept[chosen]
        nearest[kept] = np.arange(len(kept))
        tables.append(table.gather(table.starts[0] + kept, [len(kept)]))
        speakers.append(nearest)
    return one.with_tables([*tables, one.features]), speakers
