"""max_time, against a clock that the tests move themselves."""

import numpy as np
import pytest
import torch
from sklearn.utils import Bunch
from skorch.callbacks import Callback

from sksets import SetTransformerClassifier
from sksets._training import budget
from sksets._training.recipe import Facts, resolve_recipe
from tests.small import classifier, two_classes


@pytest.fixture
def clock(monkeypatch):
    """Each training step takes a second."""

    class Ticking(Callback):
        now, rates = 0, []

        def on_batch_begin(self, net, training, **kwargs):
            if training:
                Ticking.now += 1
                self.rates.append(net.optimizer_.param_groups[0]["lr"] / net.lr)

    monkeypatch.setattr(budget, "monotonic", lambda: Ticking.now)
    return Ticking()


def test_the_rate_follows_the_clock_and_calibration_keeps_its_time(clock):
    model = classifier(max_time=40, max_epochs=1000, batch_size=8, callbacks=[clock])
    model.fit(*two_classes(200))
    assert 34 <= clock.now <= 38
    assert clock.rates[0] < 0.1 and max(clock.rates) > 0.95 and 0 < clock.rates[-1] < 0.05
    first, last = model.history_[:, "train_batch_count"]
    assert last < first and "valid_loss" in model.history_[-1]
    assert model.path_weights_["kernel"] > 0 and model.score(*two_classes(seed=1)) > 0.9


def test_named_epochs_end_a_fit_before_its_time(clock):
    X, y = two_classes()
    timed = classifier(max_time=10_000, callbacks=[clock]).fit(X, y)
    np.testing.assert_array_equal(timed.predict_proba(X), classifier().fit(X, y).predict_proba(X))


def test_sets_that_there_is_no_time_to_encode_are_left_out():
    X, y = two_classes(2000)
    X, y = [X[row] for row in y.argsort()], np.sort(y)
    model = classifier(max_time=1e-3, batch_size=1000).fit(X, y)
    assert model.history_[0, "batches", 0, "train_batch_size"] == 128
    assert model.score(*two_classes(seed=1)) > 0.9


def recipe(sizes, device="cpu", is_history=False, **params):
    params = SetTransformerClassifier(**params).get_params()
    facts = Facts(np.array([sizes]), 3, is_history)
    return Bunch(**resolve_recipe(params, facts, torch.device(device)))


def test_more_time_buys_members_elements_and_epochs():
    usual, longer = (recipe([4000] * 3000, max_time=seconds) for seconds in (None, 1800))
    for name in ("n_estimators", "max_set_size", "max_epochs", "dim_hidden"):
        assert getattr(longer, name) > getattr(usual, name), name
    usual, longer = (recipe([50] * 20_000, is_history=True, max_time=t) for t in (None, 600))
    assert longer.n_estimators > usual.n_estimators


def test_a_gpu_takes_bfloat16_only_for_large_batches(monkeypatch):
    monkeypatch.setattr("sksets._training.recipe.has_fast_bfloat16", lambda _: True)
    on_cpu, on_cuda = (recipe([1000] * 100_000, device) for device in ("cpu", "cuda"))
    assert on_cuda.batch_size > on_cpu.batch_size
    assert (on_cpu.precision, on_cuda.precision) == ("float32", "bfloat16")
    assert recipe([5] * 500, "cuda").precision == "float32"


def test_in_the_same_time_a_gpu_gets_more_work(monkeypatch):
    monkeypatch.setattr("sksets._training.recipe.has_fast_bfloat16", lambda _: True)
    on_cpu, on_cuda = (recipe([1000] * 10_000, own, max_time=120) for own in ("cpu", "cuda"))
    assert on_cuda.max_set_size > on_cpu.max_set_size
    assert on_cuda.n_estimators > on_cpu.n_estimators


def test_a_cpu_takes_bfloat16_only_for_the_published_model_on_even_sizes(monkeypatch):
    monkeypatch.setattr("sksets._training.recipe.has_fast_bfloat16", lambda _: True)
    even, skewed = [500] * 256, [50] * 255 + [2000]
    assert recipe(even, architecture="paper").precision == "bfloat16"
    assert recipe(even).precision == recipe(skewed, architecture="paper").precision == "float32"
