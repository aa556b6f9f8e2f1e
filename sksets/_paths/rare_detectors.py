"""The arithmetic of the rare-element path: small networks that score each element alone.

Only a set's top scores count, so only those elements need gradients. Training therefore scores all
the elements quickly and without gradients, and then the few top ones again, plainly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sksets._encoding import CACHE_CELLS
from sksets._model import PaddedChunk, SetBatch, sum_of_rows
from sksets._paths.base import Path


class ElementTable(NamedTuple):
    """One table's share of a chunk, with the part of the detectors' first layer that reads it."""

    numbers: Tensor  # (B, N, its numbers)
    codes: Tensor  # (B, N, its categories), as rows of the `embeddings`
    mask: Tensor | None
    weight: Tensor  # (M, its numbers, W)
    bias: Tensor  # (M, W)
    embeddings: Tensor  # (M, its categories * levels, W)


class Detectors(Path):
    """Each detector is a linear map plus one hidden layer.

    Shapes are in M members, D detectors, H hidden units and W = D + H.
    """

    weight: Tensor  # (M, the numbers of all the tables, W)
    bias: Tensor  # (M, n_tables, W)
    embeddings: Tensor  # (M, the categories of all the tables, levels, W)
    readout: Tensor  # (M, H, D)
    mix: Tensor  # (M, D, n_outputs)
    offset: Tensor  # (M, 1, n_outputs)

    def __init__(self, **buffers: Tensor):
        super().__init__(**buffers)
        self.n_counted = int(buffers["n_top"])  # how many of a set's scores count

    def member_outputs(self, batch: SetBatch) -> Tensor:
        """(M, B, n_outputs). A detector's value is the log-mean-exp of its top scores."""
        pooled = []
        for chunks in batch.buckets:
            scores = torch.cat([self._top_scores(table) for table in self.tables(chunks)], 2)
            # With this padding, one export serves sets of any size.
            padded = functional.pad(scores, (0, 0, 0, self.n_counted), value=-torch.inf)
            top = padded.topk(self.n_counted, 2).values
            highest = top[:, :, 0].detach()
            mean = (top - highest[:, :, None]).exp().sum(2) / (top > -torch.inf).sum(2)
            pooled.append(highest + mean.log())
        return torch.cat(pooled, 1) @ self.mix + self.offset

    def tables(self, chunks: list[PaddedChunk]) -> Iterator[ElementTable]:
        """For each chunk, the tables that have rows in it."""
        n_levels = self.embeddings.shape[2]
        for chunk in chunks:
            masks = None if chunk.mask is None else chunk.mask.split(chunk.widths, 1)
            first_number = first_category = 0
            for position, (numbers, codes) in enumerate(chunk.tables):
                n_numbers, n_categories = numbers.shape[2], codes.shape[2]
                first_rows = torch.arange(n_categories, device=codes.device) * n_levels
                if numbers.shape[1]:
                    yield ElementTable(
                        numbers,
                        codes.where(codes < n_levels, 0) + first_rows,  # rarer levels are unknown
                        masks[position] if masks else None,
                        self.weight.narrow(1, first_number, n_numbers),
                        self.bias[:, position],
                        self.embeddings.narrow(1, first_category, n_categories).flatten(1, 2),
                    )
                first_number += n_numbers
                first_category += n_categories

    @torch.no_grad()
    def quick_scores(self, table: ElementTable) -> Tensor:
        """(M, B, N, D), with -inf for padding. Each product reads the rows once for all members."""
        n_members, _, n_detectors = self.readout.shape
        n_sets, size, _ = table.numbers.shape
        weight = table.weight.transpose(0, 1).flatten(1)  # (numbers, M * W)
        embeddings, bias = table.embeddings.transpose(0, 1).flatten(1), table.bias.flatten()
        readout = functional.pad(self.readout, (0, 0, n_detectors, 0))  # (M, W, D)

        step = CACHE_CELLS // weight.shape[1] + 1 if weight.is_cpu else n_sets * size
        number_runs = table.numbers.flatten(0, 1).split(step)
        code_runs = table.codes.flatten(0, 1).split(step)
        parts = []
        for numbers, codes in zip(number_runs, code_runs, strict=True):
            if codes.shape[1]:
                h = sum_of_rows(embeddings, codes).addmm_(numbers, weight).add_(bias)
            else:
                h = torch.addmm(bias, numbers, weight)
            h = h.view(len(h), n_members, -1).permute(1, 2, 0)  # (M, W, elements)
            linear = h[:, :n_detectors].clone()
            parts.append(linear.baddbmm_(readout.mT, h.relu_()))
        scores = torch.cat(parts, 2).unflatten(2, (n_sets, size)).movedim(1, 3)
        return scores if table.mask is None else scores.where(table.mask[..., None], -torch.inf)

    def _top_scores(self, table: ElementTable) -> Tensor:
        """(M, B, n, D): the scores that may count, with -inf for padding."""
        if self.is_exported:
            assert table.mask is not None  # an export's is of zeros and ones
            scores = self._plain_scores(table, table.numbers[None], table.codes[None])
            return scores + table.mask.log()[..., None]

        n_sets, size, _ = table.numbers.shape
        top, places = self.quick_scores(table).topk(min(self.n_counted, size), 2, sorted=False)
        if not torch.is_grad_enabled():
            return top
        starts = torch.arange(n_sets, device=places.device)[:, None, None] * size
        rows = (places + starts).flatten(1, 2)  # (M, B * n, D)
        numbers, codes = (
            columns.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
            for columns in (table.numbers, table.codes)
        )
        # Each detector keeps its scores of the elements that it chose itself.
        scores = self._plain_scores(table, numbers, codes).diagonal(dim1=2, dim2=3)
        return scores.reshape(top.shape).where(top.isfinite(), -torch.inf)

    def _plain_scores(self, table: ElementTable, numbers: Tensor, codes: Tensor) -> Tensor:
        """(M, a, b, D), from (M or 1, a, b, columns) elements of the table."""
        n_members, _, n_detectors = self.readout.shape
        h = numbers.flatten(1, 2) @ table.weight + table.bias[:, None]
        if codes.shape[3]:
            members = torch.arange(n_members, device=h.device)[:, None, None]
            rows = codes.flatten(1, 2) + members * table.embeddings.shape[1]
            embeddings = table.embeddings.flatten(0, 1)
            # In ONNX, a bag of embeddings would be a slow loop.
            h = h + (embeddings[rows].sum(2) if self.is_exported else sum_of_rows(embeddings, rows))
        scores = h[..., :n_detectors] + h[..., n_detectors:].relu() @ self.readout
        return scores.unflatten(1, numbers.shape[1:3])
