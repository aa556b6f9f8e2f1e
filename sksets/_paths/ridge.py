"""Linear models under any objective, with a ridge penalty that held-out folds choose."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from sksets._encoding import Tails
from sksets._model import LBFGS, Objective
from sksets._paths.base import PathData
from sksets._paths.blending import likelihood_gain

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # on the mean loss, in units of its curvature
_PRICE = 1.0  # in log-likelihood, of each step down those. A few groups gain that much by luck
INTERCEPT = 3.0  # a constant feature this large is hardly penalised
_ITERATIONS = 6  # of L-BFGS at most, from the solution of the penalty before
_CHUNK = 2048  # sets, whose features stay in the cache
_TOLERANCE = 1e-5  # a step that lowers the loss by less is the last
_SAMPLED_SETS = 6000  # that show how the features vary together, which only guides the steps


def tamed_target(objective: Objective, y: Tensor) -> Tensor:
    """What a least-squares fit regresses on, with the tails pulled in so that no outlier rules."""
    target = objective.regression_target(y).numpy().copy()
    return torch.from_numpy(Tails().compress(target))


def design_of(features: Callable[[Tensor], Tensor], statistics: Tensor) -> Tensor:
    """The features of the sets and then the intercept's, made a few sets at a time."""
    design = statistics.new_empty(len(statistics), features(statistics[:1]).shape[1] + 1)
    design[:, -1] = INTERCEPT
    for rows, own in zip(design.split(_CHUNK), statistics.split(_CHUNK), strict=True):
        rows[:, :-1] = features(own)
    return design


def fit_by_folds(
    data: PathData, designs: Iterable[tuple[list[Tensor], Tensor]]
) -> tuple[list[Tensor], Tensor, Tensor]:
    """One regression without each fold. Each design comes with its folds' masks.

    It gives the mean of the regressions, as slopes for each design and an intercept, and the
    out-of-fold outputs. All are at one penalty, which the folds choose.
    """
    y, weights, totals = data.y, data.recency_weights, []
    outputs = weights.new_zeros(len(PENALTIES), len(data), data.objective.n_outputs)
    for masks, design in designs:
        by_fold = weights * ~torch.stack(masks)
        solutions, fitted = solve_at_every_penalty(data.objective, design, y, by_fold)
        for fold, held_out in enumerate(masks):
            outputs[:, held_out] = fitted[:, fold, held_out].double()
        totals.append(solutions.sum(1) / len(data.fold_masks))
        del design  # before the next is made
    mix = _choose_penalty(data, outputs)
    totals = [torch.tensordot(mix.float(), own, 1) for own in totals]
    intercept = INTERCEPT * torch.stack([own[-1] for own in totals]).double().sum(0)
    return [own[:-1] for own in totals], intercept, torch.tensordot(mix, outputs, 1)


def _choose_penalty(data: PathData, outputs: Tensor) -> Tensor:
    """A weight for each penalty's solution. The mean of two stands for a penalty between theirs."""
    places = torch.arange(2 * len(PENALTIES) - 1, dtype=torch.float64) / 2
    mixes = (1 - (places[:, None] - places[::2]).abs()).relu()
    known = data.y, data.recency_weights, data.groups
    gains = [
        likelihood_gain(data.objective, outputs[0], torch.tensordot(mix, outputs, 1), *known)
        for mix in mixes
    ]
    return mixes[(torch.tensor(gains) - _PRICE * places).argmax()]


def solve_at_every_penalty(
    objective: Objective, features: Tensor, y: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The slopes that minimise the penalised objective, and their outputs for all the sets.

    Each row of the (n_fits, n_sets) weights is a fit. They are solved together, as reading the
    features takes most of the time. The results start with the axes (n_penalties, n_fits).
    """
    shares = (weights / weights.sum(1, keepdim=True)).float()
    sample = features[:: math.ceil(len(features) / _SAMPLED_SETS)]
    values, vectors = torch.linalg.eigh(sample.T @ sample / len(sample))

    def outputs_of(rotated: Tensor) -> Tensor:
        """From (..., n_outputs, n_features) slopes along the vectors."""
        return (rotated @ vectors.T @ features.T).mT

    def cost(point: Tensor, stretch: Tensor, penalty: float) -> Tensor:
        # By hand, as these thin products are many times as fast in this layout as in autograd's.
        rotated = point.detach() / stretch
        outputs = outputs_of(rotated).requires_grad_()
        loss = (objective.losses(outputs, y) * shares).sum() / objective.curvature()
        (of_outputs,) = torch.autograd.grad(loss, outputs)
        of_slopes = of_outputs.mT.contiguous() @ features
        point.grad = (of_slopes @ vectors + penalty * rotated) / stretch
        return loss.detach() + penalty / 2 * rotated.square().sum()

    rotated = features.new_zeros(len(weights), objective.n_outputs, features.shape[1])
    solutions = []
    for penalty in PENALTIES:
        # In these coordinates the problem is nearly round, so a few steps solve it.
        stretch = (values.clamp(min=0) + penalty).sqrt()
        point = (stretch * rotated).requires_grad_()
        optimizer = LBFGS(
            [point],
            max_iter=_ITERATIONS,
            tolerance_change=_TOLERANCE,
            line_search_fn="strong_wolfe",
        )
        optimizer.step(partial(cost, point, stretch, penalty))
        rotated = point.detach() / stretch
        solutions.append(rotated)
    stacked = torch.stack(solutions)
    return (stacked @ vectors.T).mT, outputs_of(stacked)
