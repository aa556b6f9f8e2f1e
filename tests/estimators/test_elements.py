"""One prediction per row, given its set."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, GroupKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import EpochScoring

import sksets
from sksets import (
    DataError,
    DataWarning,
    ElementClassifier,
    ElementRegressor,
    group_sets,
    inspection,
)
from sksets._encoding.geometry.geometry import Geometry
from sksets._encoding.geometry.surroundings import Surroundings
from sksets._encoding.geometry.tiles import tiles
from sksets._model.element_network import ElementNetwork
from sksets._training import trainer
from tests.alone import only_paths
from tests.refusals import refused_unless_allowed
from tests.small import SMALL

XY = ["x", "y"]


def classifier(by="key", **params):
    return ElementClassifier(by, **SMALL | params)


def regressor(by="key", **params):
    return ElementRegressor(by, **SMALL | params)


def points(n_sets=150, seed=0, sizes=(3, 12)):
    """A long table in no order, with an index that repeats."""
    rng = np.random.default_rng(seed)
    key = rng.permutation(np.arange(n_sets).repeat(rng.integers(*sizes, n_sets))) + 1000 * seed
    table = pd.DataFrame(rng.uniform(0, 3, (len(key), 3)), columns=[*XY, "value"])
    table["value"] += rng.normal(0, 2, n_sets)[key % 1000]
    table = table.assign(key=key, kind=rng.choice(["a", "b", "c"], len(key)))
    return table.set_axis(np.arange(len(key)) // 2)


def by_set(table, function):
    found = np.empty(len(table))
    for rows in table.groupby("key").indices.values():
        found[rows] = function(table.iloc[rows])
    return found


def gap(table):
    return by_set(table, lambda rows: rows["value"] - rows["value"].mean())


def is_highest(table):
    return by_set(table, lambda rows: rows["value"] == rows["value"].max()) > 0


def of_the_nearest(table):
    def nearest(rows):
        return rows["value"].iloc[cdist(rows[XY], rows[XY]).argsort(1)[:, 1]] - rows["value"].mean()

    return by_set(table, nearest)


def of_the_same_kind(table):
    return by_set(table, lambda rows: rows.groupby("kind")["x"].transform("mean") - rows["x"])


@pytest.mark.networks_learn
@pytest.mark.parametrize("block", ["sab", "isab"])
@pytest.mark.slow
def test_attention_learns_what_no_context_feature_holds(block):
    train, test = points(400), points(60, 1)
    model = regressor(block=block, max_epochs=25, dim_hidden=32, n_estimators=1)
    assert model.fit(train, of_the_same_kind(train)).score(test, of_the_same_kind(test)) > 0.8


@pytest.mark.networks_learn
@pytest.mark.slow
def test_with_coordinates_attention_reads_the_near_elements(monkeypatch):
    """The neighbourhood's own features are taken away, since they would do much of it."""
    monkeypatch.setattr(Geometry, "_shells", lambda self, store, points, *_: 0 * points[:, :1])
    monkeypatch.setattr(Surroundings, "fit", lambda *_: None)
    train, test = points(400), points(60, 1)
    with_them, without = (
        regressor(coordinates=own, max_epochs=15, dim_hidden=32, n_estimators=1)
        .fit(train, of_the_nearest(train))
        .score(test, of_the_nearest(test))
        for own in (XY, None)
    )
    assert with_them > max(0.5, without + 0.2)


@pytest.mark.slow
def test_the_neighbourhood_lets_the_linear_path_read_the_near_elements(monkeypatch):
    only_paths(monkeypatch, "linear")
    train, test = (table.assign(value=gap(table)) for table in (points(400), points(60, 1)))
    with_them, without = (
        regressor(coordinates=own, max_epochs=0)
        .fit(train, of_the_nearest(train))
        .score(test, of_the_nearest(test))
        for own in (XY, None)
    )
    assert with_them > without + 0.2


def tastes(n_people, seed):
    """Each person chooses six times between three modes. Their age decides which they like."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"key": np.arange(18 * n_people) // 3, "mode": [*"abc"] * 6 * n_people})
    table["age"], table["cost"] = rng.normal(size=n_people).repeat(18), rng.random(len(table))
    utility = table["age"] * table["mode"].map({"a": -2, "b": 0, "c": 2}) - table["cost"]
    return table, (utility == utility.groupby(table["key"]).transform("max")).to_numpy()


def test_the_conditional_logit_has_slopes_for_each_kind_of_option(monkeypatch):
    only_paths(monkeypatch, "linear")
    model, (table, y) = (
        classifier(one_per_set=True, max_epochs=0).fit(*tastes(60, 0)),
        tastes(40, 1),
    )
    assert model.predict(table)[y].mean() > 0.9


@pytest.mark.slow
def test_sets_that_agree_in_all_their_own_columns_are_held_out_together(monkeypatch):
    seen, choose = [], trainer.choose_held_out
    monkeypatch.setattr(trainer, "choose_held_out", lambda *a: seen.append(a[0].sets) or choose(*a))
    table, y = tastes(30, 0)
    classifier(max_epochs=0).fit(table, y).fit(table.assign(age=table["age"] > 0), y)
    assert seen[0].groups.value_counts().tolist() == [6] * 30 and seen[1].groups is None


@pytest.mark.networks_learn
def test_the_networks_learn_a_choice():
    train, test = points(), points(60, 1)
    model = classifier(one_per_set=True, max_epochs=5).fit(train, is_highest(train))
    assert model.predict(test)[is_highest(test)].mean() > 0.85


@pytest.mark.parametrize("path", ["linear", "kernel"])
def test_each_simple_path_learns_values_and_choices_alone(path, monkeypatch):
    only_paths(monkeypatch, path)
    train, test = points(), points(60, 1)
    model = regressor(max_epochs=0).fit(train, gap(train))
    assert model.score(test, gap(test)) > 0.95 and model.path_weights_["networks"] < 0.1
    model = classifier(one_per_set=True, max_epochs=0).fit(train, is_highest(train))
    assert model.predict(test)[is_highest(test)].mean() > 0.9


@pytest.fixture(scope="module", params=[{}, {"coordinates": XY}, {"block": "isab"}], ids=str)
def model(request):
    return regressor(**request.param).fit(points(), of_the_nearest(points()))


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
def test_rows_shuffle_alike_and_other_sets_change_nothing(model):
    grid = pd.DataFrame(np.indices((15, 15)).reshape(2, -1).T / 5, columns=XY)  # full of ties
    grid = grid.assign(value=np.arange(225) % 3, key=7, kind="a")
    table = pd.concat([points(20, 1), grid, grid[:3], points(1, 2, (1, 2))])
    order = np.random.default_rng(0).permutation(len(table))
    expected = model.predict(table)
    assert expected.std() > 0.05
    np.testing.assert_allclose(model.predict(table.iloc[order]), expected[order], atol=1e-7)
    for key in (7, 1003, 2000):
        is_own = (table["key"] == key).to_numpy()
        np.testing.assert_allclose(model.predict(table[is_own]), expected[is_own], atol=1e-7)


def test_the_key_is_no_feature_and_any_library_or_order_of_columns_serves(model):
    table = points(20, 1)
    expected, renamed = model.predict(table), table.assign(key="k" + (-table["key"]).astype(str))
    for other in (
        renamed,
        table.iloc[:, ::-1],
        pl.from_pandas(table),
        pl.from_pandas(table).lazy(),
    ):
        np.testing.assert_allclose(model.predict(other), expected, atol=1e-7)
    assert list(model.feature_names_in_) == list(table)


def test_a_model_is_saved_and_pickled(model, tmp_path):
    sksets.save(model, tmp_path / "model")
    for other in (sksets.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(points(9, 1)), model.predict(points(9, 1)))
        assert other.path_weights_.keys() == {"networks", "linear", "kernel"}


@pytest.mark.slow
def test_the_order_of_the_training_rows_does_not_shape_the_fit():
    table = points(40)
    y = gap(table)
    found, expected = regressor().fit(table[::-1], y[::-1]), regressor().fit(table, y)
    np.testing.assert_allclose(found.predict(table), expected.predict(table), atol=1e-7)


def test_a_list_of_sets_takes_and_gives_a_list_of_arrays():
    table = points(40).drop(columns="kind").sort_values("key", kind="stable")
    cuts = np.flatnonzero(np.diff(table.pop("key"))) + 1
    X = [*np.split(table.to_numpy(), cuts), np.empty((0, 3))]
    y = [(one[:, 2] > one[:, 2].sum() / max(len(one), 1)).astype(int) for one in X]
    model = classifier(None, coordinates=[0, 1]).fit(X, y)
    assert [one.shape for one in model.predict_proba(X)] == [(len(one), 2) for one in X]
    assert model.score(X, y) == np.mean(np.concatenate(model.predict(X)) == np.concatenate(y)) > 0.9
    with pytest.raises(ValueError, match=r"Set 0 has \d+ elements, but 1 in y"):
        model.fit(X, [own[:1] for own in y])


@pytest.mark.slow
def test_the_chances_of_a_choice_sum_to_one_and_the_highest_is_marked():
    train, test = points(), pd.concat([points(30, 1), points(1, 2, (1, 2))])
    model = classifier(one_per_set=True).fit(train, np.where(is_highest(train), "won", "lost"))
    test = test.assign(
        chance=model.predict_proba(test)[:, 1], is_marked=model.predict(test) == "won"
    )
    np.testing.assert_allclose(test.groupby("key")[["chance", "is_marked"]].sum().astype(float), 1)
    assert (
        test["is_marked"] == (test["chance"] == test.groupby("key")["chance"].transform("max"))
    ).all()


@pytest.mark.parametrize("count", [0, 2])
def test_a_set_with_no_positive_or_two_is_named(count):
    table = points(20)
    y, rows = is_highest(table), np.flatnonzero(table["key"] == 13)
    y[rows] = np.arange(len(rows)) < count
    with pytest.raises(ValueError, match=f"set 13 has {count}"):
        classifier(one_per_set=True).fit(table, y)


@pytest.mark.slow
def test_a_row_of_no_weight_teaches_nothing_but_is_still_context():
    train, test = points(), points(30, 1)
    is_hidden = (train["kind"] == "a").to_numpy()
    model = regressor().fit(train, np.where(is_hidden, 99, gap(train)), sample_weight=~is_hidden)
    assert model.score(test, gap(test), sample_weight=test["kind"] != "a") > 0.95


def test_held_out_sets_are_whole(monkeypatch):
    table, sizes, forward = points(60), {True: set(), False: set()}, ElementNetwork.forward

    def noted(self, batch):
        for (chunk,) in batch.buckets:
            own = np.bincount(chunk.own // chunk.shape[1])
            sizes[batch.training] |= set(own.tolist())
        return forward(self, batch)

    monkeypatch.setattr(ElementNetwork, "forward", noted)
    regressor().fit(table := table.groupby("key").head(3), gap(table))
    assert sizes == {True: {3}, False: {3}}


def test_tiles_give_each_point_one_output_beside_its_nearest_neighbours():
    cloud = np.random.default_rng(0).random((1000, 3))
    found, nearest = tiles(cloud, 64, 16), cdist(cloud, cloud).argsort(1)[:, 1]
    assert sorted(np.concatenate([rows[:n_own] for rows, n_own in found])) == list(range(1000))
    assert all(len(set(rows)) == len(rows) <= 64 for rows, _ in found)
    assert all(set(nearest[rows[:n_own]]) <= set(rows) for rows, n_own in found)


@pytest.mark.parametrize("params", [{}, {"coordinates": XY}], ids=str)
@pytest.mark.slow
def test_large_sets_are_trained_on_in_pieces(params):
    train, test = points(10, sizes=(280, 320)), points(3, 1, (280, 320))
    values = regressor(early_stopping=False, max_epochs=5, **params).fit(train, gap(train))
    assert values.score(test, gap(test)) > 0.9
    train = points(40, sizes=(280, 320))  # each set is one choice, and ten would leave it to luck
    choices = classifier(one_per_set=True, max_set_size=20, max_epochs=4, **params)
    chances = choices.fit(train, is_highest(train)).predict_proba(test)[:, 1]
    assert chances[is_highest(test)].min() > 4 * chances.mean()


@pytest.mark.slow
def test_a_pipeline_is_searched_by_key():
    table = points()
    scale = make_column_transformer(
        (StandardScaler(), ["value"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale.set_output(transform="pandas"), regressor(max_time=30))
    search = GridSearchCV(pipeline, {"elementregressor__lr": [0.01]}, cv=GroupKFold(2))
    assert search.fit(table, gap(table), groups=table["key"]).best_score_ > 0.95


def test_sets_that_were_cut_apart_are_not_scored():
    table = points(40).reset_index(drop=True)
    X, X_test, y, y_test = train_test_split(table, gap(table), test_size=0.25, random_state=0)
    model = regressor(max_epochs=0).fit(X, y)
    assert model.score(X, y) > 0.5
    with pytest.warns(DataWarning, match="GroupKFold"):
        model.predict(X_test)
    refused_unless_allowed(
        "cut_sets", "GroupKFold", lambda allow: model.set_params(allow=allow).score(X_test, y_test)
    )
    assert not pickle.loads(pickle.dumps(model))._key_sizes.size  # each key's size is its own


def test_the_next_rows_of_the_same_keys_are_scored():
    table = points(40).reset_index(drop=True)
    model = regressor(max_epochs=0).fit(table, gap(table))
    later = table[table.index % 5 > 0]  # a few rows fewer, and picked from a larger table
    later = later.set_axis(2 * later.index)
    assert model.score(later, gap(later)) > 0.5


def test_a_target_or_weights_with_the_row_labels_in_another_order_are_refused():
    table = points(12).reset_index(drop=True)
    y, moved = pd.Series(gap(table)), table.sort_values("key")
    model = refused_unless_allowed(
        "order", "row labels", lambda allow: regressor(max_epochs=0, allow=allow).fit(moved, y)
    ).set_params(allow=())
    for call in (
        lambda: model.score(table, y[::-1]),
        lambda: model.fit(table, y, y[::-1].abs()),
        lambda: regressor(None).fit(group_sets(table, "key"), y),
    ):
        with pytest.raises(DataError, match="row labels in another order"):
            call()
    by_key = y.set_axis(table["key"].to_numpy())
    assert model.score(table, by_key) == model.score(table, y)


def test_a_lazy_query_has_no_order():
    table = points(12)
    query = pl.from_pandas(table).lazy().unique(maintain_order=True)
    model = refused_unless_allowed(
        "order", "lazy", lambda allow: regressor(max_epochs=0, allow=allow).fit(query, gap(table))
    )
    with pytest.raises(DataError, match="Collect it"):
        model.set_params(allow=()).predict(duckdb.connect().from_df(table))


def test_a_forgotten_key_is_refused():
    table = points(12).sort_values("key")
    with pytest.raises(DataError, match="'key' looks like the key"):
        regressor(None).fit(table, gap(table))


def test_the_choice_is_the_class_that_occurs_once_and_callbacks_score_it(tmp_path):
    table = points(40)
    y = np.where(is_highest(table), "chosen", "other")
    scorers = [EpochScoring("accuracy"), ("auc", EpochScoring("roc_auc", use_caching=False))]
    model = classifier(one_per_set=True, early_stopping=True, callbacks=scorers).fit(table, y)
    assert min(model.history_[-1, "accuracy"], model.history_[-1, "roc_auc"]) > 0.7
    assert scorers[0].scoring == "accuracy"
    sksets.save(model.set_params(callbacks=None), tmp_path / "model")
    model = sksets.load(tmp_path / "model")
    assert model.classes_.tolist() == ["chosen", "other"]
    assert model.predict_proba(table)[:, 0].sum() == pytest.approx(40)
    assert (model.predict(table) == "chosen").sum() == 40 and model.score(table, y) > 0.9


def test_new_sets_under_old_keys_stay_quiet(model):
    table = points(150, 1)
    assert len(model.predict(table.assign(key=table["key"] - 1000))) == len(table)


def test_training_goes_on_and_callbacks_score_the_rows():
    table = points(40)
    scoring = EpochScoring("r2", lower_is_better=False, use_caching=False)
    model = regressor(warm_start=True, callbacks=[scoring], early_stopping=True).fit(
        table, gap(table)
    )
    assert model.fit(table, gap(table)).n_iter_ == 6
    assert model.history_[-1, "r2"] > max(0.3, model.history_[0, "r2"])


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({"by": "kye"}, {}, "The key 'kye' is not a column of X"),
        ({"coordinates": ["x", "kind"]}, {}, "coordinates names 'kind'"),
        ({"coordinates": XY}, {"y": np.nan}, "coordinates names 'y'"),
        ({"coordinates": [0, 3]}, {}, "has the position of the key 'key'"),
    ],
)
def test_a_mistake_is_named(params, change, message):
    table = points(9)
    with pytest.raises(ValueError, match=message):
        regressor(**params).fit(table.assign(**change), gap(table))


def test_a_target_needs_one_value_per_row():
    table = points(9)
    with pytest.raises(ValueError, match="one value per row"):
        regressor().fit(table, np.ones(9))
    with pytest.raises(ValueError, match=r"in row 2\. .*sample_weight of zero"):
        regressor().fit(table, np.where(np.arange(len(table)) == 2, np.nan, 1))
    with pytest.raises(DataError, match="'value' of X is the target"):
        regressor().fit(table, table["value"].to_numpy())


def test_times_export_and_explanations_are_refused(model, tmp_path):
    table = points(9)
    with pytest.raises(ValueError, match="times or several tables"):
        regressor(None).fit(group_sets(table, "key", time="x"), gap(table))
    with pytest.raises(TypeError, match="cannot be exported"):
        sksets.export_onnx(model, tmp_path / "model")
    for function in (inspection.explain, inspection.element_importance, inspection.drift_report):
        with pytest.raises(TypeError, match="only models of whole sets"):
            function(model, table)


@pytest.mark.parametrize("chosen", [[2], [-2], [False, False, True, False], [0, 2], ["code"]])
@pytest.mark.slow
def test_positions_of_categories_count_the_key(chosen):
    table = points(30)
    table = table.assign(code=np.arange(len(table)) % 3)[["key", "x", "code", "y"]]
    model = regressor(categorical_features=chosen, max_epochs=1).fit(table, table["x"] + table["y"])
    kinds = inspection.column_report(model)["read_as"]
    assert kinds.index[kinds == "category"].tolist() == ["code"]


@pytest.mark.slow
def test_coincident_points_do_not_tie_predictions_to_an_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(12, size=(1200, 2)) * 1.0, columns=XY)
    table = table.assign(key=np.arange(1200) // 200, value=rng.integers(2, size=1200))
    y = table["value"] + table["x"] / 3
    model = regressor(coordinates=XY, max_epochs=2).fit(table, y)
    predicted, order = model.predict(table), rng.permutation(len(table))
    shuffled = table.iloc[order, ::-1]
    np.testing.assert_allclose(model.predict(shuffled), predicted[order], atol=1e-5)
    assert np.corrcoef(predicted, y)[0, 1] > 0.9


@pytest.mark.slow
def test_the_targets_of_rows_without_weight_are_not_read():
    table = points(40)
    is_known, y = table["y"].to_numpy() > 1, (table["x"] + table["y"]).to_numpy()
    first, second = (
        regressor(loss="poisson", max_epochs=1).fit(table, np.where(is_known, y, filler), is_known)
        for filler in (-1, np.nan)
    )
    np.testing.assert_array_equal(first.predict(table), second.predict(table))
    labels = np.where(is_known, table["kind"], "?")
    assert classifier(max_epochs=1).fit(table, labels, is_known).classes_.tolist() == [*"abc"]
    with pytest.raises(TypeError, match="permutation_importance"):
        inspection.feature_importance(first, table, y)
