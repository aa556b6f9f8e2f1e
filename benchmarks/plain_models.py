"""What sksets is timed against: the published blocks written the plain way, and PyG's."""

import torch
from torch import Tensor, nn


class PlainMAB(nn.Module):
    def __init__(self, dim_q: int, dim_k: int, dim: int, heads: int):
        super().__init__()
        self.heads, self.scale = heads, dim**-0.5
        self.fc_q, self.fc_o = nn.Linear(dim_q, dim), nn.Linear(dim, dim)
        self.fc_k, self.fc_v = nn.Linear(dim_k, dim), nn.Linear(dim_k, dim)

    def forward(self, queries: Tensor, keys: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = (
            torch.cat(x.chunk(self.heads, -1))
            for x in (self.fc_q(queries), self.fc_k(keys), self.fc_v(keys))
        )
        scores = torch.bmm(q, k.mT) * self.scale
        if mask is not None:
            scores = scores.masked_fill(~mask.repeat(self.heads, 1)[:, None], -torch.inf)
        h = torch.cat((q + torch.bmm(scores.softmax(-1), v)).chunk(self.heads), -1)
        return h + self.fc_o(h).relu()


class PlainSetTransformer(nn.Module):
    """Two ISABs, a PMA and a linear head."""

    def __init__(self, n_columns: int, dim: int, heads: int, inds: int):
        super().__init__()
        self.learned = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(1, n, dim)) for n in (inds, inds, 1)
        )
        self.reads = nn.ModuleList(PlainMAB(dim, d, dim, heads) for d in (n_columns, dim, dim))
        self.writes = nn.ModuleList(PlainMAB(d, dim, dim, heads) for d in (n_columns, dim))
        self.head = nn.Linear(dim, 1)

    def forward(self, X: Tensor, mask: Tensor) -> Tensor:
        for step, (learned, read) in enumerate(zip(self.learned, self.reads, strict=True)):
            summary = read(learned.repeat(len(X), 1, 1), X, mask)
            if step < len(self.writes):
                X = self.writes[step](X, summary, None)
        return self.head(summary[:, 0])


class GeometricSetTransformer(nn.Module):
    """PyTorch Geometric's aggregation of two SABs and a PMA, between two linear layers."""

    def __init__(self, n_columns: int, dim: int, heads: int, n_outputs: int = 1, ln: bool = False):
        from torch_geometric.nn.aggr import SetTransformerAggregation

        super().__init__()
        self.embed, self.head = nn.Linear(n_columns, dim), nn.Linear(dim, n_outputs)
        self.pool = SetTransformerAggregation(
            dim, num_encoder_blocks=2, num_decoder_blocks=0, heads=heads, layer_norm=ln
        )

    def forward(self, X: Tensor, mask: Tensor) -> Tensor:
        owners = mask.nonzero()[:, 0]
        return self.head(self.pool(self.embed(X[mask]), owners, dim_size=len(X)))
