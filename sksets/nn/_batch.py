"""The tensors that the estimators' networks read.

A batch is cut into groups of sets of similar size, so that little is padding. A group is one
padded chunk, unless it holds a set too large to process at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor


class Chunk(NamedTuple):
    """Padded elements. Padding repeats a real element, so it is finite and wins no maximum."""

    numbers: Tensor  # (B, N, F)
    codes: Tensor  # (B, N, C)
    mask: Tensor | None  # (B, N), or None when nothing is padded
    set_numbers: Tensor  # (B, S)
    set_codes: Tensor  # (B, T)


@dataclass
class SetBatch:
    """Sets in the order of their groups."""

    groups: list[list[Chunk]]
    sizes: Tensor  # (B,): true sizes, even where only a sample of the elements is present
    statistics: Tensor  # (B, K)
    weights: Tensor | None = None  # (members, B): each set's part in each member's loss
    generator: torch.Generator | None = None  # the source of dropout
    training: bool = False
    share: float = 1.0  # of a full batch's gradient

    def __len__(self) -> int:
        return len(self.sizes)

    def pieces(self, max_elements: int) -> Iterator[tuple[slice, "SetBatch"]]:
        """Runs of groups with at most `max_elements` padded elements, or one larger group."""
        groups: list[list[Chunk]] = []
        start = stop = held = 0
        for chunks in self.groups:
            elements = sum(chunk.numbers.shape[:2].numel() for chunk in chunks)
            if groups and held + elements > max_elements:
                yield self._piece(groups, slice(start, stop))
                groups, start, held = [], stop, 0
            groups.append(chunks)
            stop, held = stop + len(chunks[0].numbers), held + elements
        yield self._piece(groups, slice(start, stop)) if start else (slice(None), self)

    def _piece(self, groups: list[list[Chunk]], rows: slice) -> tuple[slice, "SetBatch"]:
        weights = None if self.weights is None else self.weights[:, rows]
        sizes, statistics = self.sizes[rows], self.statistics[rows]
        return rows, replace(
            self, groups=groups, sizes=sizes, statistics=statistics, weights=weights
        )

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        if not self.training or rate == 0:
            return x
        keep = torch.empty_like(x).bernoulli_(1 - rate, generator=self.generator)
        return x * keep.div_(1 - rate)
