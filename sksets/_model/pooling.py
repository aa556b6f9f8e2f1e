"""What the heads with an output per set share: pooling the vectors of an element encoder."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

from torch import Tensor

from sksets._attention import element_weights, joined
from sksets._model.batch import PaddedChunk, SetBatch
from sksets._model.element_encoder import ElementEncoder


class PoolingNetwork(ElementEncoder):
    """Its pool offers ``read``, whose results merge over chunks, ``finish`` and ``scores``."""

    pool: Any

    def pool_batch(self, batch: SetBatch) -> Tensor:
        """Pooled vectors, (..., B, width), in the precision of the batch."""
        pool_whole = batch.compiled_pooling or PoolingNetwork.pool_whole
        pooled = [
            pool_whole(self, chunks[0]) if len(chunks) == 1 else self._pool_chunks(chunks)
            for chunks in batch.buckets
        ]
        return joined(pooled, -2).to(batch.sizes.dtype)

    def pool_whole(self, chunk: PaddedChunk) -> Tensor:
        return self.pool.finish(self.pool.read(self.encode(chunk), chunk, partial=False))

    def pooling_weights(self, chunks: Sequence[PaddedChunk]) -> Tensor:
        """Each element's weight in the attention pool, (B, N), averaged over heads and members."""
        parts = map(self.pool.scores, self.encode_chunks(chunks))
        first = next(parts)
        # One tensor, as scores kept per chunk would pin the freed memory between them.
        widths = [chunk.shape[1] for chunk in chunks]
        scores = first.new_empty(*first.shape[:-1], sum(widths))
        for place, part in zip(scores.split(widths, -1), chain([first], parts), strict=True):
            place.copy_(part)
        weights = element_weights(scores, chunks[0].mask).mean(-2)
        return weights.reshape(-1, *weights.shape[-2:]).mean(0)

    def _pool_chunks(self, chunks: Sequence[PaddedChunk]) -> Tensor:
        """For a set that is too large to encode at once."""
        reader = partial(self.pool.read, partial=True)
        return self.pool.finish(self._read_all(reader, chunks, self._summaries(chunks)))
