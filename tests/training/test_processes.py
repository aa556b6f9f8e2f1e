import os
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_validate

from sksets import SetArray
from tests.small import classifier, regressor, two_classes

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}

RANKS = """
import functools, os, numpy as np, pytest, torch
from tests.histories.tables import group, shop
from tests.small import regressor, two_classes
X, y = two_classes(65)
regressor = functools.partial(regressor, device=os.environ["DEVICE"])
rank, found = os.environ["RANK"], {}
for name, params in {
    "paper": dict(architecture="paper", block="isab", early_stopping=False),
    "auto": dict(random_state=None),
    "timed": dict(max_time=1, max_epochs=10_000, early_stopping=False),
}.items():
    model = regressor(**params).fit(X, y)
    found[name] = model.net_.module_.state_dict(), model.history_[:, "train_batch_count"]
histories, _ = group(*shop(30))
model = regressor(random_state=None).fit(histories, histories.sizes)
found["history"] = model.net_.module_.state_dict()
with pytest.raises(ValueError, match="different data"):
    regressor().fit(X, y + int(rank))
torch.save(found, f"rank{rank}.pt")
"""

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


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def test_two_ranks_end_with_the_weights_of_one_process(device, tmp_path):
    (tmp_path / "fit.py").write_text(RANKS)
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "fit.py"]
    environment = ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    environment |= {"DEVICE": device, "OMP_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, *launch], cwd=tmp_path, env=environment, capture_output=True, timeout=300
    )
    assert result.returncode == 0 and b"Warning" not in result.stderr, result.stderr.decode()
    first, second = (torch.load(tmp_path / f"rank{r}.pt", "cpu", weights_only=True) for r in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    # 65 sets leave a last batch of one, so one rank takes that step with nothing.
    alone = regressor(architecture="paper", block="isab", early_stopping=False).fit(
        *two_classes(65)
    )
    torch.testing.assert_close(
        first["paper"][0], alone.net_.module_.state_dict(), atol=1e-4, rtol=0
    )
    assert first["paper"][1] == [3, 3, 3]


def test_a_killed_fit_resumes_to_the_same_model(tmp_path, capsys):
    result = subprocess.run(
        [sys.executable, "-c", KILLED], cwd=tmp_path, env=ENVIRONMENT, check=False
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
