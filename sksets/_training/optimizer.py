"""AdamW, with orthogonalised momentum (Muon) for the matrices between hidden states."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from sksets._model import HiddenLinear

_WARM_UP = 0.1
# Coefficients of Muon's quintic iteration, which drives every singular value towards 1.
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 3
_MOMENTUM = 0.95
_MOMENTUM_SPANS = 5  # how many times Adam's memory should fit in the schedule
_MIN_NORM = 1e-18  # of a Gram matrix. The squares of smaller entries underflow
_UPDATE_SIZE = 0.4  # of an entry, per unit of the learning rate. Adam's is about 0.2


def schedule(progress: float) -> float:
    """The share of the peak learning rate: a straight rise, then a straight fall to zero."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def adam_betas(n_steps: float) -> tuple[float, float]:
    """In a very short fit, the usual momentum would still be swinging at the end."""
    return min(max(1 - _MOMENTUM_SPANS / max(n_steps, 1), 0.5), 0.9), 0.95


def parameter_groups(module: nn.Module) -> list[dict[str, Any]]:
    hidden = [layer.weight for layer in module.modules() if isinstance(layer, HiddenLinear)]
    is_hidden = set(map(id, hidden))
    others = [parameter for parameter in module.parameters() if id(parameter) not in is_hidden]
    return [{"params": others}, *([{"params": hidden, "orthogonal": True}] if hidden else [])]


class MuonAdamW(torch.optim.Optimizer):
    """torch's own Muon takes only 2-D weights, and ours have an axis of members."""

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float):
        defaults = {"lr": lr, "weight_decay": weight_decay, "betas": adam_betas(math.inf)}
        super().__init__(params, defaults | {"orthogonal": False, "fused": True})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            active = [parameter for parameter in group["params"] if parameter.grad is not None]
            if active:
                (self._muon if group["orthogonal"] else self._adamw)(active, group)
        return loss

    def _adamw(self, parameters: list[Any], group: dict[str, Any]) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state["step"] = parameter.new_zeros(())
                state["mean"], state["square"] = (torch.zeros_like(parameter) for _ in range(2))
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [state["step"] for state in states],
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
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["mean"] = torch.zeros_like(parameter)
        means = [self.state[parameter]["mean"] for parameter in parameters]
        gradients = [parameter.grad for parameter in parameters]
        torch._foreach_lerp_(means, gradients, 1 - _MOMENTUM)
        directions = torch._foreach_lerp(gradients, means, _MOMENTUM)
        by_shape: dict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = {}
        for parameter, direction in zip(parameters, directions, strict=True):
            by_shape.setdefault(parameter.shape, []).append((parameter, direction))
        stacks = [_stacked([direction for _, direction in pairs]) for pairs in by_shape.values()]
        orthogonal = _orthogonalised(stacks, pad=not parameters[0].is_cpu)
        weights, updates = list[Tensor](), list[Tensor]()
        for pairs, stack in zip(by_shape.values(), orthogonal, strict=True):
            weights += [weight for weight, _ in pairs]
            updates += stack.chunk(len(pairs))
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, updates, alpha=-group["lr"] * _UPDATE_SIZE)


def clip_gradients(parameters: list[Tensor]) -> None:
    """`clip_grad_norm_` at a norm of 1, in as few operations on every device."""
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
        spare = [max(gram.shape[1] for gram in grams) - gram.shape[1] for gram in grams]
        grams = [
            functional.pad(g, (0, n, 0, n)) if n else g for g, n in zip(grams, spare, strict=True)
        ]
    updates = list(stacks)
    for side in {gram.shape[1] for gram in grams}:
        alike = [j for j, gram in enumerate(grams) if gram.shape[1] == side]
        roots = _inverse_roots(_stacked([grams[j] for j in alike]))
        for j, root in zip(alike, roots.split([len(grams[j]) for j in alike]), strict=True):
            x = stacks[j]
            root = root[:, : min(x.shape[1:]), : min(x.shape[1:])]
            factors = (x, root) if is_tall[j] else (root, x)
            updates[j] = torch.baddbmm(x, *factors, beta=0, alpha=max(x.shape[1:]) ** 0.5)
    return updates


def _stacked(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if parts[1:] else parts[0]


def _inverse_roots(grams: Tensor) -> Tensor:
    """About G ** -0.5, but bounded along the directions in which G is nearly zero."""
    norms = torch.linalg.vector_norm(grams, dim=(1, 2), keepdim=True).clamp(min=_MIN_NORM)
    grams, roots = grams / norms, None
    linear, cubic, quintic = _QUINTIC
    for iteration in range(_ITERATIONS):
        factor = grams.baddbmm(grams, grams, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        roots = factor * norms.rsqrt() if roots is None else factor @ roots
        if iteration < _ITERATIONS - 1:
            grams = factor @ grams @ factor
    assert roots is not None
    return roots
