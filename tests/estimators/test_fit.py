import copy
import threading
import warnings
from operator import attrgetter

import numpy as np
import pandas as pd
import pytest
import skorch
import torch
from sklearn.exceptions import NotFittedError
from skorch import callbacks

from sksets import DataWarning, SetTransformerClassifier
from sksets._estimators import fitting
from tests.small import MAKERS, classifier, output, regressor, sets_of_sizes, two_classes

EACH = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@EACH
@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.slow
def test_a_seed_fixes_the_model_and_no_global_generator_moves(make, architecture):
    X, y = two_classes()
    settings = {"architecture": architecture, "dropout": 0.2, "max_set_size": 4}
    before = torch.get_rng_state(), np.random.get_state()  # noqa: NPY002
    first, again, *others = (
        output(make(random_state=seed, **settings).fit(X, y), X) for seed in (0, 0, 1, None)
    )
    np.testing.assert_array_equal(first, again)
    assert all(not np.allclose(first, other) for other in others)
    assert torch.get_rng_state().equal(before[0])
    np.testing.assert_equal(np.random.get_state(), before[1])  # noqa: NPY002


def test_fits_in_threads_equal_a_fit_alone():
    X, y = two_classes()
    models = [classifier(dropout=0.2) for _ in range(3)]
    workers = [threading.Thread(target=model.fit, args=(X, y)) for model in models[:2]]
    for step in ("start", "join"):
        for worker in workers:
            getattr(worker, step)()
    expected = models[2].fit(X, y).predict_proba(X)
    for model in models[:2]:
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)


def test_fit_changes_neither_input_nor_parameters():
    (X, y), weights = two_classes(), np.linspace(1, 2, 80)
    stopper = callbacks.EarlyStopping()
    model = classifier(callbacks=[stopper], class_weight="balanced")

    def snapshot():
        return X, y, weights, vars(stopper), repr(model.get_params())

    before = copy.deepcopy(snapshot())
    model.fit(X, y, weights)
    np.testing.assert_equal(snapshot(), before)


@EACH
@pytest.mark.slow
def test_weights_equal_repeats_and_order_does_not_matter(make):
    X, y = two_classes()
    counts = np.arange(80) % 3
    repeated = np.random.default_rng(0).permutation(np.arange(80).repeat(counts))
    for left, right in (
        ((X, y), (X, y, np.ones(80))),
        ((X, y, counts), ([X[row] for row in repeated], y[repeated])),
    ):
        np.testing.assert_array_equal(output(make().fit(*left), X), output(make().fit(*right), X))


@EACH
@pytest.mark.parametrize("early_stopping", ["auto", True])
@pytest.mark.parametrize(
    ("n_sets", "lonely_class", "dtype"),
    [(2, False, np.float64), (25, True, np.int64), (33, False, bool), (30, False, np.uint8)],
)
@pytest.mark.slow
def test_awkward_training_data_fits(make, early_stopping, n_sets, lonely_class, dtype):
    X, y = two_classes(n_sets)
    X, y = [abs(s).astype(dtype) for s in X], np.r_[2 if lonely_class else 0, y[1:]]
    found = output(make(early_stopping=early_stopping).fit(X, y), X)
    assert len(found) == n_sets and np.isfinite(found).all()


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "architecture": "paper",
        "block": "sab",
        "dim_hidden": 8,
        "num_heads": 2,
        "num_blocks": 2,
        "num_inds": 3,
        "num_seeds": 2,
        "ln": False,
        "dropout": 0.3,
        "n_estimators": 3,
        "lr": 0.01,
        "max_epochs": 2,
        "batch_size": 7,
        "weight_decay": 5.0,
        "early_stopping": False,
        "validation_fraction": 0.3,
        "max_set_size": 2,
        "precision": "bfloat16",
        "categorical_features": [2],
    }.items(),
)
@pytest.mark.slow
def test_each_parameter_changes_the_model(name, value):
    X, y = two_classes(40)
    X, usual = [elements.round() for elements in X], {"block": "isab"}
    # Log odds, since probabilities this close to 0 and 1 hide a change.
    found = [classifier(**p).fit(X, y).decision_function(X) for p in (usual, usual | {name: value})]
    assert np.abs(found[0] - found[1]).max() > 1e-5


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({}, lambda X, y: ([*X[:5], np.ones((2, 4)), *X[6:]], y), "Set 5 has 4 columns"),
        ({}, lambda X, y: ([*X[:5], X[5] * np.inf, *X[6:]], y), "Set 5 contains infinity"),
        ({}, lambda X, y: (X, y[:-1]), "80 sets, but y has length 79"),
        ({}, lambda X, y: (X, [*y[:-1], np.nan]), "missing value for set 79"),
        ({}, lambda X, y: (X, ["a", None, *"ab" * 39]), "missing value for set 1"),
        ({}, lambda X, y: (X, ["a", np.nan, *"ab" * 39]), "missing value for set 1"),
        ({}, lambda X, y: (X, y * 0), "only one class"),
        ({}, lambda X, y: (X, y + 0.5), "continuous"),
        ({}, lambda X, y: (X, y, -np.ones(80)), "negative.* for set 0"),
        ({"dim_hidden": 10}, lambda X, y: (X, y), "num_heads=4 does not divide dim_hidden=10"),
        ({"lr": 1e30}, lambda X, y: (X, y), "loss became NaN.*Lower lr"),
        ({"device": "cuda:99"}, lambda X, y: (X, y), "'cuda:99' is not available"),
        ({"device": "gpu"}, lambda X, y: (X, y), "'gpu' is not supported"),
        ({"class_weight": {"a": 2}}, lambda X, y: (X, y), "not among the classes"),
    ],
)
def test_mistakes_are_named_and_leave_the_estimator_unfitted(params, change, message):
    X, y = two_classes()
    model = classifier(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(*change(X, y))
    assert not [name for name in vars(model) if name.endswith("_")]
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failed_refit_leaves_the_earlier_model_whole(warm_start):
    X, y = two_classes()
    model = classifier(warm_start=warm_start).fit(X, y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        model.set_params(lr=1e30).fit(X, y if warm_start else np.arange(80) % 3)
    assert (model.classes_.tolist(), model.n_iter_, len(model.history_)) == ([0, 1], 3, 3)
    np.testing.assert_array_equal(model.predict_proba(X), expected)


@EACH
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "step",
    ["Trainer.train", "Trainer.calibrate", "note_training_sets", "Trainer.discard_checkpoint"],
)
@pytest.mark.slow
def test_ctrl_c_after_any_step_leaves_no_trace_of_the_fit(make, method, step, monkeypatch):
    X, y = two_classes(40)
    options = {"warm_start": True, "max_epochs": 2, "allow": "warm_start"}  # on the same sets
    model, untouched = (make(**options).fit(X, y) for _ in range(2))
    completed = attrgetter(step)(fitting)

    def interrupted(*args, **options):
        completed(*args, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"{fitting.__name__}.{step}", interrupted)
        getattr(model, method)(X, 1 - y)
    assert len(model.history_) == len(model.net_.history) == 2
    np.testing.assert_array_equal(output(model, X), output(untouched, X))
    # The optimizer's state has survived too.
    found, expected = (output(own.partial_fit(X, y), X) for own in (model, untouched))
    np.testing.assert_array_equal(found, expected)


def test_a_warning_turned_into_an_error_leaves_the_earlier_model_and_the_checkpoint(tmp_path):
    X, y = two_classes()
    model = regressor(warm_start=True, checkpoint_dir=tmp_path).fit(X, y)
    expected = model.predict(X)
    with warnings.catch_warnings(action="error"), pytest.raises(DataWarning, match="a constant"):
        warnings.filterwarnings("ignore", "The size of")
        model.set_params(early_stopping=False).fit([X[0]] * 80, y)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert len(list(tmp_path.iterdir())) == 1


def test_the_estimator_predicts_as_before_while_a_warm_start_runs():
    (X, y), seen = two_classes(), []
    model = regressor(warm_start=True).fit(X, y)
    expected = model.predict(X)

    class Watch(callbacks.Callback):
        def on_epoch_end(self, net, **kwargs):
            seen.append(model.predict(X))

    model.set_params(callbacks=[Watch()], allow="warm_start").fit(X, 1 - y)
    np.testing.assert_array_equal(seen, [expected] * 3)


@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_callbacks_predictions_follow_the_weights(architecture, dtype):
    (X, y), seen = two_classes(dtype=dtype), []

    class Watch(callbacks.Callback):
        def on_epoch_end(self, net, **kwargs):
            seen.append(net.predict(X)[:, 0])

    model = regressor(architecture=architecture, early_stopping=False, callbacks=[Watch()])
    model.fit(X, y).partial_fit(X, y)
    assert len(np.unique(seen, axis=0)) == 4
    np.testing.assert_array_equal(seen[-1], model.predict(X))


def test_validation_sets_replace_the_split_and_stop_training():
    X, y = two_classes()
    model = classifier(max_epochs=30).fit(X, y, X_val=X[:10], y_val=1 - y[:10])
    assert sum(model.history_[0, "batches", :3, "train_batch_size"]) == 80
    assert model.n_iter_ < 30
    # The first epoch was the best on these reversed labels, so the model has hardly learned.
    assert np.argmin(model.history_[:, "calibrated_loss"]) == 0
    assert model.predict_proba(X)[np.arange(80), y].mean() < 0.55
    with pytest.raises(ValueError, match="y_val"):
        classifier().fit(X, y, X_val=X)


def test_the_weights_of_the_best_epoch_come_back():
    (X, y), by_epoch = two_classes(), []

    class Spoil(callbacks.Callback):
        def on_epoch_begin(self, net, **kwargs):
            if len(net.history) == 7:
                net.module_.network.output.weight.data.mul_(-10)

        def on_epoch_end(self, net, **kwargs):
            by_epoch.append(net.module_.network.output.weight.detach().clone())

    model = classifier(max_epochs=7, callbacks=[Spoil()]).fit(X, y)
    assert model.net_.module_.network.output.weight.equal(by_epoch[5])
    assert not by_epoch[5].equal(by_epoch[6])


@pytest.mark.slow
def test_auto_epochs_end_soon_after_overfitting_begins_but_not_on_a_plateau():
    X = sets_of_sizes([4] * 320)
    noise = np.random.default_rng(1).normal(size=320)
    signal = np.array([elements[:, 0].mean() for elements in X])

    def epochs_after_the_best(y, max_epochs):
        model = regressor(max_epochs=max_epochs, n_estimators=8, dim_hidden=32).fit(X, y)
        return model.n_iter_ - 1 - np.argmin(model.history_[:, "calibrated_loss"])

    assert epochs_after_the_best(2 * signal + noise, "auto") <= 6
    assert epochs_after_the_best(2 * signal + noise, 20) == 10
    assert epochs_after_the_best(noise, "auto") == 10


@pytest.mark.slow
def test_a_nearly_exact_fit_runs_until_its_rate_has_fallen():
    class Stalls(callbacks.Callback):
        def on_epoch_begin(self, net, **kwargs):
            net.lr *= len(net.history) < 10

    X, y = two_classes(200)
    model = classifier(max_epochs=30, lr=0.03, callbacks=[Stalls()]).fit(X, y)
    assert np.ptp(model.history_[12:, "calibrated_loss"]) < 1e-6 and model.n_iter_ == 30


def test_skorch_callbacks_work(tmp_path):
    X, y = two_classes()
    checkpoint = callbacks.Checkpoint(dirname=tmp_path)
    model = classifier(
        max_epochs=10,
        callbacks=[
            ("auc", callbacks.EpochScoring("roc_auc", lower_is_better=False)),
            callbacks.EpochScoring("accuracy", use_caching=False, on_train=True),
            callbacks.BatchScoring("accuracy", name="batch_accuracy"),
            callbacks.LRScheduler("StepLR", step_size=100),
            callbacks.GradientNormClipping(0.5),
            callbacks.Freezer("network.numbers.*"),
            callbacks.ProgressBar(),
            callbacks.EarlyStopping("epoch", patience=7),
            checkpoint,
        ],
    ).fit(X, y)
    assert isinstance(model.net_, skorch.NeuralNet)
    assert model.n_iter_ == 8
    assert min(model.history_[-1, key] for key in ("roc_auc", "accuracy", "batch_accuracy")) > 0.8
    assert model.net_.optimizer_.param_groups[0]["lr"] == model.resolved_params_["lr"]
    assert not model.net_.module_.network.numbers.weight.requires_grad

    resumed = classifier(max_epochs=1, callbacks=[callbacks.LoadInitState(checkpoint)]).fit(X, y)
    assert resumed.history_[-1, "epoch"] > 2
    assert resumed.history_[-1, "train_loss"] < model.history_[1, "train_loss"]


def test_a_scoring_callback_sees_the_targets_own_units():
    X, y = two_classes()
    scoring = callbacks.EpochScoring("neg_mean_absolute_error", name="error")
    model = regressor(callbacks=[scoring], early_stopping=False)
    model.fit(X, 1000.0 * y, X_val=X, y_val=1000.0 * y)
    error = np.abs(model.predict(X) - 1000 * y).mean()
    assert model.history_[-1, "error"] == pytest.approx(-error, rel=1e-3)


def test_progress_is_plain_lines_in_a_log_and_a_bar_in_a_terminal(capsys, monkeypatch):
    X, y = two_classes()
    classifier().fit(X, y)
    assert capsys.readouterr() == ("", "")
    classifier(verbose=1).fit(X, y)
    lines = capsys.readouterr().out.split("\n")[:-1]
    assert len(lines) == 3 and all("loss" in s and "left" in s and "\r" not in s for s in lines)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    classifier(verbose=1).fit(X, y)
    assert "\rTraining |" in capsys.readouterr().err


def test_n_jobs_sets_the_threads_for_the_call_only(monkeypatch):
    seen, before = [], torch.get_num_threads()

    class Watch(callbacks.Callback):
        def on_train_begin(self, net, **kwargs):
            seen.append(torch.get_num_threads())

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for n_jobs in (3, -1):
        classifier(n_jobs=n_jobs, max_epochs=1, callbacks=[Watch()]).fit(*two_classes(4))
    assert (seen, torch.get_num_threads()) == ([3, 1], before)


@EACH
def test_torchs_global_settings_do_not_matter(make):
    X, y = two_classes()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.device("meta"):
            model = make().fit(X, y)
            found = output(copy.deepcopy(model), X)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found, output(model, X))


def test_a_subclass_may_offer_fewer_parameters():
    class Narrow(SetTransformerClassifier):
        def __init__(self, max_epochs=2):
            super().__init__(max_epochs=max_epochs, n_estimators=1)

    assert copy.deepcopy(Narrow().fit(*two_classes(10))).n_iter_ == 2


def test_labels_may_mix_boolean_and_integer_columns():
    X, y = two_classes(10)
    assert classifier().fit(X, pd.DataFrame({"a": y, "b": y == 0})).predict(X).shape == (10, 2)


def test_the_net_predicts_from_what_the_estimator_takes():
    X, y = two_classes()
    model = classifier().fit(X, np.array(["no", "yes"])[y])
    np.testing.assert_allclose(model.net_.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(model.classes_[model.net_.predict(X)], model.predict(X))
    model = regressor().fit(X, 10.0 * y)
    np.testing.assert_array_equal(model.net_.predict(X)[:, 0], model.predict(X))
    assert not hasattr(regressor(), "net_")
