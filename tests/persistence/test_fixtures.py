"""What earlier releases stored still opens, and predicts the same."""

import json
import pickle
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import sksets
from sksets import serving
from sksets._model import DefaultNetwork, ElementNetwork, PaperEnsemble
from sksets._paths import PATHS, distances, kernel
from sksets._paths.ramps import Ramps
from sksets.inspection import element_importance, explain
from tests.small import joined_output, output

FIXTURES = Path(__file__).parents[1] / "fixtures"
CONSTANTS_IN = ("sksets._encoding.", "sksets._model.", "sksets._paths.")
# These gave their networks no weight, and have no other path.
CONSTANT_MODELS = {"models_v1-labels", "models_v2-labels", "models_v3-labels"}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
# Some of their sets are larger than any in training, to pass the limit on sizes or to need tiles.
WITH_LARGE_SETS = ("visits", "clinics", "points")


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def files(*patterns):
    paths = sorted(path for pattern in patterns for path in FIXTURES.glob(pattern))
    assert paths
    return paths


def each_of(paths):
    large = pytest.mark.filterwarnings("ignore:The size of")
    cases = [
        pytest.param(path, marks=large if name_of(path).startswith(WITH_LARGE_SETS) else ())
        for path in paths
    ]
    return pytest.mark.parametrize("path", cases, ids=name_of)


def one_of_each_kind(paths):
    """The latest format of each, since migrated models of one kind run the same code.

    Up to format 4, the network of histories was of another kind.
    """
    latest = {(path.parent.name.rpartition("_v")[0], path.stem): path for path in paths}
    return sorted({*latest.values(), *files("ledgers_v4/*.sksets")})


EACH_MODEL = each_of(files("*/*.sksets"))
EACH_KIND_OF_MODEL = each_of(one_of_each_kind(files("*/*.sksets")))
EACH_MODEL_OF_ELEMENTS = each_of(files("*/*.model"))


def input_for(path):
    folder = path.parent
    if (folder / "sets").exists():
        return sksets.SetArray.load(folder / "sets")
    if (folder / "rows.csv").exists():
        return pd.read_csv(folder / "rows.csv")
    orders = pd.read_csv(folder / "orders.csv", parse_dates=["ordered_at"])
    return sksets.group_sets(orders, "customer", sets=pd.read_csv(folder / "customers.csv"))


def stored(path, suffix):
    return np.array(json.loads(path.with_suffix(suffix).read_text()))


def check_predictions(model, X, path, atol=1e-7):
    np.testing.assert_allclose(joined_output(model, X), stored(path, ".json"), atol=atol)
    if path.with_suffix(".intervals").exists():
        intervals = model.predict_interval(X, 0.5)
        np.testing.assert_allclose(intervals, stored(path, ".intervals"), atol=atol)
    if path.with_suffix(".curves").exists():
        curves = model.predict_survival(X, [1, 10, 50])
        np.testing.assert_allclose(curves, stored(path, ".curves"), atol=atol)


def check_stored_model(path):
    X = sksets.SetArray.load(path.parent / "sets")
    pickles = path.parent.glob(f"{path.stem}.pickle")
    for model in (sksets.load(path), *(pickle.loads(file.read_bytes()) for file in pickles)):
        check_predictions(model, X, path)
        assert model.n_iter_ == len(model.history_) > 0


@EACH_MODEL
def test_models_stored_by_every_release_predict_the_same(path):
    check_stored_model(path)


@each_of(files("*/*.onnx"))
def test_exports_of_every_release_predict_the_same(path):
    check_predictions(serving.load(path), input_for(path), path, atol=1e-6)


@each_of(files("*/*.sksets", "*/*.model", "exported*/*.onnx"))
def test_stored_predictions_differ_from_set_to_set(path):
    """A constant would still match if its model read the sets wrongly."""
    is_constant = stored(path, ".json").std(axis=0).max() < 1e-3
    assert is_constant == (name_of(path) in CONSTANT_MODELS)


def a_path(name):
    return PATHS[name], "forward", lambda path: type(path) is PATHS[name]


def a_metric(metric):
    return kernel, "distances", lambda asked: asked == metric


def has_times(spec):
    return spec.tables[0].n_time_columns > 0


def a_network(network_type, has_spec=lambda spec: True):
    return network_type, "forward", lambda network: has_spec(getattr(network, "spec", None))


# Where each part is computed, and by which first argument a call is that part's.
PARTS = {name: a_path(name) for name in PATHS} | {
    "manhattan": a_metric(distances.MANHATTAN),
    "euclidean": a_metric(distances.EUCLIDEAN),
    "squared euclidean": a_metric(distances.SQUARED_EUCLIDEAN),
    "ramps": (Ramps, "__call__", lambda ramps: True),
    "default network": a_network(DefaultNetwork, lambda spec: not has_times(spec)),
    "with times": a_network(DefaultNetwork, lambda s: has_times(s) and not s.head_features),
    "with head features": a_network(DefaultNetwork, lambda spec: spec.head_features),
    "paper": a_network(PaperEnsemble),
    "elements": a_network(ElementNetwork, lambda spec: not spec.n_coordinates),
    "elements with distances": a_network(ElementNetwork, lambda spec: spec.n_coordinates),
}


class Broken(Exception):
    pass


def raising(result):
    raise Broken


@cache
def opened(path):
    return sksets.load(path), input_for(path)


@pytest.mark.filterwarnings("ignore:The size of")
@pytest.mark.parametrize(
    ("fault", "failure"),
    [(raising, Broken), (lambda result: 1.01 * result, AssertionError)],
    ids=["raises", "is off by a hundredth"],
)
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.slow
def test_with_any_one_part_broken_some_fixture_fails(part, fault, failure, monkeypatch):
    """A part could be run and have no weight, so raising alone would not show that it counts."""
    owner, name, is_the_part = PARTS[part]
    compute = getattr(owner, name)

    def broken(first, *others):
        result = compute(first, *others)
        return fault(result) if is_the_part(first) else result

    monkeypatch.setattr(owner, name, broken)
    # The order only saves time: these few have most of the parts between them.
    first = ("parcels_v8", "slides_v5", "points_v5", "ledgers_v4", "ledgers_v5", "shapes_v9")
    paths = files("*/*.sksets", "*/*.model")
    with pytest.raises(failure):
        for path in sorted(paths, key=lambda path: path.parent.name not in first):
            check_predictions(*opened(path), path)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:An older sksets", "ignore::sksets.DataWarning")
@EACH_MODEL
def test_stored_models_are_explained(path):
    X, model = input_for(path), sksets.load(path)
    # The smallest sets of several elements are the quickest to explain.
    row, other, *_ = (own for own in X.sizes.argsort(kind="stable") if X.sizes[own] > 2)
    if isinstance(model, sksets.SetTransformerEncoder):
        (effects,) = element_importance(model, X[[row]])
        assert effects.shape == (X.sizes[row], model.n_components)
        assert np.isfinite(effects).all() and effects.any()
        return
    # A model of formats 1 to 3 kept no reference sets, and compares the given ones with each other.
    rows = [row, other] if path.parent.name.endswith(("v1", "v2", "v3")) else [row]
    predictions = np.atleast_1d(stored(path, ".json")[row])
    for by in ("element", "column"):
        why = explain(model, X[rows], by=by)[0]
        effects = why.contributions["effect"]
        assert why.base + effects.sum() == pytest.approx(why.prediction, abs=1e-6)
        assert np.isclose(why.prediction, predictions, atol=1e-6).any()
        assert (effects.abs().max() < 1e-6) == (name_of(path) in CONSTANT_MODELS)


def new_target(model, path):
    """One of the kind that the model learned, made from the order of its stored predictions."""
    predictions = stored(path, ".json")
    ranks = predictions.argsort(axis=0).argsort(axis=0)
    first_ranks = ranks if ranks.ndim == 1 else ranks[:, 0]
    if isinstance(model, sksets.SetTransformerEncoder):
        return None if model.target_type_ == "none" else first_ranks / len(ranks)
    if isinstance(model, sksets.SetTransformerSurvival):
        return np.column_stack([first_ranks % 4 > 0, len(ranks) - first_ranks])
    if path.stem == "labels":
        return ranks >= len(ranks) / 2
    if is_classifier(model):
        return model.classes_[first_ranks * len(model.classes_) // len(ranks)]
    return predictions * (1 + ranks / len(ranks))


def check_warm_start(model, X, y):
    n_epochs, before = model.n_iter_, joined_output(model, X)
    # The stored sets are far fewer than those of the first fit.
    model.set_params(warm_start=True, max_epochs=1, allow="warm_start").fit(X, y)
    after = joined_output(model, X)
    assert len(model.history_) == n_epochs + 1
    assert after.shape == before.shape and np.isfinite(after).all()
    assert not np.array_equal(after, before)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
@EACH_MODEL
def test_stored_models_go_on_learning(path):
    model = sksets.load(path)
    check_warm_start(model, input_for(path), new_target(model, path))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
@EACH_MODEL_OF_ELEMENTS
def test_stored_models_of_elements_go_on_learning(path):
    X, model = input_for(path), sksets.load(path)
    if getattr(model, "one_per_set", False):
        y = X.groupby("key")["x"].rank(method="first") == 1
    else:
        y = new_target(model, path)
    if isinstance(X, sksets.SetArray):
        y = np.split(y, X.sizes.cumsum()[:-1])
    # The networks alone, since in the blend that a warm start keeps they may have no share.
    is_kept = not model.path_weights_["networks"]
    check_warm_start(model.set_params(early_stopping=False) if is_kept else model, X, y)


def test_a_tally_of_older_hashes_is_not_trusted():
    assert sksets.load(FIXTURES / "baskets_v7" / "classes.sksets")._model.tally is None
    assert sksets.load(FIXTURES / "clinics_v7" / "rates.sksets")._model.tally.any()


def halve_constants(monkeypatch):
    """Every number that the encoding and the networks are built from, found by its spelling."""
    modules = [m for name, m in sys.modules.items() if name.startswith(CONSTANTS_IN)]
    halved = set()
    for module in modules:
        for name, value in list(vars(module).items()):
            if name.startswith("_") and name.isupper() and type(value) in (int, float, tuple):
                half = np.array(value) // 2 if type(value) is int else np.array(value) / 2
                monkeypatch.setattr(module, name, half.tolist())
                halved.add(name)
    assert {"_MAX_COUNTED_LEVELS", "_TILT", "_MAX_DATE_PAIRS", "_MAX_TABLE_ENTRIES"} < halved


@pytest.mark.slow
@EACH_KIND_OF_MODEL
def test_stored_models_do_not_depend_on_todays_constants(path, monkeypatch, tmp_path):
    sksets.save(sksets.load(path), tmp_path / "again")
    halve_constants(monkeypatch)
    for file in (path, tmp_path / "again"):
        check_predictions(sksets.load(file), input_for(path), path)


@EACH_KIND_OF_MODEL
def test_stored_models_still_have_their_net(path):
    X, model = sksets.SetArray.load(path.parent / "sets"), sksets.load(path)
    assert list(model.net_.history) == list(model.history_)
    assert len(model.net_.predict(X)) == len(X)


@pytest.mark.filterwarnings("ignore:An older sksets", "ignore::sksets.DataWarning")
@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("histories_v*")), ids=lambda p: p.name)
@pytest.mark.slow
def test_stored_models_of_histories_are_explained_and_go_on_learning(folder):
    X, model = sksets.SetArray.load(folder / "sets"), sksets.load(folder / "classes.sksets")
    (why, *_) = sksets.inspection.explain(model, X[:3])
    assert why.base + why.contributions["effect"].sum() == pytest.approx(output(model, X)[0, 1])
    y, network = X.sizes < np.median(X.sizes), type(model.net_.module_.network)
    model.set_params(warm_start=True, max_epochs=30, early_stopping=False).fit(X, y)
    assert model.partial_fit(X, y).score(X, y) > 0.8
    assert np.isfinite(
        output(model.set_params(early_stopping=True, max_epochs=1, allow="warm_start").fit(X, y), X)
    ).all()
    assert type(model.net_.module_.network) is network


@pytest.mark.parametrize(
    "folder",
    [path.parent for path in sorted(FIXTURES.glob("*/statistics.pickle"))],
    ids=lambda p: p.name,
)
def test_sets_and_transformers_pickled_by_every_release_open(folder):
    statistics, X, expected = pickle.loads((folder / "statistics.pickle").read_bytes())
    np.testing.assert_allclose(statistics.transform(X), expected)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("pickles_v*")), ids=lambda p: p.name)
def test_pipelines_and_views_pickled_by_every_release_open(folder, monkeypatch):
    if folder.name == "pickles_v7":
        pytest.importorskip("numpy", "2")  # which wrote it
    monkeypatch.chdir(folder)
    X = sksets.SetArray.load("sets")
    pipeline = pickle.loads(Path("pipeline.pickle").read_bytes())
    np.testing.assert_allclose(
        pipeline.predict_proba(X[:, ["amount", "delivery_days", "plan"]]),
        json.loads(Path("pipeline.json").read_text()),
        atol=1e-7,
    )
    pd.testing.assert_frame_equal(
        pickle.loads(Path("view.pickle").read_bytes()).to_frame(),
        X[[7, 2, 7, 19], ["plan", "category", "amount"]].to_frame(),
    )


@EACH_MODEL_OF_ELEMENTS
def test_stored_models_of_elements_predict_the_same_whatever_todays_constants(path, monkeypatch):
    check_predictions(sksets.load(path), input_for(path), path)
    halve_constants(monkeypatch)
    check_predictions(sksets.load(path), input_for(path), path)
