"""Learned vectors for the levels of category columns, with one set per ensemble member."""

from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from sksets._model.exporting import TakesShortcuts
from sksets._model.member_layers import MemberLinear
from sksets._model.spec import Constants, NetworkSpec


class MemberEmbedding(TakesShortcuts, nn.Module):
    """One table for some columns, whose vectors it sums. Each unknown level starts at zero."""

    firsts: Tensor

    def __init__(
        self,
        members: int,
        n_levels: list[int],
        dim: int,
        constants: Constants,
        rng: torch.Generator,
    ):
        super().__init__()
        affordable = constants.max_table_entries // (members * sum(n_levels))
        stored = min(dim, max(constants.min_table_width, affordable))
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
    """All the category columns of one table, in at most two embedding tables.

    The columns with the fewest levels share one of full width, and the rest a narrow one.
    """

    order: Tensor | None

    def __init__(self, spec: NetworkSpec, n_levels: list[int], dim: int, rng: torch.Generator):
        members, constants = spec.n_estimators, spec.constants
        columns = range(len(n_levels))
        groups = [[column] for column in columns]  # as in models of formats 1 and 2
        if constants.shares_tables:
            ordered = sorted(columns, key=n_levels.__getitem__)
            totals = accumulate(n_levels[column] * members * dim for column in ordered)
            n_wide = sum(total <= constants.max_table_entries for total in totals)
            groups = [sorted(group) for group in (ordered[:n_wide], ordered[n_wide:]) if group]
        super().__init__(
            MemberEmbedding(members, [n_levels[column] for column in group], dim, constants, rng)
            for group in groups
        )
        self.n_columns, self.widths = len(n_levels), [len(group) for group in groups]
        order = [column for group in groups for column in group]
        moved = None if order == list(columns) else torch.tensor(order)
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
