"""How a network walks over buckets and chunks, whatever its layers."""

import functools
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sksets._attention import element_weights
from sksets._model.batch import Chunk, SetBatch
from sksets._model.heap import release_freed_memory

_CHUNKS_PER_RELEASE = 8  # releasing takes time


class PoolingNetwork(nn.Module):
    """Embeds elements, passes them through blocks and pools each set.

    A block is called as ``block(h, mask)``. An induced block also offers its three steps, ``read``,
    ``summarise`` and ``write``: the first merges exactly over chunks, and the last treats each
    element alone. The pool offers ``read``, ``finish`` and ``scores``.
    """

    blocks: Any
    pool: Any

    def embed(self, chunk: Chunk) -> Tensor:
        raise NotImplementedError

    def pool_batch(self, batch: SetBatch) -> Tensor:
        """Pooled vectors, (..., B, width), in the precision of the batch."""
        calls = [
            functools.partial(self._pool_chunks, chunks)
            if chunks[1:]
            else functools.partial(self.pool_whole, chunks[0])
            for chunks in batch.buckets
        ]
        if batch.workers is not None:
            # The largest sets come last, and should start first.
            pooled = list(batch.workers.differentiable(calls[::-1], list(self.parameters())))[::-1]
        else:
            pooled = [call() for call in calls]
        return (torch.cat(pooled, -2) if len(pooled) > 1 else pooled[0]).to(batch.sizes.dtype)

    def pool_whole(self, chunk: Chunk) -> Tensor:
        return self.pool.finish(self.read_pool(self._elements(chunk), chunk, False))

    def read_pool(self, h: Tensor, chunk: Chunk, partial: bool) -> Any:
        return self.pool.read(h, chunk.mask, partial)

    def pooling_weights(self, chunks: Sequence[Chunk]) -> Tensor:
        """Each element's weight in the attention pool, (B, N), averaged over heads and members."""
        if len(chunks) == 1:
            scores = self.pool.scores(self._elements(chunks[0]))
        else:
            summaries = self._summaries(chunks)
            parts = (self.pool.scores(self._replay(chunk, summaries)) for chunk in chunks)
            first = next(parts)
            scores = first.new_empty(*first.shape[:-1], sum(c.shape[1] for c in chunks))
            places = scores.split([chunk.shape[1] for chunk in chunks], -1)
            for place, part in zip(places, chain([first], parts), strict=True):
                place.copy_(part)
        weights = element_weights(scores, chunks[0].mask).mean(-2)
        return weights.reshape(-1, *weights.shape[-2:]).mean(0)

    def _elements(self, chunk: Chunk) -> Tensor:
        h = self.embed(chunk)
        for block in self.blocks:
            h = block(h, chunk.mask)
        return h

    def _pool_chunks(self, chunks: Sequence[Chunk]) -> Tensor:
        return self.pool.finish(self._read_all(self.pool, chunks, self._summaries(chunks)))

    def _summaries(self, chunks: Sequence[Chunk]) -> tuple[Any, ...]:
        """One pass over the chunks per block, so that no hidden state of the whole set is held."""
        summaries: tuple[Any, ...] = ()
        for block in self.blocks:
            summaries += (block.summarise(self._read_all(block, chunks, summaries).values),)
        return summaries

    def _read_all(self, stage: Any, chunks: Sequence[Chunk], summaries: Sequence[Any]) -> Any:
        # Small results kept from every chunk would pin the freed blocks between them, and the
        # heap would grow with the set. So each is merged at once.
        total = self._read(stage, chunks[0], summaries)
        for position, chunk in enumerate(chunks[1:], 1):
            total = total.merged(self._read(stage, chunk, summaries))
            if position % _CHUNKS_PER_RELEASE == 0 and torch.is_grad_enabled():
                release_freed_memory()  # the graph does keep something from every chunk
        return total

    def _read(self, stage: Any, chunk: Chunk, summaries: Sequence[Any]) -> Any:
        def read() -> Any:
            h = self._replay(chunk, summaries)
            if stage is self.pool:
                return self.read_pool(h, chunk, True)
            return stage.read(h, chunk.mask, True)

        if not torch.is_grad_enabled():
            return read()
        # The backward pass recomputes one chunk at a time.
        return checkpoint(read, use_reentrant=False, preserve_rng_state=False)

    def _replay(self, chunk: Chunk, summaries: Sequence[Any]) -> Tensor:
        h = self.embed(chunk)
        for block, summary in zip(self.blocks, summaries, strict=False):
            h = block.write(h, summary)
        return h


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    """The (..., N, D) elements of several tables as one set."""
    return torch.cat(list(parts), -2) if len(parts) > 1 else parts[0]
