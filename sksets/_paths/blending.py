"""Weighing predictors, and calibrating them, on sets that they never saw."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from sksets._model import Objective

_MIN_SPREAD = 1e-2  # so that a nearly constant part is not magnified into a signal
_MAX_ITERATIONS = 60


class Blend(NamedTuple):
    weights: Tensor  # (n_parts,)
    shift: Tensor  # (n_outputs,)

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

    Each has a normal prior, so with few sets the blend stays near the constant prediction, or with
    `trust_last` near the last part. Sets in groups count as only `n_independent` sets.
    `evenness` draws the weights towards each other.
    """
    n_parts, n_sets, n_outputs = parts.shape
    n_independent = n_independent or n_sets
    shares = weights / weights.sum()
    # The search runs on parts of unit size, so that one prior suits them all.
    spreads = parts.square().mean((1, 2)).sqrt().clamp(min=_MIN_SPREAD)
    standard = parts / spreads[:, None, None]
    prior_mean = parts.new_zeros(n_parts + n_outputs)
    if trust_last:
        prior_mean[n_parts - 1] = spreads[-1]

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            point = torch.tensor(values, requires_grad=True)
            outputs = Blend(point[:n_parts], point[n_parts:]).apply(standard)
            total = objective.negative_log_likelihood(objective.losses(outputs, y) @ shares)
            total = total + (point - prior_mean).square().sum() / (2 * n_independent)
            if evenness:
                total = total + evenness * n_parts * (point[:n_parts] / spreads).var(correction=0)
            (gradient,) = torch.autograd.grad(total, point)
        return total.item(), gradient.numpy()

    start = np.concatenate([spreads.clamp(max=1).numpy() / n_parts, np.zeros(n_outputs)])
    bounds = [(0, None)] * n_parts + [(None, None)] * n_outputs
    result = minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": _MAX_ITERATIONS})
    best = torch.tensor(result.x)
    return Blend(best[:n_parts] / spreads, best[n_parts:])
