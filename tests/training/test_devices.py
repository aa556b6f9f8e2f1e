import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sksets import datasets
from sksets._data import read_sets
from sksets._persistence import model_from_state, model_state
from sksets._runtime import Limits, make_source
from sksets._training.batches import SetDataset
from sksets._training.net import Run, build_net
from tests.histories.tables import group, shop
from tests.small import classifier, encoder, regressor, two_classes

EACH_NETWORK = pytest.mark.parametrize(
    "params",
    [{"architecture": a, "block": b} for a in ("auto", "paper") for b in ("isab", "sab")],
    ids=lambda params: "-".join(params.values()),
)


class OneDevice(TorchDispatchMode):
    """Fails on an operation that mixes devices. Reading a meta value fails by itself."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        assert len({x.device.type for x in tensors if x.ndim}) <= 1, f"{function} mixes devices"
        return function(*args, **kwargs or {})


def test_the_guard_notices_a_tensor_left_behind():
    with OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(3, device="meta").index_select(0, torch.tensor([1]))


@EACH_NETWORK
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (classifier, lambda y: y),
        (classifier, lambda y: np.c_[y, 1 - y]),
        (lambda **p: regressor(loss="poisson", **p), lambda y: 1.0 * y[:, None]),
        (lambda **p: regressor(loss="quantile", **p), lambda y: 1.0 * y[:, None]),
        (encoder, lambda y: y),
    ],
    ids=["classes", "labels", "rates", "quantiles", "encoder"],
)
def test_a_training_step_stays_on_the_device(params, make, shape):
    check_step(datasets.make_orders(12, random_state=0)[0], params, make, shape)


@EACH_NETWORK
def test_a_step_on_histories_stays_on_the_device(params):
    check_step(group(*shop(4))[0], params, classifier, lambda y: y)


def check_step(X, params, make, shape):
    y, meta = shape(np.arange(12) % 2), torch.device("meta")
    fitted = make(max_epochs=0, dropout=0.1, num_blocks=1, **params).fit(X, y)._model
    net = build_net(model_from_state(model_state(fitted), meta))
    limits = Limits(1000, 8, 8, 8 if params["block"] == "isab" else None, 0, False)
    net.run_ = Run(limits)
    source = make_source(read_sets(X), fitted.encoding, limits, meta)
    batches = net.get_iterator(SetDataset(source, np.arange(12), y, np.ones((2, 12))), True)
    with OneDevice():
        step = net.train_step(next(iter(batches)))
    assert step["loss"].is_meta
    state = [t for t in tree_leaves(dict(net.optimizer_.state)) if isinstance(t, torch.Tensor)]
    assert state and all(tensor.is_meta for tensor in state)


@pytest.mark.cuda
@EACH_NETWORK
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_cuda_is_chosen_and_learns(params, precision):
    model = classifier(device="auto", dim_hidden=32, max_epochs=15, precision=precision, **params)
    model.fit(*two_classes())
    assert next(model.net_.module_.parameters()).is_cuda
    X, y = two_classes(seed=1)
    on_cuda = model.predict_proba(X)
    assert model.score(X, y) > 0.85
    np.testing.assert_allclose(model.set_params(device="cpu").predict_proba(X), on_cuda, atol=1e-4)


@pytest.mark.cuda
@EACH_NETWORK
def test_histories_predict_on_cuda_as_on_the_cpu(params):
    X, y = group(*shop(30))
    model = classifier(device="cuda", **params).fit(X, y)
    on_cuda = model.predict_proba(X)
    np.testing.assert_allclose(model.set_params(device="cpu").predict_proba(X), on_cuda, atol=1e-4)


@pytest.mark.cuda
@EACH_NETWORK
def test_a_cuda_step_never_waits_for_the_device(params):
    class Strict(Callback):
        def on_batch_begin(self, net, **kwargs):
            # From the second batch of an epoch to the start of its last.
            position = len(net.history[-1]["batches"])
            torch.cuda.set_sync_debug_mode("error" if 1 < position < 5 else "default")

    try:
        model = classifier(device="cuda", callbacks=[Strict()], early_stopping=False, **params)
        model.set_params(batch_size=16).fit(*two_classes())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert model.history_[-1, "train_batch_count"] == 5


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_cuda_pickle_predicts_without_cuda(device, tmp_path):
    X, y = two_classes()
    model = classifier(device=device).fit(X, y)
    expected = model.predict_proba(X)
    (tmp_path / "model").write_bytes(pickle.dumps((model.set_params(device="cuda"), X, expected)))
    code = (
        "import pickle, numpy; model, X, expected = pickle.load(open('model', 'rb'));"
        "numpy.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, check=False
    )
    assert result.returncode == 0
