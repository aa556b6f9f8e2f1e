"""The short trial in which the networks earn the rest of their time."""

import numpy as np
import pandas as pd
import pytest
from skorch.callbacks import Callback

from sksets import group_sets
from sksets._training import trial
from tests.small import regressor

N_SETS, N_TRIAL_EPOCHS = 400, 3


@pytest.fixture(autouse=True)
def _small_trial(monkeypatch):
    monkeypatch.setattr(trial, "_ELEMENTS", 0)
    monkeypatch.setattr(trial, "_MIN_SETS", N_TRIAL_EPOCHS * N_SETS)


def histories(time="at"):
    """The target is a set's mean, which is one of its statistics."""
    rng, n = np.random.default_rng(0), 3 * N_SETS
    rows = pd.DataFrame({"key": np.arange(n) // 3, "at": rng.random(n), "x": rng.normal(size=n)})
    y = rows.groupby("key")["x"].mean().to_numpy() + 0.2 * rng.normal(size=N_SETS)
    return group_sets(rows, "key", time=time), y


def fit(X, y, **params):
    return regressor(**{"max_epochs": "auto", "num_blocks": 0} | params).fit(X, y)


def test_networks_that_add_nothing_stop_after_the_trial_and_get_no_share():
    X, y = histories()
    model = fit(X, y)
    assert len(model.history_) == N_TRIAL_EPOCHS
    assert not model.path_weights_.get("networks") and model.score(X, y) > 0.8


@pytest.mark.networks_learn
def test_networks_that_help_train_on_within_the_planned_epochs():
    X, y = histories()
    model = fit(X, y)
    assert N_TRIAL_EPOCHS < len(model.history_) <= model.resolved_params_["max_epochs"]
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize(
    ("time", "params"),
    [
        ("at", {"max_epochs": 2 * N_TRIAL_EPOCHS}),
        ("at", {"max_time": 600}),
        ("at", {"callbacks": [Callback()]}),
        (None, {}),
    ],
    ids=["max_epochs", "max_time", "callbacks", "no history"],
)
def test_there_is_no_trial_if_the_user_plans_or_watches_the_training(time, params, monkeypatch):
    class TrainingBegan(Exception):
        pass

    def stop(trainer, dataset):
        assert not trainer.net.history
        raise TrainingBegan

    monkeypatch.setattr("sksets._training.Trainer.train", stop)
    with pytest.raises(TrainingBegan):
        fit(*histories(time), **params)


def test_a_trial_is_planned_only_where_it_can_save_much():
    def plan(n_sets, max_epochs):
        recipe = {"max_set_size": None, "dim_hidden": 16, "batch_size": 32}
        return trial.Trial.plan(recipe | {"max_epochs": max_epochs}, np.full((1, n_sets), 3))

    assert plan(N_SETS, N_TRIAL_EPOCHS + 1) is None
    assert plan(N_SETS, 20) == (N_SETS, N_TRIAL_EPOCHS, 32)
    assert plan(100 * N_SETS, 20) == (N_TRIAL_EPOCHS * N_SETS, 1, 32)
