import itertools

import numpy as np
import pandas as pd

from sksets import SetArray
from tests.data.contents import every_type, fingerprints


def test_equal_content_gives_equal_fingerprints():
    values = np.array([[0.1, 0.0], [np.nan, 3.0]], dtype=np.float32)
    other = np.array([[-np.nan, 3.0], [values[0, 0], -0.0]])
    assert fingerprints(SetArray([values])) == fingerprints(SetArray([other]))
    assert fingerprints(SetArray([["a"], ["b"]]))[1] == fingerprints(SetArray([["b"]]))[0]


def test_different_sets_of_round_numbers_never_collide():
    rows = list(itertools.product([-2.0, -1.0, 0.0, 1.0, 2.0, np.nan], repeat=2))
    sets = [
        np.array(chosen).reshape(-1, 2)
        for size in range(4)
        for chosen in itertools.combinations_with_replacement(rows, size)
    ]
    found = fingerprints(SetArray(sets))
    assert len(set(found)) == len(sets)
    share_of_ones = np.unpackbits(found.view(np.uint8)).reshape(-1, 64).mean(axis=0)
    np.testing.assert_allclose(share_of_ones, 0.5, atol=0.03)


def test_every_kind_of_column_counts_at_both_levels():
    for values in ([1, 2], ["a", None], pd.to_datetime(["2020", "2021"])):
        for column in (values, [[value] for value in values]):
            X = SetArray(pd.DataFrame({"same": [[0], [0]], "c": column}))
            assert len(set(fingerprints(X))) == 2


def test_chunks_and_views_change_nothing(monkeypatch):
    X = every_type().group()[0]
    expected = fingerprints(X)
    monkeypatch.setattr("sksets._data.store.table._CHUNK_CELLS", 8 * 40)
    np.testing.assert_array_equal(fingerprints(X), expected)
    np.testing.assert_array_equal(fingerprints(X[[1, 3, 1, 3, 0, 1]]), expected[[1, 3, 1, 3, 0, 1]])
