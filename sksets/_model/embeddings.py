"""Learned vectors for the levels of category columns, with one set per ensemble member."""

from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from sksets._model.member_layers import MemberLinear
from sksets._model.spec import InputSpec


class MemberEmbedding(nn.Module):
    """One table for some columns, whose vectors it sums. Each unknown level starts at zero."""

    firsts: Tensor
    is_exported = False

    def __init__(
        self, members: int, n_levels: list[int], stored: int, dim: int, rng: torch.Generator
    ):
        super().__init__()
        firsts = torch.tensor([0, *accumulate(n_levels[:-1])], dtype=torch.int32)
        table = 0.3 * torch.randn(sum(n_levels), members, stored, generator=rng)
        table[firsts] = 0
        self.register_buffer("firsts", firsts, persistent=False)
        self.table = nn.Parameter(table)
        self.widen = MemberLinear(members, stored, dim, rng) if stored < dim else nn.Identity()

    def forward(self, codes: Tensor) -> Tensor:
        """From (..., columns) to (M, ..., dim)."""
        index = codes + self.firsts if len(self.firsts) > 1 else codes
        if self.is_exported:  # ONNX has no operator that sums the rows as it gathers them
            sums = self.table[index.long()].sum(-3)
        else:
            sums = sum_of_rows(self.table.flatten(1), index).unflatten(-1, self.table.shape[1:])
        return self.widen(sums.movedim(-2, 0))


class CategoryEmbeddings(nn.ModuleList):
    """All the category columns of one table."""

    order: Tensor | None

    def __init__(self, members: int, spec: InputSpec, dim: int, rng: torch.Generator):
        super().__init__(
            MemberEmbedding(members, [spec.n_levels[j] for j in columns], stored, dim, rng)
            for columns, stored in spec.embeddings
        )
        self.n_columns = len(spec.n_levels)
        self.widths = [len(table.columns) for table in spec.embeddings]
        order = [column for table in spec.embeddings for column in table.columns]
        moved = None if order == sorted(order) else torch.tensor(order)
        self.register_buffer("order", moved, persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        """The sum over one or more columns: from (..., columns) to (M, ..., dim)."""
        codes = codes if self.order is None else codes.index_select(-1, self.order)
        parts = (table(own) for table, own in zip(self, codes.split(self.widths, -1), strict=True))
        return sum(parts, next(parts))


def sum_of_rows(table: Tensor, index: Tensor) -> Tensor:
    """(..., width): the sum of the table's rows along the last axis of the index."""
    if index.shape[-1] == 1:
        return functional.embedding(index[..., 0], table)
    sums = functional.embedding_bag(index.flatten(0, -2), table, mode="sum")
    return sums.view(*index.shape[:-1], table.shape[1])
