"""Hiding some of each set's columns in training, so that none, which may drift, is relied on.

Hidden means the mean of a number, and the unknown level of a category.
"""

from dataclasses import replace

import torch
from torch import Tensor

from sksets._model.batch import Inputs, PaddedChunk, SetBatch
from sksets._model.spec import NetworkSpec


def with_hidden_columns(batch: SetBatch, spec: NetworkSpec) -> SetBatch:
    if not batch.training or spec.column_dropout == 0:
        return batch
    return replace(batch, buckets=[_hide_columns(chunks, batch, spec) for chunks in batch.buckets])


def _hide_columns(
    chunks: list[PaddedChunk], batch: SetBatch, spec: NetworkSpec
) -> list[PaddedChunk]:
    """A set loses the same columns in all its rows, or its other rows would give them away."""
    *kept_of_tables, kept_of_features = _draw_kept_columns(chunks[0], batch, spec)
    numbers, codes = _masked(chunks[0].features, kept_of_features)
    features = Inputs(numbers / (1 - spec.column_dropout) if numbers.numel() else numbers, codes)
    return [
        PaddedChunk(list(map(_masked, chunk.tables, kept_of_tables)), chunk.mask, features)
        for chunk in chunks
    ]


def _draw_kept_columns(chunk: PaddedChunk, batch: SetBatch, spec: NetworkSpec) -> list[Inputs]:
    """(B, columns) masks, for each table and then the features, from one draw."""
    inputs = [*spec.tables, spec.features]
    widths = [own.n_numbers for own in inputs] + [len(own.n_levels) for own in inputs]
    draws = batch.uniform((chunk.shape[0], sum(widths)), chunk.features.numbers)
    # The time columns always stay, and so does the flag before them: a match or the null row.
    of_tables = zip(draws.split(widths, 1), spec.tables, strict=False)
    torch._foreach_zero_([own[:, -1 - table.n_time_columns :] for own, table in of_tables])
    kept = (draws < 1 - spec.column_dropout).split(widths, 1)
    return [Inputs(kept[j], kept[len(inputs) + j]) for j in range(len(inputs))]


def _masked(inputs: Inputs, kept: Inputs) -> Inputs:
    def masked(columns: Tensor, mask: Tensor) -> Tensor:
        if columns.numel() == 0:
            return columns  # which saves an operation
        has_rows = columns.ndim == 3
        return columns * (mask[:, None] if has_rows else mask)

    return Inputs(masked(inputs.numbers, kept.numbers), masked(inputs.codes, kept.codes))
