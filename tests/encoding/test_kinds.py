import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from sksets import DataWarning, SetArray
from sksets._encoding.kinds import KINDS
from sksets._encoding.kinds.base import KindEncoder, Parts, Width
from tests.small import regressor


@dataclass
class LengthEncoder(KindEncoder):
    """A new kind: the length of each category's name."""

    n_columns: int

    @classmethod
    def fit(cls, table, store, scores):
        return cls(len(table.fields_of("category")))

    @property
    def width(self):
        return Width(raw=self.n_columns)

    def transform(self, rows):
        columns = zip(rows.cells.levels, rows.cells.codes.T, strict=True)
        return Parts(raw=np.array([[*map(len, known[codes])] for known, codes in columns], float).T)


def test_registering_a_kind_is_all_that_training_and_storing_need(monkeypatch):
    monkeypatch.setitem(KINDS, "length", LengthEncoder)
    lengths = np.arange(200) % 9 + 1
    X = SetArray([[chr(300 + row) * length] for row, length in enumerate(lengths)])
    with pytest.warns(DataWarning, match="like an identifier"):
        model = regressor(max_epochs=10).fit(X[:150], lengths[:150])
    assert pickle.loads(pickle.dumps(model)).score(X[150:], lengths[150:]) > 0.9
