"""The network with an output for every element."""

import torch
from torch import Tensor, nn

from sksets._attention import attend_with_pairs, full_precision
from sksets._model.batch import Inputs, PaddedChunk, SetBatch
from sksets._model.default_network import DefaultEncoder
from sksets._model.member_blocks import FullBlock, make_blocks
from sksets._model.member_layers import MemberLinear, normalised, uniform
from sksets._model.spec import NetworkSpec

_FIRST_LOCALITY = 8.0  # the nearest head starts with this bias against the farthest elements


class ElementNetwork(DefaultEncoder):
    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__(spec, rng)
        self.register_buffer("knots", torch.tensor(spec.distance_knots).float(), persistent=False)

    def make_blocks(self, rng: torch.Generator) -> nn.ModuleList:
        if not self.spec.n_coordinates:
            return make_blocks(self.spec, rng)
        return nn.ModuleList(DistanceBlock(self.spec, rng) for _ in range(self.spec.num_blocks))

    def add_head(self, rng: torch.Generator) -> None:
        spec = self.spec
        self.output = MemberLinear(
            spec.n_estimators, spec.dim_hidden, spec.n_outputs, rng, gain=0.1
        )

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, n_elements, n_outputs)."""
        parts = [
            self._encode(chunk).flatten(1, 2).index_select(1, chunk.own)
            for (chunk,) in batch.buckets
        ]
        h = torch.cat(parts, 1).to(batch.statistics.dtype)
        with full_precision(h.device):
            return self.output(batch.dropout(h, self.spec.dropout))

    def _encode(self, chunk: PaddedChunk) -> Tensor:
        if not self.spec.n_coordinates:
            return self.encode(chunk)
        numbers, codes = chunk.tables[0]
        numbers, points = numbers.tensor_split([-self.spec.n_coordinates], -1)
        h = self.embed(chunk._replace(tables=[Inputs(numbers, codes)]))
        pairs = self._pairs(points)
        for block in self.blocks:
            h = block(h, chunk.mask, pairs)
        return h

    def _pairs(self, points: Tensor) -> Tensor:
        """(B, N, N, k): how far each distance is between each two knots, and its direction."""
        knots = self.get_buffer("knots")
        with full_precision(points.device):
            offsets = points[:, None] - points[:, :, None]
            distances = offsets.norm(dim=-1, keepdim=True)
            ramps = ((distances - knots[:-1]) / knots.diff()).clamp_(0, 1)
            return torch.cat([ramps, offsets / distances.clamp(min=1e-3)], -1)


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
