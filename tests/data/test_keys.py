"""Keys match exactly, or the user hears of it."""

import numpy as np
import pandas as pd
import pytest

from sksets import DataWarning, SetArray, future_targets, group_sets
from sksets._data import read_sets
from sksets.inspection import column_report
from sksets.preprocessing import SetStatistics
from tests.small import regressor

HUGE = 1_700_000_000_000_000_001


def rows(who, **more):
    return pd.DataFrame({"shop": 1, "who": who, "t": np.arange(len(who)), "x": 1.0, **more})


def with_cutoff(ours, theirs, by):
    return group_sets(ours, by, sets=theirs[by], time="t", cutoff=9)


def two_tables(ours, theirs, by):
    return group_sets({"a": ours, "b": theirs}, by)


def among(ours, theirs, by):
    return future_targets(ours, by, time="t", cutoffs=5, horizon=1, among=theirs, until=9)


def appended(ours, theirs, by, folder):
    group_sets(theirs, by).save(folder)
    group_sets(ours, by).save(folder, append=True)
    return SetArray.load(folder)


@pytest.fixture(params=[with_cutoff, two_tables, among, appended], ids=lambda f: f.__name__)
def join(request, tmp_path):
    if request.param is appended:
        return lambda *arguments: appended(*arguments, tmp_path)
    return request.param


@pytest.mark.parametrize("by", [["who"], ["shop", "who"]], ids=["simple", "composite"])
@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (["42", "1000"], ["0042", "1000"], "differ only in leading zeros"),
        (["17.0", "5"], ["17", "5"], "differ only in leading zeros or decimals"),
        (["Ann ", "bo"], ["ann", "bo"], "differ only in spaces, case"),
        ([float(HUGE), 5], [HUGE, 5], "too long for a float"),
        (np.float32([2**24 + 1, 5]), [2**24 + 1, 5], "too long for a float"),
        (["1.7E+18", "5"], [str(HUGE), "5"], "too long for a float"),
    ],
)
def test_keys_that_nearly_match_are_told(join, by, ours, theirs, message):
    with pytest.warns(DataWarning, match=f"'who'.*{message}"):
        join(rows(ours), rows(theirs), by)


@pytest.mark.parametrize("by", [["who"], ["shop", "who"]], ids=["simple", "composite"])
def test_signed_and_unsigned_keys_match_exactly(by, tmp_path):
    ours = rows(np.array([HUGE, HUGE + 1, HUGE + 1, 2**63 + 1], np.uint64))
    theirs = rows(np.array([HUGE + 1, HUGE + 2, -1], np.int64))
    assert with_cutoff(ours, theirs, by).sizes.tolist() == [2, 0, 0]
    both = two_tables(ours, theirs, by)
    assert both.ids.get_level_values("who").tolist() == [HUGE, HUGE + 1, 2**63 + 1, HUGE + 2, -1]
    assert both.sizes.tolist() == [1, 3, 1, 1, 1]
    stored = appended(ours, theirs, by, tmp_path).ids.get_level_values("who").tolist()
    assert stored == [HUGE + 1, HUGE + 2, -1, HUGE, HUGE + 1, 2**63 + 1]


def test_a_decimal_key_that_passed_through_float32_is_told():
    with pytest.warns(DataWarning, match="'who'.*are ignored"):
        with_cutoff(rows(np.float32([0.1, 5])), rows([0.1, 5]), ["who"])


def test_keys_that_truly_differ_stay_quiet(join):
    assert len(join(rows(["1.10", "a01", "10", "5"]), rows(["1.1", "a1", "1", "5"]), ["who"]))


def test_an_appended_piece_has_its_key_columns_put_in_the_folders_order(tmp_path):
    group_sets(rows([77]), ["shop", "who"]).save(tmp_path)
    group_sets(rows([78]), ["who", "shop"]).save(tmp_path, append=True)
    assert SetArray.load(tmp_path).ids.tolist() == [(1, 77), (1, 78)]
    with pytest.warns(DataWarning, match="'who' has different types"):
        group_sets(rows(["79"]), ["shop", "who"]).save(tmp_path, append=True)


def baskets(name, dtype=int):
    products = np.random.default_rng(0).integers(12, size=(100, 4)) * 7919 % 1000
    table = pd.DataFrame({"k": np.arange(100).repeat(4), name: products.ravel().astype(dtype)})
    return group_sets(table, "k"), (products == 919).sum(1)


@pytest.mark.parametrize(
    ("name", "dtype", "read_as"),
    [
        ("product_id", int, "category"),
        ("StoreID", float, "category"),
        ("StockCode", int, "category"),
        ("PRODUCTID", int, "category"),
        ("store_nbr", int, "category"),
        ("sku", int, "category"),
        ("paid", int, "number"),
        ("visit_number", int, "number"),
    ],
)
def test_repeating_integers_named_like_an_id_are_categories(name, dtype, read_as):
    model = regressor(max_epochs=1).fit(*baskets(name, dtype))
    assert column_report(model).loc[name, "read_as"] == read_as


def test_ids_that_cannot_be_categories_are_told():
    with pytest.warns(DataWarning, match="product_id.*categorical_features"):
        SetStatistics().fit(baskets("product_id")[0])
    lines = pd.DataFrame({"k": np.arange(400) // 4, "order_id": np.arange(400) // 2})
    with pytest.warns(DataWarning, match="'order_id' is named like an identifier"):
        regressor(max_epochs=1).fit(group_sets(lines, "k"), np.arange(100) % 3)


def test_a_table_with_no_time_does_not_change_the_type_of_the_ids_under_a_cutoff():
    orders = pd.DataFrame({"key": [1, 2], "day": [1, 2], "amount": [5.0, 6.0]})
    cards = pd.DataFrame({"key": [1.0, 2.0], "limit": [7.0, 8.0]})
    time = {"orders": "day", "cards": None}
    X = group_sets({"orders": orders, "cards": cards}, "key", time=time, cutoff=3)
    assert X.ids.get_level_values("key").dtype == np.int64


@pytest.mark.parametrize(("cutoff", "limits"), [(3, [[7.0], [8.0]]), (2, [[7.0]])])
def test_a_key_with_no_row_before_the_cutoff_lends_its_other_rows_to_no_set(cutoff, limits):
    orders = pd.DataFrame({"key": [1, 2], "day": [1, 2]})
    cards = pd.DataFrame({"key": [3, 1, 2, 4], "limit": [9.0, 7.0, 8.0, 9.0]})
    time = {"orders": "day", "cards": None}
    X = group_sets({"orders": orders, "cards": cards}, "key", time=time, cutoff=cutoff)
    table = read_sets(X).tables[1]
    assert table.sizes.tolist() == [1] * len(limits)
    assert table.read().numbers.tolist() == limits
