"""Kernel ridge regression in closed form, with penalties chosen by leave-one-out error."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sksets._encoding import Tails
from sksets._model import Objective
from sksets._paths.blending import fit_blend
from sksets._paths.distances import Focus, manhattan_by_minimum, squared_euclidean

_MAX_ANCHORS = 1500  # solving is cubic in these, and 2,500 scored no better
_MAX_ANCHOR_ENTRIES = 2**21  # the model stores them, and each prediction reads them
_MIN_ANCHORS = 256  # however many statistics there are
_TUNING_ANCHORS = 500  # that choose the penalty, by an eigendecomposition
_PENALTIES = [10 ** (step / 2) for step in range(-6, 7)]  # times the kernel's variance
_FOCUS_SIZE = 64  # the statistics that the focused kernel reads
_FOCUS_FOLDS = 5
_FOCUS_ANCHORS = 500  # fewer, as the focused kernel is solved anew for each fold and penalty
_FOCUS_PENALTIES = (0.05, 0.4, 3.0)
_SECONDS_PER_SET = 3e-4  # on one core of a recent server
_SECONDS_PER_STATISTIC = 1e-6  # of each set


class _Kernel(NamedTuple):
    width: Tensor
    coefficients: Tensor
    out_of_fold: Tensor


def kernel_seconds(n_sets: int, n_statistics: int) -> np.ndarray:
    """For each set."""
    return np.full(n_sets, _SECONDS_PER_SET + _SECONDS_PER_STATISTIC * n_statistics)


def tamed_target(objective: Objective, y: Tensor) -> Tensor:
    """What a least-squares fit regresses on, with the tails pulled in so that no outlier rules."""
    target = objective.regression_target(y).numpy().copy()
    return torch.from_numpy(Tails.default().compress(target))


def fit_kernels(
    objective: Objective, statistics: Tensor, y: Tensor, weights: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """The state of a `KernelPath`, and its out-of-fold outputs."""
    n_sets, n_statistics = statistics.shape
    target = tamed_target(objective, y)
    target = target - weights @ target / weights.sum()
    affordable = max(_MIN_ANCHORS, _MAX_ANCHOR_ENTRIES // n_statistics)
    anchors = statistics[: min(n_sets, _MAX_ANCHORS, affordable)]

    linear, intercept, linear_out_of_fold = _fit_linear(statistics.double(), target, weights)
    focus = _choose_focus(statistics, target, weights)
    kernels = [
        _fit_kernel(manhattan_by_minimum(statistics, anchors), 1.0, target, weights),
        _fit_kernel(squared_euclidean(statistics, anchors), 0.5, target, weights),
        _fit_focused_kernel(focus, statistics, min(len(anchors), _FOCUS_ANCHORS), target, weights),
    ]
    parts = torch.stack([linear_out_of_fold, *(kernel.out_of_fold for kernel in kernels)])
    blend = fit_blend(objective, parts, y, weights)

    coefficients = pad_sequence([kernel.coefficients for kernel in kernels], batch_first=True)
    # Each similarity had 1 added, so a kernel's intercept is the sum of its coefficients.
    intercepts = torch.cat([intercept[None], coefficients.sum(1)])
    state = {
        "anchors": anchors,
        "focus_columns": focus.columns,
        "focus_weights": focus.weights,
        "widths": torch.stack([kernel.width for kernel in kernels]),
        "coefficients": coefficients * blend.weights[1:, None, None],
        "linear": linear * blend.weights[0],
        "offset": blend.apply(intercepts),
    }
    return state, blend.apply(parts)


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
    return _Kernel(width, coefficients, torch.cat([out_of_fold, of_other_rows]))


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
    out_of_fold = target.new_zeros(len(_FOCUS_PENALTIES), *target.shape)
    for fold in range(min(_FOCUS_FOLDS, len(rows))):
        held_out = rows[fold::_FOCUS_FOLDS]
        seen = rows[rows % _FOCUS_FOLDS != fold]
        anchors = seen[seen < n_anchors]
        own_focus = _choose_focus(statistics[seen], target[seen], weights[seen])
        compared = statistics[torch.cat([anchors, held_out])]
        similarity, _ = _similarities(own_focus.distances(compared, statistics[anchors]), 1.0)
        gram, of_held_out = similarity.split([len(anchors), len(held_out)])
        for predictions, penalty in zip(out_of_fold, _FOCUS_PENALTIES, strict=True):
            predictions[held_out] = of_held_out @ solve(gram, anchors, penalty)

    best = int(((out_of_fold - target).square().sum(2) @ weights).argmin())
    anchors = rows[:n_anchors]
    gram, width = _similarities(focus.distances(statistics[anchors], statistics[anchors]), 1.0)
    return _Kernel(width, solve(gram, anchors, _FOCUS_PENALTIES[best]), out_of_fold[best])


def _best_ridge(
    values: Tensor, vectors: Tensor, target: Tensor, roots: Tensor, variance: float
) -> tuple[Tensor, Tensor, float]:
    """Dual coefficients, leave-one-out predictions and the penalty, from a Gram's eigenpairs."""
    values = values.clamp(min=0)
    weighted = target * roots
    projected = vectors.T @ weighted
    squares = vectors.square()

    def solve(penalty: float) -> tuple[Tensor, Tensor]:
        """The dual coefficients and the leave-one-out errors."""
        kept = values / (values + penalty)
        residuals = weighted - vectors @ (kept[:, None] * projected)
        leverage = squares @ kept
        return residuals / penalty, residuals / (1 - leverage).clamp(min=1e-12)[:, None]

    penalties = [penalty * variance for penalty in _PENALTIES]
    penalty = min(penalties, key=lambda penalty: float(solve(penalty)[1].square().sum()))
    dual, errors = solve(penalty)
    return dual, target - errors / roots, penalty
