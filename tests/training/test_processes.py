import subprocess
import sys

import joblib
import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_validate

from sksets import SetArray
from tests.processes import environment
from tests.small import classifier, two_classes

pytestmark = pytest.mark.slow

KILLED = """
import os, signal
from skorch.callbacks import Callback
from tests.small import classifier, two_classes
class Kill(Callback):
    def on_batch_end(self, net, **kwargs):
        if len(net.history) == 4:
            os.kill(os.getpid(), signal.SIGKILL)
classifier(max_epochs=6, checkpoint_dir="saved", callbacks=[Kill()]).fit(*two_classes())
"""


def test_a_killed_fit_resumes_to_the_same_model(tmp_path, capsys):
    result = subprocess.run(
        [sys.executable, "-c", KILLED], cwd=tmp_path, env=environment(), check=False
    )
    assert result.returncode == -9
    X, y = two_classes()
    resumable = classifier(max_epochs=6, checkpoint_dir=tmp_path / "saved", verbose=1)
    resumable.fit(X[:40], y[:40])  # other data starts afresh, and leaves the checkpoint alone
    resumed = resumable.fit(X, y).predict_proba(X)
    assert len(capsys.readouterr().out.splitlines()) == 6 + 3
    np.testing.assert_allclose(
        resumed, classifier(max_epochs=6).fit(X, y).predict_proba(X), atol=1e-6
    )
    assert not list((tmp_path / "saved").iterdir())


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Port 8787")
def test_a_search_on_a_dask_cluster_equals_a_local_one(tmp_path):
    from distributed import Client, LocalCluster

    X, y = two_classes()
    SetArray(X).save(tmp_path)
    search = GridSearchCV(classifier(), {"lr": [1e-3, 1e-2]}, cv=2, scoring="neg_log_loss")
    local = search.fit(X, y).cv_results_["mean_test_score"]
    workers = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        LocalCluster(dashboard_address="127.0.0.1:0", **workers) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        search.set_params(n_jobs=2).fit(SetArray.load(tmp_path), y)
        assert any(client.run(lambda: "sksets" in sys.modules).values())
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], local, atol=1e-3)


def test_a_parallel_search_shares_out_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    found = cross_validate(
        classifier(), *two_classes(), cv=2, n_jobs=2, scoring=lambda *_: torch.get_num_threads()
    )
    assert found["test_score"].max() <= max(1, joblib.cpu_count() // 2)
