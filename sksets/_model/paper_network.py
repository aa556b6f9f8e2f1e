"""The network behind ``architecture="paper"``."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sksets._attention import full_precision, joined
from sksets._model.batch import PaddedChunk, SetBatch
from sksets._model.embeddings import MemberEmbedding
from sksets._model.folded_blocks import FoldedISAB, FoldedPMA, FoldedSAB
from sksets._model.pooling import PoolingNetwork
from sksets._model.spec import NetworkSpec
from sksets.nn import ISAB, PMA


class PaperNetwork(PoolingNetwork):
    """`SetTransformer`, under the same weight names, reading encoded columns."""

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__()
        dim, heads, ln = spec.dim_hidden, spec.num_heads, spec.ln
        self.spec, inputs = spec, (*spec.tables, spec.features)
        widths = (own.n_numbers + spec.category_width * len(own.n_levels) for own in inputs)
        dim_input = sum(widths) + _n_flags(spec)
        # On the meta device, torch's own initialisation draws nothing from the global generator.
        with torch.device("meta"):
            self.blocks = nn.ModuleList(
                FoldedISAB(width, dim, heads, spec.num_inds, ln)
                if spec.block == "isab"
                else FoldedSAB(width, dim, heads, ln)
                for width in [dim_input] + [dim] * (spec.num_blocks - 1)
            )
            self.pool = FoldedPMA(dim, heads, spec.num_seeds, ln)
            self.seed_block = (
                FoldedSAB(dim, dim, heads, ln) if spec.num_seeds > 1 else nn.Identity()
            )
            self.head = nn.Linear(spec.num_seeds * dim, spec.output_width)
        self.to_empty(device="cpu")
        for module in self.modules():
            _initialise(module, rng)
        self.categories = nn.ModuleList(
            MemberEmbedding(1, [n_levels], table.width, spec.category_width, rng)
            for own in inputs
            for n_levels, table in zip(own.n_levels, own.embeddings, strict=True)
        )

    def embed(self, chunk: PaddedChunk) -> Tensor:
        """Each table's columns have their own places, which are zero in the other tables."""
        n_flags, features = _n_flags(self.spec), chunk.features
        if not (self.categories or features.numbers.shape[1] or n_flags):
            return chunk.tables[0].numbers
        embeddings = iter(self.categories)

        def embedded(codes: Tensor) -> list[Tensor]:
            return [next(embeddings)(column[..., None])[0] for column in codes.unbind(-1)]

        of_tables = [embedded(table.codes) for table in chunk.tables]
        of_features = embedded(features.codes[:, None])
        flag = features.numbers.new_ones(1, 1, 1)
        # Each part comes with the table that it belongs to, or None if it belongs to all.
        parts: list[tuple[int | None, Tensor]] = []
        parts += [(j, table.numbers) for j, table in enumerate(chunk.tables)]
        parts += [(None, features.numbers[:, None])]
        parts += [(j, part) for j, own in enumerate(of_tables) for part in own]
        parts += [(None, part) for part in of_features]
        parts += [(j, flag) for j in range(n_flags)]

        stacked = []
        for position, rows in enumerate(chunk.tables):
            shape = rows.numbers.shape[:2]
            columns = [
                part.expand(*shape, -1)
                if owner in (None, position)
                else part.new_zeros(*shape, part.shape[-1])
                for owner, part in parts
            ]
            stacked.append(torch.cat(columns, -1))
        return joined(stacked, -2)

    def forward(self, batch: SetBatch) -> Tensor:
        pooled = self.pool_batch(batch)
        with full_precision(pooled.device):
            seeds = self.seed_block(pooled.unflatten(1, (self.spec.num_seeds, -1)))
            return self.head(batch.dropout(seeds.flatten(1), self.spec.dropout))


class PaperEnsemble(nn.Module):
    """Published networks that share each batch."""

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__()
        self.members: Sequence[PaperNetwork] = nn.ModuleList(  # type: ignore[assignment]
            PaperNetwork(spec, rng) for _ in range(spec.n_estimators)
        )

    def forward(self, batch: SetBatch) -> Tensor:
        return torch.stack([member(batch) for member in self.members])

    def pooling_weights(self, chunks: Sequence[PaddedChunk]) -> Tensor:
        return torch.stack([member.pooling_weights(chunks) for member in self.members]).mean(0)


def _n_flags(spec: NetworkSpec) -> int:
    """Among several tables, a flag says which an element is from."""
    return len(spec.tables) if len(spec.tables) > 1 else 0


def _initialise(module: nn.Module, rng: torch.Generator) -> None:
    """The published initial distributions, drawn from `rng`."""
    if isinstance(module, nn.Linear):
        bound = module.in_features**-0.5
        for parameter in module.parameters():
            nn.init.uniform_(parameter, -bound, bound, generator=rng)
    elif isinstance(module, nn.LayerNorm):
        module.reset_parameters()
    elif isinstance(module, ISAB | PMA):
        nn.init.xavier_uniform_(module.I if isinstance(module, ISAB) else module.S, generator=rng)
