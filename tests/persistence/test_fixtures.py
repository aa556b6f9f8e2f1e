"""What earlier releases stored still opens, and predicts the same."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sksets
from tests.small import output

FIXTURES = Path(__file__).parents[1] / "fixtures"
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
        assert model.n_iter_ == len(model.history_) > 0


@EACH_MODEL
def test_models_stored_by_every_release_predict_the_same(path):
    check_stored_model(path)


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("models_v*")), ids=lambda p: p.name)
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
