"""The arithmetic of the rare-element path: small networks that score each element alone."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sksets._model import Inputs, PaddedChunk, SetBatch, sum_of_rows

_CACHE_CELLS = 2**17  # hidden units that stay in a core's cache


class ElementTable(NamedTuple):
    """One table's share of a chunk, and where its columns start among those of all the tables."""

    rows: Inputs
    mask: Tensor | None
    position: int
    first_number: int
    first_category: int


class Detectors(NamedTuple):
    """Each detector is a linear map plus one hidden layer.

    Shapes are in M members, D detectors, H hidden units and W = D + H.
    """

    weight: Tensor  # (M, the numbers of all the tables, W)
    bias: Tensor  # (M, n_tables, W)
    embeddings: Tensor  # (M, the categories of all the tables, levels, W)
    readout: Tensor  # (M, H, D)
    mix: Tensor  # (M, D, n_outputs)
    offset: Tensor  # (M, 1, n_outputs)
    n_top: Tensor  # (1,): how many of a set's scores count

    def member_outputs(self, batch: SetBatch) -> Tensor:
        """(M, B, n_outputs). A detector's value is the log-mean-exp of its top scores."""
        n_top = int(self.n_top)
        pooled = []
        for chunks in batch.buckets:
            tables = [table for chunk in chunks for table in element_tables(chunk)]
            scores = torch.cat([self._top_scores(table, n_top) for table in tables], 2)
            scores = scores.topk(min(n_top, scores.shape[2]), 2, sorted=False).values
            n_real = scores.isfinite().sum(2).to(scores.dtype)
            pooled.append(scores.logsumexp(2) - n_real.log())
        return torch.cat(pooled, 1) @ self.mix + self.offset

    def weighted(self, weights: Tensor) -> "Detectors":
        """With each member's outputs multiplied by its weight, and those of no weight dropped."""
        kept = weights > 0
        # The members are averaged, so those that stay must count for less.
        scales = (weights[kept] * kept.float().mean())[:, None, None]
        return Detectors(
            self.weight[kept],
            self.bias[kept],
            self.embeddings[kept],
            self.readout[kept],
            self.mix[kept] * scales,
            self.offset[kept] * scales,
            self.n_top,
        )

    def all_scores(self, table: ElementTable) -> Tensor:
        """(M, B, N, D), with no gradients. Each product reads the elements once for all members."""
        n_members, _, n_detectors = self.readout.shape
        n_sets, size, _ = table.rows.numbers.shape
        weight, bias, embeddings = self.first_layer(table)
        weight = weight.transpose(0, 1).flatten(1)  # (numbers, M * W)
        embeddings = embeddings.transpose(0, 1).flatten(1)
        readout = functional.pad(self.readout, (0, 0, n_detectors, 0))  # (M, W, D)

        step = _CACHE_CELLS // weight.shape[1] + 1 if weight.is_cpu else n_sets * size
        number_runs = table.rows.numbers.flatten(0, 1).split(step)
        code_runs = self.embedding_rows(table.rows.codes).flatten(0, 1).split(step)
        parts = []
        for numbers, codes in zip(number_runs, code_runs, strict=True):
            if codes.shape[1]:
                h = sum_of_rows(embeddings, codes).addmm_(numbers, weight).add_(bias.flatten())
            else:
                h = torch.addmm(bias.flatten(), numbers, weight)
            h = h.view(len(h), n_members, -1).permute(1, 2, 0)  # (M, W, elements)
            linear = h[:, :n_detectors].clone()
            parts.append(linear.baddbmm_(readout.mT, h.relu_()))
        scores = torch.cat(parts, 2).unflatten(2, (n_sets, size)).movedim(1, 3)
        return scores if table.mask is None else scores.where(table.mask[..., None], -torch.inf)

    def first_layer(self, table: ElementTable) -> tuple[Tensor, Tensor, Tensor]:
        """One table's weight, bias, and (M, its categories * levels, W) embeddings."""
        weight = self.weight.narrow(1, table.first_number, table.rows.numbers.shape[2])
        embeddings = self.embeddings.narrow(1, table.first_category, table.rows.codes.shape[2])
        return weight, self.bias[:, table.position], embeddings.flatten(1, 2)

    def embedding_rows(self, codes: Tensor) -> Tensor:
        """Each code's row among its table's embeddings. Rarer levels count as unknown."""
        n_levels = self.embeddings.shape[2]
        firsts = torch.arange(codes.shape[-1], device=codes.device) * n_levels
        return codes.where(codes < n_levels, 0) + firsts

    def _top_scores(self, table: ElementTable, n_top: int) -> Tensor:
        """(M, B, n_top, D). Every element is scored, but only the top ones take gradients."""
        with torch.no_grad():
            scores = self.all_scores(table)
            top, chosen = scores.topk(min(n_top, scores.shape[2]), 2, sorted=False)
        if not torch.is_grad_enabled():
            return top
        return self._score_again(table, chosen).where(top.isfinite(), -torch.inf)

    def _score_again(self, table: ElementTable, chosen: Tensor) -> Tensor:
        """The scores of the (M, B, n_top, D) chosen elements, with gradients."""
        n_members, n_sets, _, n_detectors = chosen.shape
        size = table.rows.numbers.shape[1]
        starts = torch.arange(n_sets, device=chosen.device)[:, None, None] * size
        index = (chosen + starts).movedim(3, 1).flatten()

        def gather(columns: Tensor) -> Tensor:
            return columns.flatten(0, 1).index_select(0, index).unflatten(0, (n_members, -1))

        numbers, codes = gather(table.rows.numbers), gather(table.rows.codes)
        weight, bias, embeddings = self.first_layer(table)
        h = torch.baddbmm(bias[:, None], numbers, weight)
        if codes.shape[2]:
            members = torch.arange(n_members, device=h.device)[:, None, None]
            rows = self.embedding_rows(codes) + members * embeddings.shape[1]
            h = h + sum_of_rows(embeddings.flatten(0, 1), rows)
        h = h.unflatten(1, (n_detectors, -1))  # each detector's own top elements
        hidden = (h[..., n_detectors:].relu() * self.readout.mT[:, :, None]).sum(-1)
        linear = h[..., :n_detectors].diagonal(dim1=1, dim2=3).mT
        return (hidden + linear).unflatten(2, (n_sets, -1)).movedim(1, 3)


def element_tables(chunk: PaddedChunk) -> Iterator[ElementTable]:
    """The tables that have rows in the chunk."""
    masks = [None] * len(chunk.tables) if chunk.mask is None else chunk.mask.split(chunk.widths, 1)
    first_number = first_category = 0
    for position, (rows, mask) in enumerate(zip(chunk.tables, masks, strict=True)):
        if rows.numbers.shape[1]:
            yield ElementTable(rows, mask, position, first_number, first_category)
        first_number += rows.numbers.shape[2]
        first_category += rows.codes.shape[2]
