"""The kernel path's shortcuts and the blend, each against refitting or a plain search."""

import itertools

import numpy as np
import pytest
import torch

from sksets._model import LogLoss
from sksets._paths import fit_blend, kernel_fit
from sksets._paths.distances import manhattan, manhattan_by_minimum, squared_euclidean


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


@pytest.mark.parametrize("n_sets", [1, 50])
def test_manhattan_by_minimum_equals_the_plain_distance(n_sets):
    torch.manual_seed(0)
    sets, anchors = torch.randn(n_sets, 700).double(), torch.randn(230, 700).double()
    torch.testing.assert_close(manhattan_by_minimum(sets, anchors), manhattan(sets, anchors))


def problem(n_sets):
    torch.manual_seed(0)
    return torch.rand(n_sets, 3), torch.rand(n_sets, 2).double(), 0.5 + torch.rand(n_sets).double()


def ridge_predictions(similarity, y, weights, seen, penalty):
    system = similarity[seen][:, seen] + torch.diag(penalty / weights[seen])
    return similarity[:, seen] @ torch.linalg.solve(system, y[seen])


@pytest.mark.parametrize("distance", [manhattan, squared_euclidean])
@pytest.mark.parametrize("tuning_anchors", [6, 10])
def test_a_kernels_leave_one_out_equals_refitting(distance, tuning_anchors, monkeypatch):
    monkeypatch.setattr(kernel_fit, "_TUNING_ANCHORS", tuning_anchors)
    monkeypatch.setattr(kernel_fit, "_PENALTIES", [0.3])
    X, y, weights = problem(14)
    kernel = kernel_fit._fit_kernel(distance(X, X[:10]), 1.0, y, weights)
    similarity = 1 + (-distance(X, X) / kernel.width).exp()
    penalty = 0.3 * (2 - similarity[:10, :10].mean())
    for row in range(14):
        others = [anchor for anchor in range(10) if anchor != row]
        expected = ridge_predictions(similarity, y, weights, others, penalty)[row]
        torch.testing.assert_close(kernel.out_of_fold[row], expected)


def test_the_focused_kernel_predicts_a_set_without_its_target(monkeypatch):
    monkeypatch.setattr(kernel_fit, "_FOCUS_PENALTIES", [0.4])
    X, y, weights = problem(20)
    focus = kernel_fit._choose_focus(X, y, weights)
    found = kernel_fit._fit_focused_kernel(focus, X, 20, y, weights).out_of_fold
    for row in range(20):
        seen = [other for other in range(20) if other % 5 != row % 5]
        distances = kernel_fit._choose_focus(X[seen], y[seen], weights[seen]).distances(X, X)
        similarity = 1 + (-distances / distances[:, seen].mean()).exp()
        expected = ridge_predictions(similarity, y, weights, seen, 0.4)[row]
        torch.testing.assert_close(found[row], expected)


@pytest.mark.parametrize("trust_last", [False, True])
def test_the_blend_finds_what_a_grid_search_does(trust_last):
    rng = np.random.default_rng(0)
    signal, weights = rng.normal(size=60), rng.uniform(0.5, 2, 60)
    y = (signal + 0.5 + rng.normal(size=60) > 0).astype(int)
    # Log odds from a useful part, a misleading one, and an overconfident one.
    odds = np.stack([signal + rng.normal(size=60), -signal, 3 * signal + rng.normal(size=60)])
    spreads = np.sqrt(np.mean((odds / 2) ** 2, axis=1))

    def cost(shares, shift):
        margins = (2 * y - 1) * (shares @ odds + shift)
        prior = np.sum(((shares - [0, 0, trust_last]) * spreads) ** 2) + shift**2 / 2
        return np.average(np.log1p(np.exp(-margins)), weights=weights) + prior / (2 * 60)

    grid = itertools.product(*[np.arange(0, 0.81, 0.04)] * 2, np.arange(-0.2, 1.5, 0.05))
    best = min(cost(np.array([first, 0, last]), shift) for first, last, shift in grid)
    parts = torch.tensor(odds[..., None] * [-0.5, 0.5])
    blend = fit_blend(LogLoss(np.zeros(2)), parts, *map(torch.tensor, (y, weights)), trust_last)
    assert blend.weights[1] == 0
    assert best - 1e-3 < cost(blend.weights.numpy(), np.diff(blend.shift)[0]) <= best + 1e-6
