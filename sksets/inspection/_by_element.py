"""Planning the walks of an explanation by element.

For each reference set, each element has a *stand-in*: a reference row that takes its place while it
is absent. A walk first brings a reference set to the set's size, which leaves it with just those
stand-ins. Then the set's own elements and set-level features enter in a random order. In a large
set they enter in *clusters* of similar ones. In a small set, each is a cluster.

The parts are the elements, table after table, then the features, and then the size of each table.
A key enters with the first element that it is matched with, so the elements get its credit.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sksets._data import Mix, Pick, Store, pool_with
from sksets._encoding import Encoding
from sksets.inspection._pool import OWN, Pool, predict_mixes
from sksets.inspection._removal import MAX_REMOVALS, Search, element_points
from sksets.inspection._walk import Gap, Step, Walk, choose_walks, take_walks

# A larger set gets fewer walks, so that its cost is bounded.
_MAX_STEPS, _MAX_WALKED_ELEMENTS = 700, 2**13  # over all walks
_EXITS = 4  # steps at which stand-ins leave a table with no time, which so grows by a quarter
_LENDERS = 4  # reference sets that give rows to one. With more, it would lose its character


class ElementWalks:
    """The walks to one set, through the `sample` of its elements that `thin` gave."""

    def __init__(self, one: Store, sample: Store, gap: Gap):
        self.sample, self.gap = sample, gap
        self.pool = Pool(pool_with(gap.reference.sets, sample))
        self.sizes = self.pool.sizes[:-1, OWN]
        self.n_left_out = one.sizes_by_table[:, 0] - self.sizes

        counts = [*self.sizes, len(one.features.fields), len(one.tables)]
        self.parts = np.arange(sum(counts))
        *self.elements, self.features, self.size_parts = np.split(
            self.parts, np.cumsum(counts[:-1])
        )
        # For each key, the elements that it is matched with.
        of_columns = {
            f.name: own for t, own in zip(one.tables, self.elements, strict=True) for f in t.fields
        }
        self.matched = [
            np.concatenate([of_columns[name] for name in names])
            for names in self.pool.matches.values()
        ]
        # By table: the elements' rows in the pool, their hashes, and each set of stand-ins.
        self.rows = [np.arange(table.starts[OWN], table.stops[OWN]) for table in self.pool.tables]
        self.hashes = [own[rows] for own, rows in zip(self.pool.hashes, self.rows, strict=True)]
        self.stand_ins = [
            [self._stand_ins(k, j) for k in range(len(gap.starts))] for j in range(len(one.tables))
        ]

    def take(self, encoding: Encoding) -> tuple[np.ndarray, dict[int, Step]]:
        """The effect of each part, and the step at which it made the most difference."""
        elements = np.concatenate(self.elements)
        clusters = self._clusters(elements, partial(element_points, self.sample, encoding))
        # By content, so that the order of the user's rows does not change the walks.
        hashes = np.concatenate(self.hashes)
        clusters.sort(key=lambda cluster: hashes[cluster].min())
        # Nothing says which features are alike, but a table's neighbouring columns often are.
        clusters += self._clusters(self.features, lambda: [self.features[:, None]])

        affordable = min(
            _MAX_STEPS // max(len(clusters), 1), _MAX_WALKED_ELEMENTS // max(len(elements), 1)
        )
        walks = choose_walks(self.gap, affordable, len(clusters))
        plan = partial(self._plan, clusters)
        effects, steps = take_walks(self.gap, self.pool, walks, plan, len(self.parts))
        # Later steps overwrite earlier ones. A whole table's step says least about an element.
        steps.sort(key=lambda step: (-len(step.parts), abs(step.change)))
        return effects, {part: step for step in steps for part in step.parts.tolist()}

    def _plan(self, clusters: list[np.ndarray], walk: Walk) -> Iterator[Step]:
        """The steps from a reference set to the set itself.

        In a table with times, an element takes the place of its stand-in. In a table with none,
        that pairing is arbitrary, and each effect would carry the luck of its stand-in. There, the
        elements of a small set enter beside the stand-ins. Those leave in a few separate steps,
        whose changes all the table's elements share.
        """
        k, reference = walk.start, self.gap.reference
        mix = self.pool.mix(k, reference.predicted_sizes[:, k])
        has_other_size = (reference.sizes != self.sizes[:, None]).any(1)
        for j in np.flatnonzero(has_other_size)[:: walk.direction]:
            mix[j] = Pick(self.stand_ins[j][k])
            yield Step(mix.copy(), self.size_parts[[j]])

        unpaired = {
            element: elements
            for elements, table in zip(self.elements, self.sample.tables, strict=True)
            if table.time is None and self.sizes.sum() <= MAX_REMOVALS
            for element in elements.tolist()
        }
        has_entered, has_left = np.zeros((2, len(self.parts)), bool)
        for cluster in (clusters[entering] for entering in walk.order):
            table = unpaired.get(cluster[0])
            has_entered[cluster] = True
            has_left[cluster] |= table is None
            yield Step(self._mix(k, has_entered, has_left), cluster)
            if table is not None:
                n_entered = np.count_nonzero(has_entered[table])
                if n_entered == len(table) or n_entered % math.ceil(len(table) / _EXITS) == 0:
                    has_left[table[:n_entered]] = True
                    yield Step(self._mix(k, has_entered, has_left), table)

        # What a sample misses counts as an effect of the size. And every walk needs a step.
        if self.n_left_out.any() or not clusters:
            size = self.size_parts[[self.n_left_out.argmax()]]
            yield Step(self._mix(k, has_entered, has_left), size)

    def _mix(self, k: int, has_entered: np.ndarray, has_left: np.ndarray) -> Mix:
        """By masks over the parts: those that entered, and those whose stand-ins have left."""
        picks = [
            Pick(np.concatenate([rows[has_entered[elements]], theirs[k][~has_left[elements]]]))
            for elements, rows, theirs in zip(
                self.elements, self.rows, self.stand_ins, strict=False
            )
        ]
        entered = [*has_entered[self.features], *(has_entered[own].any() for own in self.matched)]
        features = Pick(np.array([k]), donors=self.rows[-1], is_donated=np.array(entered, bool))
        return [*picks, features]

    def _stand_ins(self, k: int, j: int) -> np.ndarray:
        """Rows of reference set `k`, and if those run out, of the sets that predict most alike."""
        rng = np.random.default_rng([k, j])
        lenders = self.pool.lenders(k, j)[:_LENDERS]
        lent = np.concatenate([rng.permutation(self.pool.rows(lender, j)) for lender in lenders])
        rows = np.resize(lent, self.sizes[j])
        # The latest row stands in for the latest, and so on.
        return rows[self.pool.times[j][rows].argsort(kind="stable")]

    def _clusters(
        self, parts: np.ndarray, points: Callable[[], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """Clusters of the elements or of the features, which are smallest where they matter most.

        A cluster is tried against the reference set that is least like this set. An element that
        others can replace changes nothing by leaving, so what it does alone counts too.
        """
        if len(parts) <= MAX_REMOVALS:
            return list(parts[:, None])
        k = int(np.abs(self.gap.starts - self.gap.prediction).argmax())

        def predict(masks: list[np.ndarray]) -> np.ndarray:
            mixes = (self._mix(k, mask, mask) for mask in masks)
            return predict_mixes(self.pool.sets, mixes, self.gap.respond)

        with_none, with_all = predict([self.parts < 0, self.parts >= 0])
        search = Search(len(parts), points)
        while search.pending:
            masks = [np.isin(self.parts, parts[cluster]) for cluster in search.pending]
            alone, without = np.split(predict(masks + [~mask for mask in masks]), 2)
            search.record(np.abs(alone - with_none) + np.abs(without - with_all))
        return [parts[cluster] for cluster, _ in search.measured]
