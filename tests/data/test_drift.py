"""Later sets whose values are unlike those that fit saw."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sksets import DataError, DataWarning, SetArray, group_sets
from sksets._data import CHECKS, read_sets
from sksets._data.drift.report import drift_frame
from sksets._data.drift.summary import summarise_predictions
from sksets.inspection import column_report, drift_report
from sksets.preprocessing import ElementWise, SetStatistics
from tests.data.contents import fit, read_for_predict
from tests.refusals import refused_unless_allowed
from tests.small import MAKERS, output, regressor, two_classes


def orders(seed, n_sets=100, **changes):
    rng, n = np.random.default_rng(seed), 5 * n_sets
    table = pd.DataFrame(
        {
            "key": np.arange(n) // 5,
            "item": rng.choice(["Books", "Toys", "Food"], n),
            "amount": rng.lognormal(3, 1, n),
            "at": pd.to_datetime(1.7e9 + rng.random(n) * 1e7, unit="s"),
            "plan": rng.choice(["basic", "plus"], n_sets).repeat(5),
        }
    ).assign(**changes)
    sets = table[["key", "plan"]].drop_duplicates("key")
    return group_sets(table.drop(columns="plan"), "key", sets=sets)


@pytest.fixture(scope="module")
def schema():
    return fit(orders(0))[1]


def reader(X, schema):
    return lambda allow: read_for_predict(X, schema, allow=allow)


def at_most_warns(X, schema):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return len(read_for_predict(X, schema)) == len(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": None}, "'item' of X is 100% missing, against 0%"),
        ({"amount": lambda t: t["amount"].mask(t.index % 3 > 0)}, "'amount' of X is 67% missing"),
        ({"amount": lambda t: t["amount"] + 9999}, r"'amount' of X has 100% .* far outside"),
        ({"amount": lambda t: t["amount"] * 12}, r"'amount' of X has values about 1\d times"),
        ({"amount": lambda t: t["amount"] / 100}, r"'amount' of X has values about 0.01\d* times"),
        ({"amount": 20.0}, "'amount' of X is 20 in all its rows"),
        ({"at": lambda t: pd.to_datetime(t.index + 1.7e6, unit="s")}, "'at' of X has values about"),
    ],
)
def test_a_batch_with_changed_values_is_refused(schema, change, message):
    refused_unless_allowed("changed_values", message, reader(orders(1, **change), schema))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": lambda t: t["item"].str[0] + "7"}, "'item' of X has 100% new categories"),
        ({"plan": lambda t: t["plan"].str[0]}, "'plan' of X has 100% new categories"),
        ({"item": "Toys"}, r"'item' of X is 'toys' in 100% of its rows, against at most 3\d%"),
        ({"item": "unknown"}, "'item' of X is 'unknown' in 100% of its rows"),
    ],
)
def test_a_batch_with_changed_levels_is_refused(schema, change, message):
    refused_unless_allowed("changed_levels", message, reader(orders(1, **change), schema))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": lambda t: t["item"].replace("Books", "Boks")}, "'boks'. Did you mean 'books'"),
        ({"plan": "gold"}, "'plan' of X has 100% new categories, such as 'gold'. fit saw"),
        ({"plan": "plus"}, "'plan' of X is 'plus' in 100% of its rows|'basic' in 0%"),
        ({"amount": lambda t: t["amount"].mask(t.index % 3 == 0)}, "'amount' of X is 33% missing"),
        ({"amount": lambda t: -t["amount"]}, "'amount' of X has 100% of its values outside"),
        ({"amount": lambda t: np.log(t["amount"] + 2)}, "'amount' .* values within .* of zero"),
        ({"at": lambda t: t["at"] - pd.Timedelta(days=900)}, "'at' .* far outside the 2023"),
    ],
)
def test_a_change_that_a_segment_or_a_new_level_explains_only_warns(schema, change, message):
    with pytest.warns(DataWarning, match=message):
        read_for_predict(orders(1, **change), schema)


def test_allowing_one_check_leaves_the_others(schema):
    with pytest.raises(DataError, match="'item'") as caught:
        reader(orders(1, amount=np.nan, item="Toys"), schema)("changed_values")
    assert caught.value.check == "changed_levels"


def test_a_few_requests_in_another_unit_only_warn(schema):
    with pytest.warns(DataWarning, match="far outside"):
        read_for_predict(orders(1, n_sets=9, amount=lambda t: t["amount"] * 1000), schema)


@pytest.mark.parametrize(
    ("change", "message"), [(lambda v: 2.2 * v, "about 2"), (lambda v: (v / 70) ** 9, "zero")]
)
def test_a_small_change_of_scale_is_refused_where_a_gap_opens(change, message):
    weights = np.random.default_rng(0).normal(70, 10, (200, 5, 1))
    with pytest.raises(DataError, match=message):
        read_for_predict(change(weights[:30]), fit(weights[30:])[1])


@pytest.mark.parametrize("n_folds", [2, 3, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential", "lognormal"])
def test_no_fold_of_sorted_values_or_sizes_is_refused(draw, n_folds):
    values = np.sort(getattr(np.random.default_rng(0), draw)(size=300))
    sizes = np.sort(np.ceil(8 * abs(values))).astype(int)
    X = SetArray([np.linspace(v, 1.01 * v, n)[:, None] for v, n in zip(values, sizes, strict=True)])
    for fold in (0, n_folds - 1):
        is_test = np.arange(300) * n_folds // 300 == fold
        assert at_most_warns(X[is_test], fit(X[~is_test])[1])


def test_sets_of_other_sites_are_not_refused_however_many():
    sites = {"item": lambda t: "site" + (t["key"] % 4).astype(str)}
    X, is_test = orders(0, **sites), np.arange(100) % 4 < 2
    assert at_most_warns(X[is_test], fit(X[~is_test])[1])
    for site in ("site0", "site9"):
        assert at_most_warns(orders(1, n_sets=1000, item=site), fit(X)[1])


def test_a_month_may_jump():
    _, schema = fit(orders(0, month=lambda t: 11 + t["key"] % 2))
    assert at_most_warns(orders(1, month=1), schema)


def test_gaps_may_be_a_segment_only_where_they_came_in_whole_sets():
    gone = orders(1, n_sets=30, amount=np.nan)
    by_set = orders(0, amount=lambda t: t["amount"].mask(t["key"] % 3 == 0))
    by_row = orders(0, amount=lambda t: t["amount"].mask(t.index % 3 == 0))
    assert at_most_warns(gone, fit(by_set)[1])
    with pytest.raises(DataError, match="100% missing"):
        read_for_predict(gone, fit(by_row)[1])


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
def test_scikit_learns_inspection_of_a_flat_table_is_not_refused():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.lognormal(size=60), "b": rng.choice([1, 2, np.nan], 60)})
    model = regressor(max_epochs=1).fit(X, X["a"] + rng.random(60))
    for column in X:
        assert np.isfinite(partial_dependence(model, X, [column], grid_resolution=4).average).all()
    assert permutation_importance(model, X, X["a"], n_repeats=1).importances_mean.argmax() == 0


def test_sets_like_the_training_sets_stay_quiet(schema):
    for seed in range(1, 60):
        assert len(read_for_predict(orders(seed, n_sets=seed), schema)) == seed


@pytest.mark.parametrize(
    "change",
    [
        {"item": "Garden"},
        {"plan": "gold"},
        {"plan": None},
        {"amount": np.nan},
        {"amount": [1, 2, 3, 4, 1e9]},
    ],
    ids=str,
)
def test_one_request_with_one_new_value_stays_quiet(schema, change):
    assert len(read_for_predict(orders(1, n_sets=1, **change), schema)) == 1


def test_one_wide_set_may_be_extreme_in_a_column_but_not_in_most():
    sets = np.random.default_rng(0).normal(size=(51, 6, 100))
    _, schema = fit(sets[1:])
    sets[0, :, 3] += 50
    assert len(read_for_predict(sets[:1], schema)) == 1
    with pytest.warns(DataWarning, match="97 more columns differ"):
        read_for_predict(sets[:1] + 50, schema)


def test_a_column_filled_with_zeros_is_named():
    sets = np.random.default_rng(0).normal(size=(200, 5, 2))
    _, schema = fit(sets[:100])
    sets[:, :, 1] = 0
    with pytest.raises(DataError, match="'x1' of X is 0 in all its rows"):
        read_for_predict(sets[100:], schema)


def test_text_that_became_empty_strings_is_missing():
    words = np.random.default_rng(0).choice(["late", "box", "broken", "fine", "thanks"], (500, 4))
    _, schema = fit(orders(0, note=[*map(" ".join, words)]), text_features="auto")
    with pytest.raises(DataError, match="'note' of X is 100% missing"):
        read_for_predict(orders(1, note=""), schema)


def test_a_table_that_lost_its_rows_is_named_but_not_in_one_request():
    sets = pd.DataFrame({"key": range(50)})
    rows = sets.assign(amount=np.linspace(0, 1, 50))
    _, schema = fit(group_sets({"orders": rows, "tickets": rows}, "key", sets=sets))
    emptied = group_sets({"orders": rows, "tickets": rows[:0]}, "key", sets=sets)
    with pytest.raises(DataError, match="Table 'tickets' of X has no rows for 100% of the sets"):
        read_for_predict(emptied, schema)
    assert len(read_for_predict(emptied[:1], schema)) == 1


def test_later_dates_stay_quiet(schema):
    later = orders(1, at=lambda t: t["at"] + pd.Timedelta(days=900))
    assert len(read_for_predict(later, schema)) == 100


def test_a_column_whose_categories_were_always_new_stays_quiet():
    def pages(seed):
        return SetArray(list(np.random.default_rng(seed).zipf(1.05, (100, 4)).astype(str)))

    _, schema = fit(pages(0), categorical_features=[0])
    assert len(read_for_predict(pages(1), schema)) == 100


def test_every_predicting_method_warns_at_the_callers_line():
    X, y, changed = orders(0), np.arange(100) % 2, orders(1, plan="pluss")
    for make in (*MAKERS.values(), SetStatistics):
        model = make().fit(X, y)
        with pytest.warns(DataWarning, match="Did you mean 'plus'") as caught:
            output(model, changed)
        assert [warning.filename.endswith("small.py") for warning in caught] == [True]


def test_what_later_training_saw_is_no_longer_far():
    X, y = two_classes()
    model, moved = regressor().partial_fit(X, y), [one + 50 for one in X]
    with pytest.raises(DataError, match="far outside"):
        model.partial_fit(moved, y)
    model.set_params(allow="changed_values").partial_fit(moved, y).set_params(allow=())
    assert np.isfinite(model.predict(X + moved)).all()


def test_untransformed_validation_sets_name_transform_input():
    (X, y), (V, v) = two_classes(80), two_classes(30, seed=1)
    X, V = ([100 + 30 * one for one in sets] for sets in (X, V))
    pipeline = make_pipeline(ElementWise(StandardScaler()), regressor())
    routed = {"settransformerregressor__X_val": V, "settransformerregressor__y_val": v}
    with pytest.raises(DataError, match="of X_val has 100%.*transform_input"):
        pipeline.fit(X, y, **routed)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline[-1].set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline(pipeline.steps, transform_input=["X_val"])
        assert pipeline.fit(X, y, X_val=V, y_val=v).score(V, v) > 0.5


def test_text_whose_words_are_unknown_is_named():
    rng = np.random.default_rng(0)

    def notes(*words):
        return [*map(" ".join, rng.choice(words, (500, 4)))]

    english = ("late", "box", "broken", "fine", "thanks")
    _, schema = fit(orders(0, note=notes(*english)), text_features="auto")
    assert len(read_for_predict(orders(1, note=notes(*english, *english, "dented")), schema))
    with pytest.warns(DataWarning, match="'note' of X has 100% new words"):
        read_for_predict(orders(1, note=notes("spät", "kaputt", "gut", "danke")), schema)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda one: np.tile(one, (2, 1)), r"\d\d% of a set's rows repeated"),
        (lambda one: one[: len(one) // 5], "size of X is under .* may have been lost"),
        (lambda one: one[:1], "size of X is under .* may have been lost"),
    ],
)
@pytest.mark.parametrize("n_values", [20, 10**9])
def test_plain_sets_whose_rows_were_doubled_or_lost_are_refused(change, message, n_values):
    rng = np.random.default_rng(0)
    sets = [rng.integers(n_values, size=(size, 1)) for size in rng.integers(12, 30, 200)]
    read = reader([*map(change, sets[100:])], fit(sets[:100])[1])
    refused_unless_allowed("changed_rows", message, read)


@pytest.mark.parametrize("n_values", [10, 150])
def test_larger_sets_of_a_few_values_are_not_taken_for_doubled(n_values):
    rng = np.random.default_rng(0)
    small, large = (
        [rng.integers(n_values, size=(least + j % 9, 1)) for j in range(80)] for least in (1, 50)
    )
    assert at_most_warns(large, fit(small)[1])


def test_an_item_that_takes_over_is_refused_and_reported():
    def items(seed):
        return [f"sku{j}" for j in np.random.default_rng(seed).integers(90, size=500)]

    model = regressor(max_epochs=1).fit(orders(0, item=items(0)), np.arange(100.0) % 7)
    collapsed = orders(1, item=pd.Series(items(0)).value_counts().index[50])
    with pytest.raises(DataError, match="'item' of X is 'sku"):
        model.predict(collapsed)
    assert drift_report(model, collapsed).loc["item", "distance"] > 0.8
    assert drift_report(model, orders(1, item=items(1))).loc["item", "distance"] < 0.05
    assert column_report(model, orders(1, amount=np.nan)).loc["amount", "missing"] == 1


@pytest.mark.parametrize(("old", "new"), [("sku-1040", "sku-1041"), ("AB7DEF", "AB7DEG")])
def test_a_new_code_is_no_typo_of_an_old_one(old, new):
    _, schema = fit(orders(0, plan=lambda t: t["plan"].replace("plus", old)))
    with pytest.warns(DataWarning, match=f"such as '{new}'. fit saw"):
        read_for_predict(orders(1, plan=new), schema)


def test_chance_in_a_few_sets_is_no_distance(schema):
    few, many = (
        read_sets(read_for_predict(orders(1, n_sets, plan="plus"), schema, allow=CHECKS))
        for n_sets in (4, 100)
    )
    assert drift_frame(few, schema, None)["distance"].max() < 0.05
    assert drift_frame(many, schema, None).loc["plan", "distance"] > 0.3


def test_the_report_gives_text_its_share_of_new_words():
    def noted(seed, letters):
        words = [a + b + c for a in letters for b in "aeiou" for c in "klmnpst"]
        return orders(
            seed, note=[*map(" ".join, np.random.default_rng(seed).choice(words, (500, 4)))]
        )

    _, schema = fit(noted(0, "bd"), text_features="auto")
    same, other = (
        drift_frame(read_sets(noted(1, letters)), schema, None).loc["note"]
        for letters in ("bd", "bg")
    )
    assert same["fit"] == same["now"] == 0 and same["distance"] < 0.02
    assert other["now"] == pytest.approx(0.5, abs=0.1)


def stored_values(state):
    """All the numbers and texts in some nested state."""
    if isinstance(state, dict):
        return stored_values(list(state.values()))
    if isinstance(state, list):
        return {value for item in state for value in stored_values(item)}
    return set(np.ravel(state).tolist())


@pytest.mark.parametrize("n_sets", [1, 3, 200])
def test_summaries_hold_no_value_that_only_one_key_has(n_sets):
    rng, keys = np.random.default_rng(0), np.arange(n_sets).repeat(5)
    own = pd.DataFrame(
        {
            "skewed": rng.lognormal(0, 3, len(keys)),
            "offset": 1e12 + rng.normal(size=len(keys)) * 1e4,
            "salary": rng.normal(5e4, 9e3, n_sets)[keys],
            "lone": np.where(keys == 0, 12345.678, np.nan),
            "name": [f"name{key}" for key in keys],
            "time": rng.random(len(keys)),
        }
    )
    sets = pd.DataFrame({"key": range(n_sets), "cutoff": 1 + rng.random(n_sets)})
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        X = group_sets(own.assign(key=keys), "key", sets=sets, time="time", cutoff="cutoff")
        summaries = fit(X)[1].summaries
    predictions = rng.random((n_sets, 1))
    of_predictions = summarise_predictions(predictions, X._store)
    stored = stored_values([own.state() for own in (*summaries.values(), of_predictions)])
    ages = sets["cutoff"].to_numpy()[keys] - own["time"]
    assert not stored & {*own.to_numpy().ravel(), *ages, *sets["cutoff"], *predictions.ravel()}

    # The bounds still hold, and are tight in spite of the offset.
    values, (low, high) = (
        own.to_numpy()[:, :3].astype(float),
        summaries["elements"].values.ranges[:, :3],
    )
    assert (low <= values).all() and (values <= high).all()
    assert n_sets == 1 or (high - low < 1.1 * np.ptp(values, axis=0)).all()
