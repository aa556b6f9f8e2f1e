"""Gathering padded batches from flat, encoded sets."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from sksets._data import Store
from sksets._encoding import Encoded, EncodedTable, Encoding
from sksets._model import Inputs, Items, PaddedChunk, SetBatch, send
from sksets._runtime.buckets import Limits, cut_into_buckets
from sksets._runtime.hardware import fits_on

_CPU = torch.device("cpu")
# Larger data is encoded again for every batch. Mapped data may be larger than memory.
_MAX_RESIDENT_BYTES = 2**32
_MAX_RESIDENT_BYTES_IF_MAPPED = 2**28


class Source(Protocol):
    sizes: np.ndarray  # how many rows of each set the networks read
    is_at_hand: bool  # whether a batch needs no more than a gather on the device

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        """The sets `rows`, which ascend in size, each sampled down to `cap` rows per table."""

    def statistics(self, rows: np.ndarray) -> Tensor:
        """The statistics of the sets `rows`, on the CPU."""


def make_source(sets: Store, encoding: Encoding, limits: Limits, device: torch.device) -> Source:
    sizes = encoding.sizes(sets)
    is_half = sets.float_dtype == np.float16 and not sets.is_history
    n_bytes = 4 * len(sets) * encoding.n_statistics
    lengths = [*encoding.n_encoded_rows(sets), len(sets)]
    for n_rows, (width, n_levels) in zip(lengths, encoding.shapes, strict=True):
        n_bytes += int(n_rows) * ((2 if is_half else 4) * width + 4 * len(n_levels))
    fits_host = n_bytes <= (_MAX_RESIDENT_BYTES_IF_MAPPED if sets.folder else _MAX_RESIDENT_BYTES)
    move = device.type != "cpu" and fits_on(device, n_bytes)
    # Sets that share their rows are encoded together, so that must happen on the host.
    if not (fits_host or (move and not sets.is_history)):
        return StreamedSource(sets, encoding, limits, device)
    if fits_host and not is_half:
        encoded = encoding.encode(sets, np.float32)
    else:  # half-precision input stays so once it is encoded. Only batches are ever wider
        dtype, home = torch.float16 if is_half else torch.float32, device if move else _CPU
        encoded = _encode_onto(sets, encoding, dtype, home)
    return ResidentSource(encoded, sizes, limits, device, move, item_counter(sets, encoding))


def item_counter(sets: Store, encoding: Encoding) -> Callable[[np.ndarray], csr_matrix]:
    return lambda rows: encoding.count_items(sets.take(rows))


def _encode_onto(
    sets: Store, encoding: Encoding, dtype: torch.dtype, device: torch.device
) -> Encoded:
    """Elements go to tensors on the device a batch at a time, so no other whole copy exists."""
    lengths = np.maximum(encoding.sizes(sets), 1).sum(1).tolist()
    tables: list[Any] = [
        Inputs(
            torch.empty(n, width, dtype=dtype, device=device),
            torch.empty(n, len(n_levels), dtype=torch.int32, device=device),
        )
        for n, (width, n_levels) in zip(lengths, encoding.shapes, strict=False)
    ]
    done, per_set = [0] * len(tables), []
    for batch in sets.batches(encoding.batch_size):
        encoded = encoding.encode(batch, np.float32)
        for j, part in enumerate(encoded.tables):
            rows = slice(done[j], done[j] + len(part.numbers))
            tables[j].numbers[rows], tables[j].codes[rows] = map(torch.from_numpy, part)
            done[j] = rows.stop
        per_set.append(encoded._replace(tables=[]))
    return Encoded.joined(per_set)._replace(tables=tables)


class ResidentSource:
    """Sets encoded once, with (n_tables, n_sets) `sizes`. With `move`, they live on the device."""

    def __init__(
        self,
        encoded: Encoded,
        sizes: np.ndarray,
        limits: Limits,
        device: torch.device,
        move: bool,
        count_items: Callable[[np.ndarray], csr_matrix] | None = None,
        stored_cap: int | None = None,
    ):
        self.shared, self.count_items = encoded.shared, count_items
        self.sizes, self.limits, self.device = sizes.sum(0), limits, device
        self.home = device if move else _CPU
        self.is_at_hand = self.home == device
        self.counts = np.clip(sizes, 1, stored_cap)  # the elements present in `encoded`
        self.largest = int(self.counts.max())
        self.starts = self.counts.cumsum(1) - self.counts
        *self.tables, self.features = (
            Inputs(*(torch.as_tensor(array, device=self.home) for array in table))
            for table in (*encoded.tables, encoded.features)
        )
        self.set_statistics, self.set_sizes = (
            torch.from_numpy(array).to(self.home) for array in (encoded.statistics, encoded.sizes)
        )

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        per_set = [*self.features, self.set_statistics, self.set_sizes]
        *features, statistics, sizes = self._gather(per_set, rows)
        used = np.clip(self.counts[:, rows], 1, cap)
        # With several tables, sampling can disturb the order of the sizes a little.
        totals, largest = np.maximum.accumulate(used.sum(0)), min(cap or self.largest, self.largest)
        buckets = []
        for bucket, width in cut_into_buckets(totals, self.limits, largest * len(used)):
            own = used[:, bucket]
            widths = own.max(1).tolist() if len(own) > 1 else [width]
            if self.shared is None:
                tables = [self._pad(j, rows[bucket], w, rng) for j, w in enumerate(widths)]
                mask = np.hstack([np.arange(w) < own[j, :, None] for j, w in enumerate(widths)])
            else:
                tables, mask = self._read_shared(rows[bucket], widths, rng)
            sent = None if (mask == 1).all() else send(mask, self.device)
            whole = PaddedChunk(tables, sent, Inputs(*(values[bucket] for values in features)))
            buckets.append(_chunks(whole, self.limits.chunk))
        return SetBatch(buckets, sizes, statistics, partial(self._items, rows))

    def statistics(self, rows: np.ndarray) -> Tensor:
        return self.set_statistics[send(rows, self.home)].cpu()

    def _pad(
        self, table: int, rows: np.ndarray, width: int, rng: np.random.Generator | None
    ) -> Inputs:
        counts = self.counts[table, rows]
        index = np.minimum(np.arange(width), counts[:, None] - 1)
        if rng is not None:
            index[counts > width] = _sample(counts[counts > width], width, rng)
        index += self.starts[table, rows, None]
        numbers, codes = self._gather(list(self.tables[table]), index)
        return Inputs(numbers.to(self.set_sizes.dtype), codes)

    def _read_shared(
        self, rows: np.ndarray, widths: list[int], rng: np.random.Generator | None
    ) -> tuple[list[Inputs], np.ndarray]:
        """The tables and the mask of some histories."""
        tables, weights = [], []
        for table, shared, width in zip(self.tables, self.shared or [], widths, strict=True):
            index, own_weights, columns = shared.read(rows, width, rng)
            numbers, codes = self._gather(list(table), index)
            of_pairs = send(torch.from_numpy(columns).to(numbers.dtype), self.device)
            tables.append(Inputs(torch.cat([numbers, of_pairs], 2), codes))
            weights.append(own_weights)
        mask = np.hstack(weights)
        return tables, mask if mask.max() > 1 else mask > 0

    def _items(self, rows: np.ndarray) -> Items:
        assert self.count_items is not None
        counts = self.count_items(rows)
        arrays = counts.indices.astype(np.int64), counts.data, counts.indptr[:-1].astype(np.int64)
        return Items(*(send(array, self.device) for array in arrays))

    def _gather(self, arrays: list[Tensor], index: np.ndarray) -> list[Tensor]:
        flat = send(index.reshape(-1), self.home)
        gathered = (a.index_select(0, flat).view(*index.shape, *a.shape[1:]) for a in arrays)
        return [send(array, self.device) for array in gathered]


class StreamedSource:
    """Sets that are read and encoded one batch at a time."""

    is_at_hand = False

    def __init__(self, sets: Store, encoding: Encoding, limits: Limits, device: torch.device):
        self.sets, self.encoding, self.limits, self.device = sets, encoding, limits, device
        self.by_table = encoding.sizes(sets)
        self.sizes, self.largest = self.by_table.sum(0), max(1, int(self.by_table.max()))

    def batch(
        self, rows: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        sets = self.sets.take(rows)
        if sets.is_history:  # whose rows are sampled as the batch is gathered
            encoded, stored_cap = self.encoding.encode(sets, np.float32), None
        else:  # sampling the sets as they are read keeps whole large sets from piling up
            parts = [_sampled(encoded, sizes, cap, rng) for encoded, sizes in self._encode(rows)]
            encoded, stored_cap = Encoded.joined(parts) if len(parts) > 1 else parts[0], cap
            rng = None
        count_items = item_counter(sets, self.encoding)
        source = ResidentSource(
            encoded,
            self.by_table[:, rows],
            self.limits,
            self.device,
            False,
            count_items,
            stored_cap,
        )
        source.largest = self.largest
        return source.batch(np.arange(len(rows)), cap, rng)

    def statistics(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.concatenate([e.statistics for e, _ in self._encode(rows)]))

    def _encode(self, rows: np.ndarray) -> Iterator[tuple[Encoded, np.ndarray]]:
        for batch in self.sets.take(rows).batches(self.encoding.batch_size):
            yield self.encoding.encode(batch, np.float32), self.encoding.sizes(batch)


def _sample(sizes: np.ndarray, cap: int, rng: np.random.Generator) -> np.ndarray:
    """(n_sets, cap) distinct places in each set, which all have the same chance.

    A set is turned by a random offset and cut into `cap` runs, and each run gives one place.
    """
    sizes, draws = sizes[:, None], rng.random((len(sizes), cap + 1))
    edges = np.arange(cap + 1) * sizes // cap
    places = edges[:, :-1] + (draws[:, 1:] * np.diff(edges)).astype(int)
    return (places + (draws[:, :1] * sizes).astype(int)) % sizes


def _sampled(
    encoded: Encoded, sizes: np.ndarray, cap: int | None, rng: np.random.Generator | None
) -> Encoded:
    if cap is None or rng is None or sizes.max() <= cap:
        return encoded
    tables = []
    for table, counts in zip(encoded.tables, np.maximum(sizes, 1), strict=True):
        places = np.tile(np.arange(cap), (len(counts), 1))
        places[counts > cap] = _sample(counts[counts > cap], cap, rng)
        kept = (places + (counts.cumsum() - counts)[:, None])[places < counts[:, None]]
        tables.append(EncodedTable(*(array[kept] for array in table)))
    return encoded._replace(tables=tables)


def _chunks(whole: PaddedChunk, limit: int | None) -> list[PaddedChunk]:
    # A set this large is alone in its bucket.
    if limit is None or whole.shape[1] <= limit or whole.shape[0] > 1:
        return [whole]
    chunks, firsts = [], np.cumsum([0, *whole.widths[:-1]]).tolist()
    for start in range(0, whole.shape[1], limit):
        parts = [slice(max(start - first, 0), max(start + limit - first, 0)) for first in firsts]
        pairs = zip(whole.tables, parts, strict=True)
        tables = [Inputs(rows.numbers[:, part], rows.codes[:, part]) for rows, part in pairs]
        mask = None if whole.mask is None else whole.mask[:, start : start + limit]
        chunks.append(PaddedChunk(tables, mask, whole.features))
    return chunks
