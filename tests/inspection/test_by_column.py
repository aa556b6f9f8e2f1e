"""Explanations by column."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import sksets
from sksets import SetArray, SetTransformerRegressor, group_sets
from sksets._estimators import Probe
from sksets.inspection import explain
from tests.data.contents import every_type
from tests.inspection.test_explain import totals
from tests.persistence.test_fixtures import FIXTURES
from tests.small import classifier, regressor, two_classes

TODAY = pd.Timestamp("2024-07-01")


def orders(n_keys=700, seed=0):
    """Histories whose amounts, recency, size and items are independent, and each of those."""
    rng = np.random.default_rng(seed)
    sizes, silence = rng.integers(3, 25, n_keys), rng.uniform(1, 120, n_keys)
    key = np.arange(n_keys).repeat(sizes)
    ages = silence[key] + rng.uniform(0, 300, len(key)) * (np.diff(key, prepend=-1) == 0)
    table = pd.DataFrame({"key": key, "at": TODAY - pd.to_timedelta(ages, unit="D").round("min")})
    table["amount"] = rng.uniform(10, 50, n_keys)[key] + rng.normal(0, 4, len(key))
    table["item"] = [f"item {j}" for j in rng.integers(40, size=len(key))]
    has_tea = rng.random(n_keys) < 0.4
    table.loc[(sizes.cumsum() - rng.integers(1, 4, n_keys))[has_tea], "item"] = "tea"
    sets = pd.DataFrame({"key": range(n_keys), "plan": rng.choice(["a", "b"], n_keys)})
    X = group_sets({"orders": table}, "key", sets=sets, time="at", cutoff=TODAY)
    means = table.groupby("key")["amount"].mean().to_numpy()
    return X, {
        "orders.amount": means,
        "orders.at": silence,
        None: sizes,
        "orders.item": 1.0 * has_tea,
    }


@pytest.mark.parametrize(
    ("column", "label"),
    [
        ("orders.amount", r"mean orders.amount [\d.]+ \(typically (29|30|31)[.\d]*\)"),
        ("orders.at", r"last order [\d.]+ days ago \(typically (5[5-9]|6[0-5])\)"),
        (None, r"number of orders \d+ \(typically 1[34]\)"),
        ("orders.item", r"orders.item: \d+% tea \(typically [34]%\)"),
    ],
)
@pytest.mark.slow
def test_what_alone_decides_gets_the_effects_and_a_plain_label(column, label):
    X, truths = orders()
    model = SetTransformerRegressor(max_epochs=6, random_state=0).fit(X[50:], truths[column][50:])
    found = explain(model, X[:50], by="column")
    np.testing.assert_allclose(totals(found), model.predict(X[:50]), atol=1e-9)
    table = pd.concat(why.contributions for why in found)
    own = table[table["column"] == column] if column else table[table["column"].isna()]
    assert own["effect"].abs().sum() > 0.7 * table["effect"].abs().sum()
    assert spearmanr(own["value"], own["effect"]).statistic > 0.7
    assert all(re.fullmatch(label, text) for text in own["label"])
    if column != "orders.item":
        np.testing.assert_allclose(own["value"], truths[column][:50], atol=1e-3)


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
def test_every_type_of_column_has_a_row_a_value_and_a_label():
    X, _ = every_type().group()
    model = regressor().fit(X, np.arange(len(X)))
    found = explain(model, X, by="column")
    np.testing.assert_allclose(totals(found), model.predict(X), atol=1e-9)
    for why in found:
        assert list(why.contributions) == ["label", "table", "column", "value", "typical", "effect"]
        assert why.contributions["column"].tolist() == [*X.columns, None]
        assert not why.contributions["label"].str.contains(r"\bnan\b").any()


def test_a_flat_table_gets_an_effect_per_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"{a}": rng.normal(size=400), "b": rng.normal(size=400)})
    table["kind"] = rng.choice(["x", "y", "z"], 400, p=[0.6, 0.2, 0.2])
    model = regressor().fit(table, 3 * table["{a}"] + 2 * (table["kind"] == "z"))
    new = pd.DataFrame({"{a}": [1.0], "b": [1.0], "kind": ["z"]})
    (why,) = explain(model, new, by="column")
    np.testing.assert_allclose(why.contributions["effect"], [3, 0, 1.6], atol=0.6)
    assert why.contributions["label"][2] == "kind: z (typically x)"
    assert why.value_names == ["{a}", "b", "kind is z"]


def test_a_word_a_vector_and_an_extreme_are_found_as_summaries():
    rng = np.random.default_rng(0)
    words = ["late", "box", "broken", "fine", "thanks", "wrong", "size", "refund", "slow", "lost"]
    rows = pd.DataFrame({"key": np.arange(1600) // 4, "peak": rng.exponential(size=1600)})
    rows["note"] = [*map(" ".join, rng.choice(words, (1600, 3), p=[0.04, *[0.96 / 9] * 9]))]
    rows["emb"] = list(rng.normal(size=(1600, 3)))
    parts = rows.assign(late=rows["note"].str.contains("late"), second=rows["emb"].str[1])
    parts = parts.groupby("key").agg({"peak": "max", "late": "any", "second": "mean"})
    X, y = group_sets(rows, "key"), parts.to_numpy(float) @ [1, 2, 2]
    found = explain(regressor(max_epochs=8).fit(X, y), X[:20], by="column")
    assert found[0].value_names[:3] == ["highest peak", "note: share with 'late'", "score of emb"]
    scores = [why.contributions["value"][2] for why in found]
    assert np.corrcoef(scores, parts["second"][:20])[0, 1] > 0.9


def test_the_result_repeats_in_any_company_and_order_of_rows():
    X, y = two_classes(60)
    model = classifier().fit(X, y)
    expected = explain(model, X[:4], by="column")[3].contributions
    (found,) = explain(model, [X[3][::-1]], by="column")
    pd.testing.assert_frame_equal(found.contributions, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The size of")
def test_a_huge_set_is_predicted_whole_only_once(monkeypatch):
    model, respond, sizes = classifier(block="isab").fit(*two_classes()), Probe.respond, []

    def counted(self, sets, **options):
        sizes.extend(sets.sizes)
        return respond(self, sets, **options)

    monkeypatch.setattr(Probe, "respond", counted)
    huge = [np.random.default_rng(0).normal(size=(50_000, 3))]
    found = explain(model, huge, by="column")
    assert sorted(sizes)[-2:] == [64, 50_000]
    np.testing.assert_allclose(totals(found), model.predict_proba(huge)[:, 1])


@pytest.mark.filterwarnings("ignore:An older sksets")
@pytest.mark.parametrize(
    "name", ["models_v1/classes", "histories_v4/classes", "histories_v4/paper", "kinds_v4/values"]
)
def test_models_of_earlier_releases_are_explained(name):
    model, X = (
        sksets.load(FIXTURES / f"{name}.sksets"),
        SetArray.load((FIXTURES / name).parent / "sets"),
    )
    found = explain(model, X[:3], by="column")
    np.testing.assert_allclose(totals(found), [why.prediction for why in found], atol=1e-9)
    assert len(found[0].contributions) == len(X.columns) + len(X.tables)
    assert found[0].contributions["effect"].abs().max() > 0


def test_a_flat_table_says_when_a_gap_decides_and_lists_no_size():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.where(rng.random(200) < 0.4, np.nan, rng.random(200))})
    X["b"] = rng.random(200)
    model = SetTransformerRegressor(n_estimators=1, max_epochs=3, random_state=0)
    model.fit(X, 1.0 * X["a"].isna())
    found = explain(model, X[X["a"].isna()][:1], by="column")[0].contributions
    assert found["column"].tolist() == ["a", "b"]
    assert found["label"].iloc[0].startswith("a: 100% missing")


@pytest.mark.parametrize(
    ("name", "row"), [("movies", "movie"), ("caches", "cache"), ("entries", "entry")]
)
def test_times_without_a_cutoff_or_a_column_are_named_for_what_they_are(name, row):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": np.arange(120) // 3, "amount": rng.random(120)})
    rows["at"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=120), "D")
    X = group_sets({name: rows}, "key", time="at")
    model = SetTransformerRegressor(n_estimators=1, max_epochs=1, random_state=0)

    def labels(X):
        model.fit(X, np.arange(40.0))
        return "; ".join(explain(model, X[:1], by="column")[0].contributions["label"])

    assert re.search(f" {row} [^;]* before the set's end", labels(X))
    assert "(typically 3), and their times" in labels(X[:, [f"{name}.amount"]])


def test_a_flat_table_with_missing_numbers_is_explained():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=80), "b": rng.normal(size=80)})
    y = table["a"] + table["b"]
    table.loc[rng.random(80) < 0.3, "a"] = np.nan
    model = regressor().fit(table, y)
    found = explain(model, table[:5], by="column")
    np.testing.assert_allclose(totals(found), model.predict(table[:5]), atol=1e-5)
