"""Kernel regression on sets that come in groups, whose leave-one-out error would deceive.

Each fold of the groups is held out of one regression, and the regressions are averaged. All the
other sets train it, through their similarities to the anchors and through a few ramps.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from sksets._paths import ridge
from sksets._paths.anchors import Basis
from sksets._paths.base import PathData
from sksets._paths.blending import fit_blend
from sksets._paths.distances import EUCLIDEAN, Kernel, Terms, weighted
from sksets._paths.ramps import Ramps, choose_ramps

_RELATIVE_WIDTH = 2.0  # times the mean distance to the anchors
# The relevance of the statistics is found by smaller fits, each on the relevance of the last.
_RELEVANCE_ROUNDS = 2
_RELEVANCE_SETS = 6000
_RELEVANCE_ANCHORS = 300  # which no model stores, so they are the first sets as they are
_RELEVANCE_PENALTY = 3e-4
_SLOPE_SETS = 1500  # at which each of those fits is asked how steep it is. They set widths too
_MAX_RELEVANT = 400  # statistics. More hardly move a distance, and cost as much as the others
# A power of the relevance. A lower one suits a target that many statistics share, and a higher one
# a target that a few decide.
_SHARPNESS = 1.4
_RAMP_SCALE = 0.06  # beside the kernel's features. With more, ramps follow the training period
_MIN_SETS_TO_PAIR = 4000  # with which half of them suffice to choose what a regression reads


class _Choice(NamedTuple):
    """What the regressions of some folds read. It was made without those folds."""

    held_out: list[Tensor]
    relevance: Tensor
    ramps: Ramps


def fit_kernels(data: PathData, anchors: Tensor) -> tuple[Terms, Tensor]:
    """The path's terms, and the out-of-fold outputs.

    No set is judged by a choice that saw its target. Where there are candidates, a second kernel
    reads only their statistics.
    """
    statistics, masks = data.statistics, data.fold_masks
    target = ridge.tamed_target(data.objective, data.y).float()
    is_paired = len(data) >= _MIN_SETS_TO_PAIR and len(masks) > 2
    of_all, of_candidates = [], []
    for held_out in [masks[::2], masks[1::2]] if is_paired else [[own] for own in masks]:
        seen = torch.nonzero(~torch.stack(held_out).any(0))[:, 0]
        given = statistics[seen], target[seen], data.recency_weights[seen].float()
        sample, *known = (own[:_RELEVANCE_SETS] for own in given)
        of_all.append(_Choice(held_out, _relevance(sample, *known), choose_ramps(*given)))
        if data.n_candidate_statistics:
            relevance = torch.zeros(statistics.shape[1])
            leading = slice(data.n_candidate_statistics)
            relevance[leading] = _relevance(sample[:, leading], *known)
            of_candidates.append(of_all[-1]._replace(relevance=relevance))

    fits = [_fit_folds(data, anchors, own) for own in (of_all, of_candidates) if own]
    parts = torch.stack([outputs for _, outputs in fits])
    blend = fit_blend(data.objective, parts, data.y, data.recency_weights)
    offset = blend.apply(torch.stack([own.offset for own, _ in fits]))
    terms = Terms(offset, parts.new_zeros(statistics.shape[1], parts.shape[2]), [], [])
    for (own, _), weight in zip(fits, blend.weights, strict=True):
        terms.kernels.extend(k._replace(coefficients=weight * k.coefficients) for k in own.kernels)
        terms.ramps.extend((ramps, weight * slopes) for ramps, slopes in own.ramps)
    return terms, blend.apply(parts)


def _fit_folds(data: PathData, anchors: Tensor, choices: list[_Choice]) -> tuple[Terms, Tensor]:
    """The mean of the folds' regressions, and the out-of-fold outputs."""
    bases = [_basis(data.statistics, anchors, choice.relevance) for choice in choices]

    def features(choice: _Choice, basis: Basis, statistics: Tensor) -> Tensor:
        points, own = weighted(statistics, choice.relevance), weighted(anchors, choice.relevance)
        ramps = _RAMP_SCALE * choice.ramps(statistics)
        return torch.cat([basis.features(torch.cdist(points, own)), ramps], 1)

    designs = (  # one at a time, as they are large
        (choice.held_out, ridge.design_of(partial(features, choice, basis), data.statistics))
        for choice, basis in zip(choices, bases, strict=True)
    )
    by_choice, offset, out_of_fold = ridge.fit_by_folds(data, designs)
    terms = Terms(offset, offset[:0], [], [])
    for choice, basis, slopes in zip(choices, bases, by_choice, strict=True):
        coefficients = basis.on_similarities(slopes[: len(anchors)]).double()
        terms.kernels.append(Kernel(EUCLIDEAN, choice.relevance, basis.width, coefficients))
        terms.ramps.append((choice.ramps, _RAMP_SCALE * slopes[len(anchors) :].double()))
    return terms, out_of_fold


def _basis(statistics: Tensor, anchors: Tensor, relevance: Tensor) -> Basis:
    sample, own = weighted(statistics[:_SLOPE_SETS], relevance), weighted(anchors, relevance)
    return Basis(torch.cdist(sample, own), torch.cdist(own.double(), own.double()), _RELATIVE_WIDTH)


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
    rng = torch.Generator().manual_seed(0)
    signs = torch.randint(2, target[:_SLOPE_SETS].shape, generator=rng) * 2 - 1
    columns = torch.arange(statistics.shape[1])
    for _ in range(_RELEVANCE_ROUNDS):
        points = centred * relevance
        anchors = points[:_RELEVANCE_ANCHORS]
        distances = torch.cdist(points, anchors)
        between = torch.cdist(anchors.double(), anchors.double())
        distances[: len(anchors)] = between  # zeros must be exact
        basis = Basis(distances, between, _RELATIVE_WIDTH)
        features = basis.features(distances)
        gram = (features.T * shares) @ features
        gram.diagonal().add_(_RELEVANCE_PENALTY)
        dual = basis.on_similarities(torch.linalg.solve(gram, features.T @ residuals))
        asked = points[:_SLOPE_SETS], distances[:_SLOPE_SETS]
        slopes = _slopes(*asked, basis.width, signs.float() @ dual.T) * relevance
        relevance = _normalised(slopes.square().mean(0) ** 0.25)
        relevance, kept = relevance.topk(min(_MAX_RELEVANT, len(relevance)))
        centred, columns = centred[:, kept], columns[kept]
    return torch.zeros(statistics.shape[1]).index_put((columns,), relevance**_SHARPNESS)


def _slopes(points: Tensor, distances: Tensor, width: Tensor, coefficients: Tensor) -> Tensor:
    """The gradient at each point, up to a factor, given (n_points, n_anchors) coefficients."""
    pulls = coefficients * (distances / -width).exp_() / distances.clamp(min=1e-6)
    pulls[distances <= 1e-2 * distances.mean()] = 0  # the kernel has a cusp at each anchor
    anchors = points[:_RELEVANCE_ANCHORS]
    return pulls @ anchors - pulls.sum(1, keepdim=True) * points


def _normalised(relevance: Tensor) -> Tensor:
    return relevance / relevance.max().clamp(min=1e-30)
