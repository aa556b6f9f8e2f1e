"""The network behind ``architecture="auto"``: all its members in one batched pass."""

import torch
from torch import Tensor, nn

from sksets.nn._batch import Chunk, SetBatch
from sksets.nn._member_blocks import FullBlock, InducedBlock, Pool
from sksets.nn._member_layers import FeedForward, HiddenLinear, MemberEmbedding, MemberLinear
from sksets.nn._network import PoolingNetwork
from sksets.nn._precision import full_precision
from sksets.nn._spec import NetworkSpec

# Sums grow linearly up to this many typical sizes and by logarithm beyond, so that one huge set
# cannot swamp a batch.
_LINEAR_SIZES = 8.0
# Statistics identify a training set, so without dropout the network memorises them.
_STATISTICS_DROPOUT = 0.5


class DefaultNetwork(PoolingNetwork):
    def __init__(self, spec: NetworkSpec, n_outputs: int, rng: torch.Generator):
        super().__init__()
        members, dim = spec.n_estimators, spec.dim_hidden
        self.spec = spec

        def embeddings(n_levels: list[int]) -> nn.ModuleList:
            return nn.ModuleList(MemberEmbedding(members, n, 2 * dim, rng) for n in n_levels)

        self.numbers = MemberLinear(members, spec.n_numbers, dim, rng, gain=2.0)
        self.categories = embeddings(spec.n_levels)
        self.set_numbers = (
            MemberLinear(members, spec.n_set_numbers, 2 * dim, rng) if spec.n_set_numbers else None
        )
        self.set_categories = embeddings(spec.n_set_levels)
        self.feed_forward = FeedForward(members, dim, spec.ln, rng)
        block = InducedBlock if spec.block == "isab" else FullBlock
        self.blocks = nn.ModuleList(block(spec, rng) for _ in range(spec.num_blocks))
        self.pool = Pool(spec, rng)
        self.mix = HiddenLinear(members, (spec.num_seeds + 3) * dim + 1, dim, rng)
        self.statistics = MemberLinear(members, spec.n_statistics, dim, rng)
        self.head = FeedForward(members, dim, spec.ln, rng)
        self.output = MemberLinear(members, dim, n_outputs, rng, gain=0.1)

    def embed(self, chunk: Chunk) -> Tensor:
        """Categories and set-level features each scale and shift an element's numbers."""
        terms = [table(chunk.codes[..., j]) for j, table in enumerate(self.categories)]
        terms += [t(chunk.set_codes[:, j, None]) for j, t in enumerate(self.set_categories)]
        # Half precision would round the inputs themselves.
        with full_precision(chunk.numbers.device):
            h = self.numbers(chunk.numbers[None])
            if self.set_numbers is not None:
                terms.append(self.set_numbers(chunk.set_numbers[None, :, None]))
            if terms:
                scale, shift = (sum(terms[1:], terms[0]) * len(terms) ** -0.5).chunk(2, -1)
                h = torch.addcmul(h + shift, h, scale)
        return self.feed_forward(h)

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, B, n_outputs)."""
        spec = self.spec
        pooled = self.pool_batch(batch)
        with full_precision(pooled.device):
            relative = batch.sizes[:, None] / spec.typical_size
            relative = relative.clamp(max=_LINEAR_SIZES) + (relative - _LINEAR_SIZES).relu().log1p()
            sums = pooled[..., -spec.dim_hidden :] * relative
            log_sizes = ((batch.sizes[:, None] + 1) / (spec.typical_size + 1)).log()
            pooled = torch.cat([pooled, sums, log_sizes.expand(len(pooled), -1, -1)], -1)
            statistics = batch.statistics.expand(len(pooled), -1, -1)
            h = self.mix(batch.dropout(pooled, spec.dropout))
            h = h + self.statistics(batch.dropout(statistics, _STATISTICS_DROPOUT))
            return self.output(self.head(h))
