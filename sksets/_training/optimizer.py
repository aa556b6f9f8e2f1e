"""AdamW, with orthogonalised momentum (Muon) for the matrices between hidden states."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from sksets._model import HiddenLinear
from sksets._runtime import has_fast_bfloat16

_WARM_UP = 0.1
# Coefficients of Muon's quintic iteration, which drives every singular value towards 1.
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MOMENTUM = 0.95
_ADAM_UPDATE_SIZE = 0.2  # lets both rules share one learning rate


def schedule(progress: float) -> float:
    """The share of the peak learning rate: a straight rise, then a straight fall to zero."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def parameter_groups(module: nn.Module) -> list[dict[str, Any]]:
    hidden = [layer.weight for layer in module.modules() if isinstance(layer, HiddenLinear)]
    is_hidden = set(map(id, hidden))
    others = [parameter for parameter in module.parameters() if id(parameter) not in is_hidden]
    return [{"params": others}, *([{"params": hidden, "orthogonal": True}] if hidden else [])]


class MuonAdamW(torch.optim.Optimizer):
    """torch's own Muon takes only 2-D weights, and ours have an axis of members."""

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float):
        defaults = {"lr": lr, "weight_decay": weight_decay, "betas": (0.9, 0.95)}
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
        by_shape: dict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = {}
        for parameter in parameters:
            state = self.state[parameter]
            if not state:
                state["mean"] = torch.zeros_like(parameter)
            direction = parameter.grad.lerp(
                state["mean"].lerp_(parameter.grad, 1 - _MOMENTUM), _MOMENTUM
            )
            # Lying every matrix on its long side lets more of them share one batched product.
            tall = parameter.shape[1] > parameter.shape[2]
            pair = (parameter.mT, direction.mT) if tall else (parameter, direction)
            by_shape.setdefault(pair[0].shape, []).append(pair)
        for shape, pairs in by_shape.items():
            updates = _orthogonalised(torch.cat([direction for _, direction in pairs]))
            step = group["lr"] * _ADAM_UPDATE_SIZE * shape[2] ** 0.5
            for (weight, _), update in zip(pairs, updates.split(shape[0]), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=step)


def _orthogonalised(matrices: Tensor) -> Tensor:
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if has_fast_bfloat16(x.device):
        x = x.bfloat16()
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.float()
