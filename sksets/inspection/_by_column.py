"""Sharing out the gap between the reference sets and one set, among its columns and its sizes.

A walk brings each table of a reference set to a *working size*, puts in the set's own columns in a
random order, and then brings each table to the set's size. Each step's change goes to its column,
or to that table's size. The working size is the larger of the two, since repeating rows keeps a
column's mean, extremes and levels, and dropping rows would not.
"""

from collections.abc import Iterator

import numpy as np

from sksets._data import Reference, Rows, Splice, Store, pool_with
from sksets.inspection._splicer import Splicer
from sksets.inspection._starts import Respond, Starts, Walk

# A set with many columns or rows gets fewer walks.
_MAX_STEPS = 512
_MAX_WALKED_ROWS = 2**15
# A huge set, or one far larger than the reference sets, is walked as an even sample of its rows.
# The last steps then complete it.
_MAX_WORKING_SIZE, _MIN_WORKING_SIZE = 2**12, 64
_TIMES_LARGEST = 4
_MAX_CELLS_PER_WALK = 2**22

Part = str | int  # a column by its name, or a table's size by the table's position


def column_effects(
    one: Store, reference: Reference, starts: Starts, prediction: float, respond: Respond
) -> dict[Part, float]:
    """They add up to the prediction less the base."""
    walker = _ColumnWalker(one, reference)
    n_columns = len(walker.columns)
    n_rows = max(walker.working_sizes.sum(0).mean(), 1)
    affordable = min(_MAX_STEPS, int(_MAX_WALKED_ROWS / n_rows)) // n_columns
    walks = starts.walks(affordable, n_columns)
    steps_by_walk = [list(walker.steps(walk, turn)) for turn, walk in enumerate(walks)]
    # The last step of a walk is the set itself.
    sets = (splices for steps in steps_by_walk for _, splices in steps[:-1])
    values = (value for batch in walker.splicer.batches(sets) for value in respond(batch).tolist())

    effects: dict[Part, float] = dict.fromkeys([*one.names, *range(len(one.tables))], 0.0)
    for walk, steps in zip(walks, steps_by_walk, strict=True):
        reached = [starts.values[walk.reference], *(next(values) for _ in steps[:-1]), prediction]
        for (part, _), change in zip(steps, np.diff(reached), strict=False):
            effects[part] += walk.weight * change
    return effects


class _ColumnWalker:
    def __init__(self, one: Store, reference: Reference):
        self.splicer = Splicer(pool_with(one, reference.sets))  # the set itself comes first
        self.names = one.names
        tables = self.splicer.pool.all_tables
        self.columns = [(j, c) for j, table in enumerate(tables) for c in range(len(table.columns))]
        self.own_sizes = self.splicer.sizes[:, 0]
        # (n_tables, n_references), where the features count as a table of one row.
        self.true_sizes = np.vstack([reference.predicted_sizes, np.ones(len(reference.sets), int)])
        affordable = _MAX_CELLS_PER_WALK // (len(self.columns) * one.width)
        affordable = min(affordable, _TIMES_LARGEST * self.true_sizes.max())
        limit = np.clip(affordable, _MIN_WORKING_SIZE, _MAX_WORKING_SIZE)
        self.working_sizes = np.maximum(self.true_sizes, self.own_sizes[:, None]).clip(max=limit)

    def steps(self, walk: Walk, turn: int) -> Iterator[tuple[Part, list[Splice]]]:
        """What enters at each step, and the set after it."""
        splicer, k = self.splicer, walk.reference
        tables, working = range(len(self.own_sizes)), self.working_sizes[:, k]
        splices = [splicer.whole(j, self._theirs(k, j, self.true_sizes[j, k])) for j in tables]
        timed = [j for j, table in enumerate(splicer.pool.tables) if table.time is not None]
        if timed:  # the reference set has moved to this set's cutoff, with its hour and weekday
            yield self._part(timed[0], -1), splices.copy()

        for j in reversed(tables) if turn % 2 else tables:
            theirs = self._theirs(k, j, working[j])
            ours = splicer.rows(0, j, working[j]) if self.own_sizes[j] else theirs
            splices[j] = Splice(theirs, ours, splices[j].is_ours)
            if working[j] != self.true_sizes[j, k]:
                yield j, splices.copy()

        for j, column in (self.columns[entering] for entering in walk.order):
            if self.own_sizes[j]:
                is_ours = splices[j].is_ours.copy()
                is_ours[column] = True
                splices[j] = splices[j]._replace(is_ours=is_ours)
                yield self._part(j, column), splices.copy()

        # The largest comes last, so that a huge table is never predicted again.
        for j in self.own_sizes.argsort(kind="stable").tolist():
            if working[j] != self.own_sizes[j]:
                splices[j] = splicer.whole(j, splicer.rows(0, j, self.own_sizes[j]))
                yield j, splices.copy()
        if not timed and not self.own_sizes[:-1].any():  # so that no walk is without a step
            yield 0, splices

    def _part(self, j: int, column: int) -> Part:
        """A time that is not among the columns counts with its table's size."""
        name = self.splicer.pool.all_tables[j].columns[column].name
        return name if name in self.names else j

    def _theirs(self, k: int, j: int, size: int) -> Rows:
        """A reference set with no rows borrows those of the one that predicts most alike."""
        lenders = np.flatnonzero(self.splicer.sizes[j, 1:])
        lender = 1 + lenders[np.abs(lenders - k).argmin()] if len(lenders) else 0
        return self.splicer.rows(lender, j, size)
