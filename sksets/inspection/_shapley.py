"""Sharing out the gap between the reference sets' predictions and one set's.

A *walk* starts at a reference set, brings it to the set's size, and then puts in the set's own
elements and features in a random order. Each step's change goes to what it put in. The mean over
the walks estimates Shapley values, and the changes of any walk add up to the whole gap.

The elements of a large set enter in *clusters* of similar ones. In a small set, each is a cluster.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sksets._data import Mix
from sksets.inspection._removal import MAX_REMOVALS, Search
from sksets.inspection._walker import Walker

_TWO_ORDERS = 16  # elements, up to which each reference set is walked in both directions
# A larger set gets fewer walks, so that its cost is bounded.
_MAX_STEPS = 600  # over all walks
_MAX_WALKED_ELEMENTS = 2**13  # the walks times the set's size
_MIN_WALKS = 4  # whatever they cost
_EXITS = 4  # steps of a walk at which stand-ins leave a table with no time


class Entry(NamedTuple):
    """The step at which an element entered, in the walk where it made the most difference."""

    mix: Mix
    value: float
    change: float
    reference: int  # the set that the walk started from


class Shares(NamedTuple):
    """The base and the effects, which add up to the prediction."""

    base: float
    elements: np.ndarray
    sizes: dict[int, float]  # by table, where a reference set has another size
    features: np.ndarray
    entries: Callable[[int], Entry]  # by element
    # What the steps failed to account for, and was spread over the effects. It should be rounding.
    remainder: float


class _Walk(NamedTuple):
    reference: int
    weight: float
    order: np.ndarray  # of the clusters, and of the features, which are numbered after them


class _Step(NamedTuple):
    mix: Mix  # the set after the step
    credited: np.ndarray  # the elements that share its change, or a feature, numbered after them
    cluster: int | None  # the one that entered


def share_out(walker: Walker, prediction: float, positions: Callable[[], np.ndarray]) -> Shares:
    """`positions` gives a point per element, by which those of a large set are clustered."""
    n_elements = len(walker.rows)
    base, sizes, starts = _resize(walker)
    contents = walker.contents()
    if n_elements <= MAX_REMOVALS:  # in an order that the order of the user's rows does not change
        clusters = list(contents.argsort(kind="stable")[:, None])
    else:
        clusters = _clusters(walker, prediction, starts, positions)
    walks = _plan(walker.reference.weights, n_elements, len(clusters), walker.n_features)
    effects, entries = _take_walks(walker, walks, clusters, starts)

    # A large set is walked from only some reference sets, whose mean is not quite that of them all.
    mean_start = sum(walk.weight * starts[walk.reference] for walk in walks)
    sampling_error = mean_start - walker.reference.weights @ starts
    unexplained = prediction - base - sum(sizes.values()) - effects.sum()

    elements, features = effects[:n_elements], effects[n_elements:]
    if n_elements:
        elements = _mean_among_equals(elements, contents) + unexplained / n_elements
    elif len(features):
        features += unexplained / len(features)
    elif sizes:
        sizes[min(sizes)] += unexplained
    else:
        base = prediction

    cluster_of = np.empty(n_elements, int)
    for number, cluster in enumerate(clusters):
        cluster_of[cluster] = number

    def entry_of(element: int) -> Entry:
        return entries[cluster_of[element]]

    return Shares(base, elements, sizes, features, entry_of, unexplained - sampling_error)


def _resize(walker: Walker) -> tuple[float, dict[int, float], np.ndarray]:
    """The base, the effect of each table's size, and each reference's prediction at those sizes."""
    n_references = len(walker.stand_ins)
    differing = np.flatnonzero((walker.reference.sizes != walker.sizes[:, None]).any(1))
    mixes = []
    for k in range(n_references):
        # Every second reference set takes the tables in reverse, so that none is always first.
        order = differing[::-1] if k % 2 else differing
        mixes += [walker.resized(k, order[:count]) for count in range(len(order) + 1)]
    values = walker.predict(mixes).reshape(n_references, -1)
    changes = np.diff(values)
    changes[1::2] = changes[1::2, ::-1].copy()  # back into the order of the tables
    weights = walker.reference.weights
    effects = dict(zip(differing.tolist(), (weights @ changes).tolist(), strict=True))
    return float(weights @ values[:, 0]), effects, values[:, -1]


def _clusters(
    walker: Walker, prediction: float, starts: np.ndarray, positions: Callable[[], np.ndarray]
) -> list[np.ndarray]:
    """Clusters of similar elements, which are smallest where the elements matter most.

    An element that others can replace changes nothing by leaving, so entering counts too.
    """
    n_elements = len(walker.rows)
    k = int(np.abs(starts - prediction).argmax())  # the reference set that is least like this one
    search = Search(n_elements, positions)
    features = np.ones(walker.n_features, bool)
    while search.pending:
        masks = [np.isin(np.arange(n_elements), cluster) for cluster in search.pending]
        without = walker.predict(walker.mix(k, ~mask, mask, features) for mask in masks)
        alone = walker.predict(walker.mix(k, mask, ~mask, ~features) for mask in masks)
        search.record(list(np.abs(without - prediction) + np.abs(alone - starts[k])))
    return [cluster for cluster, _ in search.measured]


def _plan(weights: np.ndarray, n_elements: int, n_clusters: int, n_features: int) -> list[_Walk]:
    affordable = min(_MAX_STEPS // max(n_clusters, 1), _MAX_WALKED_ELEMENTS // max(n_elements, 1))
    n_walks = max(_MIN_WALKS, affordable // 2 * 2)  # they come in pairs
    references = np.arange(len(weights))
    if n_walks < len(weights):  # take some, evenly spaced by weight, which then count alike
        references = weights.cumsum().searchsorted((np.arange(n_walks) + 0.5) / n_walks)
        weights = np.ones(len(weights))
    if n_elements <= _TWO_ORDERS:
        references = references.repeat(2)
    shares = weights / weights[references].sum()

    rng = np.random.default_rng(0)
    walks: list[_Walk] = []
    for k in references.tolist():
        # Each order is followed by its reverse, so either of two elements is first equally often.
        is_second = len(walks) % 2 == 1
        order = walks[-1].order[::-1] if is_second else rng.permutation(n_clusters + n_features)
        walks.append(_Walk(k, shares[k], order))
    return walks


def _take_walks(
    walker: Walker, walks: list[_Walk], clusters: list[np.ndarray], starts: np.ndarray
) -> tuple[np.ndarray, dict[int, Entry]]:
    """The effects of the elements and then of the features, and each cluster's entry."""
    steps_by_walk = [list(_steps(walker, walk, clusters)) for walk in walks]
    values = iter(walker.predict(step.mix for steps in steps_by_walk for step in steps))
    effects = np.zeros(len(walker.rows) + walker.n_features)
    entries: dict[int, Entry] = {}
    for walk, steps in zip(walks, steps_by_walk, strict=True):
        before = starts[walk.reference]
        for step in steps:
            value = next(values)
            effects[step.credited] += walk.weight * (value - before) / len(step.credited)
            if step.cluster is not None:
                entry = Entry(step.mix, value, abs(value - before), walk.reference)
                if entry.change >= entries.get(step.cluster, entry).change:
                    entries[step.cluster] = entry
            before = value
    return effects, entries


def _steps(walker: Walker, walk: _Walk, clusters: list[np.ndarray]) -> Iterator[_Step]:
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
        if entering >= len(clusters):
            feature = entering - len(clusters)
            features[feature] = True
            yield step(np.array([n_elements + feature]))
            continue
        cluster = clusters[entering]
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
