"""The default network of histories: narrow attention across the latest rows of all the tables."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sksets._attention import Attended, full_precision
from sksets._model.batch import Inputs, PaddedChunk, SetBatch
from sksets._model.element_encoder import ElementEncoder, side_by_side
from sksets._model.embeddings import CategoryEmbeddings
from sksets._model.member_blocks import AttentionPool, make_blocks
from sksets._model.member_layers import FeedForward, HiddenLinear, MemberLinear, normalised
from sksets._model.pooling import PoolingNetwork
from sksets._model.spec import InputShape, NetworkSpec

# Training hides this share of each set's columns, so that no single one, which may drift, is
# relied on. Hidden means the mean of a number, and the unknown level of a category.
_COLUMN_DROPOUT = 0.2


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
        if batch.training:
            buckets = [_hide_columns(chunks, batch, self.spec.n_timing) for chunks in batch.buckets]
            batch = replace(batch, buckets=buckets)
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


def _hide_columns(chunks: list[PaddedChunk], batch: SetBatch, n_timing: int) -> list[PaddedChunk]:
    """A set loses the same columns in all its rows, or its other rows would give them away."""
    kept_of_tables, kept_of_features = _draw_kept_columns(chunks[0], batch)
    for kept in kept_of_tables:
        kept.numbers[:, -1 - n_timing :].fill_(1)  # the null flag and the timing always stay
    kept_of_features.numbers.div_(1 - _COLUMN_DROPOUT)

    features = _masked(chunks[0].features, kept_of_features)
    hidden = []
    for chunk in chunks:
        pairs = zip(chunk.tables, kept_of_tables, strict=True)
        tables = [_masked(rows, kept) for rows, kept in pairs]
        hidden.append(PaddedChunk(tables, chunk.mask, features))
    return hidden


def _draw_kept_columns(chunk: PaddedChunk, batch: SetBatch) -> tuple[list[Inputs], Inputs]:
    """(B, columns) zeros and ones, for each table and for the features, from one draw."""
    inputs = [*chunk.tables, chunk.features]
    widths = [own.numbers.shape[-1] for own in inputs] + [own.codes.shape[-1] for own in inputs]
    draws = batch.keep((chunk.shape[0], sum(widths)), chunk.features.numbers, 1 - _COLUMN_DROPOUT)
    of_numbers = draws.split(widths, 1)[: len(inputs)]
    of_codes = draws.int().split(widths, 1)[len(inputs) :]
    kept = [Inputs(numbers, codes) for numbers, codes in zip(of_numbers, of_codes, strict=True)]
    return kept[:-1], kept[-1]


def _masked(inputs: Inputs, kept: Inputs) -> Inputs:
    def masked(columns: Tensor, mask: Tensor) -> Tensor:
        if columns.numel() == 0:
            return columns  # which saves an operation
        has_rows = columns.ndim == 3
        return columns * (mask[:, None] if has_rows else mask)

    return Inputs(masked(inputs.numbers, kept.numbers), masked(inputs.codes, kept.codes))
