"""New sets from the cells of others, for measuring what each row or column does.

The sets that give the cells are the *pool*. A new set is a *mix*, which only says where in the
pool each of its cells lies. So thousands of sets can be planned first, and then built together.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sksets._data.store.ages import Clock
from sksets._data.store.field import concatenate, missing_field, pack
from sksets._data.store.store import Store
from sksets._data.store.table import Table, expand


class Pick(NamedTuple):
    """One table of a new set, as positions in the same table of a pool."""

    rows: np.ndarray
    times: np.ndarray | None = None  # for those rows, in place of their own
    # Each row takes the cells of some fields from its donor, which is another row.
    donors: np.ndarray | None = None
    is_donated: np.ndarray | bool = False  # for each of the table's `matchable`


Mix = list[Pick]  # for each of the pool's `all_tables`


def mixed(pool: Store, mixes: Sequence[Mix]) -> Store:
    """Build the sets. Each has the cutoff of the set whose row of features it picked.

    The pool must be `compact`, so that such a row has the position of its set.
    """
    has_dates = Clock(pool).has_dates
    by_table = zip(pool.all_tables, zip(*mixes, strict=True), strict=True)
    tables = [_mixed_table(table, picks, has_dates) for table, picks in by_table]
    return _like(pool.take(np.concatenate([mix[-1].rows for mix in mixes])), tables)


def _mixed_table(table: Table, picks: Sequence[Pick], has_dates: bool) -> Table:
    sizes = [len(pick.rows) for pick in picks]
    rows = np.concatenate([pick.rows for pick in picks])
    donors = np.concatenate([pick.rows if pick.donors is None else pick.donors for pick in picks])
    no_field = np.zeros(len(table.matchable), bool)
    is_donated = np.array([no_field | pick.is_donated for pick in picks])  # (n_sets, n_fields)

    time = None
    if table.time is not None:
        times = np.concatenate(
            [table.time.read(pick.rows) if pick.times is None else pick.times for pick in picks]
        )
        # A pick may have its rows in any order, but a set's times must ascend.
        order = np.lexsort((times, np.arange(len(picks)).repeat(sizes)))
        rows, donors, time = rows[order], donors[order], table.time.holding(times[order])

    # Whole rows are the quickest to copy. Only the fields that differ are then read again.
    new = table.gather(rows, sizes)
    fields = list(new.matchable)
    for j, field in enumerate(table.matchable):
        is_date = has_dates and field.kind == "datetime"
        if is_date or is_donated[:, j].any():
            sources = np.where(is_donated[:, j].repeat(sizes), donors, rows)
            values = field.read(sources)
            if is_date and table.time and time:
                # A date moves with its row: a delivery stays two days after its order.
                values = values + (time.read() - table.time.read(sources))
            fields[j] = field.holding(values)
    n_fields = len(table.fields)
    return replace(new, fields=tuple(fields[:n_fields]), keys=tuple(fields[n_fields:]), time=time)


def pool_with(others: Store, one: Store) -> Store:
    """Some sets and then one more, in one store and all at the cutoff of that last set.

    The others move in time, so that their rows keep their ages. Any rows can then share a set.
    """
    clock = Clock(one)
    shifts = clock.now[0] - Clock(others).now
    tables = []
    for theirs, own in zip(others.all_tables, one.all_tables, strict=True):
        joined = []
        pairs = zip(theirs.columns + theirs.keys, own.columns + own.keys, strict=True)
        for their_field, field in pairs:
            moved = their_field.detached(theirs.positions())
            is_moment = field is own.time or (field.kind == "datetime" and clock.has_dates)
            if is_moment and len(moved.matrix):
                moved = moved.holding(moved.read() + shifts.repeat(theirs.sizes))
            parts = [moved, field.detached(own.positions())]
            joined.append(concatenate(parts, ["the training sets", "X"]))
        joined, keys = joined[: len(own.columns)], tuple(joined[len(own.columns) :])
        time, sizes = own.time and joined.pop(), np.append(theirs.sizes, own.sizes)
        tables.append(
            replace(Table.from_sizes(own.name, pack(joined), sizes, time=time), keys=keys)
        )
    return _like(one.take(np.zeros(len(others) + 1, int)), tables)


def sampled(sets: Store, max_rows: int) -> Store:
    """The sets with nothing of any others, and with at most so many rows in a table.

    Those are evenly spaced. The last is among them, which in a history is the latest.
    """
    *tables, features = (sampled_table(table, max_rows) for table in sets.all_tables)
    return Store(tuple(tables), features, sets.names, sets.named, cutoffs=sets.cutoffs)


def sampled_table(table: Table, max_rows: int) -> Table:
    """It has no labels, no hidden columns and no unused levels, and its keys are blank."""
    counts = np.minimum(table.sizes, max_rows)
    places = expand(np.ones_like(counts), counts) * table.sizes.repeat(counts)
    rows = table.starts.repeat(counts) + places // counts.repeat(counts) - 1
    fields = pack([field.detached(rows) for field in table.fields])
    time = table.time and table.time.detached(rows)
    keys = tuple(missing_field(key.name, key.kind, len(rows)) for key in table.keys)
    return replace(Table.from_sizes(table.name, fields, counts, time=time), keys=keys)


def _like(sets: Store, all_tables: list[Table]) -> Store:
    """Sets with the same cutoffs and other rows, which may be any number and lie in no folder."""
    return replace(sets.with_tables(all_tables), flat=False, folder=None)
