"""A linear model under any objective, at each of several ridge penalties."""

from functools import partial

import torch
from torch import Tensor

from sksets._model import Objective

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # on the mean loss, in units of its curvature
INTERCEPT = 3.0  # a constant feature this large is hardly penalised
_ITERATIONS = 6  # of L-BFGS, from the solution of the penalty before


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
