"""The default network of histories: narrow attention across the latest rows of all the tables."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sksets._attention import Attended, full_precision
from sksets._model.batch import Chunk, Inputs, SetBatch
from sksets._model.embeddings import CategoryEmbeddings
from sksets._model.member_blocks import AttentionPool, FullBlock, InducedBlock
from sksets._model.member_layers import FeedForward, HiddenLinear, MemberLinear, normalised
from sksets._model.network import PoolingNetwork, side_by_side
from sksets._model.spec import InputShape, NetworkSpec

# Training hides this share of each set's columns, so that no single one, which may drift, is
# relied on. Hidden means the mean of a number, and the unknown level of a category.
_COLUMN_DROPOUT = 0.2


class HistoryNetwork(PoolingNetwork):
    def __init__(self, spec: NetworkSpec, n_outputs: int, rng: torch.Generator):
        super().__init__()
        assert spec.row_width is not None
        members, wide, narrow = spec.n_estimators, spec.dim_hidden, spec.row_width
        self.spec, of_rows = spec, replace(spec, dim_hidden=narrow)
        self.tables = nn.ModuleList(_Input(spec, shape, narrow, rng, 2.0) for shape in spec.tables)
        self.context = _Input(spec, spec.features, wide, rng)
        self.shift = _Input(spec, spec.features, narrow, rng)
        self.feed_forward = FeedForward(members, narrow, spec.ln, rng)
        block = InducedBlock if spec.block == "isab" else FullBlock
        self.blocks = nn.ModuleList(block(of_rows, rng) for _ in range(spec.num_blocks))
        self.pool = _TablePool(of_rows, rng)
        self.mix = HiddenLinear(members, (spec.num_seeds + len(spec.tables)) * narrow, wide, rng)
        self.head = FeedForward(members, wide, spec.ln, rng)
        self.output = MemberLinear(members, wide, n_outputs, rng, gain=0.1)

    def embed(self, chunk: Chunk) -> Tensor:
        with full_precision(chunk.features.numbers.device):
            rows = [layer(table) for layer, table in zip(self.tables, chunk.tables, strict=True)]
            h = side_by_side(rows) + self.shift(chunk.features)[:, :, None]
        return self.feed_forward(h)

    def read_pool(self, h: Tensor, chunk: Chunk, partial: bool) -> "_Pooled":
        return self.pool.read(h, chunk, partial)

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, B, n_outputs)."""
        if batch.training:
            batch = replace(
                batch, buckets=[_hide_columns(b, batch, self.spec.n_timing) for b in batch.buckets]
            )
        pooled = self.pool_batch(batch)
        features = zip(*(chunks[0].features for chunks in batch.buckets), strict=True)
        with full_precision(pooled.device):
            h = self.context(Inputs(*(torch.cat(parts) for parts in features)))
            return self.output(self.head(h + self.mix(batch.dropout(pooled, self.spec.dropout))))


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

    def read(self, h: Tensor, chunk: Chunk, partial: bool) -> _Pooled:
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


def _hide_columns(chunks: list[Chunk], batch: SetBatch, n_timing: int) -> list[Chunk]:
    """A set loses the same columns in all its rows, or its other rows would give them away."""

    inputs = [*chunks[0].tables, chunks[0].features]
    shape = len(chunks[0].features.numbers), sum(part.shape[-1] for own in inputs for part in own)
    draws = batch.keep(shape, chunks[0].features.numbers, 1 - _COLUMN_DROPOUT)
    widths = [own.numbers.shape[-1] for own in inputs] + [own.codes.shape[-1] for own in inputs]
    numbers, codes = (
        draws.split(widths, 1)[: len(inputs)],
        draws.int().split(widths, 1)[len(inputs) :],
    )
    *kept, context = map(Inputs, numbers, codes)
    for own in kept:
        own.numbers[:, -1 - n_timing :].fill_(1)  # the null flag and the timing always stay
    context.numbers.div_(1 - _COLUMN_DROPOUT)

    def hide(inputs: Inputs, kept: Inputs) -> Inputs:
        pairs = zip(inputs, kept, strict=True)
        return Inputs(
            *(x * (k[:, None] if x.ndim == 3 else k) if x.numel() else x for x, k in pairs)
        )

    features = hide(chunks[0].features, context)
    return [Chunk(list(map(hide, chunk.tables, kept)), chunk.mask, features) for chunk in chunks]
