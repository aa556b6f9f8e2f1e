import numpy as np
import pandas as pd
import pytest

from sksets import group_sets
from sksets._data import read_sets
from sksets._encoding import Moments, Needs, encoding, fit_encoding
from tests.strategies import COLUMN_TYPES, make_tables


def encode(X):
    store = read_sets(X)
    encoded = fit_encoding(store, None, Needs()).encode(store, np.float64)
    (elements,) = encoded.tables
    return *elements, *encoded.features, encoded.statistics


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_streamed_moments_equal_numpy(scale):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(100, 3)) + np.array([0, 1e6, -5])) * np.arange(1, 101)[:, None]
    values[rng.random(values.shape) < 0.3] = np.nan
    moments = Moments(3)
    for piece in np.array_split(values * scale, 40):
        moments.pool(piece)
    np.testing.assert_allclose(moments.mean[0] / scale, np.nanmean(values, 0))
    np.testing.assert_allclose(moments.spread[0] / scale, np.nanstd(values, 0))


def test_small_batches_encode_like_one(monkeypatch):
    X, _ = make_tables(list(COLUMN_TYPES), ["datetime", "string"], [3, 0, 9, 1, 0, 30] * 3).group()
    expected = encode(X)
    monkeypatch.setattr(encoding, "BATCH_CELLS", 300)
    monkeypatch.setattr("sksets._data.store.table._CHUNK_CELLS", 100)
    for found, wanted in zip(encode(X), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_each_element_knows_how_many_share_its_category():
    table = pd.DataFrame({"key": [0, 0, 0, 1], "rank": ["J", "2", "J", "J"]})
    numbers, *_ = encode(group_sets(table, "key"))
    assert numbers[:-1, 0].tolist() == [0.5, 1, 0.5, 1]  # the last is the null row
