"""Pooling a history: as any set, and with a mean per table that favours its latest rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from sksets._attention import Attended
from sksets._model.batch import PaddedChunk
from sksets._model.member_blocks import AttentionPool
from sksets._model.member_layers import normalised
from sksets._model.spec import NetworkSpec


class _Part(NamedTuple):
    attended: Attended
    maximum: Tensor
    sums: Tensor  # (M, B, tables + 1, D)
    weights: Tensor  # (B, tables + 1, 1)

    def merged(self, other: "_Part") -> "_Part":
        return _Part(
            self.attended.merged(other.attended),
            self.maximum.maximum(other.maximum),
            self.sums + other.sums,
            self.weights + other.weights,
        )


class TimedPool(AttentionPool):
    """(M, B, (num_seeds + tables + 2) * D). The plain mean comes last, as in `Pool`."""

    own: Tensor
    plain: Tensor

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__(spec, rng)
        # One product gives all the means. A row counts in its own table's, and in the plain one.
        one_hot = torch.eye(len(spec.tables) + 1, dtype=torch.float32)
        self.register_buffer("own", one_hot[:, :-1].clone(), persistent=False)
        self.register_buffer("plain", one_hot[:, -1:].clone(), persistent=False)

    def read(self, h: Tensor, chunk: PaddedChunk, partial: bool) -> _Part:
        recency = torch.cat([rows.numbers[..., -1] for rows in chunk.tables], 1)  # (B, N)
        columns = zip(self.own.split(1, 1), chunk.widths, strict=True)
        belongs = torch.cat([column.expand(-1, width) for column, width in columns], 1)
        weights = self.plain.addcmul(belongs, recency[:, None])  # (B, tables + 1, N)
        if chunk.mask is not None:
            weights = weights * chunk.mask[:, None]
        weights = weights.to(h.dtype)
        attended = self.reader.read(normalised(h, self.ln), chunk.mask, partial)
        maximum = h.max(2).values  # whose gradient takes fewer operations than that of `amax`
        return _Part(attended, maximum, weights @ h, weights.sum(-1, keepdim=True))

    def finish(self, part: _Part) -> Tensor:
        means = (part.sums / part.weights).flatten(2)
        attended = self.reader.project(part.attended.values).flatten(2)
        return torch.cat([attended.to(means.dtype), part.maximum.to(means.dtype), means], -1)
