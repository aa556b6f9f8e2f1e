"""The short trial in which the networks earn the rest of their time."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from skorch.callbacks import Callback

from sksets import group_sets, plot
from sksets._model import SquaredError
from sksets._paths import Stack
from sksets._training import recipe, trial
from sksets._training.budget import NARROW, cost_in_elements
from sksets._training.calibration import HeldOut
from sksets._training.checkpoints import Checkpoint
from tests.small import regressor

N_SETS, N_TRIAL_EPOCHS = 400, 3


@pytest.fixture(autouse=True)
def _small_trial(monkeypatch):
    one_pass = cost_in_elements(np.full((1, N_SETS), 3), NARROW)
    monkeypatch.setattr(trial, "_ELEMENTS", N_TRIAL_EPOCHS * one_pass)


def histories(time="at"):
    """The target is a set's mean, which is one of its statistics."""
    rng, n = np.random.default_rng(0), 3 * N_SETS
    rows = pd.DataFrame({"key": np.arange(n) // 3, "at": rng.random(n), "x": rng.normal(size=n)})
    y = rows.groupby("key")["x"].mean().to_numpy() + 0.2 * rng.normal(size=N_SETS)
    return group_sets(rows, "key", time=time), y


def fit(X, y, **params):
    return regressor(**{"max_epochs": "auto", "num_blocks": 0} | params).fit(X, y)


def plotted_epochs(model):
    return {line.get_label(): list(line.get_xdata()) for line in plot.training_curves(model).lines}


def test_networks_that_add_nothing_stop_after_the_trial_and_get_no_share(capsys):
    X, y = histories()
    model = fit(X, y, verbose=1)
    assert model.path_weights_["networks"] == 0 and model.score(X, y) > 0.8
    assert model.n_iter_ == N_TRIAL_EPOCHS and plotted_epochs(model) == {"Training": [1, 2, 3]}
    assert model.net_.lr == model.resolved_params_["lr"]
    epochs, steps = capsys.readouterr()
    assert "Trying the networks" in steps and "Training the networks" not in steps and not epochs


@pytest.mark.parametrize(
    ("unexplained", "verdict"),
    [(0, "DROP"), (0.005, "KEEP"), (0.03, "TRAIN_BRIEFLY"), (0.2, "TRAIN")],
    ids=str,
)
def test_the_verdict_follows_what_the_networks_add_to_the_other_paths(
    unexplained, verdict, monkeypatch
):
    of_paths, of_networks, noise = torch.tensor(np.random.default_rng(0).normal(size=(3, 4000, 1)))
    y = of_paths + unexplained**0.5 * of_networks + noise
    found = HeldOut(None, of_networks, {"kernel": of_paths}, y, torch.ones(4000).double())
    monkeypatch.setattr(trial, "held_out_outputs", lambda *_, **__: found)
    objective = SquaredError.fit(y.numpy(), np.ones(4000))
    assert trial.judge(None, objective, Stack(4000, 1), None) is trial.Verdict[verdict]


def test_networks_that_help_a_little_stay_as_the_trial_left_them(monkeypatch):
    monkeypatch.setattr("sksets._training.trainer.judge", lambda *_: trial.Verdict.KEEP)
    model = fit(*histories())
    assert model.n_iter_ == N_TRIAL_EPOCHS and model.path_weights_["networks"] > 0


@pytest.fixture
def _passed_trial(monkeypatch):
    """Twice the trial's epochs are planned, the least for which there is one."""
    monkeypatch.setattr("sksets._training.trainer.judge", lambda *_: trial.Verdict.TRAIN_BRIEFLY)
    resolve = recipe._resolve_work

    def few_epochs(found, *rest):
        found["max_epochs"] = 2 * N_TRIAL_EPOCHS
        resolve(found, *rest)

    monkeypatch.setattr(recipe, "_resolve_work", few_epochs)


@pytest.mark.usefixtures("_passed_trial")
@pytest.mark.parametrize("verbose", [1, 2])
def test_the_epochs_of_a_passed_trial_count_but_only_later_ones_are_validated(verbose, capsys):
    model = fit(*histories(), verbose=verbose)
    assert model.n_iter_ == 6
    assert plotted_epochs(model) == {"Training": [1, 2, 3, 4, 5, 6], "Validation": [4, 5, 6]}
    printed = capsys.readouterr().out
    if verbose == 1:
        assert re.findall(r"epoch (\d/\d).*validation", printed) == ["1/3", "2/3", "3/3"]
    else:
        assert "valid_loss" in printed and re.findall(r"(?m)^ +(\d) ", printed) == ["4", "5", "6"]


@pytest.mark.usefixtures("_passed_trial")
def test_a_fit_that_was_killed_after_its_trial_resumes(tmp_path, monkeypatch, capsys):
    X, y = histories()
    write = Checkpoint.on_epoch_end

    def killed(*given, **named):
        write(*given, **named)
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Checkpoint, "on_epoch_end", killed)
        fit(X, y, checkpoint_dir=tmp_path)
    resumed, whole = fit(X, y, checkpoint_dir=tmp_path, verbose=1), fit(X, y)
    assert re.findall(r"epoch (\d/\d)", capsys.readouterr().out) == ["2/3", "3/3"]
    assert resumed.history_[:, "train_loss"] == whole.history_[:, "train_loss"]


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

    def stop(trainer, dataset, verdict):
        assert verdict is trial.Verdict.TRAIN and not trainer.net.history
        raise TrainingBegan

    monkeypatch.setattr("sksets._training.Trainer.train", stop)
    with pytest.raises(TrainingBegan):
        fit(*histories(time), **params)


def test_a_trial_is_planned_only_where_it_can_save_much():
    def plan(n_sets, max_epochs):
        planned = {"max_set_size": None, "batch_size": 32, "max_epochs": max_epochs}
        return trial.Trial.plan(planned, np.full((1, n_sets), 3))

    assert plan(N_SETS, 2 * N_TRIAL_EPOCHS - 1) is None
    assert plan(N_SETS, 20) == (N_SETS, N_TRIAL_EPOCHS, 32, 12)
    assert plan(100 * N_SETS, 20) == (N_TRIAL_EPOCHS * N_SETS, 1, 32, 12)
