"""Sharing out the gap between the reference sets' predictions and one set's.

A *walk* starts at a reference set, brings it to the set's size, and then puts in the set's own
elements and features in a random order. Each step's change goes to what it put in. The mean over
the walks estimates Shapley values, and the changes of any walk add up to the whole gap.

The elements of a large set enter in *clusters* of similar ones. In a small set, each is a cluster.
Very many set-level features enter in clusters too.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sksets._data import Mix
from sksets.inspection._removal import MAX_REMOVALS, Search
from sksets.inspection._starts import Starts, Walk
from sksets.inspection._walker import Walker

# A larger set gets fewer walks, so that its cost is bounded.
_MAX_STEPS = 700  # over all walks
_MAX_WALKED_ELEMENTS = 2**13  # the walks times the set's size
_EXITS = 4  # steps of a walk at which stand-ins leave a table with no time


class Entry(NamedTuple):
    """The step at which an element entered, in the walk where it made the most difference."""

    mix: Mix
    value: float
    change: float
    reference: int  # the set that the walk started from


class Shares(NamedTuple):
    """The effects, which add up to the prediction less the base."""

    elements: np.ndarray
    sizes: dict[int, float]  # by table, where a reference set has another size
    features: np.ndarray
    entries: Callable[[int], Entry]  # by element


class _Step(NamedTuple):
    mix: Mix  # the set after the step
    credited: np.ndarray  # the elements that share its change, or features, numbered after them
    cluster: int | None  # the one that entered


def share_out(
    walker: Walker, starts: Starts, prediction: float, positions: Callable[[], np.ndarray]
) -> Shares:
    """`positions` gives a point per element, by which those of a large set are clustered."""
    n_elements, contents = len(walker.rows), walker.contents()
    k = int(np.abs(starts.values - prediction).argmax())  # the one that is least like this set
    if n_elements <= MAX_REMOVALS:  # in an order that the order of the user's rows does not change
        clusters = list(contents.argsort(kind="stable")[:, None])
    else:
        clusters = _clusters(walker, k, prediction, 0, Search(n_elements, positions))
    of_features = Search(walker.n_features, lambda: np.arange(walker.n_features)[:, None])
    if walker.n_features <= MAX_REMOVALS:
        clusters += [n_elements + own for own in of_features.pending]
    else:
        clusters += _clusters(walker, k, prediction, n_elements, of_features)

    affordable = min(
        _MAX_STEPS // max(len(clusters), 1), _MAX_WALKED_ELEMENTS // max(n_elements, 1)
    )
    walks = starts.walks(affordable, len(clusters))
    sizes, resized = _resize(walker, walks, starts, None if clusters else prediction)
    effects, entries = _take_walks(walker, walks, clusters, resized, prediction)

    cluster_of = np.empty(len(effects), int)
    for number, cluster in enumerate(clusters):
        cluster_of[cluster] = number

    def entry_of(element: int) -> Entry:
        return entries[cluster_of[element]]

    elements = _mean_among_equals(effects[:n_elements], contents)
    return Shares(elements, sizes, effects[n_elements:], entry_of)


def _resize(
    walker: Walker, walks: list[Walk], starts: Starts, end: float | None
) -> tuple[dict[int, float], np.ndarray]:
    """The effect of each table's size, and each walk's prediction at the set's sizes.

    The first step also moves a reference set to this set's cutoff. `end` is the prediction of a set
    that has nothing but its sizes.
    """
    differing = np.flatnonzero((walker.reference.sizes != walker.sizes[:, None]).any(1))
    if end is not None and not len(differing):
        differing = np.zeros(1, int)
    # Every second walk takes the tables in reverse, so that none is always first.
    orders = [differing[::-1] if turn % 2 else differing for turn in range(len(walks))]
    mixes = [
        walker.resized(walk.reference, order[: count + 1])
        for walk, order in zip(walks, orders, strict=True)
        for count in range(len(order))
    ]
    first = starts.values[[walk.reference for walk in walks]]
    values = np.column_stack([first, walker.predict(mixes).reshape(len(walks), len(differing))])
    if end is not None:
        values[:, -1] = end
    effects = dict.fromkeys(differing.tolist(), 0.0)
    for walk, order, changes in zip(walks, orders, np.diff(values), strict=True):
        for j, change in zip(order.tolist(), changes.tolist(), strict=True):
            effects[j] += walk.weight * change
    return effects, values[:, -1]


def _clusters(
    walker: Walker, k: int, prediction: float, first: int, search: Search
) -> list[np.ndarray]:
    """Clusters of the elements or the features, numbered from `first`, smallest where they matter.

    An element that others can replace changes nothing by leaving, so entering counts too.
    """
    n_elements = len(walker.rows)

    def mix(is_own: np.ndarray) -> Mix:
        return walker.mix(k, is_own[:n_elements], ~is_own[:n_elements], is_own[n_elements:])

    parts = np.arange(n_elements + walker.n_features)
    (start,) = walker.predict([mix(parts < 0)])
    while search.pending:
        masks = [np.isin(parts, first + cluster) for cluster in search.pending]
        without = walker.predict(mix(~mask) for mask in masks)
        alone = walker.predict(mix(mask) for mask in masks)
        search.record(list(np.abs(without - prediction) + np.abs(alone - start)))
    return [first + cluster for cluster, _ in search.measured]


def _take_walks(
    walker: Walker, walks: list[Walk], clusters: list[np.ndarray], resized: np.ndarray, end: float
) -> tuple[np.ndarray, dict[int, Entry]]:
    """The effects of the elements and then of the features, and each cluster's entry."""
    steps_by_walk = [list(_steps(walker, walk, clusters)) for walk in walks]
    values = iter(walker.predict(step.mix for steps in steps_by_walk for step in steps[:-1]))
    effects = np.zeros(len(walker.rows) + walker.n_features)
    entries: dict[int, Entry] = {}
    for walk, steps, start in zip(walks, steps_by_walk, resized, strict=True):
        before = start
        for step in steps:
            value = end if step is steps[-1] else next(values)  # the last is the set itself
            effects[step.credited] += walk.weight * (value - before) / len(step.credited)
            if step.cluster is not None:
                entry = Entry(step.mix, value, abs(value - before), walk.reference)
                if entry.change >= entries.get(step.cluster, entry).change:
                    entries[step.cluster] = entry
            before = value
    return effects, entries


def _steps(walker: Walker, walk: Walk, clusters: list[np.ndarray]) -> Iterator[_Step]:
    """The steps from a resized reference set to the set itself.

    In a table with times, an element takes the place of its stand-in. In a table with none, that
    pairing would be arbitrary. There, an element of a small set enters beside the stand-ins, and
    they leave in a few separate steps. The change at such a step is shared equally between all the
    elements of the table.
    """
    n_elements = len(walker.rows)
    own = np.zeros(n_elements, bool)
    theirs = np.ones(n_elements, bool)
    features = np.zeros(walker.n_features, bool)

    def step(credited: np.ndarray, cluster: int | None = None) -> _Step:
        return _Step(walker.mix(walk.reference, own, theirs, features), credited, cluster)

    for entering in walk.order.tolist():
        cluster = clusters[entering]
        if cluster[0] >= n_elements:
            features[cluster - n_elements] = True
            yield step(cluster)
            continue
        own[cluster] = True
        j = walker.tables[cluster[0]]
        if walker.pool.tables[j].time is not None or n_elements > MAX_REMOVALS:
            theirs[cluster] = False
            yield step(cluster, entering)
            continue
        yield step(cluster, entering)
        of_table = np.flatnonzero(walker.tables == j)
        n_entered = np.count_nonzero(own[of_table])
        if n_entered == len(of_table) or n_entered % math.ceil(len(of_table) / _EXITS) == 0:
            theirs[of_table[:n_entered]] = False
            yield step(of_table)


def _mean_among_equals(effects: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """Equal elements differ only by the luck of the orders."""
    _, distinct, counts = np.unique(contents, return_inverse=True, return_counts=True)
    return (np.bincount(distinct, effects) / counts)[distinct]
