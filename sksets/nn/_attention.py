"""Every attention computation in the package."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, num_heads: int, scale: float
) -> Tensor:
    """Multi-head attention of (B, Q, D) queries over (B, N, D) keys and values.

    Each row of the (B, N) mask needs one True, and the padding must be finite.
    """
    q, k, v = (x.unflatten(-1, (num_heads, -1)).transpose(1, 2) for x in (queries, keys, values))
    mask = None if mask is None else mask[:, None, None, :]
    if q.device.type == "cpu" and v.dtype == torch.bfloat16:
        # The fused CPU kernel is several times slower than this in bfloat16.
        scores = (k @ q.mT).mul_(scale)  # (B, heads, N, Q)
        if mask is not None:
            scores = scores + _padding_bias(mask.mT, scores.dtype)
        heads = scores.softmax(-2).mT @ v
    else:
        heads = functional.scaled_dot_product_attention(q, k, v, attn_mask=mask, scale=scale)
    return heads.transpose(1, 2).flatten(2)


def element_weights(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Softmax of (..., B, Q, N) scores over the real elements."""
    return _masked(scores, mask).softmax(-1)


def inducing_weights(scores: Tensor, num_heads: int) -> Tensor:
    """Softmax of (..., heads * inducing points, N) scores over each head's inducing points."""
    return scores.unflatten(-2, (num_heads, -1)).softmax(-2).flatten(-3, -2)


class Attended(NamedTuple):
    """What learned queries read from one chunk of a set."""

    values: Tensor  # (..., B, Q, D)
    log_mass: Tensor | None  # (..., B, Q, 1): the chunk's share, needed only to merge chunks


def read_elements(scores: Tensor, elements: Tensor, mask: Tensor | None, partial: bool) -> Attended:
    """Average (..., B, N, D) elements by the softmax of their (..., B, Q, N) scores."""
    scores = _masked(scores, mask)
    log_mass = _widened(scores).logsumexp(-1, keepdim=True) if partial else None
    return Attended(scores.softmax(-1) @ elements, log_mass)


def merge_chunks(parts: Sequence[Attended]) -> Tensor:
    """The values that one softmax over all the chunks' elements would give."""
    if len(parts) == 1:
        return parts[0].values
    shares = torch.stack([part.log_mass for part in parts if part.log_mass is not None]).softmax(0)
    return (shares * torch.stack([part.values for part in parts])).sum(0)


def _masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    return scores if mask is None else scores + _padding_bias(mask[:, None, :], scores.dtype)


def _padding_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    # Adding a small bias tensor is cheaper than masked_fill, forwards and backwards.
    return torch.zeros_like(mask, dtype=dtype).masked_fill_(~mask, -torch.inf)


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))
