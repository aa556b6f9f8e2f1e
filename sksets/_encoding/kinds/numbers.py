"""Numbers, durations and the components of vectors, which need nothing but the table's scaler."""

from dataclasses import dataclass
from typing import Self

from sksets._data import Store, Table
from sksets._encoding.kinds.base import KindEncoder, KindInput, Parts, Scores, Width


@dataclass
class NumberEncoder(KindEncoder):
    n_columns: int

    @classmethod
    def fit(cls, table: Table, store: Store, scores: Scores | None) -> Self:
        return cls(sum(field.width for field in table.fields_of("number", "duration", "vector")))

    @property
    def width(self) -> Width:
        return Width(raw=self.n_columns)

    def transform(self, rows: KindInput) -> Parts:
        return Parts(raw=rows.cells.numbers)
