"""Gathering padded batches from flat, encoded sets."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from sksets._data import Store
from sksets._encoding import Encoded, EncodedTable, Encoding
from sksets._model import Chunk, Inputs, SetBatch
from sksets._runtime.buckets import Limits, cut_into_buckets
from sksets._runtime.hardware import fits_on, send

# Larger data is encoded again for every batch. Mapped data may be larger than memory.
_MAX_RESIDENT_BYTES = 2**32
_MAX_RESIDENT_BYTES_IF_MAPPED = 2**28


class Source(Protocol):
    sizes: np.ndarray

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        """The sets `rows`, which ascend in size, each sampled down to `cap` elements."""

    def statistics(self, rows: np.ndarray) -> Tensor:
        """The statistics of the sets `rows`, on the CPU."""


def make_source(sets: Store, encoding: Encoding, limits: Limits, device: torch.device) -> Source:
    n_bytes = (
        4 * int(sets.sizes.sum()) * (encoding.elements.width + len(encoding.elements.n_levels))
    )
    n_bytes += 4 * len(sets) * encoding.n_statistics
    if n_bytes > (_MAX_RESIDENT_BYTES_IF_MAPPED if sets.folder else _MAX_RESIDENT_BYTES):
        return StreamedSource(sets, encoding, limits, device)
    encoded = encoding.encode(sets, np.float32)
    return ResidentSource(encoded, sets.sizes, limits, device, fits_on(device, n_bytes))


class ResidentSource:
    """Sets encoded once. With `move`, they are also sent to the device once."""

    def __init__(
        self,
        encoded: Encoded,
        sizes: np.ndarray,
        limits: Limits,
        device: torch.device,
        move: bool,
        stored_cap: int | None = None,
    ):
        self.sizes, self.limits, self.device = sizes, limits, device
        self.home = device if move else torch.device("cpu")
        self.counts = np.clip(sizes, 1, stored_cap)  # the elements present in `encoded`
        self.largest = int(self.counts.max())
        self.starts = self.counts.cumsum() - self.counts
        self.elements, self.features = (
            Inputs(*(torch.from_numpy(array).to(self.home) for array in table))
            for table in (encoded.elements, encoded.features)
        )
        self.set_statistics, self.set_sizes = (
            torch.from_numpy(array).to(self.home)
            for array in (encoded.statistics, sizes.astype(encoded.elements.numbers.dtype))
        )

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        per_set = [*self.features, self.set_statistics, self.set_sizes]
        *features, statistics, sizes = self._gather(per_set, rows)
        counts = self.counts[rows]
        used = counts if cap is None else np.minimum(counts, cap)
        buckets = []
        for bucket, width in cut_into_buckets(
            used, self.limits, min(cap or self.largest, self.largest)
        ):
            slots = np.arange(width)
            index = np.minimum(slots, counts[bucket, None] - 1)
            if rng is not None:
                for row in np.flatnonzero(counts[bucket] > width):
                    index[row] = _sample(counts[bucket][row], width, rng)
            index += self.starts[rows[bucket], None]
            elements = Inputs(*self._gather(list(self.elements), index))
            padded = used[bucket][0] < width
            mask = send(slots < used[bucket, None], self.device) if padded else None
            whole = Chunk(elements, mask, Inputs(*(values[bucket] for values in features)))
            buckets.append(_chunks(whole, self.limits.chunk))
        return SetBatch(buckets, sizes, statistics)

    def statistics(self, rows: np.ndarray) -> Tensor:
        return self.set_statistics.cpu()[rows]

    def _gather(self, arrays: list[Tensor], index: np.ndarray) -> list[Tensor]:
        flat = send(index.reshape(-1), self.home)
        gathered = (a.index_select(0, flat).view(*index.shape, *a.shape[1:]) for a in arrays)
        return [send(array, self.device) for array in gathered]


class StreamedSource:
    """Sets that are read and encoded one batch at a time."""

    def __init__(self, sets: Store, encoding: Encoding, limits: Limits, device: torch.device):
        self.sets, self.encoding, self.limits, self.device = sets, encoding, limits, device
        self.sizes, self.largest = sets.sizes, max(1, int(sets.sizes.max()))

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        # Sampling the sets as they are read keeps whole large sets from piling up.
        parts = [_sampled(encoded, sizes, cap, rng) for encoded, sizes in self._encode(rows)]
        encoded = _joined(parts) if parts[1:] else parts[0]
        source = ResidentSource(encoded, self.sizes[rows], self.limits, self.device, False, cap)
        source.largest = self.largest
        return source.batch(np.arange(len(rows)), cap)

    def statistics(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate([e.statistics for e, _ in self._encode(rows)]))

    def _encode(self, rows: np.ndarray) -> Iterator[tuple[Encoded, np.ndarray]]:
        for batch in self.sets.take(rows).batches(self.encoding.batch_size):
            yield self.encoding.encode(batch, np.float32), batch.sizes


def _sample(size: int, cap: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(size, cap, replace=False, shuffle=False) if size > cap else np.arange(size)


def _sampled(
    encoded: Encoded, sizes: np.ndarray, cap: int | None, rng: np.random.Generator | None
) -> Encoded:
    if cap is None or rng is None or sizes.max() <= cap:
        return encoded
    counts = np.maximum(sizes, 1)
    pairs = zip(counts.cumsum() - counts, counts, strict=True)
    kept = np.concatenate([start + _sample(count, cap, rng) for start, count in pairs])
    return encoded._replace(elements=EncodedTable(*(array[kept] for array in encoded.elements)))


def _joined(parts: list[Encoded]) -> Encoded:
    elements, features, statistics = zip(*parts, strict=True)
    return Encoded(
        EncodedTable(*map(np.concatenate, zip(*elements, strict=True))),
        EncodedTable(*map(np.concatenate, zip(*features, strict=True))),
        np.concatenate(statistics),
    )


def _chunks(whole: Chunk, limit: int | None) -> list[Chunk]:
    # A set this large is alone in its bucket, so there is no mask to split.
    if limit is None or whole.shape[1] <= limit:
        return [whole]
    pairs = zip(*(values.split(limit, 1) for values in whole.elements), strict=True)
    return [whole._replace(elements=Inputs(*pair)) for pair in pairs]
