"""A penalised linear model on sparse counts, fitted by folds to what the earlier paths left."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_matrix, diags
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from sksets._paths.base import N_FOLDS, PathData

# On the sum of the losses, in units of the mean curvature. Each fit starts from the one before.
_PENALTIES = [10 ** (step / 2) for step in range(6, -7, -1)]
_ITERATIONS = 8  # of conjugate gradients, for each penalty
_MIN_CURVATURE = 0.05  # of a set, against the mean: a sure set's step would be unbounded


def fit_linear(counts: csr_matrix, data: PathData) -> tuple[Tensor, Tensor, Tensor]:
    """The slopes and the offset, both as means over the folds, and the out-of-fold outputs.

    It is one Newton step from the earlier paths' outputs, which is a weighted ridge regression. The
    penalty falls for as long as the out-of-fold error does.
    """
    steps, curvatures = _newton_steps(data)
    n_sets, n_outputs = steps.shape
    # The folds and the outputs are solved side by side, as the columns of one matrix.
    trains_on = data.folds[:, None] != np.arange(N_FOLDS)
    weights = (trains_on[:, :, None] * curvatures[:, None]).reshape(n_sets, -1)

    best, least_error = None, np.inf
    for slopes, offsets in _ridge_path(counts, weights, np.tile(steps, N_FOLDS)):
        by_fold = (counts @ slopes + offsets).reshape(n_sets, N_FOLDS, n_outputs)
        out_of_fold = by_fold[np.arange(n_sets), data.folds]
        error = (curvatures * (steps - out_of_fold) ** 2).sum()
        if best is not None and not error < least_error:
            break
        least_error = error
        best = (
            torch.from_numpy(slopes.reshape(-1, N_FOLDS, n_outputs).mean(1)),
            torch.from_numpy(offsets.reshape(N_FOLDS, n_outputs).mean(0)).double(),
            torch.from_numpy(out_of_fold).double(),
        )
    assert best is not None
    return best


def _newton_steps(data: PathData) -> tuple[np.ndarray, np.ndarray]:
    """For each set and output, the change that its loss asks for, and how firmly, around 1."""
    outputs = data.earlier_outputs().clone().requires_grad_()
    (gradients,) = torch.autograd.grad(data.objective.losses(outputs, data.y).sum(), outputs)
    curvatures = data.objective.curvatures(outputs.detach())
    curvatures = curvatures.maximum(_MIN_CURVATURE * curvatures.mean(0)).clamp(min=1e-12)
    firmness = curvatures * data.recency_weights[:, None]
    steps = -gradients / curvatures
    return steps.float().numpy(), (firmness / firmness.mean(0)).float().numpy()


def _ridge_path(
    counts: csr_matrix, weights: np.ndarray, targets: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """At each penalty, the slopes and the free intercepts of a weighted regression per column."""
    shares = weights / np.maximum(weights.sum(0), 1e-30)

    def gather(per_set: np.ndarray) -> np.ndarray:
        """From a value per set, less the mean that an intercept takes, to one per level."""
        return (counts.T @ (weights * (per_set - (shares * per_set).sum(0)))).ravel()

    right_side, diagonal = gather(targets), (counts.power(2).T @ weights).ravel()
    shape, solution = (len(right_side),) * 2, np.zeros_like(right_side)
    for penalty in _PENALTIES:

        def product(flat: np.ndarray, penalty: float = penalty) -> np.ndarray:
            return gather(counts @ flat.reshape(counts.shape[1], -1)) + penalty * flat

        system = LinearOperator(shape, product, dtype=np.float32)
        preconditioner = diags(1 / (diagonal + penalty))
        solution, _ = cg(
            system, right_side, solution, maxiter=_ITERATIONS, M=preconditioner, atol=0
        )
        slopes = solution.reshape(counts.shape[1], -1)
        yield slopes, (shares * (targets - counts @ slopes)).sum(0)
