"""Fitting the kernel path in closed form, with penalties chosen by leave-one-out error."""

import torch
from torch import Tensor

from sksets._training.blending import Blend, fit_blend
from sksets._training.objectives import Objective
from sksets.nn._kernel_path import KernelPath, distances
from sksets.preprocessing._numbers import compress_tails

_MAX_ANCHORS = 2500
_MAX_ANCHOR_ENTRIES = 2**21
_PENALTIES = [10 ** (step / 2) for step in range(-6, 7)]  # times the kernel's variance


def fit_kernel_path(
    objective: Objective, statistics: Tensor, y: Tensor, weights: Tensor
) -> tuple[KernelPath, Tensor]:
    """The path, and its output for each set as if that set had been left out."""
    n_sets, n_statistics = statistics.shape
    target = objective.kernel_target(y)
    target = torch.from_numpy(compress_tails(target.numpy().copy()))
    target = target - weights @ target / weights.sum()
    n_anchors = min(n_sets, _MAX_ANCHORS, max(256, _MAX_ANCHOR_ENTRIES // n_statistics))
    path = KernelPath(n_statistics, target.shape[1], n_anchors)
    path.anchors.copy_(statistics[:n_anchors])

    path.linear, path.offset, left_out = _fit_linear(statistics.double(), target, weights)
    parts, intercepts = [left_out], [path.offset]
    for j, distance in enumerate(distances(statistics, path.anchors)):
        path.widths[j] = distance[:n_anchors].mean().clamp(min=1e-6) / (1, 2)[j]
        similarity = distance.div_(-path.widths[j]).exp_()
        coefficients, left_out = _fit_kernel(similarity.add_(1), target, weights)
        (path.laplace, path.gaussian)[j].copy_(coefficients)
        parts.append(left_out)
        intercepts.append(coefficients.sum(0))

    blend = fit_blend(objective, torch.stack(parts), y, weights)
    for coefficients, weight in zip(_coefficients(path), blend.weights, strict=True):
        coefficients *= weight
    path.offset = blend.apply(torch.stack(intercepts))
    return path, blend.apply(torch.stack(parts))


def rescaled(path: KernelPath, blend: Blend) -> KernelPath:
    """The path times one weight, plus a shift. Anchors that no longer count are dropped."""
    for coefficients in _coefficients(path):
        coefficients *= blend.weights[0]
    path.offset = blend.apply(path.offset[None])
    if not (path.laplace.any() or path.gaussian.any()):
        path.anchors, path.laplace, path.gaussian = (
            values[:0].clone() for values in (path.anchors, path.laplace, path.gaussian)
        )
    return path


def _coefficients(path: KernelPath) -> list[Tensor]:
    return [path.linear, path.laplace, path.gaussian]


def _fit_linear(features: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    unit = features.shape[1] ** -0.5
    roots = weights.sqrt()[:, None]
    design = torch.nn.functional.pad(features * unit, (0, 1), value=1.0) * roots
    if len(design) <= design.shape[1]:
        values, vectors = torch.linalg.eigh(design @ design.T)
    else:
        values, right = torch.linalg.eigh(design.T @ design)
        kept = values > 1e-12 * values[-1]
        values, vectors = values[kept], design @ (right[:, kept] / values[kept].sqrt())
    dual, left_out = _best_ridge(values, vectors, target, roots, 1.0)
    coefficients = design.T @ dual
    return coefficients[:-1] * unit, coefficients[-1], left_out


def _fit_kernel(similarity: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Kernel ridge on the anchors, which are the first rows. The other rows are unseen anyway."""
    n_anchors = similarity.shape[1]
    gram, roots = similarity[:n_anchors], weights[:n_anchors, None].sqrt()
    variance = max(float(gram.diagonal().mean() - gram.mean()), 1e-6)
    values, vectors = torch.linalg.eigh(gram * roots * roots.T)
    dual, left_out = _best_ridge(values, vectors, target[:n_anchors], roots, variance)
    coefficients = dual * roots
    return coefficients, torch.cat([left_out, similarity[n_anchors:] @ coefficients])


def _best_ridge(
    values: Tensor, vectors: Tensor, target: Tensor, roots: Tensor, variance: float
) -> tuple[Tensor, Tensor]:
    """Dual coefficients and left-out predictions, from a weighted Gram matrix's eigenpairs."""
    values, weighted = values.clamp(min=0), target * roots
    projected, squares = vectors.T @ weighted, vectors.square()

    def solve(penalty: float) -> tuple[Tensor, Tensor]:
        kept = values / (values + penalty)
        residuals = weighted - vectors @ (kept[:, None] * projected)
        return residuals / penalty, residuals / (1 - squares @ kept).clamp(min=1e-12)[:, None]

    solutions = (solve(penalty * variance) for penalty in _PENALTIES)
    dual, errors = min(solutions, key=lambda solution: float(solution[1].square().sum()))
    return dual, target - errors / roots
