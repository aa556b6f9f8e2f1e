"""Whole sets with `coordinates`, and `rotation_invariant` on every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from sklearn.metrics import r2_score

import sksets
from sksets import DataWarning, ElementClassifier, ElementRegressor, group_sets, inspection
from tests.alone import path_alone
from tests.problems import clusters
from tests.small import SMALL, classifier, encoder, joined_output, regressor, survival

pytestmark = pytest.mark.slow

XYZ = ["x", "y", "z"]
INVARIANT = {"coordinates": XYZ, "rotation_invariant": True, "max_epochs": 1}


def moved(X, shift=1e6):
    """Each set turned or mirrored in a way of its own, and shifted."""
    rng, found = np.random.default_rng(0), [own.copy() for own in X]
    for own in found:
        own[XYZ] = own[XYZ].to_numpy() @ ortho_group.rvs(3, random_state=rng) + shift
    return found


def scaled(X, factor):
    return [own.assign(**own[XYZ] * factor) for own in X]


def lattice(side):
    """Every distance ties with many."""
    points = pd.DataFrame(np.indices([side] * 3).reshape(3, -1).T * 1.0, columns=XYZ)
    return points.assign(kind=np.where(points.index % 3, "plus", "minus"))


def long_table(X):
    return pd.concat([own.assign(key=key) for key, own in enumerate(X)], ignore_index=True)


@pytest.fixture(scope="module")
def model():
    return regressor(**INVARIANT).fit(*clusters(300))


def test_an_energy_is_learned_with_its_intervals(model):
    X, y = clusters(100, 1)
    assert model.score(moved(X), y) > 0.9 and model.path_weights_["shape"] > 0.8
    low, high = model.predict_interval(X, 0.8).T
    assert 0.6 < np.mean((low < y) & (y < high)) < 0.97


@pytest.mark.networks_learn
def test_the_networks_read_the_surroundings():
    model = regressor(**INVARIANT | {"max_epochs": 15, "n_estimators": 1}).fit(*clusters(400))
    assert model.score(*clusters(100, 1)) > 0.6


@pytest.mark.parametrize("n_axes", [1, 5])
def test_any_number_of_axes_serves_and_arrays_take_positions(n_axes):
    X, _ = clusters(200, n_axes=n_axes)
    X = [own.drop(columns="kind").to_numpy() for own in X]
    y = np.array([np.exp(-np.square(own - own[:, None]).sum(2) / n_axes).sum() for own in X])
    model = regressor(**INVARIANT | {"coordinates": range(n_axes)}).fit(X[:150], y[:150])
    assert model.score([-own for own in X[150:]], y[150:]) > 0.95


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")  # of the lattices
@pytest.mark.parametrize(("precision", "share"), [("auto", 1e-8), ("float32", 1e-5)])
def test_no_motion_or_order_changes_a_prediction(model, precision, share):
    model = pickle.loads(pickle.dumps(model)).set_params(precision=precision)
    X = [*clusters(10, 1)[0], lattice(2), lattice(4)]
    expected = model.predict(X)
    shuffled = [own.sample(frac=1, random_state=0) for own in moved(X)]
    np.testing.assert_allclose(
        model.predict(shuffled), expected, rtol=0, atol=share * expected.std()
    )
    np.testing.assert_allclose(model.predict(X[3:4]), expected[3:4], atol=1e-5 * expected.std())


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
@pytest.mark.parametrize("kind", ["classes", "risks", "embeddings", "labels of rows", "of rows"])
def test_every_other_estimator_is_invariant_too(kind):
    X, y = clusters(60)
    crowds = [np.exp(-np.square(own[XYZ] - own[XYZ].mean()).sum(axis=1)).to_numpy() for own in X]
    model, target = {
        "classes": (classifier(), y > 0),
        "risks": (survival(), np.c_[np.ones(60), np.exp(y)]),
        "embeddings": (encoder(), None),
        "labels of rows": (ElementClassifier(**SMALL), [own > 0.1 for own in crowds]),
        "of rows": (ElementRegressor(**SMALL), crowds),
    }[kind]
    model.set_params(**INVARIANT, early_stopping=kind in ("classes", "of rows")).fit(X, target)
    assert kind != "classes" or model.path_weights_["shape"] > 0.1
    X = [*X[:5], lattice(6)]
    expected = joined_output(model, X)
    assert expected.std(axis=0).min() > 1e-3
    np.testing.assert_allclose(joined_output(model, moved(X)), expected, atol=1e-6)


def test_symmetric_sets_are_neither_repeats_nor_drift(model):
    halves, _ = clusters(40, 1, sizes=(3, 5))
    halves = [own.assign(**(own[XYZ] - own[XYZ].mean() + 0.3)) for own in halves]
    assert model.predict([pd.concat([own, own.assign(**-own[XYZ])]) for own in halves]).std() > 0.1

    # All the corners of a cube are equally far from its centre, but for rounding.
    charges = np.random.default_rng(0).normal(size=(60, 8))
    cubes, y = [lattice(2).assign(kind=own) for own in charges], charges.sum(1)
    for seen, new in ((cubes, moved(cubes)), (moved(cubes), cubes)):
        assert regressor(**INVARIANT).fit(seen, y).score(new, y) > 0.9


def bars(n_sets, seed, spread=5):
    """Rows of points that lie or stand, each anywhere."""
    rng = np.random.default_rng(seed)
    stands, centres = np.arange(n_sets) % 2, rng.normal(0, spread, (n_sets, 1, 2))
    points = rng.normal(size=(n_sets, 8, 2)) * np.array([[1, 0.1], [0.1, 1]])[stands, None]
    return points + centres, stands


def test_directions_count_and_a_position_that_did_not_help_does_not():
    model, (X, y) = classifier(coordinates=[0, 1]).fit(*bars(100, 0)), bars(40, 1)
    assert model.score(X, y) > 0.95
    np.testing.assert_allclose(model.predict_proba(X + 1e6), model.predict_proba(X), atol=1e-5)


def test_a_panel_that_never_moved_in_training_may_be_shifted():
    readings = np.random.default_rng(0).normal(size=(60, 9))
    panels = scaled([lattice(3)[::3].assign(kind=own) for own in readings], 0.3)
    y = readings[:, :3].sum(1)
    model = regressor(coordinates=XYZ).fit(panels, y)
    shifted = [own.assign(**own[XYZ] + 1e6 + 0.1 * key) for key, own in enumerate(panels)]
    assert model.score(panels, y) > 0.9
    np.testing.assert_allclose(model.predict(shifted), model.predict(panels), atol=1e-5)


def test_a_hot_spot_on_a_flat_map_keeps_the_positions():
    def survey(seed):
        X, _ = bars(300, seed)
        noise = np.random.default_rng(seed).normal(0, 0.05, 300)
        return X, (np.linalg.norm(X.mean(1) - 2, axis=1) < 2.2) + noise

    assert regressor(coordinates=[0, 1]).fit(*survey(0)).score(*survey(1)) > 0.4


def test_so_does_a_small_place_beside_a_shape_that_matters():
    X, _ = clusters(200, n_axes=2)
    centres = np.random.default_rng(0).uniform(0, 100, (200, 2))
    X = [own[["x", "y"]].to_numpy() for own in X]
    X = [own - own.mean(0) + centre for own, centre in zip(X, centres, strict=True)]
    y = np.array([np.exp(-pdist(own)).sum() for own in X])
    y += 4 * y.std() * (np.linalg.norm(centres - 30, axis=1) < 14)
    model, points = regressor(coordinates=[0, 1]).fit(X, y), X[0] - centres[0]
    inside, *outside = model.predict([points + own for own in ([30, 30], [30, 80], [80, 30])])
    assert inside > max(outside) + 0.5 * y.std()


def test_an_axis_keeps_its_position_if_that_helps():
    (X, _), (new, _) = bars(200, 0), bars(40, 1)
    # A second output that never varies is no obstacle.
    model = regressor(coordinates=[0, 1]).fit(X, np.c_[X[:, :, 1].mean(1), np.ones(200)])
    heights = model.predict(new + np.array([1e4, 0]))[:, 0]
    assert r2_score(new[:, :, 1].mean(1), heights) > 0.9
    with pytest.raises(sksets.DataError, match="'x1'"):
        model.predict(new + np.array([0, 1e4]))


def test_the_shape_path_reads_numbers_and_set_features_and_heeds_weights(monkeypatch):
    path_alone(monkeypatch, "shape")
    X, energy = clusters(400)
    table, rng = long_table(X), np.random.default_rng(0)
    table["charge"] = np.where(table.pop("kind") == "plus", 1.0, -1.0)
    sets = pd.DataFrame({"key": range(400), "heat": rng.normal(size=400)})
    X, y = group_sets(table, "key", sets=sets), energy + sets["heat"].to_numpy()
    is_right = np.arange(300) % 10 > 0
    spoiled, weights = np.where(is_right, y[:300], -y[:300]), np.where(is_right, 1, 1e-4)
    model = regressor(**INVARIANT).fit(X[:300], spoiled, sample_weight=weights)
    assert model.score(X[300:], y[300:]) > 0.9


def test_copies_of_a_set_in_one_group_do_not_vouch_for_each_other():
    X, _ = clusters(30)
    noise = np.random.default_rng(0).normal(size=30)
    sets = pd.DataFrame({"key": range(120), "source": np.arange(120) % 30})
    X = group_sets(long_table(moved(X * 4, 0)), "key", sets=sets, groups="source")
    with pytest.warns(DataWarning, match="constant"):
        regressor(**INVARIANT).fit(X, np.tile(noise, 4))


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")  # of its size and its extent
def test_a_sum_carries_over_to_larger_sets():
    X, y = clusters(300)
    y = y + 3 * np.array(list(map(len, X)))
    model, parts = regressor(**INVARIANT).fit(X, y), moved(X[:6], 0)
    apart = pd.concat([own.assign(x=own["x"] + 100 * k) for k, own in enumerate(parts)])
    assert model.predict([apart])[0] == pytest.approx(y[:6].sum(), rel=0.1)


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
def test_sets_with_no_shape_are_fitted_and_predicted():
    X, y = clusters(60)
    odd = [X[0][:0], X[0][:1], X[0].assign(x=np.nan), X[0].assign(x=1.0, y=1.0, z=1.0)]
    for is_invariant in (False, True):
        model = regressor(**INVARIANT | {"rotation_invariant": is_invariant})
        model.fit(X + odd, np.append(y, [0] * 4))
        assert np.abs([model.predict([own]) for own in odd]).max() < 10 * y.std()


def test_sets_of_one_point_have_only_their_position():
    X = np.random.default_rng(0).normal(size=(100, 1, 2))
    assert regressor(coordinates=[0, 1]).fit(X[:80], X[:80, 0, 0]).score(X[80:], X[80:, 0, 0]) > 0.9


def test_training_goes_on_with_the_same_frame():
    X, y = clusters(80)
    model = regressor(**INVARIANT, warm_start=True, allow="warm_start", max_time=20)
    model.fit(X[:60], y[:60], X_val=moved(X[60:]), y_val=y[60:]).fit(moved(X), y)
    expected = model.partial_fit(X, y).predict(X)
    assert expected.std() > 0.1
    np.testing.assert_allclose(model.predict(moved(X)), expected, atol=1e-6)
    with pytest.raises(ValueError, match="rotation_invariant"):
        model.set_params(rotation_invariant=False).partial_fit(X, y)


def test_a_model_is_saved_and_pickled_but_not_exported(model, tmp_path):
    X, _ = clusters(9, 1)
    sksets.save(model, tmp_path / "model")
    for other in (sksets.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(X), model.predict(X))
    with pytest.raises(TypeError, match="`coordinates` cannot be exported"):
        sksets.export_onnx(model, tmp_path / "model.onnx")


def test_the_pair_that_makes_the_energy_gets_the_credit(model):
    points = [[0, 0, 0], [0.5, 0, 0], [0, 3, 0], [0, -3, 0], [0, 0, 3], [0, 0, -3]]
    X = [pd.DataFrame(points, columns=XYZ).assign(kind=["plus"] * 3 + ["minus"] * 3)]
    assert set(inspection.element_importance(model, X)[0].argsort()[-2:]) == {0, 1}
    (why,) = inspection.explain(model, X, by="element")
    assert why.base + why.contributions["effect"].sum() == pytest.approx(model.predict(X)[0])
    assert set(why.contributions.nlargest(2, "effect")["row"]) == {0, 1}
    (why,) = inspection.explain(model, X, by="column")
    assert why.base + why.contributions["effect"].sum() == pytest.approx(model.predict(X)[0])
    assert why.contributions["column"].dropna().tolist() == [*XYZ, "kind"]


def test_the_parts_of_one_flexible_body_get_effects_of_the_targets_size():
    rng, body = np.random.default_rng(0), clusters(1, sizes=(6, 7))[0][0]
    X = [body.copy() for _ in range(200)]
    for own in X:
        own[XYZ] += rng.normal(0, 0.03, (6, 3))
    gaps = np.array([own[XYZ].to_numpy()[1:] - own[XYZ].to_numpy()[:-1] for own in X])
    lengths = np.linalg.norm(gaps, axis=2)
    y = np.square(lengths - lengths.mean(0)).sum(1)
    model = regressor(**INVARIANT).fit(X, y)
    effects = [
        why.contributions["effect"] for why in inspection.explain(model, X[:3], by="element")
    ]
    assert model.path_weights_["shape"] > 0.5 and np.std(effects) < y.std()


def test_a_motion_is_no_drift(model):
    X, _ = clusters(100, 1)
    assert inspection.drift_report(model, moved(X)).loc[XYZ, "distance"].max() < 0.1


@pytest.mark.parametrize("factor", [0.001, 0.1, 3.28, 100])
def test_a_changed_unit_is_refused(model, factor):
    X = scaled(clusters(100, 1)[0], factor)
    with pytest.raises(sksets.DataError, match="times as far apart"):
        model.predict(X)
    with pytest.warns(DataWarning) as told:
        model.predict(X[:5])
    assert "times as far apart" in str(told[0].message)


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
def test_a_spacing_that_later_training_saw_is_accepted():
    X, y = clusters(60)
    wide = scaled(X, 4)
    model = regressor(**INVARIANT, allow="changed_values").partial_fit(X, y).partial_fit(wide, y)
    assert np.isfinite(model.set_params(allow=()).predict(wide)).all()


def test_a_lost_axis_is_named(model):
    X = [own.assign(z=np.nan) for own in clusters(20, 1)[0]]
    with pytest.raises(sksets.DataError, match="'z' of X is missing in all its rows"):
        model.predict(X)
    with pytest.warns(DataWarning) as told:
        model.predict(X[:1])
    assert "'z' of X is missing" in str(told[0].message)


@pytest.mark.parametrize(
    ("params", "grouping", "message"),
    [
        ({"coordinates": None}, {}, "needs `coordinates`"),
        ({"architecture": "paper"}, {}, "reads no distances"),
        ({"coordinates": ["x", "x"]}, {}, "names 'x' twice"),
        ({"coordinates": ["x", "kind"]}, {}, "names 'kind', which is no column of numbers"),
        ({"coordinates": ["x", "q"]}, {}, "coordinates.*'q'"),
        ({}, {"time": "z"}, "sets that have times"),
    ],
)
def test_a_mistake_is_named(params, grouping, message):
    X, y = clusters(10)
    with pytest.raises(ValueError, match=message):
        regressor(**INVARIANT | params).fit(group_sets(long_table(X), "key", **grouping), y)


@pytest.mark.parametrize(("cell", "problem"), [(np.nan, "is empty"), (np.ones(3), "holds vectors")])
def test_a_column_that_is_no_axis_is_named(cell, problem):
    X, y = clusters(10)
    table = long_table(X).assign(z=lambda own: [cell] * len(own))
    with pytest.raises(ValueError, match=f"names 'z', which {problem}"):
        regressor(**INVARIANT).fit(group_sets(table, "key"), y)


def test_sets_that_share_their_rows_are_refused():
    X, y = clusters(10)
    trials = pd.DataFrame({"trial": range(20), "key": np.arange(20) // 2})
    X = group_sets({"atoms": long_table(X)}, {"atoms": "key"}, sets=trials)
    with pytest.raises(ValueError, match="share their rows"):
        regressor(coordinates=["atoms.x", "atoms.y"]).fit(X, y.repeat(2))


def test_several_tables_are_refused():
    X, y = clusters(10)
    tables = {"atoms": long_table(X), "notes": pd.DataFrame({"key": range(10), "size": 1.5})}
    with pytest.raises(ValueError, match="sets of one table"):
        regressor(**INVARIANT).fit(group_sets(tables, "key"), y)
