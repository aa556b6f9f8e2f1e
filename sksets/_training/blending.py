"""Weighing predictors, and calibrating them, on sets that they never saw."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from sksets._model import Objective


class Blend(NamedTuple):
    weights: Tensor
    shift: Tensor

    def apply(self, parts: Tensor) -> Tensor:
        return torch.tensordot(self.weights, parts, 1) + self.shift


def fit_blend(
    objective: Objective,
    parts: Tensor,
    y: Tensor,
    weights: Tensor,
    trust_last: bool = False,
    *,
    evenness: float = 0.0,
    n_independent: int | None = None,
) -> Blend:
    """Non-negative weights for (n_parts, n_sets, n_outputs) outputs, and a shift.

    Each has a normal prior, so with little evidence the blend stays near the constant prediction,
    or with `trust_last` near the last part. The evidence is that of `n_independent` sets.
    `evenness` draws the weights towards each other.
    """
    n_parts, n_sets, n_outputs = parts.shape
    spreads = parts.square().mean((1, 2)).sqrt().clamp(min=1e-2)
    standard, shares = parts / spreads[:, None, None], weights / weights.sum()
    expected = parts.new_zeros(n_parts + n_outputs)
    expected[n_parts - 1] = spreads[-1] * trust_last

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            point = torch.tensor(values, requires_grad=True)
            outputs = Blend(point[:n_parts], point[n_parts:]).apply(standard)
            total = objective.negative_log_likelihood(objective.losses(outputs, y) @ shares)
            total = total + (point - expected).square().sum() / (2 * (n_independent or n_sets))
            if evenness:
                total = total + evenness * n_parts * (point[:n_parts] / spreads).var(correction=0)
            return total.item(), torch.autograd.grad(total, point)[0].numpy()

    start = np.concatenate([spreads.clamp(max=1).numpy() / n_parts, np.zeros(n_outputs)])
    bounds = [(0, None)] * n_parts + [(None, None)] * n_outputs
    best = torch.tensor(minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 60}).x)
    return Blend(best[:n_parts] / spreads, best[n_parts:])
