import numpy as np
import pytest
import torch
from skorch.callbacks import Callback

from sksets._runtime import Limits
from tests.small import regressor, two_classes

pytestmark = pytest.mark.slow


class Predict(Callback):
    def on_train_end(self, net, **kwargs):
        self.predicted = net.predict(two_classes(16, dtype=np.float64)[0])[:, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::UserWarning:torch")
@pytest.mark.parametrize("architecture", ["paper", pytest.param("auto", marks=pytest.mark.cuda)])
def test_compiled_training_equals_eager_training(architecture, device, monkeypatch):
    if device == "cuda":  # with CUDA graphs, a step of several micro-batches is the hard case
        monkeypatch.setattr(Limits, "choose", lambda *_: Limits(1000, 64, 64, None, 0, False))
        monkeypatch.setattr("sksets._model.default_network._STATISTICS_DROPOUT", 0)
    X, y = two_classes(16, dtype=np.float64)
    settings = {"block": "isab", "num_blocks": 1, "n_estimators": 1, "precision": "auto"}
    settings |= {"architecture": architecture, "device": device, "callbacks": [("own", Predict())]}
    torch.compiler.reset()
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    eager, compiled = (regressor(compile=flag, **settings).fit(X, y) for flag in (False, True))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > graphs
    tolerance = 1e-2 if device == "cuda" else 1e-4
    np.testing.assert_allclose(compiled.predict(X), eager.predict(X), atol=tolerance)
    np.testing.assert_allclose(dict(compiled.net_.callbacks_)["own"].predicted, compiled.predict(X))
    assert compiled.net_.module_.state_dict().keys() == eager.net_.module_.state_dict().keys()
