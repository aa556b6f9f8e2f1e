"""Planning the walks of an explanation by column.

Two sets can exchange columns only if they have as many rows. So a walk brings each table of a
reference set to a *working size*, puts in the set's own columns in a random order, and then brings
each table to the set's size. The working size is the larger of the two, since repeating rows keeps
a column's mean, extremes and levels, and dropping rows would not.

The parts are the columns, in the order of their `names`, and then the size of each table. A key
enters with the column that it is matched with, which so gets the credit for the matches.
"""

from collections.abc import Iterator

import numpy as np

from sksets._data import Store, pool_with
from sksets.inspection._pool import OWN, Pool
from sksets.inspection._walk import Gap, Step, Walk, choose_walks, take_walks

# A set with many columns or rows gets fewer walks, so that its cost is bounded.
_MAX_STEPS, _MAX_WALKED_ROWS = 512, 2**15  # over all walks
# A huge set, or one far larger than the reference sets, is walked as an even sample of its rows.
# The last steps then complete it.
_MAX_WORKING_SIZE, _MIN_WORKING_SIZE = 2**12, 64
_TIMES_LARGEST = 4
_MAX_CELLS_PER_WALK = 2**22


def column_effects(one: Store, gap: Gap) -> np.ndarray:
    """The effect of each part."""
    pool = Pool(pool_with(gap.reference.sets, one))
    own_sizes, their_sizes = pool.sizes[:-1, OWN], gap.reference.predicted_sizes.T
    working_sizes = _working_sizes(one, own_sizes, their_sizes)
    # A table with no rows has no columns to put in. The step that empties it goes to its size.
    columns = [
        (j, column)
        for j, table in enumerate(one.all_tables)
        for column in range(len(table.columns))
        if table.sizes[0]
    ]
    timed = [j for j, table in enumerate(one.tables) if table.time is not None]
    size_parts = len(one.names) + np.arange(len(one.tables))
    column_parts = {name: np.array([part]) for part, name in enumerate(one.names)}

    def parts_of(j: int, column: int) -> np.ndarray:
        """A time that is not among the columns counts with its table's size."""
        name = pool.tables[j].columns[column].name
        return column_parts[name] if name in column_parts else size_parts[[j]]

    def plan(walk: Walk) -> Iterator[Step]:
        k, working = walk.start, working_sizes[walk.start]
        mix = pool.mix(k, their_sizes[k])
        if timed:  # the reference set has moved to this set's cutoff, with its hour and weekday
            yield Step(mix.copy(), parts_of(timed[0], -1))

        for j in np.flatnonzero(working != their_sizes[k])[:: walk.direction]:
            mix[j] = pool.resized(j, pool.rows(pool.lenders(k, j)[0], j), working[j])
            yield Step(mix.copy(), size_parts[[j]])

        own = pool.mix(OWN, np.where(own_sizes > 0, working, 0))
        for j, column in (columns[entering] for entering in walk.order):
            mix = pool.with_column(mix, j, column, own[j])
            for key, names in pool.matches.items():
                if pool.tables[j].columns[column].name in names:
                    mix = pool.with_column(mix, len(one.tables), key, own[-1])
            yield Step(mix.copy(), parts_of(j, column))

        # The largest comes last, since the last step is not predicted. Every walk needs a step.
        for j in own_sizes.argsort(kind="stable"):
            if working[j] != own_sizes[j] or not columns:
                mix[j] = pool.resized(j, pool.rows(OWN, j), own_sizes[j])
                yield Step(mix.copy(), size_parts[[j]])

    n_steps = min(_MAX_STEPS, _MAX_WALKED_ROWS / max(working_sizes.sum(1).mean(), 1))
    walks = choose_walks(gap, int(n_steps) // max(len(columns), 1), len(columns))
    return take_walks(gap, pool, walks, plan, len(one.names) + len(one.tables))[0]


def _working_sizes(one: Store, own_sizes: np.ndarray, their_sizes: np.ndarray) -> np.ndarray:
    """(n_references, n_tables), like `their_sizes`."""
    affordable = _MAX_CELLS_PER_WALK // (len(one.names) * one.width)
    limit = min(affordable, _TIMES_LARGEST * their_sizes.max())
    limit = np.clip(limit, _MIN_WORKING_SIZE, _MAX_WORKING_SIZE)
    return np.maximum(their_sizes, own_sizes).clip(max=limit)
