"""The tensors that the estimators' networks read.

A batch is cut into buckets of sets of similar size, so that little is padding. A bucket is one
padded chunk, unless it holds a set too large to process at once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Inputs(NamedTuple):
    """Encoded columns, along the last axis."""

    numbers: Tensor
    codes: Tensor


# The sets' sparse counts of items, set after set: the columns, the values, and where each set
# starts. An export has no such offsets, but a padded row for each set.
Items = tuple[Tensor, Tensor, Tensor | None]


class PaddedChunk(NamedTuple):
    """Padded elements. Padding repeats a real element, so it is finite and wins no maximum."""

    tables: list[Inputs]  # each (B, its share of N, columns)
    # (B, N), or None when nothing is padded. In a sample of a history it is no boolean, but says
    # how many rows each stands for.
    mask: Tensor | None
    features: Inputs  # (B, columns)
    own: Any = None  # in a model of elements: those that get an output, among the B * N

    @property
    def widths(self) -> list[int]:
        return [table.numbers.shape[1] for table in self.tables]

    @property
    def shape(self) -> torch.Size:
        """(B, N)."""
        return torch.Size([len(self.features.numbers), sum(self.widths)])


@dataclass
class SetBatch:
    """Sets in the order of their buckets. B counts the outputs: the sets, or their own elements."""

    buckets: list[list[PaddedChunk]]
    sizes: Tensor  # (B,): of the whole sets, even where only some of the elements are present
    statistics: Tensor  # (B, K)
    read_items: Callable[[], Items]  # on demand, as training needs none
    weights: Tensor | None = None  # (members, B): each set's part in each member's loss
    generator: torch.Generator | None = None  # the source of dropout
    member: int | None = None  # the only one whose outputs are wanted
    compiled_pooling: Callable[..., Tensor] | None = None  # in place of `pool_whole`
    training: bool = False
    share: float = 1.0  # of a full batch's gradient

    def __len__(self) -> int:
        return len(self.sizes)

    def micro_batches(self, max_elements: int) -> Iterator[tuple[slice, "SetBatch"]]:
        """Runs of buckets with at most `max_elements` padded elements, or one larger bucket."""
        buckets: list[list[PaddedChunk]] = []
        start = stop = held = 0
        for chunks in self.buckets:
            elements = sum(chunk.shape.numel() for chunk in chunks)
            if buckets and held + elements > max_elements:
                yield self._micro_batch(buckets, slice(start, stop))
                buckets, start, held = [], stop, 0
            buckets.append(chunks)
            stop += chunks[0].shape[0] if chunks[0].own is None else len(chunks[0].own)
            held += elements
        yield self._micro_batch(buckets, slice(start, stop))

    def _micro_batch(
        self, buckets: list[list[PaddedChunk]], rows: slice
    ) -> tuple[slice, "SetBatch"]:
        weights = None if self.weights is None else self.weights[:, rows]
        sizes, statistics = self.sizes[rows], self.statistics[rows]
        return rows, replace(
            self, buckets=buckets, sizes=sizes, statistics=statistics, weights=weights
        )

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        if not self.training or rate == 0:
            return x
        kept = self.uniform(x.shape, x).lt_(1 - rate)  # `bernoulli_` is slow on the CPU
        return x * kept.div_(1 - rate)

    def uniform(self, shape: tuple[int, ...], like: Tensor) -> Tensor:
        return torch.rand(shape, generator=self.generator, dtype=like.dtype, device=like.device)


def send(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Put values on the device without making the host wait."""
    tensor = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    if device.type == "cuda" and tensor.device.type == "cpu":
        with torch.cuda.device(device):  # a new thread would pin through the first GPU
            return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
