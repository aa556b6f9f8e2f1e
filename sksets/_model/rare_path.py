"""A path for targets that a few elements of a large set decide."""

from collections.abc import Iterator

import torch
from torch import Tensor

from sksets._model.batch import Chunk, Inputs, SetBatch
from sksets._model.kernel_path import LatePath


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
        index = torch.arange(chosen.shape[1], device=chosen.device)[:, None], chosen.flatten(2)
        again = self._scores(Inputs(rows.numbers[index], rows.codes[index]), place)
        own = again.unflatten(2, chosen.shape[2:]).diagonal(dim1=3, dim2=4)
        return own.where(top.isfinite(), -torch.inf)

    def _all_scores(self, rows: Inputs, mask: Tensor | None, place: tuple[int, int, int]) -> Tensor:
        scores = self._scores(Inputs(rows.numbers[None], rows.codes[None]), place)
        return scores if mask is None else scores.where(mask[..., None], -torch.inf)

    def _scores(self, rows: Inputs, place: tuple[int, int, int]) -> Tensor:
        """From (M or 1, B, N, columns) to (M, B, N, D)."""
        (table, first_number, first_category), n_members = place, len(self.weight)
        numbers, codes = (part.flatten(1, 2) for part in rows)
        weight = self.weight[:, first_number : first_number + numbers.shape[2]]
        if len(numbers) == 1:  # one wide product reads the elements once for all members
            h = (numbers[0] @ weight.transpose(0, 1).flatten(1)).unflatten(1, (n_members, -1))
            h = h.transpose(0, 1) + self.bias[:, table, None]
        else:
            h = torch.baddbmm(self.bias[:, table, None], numbers, weight)
        members = torch.arange(n_members, device=h.device)[:, None]
        for column, own in enumerate(codes.unbind(2), first_category):
            known = own.where(own < self.embeddings.shape[2], 0)  # rarer levels count as unknown
            h = h + self.embeddings[:, column][members, known]
        n_detectors = self.readout.shape[2]
        scores = torch.baddbmm(h[..., :n_detectors], h[..., n_detectors:].relu(), self.readout)
        return scores.unflatten(1, rows.numbers.shape[1:3])


def _tables(chunk: Chunk) -> Iterator[tuple[Inputs, Tensor | None, tuple[int, int, int]]]:
    """Each table's rows, its mask, and its number with its first columns among those of all."""
    masks = [None] * len(chunk.tables) if chunk.mask is None else chunk.mask.split(chunk.widths, 1)
    first_number = first_category = 0
    for table, (rows, mask) in enumerate(zip(chunk.tables, masks, strict=True)):
        if rows.numbers.shape[1]:
            yield rows, mask, (table, first_number, first_category)
        first_number += rows.numbers.shape[2]
        first_category += rows.codes.shape[2]
