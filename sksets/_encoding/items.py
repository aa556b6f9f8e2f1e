"""Items: the levels of categories that have too many to give each a statistic.

Each set's items are counted in a sparse row, so the cost follows the rows and not the levels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix, hstack, vstack

from sksets._data import Clock, Store, Table, expand, offsets_of
from sksets._encoding.level_keys import keys_of, level_keys
from sksets._encoding.runs import to_tf_idf
from sksets._encoding.sharing import MIN_KEYS, keys_holding
from sksets._stored import Stored

_BATCH_ROWS = 2**20  # counted at a time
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

    @classmethod
    def fit(cls, store: Store, position: int, category: int, n_counted: int) -> Self | None:
        """None if the statistics, which count `n_counted` levels, miss none worth having."""
        table = store.all_tables[position]
        field = table.fields_of("category")[category]
        if len(field.levels) <= n_counted:
            return None
        n_holding, n_keys = keys_holding(table, field, store)
        kept = np.flatnonzero(n_holding >= MIN_KEYS)
        if len(kept) <= n_counted:
            return None
        keys = keys_of(field.levels[kept])
        order = keys.argsort()
        idf = 1 + np.log(n_keys / n_holding[kept[order]])
        sample = next(store.batches(_BATCH_ROWS))
        ages = np.empty(0) if table.time is None else _ages(sample, sample.all_tables[position])
        ages = ages[ages > 0]
        fading_age = float(np.quantile(ages, _FADING_QUANTILE)) if len(ages) else None
        column = cls(position, category, keys[order], idf, 1.0, fading_age)
        counts, _ = column.count(sample)
        column.unit = max(1.0, float(np.sqrt(counts.power(2).sum() / len(sample))))
        return column

    def count(self, store: Store) -> tuple[csr_matrix, csr_matrix]:
        """(n_sets, n_levels): how often each set holds each level, plainly and fading with age."""
        table = store.all_tables[self.table]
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
    parts = []
    for batch in store.take(order).batches(_BATCH_ROWS):
        by_view = zip(*(column.views(batch) for column in columns), strict=True)
        parts.append(hstack([own for view in by_view for own in view], "csr", np.float32))
    items = vstack(parts, "csr")[order.argsort()]
    items.sort_indices()  # so that a set's sum rounds alike, whatever the order of its rows
    return items


def _ages(store: Store, table: Table) -> np.ndarray:
    return Clock(store).ages(table, table.positions(), table.owners())
