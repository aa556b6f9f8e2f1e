"""The published blocks, with the same weights and outputs but less work per element.

Attention from learned queries needs no projection of the elements: `fc_k` folds into the
queries, and `fc_v` applies after the average. The key's bias shifts all scores of a query alike,
so the softmax ignores it.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sksets._attention import (
    Attended,
    add_attention_by_column,
    attend_for_export,
    attend_quickly,
    read_by_head,
    read_elements,
)
from sksets._model.batch import PaddedChunk
from sksets.nn import ISAB, MAB, PMA, SAB

_NARROW = 32  # columns, up to which averaging them first is always cheaper
_LONG = 96  # elements, from which a product per set is as fast as one for the bucket


class _Folded:
    """The steps that choose a shortcut by the size of the sets."""

    is_exported = False  # then it takes no shortcut by a size, as one graph serves all sizes

    def is_long(self, X: Tensor) -> bool:
        return not self.is_exported and X.shape[1] >= _LONG

    def attend_over(
        self, mab: MAB, X: Tensor, keys_and_values: tuple[Tensor, Tensor], mask: Tensor | None
    ) -> Tensor:
        queries = mab.fc_q(X)
        attend = attend_for_export if self.is_exported else attend_quickly
        return _output(mab, queries + attend(queries, *keys_and_values, mask, mab.num_heads))

    def learned_scores(self, mab: MAB, learned: Tensor, X: Tensor) -> Tensor:
        """(B, heads * queries, N)."""
        queries = mab.fc_q(learned[0]).unflatten(-1, (mab.num_heads, -1)).transpose(0, 1)
        folded = (queries * mab.scale) @ mab.fc_k.weight.unflatten(0, (mab.num_heads, -1))
        if self.is_long(X):
            return folded.flatten(0, 1).expand(len(X), -1, -1).bmm(X.mT)
        return linear(X, folded.flatten(0, 1)).mT


class FoldedSAB(_Folded, SAB):
    def forward(self, X: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.attend_over(self.mab, X, _keys_and_values(self.mab, X), mask)


class FoldedISAB(_Folded, ISAB):
    def forward(self, X: Tensor, mask: Tensor | None = None) -> Tensor:
        mab = self.mab0
        if self.is_exported or self._averages_first(X):
            attended = read_elements(self.learned_scores(mab, self.I, X), X, mask, partial=False)
            return self.write(X, self.summarise(attended.values))
        values = linear(X, mab.fc_v.weight)
        values = read_by_head(self.learned_scores(mab, self.I, X), values, mask, mab.num_heads)
        return self.write(X, _keys_and_values(self.mab1, _from_values(mab, self.I, values)))

    def read(self, X: Tensor, chunk: PaddedChunk) -> Attended:
        return read_elements(self.learned_scores(self.mab0, self.I, X), X, chunk.mask, partial=True)

    def summarise(self, averages: Tensor) -> tuple[Tensor, Tensor]:
        return _keys_and_values(self.mab1, _from_averages(self.mab0, self.I, averages))

    def write(self, X: Tensor, summary: tuple[Tensor, Tensor]) -> Tensor:
        mab = self.mab1
        if not self.is_long(X) or not X.is_cpu or isinstance(mab.ln0, nn.LayerNorm):
            return self.attend_over(mab, X, summary, None)
        h = add_attention_by_column(_apply_by_column(mab.fc_q, X.mT), *summary, mab.num_heads)
        return (h + _apply_by_column(mab.fc_o, h).relu_()).mT

    def _averages_first(self, X: Tensor) -> bool:
        """Few or very wide elements are cheaper to project before they are averaged."""
        _, n_points, dim = self.I.shape
        _, size, width = X.shape
        return width <= _NARROW or (size > n_points and width <= dim)


class FoldedPMA(_Folded, PMA):
    def scores(self, X: Tensor) -> Tensor:
        return self.learned_scores(self.mab, self.S, X)

    def read(self, X: Tensor, chunk: PaddedChunk, partial: bool) -> Attended:
        return read_elements(self.scores(X), X, chunk.mask, partial)

    def finish(self, attended: Attended) -> Tensor:
        return _from_averages(self.mab, self.S, attended.values).flatten(1)


def _apply_by_column(layer: nn.Linear, x: Tensor) -> Tensor:
    """From (B, in, N) to (B, out, N)."""
    return torch.baddbmm(layer.bias[:, None], layer.weight.expand(len(x), -1, -1), x)


def _keys_and_values(mab: MAB, X: Tensor) -> tuple[Tensor, Tensor]:
    return linear(X, mab.fc_k.weight * mab.scale), mab.fc_v(X)


def _from_averages(mab: MAB, learned: Tensor, averages: Tensor) -> Tensor:
    """The block's output, from each head's and query's average of the raw elements."""
    values = torch.einsum(
        "bhid,hed->bihe",
        averages.unflatten(1, (mab.num_heads, -1)),
        mab.fc_v.weight.unflatten(0, (mab.num_heads, -1)),
    ).flatten(2)
    return _from_values(mab, learned, values)


def _from_values(mab: MAB, learned: Tensor, values: Tensor) -> Tensor:
    """The block's output, from averaged values that still lack their bias."""
    return _output(mab, values + (mab.fc_q(learned) + mab.fc_v.bias).to(values.dtype))


def _output(mab: MAB, h: Tensor) -> Tensor:
    h = mab.ln0(h)
    return mab.ln1(h + mab.fc_o(h).relu_())
