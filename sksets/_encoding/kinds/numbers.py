"""Numbers, durations and the components of vectors, which need nothing but the table's scaler."""

from dataclasses import dataclass
from typing import Self

from sksets._data import Store, Table
from sksets._encoding.kinds.base import KindEncoder, Parts, Rows, Width
from sksets._targets import Target


@dataclass
class NumberEncoder(KindEncoder):
    n_columns: int

    @classmethod
    def fit(cls, table: Table, store: Store, target: Target | None) -> Self:
        return cls(sum(field.width for field in table.fields_of("number", "duration", "vector")))

    @property
    def width(self) -> Width:
        return Width(raw=self.n_columns)

    def transform(self, rows: Rows) -> Parts:
        return Parts(raw=rows.cells.numbers)
