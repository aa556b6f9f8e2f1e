import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksets
from sksets import SetArray, group_sets
from sksets._estimators import Probe
from sksets.inspection import element_importance, explain
from sksets.preprocessing import ElementWise
from tests.histories.sales import cut, labels, sales
from tests.histories.tables import group, shop
from tests.persistence.test_fixtures import FIXTURES
from tests.small import classifier, encoder, regressor, sets_of_sizes, two_classes

pytestmark = pytest.mark.filterwarnings("ignore:The size of")


def totals(explanations):
    return [why.base + why.contributions["effect"].sum() for why in explanations]


def purchases(n_sets, seed):
    """The tables, and sets whose target is the sum of `amount` plus `bonus`."""
    rng = np.random.default_rng(seed)
    key = rng.permutation(np.arange(n_sets).repeat(rng.integers(1, 12, n_sets)))
    rows = pd.DataFrame(rng.normal(size=(len(key), 2)), columns=["noise", "amount"])
    rows = rows.assign(key=key).set_axis(np.arange(len(key)) + 700)
    sets = pd.DataFrame({"key": range(n_sets), "bonus": rng.normal(size=n_sets), "idle": None})
    y = rows.groupby("key")["amount"].sum().to_numpy() + 2 * sets["bonus"].to_numpy()
    return rows, sets, group_sets(rows, "key", sets=sets), y


@pytest.fixture(scope="module")
def summing():
    return regressor(max_epochs=8).fit(*purchases(400, 0)[2:])


@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.parametrize("target", ["two classes", "three classes", "labels", "values"])
@pytest.mark.slow
def test_base_and_effects_add_up_to_the_prediction(target, architecture):
    (X, y), new = two_classes(60), sets_of_sizes([0, 1, 7, 70, 5000], seed=1)
    thirds = y + (np.array([one[:, 1].mean() for one in X]) > 0)
    y = {"two classes": y, "three classes": thirds}.get(target, np.c_[y, thirds == 0])
    make = regressor if target == "values" else classifier
    model = make(architecture=architecture, block="isab").fit(X, y)
    expected = model.predict(new) if target == "values" else model.predict_proba(new)
    found = explain(model, new, output=1)
    np.testing.assert_allclose(totals(found), expected[:, 1], atol=1e-6)
    np.testing.assert_allclose([why.prediction for why in found], expected[:, 1])
    assert [why.contributions["row"].count() for why in found] == [0, 1, 7, 70, 5000]


def test_the_default_output_is_the_second_or_the_predicted_class():
    X, y = two_classes(60)
    model = classifier().fit(X, np.array(["no", "yes"])[y])
    assert [why.output for why in explain(model, X[:2])] == ["yes", "yes"]
    model.fit(X, np.where(y, "a", np.where(np.arange(60) % 8, "b", "c")))
    assert [why.output for why in explain(model, X[:2])] == model.predict(X[:2]).tolist()
    np.testing.assert_allclose(
        totals(explain(model, X[:1], output="c")), model.predict_proba(X[:1])[0, 2], atol=1e-6
    )
    with pytest.raises(ValueError, match=r"outputs are \['a', 'b', 'c'\]"):
        explain(model, X, output="d")


def test_a_sum_and_a_set_level_feature_are_recovered(summing):
    rows, sets, X, _ = purchases(25, 1)
    found = pd.concat(why.contributions for why in explain(summing, X))
    elements = found.dropna(subset="row").set_index("row")
    assert elements["effect"].corr(rows["amount"]) > 0.95 and len(elements) == len(rows)
    bonus = found.loc[found["column"] == "bonus", "effect"]
    np.testing.assert_allclose(np.polyfit(sets["bonus"], bonus, 1)[0], 2, atol=0.2)
    assert np.corrcoef(bonus, sets["bonus"])[0, 1] > 0.95
    assert found.loc[found["column"] == "idle", "effect"].abs().max() < 1e-4
    strongest = elements["effect"].abs().idxmax()
    assert elements.loc[strongest, "label"] == f"amount = {rows.loc[strongest, 'amount']:.4g}"


def test_a_lone_element_is_compared_with_typical_ones_and_not_with_nothing():
    X = [one + 5 for one in sets_of_sizes(np.arange(300) % 4 + 1)]
    model = regressor(max_epochs=8).fit(X, [one[:, 0].mean() for one in X])
    low, high = explain(model, [np.array([[value, 5, 5]]) for value in (4.0, 6.0)])
    assert low.base == pytest.approx(5, abs=0.1)
    effects = [why.contributions["effect"][0] for why in (low, high)]
    np.testing.assert_allclose(effects, [-1, 1], atol=0.25)


def test_two_elements_that_each_suffice_share_the_credit():
    X, y = sets_of_sizes(np.arange(400) % 15 + 5), np.arange(400) % 3
    for one, count in zip(X, y, strict=True):
        one[:count, 0] = 6
    model, new = classifier(max_epochs=8).fit(X, y > 0), sets_of_sizes([6, 12, 19, 40], seed=1)
    for one in new:
        one[[1, 4], 0] = 6
    for why in explain(model, new):
        effects = why.contributions.dropna(subset="row")["effect"]
        assert set(effects.nlargest(2).index) == {1, 4}
        assert effects[[1, 4]].min() > 0.25 * effects[[1, 4]].sum()


def test_the_result_repeats_in_any_company_and_after_saving(summing, tmp_path):
    X = purchases(5, 1)[2]
    sksets.save(summing, tmp_path / "model")
    expected = explain(summing, X)[3]
    for model in (summing, sksets.load(tmp_path / "model"), pickle.loads(pickle.dumps(summing))):
        (found,) = explain(model, X[[3]])
        assert found.base == expected.base
        pd.testing.assert_frame_equal(found.contributions, expected.contributions, atol=1e-5)


def test_the_cost_of_a_set_is_bounded(monkeypatch):
    model, respond, seen = classifier(block="isab").fit(*two_classes()), Probe.respond, []

    def counted(self, sets, **options):
        seen.append(len(sets))
        return respond(self, sets, **options)

    monkeypatch.setattr(Probe, "respond", counted)
    for size in (16, 64, 5000):
        seen.clear()
        explain(model, sets_of_sizes([size]))
        assert 0 < sum(seen) < 1200

    rows, sets, _, y = purchases(300, 0)
    more = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 298))).add_prefix("f")
    X = group_sets(rows, "key", sets=pd.concat([more[:], sets], axis=1))
    model, _ = regressor().fit(X, y), seen.clear()
    (why,) = explain(model, X[[sets["bonus"].argmax()]])
    assert sum(seen) < 1200
    assert (
        why.contributions.dropna(subset="column").nlargest(1, "effect")["column"].item() == "bonus"
    )


def test_rows_of_a_history_are_named_by_table_and_age():
    tables, sets = shop(30)
    X, _ = group(tables, sets)
    model = regressor().fit(X, X.table("tickets").sizes)
    position = int(np.min([X.table(name).sizes for name in X.tables], 0).argmax())
    (why,) = explain(model, X[[position]])
    np.testing.assert_allclose(totals([why]), model.predict(X[[position]]))
    elements = why.contributions.dropna(subset="table")
    assert elements["row"].tolist() == X[[position]].to_frame().index.tolist()
    for label, table, row in elements[["label", "table", "row"]].itertuples(index=False):
        assert label.startswith(table)
        if table == "orders":
            assert f"{(X.cutoffs[position] - tables[table]['at'][row]).days} day" in label


def test_wrappers_are_seen_through():
    X, y = two_classes(40)
    X = SetArray([pd.DataFrame(one, columns=list("abc")) for one in X])
    frozen = FrozenEstimator(classifier().fit(X, y))
    pipeline = make_pipeline(ElementWise(StandardScaler()), classifier())
    for wrapper in (
        pipeline,
        GridSearchCV(pipeline, {"settransformerclassifier__lr": [0.01]}, cv=2),
        frozen,
        FixedThresholdClassifier(frozen, threshold=0.2),
        TunedThresholdClassifierCV(classifier(), cv=2),
    ):
        (why,) = explain(wrapper.fit(X, y), X[[1]])
        np.testing.assert_allclose(totals([why]), wrapper.predict_proba(X[[1]])[:, 1], atol=1e-6)
        assert (
            f"a = {X[1]['a'].iloc[0]:.4g}" in why.contributions["label"][0]
        )  # and not the scaled value
        assert element_importance(wrapper, X[[1]])[0].shape == (X.sizes[1],)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("models_v*")), ids=lambda p: p.name)
def test_stored_models_are_explained_and_older_ones_say_against_what(folder, recwarn):
    model, X = sksets.load(folder / "classes.sksets"), SetArray.load(folder / "sets")[:4]
    np.testing.assert_allclose(totals(explain(model, X)), model.predict_proba(X)[:, 1], atol=1e-6)
    has_warned = any("kept no reference sets" in str(warning.message) for warning in recwarn)
    assert has_warned == (folder.name < "models_v4")


@pytest.mark.parametrize("every", [40, 200])
def test_the_base_of_a_rare_class_is_its_rate(every):
    X, y = sets_of_sizes(np.arange(1000) % 3 + 2), np.arange(1000) % every == 0
    for row in np.flatnonzero(y):
        X[row][:, 0] += 8
    model = classifier(max_epochs=4).fit(X, y)
    found = explain(model, X[:2])
    assert found[0].base == pytest.approx(model.predict_proba(X)[:, 1].mean(), rel=0.25)
    np.testing.assert_allclose(totals(found), model.predict_proba(X[:2])[:, 1], atol=1e-6)


def test_labels_tell_close_values_apart():
    X = [48.85 + one[:, :1] / 1000 for one in sets_of_sizes([3] * 40)]
    model = regressor().fit(X, [one.sum() for one in X])
    (why,) = explain(model, [np.array([[48.8501], [48.8512], [48.8534]])])
    assert why.contributions["label"].tolist() == ["x0 = 48.8501", "x0 = 48.8512", "x0 = 48.8534"]


def test_a_wrapper_that_hides_the_model_gets_the_way_out():
    X, y = two_classes(20)
    with pytest.raises(TypeError, match=r"pipeline\[:-1\]"):
        explain(make_pipeline(encoder(), StandardScaler()).fit(X, y), X)
    with pytest.raises(TypeError, match="refit=True"):
        explain(GridSearchCV(classifier(), {"lr": [0.01]}, cv=2, refit=False).fit(X, y), X)


def test_an_encoder_is_refused():
    X, y = two_classes(20)
    with pytest.raises(TypeError, match="element_importance"):
        explain(encoder().fit(X, y), X)


@pytest.mark.parametrize("size", [20, 200])
def test_rows_that_the_model_never_reads_have_no_effect(size):
    table = sales(rate=size / 400)
    X, y = cut(table, labels(table, column="paid", agg="sum"), target="target")
    model = regressor(architecture="paper", max_set_size=6, max_epochs=1).fit(X, y)
    one = X[[np.abs(X.sizes - size).argmin()]]
    (why,) = explain(model, one)
    effects = why.contributions["effect"][: one.sizes[0]]
    assert (effects[:-6] == 0).all() and (effects[-6:] != 0).all()
    np.testing.assert_allclose(totals([why]), model.predict(one))


@pytest.mark.slow
def test_the_base_is_the_same_at_any_cutoff_and_size_and_nothing_is_left_over():
    table = sales(rate=0.3)
    noons = pd.date_range("2024-01-01 12:00", periods=9, freq="29D")
    X, y = cut(table, labels(table, noons), target="target")
    model, some = classifier(max_epochs=1).fit(X, y), X[X.sizes.argsort()[[0, 300, 700, -1]]]
    found = explain(model, some) + explain(model, some, by="column")
    assert len({why.base for why in found}) == 1
    np.testing.assert_allclose(totals(found), [why.prediction for why in found], atol=1e-9)


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
def test_a_huge_table_is_sampled_unless_it_has_times(monkeypatch):
    X, _ = group(*shop(30))
    model, respond, sizes = regressor(max_epochs=1).fit(X, X.sizes), Probe.respond, []

    def counted(self, sets, **options):
        sizes.append([table.sizes.max() for table in sets.tables])
        return respond(self, sets, **options)

    monkeypatch.setattr(Probe, "respond", counted)
    tables, sets = shop(1, cutoffs=[50], n_rows=600)
    tables["cards"] = pd.DataFrame({"key": 0, "limit": np.linspace(-2, 2, 2000)})
    huge, _ = group(tables, sets)
    (why,) = explain(model, huge)
    n_orders, _, n_cards = np.max(sizes[1:], axis=0)  # after the set's own prediction
    assert n_orders == huge.table("orders").sizes[0] > 270 > n_cards
    assert why.contributions["row"].count() == huge.sizes[0]
    np.testing.assert_allclose(totals([why]), model.predict(huge))


def test_effects_do_not_depend_on_the_order_of_the_rows_and_equal_rows_have_one():
    X, y = two_classes(60)
    model, one = classifier().fit(X, y), sets_of_sizes([3])[0][[0, 1, 2, 1]]
    forwards, backwards = (why.contributions["effect"] for why in explain(model, [one, one[::-1]]))
    np.testing.assert_allclose(forwards[:4], backwards[3::-1], atol=1e-5)
    assert forwards[1] == forwards[3] != forwards[2]


def test_the_typical_size_is_the_median_of_the_training_sets():
    X = sets_of_sizes(np.random.default_rng(0).lognormal(2.3, 1, 301).clip(1, 45).astype(int))
    model = regressor(max_epochs=1).fit(X, [one.mean() for one in X])
    for by in ("element", "column"):
        label = explain(model, X[:1], by=by)[0].contributions["label"].iloc[-1]
        assert label.endswith(f"(typically {np.median([len(one) for one in X]):.0f})")


def test_a_row_with_a_vector_is_named_by_its_other_columns():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": np.arange(120) // 3, "emb": list(rng.normal(size=(120, 4)))})
    y = np.stack(rows["emb"])[:, 0].reshape(40, 3).sum(1)
    for table, expected in ((rows, "element 0"), (rows.assign(page=[*"abc"] * 40), "page = a")):
        X = group_sets(table, "key")
        assert explain(regressor().fit(X, y), X[:1])[0].contributions["label"][0] == expected
