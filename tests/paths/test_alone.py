"""What each path learns with no help from the networks or another path."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from sksets import SetArray, group_sets
from sksets._paths import Stack
from tests import problems
from tests.alone import path_alone
from tests.small import classifier, regressor, sets_of_sizes


def in_pairs(X):
    return SetArray(X, groups=np.arange(len(X)) // 2)


@pytest.fixture(params=[SetArray, in_pairs], ids=["leaving one out", "by folds"])
def sets_for_a_kernel(request, monkeypatch):
    """Makes the training sets on which the kernel is fitted in this way."""
    path_alone(monkeypatch, "kernel")
    return request.param


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "quantile"])
@pytest.mark.slow
def test_a_kernel_learns_under_every_loss_at_any_scale(sets_for_a_kernel, loss):
    X, unit, scales = problems.outputs_of_any_scale()
    model = regressor(loss=loss).fit(sets_for_a_kernel(X[:250]), (unit * scales)[:250])
    # The few steps of L-BFGS that a fit by folds takes do not quite solve a loss with a kink.
    is_rough = loss in ("absolute_error", "quantile") and sets_for_a_kernel is in_pairs
    assert r2_score(unit[250:], model.predict(X[250:]) / scales) > (0.75 if is_rough else 0.85)
    assert model.path_weights_["kernel"] == 1


def test_a_kernel_learns_labels_and_classes(sets_for_a_kernel):
    X = sets_of_sizes([4] * 400)
    labels = np.array([elements.mean(0) > 0 for elements in X])
    for y in (labels, 2 * labels[:, 0] + labels[:, 1]):
        model = classifier().fit(sets_for_a_kernel(X[:300]), y[:300])
        assert (model.predict(X[300:]) == y[300:]).mean() > 0.85


def test_a_kernel_learns_what_no_linear_map_can(sets_for_a_kernel):
    X = np.random.default_rng(0).normal(size=(500, 1, 2))
    y = X[:, 0, 0] * X[:, 0, 1]
    assert regressor().fit(sets_for_a_kernel(X[:400]), y[:400]).score(X[400:], y[400:]) > 0.9


@pytest.mark.slow
def test_a_kernel_finds_one_relevant_column_among_many_from_few_sets(sets_for_a_kernel):
    X = np.random.default_rng(0).normal(size=(300, 10, 200)).astype(np.float32)
    y = np.arange(300) % 2
    X[y == 1, 0, 7] += 6
    assert classifier().fit(sets_for_a_kernel(X[:60]), y[:60]).score(X[60:], y[60:]) > 0.9


@pytest.mark.parametrize("problem", problems.COLUMNS)
@pytest.mark.slow
def test_the_statistics_use_columns_as_they_come(problem, monkeypatch):
    path_alone(monkeypatch, "kernel")
    X, y = problem(np.random.default_rng(0), 800)
    assert classifier().fit(X[:600], y[:600]).score(X[600:], y[600:]) >= 0.95


def test_the_kernel_of_histories_leans_to_the_later_cutoffs(monkeypatch):
    path_alone(monkeypatch, "kernel")
    x, cutoff = np.random.default_rng(0).normal(size=600), np.arange(600) % 2 + 1
    sets = pd.DataFrame({"key": range(600), "cutoff": cutoff})
    rows = pd.DataFrame({"key": range(600), "t": cutoff - 1, "x": x})
    X = group_sets(rows, "key", sets=sets, time="t", cutoff="cutoff")
    y = x * np.where(cutoff == 1, 1, 2)
    # Calibration weighs all periods alike, so look at the path before it is rescaled.
    monkeypatch.setattr(Stack, "rescale", lambda *_: None)
    assert np.polyfit(x, regressor().fit(X, y).predict(X), 1)[0] > 1.55


@pytest.mark.slow
def test_the_rare_element_path_finds_rare_elements(monkeypatch):
    path_alone(monkeypatch, "rare")
    kinds = problems.KINDS
    model = classifier(num_blocks=0).fit(problems.bags(kinds), kinds)
    assert roc_auc_score(kinds, model.decision_function(problems.bags(kinds, 1))) > 0.97
    assert model.path_weights_["rare elements"] == 1
