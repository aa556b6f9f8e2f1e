"""The part of a network that gives each element a vector, whatever head then reads them."""

import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sksets._model.batch import PaddedChunk

# glibc cannot reuse a freed tensor while small live blocks surround it. Unless it is told to
# release such memory, training on a huge set grows the heap.
_RELEASE = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_CHUNKS_PER_RELEASE = 8  # releasing takes time

# Takes a chunk's vectors and the chunk. What it returns has a method `merged`.
Reader = Callable[[Tensor, PaddedChunk], Any]


class ElementEncoder(nn.Module):
    """Embeds the elements, and passes them through attention blocks.

    A block is called as ``block(h, mask)``. An induced block also offers its three steps, ``read``,
    ``summarise`` and ``write``: the first merges exactly over chunks, and the last treats each
    element alone.

    A network is an encoder with a head. It inherits the encoder, so that its weights have the flat
    names that stored models and callbacks know them by.
    """

    blocks: Any

    def add_head(self, rng: torch.Generator) -> None:
        """Create the layers of a head, if there is one. The constructor says when they draw."""

    def embed(self, chunk: PaddedChunk) -> Tensor:
        """(..., B, N, D): each element from its own columns and its set's features."""
        raise NotImplementedError

    def encode(self, chunk: PaddedChunk) -> Tensor:
        """(..., B, N, D): each element of whole sets, given the other elements."""
        h = self.embed(chunk)
        for block in self.blocks:
            h = block(h, chunk.mask)
        return h

    def encode_chunks(self, chunks: Sequence[PaddedChunk]) -> Iterator[Tensor]:
        """`encode` on a bucket, one chunk at a time."""
        if len(chunks) == 1:
            yield self.encode(chunks[0])
            return
        summaries = self._summaries(chunks)
        for chunk in chunks:
            yield self._replay(chunk, summaries)

    def _summaries(self, chunks: Sequence[PaddedChunk]) -> tuple[Any, ...]:
        """One pass over the chunks per block, so that no hidden state of the whole set is held."""
        summaries: tuple[Any, ...] = ()
        for block in self.blocks:
            attended = self._read_all(block.read, chunks, summaries)
            summaries += (block.summarise(attended.values),)
        return summaries

    def _read_all(
        self, reader: Reader, chunks: Sequence[PaddedChunk], summaries: Sequence[Any]
    ) -> Any:
        # Small results kept from every chunk would pin the freed blocks between them, and the
        # heap would grow with the set. So each is merged at once.
        total = self._read(reader, chunks[0], summaries)
        for position, chunk in enumerate(chunks[1:], 1):
            total = total.merged(self._read(reader, chunk, summaries))
            if _RELEASE and position % _CHUNKS_PER_RELEASE == 0 and torch.is_grad_enabled():
                _RELEASE(0)  # the graph does keep something from every chunk
        return total

    def _read(self, reader: Reader, chunk: PaddedChunk, summaries: Sequence[Any]) -> Any:
        def read() -> Any:
            return reader(self._replay(chunk, summaries), chunk)

        if not torch.is_grad_enabled():
            return read()
        # The backward pass recomputes one chunk at a time.
        return checkpoint(read, use_reentrant=False, preserve_rng_state=False)

    def _replay(self, chunk: PaddedChunk, summaries: Sequence[Any]) -> Tensor:
        """The chunk's vectors after the blocks that have a summary."""
        h = self.embed(chunk)
        for block, summary in zip(self.blocks, summaries, strict=False):
            h = block.write(h, summary)
        return h
