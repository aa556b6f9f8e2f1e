"""The network behind ``architecture="auto"``: all its members in one batched pass."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from sksets._attention import full_precision, joined
from sksets._model.batch import Inputs, PaddedChunk, SetBatch
from sksets._model.column_dropout import with_hidden_columns
from sksets._model.element_encoder import ElementEncoder
from sksets._model.embeddings import CategoryEmbeddings
from sksets._model.member_blocks import make_blocks
from sksets._model.member_layers import FeedForward, HiddenLinear, MemberLinear
from sksets._model.member_pool import Pool
from sksets._model.pooling import PoolingNetwork
from sksets._model.spec import InputSpec, NetworkSpec

# Statistics identify a training set, so without dropout the network memorises them.
_STATISTICS_DROPOUT = 0.5


class DefaultEncoder(ElementEncoder):
    """Categories and set-level features each scale and shift an element's numbers."""

    def __init__(self, spec: NetworkSpec, rng: torch.Generator):
        super().__init__()
        self.spec = spec
        members, dim = spec.n_estimators, spec.dim_hidden

        def numbers(shape: InputSpec) -> MemberLinear:
            layer = MemberLinear(members, shape.n_numbers, dim, rng, gain=2.0)
            if shape.n_time_columns:
                _start_without_times(layer, shape.n_time_columns)
            return layer

        def categories(shape: InputSpec) -> CategoryEmbeddings:
            return CategoryEmbeddings(members, shape, spec.category_width, rng)

        # The layers of the first table have the names that stored models know them by.
        first_table, *other_tables = spec.tables
        self.numbers = numbers(first_table)
        self.categories = categories(first_table)
        self.set_numbers = None
        if spec.features.n_numbers:
            self.set_numbers = MemberLinear(members, spec.features.n_numbers, 2 * dim, rng)
        self.set_categories = categories(spec.features)
        self.feed_forward = FeedForward(members, dim, spec.ln, rng)
        self.blocks = make_blocks(spec, rng)
        self.add_head(rng)
        self.other_numbers = nn.ModuleList(map(numbers, other_tables))
        self.other_categories = nn.ModuleList(map(categories, other_tables))

    def embed(self, chunk: PaddedChunk) -> Tensor:
        numbers: list[Any] = [self.numbers, *self.other_numbers]
        categories: list[Any] = [self.categories, *self.other_categories]
        # Half precision would round the inputs themselves.
        with full_precision(chunk.features.numbers.device):
            of_the_set = self._set_terms(chunk.features)
            n_set_terms = self.set_categories.n_columns + (self.set_numbers is not None)
            # A history has many small tables, so its features act once on them all.
            at_once = self.spec.tables[0].n_time_columns > 0
            parts = []
            for j, rows in enumerate(chunk.tables):
                terms = [categories[j](rows.codes)] if categories[j] else []
                n_terms = categories[j].n_columns
                if not at_once:
                    terms, n_terms = terms + of_the_set, n_terms + n_set_terms
                parts.append(_modulated(numbers[j](rows.numbers[None]), terms, n_terms))
            h = joined(parts, -2)
            if at_once:
                h = _modulated(h, of_the_set, n_set_terms)
        return self.feed_forward(h)

    def _set_terms(self, features: Inputs) -> list[Tensor]:
        terms = []
        if self.set_categories:
            terms.append(self.set_categories(features.codes[:, None]))
        if self.set_numbers is not None:
            terms.append(self.set_numbers(features.numbers[None, :, None]))
        return terms


class DefaultNetwork(DefaultEncoder, PoolingNetwork):
    """Its head reads the pooled vectors, their sum, the set's size and its statistics."""

    def add_head(self, rng: torch.Generator) -> None:
        spec = self.spec
        members, width = spec.n_estimators, spec.head_width
        self.pool = Pool(spec, rng)
        # The pooled vectors and their sum. Then the size.
        self.mix = HiddenLinear(
            members, (self.pool.n_vectors + 1) * spec.dim_hidden + 1, width, rng
        )
        self.statistics = MemberLinear(members, spec.n_network_statistics, width, rng)
        self.head = FeedForward(members, width, spec.ln, rng)
        self.output = MemberLinear(members, width, spec.output_width, rng, gain=0.1)
        if spec.head_features:
            self.head_numbers = MemberLinear(members, spec.features.n_numbers, width, rng)
            self.head_categories = CategoryEmbeddings(members, spec.head_features, width, rng)

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, B, output_width)."""
        spec = self.spec
        batch = with_hidden_columns(batch, spec)
        pooled = self.pool_batch(batch)
        n_members = len(pooled)
        with full_precision(pooled.device):
            relative_size = batch.sizes[:, None] / spec.typical_size
            linear_part = relative_size.clamp(max=spec.linear_sizes)
            means = pooled[..., -spec.dim_hidden :]
            sums = means * (linear_part + (relative_size - linear_part).log1p())
            log_sizes = batch.sizes[:, None].log1p() - math.log1p(spec.typical_size)
            pooled = torch.cat([pooled, sums, log_sizes.expand(n_members, -1, -1)], -1)
            statistics = batch.statistics[:, : spec.n_network_statistics] * spec.statistics_scale
            statistics = statistics.expand(n_members, -1, -1)
            h = self.mix(batch.dropout(pooled, spec.dropout))
            h = h + self.statistics(batch.dropout(statistics, _STATISTICS_DROPOUT))
            if spec.head_features:
                h = h + self._read_features(batch)
            return self.output(self.head(h))

    def _read_features(self, batch: SetBatch) -> Tensor:
        by_bucket = (chunks[0].features for chunks in batch.buckets)
        numbers, codes = (torch.cat(parts) for parts in zip(*by_bucket, strict=True))
        h = self.head_numbers(numbers[None])
        if self.head_categories:
            # Together, the categories count for half as much as one embedding.
            h = h + self.head_categories(codes) * (4 * self.head_categories.n_columns) ** -0.5
        return h


def _modulated(h: Tensor, terms: list[Tensor], n_terms: int) -> Tensor:
    """Scaled and shifted by the two halves of the terms' sum, which holds `n_terms` vectors."""
    if not terms:
        return h
    scale, shift = sum(terms[1:], terms[0]).chunk(2, -1)
    return h.add(shift + h * scale, alpha=n_terms**-0.5)


@torch.no_grad()
def _start_without_times(layer: MemberLinear, n_times: int) -> None:
    """Start from the row's own columns alone, so that times which say nothing cost little."""
    n_columns = layer.weight.shape[1]
    layer.weight.mul_((n_columns / (n_columns - n_times)) ** 0.5)
    layer.weight[:, -n_times:] = 0
