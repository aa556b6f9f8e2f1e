import numpy as np
import pandas as pd
import pytest

from sksets import SetArray, group_sets
from sksets._data import read_sets
from sksets._encoding import Moments, SetsEncoding, sets, table_fit
from tests.strategies import COLUMN_TYPES, make_tables


def encode(X, raw=False):
    store = read_sets(X)
    fitted = SetsEncoding.fit(store, statistics=True, keep_constant=False)
    (elements,), features, statistics, *_ = fitted.encode(store, np.float64)
    return *elements, *features, fitted.raw_statistics(store, np.float64)[0] if raw else statistics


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
    monkeypatch.setattr(sets, "_BATCH_CELLS", 300)
    monkeypatch.setattr(table_fit, "_BATCH_CELLS", 100)
    for found, wanted in zip(encode(X), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_statistics_equal_a_group_by():
    rng = np.random.default_rng(0)
    X = SetArray([rng.normal(size=(size, 1)) for size in (3, 1, 8)])
    numbers, *_, statistics = encode(X, raw=True)
    grouped = pd.DataFrame(numbers).groupby(np.arange(3).repeat(X.sizes))
    parts = grouped.mean(), grouped.sum(), grouped.std(ddof=0), grouped.min(), grouped.max()
    np.testing.assert_allclose(statistics, np.column_stack([X.sizes, np.log1p(X.sizes), *parts]))


def test_each_element_knows_how_many_share_its_category():
    table = pd.DataFrame({"key": [0, 0, 0, 1], "rank": ["J", "2", "J", "J"]})
    assert encode(group_sets(table, "key"))[0][:, 0].tolist() == [0.5, 1, 0.5, 1]
