"""Kernel regression on sets that come in groups, whose leave-one-out error would deceive.

Each fold of the groups is held out of one regression, and the regressions are averaged. All the
other sets train it, through their similarities to a few anchors (Nyström's method).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sksets._model import Objective
from sksets._paths import ridge
from sksets._paths.blending import fit_blend
from sksets._paths.kernel_fit import tamed_target

_ANCHORS = 512  # a fit is quadratic in these
_RELATIVE_WIDTH = 2.0  # times the mean distance between anchors
_JITTER = 1e-3  # keeps the anchors' Gram matrix invertible where some are equal
# The relevance of the statistics is found by smaller fits, each on the relevance of the last.
_RELEVANCE_ROUNDS = 2
_RELEVANCE_SETS = 6000
_RELEVANCE_ANCHORS = 300
_RELEVANCE_PENALTY = 3e-4
# Powers of the relevance, each with a kernel. A low one suits a target that many statistics share,
# and a high one a target that a few decide.
_SHARPNESSES = (1.0, 1.8)
_MIN_RELEVANCE = 0.01  # of the highest. Below it, a statistic hardly moves a distance
_EVENNESS = 0.02  # the kernels are much alike, so their weights should hardly follow luck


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


class _Regression(NamedTuple):
    """One kernel, fitted without one fold, at every penalty."""

    relevance: Tensor
    width: Tensor
    coefficients: Tensor  # (n_penalties, n_anchors, n_outputs)
    offsets: Tensor  # (n_penalties, n_outputs)
    held_out: Tensor  # (n_penalties, the fold's sets, n_outputs)


def fit_fold_kernels(
    objective: Objective,
    statistics: Tensor,
    y: Tensor,
    weights: Tensor,
    folds: np.ndarray,
    n_leading: int = 0,
) -> tuple[dict[str, Tensor], Tensor]:
    """The state of a `FoldKernelPath`, and its out-of-fold outputs.

    With `n_leading`, the last kernel reads only the first so many statistics.
    """
    target = tamed_target(objective, y).float()
    masks = [torch.from_numpy(folds == fold) for fold in np.unique(folds)]
    by_fold = []
    for held_out in masks:
        sample = torch.nonzero(~held_out)[:_RELEVANCE_SETS, 0]
        seen = target[sample], weights[sample].float()
        relevance = _relevance(statistics[sample], *seen)
        relevances = [relevance**power for power in _SHARPNESSES]
        if n_leading:
            relevances[-1] = torch.zeros_like(relevance)
            relevances[-1][:n_leading] = _relevance(statistics[sample, :n_leading], *seen)
        by_fold.append(
            [_regress(objective, statistics, y, weights, held_out, r) for r in relevances]
        )

    kernels = list(zip(*by_fold, strict=True))
    penalties, parts = [], []
    for regressions in kernels:
        outputs = torch.zeros(len(ridge.PENALTIES), *target.shape, dtype=torch.float64)
        for held_out, regression in zip(masks, regressions, strict=True):
            outputs[:, held_out] = regression.held_out
        penalties.append(int((objective.losses(outputs, y) @ weights).argmin()))
        parts.append(outputs[penalties[-1]])
    evenness = 0.0 if n_leading else _EVENNESS
    blend = fit_blend(objective, torch.stack(parts), y, weights, evenness=evenness)

    coefficients, offset = [], blend.shift
    for regressions, best, weight in zip(kernels, penalties, blend.weights, strict=True):
        share = weight / len(regressions)
        coefficients += [share * own.coefficients[best] for own in regressions]
        offset = offset + share * sum(own.offsets[best] for own in regressions)
    state = {
        "anchors": statistics[:_ANCHORS],
        "relevance": torch.stack([own.relevance for kernel in kernels for own in kernel]),
        "widths": torch.stack([own.width for kernel in kernels for own in kernel]),
        "coefficients": torch.stack(coefficients),
        "offset": offset,
    }
    return state, blend.apply(torch.stack(parts))


def _regress(
    objective: Objective,
    statistics: Tensor,
    y: Tensor,
    weights: Tensor,
    held_out: Tensor,
    relevance: Tensor,
) -> _Regression:
    relevance = relevance * (relevance > _MIN_RELEVANCE)
    read = torch.nonzero(relevance)[:, 0]
    basis = _Basis.build(statistics.index_select(1, read) * relevance[read], _ANCHORS)
    features = torch.nn.functional.pad(basis.features, (0, 1), value=ridge.INTERCEPT)
    solutions = ridge.solve_at_every_penalty(
        objective, features[~held_out], y[~held_out], weights[~held_out]
    )
    return _Regression(
        relevance,
        basis.width,
        basis.coefficients(solutions[:, :-1]).double(),
        (solutions[:, -1] * ridge.INTERCEPT).double(),
        (features[held_out] @ solutions).double(),
    )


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
