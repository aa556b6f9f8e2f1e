"""How a batch is cut up, so that little is padding and memory stays bounded."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from sksets._training.hardware import keep_freed_memory
from sksets.nn._spec import NetworkSpec

MAX_FULL_ATTENTION_SIZE = 32_768
_MAX_SETS_PER_GROUP = 4096  # CUDA's attention takes under 65,536, counting each member's copy


class Limits(NamedTuple):
    """Sizes in padded elements."""

    group_overhead: int  # the padding that costs as much as one more group
    group: int  # a group larger than this leaves the cache
    piece: int  # the most that one backward pass holds
    chunk: int | None  # a set larger than this is processed in chunks
    inducing_points: int  # a set takes at least this much room
    few_shapes: bool  # bfloat16 on the CPU compiles kernels for each shape, so shapes are rounded

    @classmethod
    def of(cls, spec: NetworkSpec, device: torch.device, bfloat16: bool) -> "Limits":
        if device.type == "cpu":
            keep_freed_memory()
        width = spec.n_estimators * spec.dim_hidden + spec.n_numbers // 8
        # A GPU has more memory and pays more for each separate operation.
        on_cpu = (2**16, 2**20, 2**20) if bfloat16 else (2**15, 2**19, 2**20)
        entries = (2**22, 2**24, 2**24) if device.type == "cuda" else on_cpu
        overhead, group, piece = (max(1, n // width) for n in entries)
        chunk, points = (piece, spec.num_inds) if spec.block == "isab" else (None, 0)
        return cls(overhead, group, piece, chunk, points, bfloat16 and device.type == "cpu")


class Group(NamedTuple):
    sets: slice
    width: int  # the size that they are padded to


def cut_into_groups(counts: np.ndarray, limits: Limits, largest: int) -> list[Group]:
    """Cut ascending element counts wherever the padding saved is worth another group.

    No set of any batch has more than `largest` elements.
    """
    if limits.few_shapes:
        return _cut_by_halving(counts.tolist(), 0, len(counts), limits, largest)[1]
    groups, pending = [], [(0, len(counts))]
    while pending:
        start, stop = pending.pop()
        longest = counts[stop - 1]
        savings = np.arange(1, stop - start + 1) * (longest - counts[start:stop])
        best = int(savings.argmax())
        if savings[best] > limits.group_overhead:
            pending += [(start + best + 1, stop), (start, start + best + 1)]
            continue
        most = min(max(1, limits.group // (longest + limits.inducing_points)), _MAX_SETS_PER_GROUP)
        n_groups = -(-(stop - start) // most)
        edges = [start + (stop - start) * k // n_groups for k in range(n_groups + 1)]
        groups += [Group(slice(low, high), int(counts[high - 1])) for low, high in pairwise(edges)]
    return groups


def _cut_by_halving(
    counts: list[int], start: int, stop: int, limits: Limits, largest: int
) -> tuple[int, list[Group]]:
    """The cost and the groups of the cheapest cut into powers of two, with rounded widths."""
    n_sets, width = stop - start, counts[stop - 1]
    step = max(4, 2 ** (width.bit_length() - 2))
    rounded = min(-(-width // step) * step, largest)
    width = rounded if rounded <= limits.piece else width  # a set in chunks takes no padding
    whole = limits.group_overhead + n_sets * width, [Group(slice(start, stop), width)]
    if n_sets == 1:
        return whole
    allowed = n_sets.bit_count() == 1 and n_sets * (width + limits.inducing_points) <= limits.group
    if allowed and n_sets * (width - counts[start]) <= limits.group_overhead:
        return whole
    middle = start + 2 ** ((n_sets - 1).bit_length() - 1)
    left_cost, left = _cut_by_halving(counts, start, middle, limits, largest)
    right_cost, right = _cut_by_halving(counts, middle, stop, limits, largest)
    cost = left_cost + right_cost
    return whole if allowed and whole[0] <= cost else (cost, left + right)


def check_full_attention(spec: NetworkSpec, sizes: np.ndarray) -> None:
    if spec.block == "sab" and spec.num_blocks and sizes.max() > MAX_FULL_ATTENTION_SIZE:
        raise ValueError(
            f"Set {sizes.argmax()} has {sizes.max():,} elements, but full attention (block='sab') "
            f"takes at most {MAX_FULL_ATTENTION_SIZE:,}, as its cost grows with the square of the "
            "size. Fit with block='isab', which takes sets of any size."
        )
