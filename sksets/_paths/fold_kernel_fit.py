"""Kernel regression on sets that come in groups, whose leave-one-out error would deceive.

Each fold of the groups is held out of one regression, and the regressions are averaged. All the
other sets train it, through their similarities to a few anchors (Nyström's method).
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sksets._model import Objective
from sksets._paths.kernel_fit import tamed_target

_ANCHORS = 600  # a fit is quadratic in these
_PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # on the mean loss, in units of its curvature
_ITERATIONS = 6  # of L-BFGS, from the solution of the penalty before
_RELATIVE_WIDTH = 2.0  # times the mean distance between anchors
_JITTER = 1e-3  # keeps the anchors' Gram matrix invertible where some are equal
_INTERCEPT = 3.0  # a constant feature this large is hardly penalised
# The relevance of the statistics is found by smaller fits, each on the relevance of the last.
_RELEVANCE_ROUNDS = 2
_RELEVANCE_SETS = 6000
_RELEVANCE_ANCHORS = 300
_RELEVANCE_PENALTY = 3e-4


class _Basis(NamedTuple):
    """Features whose inner products approximate the kernel."""

    features: Tensor
    root: Tensor  # the Cholesky factor of the anchors' Gram matrix
    distances: Tensor
    width: Tensor

    @classmethod
    def build(cls, points: Tensor, n_anchors: int) -> "_Basis":
        """The anchors are the first points."""
        distances = torch.cdist(points, points[:n_anchors])
        between_anchors = distances[:n_anchors]
        anchors = points[:n_anchors].double()
        between_anchors.copy_(torch.cdist(anchors, anchors))  # zeros must be exact
        width = _RELATIVE_WIDTH * between_anchors.mean().clamp(min=1e-6)
        similarities = (distances / -width).exp_()
        gram = similarities[:n_anchors].double()
        gram.diagonal().add_(_JITTER)
        root = torch.linalg.cholesky(gram).float()
        features = torch.linalg.solve_triangular(root, similarities.T, upper=False).T
        return cls(features, root, distances, width)

    def coefficients(self, weights: Tensor) -> Tensor:
        """From weights on the features to weights on the similarities."""
        return torch.linalg.solve_triangular(self.root.T, weights, upper=True)


def fit_fold_kernels(
    objective: Objective, statistics: Tensor, y: Tensor, weights: Tensor, folds: np.ndarray
) -> tuple[dict[str, Tensor], Tensor]:
    """The state of a `FoldKernelPath`, and its out-of-fold outputs."""
    target = tamed_target(objective, y)
    out_of_fold = target.new_zeros(len(_PENALTIES), *target.shape)
    relevances, widths, coefficients, offsets = [], [], [], []
    for fold in np.unique(folds):
        seen = torch.from_numpy(np.flatnonzero(folds != fold))
        held_out = torch.from_numpy(np.flatnonzero(folds == fold))
        sample = seen[:_RELEVANCE_SETS]
        relevance = _relevance(statistics[sample], target[sample].float(), weights[sample].float())
        basis = _Basis.build(statistics * relevance, _ANCHORS)
        features = torch.nn.functional.pad(basis.features, (0, 1), value=_INTERCEPT)
        solutions = _solve(objective, features[seen], y[seen], weights[seen])
        out_of_fold[:, held_out] = (features[held_out] @ solutions).double()
        relevances.append(relevance)
        widths.append(basis.width)
        coefficients.append(basis.coefficients(solutions[:, :-1]))
        offsets.append(solutions[:, -1] * _INTERCEPT)

    best = int((objective.losses(out_of_fold, y) @ weights).argmin())
    state = {
        "anchors": statistics[:_ANCHORS],
        "relevance": torch.stack(relevances),
        "widths": torch.stack(widths),
        "coefficients": torch.stack(coefficients)[:, best].double() / len(widths),
        "offset": torch.stack(offsets)[:, best].double().mean(0),
    }
    return state, out_of_fold[best]


def _relevance(statistics: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """A weight per statistic: first its covariance with the target, then a fit's slope in it."""
    shares = weights / weights.sum()
    centred = statistics - shares @ statistics
    weighted = (target - shares @ target) * shares[:, None]
    spread = (shares @ centred.square()).sqrt().clamp(min=1e-6)
    relevance = _normalised((centred.T @ weighted).norm(dim=1) / spread)
    # A random mixture of the outputs has, on average, the squared slopes of them all.
    signs = torch.randint(2, target.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
    for _ in range(_RELEVANCE_ROUNDS):
        points = centred * relevance
        basis = _Basis.build(points, _RELEVANCE_ANCHORS)
        gram = (basis.features.T * shares) @ basis.features
        gram.diagonal().add_(_RELEVANCE_PENALTY)
        dual = basis.coefficients(torch.linalg.solve(gram, basis.features.T @ weighted))
        slopes = _slopes(basis, points, signs.float() @ dual.T) * relevance
        relevance = _normalised(slopes.square().mean(0) ** 0.25)
    return relevance


def _slopes(basis: _Basis, points: Tensor, coefficients: Tensor) -> Tensor:
    """The gradient at each point, up to a factor, given (n_points, n_anchors) coefficients."""
    distances = basis.distances
    pulls = coefficients * (distances / -basis.width).exp_() / distances.clamp(min=1e-6)
    pulls[distances <= 1e-2 * distances.mean()] = 0  # the kernel has a cusp at each anchor
    anchors = points[: pulls.shape[1]]
    return pulls @ anchors - pulls.sum(1, keepdim=True) * points


def _normalised(relevance: Tensor) -> Tensor:
    return relevance / relevance.max().clamp(min=1e-30)


def _solve(objective: Objective, features: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """(n_penalties, n_features, n_outputs): the weights that minimise the penalised objective."""
    shares = (weights / weights.sum()).float()
    values, vectors = torch.linalg.eigh((features.T * shares) @ features)

    def cost(point: Tensor, stretch: Tensor, penalty: float) -> Tensor:
        point.grad = None
        rotated = point / stretch
        loss = objective.losses(features @ (vectors @ rotated), y) @ shares
        total = loss / objective.curvature() + penalty / 2 * rotated.square().sum()
        total.backward()
        return total.detach()

    rotated = features.new_zeros(features.shape[1], objective.n_outputs)
    solutions = []
    for penalty in _PENALTIES:
        # In these coordinates the problem is nearly round, so a few steps solve it.
        stretch = (values.clamp(min=0) + penalty).sqrt()[:, None]
        point = (stretch * rotated).requires_grad_()
        optimizer = torch.optim.LBFGS([point], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")
        optimizer.step(partial(cost, point, stretch, penalty))
        rotated = point.detach() / stretch
        solutions.append(vectors @ rotated)
    return torch.stack(solutions)
