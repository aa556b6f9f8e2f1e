import itertools

import numpy as np
import pytest
import torch

from sksets._model import LogLoss, SquaredError
from sksets._paths import fit_blend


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


def test_a_nearly_exact_part_is_never_missed():
    rng = np.random.default_rng(0)
    objective = SquaredError.fit(rng.normal(size=(9, 1)), np.ones(9))
    for _ in range(40):
        y = torch.tensor(rng.normal(size=(125, 1)))
        target = objective.regression_target(y)
        noise = torch.tensor(rng.normal(size=(2, 125, 1)))
        parts = torch.stack([0.7 * target + 0.3 * noise[0], target + 0.005 * noise[1]])
        blend = fit_blend(objective, parts, y, torch.ones(125).double(), trust_last=True)
        assert (blend.apply(parts) - target).std() < 0.007
