"""The kernel's fit on groups, against plain twins."""

from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from sksets._model import LabelLogLoss, SetBatch, SquaredError
from sksets._paths import Blend, PathData, Problem, kernel_by_folds, ridge
from sksets._paths.kernel import KernelPath


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_kernel_regression_is_ridge_or_logistic(is_binary):
    torch.manual_seed(0)
    X, by_fit = torch.randn(200, 5), 0.5 + torch.rand(2, 200).double()
    by_fit[1, :80] = 0  # as for a fold that is held out
    y = (X[:, :1] + torch.randn(200, 1)).double()
    if is_binary:
        objective, y = LabelLogLoss(np.zeros(1), label_weights=np.ones((2, 1))), (y > 0).long()
        twin = LogisticRegression(C=1 / (0.2 * 0.01), fit_intercept=False)
    else:
        objective = SquaredError(np.zeros(1), scale=np.ones(1))
        twin = Ridge(0.01, fit_intercept=False)
    slopes, outputs = ridge.solve_at_every_penalty(objective, X, y, by_fit)
    np.testing.assert_allclose(outputs, X @ slopes, atol=1e-5)
    for found, weights in zip(slopes[ridge.PENALTIES.index(0.01)], by_fit, strict=True):
        twin.fit(X.numpy(), y[:, 0].numpy(), (weights / weights.sum()).numpy())
        np.testing.assert_allclose(found[:, 0], twin.coef_.ravel(), atol=2e-3)


def fit_on_folds(statistics, y, folds):
    unread = dict.fromkeys(field.name for field in fields(PathData))
    given = {
        "problem": Problem(None, None, is_independent=False, reads_all_rows=True),
        "objective": SquaredError(np.zeros(1), scale=np.ones(1)),
        "y": y,
        "recency_weights": torch.ones(len(y)).double(),
        "folds": folds,
        "keys": np.arange(len(y)),
        "statistics": statistics,
        "n_candidate_statistics": 0,
    }
    fit = KernelPath.fit(PathData(**unread | given), helps=None)
    return fit.path, fit.out_of_fold[0]


# Paired folds share the solver's step lengths, and so the little that it leaves unsolved.
@pytest.mark.parametrize(("least_to_pair", "slack"), [(200, 0.02), (201, 0)])
def test_a_fold_is_predicted_without_its_targets_and_the_path_averages_the_folds(
    least_to_pair, slack, monkeypatch
):
    monkeypatch.setattr(kernel_by_folds, "_MIN_SETS_TO_PAIR", least_to_pair)
    monkeypatch.setattr(ridge, "PENALTIES", [1e-3])
    whole = Blend(torch.ones(1).double(), torch.zeros(1).double())
    monkeypatch.setattr(kernel_by_folds, "fit_blend", lambda *_, **__: whole)
    torch.manual_seed(0)
    X, folds = torch.randn(200, 6), np.arange(200) % 4
    X[100:] = X[:100].roll(1, 0)  # each set has a twin, in another fold
    y = X[:, :1].sin().double()
    path, out_of_fold = fit_on_folds(X, y, folds)
    changed = y.where(torch.tensor(folds != 0)[:, None], -y)
    _, other = fit_on_folds(X, changed, folds)
    moved = (out_of_fold - other).abs()
    assert moved[::4].max() <= slack and moved[1::4].max() > 0.2
    assert (path.relevance.argmax(1) == 0).all()
    predicted = path(SetBatch([], torch.ones(200), X, None))
    assert max((found - y).square().mean() for found in (out_of_fold, predicted)) < 0.05 * y.var()


def test_with_many_outputs_the_kernel_takes_fewer_sets():
    def n_sets(n_outputs):
        spec = SimpleNamespace(n_statistics=20, n_outputs=n_outputs)
        return len(KernelPath.seconds(Problem(spec, None, False, True)))

    assert n_sets(100) < n_sets(1) / 10
