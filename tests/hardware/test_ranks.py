import subprocess
import sys

import pytest
import torch

from tests.processes import environment
from tests.small import regressor, two_classes

pytestmark = pytest.mark.slow

RANKS = """
import functools, os, numpy as np, pandas as pd, pytest, torch
from sksets import group_sets
from tests.problems import baskets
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
rows, values = baskets(300, 100)
offers = pd.DataFrame({"key": np.arange(300).repeat(2), "product": ["p1", "p2"] * 300})
offers = group_sets({"rows": rows}, "key", sets=offers, time="t", cutoff=9)
model = regressor(random_state=None, max_epochs=1).fit(offers, values.repeat(2))
assert model.path_weights_["items"] > 0
found["candidates and items"] = model.net_.module_.state_dict()
with pytest.raises(ValueError, match="different data"):
    regressor().fit(X, y + int(rank))
torch.save(found, f"rank{rank}.pt")
"""


def test_two_ranks_end_with_the_weights_of_one_process(device, tmp_path):
    (tmp_path / "fit.py").write_text(RANKS)
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "fit.py"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    shared = "cuda:0" if device == "cuda" else "cpu"
    settings = environment(GLOO_SOCKET_IFNAME=loopback, DEVICE=shared, OMP_NUM_THREADS="1")
    result = subprocess.run(
        [sys.executable, *launch], cwd=tmp_path, env=settings, capture_output=True, timeout=300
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
