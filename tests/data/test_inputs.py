import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

from sksets import SetArray
from sksets._data import FEATURES, as_set_array, read_sets
from sksets._data.checks import limits
from tests.data.contents import contents, elements, fit, table_of

LISTS = [[[1.0, 2.0], [3.0, 0.0]], [], [[5.0, 6.0]]]
ARRAYS = [np.array(rows).reshape(-1, 2) for rows in LISTS]
COLUMNS = {name: [array[:, j].tolist() for array in ARRAYS] for j, name in enumerate("ab")}
RECORDS = [[dict(zip("ab", row, strict=True)) for row in rows] for rows in LISTS]
PADDED = np.array([LISTS[0], [[np.inf, np.nan]] * 2, [LISTS[2][0], [np.inf, 9]]])
FRAMES = [dict(zip("ab", array.T, strict=True)) for array in ARRAYS]

SPELLINGS = {
    "arrays": lambda: ARRAYS,
    "tuple": lambda: tuple(ARRAYS),
    "nested lists": lambda: LISTS,
    "mixed dtypes": lambda: [ARRAYS[0].astype(np.int8), np.array([]), ARRAYS[2].astype(object)],
    "object array": lambda: pd.Series(ARRAYS).to_numpy(),
    "series": lambda: pd.Series(ARRAYS),
    "series with a gap": lambda: pd.Series([ARRAYS[0], None, ARRAYS[2]]),
    "polars series": lambda: pl.Series(LISTS),
    "arrow array": lambda: pa.array(LISTS),
    "records": lambda: RECORDS,
    "structured arrays": lambda: [pd.DataFrame(f).to_records(index=False) for f in FRAMES],
    "tensors": lambda: [torch.tensor(a, requires_grad=True) for a in ARRAYS],
    "bfloat16": lambda: [torch.tensor(a, dtype=torch.bfloat16) for a in ARRAYS],
    "sparse": lambda: [scipy.sparse.csr_matrix(a) for a in ARRAYS],
    "pandas frames": lambda: [pd.DataFrame(f) for f in FRAMES],
    "polars frames": lambda: [pl.DataFrame(f) for f in FRAMES],
    "arrow tables": lambda: [pa.table(f) for f in FRAMES],
    "mixed frames": lambda: [pa.record_batch(FRAMES[0]), [], pd.DataFrame(FRAMES[2])[["b", "a"]]],
    "pandas lists": lambda: pd.DataFrame(COLUMNS),
    "polars lists": lambda: pl.DataFrame(COLUMNS),
    "arrow lists": lambda: pa.table(COLUMNS),
    "arrow-backed lists": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "column of arrays": lambda: pd.DataFrame({"points": ARRAYS}),
    "pandas structs": lambda: pa.table({"s": RECORDS}).to_pandas(),
    "polars structs": lambda: pl.DataFrame({"s": RECORDS}),
    "arrow structs": lambda: pa.table({"s": [RECORDS[2], RECORDS[0], None, RECORDS[2]]})[1:],
    "lengths": lambda: SetArray.from_padded(PADDED, lengths=[2, 0, 1]),
    "mask": lambda: SetArray.from_padded(torch.tensor(PADDED), mask=np.isfinite(PADDED[..., 0])),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_sets(spelling):
    sets, schema = fit(SPELLINGS[spelling]())
    assert elements(sets) == LISTS
    assert not schema.flat


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_scalar_columns_beside_lists_are_set_level(library):
    sets, schema = fit(library({"age": [30, 40], "item": [["a", None], []]}))
    assert [(c.name, c.kind, c.table == FEATURES) for c in schema.columns] == [
        ("age", "number", True),
        ("item", "category", False),
    ]
    assert contents(sets) == [([["a"], [None]], [30]), ([], [40])]


@pytest.mark.parametrize("options", [{}, {"sort": False}, {"as_index": False}])
def test_groupby_keeps_its_own_order_and_drops_its_key(options):
    groups = pd.DataFrame({"k": ["b", "a", "b"], "v": [1.0, 2.0, 3.0]}).groupby("k", **options)
    sets = SetArray(groups)
    assert sets.columns == ["v"]
    assert list(sets.ids) == [key for key, _ in groups]
    assert elements(sets) == [part[["v"]].to_numpy().tolist() for _, part in groups]


def test_groupby_respects_selection_and_unobserved_categories():
    table = pd.DataFrame({"k": pd.Categorical(["c", "a"], list("abc")), "v": [1, 2], "w": [3, 4]})
    groups = table.groupby("k", observed=False)
    assert (
        elements(SetArray(groups[["w"]])) == elements(SetArray(groups["w"])) == [[[4]], [], [[3]]]
    )


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        ([np.array([1, 2]), np.array([3, 4])], [[[1], [2]], [[3], [4]]]),
        ([[1, 2], [3]], [[[1], [2]], [[3]]]),
        ([["a", "b"], ["c", "a"]], [[["a"], ["b"]], [["c"], ["a"]]]),
        ([{"b", "a"}, set()], [[["a"], ["b"]], []]),
        ([pd.Series(["a"], dtype="category"), pl.Series(["b"])], [[["a"]], [["b"]]]),
        ([[[1.5, "a"], [2, "b"]]], [[[1.5, "a"], [2, "b"]]]),
        (np.arange(4).reshape(2, 2, 1), [[[0], [1]], [[2], [3]]]),
        ([np.ma.masked_equal([1, 2], 2)], [[[1], [None]]]),
        ([np.ma.masked_equal([1.0, 2.0], 2)], [[[1], [None]]]),
        ([range(2), pd.Series([[3], [4]])], [[[0], [1]], [[3], [4]]]),
        (np.array([([1, 2],), ([3, 4],)], [("v", int, 2)]), [[[1], [2]], [[3], [4]]]),
    ],
)
def test_forms_that_are_always_sets(X, expected):
    sets, schema = fit(X)
    assert elements(sets) == expected
    assert not schema.flat


def test_equally_long_lists_of_numbers_are_flat_with_a_warning():
    with pytest.warns(UserWarning, match=r"flat table.*np.array\(s\)"):
        sets, schema = fit([[1, 2], [3, 4]])
    assert schema.flat
    assert (
        elements(sets)
        == elements(as_set_array(read_sets([[1, 2], [3, 4]])))
        == [[[1, 2]], [[3, 4]]]
    )


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([True, None], "number", [1, None]),
        ([Decimal("1.25"), None], "number", [1.25, None]),
        ([10**30, 1], "number", [1e30, 1]),
        (pd.Categorical([1, 2.5]), "category", ["1", "2.5"]),
        (pd.arrays.SparseArray([0, 2]), "number", [0, 2]),
        ([b"x", None], "category", ["x", None]),
        ([dt.date(1970, 1, 2), None], "datetime", [86400, None]),
        (pd.period_range("1970-01-02", periods=2), "datetime", [86400, 172800]),
        ([dt.time(1, 0, 30), None], "duration", [3630, None]),
        (np.array([1500, "NaT"], dtype="m8[ms]"), "duration", [1.5, None]),
    ],
)
def test_kind_and_values_of_a_column(values, kind, expected):
    sets, schema = fit([pd.DataFrame({"c": values})])
    assert schema.columns[0].kind == kind
    assert [row[0] for row in elements(sets)[0]] == expected


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "value", [2**60 + 1, True, Decimal("1.5"), b"x", dt.time(1), dt.date(2024, 1, 2), None]
)
def test_a_column_with_a_gap_is_read_as_pandas_objects_are(library, value):
    found, schema = fit([library({"c": [value, None]})])
    expected, expected_schema = fit([pd.DataFrame({"c": [value, None]}, dtype=object)])
    assert (elements(found), schema) == (elements(expected), expected_schema)
    assert table_of(found).fields[0].source == table_of(expected).fields[0].source


def test_frames_are_joined_by_value_in_their_own_order():
    frames = [
        pd.DataFrame({"c": pd.Categorical(["a", "b"]), "n": [1, 2]}),
        pd.DataFrame({"c": [np.nan], "n": [None]}),
        pd.DataFrame({"c": pd.Categorical(["b"]), "n": [0.5]}),
        pd.DataFrame({"c": pd.Categorical(["b", "a"]), "n": [3, 4]}),
    ]
    expected = [[[1, "a"], [2, "b"]], [[None, None]], [[0.5, "b"]], [[3, "b"], [4, "a"]]]
    assert elements(SetArray(frames)) == expected


def test_float32_stays_float32_and_slices_copy_nothing():
    values = np.ones((4, 3, 2), dtype=np.float32)
    sets = SetArray(values)
    assert np.shares_memory(table_of(sets).read(slice(2, 5)).numbers, values)
    assert SetArray([values[0], np.array([])])._store.dtype_at("auto") is np.float32
    assert SetArray(values.astype(int))._store.dtype_at("auto") is np.float64
    mixed = SetArray([pd.DataFrame({"a": values[0, :2, 0], "b": pd.array([1, None])})])
    assert mixed._store.dtype_at("auto") is np.float32
    assert table_of(mixed).read(slice(None)).numbers.dtype == np.float64


def _endless():
    nested = []
    nested += [nested, nested]
    return nested


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([np.ones((2, 3)), np.ones((2, 4))], ValueError, "Set 1 has 4 columns.*have 3"),
        ([[[1, 2], [3]]], ValueError, "Set 0 has elements of 1 and of 2 columns"),
        ([np.ones((1, 2)), [], [[0, -np.inf]]], ValueError, "Set 2 contains infinity.*'x1'"),
        (pd.DataFrame({"a": [[1]], "b": np.inf}, ["k"]), ValueError, "'k' contains inf.*'b'"),
        ([[1, [2, 3]], []], ValueError, "nested too deeply"),
        ([[[1, 2], 3]], ValueError, "Set 0 has elements of 1 and of 2 columns"),
        (np.ones(3), ValueError, "Reshape your data"),
        (["egg", "rice"], ValueError, "Reshape your data"),
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        (np.empty((0, 2)), ValueError, r"0 sample\(s\)"),
        ([[], []], ValueError, r"0 feature\(s\)"),
        (scipy.sparse.eye(3), TypeError, "sparse"),
        ([np.ones((1, 2)), None], TypeError, "Set 1 is of type 'NoneType'"),
        ({"a": np.ones((1, 2))}, TypeError, r"list\(X.values\(\)\)"),
        (iter(ARRAYS), TypeError, "cannot be read as sets"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        (np.array([[1, {}]], dtype=object), TypeError, "argument must be a string.* number"),
        ([pd.DataFrame({"a": [dt.date.min, 1]})], TypeError, r"'a' .* \['date', 'int'\]"),
        ([pd.DataFrame({"a": [np.timedelta64(1, "s"), 1.5]})], TypeError, "'timedelta64'"),
        ([np.array(["a"]), np.array([1.0])], ValueError, "Set 0 holds text, but set 1"),
        ([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], ValueError, r"set 1 lacks \['a'\]"),
        ([pd.DataFrame({"a": [1]}), pd.DataFrame({"a": ["x"]})], ValueError, "'a' holds text.*1"),
        ([pd.DataFrame([[1, 2]], columns=["a", "a"])], ValueError, "More than one column"),
        (pd.DataFrame({"a": [[1], [2]], "b": [[1], []]}), ValueError, "Set 1 has 1 .*'a'.*0.*'b'"),
        (pd.DataFrame({"k": [1, None], "v": 1}).groupby("k"), ValueError, "missing key in row 1"),
        (np.ones((1, 1, 1, 1)), ValueError, "nested too deeply"),
        ([np.ones((1, 1, 1))], ValueError, "nested too deeply"),
        ([pd.DataFrame({"a": [[[1, 2]]]})], ValueError, "'a' is nested too deeply"),
        (_endless(), ValueError, "nested too deeply"),
        (np.broadcast_to(1.0, (9, 10**8)), ValueError, "100,000,000 columns"),
        ([scipy.sparse.coo_matrix((10**6, 10**4))], ValueError, "once dense"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(X, error, message):
    with pytest.raises(error, match=message):
        fit(X)


def test_too_many_categories_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match="'x0' has 3 categories"):
        fit([["a", "b", "c"]])
    with pytest.raises(ValueError, match="'x0' has 3 categories"):
        fit([np.arange(3)], categorical_features=[0])


@pytest.mark.parametrize(
    "options",
    [
        {"lengths": [3, 0, 0]},
        {"lengths": [-1, 0, 0]},
        {"lengths": [0.5, 0, 0]},
        {"lengths": [1]},
        {"mask": np.ones((3, 3), bool)},
        {"mask": np.full((3, 2), 2)},
        {"mask": np.ones((3, 2), bool), "lengths": [1, 1, 1]},
    ],
)
def test_from_padded_refuses_impossible_padding(options):
    with pytest.raises(ValueError, match="lengths|mask"):
        SetArray.from_padded(np.ones((3, 2, 1)), **options)
