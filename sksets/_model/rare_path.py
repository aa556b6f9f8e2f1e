"""A path for targets that a few elements of a large set decide."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from sksets._model.batch import Chunk, Inputs, SetBatch
from sksets._model.embeddings import sum_of_rows
from sksets._model.kernel_path import LatePath

_CACHE_CELLS = 2**17  # hidden units that stay in a core's cache


class RarePath(LatePath):
    """Detectors score each element alone, and a set counts by its highest scores.

    Shapes are in M members, D detectors, H hidden units and W = D + H. A detector is a linear map
    plus one hidden layer. As it starts, with no members, the path adds nothing.
    """

    weight: Tensor  # (M, the numbers of all the tables, W)
    bias: Tensor  # (M, n_tables, W)
    embeddings: Tensor  # (M, the categories of all the tables, levels, W)
    readout: Tensor  # (M, H, D)
    mix: Tensor  # (M, D, n_outputs)
    offset: Tensor  # (M, 1, n_outputs)
    n_top: Tensor  # (1,): how many of a set's scores count

    def __init__(self) -> None:
        super().__init__()
        for name in ("weight", "bias", "embeddings", "readout", "mix", "offset"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.float32))
        self.register_buffer("n_top", torch.zeros(0, dtype=torch.int64))

    @property
    def is_active(self) -> bool:
        return len(self.weight) > 0

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, B, n_outputs)."""
        n_top, pooled = int(self.n_top), []
        for chunks in batch.buckets:
            tables = (table for chunk in chunks for table in _tables(chunk))
            scores = torch.cat([self._top_scores(*table, n_top) for table in tables], 2)
            scores = scores.topk(min(n_top, scores.shape[2]), 2, sorted=False).values
            pooled.append(scores.logsumexp(2) - scores.isfinite().sum(2).to(scores.dtype).log())
        return torch.cat(pooled, 1) @ self.mix + self.offset

    def element_effects(self, chunks: list[Chunk]) -> Tensor:
        """(B, N, n_outputs): what each element would add to a set of this set's typical ones.

        Unlike removal, this gives full credit to each of several elements that would suffice.
        """
        scores = torch.cat([self._all_scores(*t) for chunk in chunks for t in _tables(chunk)], 2)
        typical = scores.where(scores.isfinite(), torch.nan).nanmedian(2, keepdim=True).values
        gains = (scores - typical).logaddexp((self.n_top - 1).to(scores).log()) - self.n_top.log()
        return (gains @ self.mix[:, None]).mean(0)

    def rescale(self, weights: Tensor) -> None:
        """Weigh each member, or all alike. Those of no weight are dropped."""
        weights = weights.to(self.mix).expand(len(self.mix))
        kept = weights > 0
        for name in ("weight", "bias", "embeddings", "readout", "mix", "offset"):
            setattr(self, name, getattr(self, name)[kept])
        scales = (weights[kept] * kept.float().mean())[:, None, None]  # outputs are averaged
        self.mix, self.offset = self.mix * scales, self.offset * scales

    def _top_scores(
        self, rows: Inputs, mask: Tensor | None, place: tuple[int, int, int], n_top: int
    ) -> Tensor:
        """(M, B, n_top, D). Every element is scored, but only the top ones take gradients."""
        with torch.no_grad():
            scores = self._all_scores(rows, mask, place)
            top, chosen = scores.topk(min(n_top, scores.shape[2]), 2, sorted=False)
        if not torch.is_grad_enabled():
            return top
        n_members, n_sets, _, n_detectors = chosen.shape
        starts = torch.arange(n_sets, device=chosen.device)[:, None, None] * scores.shape[2]
        index = (chosen + starts).movedim(3, 1).flatten()
        numbers, codes = (
            part.flatten(0, 1).index_select(0, index).unflatten(0, (n_members, -1)) for part in rows
        )
        weight, bias, embeddings = self.layer(rows, place)
        h = torch.baddbmm(bias[:, None], numbers, weight)
        if codes.shape[2]:
            members = torch.arange(n_members, device=h.device)[:, None, None]
            index = self.embedding_rows(codes) + members * embeddings.shape[1]
            h = h + sum_of_rows(embeddings.flatten(0, 1), index)
        h = h.unflatten(1, (n_detectors, -1))  # each detector's own top elements
        hidden = (h[..., n_detectors:].relu() * self.readout.mT[:, :, None]).sum(-1)
        own = hidden + h[..., :n_detectors].diagonal(dim1=1, dim2=3).mT
        return own.unflatten(2, (n_sets, -1)).movedim(1, 3).where(top.isfinite(), -torch.inf)

    def _all_scores(self, rows: Inputs, mask: Tensor | None, place: tuple[int, int, int]) -> Tensor:
        """(M, B, N, D), with no gradients. Each product reads the elements once for all members."""
        (n_members, _, n_detectors), (n_sets, size, _) = self.readout.shape, rows.numbers.shape
        weight, bias, embeddings = self.layer(rows, place)
        weight, embeddings = (part.transpose(0, 1).flatten(1) for part in (weight, embeddings))
        readout = functional.pad(self.readout, (0, 0, n_detectors, 0))
        step = _CACHE_CELLS // weight.shape[1] + 1 if weight.is_cpu else n_sets * size
        parts, rows = [], rows._replace(codes=self.embedding_rows(rows.codes))
        for numbers, codes in zip(*(part.flatten(0, 1).split(step) for part in rows), strict=True):
            if codes.shape[1]:
                h = sum_of_rows(embeddings, codes).addmm_(numbers, weight).add_(bias.flatten())
            else:
                h = torch.addmm(bias.flatten(), numbers, weight)
            h = h.view(len(h), n_members, -1).permute(1, 2, 0)
            parts.append(h[:, :n_detectors].clone().baddbmm_(readout.mT, h.relu_()))
        scores = torch.cat(parts, 2).unflatten(2, (n_sets, size)).movedim(1, 3)
        return scores if mask is None else scores.where(mask[..., None], -torch.inf)

    def layer(self, rows: Inputs, place: tuple[int, int, int]) -> tuple[Tensor, Tensor, Tensor]:
        """One table's weight, bias, and (M, its categories * levels, W) embeddings."""
        table, number, category = place
        return (
            self.weight[:, number : number + rows.numbers.shape[2]],
            self.bias[:, table],
            self.embeddings[:, category : category + rows.codes.shape[2]].flatten(1, 2),
        )

    def embedding_rows(self, codes: Tensor) -> Tensor:
        """Each code's row among its table's embeddings. Rarer levels count as unknown."""
        n_levels = self.embeddings.shape[2]
        firsts = torch.arange(codes.shape[-1], device=codes.device) * n_levels
        return codes.where(codes < n_levels, 0) + firsts


def _tables(chunk: Chunk) -> Iterator[tuple[Inputs, Tensor | None, tuple[int, int, int]]]:
    """Each table's rows, its mask, and its number with its first columns among those of all."""
    masks = [None] * len(chunk.tables) if chunk.mask is None else chunk.mask.split(chunk.widths, 1)
    first_number = first_category = 0
    for table, (rows, mask) in enumerate(zip(chunk.tables, masks, strict=True)):
        if rows.numbers.shape[1]:
            yield rows, mask, (table, first_number, first_category)
        first_number += rows.numbers.shape[2]
        first_category += rows.codes.shape[2]
