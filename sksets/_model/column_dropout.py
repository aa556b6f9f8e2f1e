"""Hiding some of each set's columns in training, so that none, which may drift, is relied on.

Hidden means the mean of a number, and the unknown level of a category.
"""

from dataclasses import replace

import torch
from torch import Tensor

from sksets._model.batch import Inputs, PaddedChunk, SetBatch


def with_hidden_columns(batch: SetBatch, rate: float, n_timing: int) -> SetBatch:
    if not batch.training or rate == 0:
        return batch
    buckets = [_hide_columns(chunks, batch, rate, n_timing) for chunks in batch.buckets]
    return replace(batch, buckets=buckets)


def _hide_columns(
    chunks: list[PaddedChunk], batch: SetBatch, rate: float, n_timing: int
) -> list[PaddedChunk]:
    """A set loses the same columns in all its rows, or its other rows would give them away."""
    *kept_of_tables, kept_of_features = _draw_kept_columns(chunks[0], batch, rate, n_timing)
    numbers, codes = _masked(chunks[0].features, kept_of_features)
    features = Inputs(numbers / (1 - rate) if numbers.numel() else numbers, codes)
    hidden = []
    for chunk in chunks:
        pairs = zip(chunk.tables, kept_of_tables, strict=True)
        tables = [_masked(rows, kept) for rows, kept in pairs]
        hidden.append(PaddedChunk(tables, chunk.mask, features))
    return hidden


def _draw_kept_columns(
    chunk: PaddedChunk, batch: SetBatch, rate: float, n_timing: int
) -> list[Inputs]:
    """(B, columns) masks, for each table and then the features, from one draw."""
    inputs = [*chunk.tables, chunk.features]
    widths = [own.numbers.shape[-1] for own in inputs] + [own.codes.shape[-1] for own in inputs]
    draws = batch.uniform((chunk.shape[0], sum(widths)), chunk.features.numbers)
    # The timing always stays, and so does the flag before it, which marks a match or a null row.
    of_tables = draws.split(widths, 1)[: len(chunk.tables)]
    torch._foreach_zero_([own[:, -1 - n_timing :] for own in of_tables])
    kept = (draws < 1 - rate).split(widths, 1)
    return [Inputs(kept[j], kept[len(inputs) + j]) for j in range(len(inputs))]


def _masked(inputs: Inputs, kept: Inputs) -> Inputs:
    def masked(columns: Tensor, mask: Tensor) -> Tensor:
        if columns.numel() == 0:
            return columns  # which saves an operation
        has_rows = columns.ndim == 3
        return columns * (mask[:, None] if has_rows else mask)

    return Inputs(masked(inputs.numbers, kept.numbers), masked(inputs.codes, kept.codes))
