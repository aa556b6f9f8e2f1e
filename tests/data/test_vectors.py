import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sksets import SetArray, group_sets, inspection
from sksets.preprocessing import SetStatistics
from tests.data.contents import elements, fit, predict
from tests.refusals import refused_unless_allowed
from tests.small import regressor

VECTORS = [[1.0, 2.0], None, [3.0, 4.5]]
EXPECTED = [[[7, 1.0, 2.0], [9, 3.0, 4.5]], [[8, None, None]]]


def table_with(make, vectors):
    return make({"key": [0, 1, 0], "n": [7, 8, 9], "v": vectors})


@pytest.mark.parametrize(
    "table",
    [
        table_with(pd.DataFrame, VECTORS),
        table_with(pd.DataFrame, [np.float16([1, 2]), np.nan, np.float16([3, 4.5])]),
        table_with(pd.DataFrame, [(1, 2), [], (3, 4.5)]),
        table_with(pl.DataFrame, VECTORS),
        table_with(pl.DataFrame, pl.Series(VECTORS, dtype=pl.Array(pl.Float32, 2))),
        table_with(pa.table, VECTORS),
        table_with(pa.table, pa.array(VECTORS, pa.list_(pa.float32(), 2))),
        table_with(pa.table, VECTORS).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_vectors_are_one_column_from_any_library(table, tmp_path):
    X = group_sets(table, "key")
    for piece in (X[:1], X[1:]):
        piece.save(tmp_path, append=True)
    regrouped = group_sets(X.to_frame(), "key")
    for found in (X, pickle.loads(pickle.dumps(X)), SetArray.load(tmp_path), regrouped):
        assert (found.columns, elements(found)) == (["n", "v"], EXPECTED)
    assert elements(predict([X[0], X[1]], X)) == EXPECTED
    assert elements(predict([X[1]], X)) == EXPECTED[1:]


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1.0], [1.0], [1.0, 2.0]], "'v' has a list of 2 numbers in row 2, but of 1 in row 0"),
        ([["a"], ["b"], ["c"]], "'v' is nested too deeply"),
        ([[[1.0]], [[1.0]], [[1.0]]], "'v' is nested too deeply"),
        ([[1.0, 1.0], [1.0, np.inf], None], "Set 1 contains infinity in column 'v'"),
    ],
)
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_bad_vectors_are_named(make, vectors, message):
    with pytest.raises(ValueError, match=message):
        group_sets(table_with(make, vectors), "key")


def test_vectors_of_another_length_are_refused_at_predict():
    longer, fitted_on = (
        group_sets(table_with(pd.DataFrame, v), "key") for v in ([[1, 2, 3]] * 3, VECTORS)
    )
    with pytest.raises(ValueError, match="vectors of 3 numbers, but it held vectors of 2"):
        predict(longer, fitted_on)


@pytest.mark.parametrize("time", [None, "t"])
def test_a_vector_is_learned_from_and_counts_as_one_column(time):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(900, 20)).astype(np.float16)
    table = pd.DataFrame({"key": np.arange(900) // 3, "t": np.arange(900) % 3, "v": list(vectors)})
    X, y = group_sets(table, "key", time=time), vectors[:, 4].reshape(300, 3).sum(1, dtype=float)
    model = regressor().fit(X[:200], y[:200])
    found = inspection.feature_importance(model, X[200:], y[200:], n_repeats=1, random_state=0)
    assert found.index.tolist() == ["v", "t"] and model.score(X[200:], y[200:]) > 0.9
    statistics = SetStatistics().set_output(transform="pandas").fit_transform(X)
    np.testing.assert_allclose(statistics["v_4_sum"], y)


@pytest.mark.slow
def test_half_precision_is_never_widened_whole():
    vectors = (
        np.random.default_rng(0).standard_normal((200_000, 128), np.float32).astype(np.float16)
    )
    column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), 128)
    model = regressor(max_epochs=0, early_stopping=False)
    model.fit(np.ones((2, 1)), [0, 1])  # so that imports do not count
    tracemalloc.start()
    X = group_sets(pa.table({"key": np.arange(200_000) // 500, "v": column}), "key")
    grouping = tracemalloc.get_traced_memory()[1]
    model.fit(X, np.arange(400))
    fitting = tracemalloc.get_traced_memory()[1] - grouping
    tracemalloc.stop()
    assert grouping < 1.5 * vectors.nbytes and fitting < 2 * vectors.nbytes


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"v": np.ones((3, 4))}),
        pa.table({"v": pa.array([[1.0] * 4] * 3, pa.list_(pa.float32(), 4))}),
        pd.DataFrame({"v": list(np.ones((3, 32)))}),
    ],
)
def test_an_array_per_row_of_a_frame_is_a_set_only_if_allowed(frame):
    sets, _ = refused_unless_allowed("vectors", "'v' holds arr", lambda allow: fit(frame, allow))
    assert sets.shape == (3, 1)
