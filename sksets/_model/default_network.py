"""The network behind ``architecture="auto"``: all its members in one batched pass."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from sksets._attention import full_precision
from sksets._model.batch import Chunk, Inputs, SetBatch
from sksets._model.embeddings import CategoryEmbeddings
from sksets._model.member_blocks import FullBlock, InducedBlock, Pool
from sksets._model.member_layers import FeedForward, HiddenLinear, MemberLinear
from sksets._model.network import PoolingNetwork, side_by_side
from sksets._model.spec import NetworkSpec

# Statistics identify a training set, so without dropout the network memorises them.
_STATISTICS_DROPOUT = 0.5


class DefaultNetwork(PoolingNetwork):
    def __init__(self, spec: NetworkSpec, n_outputs: int, rng: torch.Generator):
        super().__init__()
        members, dim = spec.n_estimators, spec.dim_hidden
        self.spec = spec

        def embeddings(n_levels: list[int]) -> CategoryEmbeddings:
            return CategoryEmbeddings(spec, n_levels, 2 * dim, rng)

        self.numbers = MemberLinear(members, spec.tables[0].n_numbers, dim, rng, gain=2.0)
        self.categories = embeddings(spec.tables[0].n_levels)
        self.set_numbers = (
            MemberLinear(members, spec.features.n_numbers, 2 * dim, rng)
            if spec.features.n_numbers
            else None
        )
        self.set_categories = embeddings(spec.features.n_levels)
        self.feed_forward = FeedForward(members, dim, spec.ln, rng)
        block = InducedBlock if spec.block == "isab" else FullBlock
        self.blocks = nn.ModuleList(block(spec, rng) for _ in range(spec.num_blocks))
        self.pool = Pool(spec, rng)
        self.mix = HiddenLinear(members, (spec.num_seeds + 3) * dim + 1, dim, rng)
        self.statistics = MemberLinear(members, spec.n_statistics, dim, rng)
        unscaled = spec.constants.unscaled_statistics
        self.statistics_scale = (
            (unscaled / max(unscaled, spec.n_statistics)) ** 0.5 if unscaled else 1
        )
        self.head = FeedForward(members, dim, spec.ln, rng)
        self.output = MemberLinear(members, dim, n_outputs, rng, gain=0.1)
        # The layers of the first table, above, have the names that stored models know them by.
        self.other_numbers = nn.ModuleList(
            MemberLinear(members, shape.n_numbers, dim, rng, gain=2.0) for shape in spec.tables[1:]
        )
        self.other_categories = nn.ModuleList(embeddings(s.n_levels) for s in spec.tables[1:])

    def embed(self, chunk: Chunk) -> Tensor:
        """Categories and set-level features each scale and shift an element's numbers."""
        layers: Any = zip(
            [self.numbers, *self.other_numbers],
            [self.categories, *self.other_categories],
            strict=True,
        )
        parts = [
            self._embed_table(rows, chunk.features, *own)
            for rows, own in zip(chunk.tables, layers, strict=True)
        ]
        return self.feed_forward(side_by_side(parts))

    def _embed_table(
        self, rows: Inputs, features: Inputs, numbers: MemberLinear, categories: CategoryEmbeddings
    ) -> Tensor:
        terms = [categories(rows.codes)] if categories else []
        terms += [self.set_categories(features.codes[:, None])] if self.set_categories else []
        n_terms = categories.n_columns + self.set_categories.n_columns
        # Half precision would round the inputs themselves.
        with full_precision(rows.numbers.device):
            h = numbers(rows.numbers[None])
            if self.set_numbers is not None:
                terms.append(self.set_numbers(features.numbers[None, :, None]))
                n_terms += 1
            if terms:
                scale, shift = sum(terms[1:], terms[0]).chunk(2, -1)
                h = h.add(shift + h * scale, alpha=n_terms**-0.5)
        return h

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, B, n_outputs)."""
        spec, linear = self.spec, self.spec.constants.linear_sizes
        pooled = self.pool_batch(batch)
        with full_precision(pooled.device):
            relative = batch.sizes[:, None] / spec.typical_size
            within = relative.clamp(max=linear)
            sums = pooled[..., -spec.dim_hidden :] * (within + (relative - within).log1p())
            log_sizes = batch.sizes[:, None].log1p() - math.log1p(spec.typical_size)
            pooled = torch.cat([pooled, sums, log_sizes.expand(len(pooled), -1, -1)], -1)
            statistics = (batch.statistics * self.statistics_scale).expand(len(pooled), -1, -1)
            h = self.mix(batch.dropout(pooled, spec.dropout))
            h = h + self.statistics(batch.dropout(statistics, _STATISTICS_DROPOUT))
            return self.output(self.head(h))
