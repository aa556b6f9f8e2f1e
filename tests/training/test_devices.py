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

import sksets
from sksets import SetTransformerClassifier, datasets
from sksets._attention import attention
from sksets._data import read_sets
from sksets._persistence import model_from_state, model_state
from sksets._runtime import Limits, make_source, sources
from sksets._training import distributed
from sksets._training.batches import SetDataset
from sksets._training.net import Run, build_net
from tests.histories.tables import group, shop
from tests.small import classifier, encoder, regressor, sets_of_sizes, two_classes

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
    X = datasets.make_orders(12, random_state=0)[0][3:7]
    assert X.sizes.min() < 8 < X.sizes.max()  # a set that fits in a chunk, and one that does not
    check_step(X, params, make, shape)


@EACH_NETWORK
def test_a_step_on_histories_stays_on_the_device(params):
    check_step(group(*shop(4))[0], params, classifier, lambda y: y)


def check_step(X, params, make, shape):
    rows, meta = np.arange(len(X)), torch.device("meta")
    y = shape(rows % 2)
    fitted = make(max_epochs=0, dropout=0.1, num_blocks=1, **params).fit(X, y)._model
    net = build_net(model_from_state(model_state(fitted), meta))
    limits = Limits(1000, 8, 8, 8 if params["block"] == "isab" else None, 0, False)
    net.run_ = Run(limits)
    source = make_source(read_sets(X), fitted.encoding, limits, meta)
    batches = net.get_iterator(SetDataset(source, rows, y, np.ones((2, len(X)))), True)
    with OneDevice():
        step = net.train_step(next(iter(batches)))
    assert step["loss"].is_meta
    state = [t for t in tree_leaves(dict(net.optimizer_.state)) if isinstance(t, torch.Tensor)]
    assert state and all(tensor.is_meta for tensor in state)


class Counting(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        is_view = function.is_view or function is torch.ops.aten._unsafe_view.default
        self.count += function.namespace == "aten" and not is_view
        return function(*args, **kwargs or {})


def operations_per_step(X, **params):
    y, meta = np.arange(len(X)) % 2, torch.device("meta")
    model = SetTransformerClassifier(max_epochs=0, early_stopping=False, device="cpu", **params)
    fitted = model.fit(X, y)._model
    net = build_net(model_from_state(model_state(fitted), meta))
    net.run_ = Run(Limits.choose(fitted.module.spec, torch.device("cuda"), False))
    source = make_source(model._read(X), fitted.encoding, net.run_.limits, meta)
    weights = np.ones((fitted.recipe["n_estimators"], len(X)))
    first, second, *_ = net.get_iterator(SetDataset(source, np.arange(len(X)), y, weights), True)
    net.train_step(first)  # which also builds the optimizer's state
    with Counting() as counted:
        net.train_step(second)
    return counted.count


@pytest.mark.parametrize(
    "X",
    [
        sets_of_sizes(np.arange(200) % 20 + 1),
        sets_of_sizes(np.arange(200) + 1),
        datasets.make_orders(200, random_state=0)[0],
        group(*shop(30))[0],
    ],
    ids=["full attention", "inducing points", "mixed columns", "history"],
)
def test_a_default_step_takes_at_most_250_operations(X):
    assert 100 < operations_per_step(X) <= 250


def test_more_category_columns_take_no_more_operations():
    X = np.random.default_rng(0).integers(5, size=(100, 4, 40))
    few, many = (
        operations_per_step(X[..., :n], categorical_features=list(range(n))) for n in (3, 40)
    )
    assert few == many


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_attention_cut_to_cudas_limits_equals_plain_attention(dtype, monkeypatch):
    monkeypatch.setattr(attention, "_MAX_BATCH", 3)
    monkeypatch.setattr(attention, "_MAX_SCORES", 100)
    torch.manual_seed(0)
    (q, k, v), mask = (
        torch.randn(3, 7, 9, 10, dtype=dtype),
        torch.arange(9) <= torch.arange(7)[:, None],
    )
    plain, shapes = attention.attend, []
    monkeypatch.setattr(attention, "attend", lambda *a: shapes.append(a[0].shape) or plain(*a))
    found = attention.attend_within_limits(q, k, v, mask, 2)
    torch.testing.assert_close(found, plain(q, k, v, mask, 2, 1.0))
    assert all(n_sets <= 3 and width == 16 for n_sets, _, width in shapes)


def test_data_too_large_for_the_host_stays_on_a_device_with_room(monkeypatch):
    X, y = two_classes()
    encoding, limits = classifier().fit(X, y)._model.encoding, Limits(8, 8, 8, None, 0, False)
    monkeypatch.setattr(sources, "_MAX_RESIDENT_BYTES", 0)
    source = make_source(read_sets(X), encoding, limits, torch.device("meta"))
    assert source.is_at_hand and source.tables[0].numbers.is_meta
    monkeypatch.setattr(sources, "fits_on", lambda *_: False)
    assert not make_source(read_sets(X), encoding, limits, torch.device("meta")).is_at_hand


@pytest.mark.parametrize(("other", "expected"), [(0, False), (1, True)])
def test_ranks_take_nccl_only_with_a_gpu_each(other, expected, monkeypatch):
    def gather(places, own):
        places[:] = own, (*own[:2], other)

    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: True)
    monkeypatch.setattr(torch.distributed, "all_gather_object", gather)
    assert distributed._has_own_gpu(torch.device("cuda", 0)) == expected


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_targets_and_weights_may_be_tensors(device):
    (X, y), weights = two_classes(), np.arange(80) % 3 + 1.0
    target = torch.tensor(y, dtype=torch.bfloat16, device=device)
    given = torch.tensor(weights, device=device, requires_grad=True)
    expected = regressor().fit(X, y, weights).score(X, y, weights)
    assert regressor().fit(X, target, given).score(X, target, given) == pytest.approx(expected)


def test_unpickling_leaves_cuda_alone(monkeypatch):
    X, y = two_classes()
    model = classifier().fit(X, y)
    expected, stored = model.predict_proba(X), pickle.dumps(model.set_params(device="auto"))
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: pytest.fail("CUDA was asked for"))
        model = pickle.loads(stored)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)


def test_a_full_gpu_is_not_taken_for_a_damaged_file(tmp_path, monkeypatch):
    sksets.save(classifier().fit(*two_classes()), tmp_path / "model")
    move = torch.nn.Module.to

    def to(module, device):
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return move(module, device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.nn.Module, "to", to)
    with pytest.raises(torch.OutOfMemoryError):
        sksets.load(tmp_path / "model", device="cuda:0")


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::UserWarning:torch")
def test_cuda_graphs_train_like_eager_steps():
    X, y = two_classes()
    settings = {"device": "cuda", "precision": "float32", "early_stopping": False}
    eager, compiled = (regressor(compile=flag, **settings).fit(X, y) for flag in (False, True))
    np.testing.assert_allclose(compiled.predict(X), eager.predict(X), atol=1e-2)


@pytest.mark.cuda
def test_cuda_takes_odd_heads_many_members_and_rare_elements():
    X, y = sets_of_sizes([2] * 5000 + [40]), np.arange(5001) % 2
    model = classifier(device="cuda", dim_hidden=20, n_estimators=16, batch_size=5001)
    assert np.isfinite(model.fit(X, y).predict_proba(X)).all()
    X = sets_of_sizes([100] * 120)
    for elements in X[1::2]:
        elements[0] += 4
    assert classifier(device="cuda").fit(X, y[:120]).score(X, y[:120]) > 0.9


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
