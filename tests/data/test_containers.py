"""Targets, weights and keys get the conversion that features get, and records are sets."""

import datetime as dt
import enum
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from sksets import DataWarning, SetArray, future_targets, group_sets
from tests.data.contents import contents, elements
from tests.small import MAKERS, classifier, regressor, two_classes

X, Y = two_classes(24)
THIRD = np.arange(24) == 2

CONTAINERS = {
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "big-endian series": lambda values: pd.Series(values.astype(values.dtype.newbyteorder(">"))),
    "unmasked": np.ma.masked_array,
    "tensor": torch.tensor,
    "list of tensors": lambda values: list(torch.tensor(values)),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "polars": pl.Series,
    "pyarrow": lambda values: pa.chunked_array([values[:5], values[5:]]),
}
WITH_A_GAP = {
    "masked": lambda values: np.ma.masked_array(values, THIRD),
    "list of masked": lambda values: list(np.ma.masked_array(values, THIRD)),
    "nullable": lambda values: pd.Series(values).convert_dtypes().mask(THIRD),
    "polars": lambda values: pl.Series(pa.array(values, mask=THIRD)),
    "pyarrow": lambda values: pa.array(values, mask=THIRD),
}


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
def test_the_container_of_targets_and_weights_changes_nothing(hold):
    weights = np.arange(24) % 3 + 0.5
    for make in (classifier, regressor):
        expected = make(max_epochs=1).fit(X, Y, weights)
        model = make(max_epochs=1).fit(X, hold(Y), hold(weights))
        np.testing.assert_array_equal(model.predict(X), expected.predict(X))
        assert model.score(X, hold(Y), hold(weights)) == expected.score(X, Y, weights)


@pytest.mark.parametrize("hold", WITH_A_GAP.values(), ids=WITH_A_GAP)
def test_a_missing_target_weight_or_group_is_refused(hold):
    for make in MAKERS.values():
        with pytest.raises(ValueError, match="^y contains.*missing.*set 2"):
            make().fit(X, hold(Y))
    with pytest.raises(ValueError, match="y_val contains.*missing.*set 2"):
        regressor().fit(X, Y, X_val=X, y_val=hold(Y * 1.5))
    with pytest.raises(ValueError, match="sample_weight.*missing.*set 2"):
        regressor().fit(X, Y, hold(Y + 1))
    with pytest.raises(ValueError, match="missing"):
        SetArray(X, groups=hold(Y))


def test_a_big_endian_table_gives_the_sets_of_a_native_one():
    def grouped(order, index):
        def table(**columns):
            own = {k: v.astype(v.dtype.newbyteorder(order)) for k, v in columns.items()}
            return pd.DataFrame(own).set_index("key") if index else pd.DataFrame(own)

        rows = table(key=np.arange(30) % 6, at=np.arange(30.0), flux=np.arange(30, dtype="i2"))
        sets = table(key=np.arange(6)[::-1], now=np.full(6, 20), site=np.arange(6) // 2, y=Y[:6])
        options = {"target": "y", "time": "at", "cutoff": "now", "groups": "site"}
        found, y = group_sets(rows, "key", sets=sets, **options)
        labels = future_targets(
            rows, "key", time="at", cutoffs=[9], horizon=9, column="flux", agg="sum"
        )
        return contents(found), [*found.ids], [*found.groups], [*y], labels.to_numpy().tolist()

    for index in (False, True):
        assert grouped(">", index) == grouped("=", index)


RECORDS = [
    {"price": [1.0, 2.0], "item": ["tea", "jam"], "shop": "a"},
    {"price": [], "item": [], "shop": "b"},
    {"price": [3.0], "item": [None], "shop": "a"},
]
Basket = namedtuple("Basket", list(RECORDS[0]))
# Older pyarrow sorts the fields if it has to infer them.
STRUCTS = pa.array(RECORDS, pa.struct(list(pa.Table.from_pylist(RECORDS).schema)))
RECORD_FORMS = {
    "dicts": RECORDS,
    "dicts of arrays": [record | {"price": np.array(record["price"])} for record in RECORDS],
    "named tuples": [Basket(**record) for record in RECORDS],
    "pandas series": pd.Series(RECORDS),
    "pandas column": pd.DataFrame({"basket": RECORDS}),
    "pandas with arrow": pa.table({"basket": STRUCTS}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars series": pl.Series(RECORDS),
    "polars column": pl.DataFrame({"basket": RECORDS}),
    "pyarrow array": STRUCTS,
    "pyarrow column": pa.table({"basket": STRUCTS}),
}


@pytest.mark.parametrize("given", RECORD_FORMS.values(), ids=RECORD_FORMS)
def test_a_record_of_lists_is_a_set(given):
    sets = SetArray(given)
    assert list(sets.columns) == ["price", "item", "shop"]
    assert contents(sets) == [([[1, "tea"], [2, "jam"]], ["a"]), ([], ["b"]), ([[3, None]], ["a"])]


def test_a_record_with_lists_of_two_lengths_is_named():
    with pytest.raises(ValueError, match="Set 1 has 2 values in column 'a', but 1 in column 'b'"):
        SetArray([{"a": [1], "b": [1]}, {"a": [1, 2], "b": [1]}])


def test_a_container_that_cannot_be_read_is_named_with_what_to_pass():
    class Query:
        """Such as one that has not run."""

    for call, fix in (
        (lambda: SetArray(Query()), "Pass a list of sets"),
        (lambda: SetArray([Query()]), "must be an array, a list or a data frame"),
        (lambda: group_sets(Query(), "key"), "Pass a pandas, polars or pyarrow table"),
        (lambda: regressor().fit(X, Query()), "Pass a list or an array"),
        (lambda: regressor().fit(X, Y, Query()), "Pass a list or an array"),
    ):
        with pytest.raises(TypeError, match=f"of type 'Query'.*{fix}"):
            call()


@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame])
def test_transposed_series_get_the_way_out(hold):
    with pytest.raises(ValueError, match=r"\[s.T for s in X\]"):
        SetArray([hold(np.ones((3, length))) for length in (10, 12, 9)])


def test_timestamps_with_several_offsets_warn_and_keep_their_moment():
    moments = [
        dt.datetime(2024, 1, 1, 9, tzinfo=dt.timezone(dt.timedelta(hours=h))) for h in (1, 9)
    ]
    in_utc = pd.DataFrame({"at": pd.to_datetime(moments, utc=True)})
    with pytest.warns(DataWarning, match="'at'.*hour"):
        assert elements([pd.DataFrame({"at": moments})]) == elements([in_utc])
    with pytest.warns(DataWarning, match="'at'.*hour"):
        assert SetArray([pd.DataFrame({"at": [moment]}) for moment in moments]).sizes.sum() == 2


def test_several_targets_may_be_a_polars_array_column():
    y = np.c_[Y, np.arange(24.0)]
    found, expected = (regressor(max_epochs=1).fit(X, held) for held in (pl.Series(y), y))
    np.testing.assert_array_equal(found.predict(X), expected.predict(X))


def test_listed_labels_are_text_if_any_is():
    model = classifier(max_epochs=1).fit(X, [1, "other"] * 12)
    assert model.classes_.tolist() == ["1", "other"]
    plans = enum.Enum("Plan", {"BASIC": "basic", "PLUS": "plus"}, type=str)
    assert classifier(max_epochs=1).fit(X, [*plans] * 12).classes_.tolist() == ["basic", "plus"]


def test_a_big_endian_groupby_is_read():
    table = pd.DataFrame({"key": [0, 1, 0], "flux": np.array([1, 2, 3], ">f4")})
    assert SetArray(table.groupby("key")).to_frame()["flux"].tolist() == [1, 3, 2]


@pytest.mark.parametrize("record", [dict, Basket])
def test_records_are_read_the_same_after_pickling(record):
    baskets = pd.Series([record(**fields) for fields in RECORDS])
    for X in (baskets, baskets.to_frame("basket")):
        assert elements(pickle.loads(pickle.dumps(X))) == elements(X)


class Ragged:
    """Like an Awkward array, which numpy cannot convert."""

    def __array__(self, dtype=None, copy=None):
        raise ValueError("cannot convert to RegularArray")


def test_a_container_that_numpy_refuses_is_named():
    for call, name in (
        (lambda: SetArray(Ragged()), "X"),
        (lambda: SetArray([Ragged()]), "Set 0"),
        (lambda: regressor().fit(X, Ragged()), "y"),
    ):
        with pytest.raises(TypeError, match=f"{name} is of type 'Ragged'.*Convert it"):
            call()


def test_a_cell_of_numbers_and_lists_names_its_column():
    with pytest.raises(ValueError, match="Column 'v'"):
        group_sets(pd.DataFrame({"key": [1, 1], "v": [[1, 2], [1, [2]]]}), "key")


def test_a_wrong_length_names_its_set():
    with pytest.raises(ValueError, match="gives set 2 the size 4"):
        SetArray.from_padded(np.zeros((4, 3, 1)), lengths=[1, 2, 4, 3])


def test_large_integers_keep_their_digits_beside_signed_ones():
    values = pd.Series([np.uint64(2**60 + 1), np.int64(1)], dtype=object)
    frame = group_sets(pd.DataFrame({"key": 1, "v": values}), "key").to_frame()
    assert frame["v"].tolist() == [2**60 + 1, 1]
