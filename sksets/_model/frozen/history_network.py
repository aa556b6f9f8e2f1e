"""The network of histories in formats 2 to 4: narrow attention across the latest rows."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sksets._attention import Attended, full_precision
from sksets._model.batch import Inputs, PaddedChunk, SetBatch
from sksets._model.column_dropout import with_hidden_columns
from sksets._model.element_encoder import ElementEncoder, side_by_side
from sksets._model.embeddings import CategoryEmbeddings
from sksets._model.member_blocks import AttentionPool, make_blocks
from sksets._model.member_layers import FeedForward, HiddenLinear, MemberLinear, normalised
from sksets._model.pooling import PoolingNetwork
from sksets._model.spec import InputShape, NetworkSpec


class HistoryEncoder(ElementEncoder):
    """Rows get narrow vectors, which the set's context shifts. The context also gets a wide one."""

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__()
        assert spec.row_width is not None
        narrow = spec.row_width
        self.spec = spec
        self.row_spec = replace(spec, dim_hidden=narrow)
        self.tables = nn.ModuleList(_Input(spec, shape, narrow, rng, 2.0) for shape in spec.tables)
        self.context = _Input(spec, spec.features, spec.dim_hidden, rng)
        self.shift = _Input(spec, spec.features, narrow, rng)
        self.feed_forward = FeedForward(spec.n_estimators, narrow, spec.ln, rng)
        self.blocks = make_blocks(self.row_spec, rng)
        self.add_head(rng)

    def embed(self, chunk: PaddedChunk) -> Tensor:
        with full_precision(chunk.features.numbers.device):
            rows = [layer(table) for layer, table in zip(self.tables, chunk.tables, strict=True)]
            h = side_by_side(rows) + self.shift(chunk.features)[:, :, None]
        return self.feed_forward(h)


class HistoryNetwork(HistoryEncoder, PoolingNetwork):
    """Its head adds the pooled rows to the context."""

    def add_head(self, rng: torch.Generator) -> None:
        spec = self.spec
        members, wide = spec.n_estimators, spec.dim_hidden
        self.pool = _TablePool(self.row_spec, rng)
        pooled_width = (spec.num_seeds + len(spec.tables)) * self.row_spec.dim_hidden
        self.mix = HiddenLinear(members, pooled_width, wide, rng)
        self.head = FeedForward(members, wide, spec.ln, rng)
        self.output = MemberLinear(members, wide, spec.output_width, rng, gain=0.1)

    def read_pool(self, h: Tensor, chunk: PaddedChunk, partial: bool) -> "_Pooled":
        return self.pool.read(h, chunk, partial)

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, B, output_width)."""
        batch = with_hidden_columns(batch, self.spec.column_dropout, self.spec.n_timing)
        pooled = self.pool_batch(batch)
        numbers = torch.cat([chunks[0].features.numbers for chunks in batch.buckets])
        codes = torch.cat([chunks[0].features.codes for chunks in batch.buckets])
        with full_precision(pooled.device):
            h = self.context(Inputs(numbers, codes))
            h = h + self.mix(batch.dropout(pooled, self.spec.dropout))
            return self.output(self.head(h))


class _Input(nn.Module):
    """From (..., columns) to (M, ..., dim)."""

    def __init__(
        self, spec: NetworkSpec, shape: InputShape, dim: int, rng: torch.Generator, gain: float = 1
    ):
        super().__init__()
        self.numbers = MemberLinear(spec.n_estimators, shape.n_numbers, dim, rng, gain)
        self.categories = CategoryEmbeddings(spec, shape.n_levels, dim, rng)

    def forward(self, inputs: Inputs) -> Tensor:
        h = self.numbers(inputs.numbers[None])
        if not self.categories:
            return h
        # Together, the categories start at half the size of one embedding.
        return h.add(self.categories(inputs.codes), alpha=(4 * self.categories.n_columns) ** -0.5)


class _Pooled(NamedTuple):
    attended: Attended
    sums: Tensor  # (M, B, tables, D)
    weights: Tensor  # (B, tables, 1)

    def merged(self, other: "_Pooled") -> "_Pooled":
        attended = self.attended.merged(other.attended)
        return _Pooled(attended, self.sums + other.sums, self.weights + other.weights)


class _TablePool(AttentionPool):
    """Attention pooling over all the rows, beside a mean per table that favours its latest."""

    def read(self, h: Tensor, chunk: PaddedChunk, partial: bool) -> _Pooled:
        weights = torch.cat([rows.numbers[..., -1] for rows in chunk.tables], 1).to(h.dtype)
        weights = weights if chunk.mask is None else weights * chunk.mask
        one_hot = torch.eye(len(chunk.tables), dtype=h.dtype, device=h.device).split(1, 1)
        tables = torch.cat(
            [own.expand(-1, n) for own, n in zip(one_hot, chunk.widths, strict=True)], 1
        )
        belongs = tables * weights[:, None]  # (B, tables, N)
        attended = self.reader.read(normalised(h, self.ln), chunk.mask, partial)
        return _Pooled(attended, belongs @ h, belongs.sum(-1, keepdim=True))

    def finish(self, part: _Pooled) -> Tensor:
        means = (part.sums / part.weights).flatten(2)
        attended = self.reader.project(part.attended.values).flatten(2)
        return torch.cat([attended.to(means.dtype), means], -1)
