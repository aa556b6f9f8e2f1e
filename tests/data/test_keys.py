"""One key has one form, and keys that may or may not be one are refused."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from sksets import SetArray, future_targets, group_sets
from sksets._data import allowing, read_per_set, read_sets
from sksets.inspection import column_report
from tests.refusals import refused_unless_allowed
from tests.small import regressor

HUGE = 1_700_000_000_000_000_001


def rows(who, **more):
    return pd.DataFrame({"shop": 1, "who": who, "t": np.arange(len(who)), "x": 1.0, **more})


def with_cutoff(ours, theirs, by, allow=()):
    return group_sets(ours, by, sets=theirs[by], time="t", cutoff=9, allow=allow).sizes.tolist()


def two_tables(ours, theirs, by, allow=()):
    return group_sets({"b": theirs, "a": ours}, by, allow=allow).table("a").sizes.tolist()


def among(ours, theirs, by, allow=()):
    options = {"time": "t", "cutoffs": 0, "horizon": 9, "until": 9, "agg": "count", "allow": allow}
    found = future_targets(ours, by, among=theirs.assign(t=-1), **options)
    return theirs.merge(found, on=by)["target"].tolist()


JOINS = pytest.mark.parametrize("join", [with_cutoff, two_tables, among])
KEYS = pytest.mark.parametrize("by", [["who"], ["shop", "who"]], ids=["simple", "composite"])


@JOINS
@KEYS
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["17.0", "5", "17"], [17, 5]),
        ([17.0, 5.0, 17.0], ["17", "5"]),
        ([17, "C5", "17"], ["17", "C5"]),
        ([Decimal("17.0"), Decimal(5), Decimal(17)], ["17 ", "5"]),
        (["cafe\u0301", "b", "\u00a0café"], ["café", "b"]),
        ([uuid.UUID(int=n) for n in (1, 2, 1)], [str(uuid.UUID(int=n)) for n in (1, 2)]),
    ],
)
def test_one_key_in_several_forms_is_one_key(join, by, ours, theirs):
    assert join(rows(ours), rows(theirs), by) == [2, 1]


def test_a_decimal_key_that_passed_through_float32_still_matches():
    assert with_cutoff(rows(np.float32([0.1, 5])), rows([0.1, 5]), ["who"]) == [1, 1]


@KEYS
def test_spellings_merge_within_a_table_and_others_stay_as_given(by):
    table = rows(["b ", 7, "b", "7.0", " c"])
    for X in (group_sets(table, by), SetArray(table.groupby(by, sort=False))):
        assert X.ids.get_level_values("who").tolist() == ["b", "7", "c"]
        assert X.sizes.tolist() == [2, 2, 1]
    assert group_sets(rows(["1.0", "b "]), by).ids.get_level_values("who").tolist() == ["1.0", "b "]
    assert group_sets(table, "t", groups="who").groups.tolist() == ["b", "7", "b", "7", "c"]


@JOINS
@KEYS
@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (["42", "1000"], ["0042", "1000"], "leading zeros"),
        ([42, 1000], ["0042", "1000"], "leading zeros"),
        (["Ann ", "bo"], ["ann", "bo"], "case"),
    ],
)
def test_keys_that_may_differ_are_refused(join, by, ours, theirs, message):
    sizes = refused_unless_allowed(
        "similar_keys",
        f"'who'.*differ only in {message}",
        lambda allow: join(rows(ours), rows(theirs), by, allow),
    )
    assert sizes[:2] == [0, 1]


@pytest.mark.parametrize(
    "keys", [[float(HUGE), 5], np.float32([2**24 + 1, 5]), ["1.7E+18", "5"], [4.00123e12, 5]]
)
def test_keys_that_have_lost_digits_are_refused(keys):
    refused_unless_allowed(
        "rounded_keys", "'who'.*lost digits", lambda own: group_sets(rows(keys), "who", allow=own)
    )


@KEYS
def test_signed_and_unsigned_keys_match_exactly(by, tmp_path):
    ours = rows(np.array([HUGE, HUGE + 1, HUGE + 1, 2**63 + 1], np.uint64))
    theirs = rows(np.array([HUGE + 1, HUGE + 2, -1], np.int64))
    assert with_cutoff(ours, theirs, by) == [2, 0, 0]
    both = group_sets({"a": ours, "b": theirs}, by)
    assert both.ids.get_level_values("who").tolist() == [HUGE, HUGE + 1, 2**63 + 1, HUGE + 2, -1]
    assert both.sizes.tolist() == [1, 3, 1, 1, 1]
    for piece in (theirs[1:], ours):
        group_sets(piece, by).save(tmp_path, append=True)
    stored = SetArray.load(tmp_path).ids.get_level_values("who").tolist()
    assert stored == [HUGE + 2, -1, HUGE, HUGE + 1, 2**63 + 1]


@JOINS
def test_keys_that_truly_differ_stay_apart(join):
    ours, theirs = rows(["1.10", "a01", "10", "5"]), rows(["1.1", "a1", "1", "5"])
    assert join(ours, theirs, ["who"])[:4] == [0, 0, 0, 1]
    assert join(rows([4001234567890.0, 5]), rows([4001234567891, 5]), ["who"])[:2] == [0, 1]


def test_labels_that_mix_numbers_and_numbers_as_text_are_refused():
    def read(allow):
        with allowing(allow):
            return read_per_set([1.0, "1"], "y").tolist()

    assert refused_unless_allowed("similar_classes", "y mixes numbers", read) == ["1.0", "1"]
    assert read_per_set([1, "other"], "y").tolist() == ["1", "other"]


def test_an_appended_piece_has_its_key_columns_put_in_the_folders_order(tmp_path):
    group_sets(rows([77]), ["shop", "who"]).save(tmp_path)
    group_sets(rows([78]), ["who", "shop"]).save(tmp_path, append=True)
    assert SetArray.load(tmp_path).ids.tolist() == [(1, 77), (1, 78)]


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


def test_a_placeholder_among_ids_is_a_missing_key_but_a_name_among_names():
    rows = pd.DataFrame({"k": ["c1", "NA", "c2", "NA"], "v": 1.0})
    X = refused_unless_allowed("missing_keys", "row 1", lambda a: group_sets(rows, "k", allow=a))
    assert X.ids.tolist() == ["c1", "c2"]
    assert len(group_sets(rows.assign(k=["DE", "NA", "FR", "NA"]), "k")) == 3
