"""What earlier releases stored still opens, and predicts the same."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sksets
from tests.small import output

FIXTURES = Path(__file__).parents[1] / "fixtures"
CONSTANTS_IN = ("sksets._encoding.", "sksets._model.", "sksets._paths.")
EACH_MODEL = pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.sksets")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def check_stored_model(path):
    X = sksets.SetArray.load(path.parent / "sets")
    expected = json.loads(path.with_suffix(".json").read_text())
    pickles = path.parent.glob(f"{path.stem}.pickle")
    for model in (sksets.load(path), *(pickle.loads(file.read_bytes()) for file in pickles)):
        np.testing.assert_allclose(output(model, X), expected, atol=1e-7)
        for file in path.parent.glob(f"{path.stem}.intervals"):
            intervals = json.loads(file.read_text())
            np.testing.assert_allclose(model.predict_interval(X, 0.5), intervals, atol=1e-7)
        for file in path.parent.glob(f"{path.stem}.curves"):
            curves = json.loads(file.read_text())
            np.testing.assert_allclose(model.predict_survival(X, [1, 10, 50]), curves, atol=1e-7)
        assert model.n_iter_ == len(model.history_) > 0


@EACH_MODEL
def test_models_stored_by_every_release_predict_the_same(path):
    check_stored_model(path)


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


@EACH_MODEL
def test_stored_models_do_not_depend_on_todays_constants(path, monkeypatch, tmp_path):
    X, model = sksets.SetArray.load(path.parent / "sets"), sksets.load(path)
    sksets.save(model, tmp_path / "again")
    expected = output(model, X)
    halve_constants(monkeypatch)
    check_stored_model(path)
    np.testing.assert_allclose(output(sksets.load(tmp_path / "again"), X), expected, atol=1e-7)


@EACH_MODEL
def test_stored_models_still_have_their_net(path):
    X, model = sksets.SetArray.load(path.parent / "sets"), sksets.load(path)
    assert list(model.net_.history) == list(model.history_)
    assert len(model.net_.predict(X)) == len(X)


@pytest.mark.filterwarnings("ignore:An older sksets", "ignore::sksets.DataWarning")
@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("histories_v*")), ids=lambda p: p.name)
def test_stored_models_of_histories_are_explained_and_go_on_learning(folder):
    X, model = sksets.SetArray.load(folder / "sets"), sksets.load(folder / "classes.sksets")
    (why, *_) = sksets.inspection.explain(model, X[:3])
    assert why.base + why.contributions["effect"].sum() == pytest.approx(output(model, X)[0, 1])
    y, network = X.sizes < np.median(X.sizes), type(model.net_.module_.network)
    model.set_params(warm_start=True, max_epochs=30, early_stopping=False).fit(X, y)
    assert model.partial_fit(X, y).score(X, y) > 0.8
    assert np.isfinite(
        output(model.set_params(early_stopping=True, max_epochs=1).fit(X, y), X)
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


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("elements_v*/*.model")), ids=lambda p: p.stem)
def test_stored_models_of_elements_predict_the_same_whatever_todays_constants(path, monkeypatch):
    rows, expected = (
        pd.read_csv(path.parent / "rows.csv"),
        json.loads(path.with_suffix(".json").read_text()),
    )
    np.testing.assert_allclose(output(sksets.load(path), rows), expected, atol=1e-7)
    halve_constants(monkeypatch)
    np.testing.assert_allclose(output(sksets.load(path), rows), expected, atol=1e-7)
