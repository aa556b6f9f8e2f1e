"""Fitting the kernel path in closed form, with penalties chosen by leave-one-out error."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sksets._encoding import Tails
from sksets._model import Focus, KernelPath, Objective, manhattan_by_minimum, squared_euclidean
from sksets._training.blending import fit_blend

_MAX_ANCHORS = 1500  # solving is cubic in these, and 2,500 scored no better
_FOCUS_ANCHORS = 500  # the focused kernel is solved anew for each fold and penalty
_TUNING_ANCHORS = 500  # that choose the penalty, by an eigendecomposition
_MAX_ANCHOR_ENTRIES = 2**21
_PENALTIES = [10 ** (step / 2) for step in range(-6, 7)]  # times the kernel's variance
_FOCUS_SIZE, _FOCUS_FOLDS = 64, 5
_FOCUS_PENALTIES = (0.05, 0.4, 3.0)


class _Kernel(NamedTuple):
    width: Tensor
    coefficients: Tensor
    left_out: Tensor


def fit_kernel_path(
    objective: Objective, statistics: Tensor, y: Tensor, weights: Tensor
) -> tuple[KernelPath, Tensor]:
    """The path, and its output for each set as if that set had been left out."""
    n_sets, n_statistics = statistics.shape
    target = objective.kernel_target(y)
    target = torch.from_numpy(Tails.default().compress(target.numpy().copy()))
    target = target - weights @ target / weights.sum()
    n_anchors = min(n_sets, _MAX_ANCHORS, max(256, _MAX_ANCHOR_ENTRIES // n_statistics))
    path = KernelPath(n_statistics, target.shape[1])
    path.anchors = anchors = statistics[:n_anchors].clone()

    linear, intercept, linear_left_out = _fit_linear(statistics.double(), target, weights)
    focus = _choose_focus(statistics, target, weights)
    path.focus_columns, path.focus_weights = focus
    kernels = [
        _fit_kernel(manhattan_by_minimum(statistics, anchors), 1.0, target, weights),
        _fit_kernel(squared_euclidean(statistics, anchors), 0.5, target, weights),
        _fit_focused_kernel(focus, statistics, min(n_anchors, _FOCUS_ANCHORS), target, weights),
    ]
    parts = torch.stack([linear_left_out, *(kernel.left_out for kernel in kernels)])
    blend = fit_blend(objective, parts, y, weights)

    coefficients = pad_sequence([kernel.coefficients for kernel in kernels], batch_first=True)
    path.widths = torch.stack([kernel.width for kernel in kernels])
    path.linear = linear * blend.weights[0]
    path.coefficients = coefficients * blend.weights[1:, None, None]
    path.offset = blend.apply(torch.cat([intercept[None], coefficients.sum(1)]))
    return path, blend.apply(parts)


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
    dual, left_out, _ = _best_ridge(values, vectors, target, roots, 1.0)
    coefficients = design.T @ dual
    return coefficients[:-1] * unit, coefficients[-1], left_out


def _similarities(distances: Tensor, relative_width: float) -> tuple[Tensor, Tensor]:
    """In place, with the width used. Adding 1 gives the regression an intercept."""
    width = relative_width * distances.mean().clamp(min=1e-6)
    return distances.div_(-width).exp_().add_(1), width


def _fit_kernel(
    distances: Tensor, relative_width: float, target: Tensor, weights: Tensor
) -> _Kernel:
    """Kernel ridge on the anchors, which are the first rows. The other rows are unseen anyway."""
    similarity, width = _similarities(distances, relative_width)
    n_anchors = similarity.shape[1]
    gram, roots = similarity[:n_anchors], weights[:n_anchors, None].sqrt()
    variance = max(float(gram.diagonal().mean() - gram.mean()), 1e-6)
    system, few = gram * roots * roots.T, slice(min(n_anchors, _TUNING_ANCHORS))
    values, vectors = torch.linalg.eigh(system[few, few])
    dual, left_out, penalty = _best_ridge(values, vectors, target[few], roots[few], variance)
    if n_anchors > _TUNING_ANCHORS:
        system.diagonal().add_(penalty)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
        dual = inverse @ (target[:n_anchors] * roots)
        left_out = target[:n_anchors] - dual / (inverse.diagonal()[:, None] * roots)
    coefficients = dual * roots
    return _Kernel(
        width, coefficients, torch.cat([left_out, similarity[n_anchors:] @ coefficients])
    )


def _choose_focus(statistics: Tensor, target: Tensor, weights: Tensor) -> Focus:
    """The statistics that explain most of the target on their own."""
    shares = (weights / weights.sum()).float()
    centred = statistics - shares @ statistics
    covariances = centred.T @ (target.float() * shares[:, None])
    explained = covariances.square().sum(1) / (shares @ centred.square() + 1e-9)
    strongest, columns = explained.topk(min(_FOCUS_SIZE, len(explained)))
    return Focus(columns, (strongest / strongest[0].clamp(min=1e-30)).square())


def _fit_focused_kernel(
    focus: Focus, statistics: Tensor, n_anchors: int, target: Tensor, weights: Tensor
) -> _Kernel:
    """The focus has seen every target, so this kernel is scored on folds that each choose anew."""

    def solve(gram: Tensor, rows: Tensor, penalty: float) -> Tensor:
        roots = weights[rows, None].sqrt()
        system = gram * roots * roots.T
        system.diagonal().add_(penalty)
        return torch.cholesky_solve(target[rows] * roots, torch.linalg.cholesky(system)) * roots

    rows = torch.arange(len(target))
    left_out = target.new_zeros(len(_FOCUS_PENALTIES), *target.shape)
    for fold in range(min(_FOCUS_FOLDS, len(rows)) if len(rows) > 1 else 0):
        held_out, seen = rows[fold::_FOCUS_FOLDS], rows[rows % _FOCUS_FOLDS != fold]
        own = _choose_focus(statistics[seen], target[seen], weights[seen])
        anchors = seen[seen < n_anchors]
        distances = own.distances(statistics[torch.cat([anchors, held_out])], statistics[anchors])
        gram, beyond = _similarities(distances, 1.0)[0].split([len(anchors), len(held_out)])
        for predictions, penalty in zip(left_out, _FOCUS_PENALTIES, strict=True):
            predictions[held_out] = beyond @ solve(gram, anchors, penalty)
    best = int(((left_out - target).square().sum(2) @ weights).argmin())
    gram, width = _similarities(focus.distances(*[statistics[:n_anchors]] * 2), 1.0)
    return _Kernel(width, solve(gram, rows[:n_anchors], _FOCUS_PENALTIES[best]), left_out[best])


def _best_ridge(
    values: Tensor, vectors: Tensor, target: Tensor, roots: Tensor, variance: float
) -> tuple[Tensor, Tensor, float]:
    """Dual coefficients, left-out predictions and the penalty, from a Gram matrix's eigenpairs."""
    values, weighted = values.clamp(min=0), target * roots
    projected, squares = vectors.T @ weighted, vectors.square()

    def solve(penalty: float) -> tuple[Tensor, Tensor]:
        kept = values / (values + penalty)
        residuals = weighted - vectors @ (kept[:, None] * projected)
        return residuals / penalty, residuals / (1 - squares @ kept).clamp(min=1e-12)[:, None]

    penalties = [penalty * variance for penalty in _PENALTIES]
    penalty = min(penalties, key=lambda penalty: float(solve(penalty)[1].square().sum()))
    dual, errors = solve(penalty)
    return dual, target - errors / roots, penalty
