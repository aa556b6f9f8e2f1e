import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.utils import estimator_checks

from sksets import group_sets
from sksets.datasets import make_orders
from sksets.preprocessing import SetStatistics
from tests.histories.tables import CLOCKS, group, length, shop
from tests.strategies import seeded, tables

OUTPUT_CHECKS = [
    "check_dataframe_column_names_consistency",
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_global_set_output_transform_polars",
]


@pytest.mark.filterwarnings("ignore:X is a list of equally long lists")
def test_passes_check_estimator():
    estimator_checks.check_estimator(SetStatistics(), on_skip=None)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("check", OUTPUT_CHECKS)
def test_passes_the_name_and_output_checks(check):
    getattr(estimator_checks, check)("SetStatistics", SetStatistics())


@pytest.mark.parametrize("chunk", [2**18, 30])
def test_matches_pandas_groupby(monkeypatch, chunk):
    monkeypatch.setattr("sksets._data.store.table._CHUNK_CELLS", chunk)
    orders, customers = make_orders(80, as_tables=True, random_state=0)
    X = group_sets(orders, "customer", sets=customers)[::-1]
    found = SetStatistics().set_output(transform="pandas").fit_transform(X)

    orders["ordered_at"] = (orders["ordered_at"] - pd.Timestamp(0)).dt.total_seconds()
    for name in ("rating", "ordered_at"):
        groups = orders.groupby("customer")[name]
        expected = groups.agg(["mean", "min", "max", "sum"]).assign(std=groups.std(ddof=0))
        for statistic, values in expected.reindex(X.ids).fillna({"sum": 0}).items():
            np.testing.assert_allclose(found[f"{name}_{statistic}"], values, atol=1e-12)
    counts = pd.crosstab(orders["customer"], orders["category"]).reindex(X.ids, fill_value=0)
    np.testing.assert_array_equal(found.filter(like="category_count"), counts)
    np.testing.assert_array_equal(found["size"], counts.sum(axis=1))
    np.testing.assert_array_equal(found["age"], customers["age"][::-1])
    np.testing.assert_array_equal(found["plan_plus"], customers["plan"][::-1] == "plus")


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("view", ["cutoffs", "window", "no cutoff"])
def test_reading_shared_rows_once_gives_what_reading_each_set_does(clock, view, monkeypatch):
    events, sets = shop(clock=clock, cutoffs=[0, 10, 25, 40])
    events["cards"]["issued"] = CLOCKS["naive" if clock == "naive" else "zoned"](-np.arange(12))
    options = {"window": length(12, clock)} if view == "window" else {}
    if view == "no cutoff":  # where a key with only a card has no moment to look back from
        sets, options = sets.drop_duplicates("key").drop(columns="cutoff"), {"cutoff": None}
        events = {name: rows[rows["key"].isin(sets["key"])] for name, rows in events.items()}
        lone = events["cards"]["key"].min()
        events |= {name: events[name].query(f"key != {lone}") for name in ("orders", "tickets")}
    X = group(events, sets, **options)[0]
    step = SetStatistics(max_categories=2).fit(X)
    expected = step.transform(X)
    monkeypatch.setattr("sksets.preprocessing._set_statistics._MAX_READINGS", 0)
    np.testing.assert_allclose(step.transform(X), expected, rtol=1e-12, atol=1e-12)


def test_a_busy_key_is_not_read_for_each_set():
    n = 50_000  # so that the sets' sizes add up to over a billion
    rows = pd.DataFrame({"card": range(n), "shop": 0, "at": range(n), "x": 2.0})
    # More rows are late, but more sets hold the early ones.
    rows["kind"] = np.where(rows["at"] < 0.4 * n, "early", "late")
    sets = rows[["card", "shop"]].assign(now=rows["at"] + 1)
    events = {"cards": rows[["card", "at"]], "shops": rows.drop(columns="card")}
    X = group_sets(events, {"cards": "card", "shops": "shop"}, sets=sets, time="at", cutoff="now")
    found = SetStatistics(max_categories=1).set_output(transform="pandas").fit_transform(X)
    np.testing.assert_array_equal(found["shops.x_sum"], 2 * sets["now"])
    np.testing.assert_array_equal(found["shops.at_age_max"], sets["now"])
    np.testing.assert_array_equal(found["shops.kind_count_early"], sets["now"].clip(upper=0.4 * n))


def test_only_frequent_training_categories_are_counted():
    step = SetStatistics(max_categories=2).fit([["c", "c", "b"], ["a", "b", "c"], ["a"]])
    assert list(step.get_feature_names_out()) == ["size", "x0_count_a", "x0_count_c"]
    assert step.transform([["new", "c", None, "b"]]).tolist() == [[4, 0, 1]]


def test_a_level_that_one_key_has_at_several_cutoffs_is_not_stored():
    rows = pd.DataFrame({"k": [1, 1, 2, 3], "at": 1, "note": ["secret", "secret", "tea", "tea"]})
    sets = pd.DataFrame({"k": [1, 2, 3] * 2, "now": [2] * 3 + [3] * 3})
    step = SetStatistics().fit(group_sets(rows, "k", sets=sets, time="at", cutoff="now"))
    assert step.categories_["note"].tolist() == ["tea"]
    assert b"secret" not in pickle.dumps(step)


def test_a_category_is_named_in_its_usual_spelling_and_counted_in_any():
    step = SetStatistics().fit([["Books"], ["Books", "books"]])
    assert list(step.get_feature_names_out()) == ["size", "x0_count_Books"]
    assert step.transform([["BOOKS", "Books"]]).tolist() == [[2, 2]]


def test_repeating_ids_are_counted():
    rows = pd.DataFrame({"k": np.arange(12) // 2, "sku": [70, 80, 90] * 4})
    names = SetStatistics().fit(group_sets(rows, "k")).get_feature_names_out()
    assert list(names) == ["size", "sku_count_70", "sku_count_80", "sku_count_90"]


def test_a_pickle_without_allow_gets_the_default():
    state, old = SetStatistics().__getstate__(), SetStatistics(allow="order")
    del state["allow"]
    old.__setstate__(state)
    assert old.allow == ()


def test_names_stay_distinct():
    step = SetStatistics().fit(pd.DataFrame({"a": [["x"], ["x"]], "size": [3, 4]}))
    assert list(step.get_feature_names_out()) == ["size", "a_count_x", "size_"]


@seeded(15)
@given(tables())
def test_a_set_is_summarised_alike_alone_and_in_any_library(drawn):
    step = SetStatistics().fit(drawn.group()[0])
    expected = step.transform(drawn.group()[0])
    assert expected.shape[1] == len(step.get_feature_names_out())
    other = drawn.group("polars")[0]
    alone = np.vstack([step.transform(other[[i]]) for i in range(len(other))])
    np.testing.assert_array_equal(alone, expected)
