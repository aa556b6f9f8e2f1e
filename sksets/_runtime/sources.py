"""Gathering padded batches from encoded sets.

A source hands out *pieces*. Each is a whole set, unless a model of elements has cut a large one up.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._data import Store, cuts_by_size, expand, starts_of
from sksets._encoding import Columns, Encoded, Encoding, Pieces, RowIndex, count_items
from sksets._model import Inputs, Items, PaddedChunk, SetBatch, send
from sksets._runtime.buckets import Limits, cut_into_buckets
from sksets._runtime.hardware import fits_on

# Larger data is encoded again for every batch. Mapped data may be larger than memory.
_MAX_RESIDENT_BYTES = 2**32
_MAX_RESIDENT_BYTES_IF_MAPPED = 2**28
_MAX_SETS_PER_ROW = 32  # with more, reading each set anew would take too long, so all stay encoded
_WHOLE_BATCH_ELEMENTS = 2**15  # in a batch that takes no step


class Source:
    """This one encodes the sets anew for each batch, so it holds none of them."""

    is_at_hand = False  # whether a batch needs no more than a gather on the device

    def __init__(
        self, sets: Store, encoding: Encoding, pieces: Pieces, limits: Limits, device: torch.device
    ):
        self.sets, self.encoding, self.pieces = sets, encoding, pieces
        self.limits, self.device = limits, device
        # (n_tables, n_pieces): how many rows the networks read.
        self.by_table = pieces.sizes[None] if encoding.per_element else encoding.sizes(sets)
        self.sizes, self.largest = self.by_table.sum(0), int(self.by_table.max(initial=1))

    def batch(
        self, pieces: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        """These pieces, which ascend in size, each sampled down to `cap` rows per table."""
        # Sampling a few sets at a time keeps whole large sets from piling up.
        parts = [own.batch(np.arange(len(own.sets)), cap, rng) for own in self._encode(pieces)]
        return SetBatch(
            [chunks for part in parts for chunks in part.buckets],
            torch.cat([part.sizes for part in parts]),
            torch.cat([part.statistics for part in parts]),
            partial(self._items, pieces),
        )

    def statistics(self, pieces: np.ndarray) -> Tensor:
        """A row for each output of these pieces, on the CPU."""
        return torch.cat([own.all_statistics for own in self._encode(pieces)])

    def read_whole(self, pieces: np.ndarray) -> Iterator[tuple[np.ndarray, SetBatch]]:
        """Batches with all their elements, each with its positions among these pieces."""
        for positions in cut_by_size(self.sizes[pieces], np.zeros(len(pieces), np.int64)):
            yield positions, self.batch(pieces[positions])

    def _encode(self, pieces: np.ndarray) -> Iterator["ResidentSource"]:
        for sets in self.sets.take(pieces).batches(self.encoding.batch_size):
            whole = Pieces.whole(self.encoding.output_counts(sets))
            encoded = self.encoding.encode(sets, np.float32)
            source = ResidentSource(sets, self.encoding, whole, self.limits, self.device, encoded)
            source.largest = self.largest
            yield source

    def _items(self, pieces: np.ndarray) -> Items:
        counts = count_items(self.encoding.items, self.sets.take(pieces))
        columns, offsets = counts.indices.astype(np.int64), counts.indptr[:-1].astype(np.int64)
        return (
            send(columns, self.device),
            send(counts.data, self.device),
            send(offsets, self.device),
        )


class ResidentSource(Source):
    """Sets that were encoded once. Their arrays may be tensors, on the CPU or on the device."""

    def __init__(
        self,
        sets: Store,
        encoding: Encoding,
        pieces: Pieces,
        limits: Limits,
        device: torch.device,
        encoded: Encoded,
    ):
        super().__init__(sets, encoding, pieces, limits, device)
        self.home = torch.device(getattr(encoded.statistics, "device", "cpu"))
        self.all_statistics = torch.as_tensor(encoded.statistics, device=self.home)
        self.is_at_hand = self.home == device
        self.set_sizes = torch.as_tensor(encoded.sizes, device=self.home)
        *self.tables, self.features = (
            Inputs(*(torch.as_tensor(array, device=self.home) for array in table))
            for table in (*encoded.tables, encoded.features)
        )
        self.indexes, self.encoded_rows = encoded.indexes, None
        if encoding.per_element:  # the index leads into the pieces, and they into the table
            (index,) = encoded.indexes
            self.encoded_rows = expand(index.starts, index.sizes)[pieces.rows]
            self.indexes = [replace(index, starts=pieces.starts, sizes=pieces.sizes)]

    def batch(
        self, pieces: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> SetBatch:
        sets, n_own = self.pieces.sets[pieces], self.pieces.n_own[pieces]
        features = self._gather(self.features, sets)
        (sizes,) = self._gather([self.set_sizes], sets.repeat(n_own))
        (statistics,) = self._gather([self.all_statistics], self.pieces.outputs(pieces))

        buckets = self._buckets(pieces, features, cap, rng) if self.tables else []
        return SetBatch(buckets, sizes, statistics, partial(self._items, pieces))

    def _buckets(
        self,
        pieces: np.ndarray,
        features: list[Tensor],
        cap: int | None,
        rng: np.random.Generator | None,
    ) -> list[list[PaddedChunk]]:
        used, n_own = np.clip(self.by_table[:, pieces], 1, cap), self.pieces.n_own[pieces]
        # With several tables, sampling can disturb the order of the sizes a little.
        totals, largest = np.maximum.accumulate(used.sum(0)), min(cap or self.largest, self.largest)
        buckets = []
        for bucket, width in cut_into_buckets(totals, self.limits, largest * len(used)):
            widths = used[:, bucket].max(1).tolist() if len(used) > 1 else [width]
            padded = [self._pad(j, pieces[bucket], own, rng) for j, own in enumerate(widths)]
            tables, weights = zip(*padded, strict=True)
            of_bucket = Inputs(*(values[bucket] for values in features))
            whole = PaddedChunk(list(tables), self._mask(np.hstack(weights)), of_bucket)
            if self.encoded_rows is not None:
                own = expand(width * np.arange(whole.shape[0]), n_own[bucket])
                whole = whole._replace(own=send(own, self.device))
            buckets.append(_chunks(whole, self.limits.chunk))
        return buckets

    def statistics(self, pieces: np.ndarray) -> Tensor:
        return self.all_statistics[send(self.pieces.outputs(pieces), self.home)].cpu()

    def _pad(
        self, table: int, pieces: np.ndarray, width: int, rng: np.random.Generator | None
    ) -> tuple[Inputs, np.ndarray]:
        """One table of a bucket, and how many rows each of its rows stands for."""
        index = self.indexes[table]
        rows, weights = index.read(pieces, width, rng)
        rows = rows if self.encoded_rows is None else self.encoded_rows[rows]
        numbers, codes = self._gather(self.tables[table], rows)
        numbers = numbers.to(self.set_sizes.dtype)
        if index.timing or index.row_keys.shape[1]:  # which give columns that depend on the set
            added = torch.from_numpy(index.columns(rows, pieces[:, None])).to(numbers.dtype)
            numbers = torch.cat([numbers, send(added, self.device)], 2)
        return Inputs(numbers, codes), weights

    def _mask(self, weights: np.ndarray) -> Tensor | None:
        """In the cheapest form that says as much."""
        if (weights == 1).all():
            return None
        return send(weights if weights.max() > 1 else weights > 0, self.device)

    def _gather(self, arrays: Any, index: np.ndarray) -> list[Tensor]:
        flat = send(index.reshape(-1), self.home)
        gathered = (a.index_select(0, flat).view(*index.shape, *a.shape[1:]) for a in arrays)
        return [send(array, self.device) for array in gathered]


def make_source(
    sets: Store, encoding: Encoding, pieces: Pieces, limits: Limits, device: torch.device
) -> Source:
    """For training. The encoded sets live on the device if they fit, or else on the host."""
    batches = encoding.batches(sets)
    # Each batch brings its null rows, and again the rows that it shares with an earlier one.
    lengths = np.sum(
        [encoding.n_new_rows(sets.take(own)).sum(1) + 1 for own in batches], axis=0
    ).tolist()
    # Half-precision input stays so once it is encoded. Only batches are ever wider.
    is_half = sets.float_dtype == np.float16 and not encoding.per_element
    dtype = torch.float16 if is_half else torch.float32
    n_bytes = 4 * len(pieces.rows) * encoding.n_statistics
    for n_rows, shape in zip([*lengths, len(sets)], encoding.shapes, strict=True):
        n_bytes += n_rows * (dtype.itemsize * shape.n_numbers + 4 * len(shape.n_levels))

    home = device if fits_on(device, n_bytes) else torch.device("cpu")
    limit = _MAX_RESIDENT_BYTES_IF_MAPPED if sets.folder else _MAX_RESIDENT_BYTES
    can_reread = sets.sizes.sum() <= _MAX_SETS_PER_ROW * sum(lengths) and not encoding.per_element
    if home.type == "cpu" and n_bytes > limit and can_reread:
        return Source(sets, encoding, pieces, limits, device)
    encoded = _encode_onto(sets, encoding, batches, lengths, dtype, home)
    return ResidentSource(sets, encoding, pieces, limits, device, encoded)


def _encode_onto(
    sets: Store,
    encoding: Encoding,
    batches: list[np.ndarray],
    lengths: list[int],
    dtype: torch.dtype,
    home: torch.device,
) -> Encoded:
    """The large arrays go into their tensors a batch at a time, so no second copy exists."""
    counts = encoding.output_counts(sets)
    output_starts, done, parts = starts_of(counts), [0] * len(lengths), []
    shape = int(counts.sum()), encoding.n_statistics
    statistics: Any = torch.empty(shape, dtype=torch.float32, device=home)
    tables: list[Any] = []
    for positions in batches:
        encoded = encoding.encode(sets.take(positions), np.float32)
        tables = tables or [
            Inputs(
                torch.empty(n_rows, numbers.shape[1], dtype=dtype, device=home),
                torch.empty(n_rows, codes.shape[1], dtype=torch.int32, device=home),
            )
            for n_rows, (numbers, codes) in zip(lengths, encoded.tables, strict=True)
        ]
        for j, part in enumerate(encoded.tables):
            rows = slice(done[j], done[j] + len(part.numbers))
            tables[j].numbers[rows], tables[j].codes[rows] = map(torch.from_numpy, part)
            done[j] = rows.stop
        outputs = expand(output_starts[positions], counts[positions])
        statistics[send(outputs, home)] = send(encoded.statistics, home)
        parts.append((encoded.indexes, *encoded.features, encoded.sizes))

    back = np.concatenate(batches).argsort()
    indexes, *per_set = zip(*parts, strict=True)
    numbers, codes, sizes = (np.concatenate(own)[back] for own in per_set)
    joined = [RowIndex.joined(list(own), back) for own in zip(*indexes, strict=True)]
    return Encoded(tables, joined, Columns(numbers, codes), statistics, sizes)


def cut_by_size(sizes: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """The positions of each batch's pieces, which ascend in size and belong to one member."""
    order = np.lexsort((sizes, members))
    cuts = cuts_by_size(np.maximum(sizes[order], 1), _WHOLE_BATCH_ELEMENTS, members[order])
    return np.split(order, cuts)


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
