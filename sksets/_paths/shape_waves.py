"""Random waves over the elements. They stand for a Gaussian kernel, and store no training point."""

from typing import NamedTuple

import torch
from torch import Tensor

from sksets._model import Inputs, PaddedChunk, SetBatch

_CELLS = 2**18  # elements times waves, which stay in the cache
_CUDA_CELLS = 2**25


class Waves(NamedTuple):
    """A wave reads an element's numbers and codes, and then those of its set.

    A code times a random angle gives each level a phase of its own, with no table.
    """

    directions: Tensor  # (n_columns, n_waves)
    levels: Tensor  # the codes that are told apart. The rarer levels count as the last
    # A feature is the mean over the elements. With this size, it is their sum over that size.
    summed_size: Tensor  # zero for none
    gains: Tensor  # of each feature

    def features(self, batch: SetBatch, dtype: torch.dtype, step: int = 1) -> Tensor:
        """(B, n_features) in float64. With a `step`, they are estimated from fewer elements.

        They are the pooled cosines, sines and flags of levels, and then the set's own columns.
        """
        found = []
        for chunks in batch.buckets:
            sums = torch.stack([self._sums(chunk, dtype, step) for chunk in chunks]).sum(0)
            means = sums[:, :-1] / sums[:, -1:]
            sizes = torch.cat([_weights(chunk) for chunk in chunks], 1).sum(1, keepdim=True)
            pooled = torch.where(self.summed_size > 0, means * sizes / self.summed_size, means)
            numbers, codes = chunks[0].features
            found.append(torch.cat([pooled, numbers.double(), self._flags(codes).double()], 1))
        return torch.cat(found) * self.gains

    def _sums(self, chunk: PaddedChunk, dtype: torch.dtype, step: int) -> Tensor:
        """Over each set's elements, with their count in a last column."""
        rows = Inputs(*(own[:, ::step] for own in chunk.tables[0]))
        weights, columns = _weights(chunk)[:, None, ::step].to(dtype), self._columns(rows).to(dtype)
        of_sets = self._columns(chunk.features)[:, None].expand(-1, columns.shape[1], -1)
        columns = torch.cat([columns, of_sets.to(columns)], 2)
        cells = _CUDA_CELLS if columns.is_cuda else _CELLS
        cosines, sines = [], []
        for directions in self.directions.to(columns).split(32 + cells // weights.numel(), 1):
            phases = columns @ directions
            cosines.append(weights @ phases.cos())
            sines.append(weights @ phases.sin_())
        counts = weights @ self._flags(rows.codes).to(weights), weights.sum(2, keepdim=True)
        return torch.cat([*cosines, *sines, *counts], 2)[:, 0].double()

    def _columns(self, inputs: Inputs) -> Tensor:
        codes = inputs.codes.clamp(max=len(self.levels) - 1)
        return torch.cat([inputs.numbers, codes.to(inputs.numbers)], -1)

    def _flags(self, codes: Tensor) -> Tensor:
        return (codes.clamp(max=len(self.levels) - 1)[..., None] == self.levels).flatten(-2)


def _weights(chunk: PaddedChunk) -> Tensor:
    numbers = chunk.tables[0].numbers
    return numbers.new_ones(chunk.shape) if chunk.mask is None else chunk.mask.to(numbers)
