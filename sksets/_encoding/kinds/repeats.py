"""How many equal rows a set has, which attention cannot count."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sksets._data import SAMPLED_CELLS, Store, Table, hash_rows
from sksets._encoding.kinds.base import KindEncoder, KindInput, Parts, Scores, Width, has_context
from sksets._encoding.kinds.categories import count_repeats

_MIN_REPEATED_SHARE = 0.01  # of the rows. Fewer are not worth a column


@dataclass
class RepeatEncoder(KindEncoder):
    """It reads whole rows, and gives each of k equal ones 1/k."""

    n_columns: int  # 1, or 0 where rows hardly repeat

    @classmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        # A lone category has such a count already.
        if not has_context(table, store) or [field.kind for field in table.fields] == ["category"]:
            return cls(0)
        n_sets = len(next(store.batches(max(1, SAMPLED_CELLS // store.width))))
        sample = table.take(slice(n_sets))
        repeats = count_repeats(hash_rows(sample.read()), sample.sizes)
        return cls(int(np.sum(repeats > 1) > _MIN_REPEATED_SHARE * len(repeats)))

    @property
    def width(self) -> Width:
        return Width(ready=self.n_columns)

    def transform(self, rows: KindInput) -> Parts:
        return Parts(ready=1 / count_repeats(hash_rows(rows.cells), rows.sizes)[:, None])
