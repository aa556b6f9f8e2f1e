"""Items: the levels of categories that have too many to give each a statistic.

Each set's items are counted in a sparse row, so the cost follows the rows and not the levels.
"""

from bisect import bisect
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix, hstack, vstack

from sksets._data import Clock, Store, Table, cuts_by_size, expand, offsets_of, warn_of_data
from sksets._encoding.level_keys import keys_of, level_keys
from sksets._encoding.runs import latest_rows, opens_run, to_tf_idf
from sksets._encoding.sharing import MIN_KEYS, keyed_for, keys_holding
from sksets._stored import Stored

_BATCH_ROWS = 2**21  # counted at a time
# Each set's counts are a row of their own, so under a busy key only the latest rows are counted.
_READINGS, _ROWS_PER_SET = 16, 128  # the budget: so often each row, and so many more for each set
_MIN_BUDGET = 2**23  # which takes about a second
_FADING_QUANTILE = 0.25  # of the rows' ages: at that age, a faded count has fallen to 1/e
N_VIEWS = 3  # of each level: its count, the TF-IDF of that, and the TF-IDF of a faded count


@dataclass
class ItemColumn(Stored):
    table: int  # among all the tables, the features last
    category: int  # among the table's categories
    keys: np.ndarray  # of its levels, ascending
    idf: np.ndarray
    unit: float  # the length of a typical set's counts
    fading_age: float | None  # None in a table with no time
    n_latest: int | None  # the most rows of a set that are counted

    @classmethod
    def fit(cls, store: Store, position: int, category: int, n_counted: int) -> Self | None:
        """None if the statistics, which count `n_counted` levels, miss none worth having."""
        table = store.all_tables[position]
        field = table.fields_of("category")[category]
        if len(field.levels) <= n_counted:
            return None
        n_latest = _affordable_rows(table)
        if table.time is None and n_latest is not None:  # then no rows are the latest
            warn_of_data(
                f"So many sets share so many rows of the table {table.name!r} that only the "
                f"{n_counted} commonest levels of {field.name!r} are counted. If the others "
                "matter, keep fewer rows for each key, or give the table a time."
            )
            return None
        n_holding, n_keys = keys_holding(table, field, keyed_for(position, store))
        kept = np.flatnonzero(n_holding >= MIN_KEYS)
        if len(kept) <= n_counted:
            return None
        keys = keys_of(field.levels[kept])
        order = keys.argsort()
        idf = 1 + np.log(n_keys / n_holding[kept[order]])
        column = cls(position, category, keys[order], idf, 1.0, None, n_latest)
        sample = column.sample(store)
        counts, _ = column.count(sample)
        ages = np.empty(0) if table.time is None else _ages(sample, column.counted(sample))
        if (ages > 0).any():
            column.fading_age = float(np.quantile(ages[ages > 0], _FADING_QUANTILE))
        column.unit = max(1.0, float(np.sqrt(counts.power(2).sum() / len(sample))))
        return column

    def counted(self, store: Store) -> Table:
        """The rows of its table that count. An event that the limit would cut is left out whole."""
        table = store.all_tables[self.table]
        latest = latest_rows(table, self.n_latest)
        cut = np.flatnonzero(latest.starts > table.starts)
        if table.time is not None and len(cut):
            rows, _, starts = replace(latest, starts=latest.starts - 1).take(cut).union()
            opens = np.flatnonzero(np.append(opens_run(table.time.read(rows.positions())), True))
            latest.starts[cut] += (opens[opens.searchsorted(starts + 1)] - starts - 1).clip(
                max=self.n_latest
            )
        return latest

    def sample(self, store: Store) -> Store:
        """As many of the first sets as can be counted at once."""
        n_sets = self.counted(store).sizes.cumsum().searchsorted(_BATCH_ROWS, "right")
        return store.take(slice(max(n_sets, 1)))

    def count(self, store: Store) -> tuple[csr_matrix, csr_matrix]:
        """(n_sets, n_levels): how often each set holds each level, plainly and fading with age."""
        table = self.counted(store)
        distinct, _, starts = table.union()
        keys = level_keys(table.fields_of("category")[self.category], distinct.positions())
        levels = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        known = np.flatnonzero(self.keys[levels] == keys)
        has_level = csr_matrix(
            (np.ones(len(known)), (known, levels[known])), (len(keys), len(self.keys))
        )
        offsets = offsets_of(table.sizes)
        rows = expand(starts, table.sizes)

        def total(weights: np.ndarray) -> csr_matrix:
            return csr_matrix((weights, rows, offsets), (len(store), len(keys))) @ has_level

        counts = total(np.ones(len(rows)))
        if self.fading_age is None:
            return counts, csr_matrix(counts.shape)
        return counts, total(np.exp(_ages(store, table) / -self.fading_age))

    def views(self, store: Store) -> list[csr_matrix]:
        counts, faded = self.count(store)
        # With the damping, a set whose rows have all faded away stays near zero.
        weighted = [to_tf_idf(own.log1p(), self.idf, damping=1) for own in (counts, faded)]
        return [counts / self.unit, *weighted]


def fit_items(store: Store, n_counted: list[list[int]]) -> list[ItemColumn]:
    """`n_counted` has, for each table and category, how many levels the statistics count."""
    columns = (
        ItemColumn.fit(store, position, category, count)
        for position, counts in enumerate(n_counted)
        for category, count in enumerate(counts)
    )
    return [column for column in columns if column is not None]


def count_items(columns: list[ItemColumn], store: Store) -> csr_matrix:
    """(n_sets, N_VIEWS * n_items), view after view.

    They are no part of what the encoding gives for each batch, as few models need them.
    """
    if not columns:
        return csr_matrix((len(store), 0), dtype=np.float32)
    # Sets that share rows come together, so that each row is looked up once.
    order = np.lexsort([table.starts for table in store.tables])
    sizes = np.max([latest_rows(store.all_tables[c.table], c.n_latest).sizes for c in columns], 0)
    parts = []
    for sets in np.split(order, cuts_by_size(sizes[order], _BATCH_ROWS, np.zeros_like(order))):
        batch = store.take(sets)
        by_view = zip(*(column.views(batch) for column in columns), strict=True)
        parts.append(hstack([own for view in by_view for own in view], "csr", np.float32))
    items = vstack(parts, "csr")[order.argsort()]
    items.sort_indices()  # so that a set's sum rounds alike, whatever the order of its rows
    return items


def _affordable_rows(table: Table) -> int | None:
    """The limit on a set's rows that keeps the counting within its budget, if one is needed."""
    budget = _READINGS * table.union().rows.sizes.sum() + _ROWS_PER_SET * len(table.sizes)
    budget = max(budget, _MIN_BUDGET)
    if table.sizes.sum() <= budget:
        return None
    limits = range(table.sizes.max())
    return bisect(limits, budget, key=lambda limit: np.minimum(table.sizes, limit).sum()) - 1


def _ages(store: Store, table: Table) -> np.ndarray:
    return Clock(store).ages(table, table.positions(), table.owners())
