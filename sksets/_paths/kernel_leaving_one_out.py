"""Kernel regression on independent sets, in closed form, judged by leaving each set out.

It blends a linear map, a Laplace and a Gaussian kernel on all the statistics, and a Laplace kernel
on those most related to the target. Each is cheap, and some tasks lean on each.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sksets._paths.anchors import Basis
from sksets._paths.base import PathData
from sksets._paths.blending import fit_blend
from sksets._paths.distances import MANHATTAN, SQUARED_EUCLIDEAN, Kernel, Terms, distances, weighted
from sksets._paths.least_squares import Solution, solve_leaving_one_out, weighted_design
from sksets._paths.ridge import tamed_target

_PENALTIES = [10 ** (step / 2) for step in range(-6, 7)]  # times the features' total variance
# Where the linear map leaves less of the target's variance, a kernel has nothing to add. It could
# only spoil the result beyond the range of training.
_SOLVED = 1e-4
_FOCUS_SIZE = 64  # the statistics that the focused kernel reads
_FOCUS_FOLDS = 5
_FOCUS_SETS = 500  # that train the focused kernel, which is solved anew for each fold and penalty
_FOCUS_PENALTIES = (0.05, 0.4, 3.0)
_RELATIVE_WIDTHS = {MANHATTAN: 1.0, SQUARED_EUCLIDEAN: 0.5}  # times the mean distance


class _Fit(NamedTuple):
    kernel: Kernel
    intercept: Tensor
    out_of_fold: Tensor


def fit_kernels(data: PathData, anchors: Tensor) -> tuple[Terms, Tensor]:
    """The path's terms, and the out-of-fold outputs."""
    statistics, weights = data.statistics, data.weights
    target = tamed_target(data.objective, data.y)
    target = target - weights @ target / weights.sum()

    unit = statistics.shape[1] ** -0.5
    slopes, intercept, of_linear = _fit_ridge(unit * statistics.double(), target, weights)
    fits = []
    if (of_linear - target).square().mean() > _SOLVED * target.square().mean():
        fits += [_fit_kernel(own, statistics, anchors, target, weights) for own in _RELATIVE_WIDTHS]
        fits.append(_fit_focused_kernel(statistics, anchors, target, weights))

    parts = torch.stack([of_linear, *(fit.out_of_fold for fit in fits)])
    blend = fit_blend(data.objective, parts, data.y, weights)
    blended = [
        fit.kernel._replace(coefficients=fit.kernel.coefficients * weight)
        for fit, weight in zip(fits, blend.weights[1:], strict=True)
    ]
    offset = blend.apply(torch.stack([intercept, *(fit.intercept for fit in fits)]))
    return Terms(offset, unit * slopes * blend.weights[0], blended, []), blend.apply(parts)


def _fit_ridge(features: Tensor, target: Tensor, weights: Tensor) -> Solution:
    """At the penalty with the least leave-one-out error."""
    solutions = solve_leaving_one_out(features, target, weights, _PENALTIES)
    return min(
        solutions, key=lambda own: float(weights @ (own.out_of_fold - target).square().sum(1))
    )


def _basis(metric: int, points: Tensor, anchors: Tensor) -> tuple[Basis, Tensor]:
    """With the features of the points."""
    # Rounding errors in the anchors' own distances could leave their Gram matrix with no root.
    between = distances(metric, anchors.double(), anchors.double())
    of_points = distances(metric, points, anchors)
    basis = Basis(of_points, between, _RELATIVE_WIDTHS[metric])
    return basis, basis.features(of_points)


def _fit_kernel(
    metric: int, statistics: Tensor, anchors: Tensor, target: Tensor, weights: Tensor
) -> _Fit:
    basis, features = _basis(metric, statistics, anchors)
    slopes, intercept, out_of_fold = _fit_ridge(features, target, weights)
    coefficients = basis.on_similarities(slopes)
    kernel = Kernel(metric, torch.ones_like(statistics[0]), basis.width, coefficients)
    return _Fit(kernel, intercept, out_of_fold)


def _choose_focus(statistics: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """A relevance for the few statistics that explain most of the target on their own."""
    shares = (weights / weights.sum()).float()
    centred = statistics - shares @ statistics
    covariances = centred.T @ (target.float() * shares[:, None])
    explained = covariances.square().sum(1) / (shares @ centred.square() + 1e-9)
    strongest, columns = explained.topk(min(_FOCUS_SIZE, len(explained)))
    relevance = (strongest / strongest[0].clamp(min=1e-30)).square()
    return torch.zeros_like(explained).index_put_((columns,), relevance)


def _fit_focused_kernel(
    statistics: Tensor, anchors: Tensor, target: Tensor, weights: Tensor
) -> _Fit:
    """The focus has seen every target, so this kernel is scored on folds that each choose anew."""

    def fit(seen: Tensor, held_out: Tensor) -> list[_Fit]:
        """At each penalty, with the outputs for the held-out sets."""
        focus = _choose_focus(statistics[seen], target[seen], weights[seen])
        seen = seen[:_FOCUS_SETS]
        points = weighted(statistics[torch.cat([seen, held_out])], focus)
        basis, features = _basis(MANHATTAN, points, weighted(anchors, focus))
        of_seen, of_held_out = features.split([len(seen), len(held_out)])
        design = weighted_design(of_seen, weights[seen])
        gram, fits = design.T @ design, []
        products = design.T @ (target[seen] * weights[seen, None].sqrt())
        for penalty in _FOCUS_PENALTIES:
            root = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram), dtype=gram.dtype))
            slopes, intercept = torch.cholesky_solve(products, root).split([len(gram) - 1, 1])
            kernel = Kernel(MANHATTAN, focus, basis.width, basis.on_similarities(slopes))
            fits.append(_Fit(kernel, intercept[0], of_held_out @ slopes + intercept))
        return fits

    rows = torch.arange(len(target))
    out_of_fold = target.new_zeros(len(_FOCUS_PENALTIES), *target.shape)
    for fold in range(min(_FOCUS_FOLDS, len(rows))):
        is_held_out = rows % _FOCUS_FOLDS == fold
        fits = fit(rows[~is_held_out], rows[is_held_out])
        out_of_fold[:, is_held_out] = torch.stack([own.out_of_fold for own in fits])
    best = int(((out_of_fold - target).square().sum(2) @ weights).argmin())
    return fit(rows, rows[:0])[best]._replace(out_of_fold=out_of_fold[best])
