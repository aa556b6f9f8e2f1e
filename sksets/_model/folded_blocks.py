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
    attend_quickly,
    read_by_head,
    read_elements,
)
from sksets.nn import ISAB, MAB, PMA, SAB

_NARROW = 32  # columns, up to which averaging them first is always cheaper
_LONG = 96  # elements, from which a product per set is as fast as one for the bucket


class FoldedSAB(SAB):
    def forward(self, X: Tensor, mask: Tensor | None = None) -> Tensor:
        return _attend_over(self.mab, self.mab.fc_q(X), _keys_and_values(self.mab, X), mask)


class FoldedISAB(ISAB):
    def forward(self, X: Tensor, mask: Tensor | None = None) -> Tensor:
        _, points, dim = self.I.shape
        if X.shape[2] <= _NARROW or (X.shape[1] > points and X.shape[2] <= dim):
            return self.write(X, self.summarise(self.read(X, mask, False).values))
        # Few or very wide elements are cheaper to project before they are averaged.
        mab = self.mab0
        values = linear(X, mab.fc_v.weight)
        values = read_by_head(_scores(mab, self.I, X), values, mask, mab.num_heads)
        return self.write(X, _keys_and_values(self.mab1, _from_values(mab, self.I, values)))

    def read(self, X: Tensor, mask: Tensor | None, partial: bool) -> Attended:
        return read_elements(_scores(self.mab0, self.I, X), X, mask, partial)

    def summarise(self, averages: Tensor) -> tuple[Tensor, Tensor]:
        return _keys_and_values(self.mab1, _from_averages(self.mab0, self.I, averages))

    def write(self, X: Tensor, summary: tuple[Tensor, Tensor]) -> Tensor:
        mab = self.mab1
        if X.shape[1] < _LONG or not X.is_cpu or isinstance(mab.ln0, nn.LayerNorm):
            return _attend_over(mab, mab.fc_q(X), summary, None)
        h = add_attention_by_column(_apply_by_column(mab.fc_q, X.mT), *summary, mab.num_heads)
        return (h + _apply_by_column(mab.fc_o, h).relu_()).mT


class FoldedPMA(PMA):
    def scores(self, X: Tensor) -> Tensor:
        return _scores(self.mab, self.S, X)

    def read(self, X: Tensor, mask: Tensor | None, partial: bool) -> Attended:
        return read_elements(self.scores(X), X, mask, partial)

    def finish(self, attended: Attended) -> Tensor:
        return _from_averages(self.mab, self.S, attended.values).flatten(1)


def _apply_by_column(layer: nn.Linear, x: Tensor) -> Tensor:
    """From (B, in, N) to (B, out, N)."""
    return torch.baddbmm(layer.bias[:, None], layer.weight.expand(len(x), -1, -1), x)


def _keys_and_values(mab: MAB, X: Tensor) -> tuple[Tensor, Tensor]:
    return linear(X, mab.fc_k.weight * mab.scale), mab.fc_v(X)


def _attend_over(mab: MAB, q: Tensor, kv: tuple[Tensor, Tensor], mask: Tensor | None) -> Tensor:
    return _output(mab, q + attend_quickly(q, *kv, mask, mab.num_heads))


def _scores(mab: MAB, learned: Tensor, X: Tensor) -> Tensor:
    """(B, heads * queries, N)."""
    queries = mab.fc_q(learned[0]).unflatten(-1, (mab.num_heads, -1)).transpose(0, 1)
    folded = (queries * mab.scale) @ mab.fc_k.weight.unflatten(0, (mab.num_heads, -1))
    if X.shape[1] < _LONG:
        return linear(X, folded.flatten(0, 1)).mT
    return folded.flatten(0, 1).expand(len(X), -1, -1).bmm(X.mT)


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
