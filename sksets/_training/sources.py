"""Gathering padded batches from flat, encoded sets."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from sksets._data import SetArray, windows
from sksets._training.hardware import fits_on, send
from sksets._training.layout import Limits, cut_into_groups
from sksets.nn._batch import Chunk, SetBatch
from sksets.preprocessing._encoding import Encoded, Encoding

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


def make_source(sets: SetArray, encoding: Encoding, limits: Limits, device: torch.device) -> Source:
    n_bytes = 4 * int(sets.sizes.sum()) * (encoding.n_numbers + len(encoding.vocabularies))
    n_bytes += 4 * len(sets) * encoding.n_statistics
    if n_bytes > (_MAX_RESIDENT_BYTES_IF_MAPPED if sets._mapped else _MAX_RESIDENT_BYTES):
        return StreamedSource(sets, encoding, limits, device)
    encoded = encoding.encode(sets, encoding.lookups(sets), np.float32)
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
        self.numbers, self.codes, *self.per_set = (
            torch.from_numpy(array).to(self.home)
            for array in (*encoded, sizes.astype(encoded.numbers.dtype))
        )

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        set_numbers, set_codes, statistics, sizes = self._gather(self.per_set, rows)
        counts = self.counts[rows]
        used = counts if cap is None else np.minimum(counts, cap)
        groups = []
        for group, width in cut_into_groups(
            used, self.limits, min(cap or self.largest, self.largest)
        ):
            slots = np.arange(width)
            index = np.minimum(slots, counts[group, None] - 1)
            if rng is not None:
                for row in np.flatnonzero(counts[group] > width):
                    index[row] = _sample(counts[group][row], width, rng)
            index += self.starts[rows[group], None]
            numbers, codes = self._gather([self.numbers, self.codes], index)
            padded = used[group][0] < width
            mask = send(slots < used[group, None], self.device) if padded else None
            whole = Chunk(numbers, codes, mask, set_numbers[group], set_codes[group])
            groups.append(_chunks(whole, self.limits.chunk))
        return SetBatch(groups, sizes, statistics)

    def statistics(self, rows: np.ndarray) -> Tensor:
        return self.per_set[2].cpu()[rows]

    def _gather(self, arrays: list[Tensor], index: np.ndarray) -> list[Tensor]:
        flat = send(index.reshape(-1), self.home)
        gathered = (a.index_select(0, flat).view(*index.shape, *a.shape[1:]) for a in arrays)
        return [send(array, self.device) for array in gathered]


class StreamedSource:
    """Sets that are read and encoded one batch at a time."""

    def __init__(self, sets: SetArray, encoding: Encoding, limits: Limits, device: torch.device):
        self.sets, self.encoding, self.limits, self.device = sets, encoding, limits, device
        self.sizes, self.largest = sets.sizes, max(1, int(sets.sizes.max()))
        self.lookups = encoding.lookups(sets)

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        # Sampling each window as it is read keeps whole large sets from piling up.
        parts = [_sampled(encoded, sizes, cap, rng) for encoded, sizes in self._windows(rows)]
        encoded = Encoded(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
        source = ResidentSource(encoded, self.sizes[rows], self.limits, self.device, False, cap)
        source.largest = self.largest
        return source.batch(np.arange(len(rows)), cap)

    def statistics(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate([e.statistics for e, _ in self._windows(rows)]))

    def _windows(self, rows: np.ndarray) -> Iterator[tuple[Encoded, np.ndarray]]:
        for window in windows(self.sets[rows], self.encoding.window):
            yield self.encoding.encode(window, self.lookups, np.float32), window.sizes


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
    return encoded._replace(numbers=encoded.numbers[kept], codes=encoded.codes[kept])


def _chunks(whole: Chunk, limit: int | None) -> list[Chunk]:
    # A set this large is alone in its group, so there is no mask to split.
    if limit is None or whole.numbers.shape[1] <= limit:
        return [whole]
    pairs = zip(whole.numbers.split(limit, 1), whole.codes.split(limit, 1), strict=True)
    return [whole._replace(numbers=numbers, codes=codes) for numbers, codes in pairs]
