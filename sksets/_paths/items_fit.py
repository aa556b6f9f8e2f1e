"""A penalised linear model on sparse counts, fitted by folds to what the earlier paths left."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from sksets._paths.base import N_FOLDS, PathData

# On the sum of the losses, in units of the mean curvature. Each fit starts from the one before.
_PENALTIES = [10 ** (step / 2) for step in range(6, -7, -1)]
_ITERATIONS = 8  # of conjugate gradients, for each penalty
_MIN_CURVATURE = 0.05  # of a set, against the mean: a sure set's step would be unbounded


class LinearFit(NamedTuple):
    weight: Tensor  # (n_columns, n_outputs): the mean over the folds
    offset: Tensor  # (n_outputs,)
    out_of_fold: Tensor


def fit_linear(counts: csr_matrix, data: PathData) -> LinearFit:
    """One Newton step from the earlier paths' outputs, which is a weighted ridge regression.

    The penalty falls for as long as the out-of-fold error does.
    """
    steps, curvatures = _newton_steps(data)
    n_sets, n_outputs = steps.shape
    # The folds and the outputs are solved side by side, as the columns of one matrix.
    trains_on = data.folds[:, None] != np.arange(N_FOLDS)
    weights = (trains_on[:, :, None] * curvatures[:, None]).reshape(n_sets, -1)
    ridge = _Ridge(counts, weights, np.tile(steps, N_FOLDS))

    best = LinearFit(
        torch.zeros(counts.shape[1], n_outputs, dtype=torch.float32),
        torch.zeros(n_outputs, dtype=torch.float64),
        torch.zeros(n_sets, n_outputs, dtype=torch.float64),
    )
    least_error = np.inf
    for penalty in _PENALTIES:
        slopes, offsets = ridge.solve(penalty)
        by_fold = (counts @ slopes + offsets).reshape(n_sets, N_FOLDS, n_outputs)
        out_of_fold = by_fold[np.arange(n_sets), data.folds]
        error = (curvatures * (steps - out_of_fold) ** 2).sum()
        if not error < least_error:
            break
        least_error = error
        best = LinearFit(
            torch.from_numpy(slopes.reshape(-1, N_FOLDS, n_outputs).mean(1)),
            torch.from_numpy(offsets.reshape(N_FOLDS, n_outputs).mean(0)).double(),
            torch.from_numpy(out_of_fold).double(),
        )
    return best


def _newton_steps(data: PathData) -> tuple[np.ndarray, np.ndarray]:
    """For each set and output, the change that its loss asks for, and how firmly, around 1."""
    with torch.enable_grad():
        outputs = data.earlier_outputs().clone().requires_grad_()
        (gradients,) = torch.autograd.grad(data.objective.losses(outputs, data.y).sum(), outputs)
    curvatures = data.objective.curvatures(outputs.detach())
    curvatures = curvatures.maximum(_MIN_CURVATURE * curvatures.mean(0)).clamp(min=1e-12)
    firmness = curvatures * data.recency_weights[:, None]
    steps = -gradients / curvatures
    return steps.float().numpy(), (firmness / firmness.mean(0)).float().numpy()


class _Ridge:
    """Many weighted ridge regressions on one sparse matrix, each with a free intercept."""

    def __init__(self, counts: csr_matrix, weights: np.ndarray, targets: np.ndarray):
        self.counts, self.weights, self.targets = counts, weights, targets
        self.shares = weights / np.maximum(weights.sum(0), 1e-30)
        self.right_side = self._gather(targets)
        self.diagonal = counts.power(2).T @ weights
        self.slopes = np.zeros_like(self.right_side)

    def solve(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and the intercepts, by preconditioned conjugate gradients."""

        def apply(slopes: np.ndarray) -> np.ndarray:
            return self._gather(self.counts @ slopes) + penalty * slopes

        residual = self.right_side - apply(self.slopes)
        direction, alignment = np.zeros_like(residual), np.ones(1, np.float32)
        for _ in range(_ITERATIONS):
            preconditioned = residual / (self.diagonal + penalty)
            previous, alignment = alignment, (residual * preconditioned).sum(0)
            direction = preconditioned + _ratio(alignment, previous) * direction
            applied = apply(direction)
            length = _ratio(alignment, (direction * applied).sum(0))
            self.slopes = self.slopes + length * direction
            residual = residual - length * applied
        intercepts = (self.shares * (self.targets - self.counts @ self.slopes)).sum(0)
        return self.slopes, intercepts

    def _gather(self, per_set: np.ndarray) -> np.ndarray:
        """From a value per set, less the mean that an intercept takes, to one per column."""
        centred = per_set - (self.shares * per_set).sum(0)
        return self.counts.T @ (self.weights * centred)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero for a regression that is already solved."""
    return above / np.where(below > 1e-30, below, np.inf).astype(above.dtype)
