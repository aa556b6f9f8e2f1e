"""Numbers, durations and the components of vectors, which need nothing but the table's scaler."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sksets._data import Store, Table
from sksets._encoding.kinds.base import KindEncoder, Parts, Rows, Width


@dataclass
class NumberEncoder(KindEncoder):
    n_columns: int

    @classmethod
    def fit(cls, table: Table, store: Store, target: np.ndarray | None) -> Self:
        return cls(sum(field.width for field in table.fields_of("number", "duration", "vector")))

    @property
    def width(self) -> Width:
        return Width(raw=self.n_columns)

    def transform(self, rows: Rows) -> Parts:
        return Parts(raw=rows.cells.numbers)

    def state(self) -> dict[str, Any]:
        return {"n_columns": self.n_columns}
