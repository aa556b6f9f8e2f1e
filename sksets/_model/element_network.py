"""The network with an output for every element."""

import torch
from torch import Tensor

from sksets._attention import full_precision
from sksets._model.batch import Inputs, PaddedChunk, SetBatch
from sksets._model.default_network import DefaultEncoder
from sksets._model.member_layers import MemberLinear
from sksets._model.spec import NetworkSpec


class ElementNetwork(DefaultEncoder):
    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__(spec, rng)
        self.register_buffer("knots", torch.tensor(spec.distance_knots).float(), persistent=False)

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
        n_axes = self.spec.n_coordinates
        numbers, points, remainders = numbers.tensor_split([-2 * n_axes, -n_axes], -1)
        h = self.embed(chunk._replace(tables=[Inputs(numbers, codes)]))
        pairs = self._pairs(points, remainders)
        for block in self.blocks:
            h = block(h, chunk.mask, pairs)
        return h

    def _pairs(self, points: Tensor, remainders: Tensor) -> Tensor:
        """(B, N, N, k): how far each distance is between each two knots, and its direction."""
        knots = self.get_buffer("knots")
        with full_precision(points.device):
            # Far from the set's middle, single precision has lost the near distances to rounding.
            offsets = points[:, None] - points[:, :, None]
            offsets += remainders[:, None] - remainders[:, :, None]
            distances = offsets.norm(dim=-1, keepdim=True)
            ramps = ((distances - knots[:-1]) / knots.diff()).clamp_(0, 1)
            return torch.cat([ramps, offsets / distances.clamp(min=1e-3)], -1)
