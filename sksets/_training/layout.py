"""How a batch is cut up, so that little is padding and memory stays bounded."""

from typing import NamedTuple

import numpy as np
import torch

from sksets.nn._spec import NetworkSpec

MAX_FULL_ATTENTION_SIZE = 32_768


class Limits(NamedTuple):
    """Sizes in padded elements."""

    group_overhead: int  # the padding that costs as much as one more group
    group: int  # a group larger than this leaves the cache
    piece: int  # the most that one backward pass holds
    chunk: int | None  # a set larger than this is processed in chunks

    @classmethod
    def of(cls, spec: NetworkSpec, device: torch.device) -> "Limits":
        width = spec.n_estimators * spec.dim_hidden + spec.n_numbers // 8
        # A GPU has more memory and pays more for each separate operation.
        entries = (2**22, 2**24, 2**24) if device.type == "cuda" else (2**14, 2**19, 2**20)
        overhead, group, piece = (max(1, n // width) for n in entries)
        return cls(overhead, group, piece, piece if spec.block == "isab" else None)


def cut_into_groups(counts: np.ndarray, limits: Limits) -> list[slice]:
    """Cut ascending element counts wherever the padding saved is worth another group."""
    groups, pending = [], [(0, len(counts))]
    while pending:
        start, stop = pending.pop()
        longest = counts[stop - 1]
        savings = np.arange(1, stop - start + 1) * (longest - counts[start:stop])
        best = int(savings.argmax())
        if savings[best] > limits.group_overhead:
            pending += [(start + best + 1, stop), (start, start + best + 1)]
            continue
        # CUDA's attention kernels take fewer than 65,536 sets at once.
        most = int(np.clip(limits.group // longest, 1, 4096))
        step = -(-(stop - start) // -(-(stop - start) // most))
        groups += [slice(low, min(low + step, stop)) for low in range(start, stop, step)]
    return groups


def check_full_attention(spec: NetworkSpec, sizes: np.ndarray) -> None:
    if spec.block == "sab" and spec.num_blocks and sizes.max() > MAX_FULL_ATTENTION_SIZE:
        raise ValueError(
            f"Set {sizes.argmax()} has {sizes.max():,} elements, but full attention (block='sab') "
            f"takes at most {MAX_FULL_ATTENTION_SIZE:,}, as its cost grows with the square of the "
            "size. Fit with block='isab', which takes sets of any size."
        )
