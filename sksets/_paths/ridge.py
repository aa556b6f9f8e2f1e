"""Linear models under any objective, with a ridge penalty that held-out folds choose."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from sksets._encoding import Tails
from sksets._model import Objective
from sksets._paths.base import PathData

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # on the mean loss, in units of its curvature
INTERCEPT = 3.0  # a constant feature this large is hardly penalised
_ITERATIONS = 6  # of L-BFGS, from the solution of the penalty before


def tamed_target(objective: Objective, y: Tensor) -> Tensor:
    """What a least-squares fit regresses on, with the tails pulled in so that no outlier rules."""
    target = objective.regression_target(y).numpy().copy()
    return torch.from_numpy(Tails().compress(target))


def fit_by_folds(
    data: PathData, features: Iterable[tuple[list[Tensor], Tensor]]
) -> tuple[list[Tensor], Tensor, Tensor]:
    """One regression without each fold. Each table of features comes with its folds' masks.

    It gives the mean of the regressions, as slopes for each table and an intercept, and the
    out-of-fold outputs. All are at one penalty, which the folds choose.
    """
    y, weights, totals = data.y, data.recency_weights, []
    outputs = weights.new_zeros(len(PENALTIES), len(data), data.objective.n_outputs)
    for masks, own in features:
        design, solutions = torch.nn.functional.pad(own, (0, 1), value=INTERCEPT), []
        for held_out in masks:
            seen = ~held_out
            solutions.append(
                solve_at_every_penalty(data.objective, design[seen], y[seen], weights[seen])
            )
            outputs[:, held_out] = (design[held_out] @ solutions[-1]).double()
        totals.append(torch.stack(solutions).sum(0) / len(data.fold_masks))
    mix = _choose_penalty(data, outputs)
    totals = [torch.tensordot(mix.float(), own, 1) for own in totals]
    intercept = INTERCEPT * torch.stack([own[-1] for own in totals]).double().sum(0)
    return [own[:-1] for own in totals], intercept, torch.tensordot(mix, outputs, 1)


def _choose_penalty(data: PathData, outputs: Tensor) -> Tensor:
    """A weight for each penalty's solution. The mean of two stands for a penalty between theirs."""
    places = torch.arange(2 * len(PENALTIES) - 1, dtype=torch.float64) / 2
    mixes = (1 - (places[:, None] - places[::2]).abs()).relu()
    losses = (data.objective.losses(torch.tensordot(mix, outputs, 1), data.y) for mix in mixes)
    return mixes[torch.stack([own @ data.recency_weights for own in losses]).argmin()]


def solve_at_every_penalty(
    objective: Objective, features: Tensor, y: Tensor, weights: Tensor
) -> Tensor:
    """(n_penalties, n_features, n_outputs): the weights that minimise the penalised objective."""
    shares = (weights / weights.sum()).float()
    by_feature = features.T.contiguous()
    values, vectors = torch.linalg.eigh((by_feature * shares) @ features)

    def cost(point: Tensor, stretch: Tensor, penalty: float) -> Tensor:
        # By hand, as these thin products are many times as fast in this layout as in autograd's.
        rotated = point.detach() / stretch
        outputs = ((vectors @ rotated).T @ by_feature).T.requires_grad_()
        loss = objective.losses(outputs, y) @ shares / objective.curvature()
        (of_outputs,) = torch.autograd.grad(loss, outputs)
        of_weights = (of_outputs.T.contiguous() @ features).T
        point.grad = ((vectors.T @ of_weights + penalty * rotated) / stretch).contiguous()
        return loss.detach() + penalty / 2 * rotated.square().sum()

    rotated = features.new_zeros(features.shape[1], objective.n_outputs)
    solutions = []
    for penalty in PENALTIES:
        # In these coordinates the problem is nearly round, so a few steps solve it.
        stretch = (values.clamp(min=0) + penalty).sqrt()[:, None]
        point = (stretch * rotated).requires_grad_()
        optimizer = torch.optim.LBFGS([point], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")
        optimizer.step(partial(cost, point, stretch, penalty))
        rotated = point.detach() / stretch
        solutions.append(vectors @ rotated)
    return torch.stack(solutions)
