"""What CUDA needs, as far as a machine without it can tell. tests/hardware has the rest."""

import pickle
import threading

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback, Freezer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import sksets
from sksets import ElementClassifier, ElementRegressor, SetTransformerClassifier, datasets
from sksets._attention import attention
from sksets._paths.shape_waves import Waves
from sksets._persistence import model_from_state, model_state
from sksets._runtime import Limits, make_source, resolve_device, sources
from sksets._training import distributed
from sksets._training.batches import SetDataset
from sksets._training.net import Run, build_net
from tests.histories.tables import group, shop
from tests.problems import clusters
from tests.small import (
    EACH_NETWORK,
    SMALL,
    classifier,
    encoder,
    regressor,
    sets_of_sizes,
    two_classes,
)

META = torch.device("meta")


@pytest.fixture(autouse=True)
def _meta_takes_lists_of_tensors(monkeypatch):
    """As CUDA does. Clipping the gradients asks torch's list of such devices."""
    listed = "torch.utils._foreach_utils._get_foreach_kernels_supported_devices"
    monkeypatch.setattr(listed, lambda: ["cuda", "meta"])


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
@pytest.mark.slow
def test_a_training_step_stays_on_the_device(params, make, shape):
    X = datasets.make_orders(12, random_state=0)[0][3:7]
    assert X.sizes.min() < 8 < X.sizes.max()  # a set that fits in a chunk, and one that does not
    check_step(X, params, make, shape)


@EACH_NETWORK
@pytest.mark.slow
def test_a_step_on_histories_stays_on_the_device(params):
    check_step(group(*shop(4))[0], params, classifier, lambda y: y)


@pytest.mark.parametrize(
    ("make", "params"),
    [
        (ElementRegressor, {"block": "isab", "max_set_size": 30}),
        (ElementRegressor, {"coordinates": [0, 1]}),
        (ElementClassifier, {"one_per_set": True}),
    ],
    ids=["pieces", "tiles", "choices"],
)
def test_a_step_on_elements_stays_on_the_device(make, params):
    X = sets_of_sizes([3, 5, 9, 140])
    model = make(**SMALL | params | {"max_epochs": 0, "dropout": 0.1, "num_blocks": 1})
    check_step_of(model, X, is_highest(X), Limits(1000, 256, 256, None, 0, False))


def test_a_step_on_shapes_and_their_path_stay_on_the_device():
    X, y = clusters(60)
    model = regressor(coordinates=list("xyz"), rotation_invariant=True, max_epochs=0)
    net, batches = batches_on_meta(model, X, y)
    batch = next(iter(batches))
    waves = Waves(*map(net.module_.paths["shape"].get_buffer, Waves._fields))
    with OneDevice():
        assert net.train_step(batch)["loss"].is_meta
        assert net.module_.paths["shape"](batch[0]).is_meta
        assert waves.features(batch[0], torch.float32, step=2).is_meta


def is_highest(X):
    return [elements[:, 2] == elements[:, 2].max() for elements in X]


class KeepDataset(Callback):
    def on_train_begin(self, net, X, **kwargs):
        self.dataset = X


def batches_on_meta(model, X, y, limits=None):
    """A net, and the batches that a fit would give it, if the meta device were a GPU."""
    model.set_params(callbacks=[("keep", KeepDataset())]).fit(X, y)
    fitted, dataset = model._model, dict(model.net_.callbacks_)["keep"].dataset
    net = build_net(model_from_state(model_state(fitted), META))
    net.run_ = Run(limits or Limits.choose(fitted.module.spec, torch.device("cuda"), False))
    examples, pieces = dataset.examples, dataset.source.pieces
    source = make_source(examples.sets, fitted.encoding, pieces, net.run_.limits, META)
    moved = SetDataset(source, examples, dataset.pieces, dataset.weights)
    return net, net.get_iterator(moved, training=True)


def check_step(X, params, make, shape):
    model = make(max_epochs=0, dropout=0.1, num_blocks=1, **params)
    limits = Limits(1000, 8, 8, 8 if params["block"] == "isab" else None, 0, False)
    check_step_of(model, X, shape(np.arange(len(X)) % 2), limits)


def check_step_of(model, X, y, limits):
    net, batches = batches_on_meta(model, X, y, limits)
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
    model = SetTransformerClassifier(max_epochs=0, early_stopping=False, device="cpu", **params)
    net, (first, second, *_) = batches_on_meta(model, X, np.arange(len(X)) % 2)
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


@pytest.mark.parametrize("per_element", [False, True], ids=["sets", "elements"])
@pytest.mark.parametrize("has_room", [True, False])
def test_data_stays_on_a_device_with_room_and_is_else_prepared_ahead(
    per_element, has_room, monkeypatch
):
    monkeypatch.setattr(sources, "_MAX_RESIDENT_BYTES", 0)  # the host has no room in either case
    monkeypatch.setattr(sources, "fits_on", lambda *_: has_room)
    (X, y), settings = two_classes(), {"max_epochs": 0, "early_stopping": False}
    model = ElementClassifier(**SMALL | settings) if per_element else classifier(**settings)
    _, batches = batches_on_meta(model, X, is_highest(X) if per_element else y)
    source, readers = batches.dataset.source, set()
    read = source.batch
    source.batch = lambda *args: readers.add(threading.current_thread()) or read(*args)
    assert all(sets.buckets[0][0].tables[0].numbers.is_meta for sets, _ in batches)
    if has_room:
        assert source.tables[0].numbers.is_meta and readers == {threading.current_thread()}
    else:
        assert readers and threading.current_thread() not in readers


@pytest.mark.parametrize(("other", "expected"), [(0, False), (1, True)])
def test_ranks_take_nccl_only_with_a_gpu_each(other, expected, monkeypatch):
    def gather(places, own):
        places[:] = own, (*own[:2], other)

    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: True)
    monkeypatch.setattr(torch.distributed, "all_gather_object", gather)
    assert distributed._has_own_gpu(torch.device("cuda", 0)) == expected


def test_unpickling_and_loading_leave_cuda_alone(tmp_path, monkeypatch):
    X, y = two_classes()
    model = classifier().fit(X, y)
    expected, stored = model.predict_proba(X), pickle.dumps(model.set_params(device="auto"))
    sksets.save(model, tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: pytest.fail("CUDA was asked for"))
        models = pickle.loads(stored), sksets.load(tmp_path / "model")
    for model in models:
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


@pytest.mark.parametrize(
    ("capability", "built_for", "runs"),
    [
        ((7, 0), "sm_75 sm_80 sm_90 sm_100 sm_120 compute_120", False),
        ((8, 9), "sm_75 sm_86 sm_90", True),
        ((8, 0), "sm_86", False),
        ((9, 0), "sm_80 sm_90a", True),
        ((12, 0), "sm_80 sm_90", False),
        ((12, 0), "sm_80 sm_90 compute_90", True),
        ((10, 3), "sm_100", True),
        ((9, 4), "gfx90a gfx942", True),
    ],
)
def test_a_gpu_is_taken_only_if_torch_has_code_for_it(capability, built_for, runs, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built_for.split)
    assert resolve_device("auto").type == ("cuda" if runs else "cpu")
    if not runs:
        with pytest.raises(ValueError, match=r"compute capability \d+.\d.*built for sm_"):
            resolve_device("cuda")


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")  # on importing its compiler
@pytest.mark.slow
def test_with_cuda_graphs_the_gradients_exist_before_any_pass_and_never_move(monkeypatch):
    monkeypatch.setattr(Limits, "choose", lambda *_: Limits(4, 20, 20, None, 0, False))
    places = set()

    class AsWithGraphs(Callback):
        def on_train_begin(self, net, **kwargs):
            net.run_.cuda_graphs = True
            net.module_.register_forward_pre_hook(self.note)

        def note(self, module, inputs):
            if inputs[0].training:
                trained = (weight for weight in module.parameters() if weight.requires_grad)
                places.add(tuple(weight.grad.data_ptr() for weight in trained))

    X, y = two_classes()
    frozen = Freezer("network.numbers.*")
    found, expected = (
        regressor(callbacks=callbacks, early_stopping=False).fit(X, y).predict(X)
        for callbacks in ([frozen, AsWithGraphs()], [frozen])
    )
    assert len(places) == 1
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_threads_that_switch_off_cudnn_leave_it_as_it_was():
    """Unless they take turns, the second notes "off", and restores that last."""
    first_is_in, second_is_in, first_has_left = (threading.Event() for _ in range(3))

    def first():
        with attention._without_cudnn():
            first_is_in.set()
            second_is_in.wait(0.2)
        first_has_left.set()

    thread = threading.Thread(target=first)
    thread.start()
    first_is_in.wait()
    with attention._without_cudnn():
        second_is_in.set()
        first_has_left.wait()
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    thread.join()
    assert torch.backends.cuda.cudnn_sdp_enabled()
