import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import sklearn
import torch
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from skorch.callbacks import EarlyStopping

import sksets
from tests.small import MAKERS, classifier, encoder, output, two_classes


@pytest.fixture
def saved(tmp_path):
    X, y = two_classes(20)
    model = classifier(dim_hidden=4, n_estimators=1).fit(X, y)
    sksets.save(model, tmp_path / "model")
    return tmp_path / "model", X, model.predict_proba(X)


@pytest.mark.slow
def test_a_new_process_predicts_exactly_the_same(tmp_path):
    X, y = sksets.datasets.make_orders(100, random_state=0)
    for name, make in MAKERS.items():
        model = make().fit(X, y)
        sksets.save(model, tmp_path / name)
        joblib.dump((model, X, output(model, X)), tmp_path / f"{name}.joblib")
    code = f"""
import joblib, sksets
for name, method in zip({list(MAKERS)}, ["predict_proba", "predict", "transform"]):
    pickled, X, expected = joblib.load(name + ".joblib")
    for model in (pickled, sksets.load(name, "cpu")):
        assert (getattr(model, method)(X) == expected).all()
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "bé"]),
        np.array(["a", "b"], dtype=object),
        np.array([False, True]),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[ns]"),
        pd.to_datetime(["2020-01-01", "2021-01-01"]).date,
    ],
)
def test_classes_parameters_and_history_survive(labels, tmp_path):
    X, y = two_classes(20)
    model = classifier(lr=np.float32(0.01), checkpoint_dir=tmp_path, categorical_features=())
    model.set_params(class_weight={labels.tolist()[0]: 2.0}).fit(X, labels[y])
    sksets.save(model, tmp_path / "model")
    loaded = sksets.load(tmp_path / "model", device="cpu")
    assert loaded.get_params() == model.get_params()
    assert list(loaded.history_) == list(model.history_)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.partial_fit(X, labels[y]).n_iter_ == 4


def test_output_and_routing_settings_survive(tmp_path):
    X, y = two_classes(20)
    with sklearn.config_context(enable_metadata_routing=True):
        model = encoder().set_output(transform="pandas").set_fit_request(sample_weight="w")
    sksets.save(model.fit(X, y), tmp_path / "model")
    loaded = sksets.load(tmp_path / "model", device="cpu")
    pd.testing.assert_frame_equal(loaded.transform(X), model.transform(X))
    assert loaded.get_metadata_routing().fit.requests["sample_weight"] == "w"


def test_what_cannot_be_stored_is_named(tmp_path):
    model = classifier(callbacks=[("stop", EarlyStopping())]).fit(*two_classes())
    with pytest.warns(UserWarning, match=r"callbacks \(EarlyStopping\)"):
        sksets.save(model, tmp_path / "model")
    assert sksets.load(tmp_path / "model").callbacks is None
    with pytest.raises(TypeError, match="joblib"):
        sksets.save(make_pipeline(model), tmp_path / "pipeline")
    with pytest.raises(NotFittedError):
        sksets.save(classifier(), tmp_path / "unfitted")


@pytest.mark.slow
def test_a_process_killed_while_saving_leaves_the_earlier_file(saved):
    path, X, expected = saved
    code = """
import os, signal, sksets
model = sksets.load("model")
model.net_.module_.shift[0] += 1
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
sksets.save(model, "model")
"""
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=path.parent, check=False).returncode == -9
    )
    np.testing.assert_array_equal(sksets.load(path, "cpu").predict_proba(X), expected)


def test_damage_gives_a_clear_error_or_the_right_predictions(saved):
    path, X, expected = saved
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    header = 8 + int.from_bytes(whole[:8], "little")
    for trial in range(300):
        damaged = bytearray(whole if trial % 3 else whole[: rng.integers(len(whole))])
        if trial % 3:
            damaged[rng.integers(header if trial % 3 == 1 else len(whole))] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            model = sksets.load(path, "cpu")
        except ValueError as error:
            assert any(word in str(error) for word in ("damaged", "not a model", "newer"))
            refused += 1
        else:
            np.testing.assert_array_equal(model.predict_proba(X), expected)
    assert refused > 280


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a model"),
        (pickle.dumps(classifier()), "open it with pickle"),
        (safetensors.numpy.save({"w": np.ones(2)}), "not a model written by sksets.save"),
        (safetensors.numpy.save({"w": np.ones(2)}, {"sksets_format": "99"}), "Upgrade sksets"),
    ],
    ids=["empty", "pickle", "foreign", "newer"],
)
def test_foreign_and_newer_files_are_refused(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        sksets.load(tmp_path / "file")


def test_loading_and_predicting_build_no_optimizer(saved, monkeypatch):
    path, X, expected = saved
    monkeypatch.delattr(torch.optim.Optimizer, "add_param_group")
    monkeypatch.delattr("sksets._model.EagerOptimizer.add_param_group")
    model = pickle.loads(pickle.dumps(sksets.load(path, "cpu")))
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    assert model.history_[-1, "epoch"] == 3
    with pytest.raises(AttributeError, match="add_param_group"):
        model.partial_fit(X, np.arange(20) % 2)


def refuse(*_, **__):
    raise PermissionError("Access is denied")


def test_saving_survives_a_file_system_that_refuses_modes(saved, monkeypatch, tmp_path):
    path, X, expected = saved
    monkeypatch.setattr(os, "chmod", refuse)
    sksets.save(sksets.load(path), path)
    np.testing.assert_array_equal(sksets.load(path).predict_proba(X), expected)
    for append in (False, True):
        sksets.SetArray(X).save(tmp_path / "sets", append=append)
    assert len(sksets.SetArray.load(tmp_path / "sets")) == 2 * len(X)


def test_a_save_that_a_reader_blocks_as_on_windows_leaves_the_file(saved, monkeypatch):
    path = saved[0]
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match="Access is denied"):
        sksets.save(sksets.load(path).set_params(verbose=2), path)
    assert sksets.load(path).verbose == 0
    assert not list(path.parent.glob(".*.partial"))
