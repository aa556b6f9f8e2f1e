"""partial_fit and warm_start."""

import pickle

import numpy as np
import pytest
from skorch import callbacks

from tests.small import classifier, regressor, sets_of_sizes, two_classes


def test_warm_start_continues_from_the_weights():
    X, y = two_classes()
    model = regressor(warm_start=True, early_stopping=False).fit(X, y)
    first = model.predict(X)
    np.testing.assert_array_equal(model.set_params(lr=0, dropout=0.1).fit(X, y).predict(X), first)
    model.set_params(lr=0.01).fit(X, y)
    assert model.n_iter_ == 9
    assert model.history_[-1, "train_loss"] < model.history_[2, "train_loss"]
    with pytest.raises(ValueError, match="dim_hidden is 8, but the fitted model has 16"):
        model.set_params(dim_hidden=8).fit(X, y)


@pytest.mark.networks_learn
@pytest.mark.slow
def test_partial_fit_learns_from_one_set_at_a_time():
    X, y = two_classes(150)
    model = classifier(lr=0.02)
    for elements, label in zip(X, y, strict=True):
        model.partial_fit([elements], [label], classes=[0, 1])
    assert model.n_iter_ == 150
    assert model.score(*two_classes(seed=1)) > 0.85
    with pytest.raises(ValueError, match="label 7 is not among"):
        model.partial_fit(X[:1], [7])


@pytest.mark.networks_learn
@pytest.mark.slow
def test_a_regressor_learns_from_one_set_at_a_time():
    model = regressor(lr=0.02)
    for elements, target in zip(*two_classes(150), strict=True):
        model.partial_fit([elements], [target])
    assert model.score(*two_classes(seed=1)) > 0.6


@pytest.mark.networks_learn
@pytest.mark.slow
def test_weights_count_between_calls():
    X, model = sets_of_sizes([3] * 200), classifier(class_weight={0: 0.05, 1: 0.5}, lr=0.01)
    for position, elements in enumerate(X):
        model.partial_fit([elements], [position % 2], classes=[0, 1])
    assert model.predict_proba(X)[:, 1].mean() > 0.8


def test_a_scheduler_carries_on_and_survives_pickling():
    X, y = two_classes(10)
    model = classifier(lr=0.01, callbacks=[callbacks.LRScheduler("ExponentialLR", gamma=0.5)])
    rates = [model.partial_fit(X, y).net_.optimizer_.param_groups[0]["lr"] for _ in range(3)]
    assert rates[0] > rates[1] > rates[2]
    assert pickle.loads(pickle.dumps(model)).partial_fit(X, y).n_iter_ == 4


def test_a_callback_that_needs_validation_gets_it_or_an_error():
    model = classifier(early_stopping=False, callbacks=[callbacks.EarlyStopping()])
    assert "valid_loss" in model.fit(*two_classes()).history_[-1]
    with pytest.raises(ValueError, match="monitors the validation loss"):
        model.partial_fit(*two_classes())
