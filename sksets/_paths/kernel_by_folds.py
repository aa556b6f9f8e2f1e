"""Kernel regression on sets that come in groups, whose leave-one-out error would deceive.

Each fold of the groups is held out of one regression, and the regressions are averaged. All the
other sets train it, through their similarities to the anchors.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from sksets._paths import ridge
from sksets._paths.anchors import Basis, on_similarities
from sksets._paths.base import PathData
from sksets._paths.blending import fit_blend
from sksets._paths.distances import EUCLIDEAN, Kernel, weighted

_RELATIVE_WIDTH = 2.0  # times the mean distance to the anchors
# The relevance of the statistics is found by smaller fits, each on the relevance of the last.
_RELEVANCE_ROUNDS = 2
_RELEVANCE_SETS = 6000
_RELEVANCE_ANCHORS = 300  # which no model stores, so they are the first sets as they are
_RELEVANCE_PENALTY = 3e-4
# Powers of the relevance, each with a kernel. A low one suits a target that many statistics share,
# and a high one a target that a few decide.
_SHARPNESSES = (1.0, 1.8)
_MIN_RELEVANCE = 0.01  # of the highest. Below it, a statistic hardly moves a distance
_EVENNESS = 0.02  # the kernels are much alike, so their weights should hardly follow luck


def fit_kernels(data: PathData, anchors: Tensor) -> tuple[Tensor, Tensor, list[Kernel], Tensor]:
    """The offset, the linear map, the kernels, and the out-of-fold outputs.

    Each fold finds the relevance of the statistics anew, so that no set is judged by a choice that
    saw its target. Where there are candidates, the last kernel reads only their statistics.
    """
    statistics, n_leading = data.statistics, data.n_candidate_statistics
    target, by_fold = ridge.tamed_target(data.objective, data.y).float(), []
    for held_out in data.fold_masks:
        sample = torch.nonzero(~held_out)[:_RELEVANCE_SETS, 0]
        seen = target[sample], data.recency_weights[sample].float()
        relevance = _relevance(statistics[sample], *seen)
        relevances = [relevance**power for power in _SHARPNESSES]
        if n_leading:
            relevances[-1] = torch.zeros_like(relevance)
            relevances[-1][:n_leading] = _relevance(statistics[sample, :n_leading], *seen)
        by_fold.append([own * (own > _MIN_RELEVANCE) for own in relevances])

    fits = [_fit_folds(data, anchors, relevances) for relevances in zip(*by_fold, strict=True)]
    by_part, offsets, outputs = zip(*fits, strict=True)
    parts, evenness = torch.stack(outputs), 0.0 if n_leading else _EVENNESS
    blend = fit_blend(data.objective, parts, data.y, data.recency_weights, evenness=evenness)
    kernels = [
        kernel._replace(coefficients=kernel.coefficients * weight / len(own))
        for own, weight in zip(by_part, blend.weights, strict=True)
        for kernel in own
    ]
    linear = parts.new_zeros(statistics.shape[1], parts.shape[2])
    return blend.apply(torch.stack(offsets)), linear, kernels, blend.apply(parts)


def _fit_folds(
    data: PathData, anchors: Tensor, relevances: tuple[Tensor, ...]
) -> tuple[list[Kernel], Tensor, Tensor]:
    """A kernel for each fold, their mean offset, and the out-of-fold outputs."""
    bases = []

    def features() -> Iterator[Tensor]:  # one fold's at a time, as they are large
        for relevance in relevances:
            points, own = weighted(data.statistics, relevance), weighted(anchors, relevance)
            between = torch.cdist(own.double(), own.double())
            basis = Basis(torch.cdist(points, own), between, _RELATIVE_WIDTH)
            bases.append((relevance, basis.width, basis.root))
            yield basis.features

    slopes, offset, out_of_fold = ridge.fit_by_folds(data, features())
    kernels = [
        Kernel(EUCLIDEAN, relevance, width, on_similarities(root, own).double())
        for (relevance, width, root), own in zip(bases, slopes, strict=True)
    ]
    return kernels, offset, out_of_fold


def _relevance(statistics: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """A weight per statistic, by which a kernel should stretch it.

    It starts as the statistic's covariance with the target, which misses what matters only together
    with others. So each round fits a small kernel, and asks how steep that is in each statistic.
    """
    shares = weights / weights.sum()
    centred = statistics - shares @ statistics
    residuals = (target - shares @ target) * shares[:, None]
    spread = (shares @ centred.square()).sqrt().clamp(min=1e-6)
    relevance = _normalised((centred.T @ residuals).norm(dim=1) / spread)
    # A random mixture of the outputs has, on average, the squared slopes of them all.
    signs = torch.randint(2, target.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
    for _ in range(_RELEVANCE_ROUNDS):
        points = centred * relevance
        anchors = points[:_RELEVANCE_ANCHORS]
        distances = torch.cdist(points, anchors)
        between = torch.cdist(anchors.double(), anchors.double())
        distances[: len(anchors)] = between  # zeros must be exact
        basis = Basis(distances, between, _RELATIVE_WIDTH)
        gram = (basis.features.T * shares) @ basis.features
        gram.diagonal().add_(_RELEVANCE_PENALTY)
        dual = on_similarities(basis.root, torch.linalg.solve(gram, basis.features.T @ residuals))
        slopes = _slopes(points, distances, basis.width, signs.float() @ dual.T) * relevance
        relevance = _normalised(slopes.square().mean(0) ** 0.25)
    return relevance


def _slopes(points: Tensor, distances: Tensor, width: Tensor, coefficients: Tensor) -> Tensor:
    """The gradient at each point, up to a factor, given (n_points, n_anchors) coefficients."""
    pulls = coefficients * (distances / -width).exp_() / distances.clamp(min=1e-6)
    pulls[distances <= 1e-2 * distances.mean()] = 0  # the kernel has a cusp at each anchor
    anchors = points[:_RELEVANCE_ANCHORS]
    return pulls @ anchors - pulls.sum(1, keepdim=True) * points


def _normalised(relevance: Tensor) -> Tensor:
    return relevance / relevance.max().clamp(min=1e-30)
