"""A twin of a fitted model with no branch on a size, so that one graph serves sets of any size.

It keeps the model's own layers, and replaces those that choose a shortcut by the shapes they get.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from sksets._attention import attend_for_export
from sksets._model.batch import Chunk, Inputs, SetBatch
from sksets._model.embeddings import MemberEmbedding
from sksets._model.folded_blocks import FoldedISAB, FoldedPMA, FoldedSAB
from sksets._model.kernel_path import FoldKernelPath, KernelPath
from sksets._model.member_blocks import FullBlock
from sksets._model.member_layers import normalised
from sksets._model.model import SetModel
from sksets._model.rare_path import RarePath
from sksets.nn import MAB, SAB


class ExportableModel(nn.Module):
    """`SetModel.predict`, or an encoder's `embed`, in float64 on one padded bucket."""

    def __init__(self, model: SetModel):
        super().__init__()
        self.model = copy.deepcopy(model).cpu().double().eval().requires_grad_(False)
        # A graph cannot branch on a tensor.
        self.has_networks, self.n_top = bool(model.network_weight), model.rare.n_top.tolist()
        for module in self.model.modules():
            module.__class__ = _TWINS.get(type(module), type(module))
        self.kernel = _Kernel(self.model.kernel)
        self.fold_kernel = _FoldKernel(self.model.fold_kernel)

    def forward(self, chunk: Chunk, statistics: Tensor, sizes: Tensor) -> Tensor:
        model, batch = self.model, SetBatch([[chunk]], sizes, statistics)
        if model.readout is not None:
            return model.embed(batch)
        outputs = self.kernel(statistics) + self.fold_kernel(statistics)
        if model.rare.is_active:
            outputs = outputs + _rare(model.rare, chunk, *self.n_top)
        if self.has_networks:
            outputs = outputs + model.network_weight * model(batch).mean(0)
        return outputs


class _Embedding(MemberEmbedding):
    def forward(self, codes: Tensor) -> Tensor:
        return self.widen(self.table[(codes + self.firsts).long()].sum(-3).movedim(-2, 0))


class _FullBlock(FullBlock):
    def forward(self, h: Tensor, mask: Any) -> Tensor:
        q, k, v = self.project(normalised(h, self.ln)).chunk(3, -1)
        k = k * (h.shape[-1] / self.num_heads) ** -0.5
        return self.feed_forward(h + self.output(attend_for_export(q, k, v, mask, self.num_heads)))


def _mab(mab: MAB, queries: Tensor, keys: Tensor, mask: Tensor | None = None) -> Tensor:
    q = mab.fc_q(queries).expand(keys.shape[0], -1, -1)
    mask = torch.ones_like(keys[..., 0]) if mask is None else mask
    read = attend_for_export(q, mab.fc_k(keys) * mab.scale, mab.fc_v(keys), mask, mab.num_heads)
    h = mab.ln0(q + read)
    return mab.ln1(h + mab.fc_o(h).relu())


class _SAB(SAB):
    def forward(self, X: Tensor, mask: Tensor | None = None) -> Tensor:
        return _mab(self.mab, X, X, mask)


class _ISAB(FoldedISAB):
    def forward(self, X: Tensor, mask: Tensor | None = None) -> Tensor:
        return _mab(self.mab1, X, _mab(self.mab0, self.I, X, mask))


class _PMA(FoldedPMA):
    def read(self, X: Tensor, mask: Tensor | None, partial: bool) -> Any:
        return _mab(self.mab, self.S, X, mask)

    def finish(self, attended: Any) -> Tensor:
        return attended.flatten(1)


_TWINS: dict[type, type] = {
    MemberEmbedding: _Embedding,
    FullBlock: _FullBlock,
    SAB: _SAB,
    FoldedSAB: _SAB,
    FoldedISAB: _ISAB,
    FoldedPMA: _PMA,
}


class _Kernel(nn.Module):
    def __init__(self, path: KernelPath):
        super().__init__()
        self.path, self.is_used = path, path.coefficients.flatten(1).any(1).tolist()
        self.focused = nn.Buffer(path.anchors[:, path.focus_columns] * path.focus_weights)
        self.squares = nn.Buffer(path.anchors.square().sum(1))

    def forward(self, statistics: Tensor) -> Tensor:
        path, distances = self.path, {}
        if not statistics.shape[1]:
            return path.offset.expand(statistics.shape[0], -1)
        if self.is_used[0]:
            distances[0] = (statistics[:, None] - path.anchors).abs().sum(2)
        if self.is_used[1]:
            products = (path.anchors @ statistics.T).T
            distances[1] = statistics.square().sum(1, keepdim=True) + self.squares - 2 * products
        if self.is_used[2]:
            focused = statistics.index_select(1, path.focus_columns) * path.focus_weights
            distances[2] = (focused[:, None] - self.focused).abs().sum(2)
        terms = ((d / -path.widths[j]).exp() @ path.coefficients[j] for j, d in distances.items())
        return sum(terms, statistics @ path.linear + path.offset)


class _FoldKernel(nn.Module):
    def __init__(self, path: FoldKernelPath):
        super().__init__()
        self.path = path
        if len(path.widths):
            self.squares = nn.Buffer(path.relevance.square() @ path.anchors.square().T)

    def forward(self, statistics: Tensor) -> Tensor | float:
        path = self.path
        if not len(path.widths):
            return path.offset if len(path.offset) else 0.0
        weighted = statistics * path.relevance[:, None].square()  # (n_folds, B, n_statistics)
        squares = (weighted * statistics).sum(2, keepdim=True) + self.squares[:, None]
        distances = (squares - 2 * weighted @ path.anchors.T).relu().sqrt()
        similarities = (distances / -path.widths[:, None, None]).exp()
        return (similarities @ path.coefficients).sum(0) + path.offset


def _rare(path: RarePath, chunk: Chunk, n_top: int) -> Tensor:
    assert chunk.mask is not None
    n_detectors = path.readout.shape[2]
    scores, number, category = [], 0, 0
    for table, (numbers, codes) in enumerate(chunk.tables):
        weight, bias, embeddings = path.layer(Inputs(numbers, codes), (table, number, category))
        h = numbers @ weight[:, None] + bias[:, None, None]
        if codes.shape[2]:
            h = h + embeddings[:, path.embedding_rows(codes)].sum(-2)
        scores.append(h[..., :n_detectors] + h[..., n_detectors:].relu() @ path.readout[:, None])
        number, category = number + numbers.shape[2], category + codes.shape[2]
    real = chunk.mask.to(path.mix.dtype)
    padded = nn.functional.pad(
        torch.cat(scores, 2) + real.log()[..., None], (0, 0, 0, n_top), value=-torch.inf
    )
    top = padded.topk(n_top, 2).values
    highest = top[:, :, 0]
    mean = (top - highest[:, :, None]).exp().sum(2) / real.sum(1, keepdim=True).clamp(max=n_top)
    return ((highest + mean.log()) @ path.mix + path.offset).mean(0)
