"""Layers with one set of weights per ensemble member, on tensors whose first axis is the member."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class MemberLinear(nn.Module):
    """An affine map per member. An input with one member is shared by all."""

    def __init__(
        self, members: int, dim_in: int, dim_out: int, rng: torch.Generator, gain: float = 1.0
    ):
        super().__init__()
        bound = gain / max(dim_in, 1) ** 0.5
        self.weight = uniform((members, dim_in, dim_out), bound, rng)
        self.bias = uniform((members, 1, dim_out), bound, rng)

    def forward(self, x: Tensor) -> Tensor:
        members = len(self.weight)
        rows = x.flatten(1, -2).expand(members, -1, -1)
        outputs = torch.baddbmm(self.bias, rows, self.weight)
        return outputs if x.ndim == 3 else outputs.unflatten(1, x.shape[1:-1])


class HiddenLinear(MemberLinear):
    """A map between hidden states. The optimizer gives these orthogonal updates."""


class FeedForward(nn.Module):
    """A pre-norm residual MLP."""

    def __init__(self, members: int, dim: int, ln: bool, rng: torch.Generator):
        super().__init__()
        self.ln = ln
        self.up = HiddenLinear(members, dim, 2 * dim, rng)
        self.down = HiddenLinear(members, 2 * dim, dim, rng)

    def forward(self, h: Tensor) -> Tensor:
        rows = normalised(h, self.ln).flatten(1, -2)
        return h + self.down(self.up(rows).relu_()).view(h.shape)


def normalised(h: Tensor, ln: bool) -> Tensor:
    # A learned scale and shift would add nothing: an affine map always follows.
    return functional.layer_norm(h, h.shape[-1:]) if ln else h


def uniform(shape: tuple[int, ...], bound: float, rng: torch.Generator) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=rng))
