"""The shortcuts of the kernel's fit on independent sets, each against refitting."""

import pytest
import torch

from sksets._paths import kernel_leaving_one_out as kernel_fit
from sksets._paths.distances import MANHATTAN, SQUARED_EUCLIDEAN, plain_distances

JITTER = 1e-3


def problem(n_sets, n_features=3):
    torch.manual_seed(0)
    X, y, weights = (torch.rand(n_sets, width).double() for width in (n_features, 2, 1))
    return X, y, 0.5 + weights[:, 0]


def ridge_predictions(similarity, y, weights, seen, penalty):
    """Adding 1 gives the regression an intercept."""
    system = 1 + similarity[seen][:, seen] + torch.diag(penalty / weights[seen])
    return (1 + similarity[:, seen]) @ torch.linalg.solve(system, y[seen])


def through_anchors(metric, points, anchors, width):
    """The similarities to the anchors, and the kernel between the points that these give."""
    found, gram = (
        (-plain_distances(metric, own, anchors) / width).exp() for own in (points, anchors)
    )
    return found, found @ torch.linalg.solve(gram + JITTER * torch.eye(len(gram)), found.T)


@pytest.mark.parametrize("n_features", [3, 30])
def test_closed_form_leave_one_out_equals_refitting(n_features, monkeypatch):
    monkeypatch.setattr(kernel_fit, "_PENALTIES", [0.1])
    X, y, weights = problem(12, n_features)
    slopes, intercept, out_of_fold = kernel_fit._fit_ridge(X, y, weights)
    penalty = 0.1 * X.var(0, correction=0).sum()
    whole = ridge_predictions(X @ X.T, y, weights, range(12), penalty)
    torch.testing.assert_close(X @ slopes + intercept, whole)
    for row in range(12):
        expected = ridge_predictions(X @ X.T, y, weights, torch.arange(12) != row, penalty)[row]
        torch.testing.assert_close(out_of_fold[row], expected)


@pytest.mark.parametrize("metric", [MANHATTAN, SQUARED_EUCLIDEAN])
def test_a_kernel_equals_ridge_regression_through_its_anchors(metric, monkeypatch):
    monkeypatch.setattr(kernel_fit, "_PENALTIES", [0.3])
    X, y, weights = problem(14)
    anchors = X[:10].round(decimals=1)
    kernel, intercept, out_of_fold = kernel_fit._fit_kernel(metric, X, anchors, y, weights)
    to_anchors, similarity = through_anchors(metric, X, anchors, kernel.width)
    penalty = 0.3 * (similarity.diagonal().mean() - similarity.mean())
    whole = ridge_predictions(similarity, y, weights, range(14), penalty)
    torch.testing.assert_close(to_anchors @ kernel.coefficients + intercept, whole)
    for row in range(14):
        expected = ridge_predictions(similarity, y, weights, torch.arange(14) != row, penalty)[row]
        torch.testing.assert_close(out_of_fold[row], expected)


def test_the_focused_kernel_predicts_a_set_without_its_target(monkeypatch):
    monkeypatch.setattr(kernel_fit, "_FOCUS_PENALTIES", [0.4])
    X, y, weights = problem(20)
    anchors = X[:10].round(decimals=1)
    found = kernel_fit._fit_focused_kernel(X.float(), anchors.float(), y, weights).out_of_fold
    for row in range(20):
        seen = torch.arange(20) % 5 != row % 5
        focus = kernel_fit._choose_focus(X[seen].float(), y[seen], weights[seen])
        width = plain_distances(MANHATTAN, X * focus, anchors * focus).mean()
        _, similarity = through_anchors(MANHATTAN, X * focus, anchors * focus, width)
        expected = ridge_predictions(similarity, y, weights, seen, 0.4)[row]
        torch.testing.assert_close(found[row], expected, atol=1e-5, rtol=0)
