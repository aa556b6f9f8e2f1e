"""Sharing out the gap between the reference sets' predictions and one set's.

A *walk* starts at a reference set, brings it to the set's size, and then puts in the set's own
elements and features in a random order. Each step's change goes to what it put in. The mean over
the walks estimates Shapley values, and the changes of any walk add up to the whole gap.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sksets._data import Mix, Reference, Store, hash_rows, hash_values, mixed, pool_with
from sksets.inspection._removal import MAX_REMOVALS, Search

_BATCH_CELLS = 2**22
_TWO_ORDERS = 16  # elements, up to which each reference set is walked in both directions
# A larger set gets fewer walks, within these totals.
_MAX_STEPS, _MAX_WALKED_ELEMENTS, _MIN_WALKS = 600, 2**13, 4
_LENDERS = 4  # reference sets that give rows to one, so that it keeps its character
_EXITS = 4  # steps of a walk at which the reference's rows leave a table with no time
_MAX_REFERENCE_SIZE = 2**14


class Walker:
    """Makes and predicts the sets that lie between the reference sets and one set.

    The set's elements are numbered through its tables. Each has a *stand-in* per reference set.
    """

    def __init__(self, one: Store, reference: Reference, respond: Callable[[Store], np.ndarray]):
        self.pool, self.reference, self.respond = pool_with(one, reference.sets), reference, respond
        self.sizes = np.array([table.sizes[0] for table in one.tables])
        self.tables = np.arange(len(self.sizes)).repeat(self.sizes)  # of each element
        self.rows = np.concatenate([np.arange(size) for size in self.sizes])  # in the pool
        self.n_features = len(one.features.fields)
        self.stand_ins = [
            np.concatenate([self._stand_ins(k, j, size) for j, size in enumerate(self.sizes)])
            for k in range(len(reference.sets))
        ]

    def mix(self, k: int, own: np.ndarray, theirs: np.ndarray, features: np.ndarray) -> Mix:
        """By masks: own elements, stand-ins from reference set `k`, and own features."""
        rows, start = [], 0
        for size in self.sizes.tolist():
            part, start = slice(start, start + size), start + size
            kept = self.rows[part][own[part]], self.stand_ins[k][part][theirs[part]]
            rows.append(np.concatenate(kept))
        return Mix(rows, np.where(features, 0, k + 1))

    def resized(self, k: int, tables: Iterable[int]) -> Mix:
        """Reference set `k`, with the set's size in some tables."""
        sizes = np.minimum(self.reference.sizes[:, k], _MAX_REFERENCE_SIZE)
        rows = [np.resize(self._rows_of(k, j), size) for j, size in enumerate(sizes)]
        for j in tables:
            rows[j] = self.stand_ins[k][self.tables == j]
        return Mix(rows, np.full(self.n_features, k + 1))

    def predict(self, mixes: Iterable[Mix]) -> np.ndarray:
        found, batch, cells = [np.empty(0)], list[Mix](), 0
        for mix in mixes:
            if cells > _BATCH_CELLS:
                found, batch, cells = [*found, self.respond(mixed(self.pool, batch))], [], 0
            batch.append(mix)
            cells += sum(map(len, mix.rows)) * self.pool.width
        return np.concatenate([*found, *([self.respond(mixed(self.pool, batch))] if batch else [])])

    def contents(self) -> np.ndarray:
        """A hash per element, equal for equal elements."""
        hashes = []
        for j, (table, size) in enumerate(zip(self.pool.tables, self.sizes, strict=True)):
            times = table.time.read(slice(size)).astype(float) if table.time else np.zeros(size)
            hashes.append(hash_values(hash_rows(table.read(slice(size))), times + j))
        return np.concatenate(hashes)

    def _rows_of(self, k: int, j: int) -> np.ndarray:
        return np.arange(self.pool.tables[j].starts[k + 1], self.pool.tables[j].stops[k + 1])

    def _stand_ins(self, k: int, j: int, size: int) -> np.ndarray:
        """Rows of reference set `k`, and then of those with the nearest predictions."""
        table, rng = self.pool.tables[j], np.random.default_rng([k, j])
        nearest = np.abs(np.arange(len(self.reference.sets)) - k).argsort(kind="stable")
        rows = np.empty(0, np.int64)
        for other in nearest[table.sizes[1:][nearest] > 0][:_LENDERS]:
            rows = np.append(rows, rng.permutation(self._rows_of(other, j)))
        rows = np.resize(rows, size) if len(rows) else np.arange(size)
        # The latest row stands in for the latest, and so on.
        return rows[table.time.read(rows).argsort(kind="stable")] if table.time else rows


class Step(NamedTuple):
    """An element's entry, where it made the most difference."""

    mix: Mix
    value: float
    change: float
    reference: int  # the set that the walk started from


class Shares(NamedTuple):
    base: float
    elements: np.ndarray
    sizes: dict[int, float]  # by table, where a reference set has another size
    features: np.ndarray
    entries: Callable[[int], Step]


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
    steps = [list(_walk(walker, k, order, clusters)) for k, _, order in walks]
    values = iter(walker.predict(mix for walk in steps for mix, _, _ in walk))

    effects = np.zeros(n_elements + walker.n_features)
    entries = dict[int, Step]()
    for (k, weight, _), walk in zip(walks, steps, strict=True):
        before = starts[k]
        for (mix, credited, cluster), value in zip(walk, values, strict=False):
            effects[credited] += weight * (value - before) / len(credited)
            step = Step(mix, value, abs(value - before), k)
            if cluster is not None and step.change >= entries.get(cluster, step).change:
                entries[cluster] = step
            before = value

    # What is left is rounding, and in a large set the reference sets that were not walked.
    left = prediction - base - sum(sizes.values()) - effects.sum()
    elements, features = effects[:n_elements], effects[n_elements:]
    if n_elements:
        _, equal, counts = np.unique(contents, return_inverse=True, return_counts=True)
        elements = (np.bincount(equal, elements) / counts)[equal] + left / n_elements
    elif len(features):
        features += left / len(features)
    elif sizes:
        sizes[min(sizes)] += left
    else:
        base = prediction
    cluster_of = np.empty(n_elements, int)
    for number, cluster in enumerate(clusters):
        cluster_of[cluster] = number
    return Shares(base, elements, sizes, features, lambda element: entries[cluster_of[element]])


def _plan(
    weights: np.ndarray, n_elements: int, n_clusters: int, n_features: int
) -> list[tuple[int, float, np.ndarray]]:
    """For each walk, its reference set, its weight, and its order of clusters and features."""
    affordable = min(_MAX_STEPS // max(n_clusters, 1), _MAX_WALKED_ELEMENTS // max(n_elements, 1))
    count, references = max(_MIN_WALKS, affordable // 2 * 2), np.arange(len(weights))
    if count < len(weights):  # evenly spaced by weight
        references = weights.cumsum().searchsorted((np.arange(count) + 0.5) / count)
        weights = np.ones(len(weights))
    references = references.repeat(2 if n_elements <= _TWO_ORDERS else 1)
    rng, walks = np.random.default_rng(0), list[tuple[int, float, np.ndarray]]()
    for k in references.tolist():
        # Each order is followed by its reverse, so two elements come first equally often.
        order = walks[-1][2][::-1] if len(walks) % 2 else rng.permutation(n_clusters + n_features)
        walks.append((k, weights[k] / weights[references].sum(), order))
    return walks


def _resize(walker: Walker) -> tuple[float, dict[int, float], np.ndarray]:
    """The base, the effect of each table's size, and each reference's prediction at those sizes."""
    differing = np.flatnonzero((walker.reference.sizes != walker.sizes[:, None]).any(1))
    orders = [differing[:: (-1) ** k] for k in range(len(walker.stand_ins))]
    mixes = (
        walker.resized(k, order[:count])
        for k, order in enumerate(orders)
        for count in range(len(order) + 1)
    )
    values = walker.predict(mixes).reshape(len(orders), -1)
    changes = np.diff(values)
    changes[1::2] = changes[1::2, ::-1].copy()
    weights = walker.reference.weights
    effects = dict(zip(differing.tolist(), (weights @ changes).tolist(), strict=True))
    return float(weights @ values[:, 0]), effects, values[:, -1]


def _walk(
    walker: Walker, k: int, order: np.ndarray, clusters: list[np.ndarray]
) -> Iterator[tuple[Mix, np.ndarray, int | None]]:
    """Each step's set, the elements or the feature that it credits, and the cluster that entered.

    In a table with no time, no row stands in for any one element. So an element is first added, and
    stand-ins leave a few at a time, which all the table's elements answer for alike.
    """
    n_elements = len(walker.rows)
    own, theirs = np.zeros(n_elements, bool), np.ones(n_elements, bool)
    features = np.zeros(walker.n_features, bool)
    is_timed = np.array([table.time is not None for table in walker.pool.tables])
    is_added = ~is_timed[walker.tables] & (n_elements <= MAX_REMOVALS)
    for player in order.tolist():
        if player >= len(clusters):
            features[player - len(clusters)] = True
            credited = np.array([n_elements + player - len(clusters)])
            yield walker.mix(k, own, theirs, features), credited, None
            continue
        cluster = clusters[player]
        own[cluster] = True
        theirs[cluster] &= is_added[cluster]
        yield walker.mix(k, own, theirs, features), cluster, player
        if not is_added[cluster[0]]:
            continue
        table = np.flatnonzero(walker.tables == walker.tables[cluster[0]])
        entered = np.count_nonzero(own[table])
        if entered == len(table) or entered % math.ceil(len(table) / _EXITS) == 0:
            theirs[table[:entered]] = False
            yield walker.mix(k, own, theirs, features), table, None


def _clusters(
    walker: Walker, prediction: float, starts: np.ndarray, positions: Callable[[], np.ndarray]
) -> list[np.ndarray]:
    """Clusters of similar elements, which are smallest where the elements matter most.

    An element that others can replace changes nothing by leaving, so entering counts too.
    """
    n_elements, k = len(walker.rows), int(np.abs(starts - prediction).argmax())
    search, features = Search(n_elements, positions), np.ones(walker.n_features, bool)
    while search.pending:
        masks = [np.isin(np.arange(n_elements), cluster) for cluster in search.pending]
        without = walker.predict(walker.mix(k, ~mask, mask, features) for mask in masks)
        alone = walker.predict(walker.mix(k, mask, ~mask, ~features) for mask in masks)
        search.record(list(np.abs(without - prediction) + np.abs(alone - starts[k])))
    return [cluster for cluster, _ in search.measured]
