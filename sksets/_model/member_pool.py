"""How the default network pools a set: by attention, by the maximum, and by means."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sksets._attention import Attended
from sksets._model.batch import PaddedChunk
from sksets._model.member_blocks import LearnedQueries
from sksets._model.member_layers import normalised
from sksets._model.spec import NetworkSpec


class _Pooled(NamedTuple):
    """Of one chunk of a set."""

    attended: Attended
    maximum: Tensor
    sums: Tensor  # (M, B, n_means, D)
    weights: Tensor  # (B, n_means, 1)

    def merged(self, other: "_Pooled") -> "_Pooled":
        return _Pooled(
            self.attended.merged(other.attended),
            self.maximum.maximum(other.maximum),
            self.sums + other.sums,
            self.weights + other.weights,
        )


class Pool(nn.Module):
    """It gives (M, B, n_vectors * D): the seeds, the maximum, and the means.

    A table with time columns has a mean of its own, which favours its latest rows. The plain mean
    of all the rows comes last.
    """

    own: Tensor
    plain: Tensor

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__()
        self.ln = spec.ln
        self.reader = LearnedQueries(spec, spec.num_seeds, rng)
        n_recent = sum(table.n_time_columns > 0 for table in spec.tables)
        self.n_vectors = spec.num_seeds + n_recent + 2
        # One product gives all the means. These say which of them a table's rows count in.
        one_hot = torch.eye(n_recent + 1, dtype=torch.float32)
        self.register_buffer("own", one_hot[:, :-1].clone(), persistent=False)
        self.register_buffer("plain", one_hot[:, -1:].clone(), persistent=False)

    def scores(self, h: Tensor) -> Tensor:
        return self.reader.scores(normalised(h, self.ln))

    def read(self, h: Tensor, chunk: PaddedChunk, partial: bool) -> _Pooled:
        attended = self.reader.read(normalised(h, self.ln), chunk.mask, partial)
        # `amax` is ten times as fast as `max`, but its gradient is slower still.
        maximum = h.max(2).values if h.requires_grad else h.amax(2)
        counts = h.new_ones(h.shape[1:3]) if chunk.mask is None else chunk.mask
        if not self.own.numel():
            sums = (h * counts[..., None]).sum(2, keepdim=True)
            return _Pooled(attended, maximum, sums, counts.sum(1)[:, None, None])
        recency = torch.cat([rows.numbers[..., -1] for rows in chunk.tables], 1)  # (B, N)
        columns = zip(self.own.split(1, 1), chunk.widths, strict=True)
        belongs = torch.cat([column.expand(-1, width) for column, width in columns], 1)
        weights = self.plain.addcmul(belongs, recency[:, None]) * counts[:, None]  # (B, means, N)
        return _Pooled(attended, maximum, weights.to(h.dtype) @ h, weights.sum(-1, keepdim=True))

    def finish(self, part: _Pooled) -> Tensor:
        means = (part.sums / part.weights).flatten(2)
        attended = self.reader.project(part.attended.values).flatten(2)
        return torch.cat([attended.to(means.dtype), part.maximum.to(means.dtype), means], -1)
