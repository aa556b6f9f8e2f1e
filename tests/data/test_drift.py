"""Later sets whose values are unlike those that fit saw."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sksets import DataWarning, SetArray, group_sets
from sksets.preprocessing import ElementWise, SetStatistics
from tests.data.contents import fit, read_for_predict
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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": lambda t: t["item"].str.upper()}, "'item' of X has 100% new.*Did you mean '"),
        ({"item": "Boks"}, "such as 'Boks'. Did you mean 'Books'"),
        ({"plan": "gold"}, "'plan' of X has 100% new categories, such as 'gold'. fit saw"),
        ({"item": None}, "'item' of X is 100% missing, against 0%"),
        ({"amount": np.nan}, "'amount' of X is 100% missing"),
        ({"amount": lambda t: t["amount"] * 100}, r"'amount' of X has \d+% .* far outside"),
        ({"amount": lambda t: -t["amount"] / 100}, "'amount' of X has 100% of its values outside"),
        ({"amount": lambda t: np.log(t["amount"] + 2)}, "'amount' .* values within .* of zero"),
        ({"at": lambda t: t["at"] - pd.Timedelta(days=19_000)}, "'at' .* far outside the 2023"),
    ],
)
def test_a_changed_column_is_named_with_its_share(schema, change, message):
    with pytest.warns(DataWarning, match=message):
        read_for_predict(orders(1, **change), schema)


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
    with pytest.warns(DataWarning, match="'x1' of X has 100% of its values within"):
        read_for_predict(sets[100:], schema)


def test_text_that_became_empty_strings_is_missing():
    words = np.random.default_rng(0).choice(["late", "box", "broken", "fine", "thanks"], (500, 4))
    _, schema = fit(orders(0, note=[*map(" ".join, words)]), text_features="auto")
    with pytest.warns(DataWarning, match="'note' of X is 100% missing"):
        read_for_predict(orders(1, note=""), schema)


def test_a_table_that_lost_its_rows_is_named_but_not_in_one_request():
    sets = pd.DataFrame({"key": range(50)})
    rows = sets.assign(amount=np.linspace(0, 1, 50))
    _, schema = fit(group_sets({"orders": rows, "tickets": rows}, "key", sets=sets))
    emptied = group_sets({"orders": rows, "tickets": rows[:0]}, "key", sets=sets)
    with pytest.warns(DataWarning, match="Table 'tickets' of X has no rows for 100% of the sets"):
        read_for_predict(emptied, schema)
    assert len(read_for_predict(emptied[:1], schema)) == 1


def test_a_validation_target_in_other_units_is_named():
    X, y = orders(0), np.random.default_rng(0).normal(size=100)
    regressor(max_epochs=1).fit(X[:70], y[:70], X_val=X[70:], y_val=y[70:])
    with pytest.warns(DataWarning, match="y_val has 100% of its values outside"):
        regressor(max_epochs=1).fit(X[:70], y[:70], X_val=X[70:], y_val=50 + y[70:])


def test_later_dates_stay_quiet(schema):
    later = orders(1, at=lambda t: t["at"] + pd.Timedelta(days=900))
    assert len(read_for_predict(later, schema)) == 100


def test_a_column_whose_categories_were_always_new_stays_quiet():
    def pages(seed):
        return SetArray(list(np.random.default_rng(seed).zipf(1.05, (100, 4)).astype(str)))

    _, schema = fit(pages(0), categorical_features=[0])
    assert len(read_for_predict(pages(1), schema)) == 100


def test_every_predicting_method_warns_at_the_callers_line():
    X, y, changed = orders(0), np.arange(100) % 2, orders(1, item="toys")
    for make in (*MAKERS.values(), SetStatistics):
        model = make().fit(X, y)
        with pytest.warns(DataWarning, match="Did you mean 'Toys'") as caught:
            output(model, changed)
        assert [warning.filename.endswith("small.py") for warning in caught] == [True]


def test_what_later_training_saw_is_no_longer_far():
    X, y = two_classes()
    model, moved = regressor().partial_fit(X, y), [one + 50 for one in X]
    with pytest.warns(DataWarning, match="far outside"):
        model.partial_fit(moved, y)
    assert np.isfinite(model.predict(X + moved)).all()


def test_untransformed_validation_sets_name_transform_input():
    (X, y), (V, v) = two_classes(80), two_classes(30, seed=1)
    X, V = ([100 + 30 * one for one in sets] for sets in (X, V))
    pipeline = make_pipeline(ElementWise(StandardScaler()), regressor())
    routed = {"settransformerregressor__X_val": V, "settransformerregressor__y_val": v}
    with pytest.warns(DataWarning, match="of X_val has 100%.*transform_input"):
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


def test_plain_sets_whose_rows_were_doubled_or_thinned_are_named():
    sets = list(np.random.default_rng(0).normal(size=(200, 12, 2)))
    _, schema = fit(sets[:100])
    with pytest.warns(DataWarning, match="50% of a set's rows repeated"):
        read_for_predict([np.tile(one, (2, 1)) for one in sets[100:]], schema)
    with pytest.warns(DataWarning, match="The size of X is under 12 in 100% of the sets"):
        read_for_predict([one[:6] for one in sets[100:]], schema)
