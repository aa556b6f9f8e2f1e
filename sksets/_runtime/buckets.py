"""How a batch is cut up, so that little is padding and memory stays bounded."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from sksets._model import NetworkSpec

MAX_FULL_ATTENTION_SIZE = 32_768
# Each table of a bucket takes its own operations, and smaller sets seldom save padding in all.
# Even one table takes as many if it has time columns, which are computed for each bucket.
_OVERHEAD_PER_TABLE = 4


class Limits(NamedTuple):
    """Sizes in padded elements."""

    bucket_overhead: int  # the padding that costs as much as one more bucket
    bucket: int  # a bucket larger than this leaves the cache
    micro_batch: int  # the most that one backward pass holds
    chunk: int | None  # a set larger than this is processed in chunks
    inducing_points: int  # a set takes at least this much room
    few_shapes: bool  # rounds the shapes, as CPU bfloat16 and CUDA graphs compile for each one

    @classmethod
    def choose(cls, spec: NetworkSpec, device: torch.device, bfloat16: bool) -> "Limits":
        n_numbers = max(shape.n_numbers for shape in spec.tables)
        width = spec.n_estimators * spec.dim_hidden + n_numbers // 8
        width *= 2 if spec.n_coordinates else 1  # for the pairs
        # A GPU has more memory and pays more for each separate operation.
        on_cpu = (2**16, 2**20, 2**22) if bfloat16 else (2**15, 2**19, 2**21)
        entries = (2**22, 2**24, 2**24) if device.type == "cuda" else on_cpu
        overhead, bucket, micro_batch = (max(1, n // width) for n in entries)
        if len(spec.tables) > 1 or spec.tables[0].n_time_columns:
            overhead *= _OVERHEAD_PER_TABLE * len(spec.tables)
        points = spec.num_inds if spec.block == "isab" else 0
        # Only what inducing points and a pool read can be merged over chunks.
        chunk = min(micro_batch, 2 * bucket) if points and not spec.per_element else None
        return cls(overhead, bucket, micro_batch, chunk, points, bfloat16 and device.type == "cpu")


Bucket = tuple[slice, int]  # some sets, and the size that they are padded to


def cut_into_buckets(counts: np.ndarray, limits: Limits, largest: int) -> list[Bucket]:
    """Cut ascending element counts wherever the padding saved is worth another bucket.

    No set of any batch has more than `largest` elements.
    """
    if limits.few_shapes:
        return _cut_by_halving(counts.tolist(), 0, len(counts), limits, largest)[1]
    buckets, pending = [], [(0, len(counts))]
    while pending:
        start, stop = pending.pop()
        longest = counts[stop - 1]
        savings = np.arange(1, stop - start + 1) * (longest - counts[start:stop])
        best = int(savings.argmax())
        if savings[best] > limits.bucket_overhead:
            pending += [(start + best + 1, stop), (start, start + best + 1)]
            continue
        most = max(1, limits.bucket // (longest + limits.inducing_points))
        n_buckets = -(-(stop - start) // most)
        edges = [start + (stop - start) * k // n_buckets for k in range(n_buckets + 1)]
        buckets += [(slice(low, high), int(counts[high - 1])) for low, high in pairwise(edges)]
    return buckets


def _cut_by_halving(
    counts: list[int], start: int, stop: int, limits: Limits, largest: int
) -> tuple[int, list[Bucket]]:
    """The cost and the buckets of the cheapest cut into powers of two, with rounded widths."""
    n_sets, width = stop - start, counts[stop - 1]
    step = max(4, 2 ** (width.bit_length() - 2))
    rounded = min(-(-width // step) * step, largest)
    if limits.chunk is None or rounded <= limits.chunk:  # a set in chunks takes no padding
        width = rounded
    whole = limits.bucket_overhead + n_sets * width, [(slice(start, stop), width)]
    if n_sets == 1:
        return whole
    allowed = n_sets.bit_count() == 1 and n_sets * (width + limits.inducing_points) <= limits.bucket
    if allowed and n_sets * (width - counts[start]) <= limits.bucket_overhead:
        return whole
    middle = start + 2 ** ((n_sets - 1).bit_length() - 1)
    left_cost, left = _cut_by_halving(counts, start, middle, limits, largest)
    right_cost, right = _cut_by_halving(counts, middle, stop, limits, largest)
    cost = left_cost + right_cost
    return whole if allowed and whole[0] <= cost else (cost, left + right)


def check_full_attention(block: str, num_blocks: int, sizes: np.ndarray) -> None:
    if block == "sab" and num_blocks and sizes.max() > MAX_FULL_ATTENTION_SIZE:
        raise ValueError(
            f"Set {sizes.argmax()} has {sizes.max():,} elements, but full attention (block='sab') "
            f"takes at most {MAX_FULL_ATTENTION_SIZE:,}, as its cost grows with the square of the "
            "size. Fit with block='isab', which takes sets of any size."
        )
