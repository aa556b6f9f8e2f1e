"""AdamW, with orthogonalised momentum (Muon) for the matrices between hidden states."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from sksets._attention import joined
from sksets._model import EagerOptimizer, HiddenLinear

# Coefficients of Muon's quintic iteration, which drives every singular value towards 1.
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 3  # of that iteration. Each takes several operations in every step
_MOMENTUM = 0.95  # of Muon
_MOMENTUM_SPANS = 5  # how many times Adam's memory should fit in the schedule
_MIN_NORM = 1e-18  # of a Gram matrix. The squares of smaller entries underflow
_UPDATE_SIZE = 0.4  # of an entry, per unit of the learning rate. Adam's is about 0.2


def adam_betas(n_steps: float) -> tuple[float, float]:
    """In a very short fit, the usual momentum would still be swinging at the end."""
    return min(max(1 - _MOMENTUM_SPANS / max(n_steps, 1), 0.5), 0.9), 0.95


def parameter_groups(module: nn.Module) -> list[dict[str, Any]]:
    hidden = [layer.weight for layer in module.modules() if isinstance(layer, HiddenLinear)]
    is_hidden = set(map(id, hidden))
    others = [parameter for parameter in module.parameters() if id(parameter) not in is_hidden]
    return [{"params": others}, {"params": hidden, "orthogonal": True}]


class MuonAdamW(EagerOptimizer):
    """torch's own Muon takes only 2-D weights, and ours have an axis of members.

    Muon moves a matrix along its momentum, with all singular values made about equal. So weak
    directions are learned as fast as strong ones, which short fits need.
    """

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float):
        defaults = {"lr": lr, "weight_decay": weight_decay, "betas": adam_betas(math.inf)}
        super().__init__(params, defaults | {"orthogonal": False, "fused": True})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            active = [parameter for parameter in group["params"] if parameter.grad is not None]
            if active and group["orthogonal"]:
                self._muon(active, group)
            elif active:
                self._adamw(active, group)

    def _kept(self, parameters: list[Tensor], name: str) -> list[Tensor]:
        """One tensor of each parameter's state. It starts at zero."""
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if name not in state:
                state[name] = parameter.new_zeros(() if name == "step" else parameter.shape)
        return [state[name] for state in states]

    def _adamw(self, parameters: list[Any], group: dict[str, Any]) -> None:
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            self._kept(parameters, "mean"),
            self._kept(parameters, "square"),
            [],
            self._kept(parameters, "step"),
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )

    def _muon(self, parameters: list[Any], group: dict[str, Any]) -> None:
        means = self._kept(parameters, "mean")
        gradients = [parameter.grad for parameter in parameters]
        torch._foreach_lerp_(means, gradients, 1 - _MOMENTUM)
        directions = torch._foreach_lerp(gradients, means, _MOMENTUM)
        # Matrices of one shape are orthogonalised together, in fewer operations.
        by_shape: dict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = {}
        for parameter, direction in zip(parameters, directions, strict=True):
            by_shape.setdefault(parameter.shape, []).append((parameter, direction))
        stacks = [joined([direction for _, direction in pairs], 0) for pairs in by_shape.values()]
        orthogonal = _orthogonalised(stacks, pad=not parameters[0].is_cpu)
        weights, updates = list[Tensor](), list[Tensor]()
        for pairs, stack in zip(by_shape.values(), orthogonal, strict=True):
            weights += [weight for weight, _ in pairs]
            updates += stack.chunk(len(pairs))
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, updates, alpha=-group["lr"] * _UPDATE_SIZE)


def clear_gradients_in_place(parameters: list[Tensor]) -> None:
    """Zero the gradients, in memory that was allocated outside any CUDA graph.

    One that a backward pass created would lie in the graph's memory, which the next pass reuses.
    """
    for parameter in parameters:
        if not parameter.requires_grad:  # a callback froze it, so it must not even decay
            parameter.grad = None
        elif parameter.grad is None:
            parameter.grad = torch.empty_like(parameter)
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    if gradients:
        torch._foreach_zero_(gradients)


def clip_gradients(parameters: list[Tensor]) -> None:
    """`clip_grad_norm_` at a norm of 1, in fewer operations: a GPU pays for each one."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    if gradients:
        norm = torch.stack(torch._foreach_norm(gradients)).norm()
        torch._foreach_div_(gradients, norm.clamp(min=1))


def _orthogonalised(stacks: list[Tensor], pad: bool) -> list[Tensor]:
    """Stacks of matrices with their singular values evened out, and entries of about unit size.

    The iteration runs on the Gram matrices of the short sides, so that stacks of different shapes
    share its products. With `pad`, they all do: more arithmetic in fewer operations, for a GPU.
    """
    is_tall = [stack.shape[1] > stack.shape[2] for stack in stacks]
    grams = [x.mT @ x if tall else x @ x.mT for x, tall in zip(stacks, is_tall, strict=True)]
    if pad:
        largest = max(gram.shape[1] for gram in grams)
        grams = [_padded(gram, largest) for gram in grams]
    updates = list(stacks)
    for side in {gram.shape[1] for gram in grams}:
        alike = [j for j, gram in enumerate(grams) if gram.shape[1] == side]
        roots = _inverse_roots(joined([grams[j] for j in alike], 0))
        for j, root in zip(alike, roots.split([len(grams[j]) for j in alike]), strict=True):
            x = stacks[j]
            short, long = sorted(x.shape[1:])
            root = root[:, :short, :short]
            factors = (x, root) if is_tall[j] else (root, x)
            updates[j] = torch.baddbmm(x, *factors, beta=0, alpha=long**0.5)
    return updates


def _padded(grams: Tensor, side: int) -> Tensor:
    spare = side - grams.shape[1]
    return functional.pad(grams, (0, spare, 0, spare)) if spare else grams


def _inverse_roots(grams: Tensor) -> Tensor:
    """About G ** -0.5, but bounded along the directions in which G is nearly zero."""
    norms = torch.linalg.vector_norm(grams, dim=(1, 2), keepdim=True).clamp(min=_MIN_NORM)
    grams = grams / norms
    roots: Any = None
    linear, cubic, quintic = _QUINTIC
    for iteration in range(_ITERATIONS):
        factor = grams.baddbmm(grams, grams, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        roots = factor * norms.rsqrt() if roots is None else factor @ roots
        if iteration < _ITERATIONS - 1:
            grams = factor @ grams @ factor
    return roots
