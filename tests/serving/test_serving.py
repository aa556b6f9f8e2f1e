import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import sksets
from sksets import SetArray, serving
from sksets._predicting import exported
from tests.histories import sales
from tests.persistence.test_fixtures import FIXTURES
from tests.refusals import refused_unless_allowed
from tests.small import classifier, needs_exporter, output, regressor, sets_of_sizes, two_classes

METHODS = ["predict_proba", "predict_log_proba", "decision_function", "predict_interval"]
METHODS += ["predict", "transform", "predict_survival", "predict_duration"]
STORED = FIXTURES / "exported_v1" / "classes.onnx"

WITHOUT_TORCH = """
import json, sys
for name in ("torch", "skorch", "sklearn", "onnx"):
    sys.modules[name] = None
import pandas as pd, sksets
folder = sys.argv[1]
orders = pd.read_csv(f"{folder}/orders.csv", parse_dates=["ordered_at"])
X = sksets.group_sets(orders, "customer", sets=pd.read_csv(f"{folder}/customers.csv"))
print(json.dumps(sksets.serving.load(f"{folder}/classes.onnx").predict_proba(X).tolist()))
"""


def check_export(model, X, path):
    sksets.export_onnx(model, path)
    served = serving.load(path)
    assert [hasattr(served, name) for name in METHODS] == [hasattr(model, n) for n in METHODS]
    for name in filter(lambda name: hasattr(model, name), METHODS):
        arguments = X, *{"predict_interval": [0.5], "predict_survival": [[0, 1]]}.get(name, [])
        found, expected = getattr(served, name)(*arguments), getattr(model, name)(*arguments)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, atol=1e-4)
        else:
            np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(output(served, X[-1:]), output(model, X)[-1:], atol=1e-4)


@needs_exporter
@pytest.mark.parametrize(
    "name",
    [
        "models_v1/classes",
        *(f"models_v4/{name}" for name in ("labels", "rates", "quantile", "encoder")),
        *(f"histories_v4/{name}" for name in ("classes", "paper")),
        "histories_v5/classes",
        "kinds_v4/values",
        "survival_v5/risks",
    ],
)
@pytest.mark.slow
def test_every_kind_of_model_is_served_as_it_predicts(name, tmp_path):
    model = sksets.load(FIXTURES / f"{name}.sksets")
    check_export(model, SetArray.load((FIXTURES / name).parent / "sets"), tmp_path / "model.onnx")


@needs_exporter
@pytest.mark.filterwarnings("ignore:The size of")
@pytest.mark.parametrize("block", ["sab", "isab"])
@pytest.mark.slow
def test_sets_of_any_size_are_served(block, tmp_path):
    # Without early stopping the networks predict alone, so no other path can hide a fault.
    model = classifier(block=block, early_stopping=False).fit(*two_classes())
    check_export(model, sets_of_sizes([0, 1, 2, 3, 600, 0]), tmp_path / "model.onnx")
    served, X = serving.load(tmp_path / "model.onnx"), sets_of_sizes([5000, 1])
    np.testing.assert_allclose(served.decision_function(X), model.decision_function(X), atol=1e-4)
    onnx.checker.check_model(tmp_path / "model.onnx")
    assert sksets.__path__[0].encode() not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("exported_v*")), ids=lambda p: p.name)
@pytest.mark.slow
def test_files_of_every_release_predict_from_raw_tables_without_torch(folder):
    command = [sys.executable, "-W", "error::UserWarning", "-c", WITHOUT_TORCH, folder]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    expected = json.loads((folder / "classes.json").read_text())
    np.testing.assert_allclose(json.loads(result.stdout), expected, atol=1e-6)


@pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("exported_histories_v*")), ids=lambda p: p.name
)
def test_exported_histories_of_every_release_predict_the_same(folder):
    found = output(serving.load(folder / "model.onnx"), SetArray.load(folder / "sets"))
    np.testing.assert_allclose(found, json.loads((folder / "model.json").read_text()), atol=1e-6)


def requests(n_sets):
    orders, customers = sksets.datasets.make_orders(n_sets, as_tables=True, random_state=1)
    return orders, customers[["customer", "plan"]]


def test_the_estimators_guards_apply():
    served, (orders, customers) = serving.load(STORED), requests(30)
    blank = sksets.group_sets(orders.assign(amount=None), "customer", sets=customers)
    refused_unless_allowed(
        "changed_values",
        "100% missing",
        lambda allow: serving.load(STORED, allow=allow).predict(blank),
    )
    with pytest.raises(ValueError, match="amount"):
        served.predict(sksets.group_sets(orders, "customer", sets=customers, drop="amount"))


def test_threads_share_one_model():
    served, (orders, customers) = serving.load(STORED), requests(40)
    X = sksets.group_sets(orders, "customer", sets=customers)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: served.predict_proba(X[[row]])[0], range(40)))
    np.testing.assert_allclose(found, served.predict_proba(X), atol=1e-9)


def test_any_damage_is_named(tmp_path):
    whole, rng = STORED.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=40):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for content in (flipped, whole[:place]):
            (tmp_path / "model").write_bytes(content)
            with pytest.raises(ValueError, match="damaged|cut short"):
                serving.load(tmp_path / "model")


def test_foreign_and_newer_files_are_refused(tmp_path, monkeypatch):
    foreign = onnx.load(STORED)
    del foreign.metadata_props[:]
    saved = (FIXTURES / "models_v1" / "classes.sksets").read_bytes()
    for content in (b"", foreign.SerializeToString(), saved, pickle.dumps(classifier())):
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match="not a model written by sksets.export_onnx"):
            serving.load(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr(exported, "EXPORT_VERSION", 99)
        (tmp_path / "model").write_bytes(exported.with_document(foreign, {}))
    with pytest.raises(ValueError, match="Upgrade sksets"):
        serving.load(tmp_path / "model")


@needs_exporter
def test_a_failed_export_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise MemoryError

    model, path = regressor(max_epochs=1).fit(*two_classes(20)), tmp_path / "model.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(TypeError, match="export the sksets step"):
        sksets.export_onnx(make_pipeline(model), path)
    with pytest.raises(NotFittedError):
        sksets.export_onnx(regressor(), path)
    monkeypatch.setattr(torch.onnx, "export", fail)
    with pytest.raises(MemoryError):
        sksets.export_onnx(model, path)
    assert os.listdir(tmp_path) == [path.name] and path.read_bytes() == b"earlier"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    model = regressor(max_epochs=1).fit(*two_classes(20))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ImportError, match=r"sksets\[serving\]"):
        serving.load(STORED)
    with pytest.raises(ImportError, match=r"sksets\[export\]"):
        sksets.export_onnx(model, tmp_path / "model.onnx")


@needs_exporter
@pytest.mark.slow
def test_a_served_model_refuses_drift_reports_it_and_keeps_its_bound(tmp_path):
    table = sales.sales()
    spends = sales.labels(table, column="paid", agg="sum")
    model = regressor().fit(*sales.cut(table, spends, target="target"))
    check_export(model, sales.as_of(table), tmp_path / "model.onnx")
    served, stale = serving.load(tmp_path / "model.onnx"), sales.as_of(table, "2025-05-01")
    ends = refused_unless_allowed(
        "stale_table",
        "'at'.*stale",
        lambda allow: serving.load(tmp_path / "model.onnx", allow=allow).predict_interval(stale),
    )
    assert ends.min() == 0
    expected = sksets.inspection.drift_report(model, stale)
    pd.testing.assert_frame_equal(served.drift_report(stale), expected, atol=1e-4)


def test_a_file_of_an_older_release_has_no_drift_report():
    with pytest.raises(ValueError, match="Fit it again"):
        serving.load(STORED).drift_report(requests(5))


@pytest.mark.parametrize(
    ("variable", "n_jobs", "expected"),
    [("3", None, 3), ("3", 2, 2), ("", None, 0), ("1", -1, os.cpu_count())],
)
def test_the_threads_follow_n_jobs_and_else_the_environment(
    variable, n_jobs, expected, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    options = serving.load(STORED, n_jobs=n_jobs)._graph.session.get_session_options()
    assert options.intra_op_num_threads == expected


@pytest.mark.parametrize(("chosen", "expected"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_onnxruntime_is_imported_unless_chosen(
    chosen, expected, monkeypatch
):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)  # so the real one never sees the change
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    if chosen:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", chosen)
    with pytest.raises(ImportError):
        serving.load(STORED)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == expected
