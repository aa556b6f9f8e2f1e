"""Pre-norm attention blocks for the default network, on (M, B, N, D) tensors."""

import torch
from torch import Tensor, nn

from sksets._attention import (
    Attended,
    attend_for_export,
    attend_quickly,
    attend_with_pairs,
    inducing_weights,
    read_elements,
)
from sksets._model.batch import PaddedChunk
from sksets._model.member_layers import FeedForward, HiddenLinear, MemberLinear, normalised, uniform
from sksets._model.spec import NetworkSpec

_FIRST_LOCALITY = 8.0  # the nearest head starts with this bias against the farthest elements


def make_blocks(spec: NetworkSpec, rng: torch.Generator) -> nn.ModuleList:
    full = DistanceBlock if spec.n_coordinates else FullBlock
    block = InducedBlock if spec.block == "isab" else full
    return nn.ModuleList(block(spec, rng) for _ in range(spec.num_blocks))


class FullBlock(nn.Module):
    """Every element attends over its whole set."""

    is_exported = False  # then it takes no shortcut by a size, as one graph serves all sizes

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__()
        members, dim = spec.n_estimators, spec.dim_hidden
        self.num_heads, self.ln = spec.num_heads, spec.ln
        self.project = HiddenLinear(members, dim, 3 * dim, rng)
        self.output = HiddenLinear(members, dim, dim, rng)
        self.feed_forward = FeedForward(members, dim, spec.ln, rng)

    def forward(self, h: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = self.project(normalised(h, self.ln)).flatten(0, 1).chunk(3, -1)
        mask = None if mask is None else mask.repeat(len(h), 1)
        scale = (h.shape[-1] / self.num_heads) ** -0.5
        attend = attend_for_export if self.is_exported else attend_quickly
        attended = attend(q, k * scale, v, mask, self.num_heads)
        return self.feed_forward(h + self.output(attended.reshape(h.shape)))


class DistanceBlock(FullBlock):
    """Each head's attention has a bias by distance and direction, and reads those of its keys."""

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__(spec, rng)
        members, heads, n_ramps = spec.n_estimators, spec.num_heads, len(spec.distance_knots) - 1
        width = n_ramps + spec.n_coordinates
        self.bias = uniform((members, heads, width), 0.01, rng)
        self.bias_scale = n_ramps**0.5  # the optimizer's steps are small, and a useful bias is not
        localities = torch.linspace(_FIRST_LOCALITY, 0, heads)[:, None]
        with torch.no_grad():
            self.bias[..., :n_ramps] -= localities / n_ramps**1.5
        self.from_pairs = MemberLinear(members, heads * width, spec.dim_hidden, rng)

    def forward(self, h: Tensor, mask: Tensor | None, pairs: Tensor) -> Tensor:  # type: ignore[override]
        q, k, v = self.project(normalised(h, self.ln)).chunk(3, -1)
        attended, of_pairs = attend_with_pairs(q, k, v, mask, pairs, self.bias_scale * self.bias)
        return self.feed_forward(h + self.output(attended) + self.from_pairs(of_pairs))


class LearnedQueries(nn.Module):
    """Attention from learned queries that projects no element.

    A query times a key projection is just another learned vector, and values can be projected
    after they are averaged.
    """

    def __init__(self, spec: NetworkSpec, count: int, rng: torch.Generator):
        super().__init__()
        members, dim, heads = spec.n_estimators, spec.dim_hidden, spec.num_heads
        self.queries = uniform((members, 1, heads * count, dim), (3 / dim) ** 0.5, rng)
        self.values = uniform((members, heads, dim, dim // heads), (3 / dim) ** 0.5, rng)

    def scores(self, x: Tensor) -> Tensor:
        return self.queries @ x.mT  # (M, B, heads * count, N)

    def read(self, x: Tensor, mask: Tensor | None, partial: bool) -> Attended:
        return read_elements(self.scores(x), x, mask, partial)

    def project(self, averages: Tensor) -> Tensor:
        by_head = averages.unflatten(2, (self.values.shape[1], -1))
        return torch.einsum("mbhid,mhde->mbihe", by_head, self.values).flatten(-2)


class InducedBlock(nn.Module):
    """Elements interact through a few inducing points."""

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__()
        members, dim = spec.n_estimators, spec.dim_hidden
        self.num_heads, self.ln = spec.num_heads, spec.ln
        self.reader = LearnedQueries(spec, spec.num_inds, rng)
        self.points = uniform((members, 1, spec.num_inds, dim), 1.0, rng)
        self.point_feed_forward = FeedForward(members, dim, spec.ln, rng)
        self.keys_and_values = HiddenLinear(members, dim, 2 * dim, rng)
        self.query = uniform((members, dim, spec.num_heads, dim // spec.num_heads), dim**-0.5, rng)
        self.output = uniform((members, spec.num_heads, dim // spec.num_heads, dim), dim**-0.5, rng)
        self.feed_forward = FeedForward(members, dim, spec.ln, rng)

    def forward(self, h: Tensor, mask: Tensor | None) -> Tensor:
        x = normalised(h, self.ln)
        return self._write(h, x, self.summarise(self.reader.read(x, mask, False).values))

    def read(self, h: Tensor, chunk: PaddedChunk) -> Attended:
        return self.reader.read(normalised(h, self.ln), chunk.mask, partial=True)

    def summarise(self, averages: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values, with the elements' query and output maps folded into them."""
        points = self.point_feed_forward(self.points + self.reader.project(averages))
        projected = self.keys_and_values(normalised(points, self.ln))
        keys, values = projected.unflatten(-1, (2, self.num_heads, -1)).unbind(-3)
        keys = torch.einsum("mbihe,mdhe->mbhid", keys, self.query * keys.shape[-1] ** -0.5)
        values = torch.einsum("mbihe,mhed->mbhid", values, self.output)
        return keys.flatten(2, 3), values.flatten(2, 3)

    def write(self, h: Tensor, summary: tuple[Tensor, Tensor]) -> Tensor:
        return self._write(h, normalised(h, self.ln), summary)

    def _write(self, h: Tensor, x: Tensor, summary: tuple[Tensor, Tensor]) -> Tensor:
        keys, values = summary
        return self.feed_forward(h + inducing_weights(keys @ x.mT, self.num_heads).mT @ values)
