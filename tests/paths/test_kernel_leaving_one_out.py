"""The shortcuts of the kernel's fit on independent sets, each against refitting."""

import pytest
import torch

from sksets._paths import kernel_leaving_one_out as kernel_fit
from sksets._paths.distances import MANHATTAN, SQUARED_EUCLIDEAN, plain_distances


def test_closed_form_leave_one_out_equals_refitting(monkeypatch):
    monkeypatch.setattr(kernel_fit, "_PENALTIES", [0.1])
    torch.manual_seed(0)
    for n_features in (3, 30):
        X, y, w = (
            torch.rand(*shape, dtype=torch.float64) for shape in [(12, n_features), (12, 2), (12,)]
        )
        out_of_fold = kernel_fit._fit_linear(X, y, w)[2]
        for row in range(12):
            others = torch.arange(12) != row
            slope, intercept, _ = kernel_fit._fit_linear(X[others], y[others], w[others])
            torch.testing.assert_close(out_of_fold[row], X[row] @ slope + intercept)


def problem(n_sets):
    torch.manual_seed(0)
    return torch.rand(n_sets, 3), torch.rand(n_sets, 2).double(), 0.5 + torch.rand(n_sets).double()


def ridge_predictions(similarity, y, weights, seen, penalty):
    system = similarity[seen][:, seen] + torch.diag(penalty / weights[seen])
    return similarity[:, seen] @ torch.linalg.solve(system, y[seen])


@pytest.mark.parametrize("metric", [MANHATTAN, SQUARED_EUCLIDEAN])
@pytest.mark.parametrize("tuning_anchors", [6, 10])
def test_a_kernels_leave_one_out_equals_refitting(metric, tuning_anchors, monkeypatch):
    monkeypatch.setattr(kernel_fit, "_TUNING_ANCHORS", tuning_anchors)
    monkeypatch.setattr(kernel_fit, "_PENALTIES", [0.3])
    X, y, weights = problem(14)
    kernel, out_of_fold = kernel_fit._fit_kernel(metric, X.double(), 10, y, weights)
    similarity = 1 + (-plain_distances(metric, X.double(), X.double()) / kernel.width).exp()
    penalty = 0.3 * (2 - similarity[:10, :10].mean())
    for row in range(14):
        others = [anchor for anchor in range(10) if anchor != row]
        expected = ridge_predictions(similarity, y, weights, others, penalty)[row]
        torch.testing.assert_close(out_of_fold[row], expected)


def test_the_focused_kernel_predicts_a_set_without_its_target(monkeypatch):
    monkeypatch.setattr(kernel_fit, "_FOCUS_PENALTIES", [0.4])
    X, y, weights = problem(20)
    _, found = kernel_fit._fit_focused_kernel(X, 20, y, weights)
    for row in range(20):
        seen = [other for other in range(20) if other % 5 != row % 5]
        points = (X * kernel_fit._choose_focus(X[seen], y[seen], weights[seen])).double()
        distances = plain_distances(MANHATTAN, points, points)
        similarity = 1 + (-distances / distances[:, seen].mean()).exp()
        expected = ridge_predictions(similarity, y, weights, seen, 0.4)[row]
        torch.testing.assert_close(found[row], expected)
