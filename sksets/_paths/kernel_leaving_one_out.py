"""Kernel regression on independent sets, in closed form, judged by leaving each set out.

It blends a linear map, a Laplace and a Gaussian kernel on all the statistics, and a Laplace kernel
on those most related to the target. Each is cheap, and some tasks lean on each.
"""

import torch
from torch import Tensor

from sksets._paths.base import PathData
from sksets._paths.blending import fit_blend
from sksets._paths.distances import MANHATTAN, SQUARED_EUCLIDEAN, Kernel, distances, weighted
from sksets._paths.ridge import tamed_target

_MAX_ANCHORS = 1500  # solving is cubic in these, and 2,500 scored no better
_MAX_ANCHOR_ENTRIES = 2**21  # the model stores them, and each prediction reads them
_MIN_ANCHORS = 256  # however many statistics there are
_TUNING_ANCHORS = 500  # that choose the penalty, by an eigendecomposition
_PENALTIES = [10 ** (step / 2) for step in range(-6, 7)]  # times the kernel's variance
_FOCUS_SIZE = 64  # the statistics that the focused kernel reads
_FOCUS_FOLDS = 5
_FOCUS_ANCHORS = 500  # fewer, as the focused kernel is solved anew for each fold and penalty
_FOCUS_PENALTIES = (0.05, 0.4, 3.0)
_RELATIVE_WIDTHS = {MANHATTAN: 1.0, SQUARED_EUCLIDEAN: 0.5}  # times the mean distance


def fit_kernels(data: PathData) -> tuple[Tensor, Tensor, list[Kernel], Tensor]:
    """The offset, the linear map, the kernels, and the out-of-fold outputs."""
    statistics, weights = data.statistics, data.weights
    target = tamed_target(data.objective, data.y)
    target = target - weights @ target / weights.sum()
    affordable = max(_MIN_ANCHORS, _MAX_ANCHOR_ENTRIES // statistics.shape[1])
    n_anchors = min(len(data), _MAX_ANCHORS, affordable)

    linear, intercept, of_linear = _fit_linear(statistics.double(), target, weights)
    fits = [_fit_kernel(own, statistics, n_anchors, target, weights) for own in _RELATIVE_WIDTHS]
    fits.append(_fit_focused_kernel(statistics, min(n_anchors, _FOCUS_ANCHORS), target, weights))
    kernels, of_kernels = zip(*fits, strict=True)

    parts = torch.stack([of_linear, *of_kernels])
    blend = fit_blend(data.objective, parts, data.y, weights)
    # Each similarity had 1 added, so a kernel's intercept is the sum of its coefficients.
    intercepts = torch.stack([intercept, *(kernel.coefficients.sum(0) for kernel in kernels)])
    blended = [
        kernel._replace(coefficients=kernel.coefficients * weight)
        for kernel, weight in zip(kernels, blend.weights[1:], strict=True)
    ]
    return blend.apply(intercepts), linear * blend.weights[0], blended, blend.apply(parts)


def _fit_linear(features: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ridge regression's slopes, its intercept, and its leave-one-out predictions."""
    unit = features.shape[1] ** -0.5
    roots = weights.sqrt()[:, None]
    design = torch.nn.functional.pad(features * unit, (0, 1), value=1.0) * roots
    if len(design) <= design.shape[1]:
        values, vectors = torch.linalg.eigh(design @ design.T)
    else:  # the smaller product has the same eigenvalues
        values, right = torch.linalg.eigh(design.T @ design)
        kept = values > 1e-12 * values[-1]
        values = values[kept]
        vectors = design @ (right[:, kept] / values.sqrt())
    dual, out_of_fold, _ = _best_ridge(values, vectors, target, roots, 1.0)
    coefficients = design.T @ dual
    return coefficients[:-1] * unit, coefficients[-1], out_of_fold


def _similarities(metric: int, points: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """With the width used. Adding 1 gives the regression an intercept."""
    found = distances(metric, points, anchors)
    width = _RELATIVE_WIDTHS[metric] * found.mean().clamp(min=1e-6)
    return found.div_(-width).exp_().add_(1), width


def _fit_kernel(
    metric: int, statistics: Tensor, n_anchors: int, target: Tensor, weights: Tensor
) -> tuple[Kernel, Tensor]:
    """Kernel ridge on the anchors, which are the first sets. The others are unseen anyway."""
    similarity, width = _similarities(metric, statistics, statistics[:n_anchors])
    gram = similarity[:n_anchors]
    roots = weights[:n_anchors, None].sqrt()
    system = gram * roots * roots.T
    variance = max(float(gram.diagonal().mean() - gram.mean()), 1e-6)

    few = slice(min(n_anchors, _TUNING_ANCHORS))
    values, vectors = torch.linalg.eigh(system[few, few])
    dual, out_of_fold, penalty = _best_ridge(values, vectors, target[few], roots[few], variance)
    if n_anchors > _TUNING_ANCHORS:
        system.diagonal().add_(penalty)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
        dual = inverse @ (target[:n_anchors] * roots)
        out_of_fold = target[:n_anchors] - dual / (inverse.diagonal()[:, None] * roots)
    coefficients = dual * roots
    of_other_rows = similarity[n_anchors:] @ coefficients
    kernel = Kernel(metric, torch.ones_like(statistics[0]), width, coefficients)
    return kernel, torch.cat([out_of_fold, of_other_rows])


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
    statistics: Tensor, n_anchors: int, target: Tensor, weights: Tensor
) -> tuple[Kernel, Tensor]:
    """The focus has seen every target, so this kernel is scored on folds that each choose anew."""

    def solve(gram: Tensor, rows: Tensor, penalty: float) -> Tensor:
        roots = weights[rows, None].sqrt()
        system = gram * roots * roots.T
        system.diagonal().add_(penalty)
        return torch.cholesky_solve(target[rows] * roots, torch.linalg.cholesky(system)) * roots

    rows = torch.arange(len(target))
    out_of_fold = target.new_zeros(len(_FOCUS_PENALTIES), *target.shape)
    for fold in range(min(_FOCUS_FOLDS, len(rows))):
        held_out = rows[fold::_FOCUS_FOLDS]
        seen = rows[rows % _FOCUS_FOLDS != fold]
        anchors = seen[seen < n_anchors]
        focus = _choose_focus(statistics[seen], target[seen], weights[seen])
        points = weighted(statistics[torch.cat([anchors, held_out])], focus)
        similarity, _ = _similarities(MANHATTAN, points, points[: len(anchors)])
        gram, of_held_out = similarity.split([len(anchors), len(held_out)])
        for predictions, penalty in zip(out_of_fold, _FOCUS_PENALTIES, strict=True):
            predictions[held_out] = of_held_out @ solve(gram, anchors, penalty)

    best = int(((out_of_fold - target).square().sum(2) @ weights).argmin())
    focus = _choose_focus(statistics, target, weights)
    points = weighted(statistics[:n_anchors], focus)
    gram, width = _similarities(MANHATTAN, points, points)
    coefficients = solve(gram, rows[:n_anchors], _FOCUS_PENALTIES[best])
    return Kernel(MANHATTAN, focus, width, coefficients), out_of_fold[best]


def _best_ridge(
    values: Tensor, vectors: Tensor, target: Tensor, roots: Tensor, variance: float
) -> tuple[Tensor, Tensor, float]:
    """Dual coefficients, leave-one-out predictions and the penalty, from a Gram's eigenpairs."""
    values = values.clamp(min=0)
    scaled = target * roots
    projected = vectors.T @ scaled
    squares = vectors.square()

    def solve(penalty: float) -> tuple[Tensor, Tensor]:
        """The dual coefficients and the leave-one-out errors."""
        kept = values / (values + penalty)
        residuals = scaled - vectors @ (kept[:, None] * projected)
        leverage = squares @ kept
        return residuals / penalty, residuals / (1 - leverage).clamp(min=1e-12)[:, None]

    penalties = [penalty * variance for penalty in _PENALTIES]
    penalty = min(penalties, key=lambda penalty: float(solve(penalty)[1].square().sum()))
    dual, errors = solve(penalty)
    return dual, target - errors / roots, penalty
