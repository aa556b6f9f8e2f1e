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


def likelihood_gain(
    objective: Objective,
    before: Tensor,
    after: Tensor,
    y: Tensor,
    weights: Tensor,
    groups: np.ndarray | None,
) -> float:
    """In log-likelihood, of some outputs over others. The sets of a group count as one."""
    shares = weights / weights.sum()
    worse, better = (
        objective.negative_log_likelihood(objective.losses(own, y) @ shares)
        for own in (before, after)
    )
    return float(worse - better) * _n_independent(y, groups)


def _n_independent(y: Tensor, groups: np.ndarray | None) -> int:
    return len(y) if groups is None else len(np.unique(groups))


def fit_blend(
    objective: Objective,
    parts: Tensor,
    y: Tensor,
    weights: Tensor,
    trust_last: bool = False,
    *,
    evenness: float = 0.0,
    groups: np.ndarray | None = None,
) -> Blend:
    """Non-negative weights for (n_parts, n_sets, n_outputs) outputs, and a shift.

    Each has a normal prior, so with few sets the blend stays near the constant prediction, or with
    `trust_last` near the last part. The sets of a group count as one.
    `evenness` draws the weights towards each other.
    """
    n_parts, _, n_outputs = parts.shape
    n_sets = _n_independent(y, groups)
    shares = weights / weights.sum()
    # The search runs on parts of unit size, so that one prior suits them all.
    spreads = parts.square().mean((1, 2)).sqrt().clamp(min=_MIN_SPREAD)
    standard = parts / spreads[:, None, None]
    prior_mean = parts.new_zeros(n_parts + n_outputs)
    if trust_last:
        prior_mean[n_parts - 1] = spreads[-1]

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.tensor(values, requires_grad=True)
        outputs = Blend(point[:n_parts], point[n_parts:]).apply(standard)
        total = objective.negative_log_likelihood(objective.losses(outputs, y) @ shares)
        total = total + (point - prior_mean).square().sum() / (2 * n_sets)
        if evenness:
            total = total + evenness * n_parts * (point[:n_parts] / spreads).var(correction=0)
        (gradient,) = torch.autograd.grad(total, point)
        return total.item(), gradient.numpy()

    # A nearly exact part lies in a narrow pit of the cost, which a search from elsewhere may miss.
    even, alone = spreads.clamp(max=1).numpy() / n_parts, np.diag(spreads.numpy())
    starts = np.pad([even, *alone], [(0, 0), (0, n_outputs)])
    start = min(starts, key=lambda values: cost(values)[0])
    bounds = [(0, None)] * n_parts + [(None, None)] * n_outputs
    result = minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": _MAX_ITERATIONS})
    best = torch.tensor(result.x)
    return Blend(best[:n_parts] / spreads, best[n_parts:])
