"""Every attention computation in the package."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from sksets._attention.precision import full_precision

# Up to this many keys, plain products beat the fused CPU kernel.
_FEW_KEYS = 64
_FEW_BFLOAT16_KEYS = 768
_MAX_SCORES = 2**26  # half a GiB in float64
_HEAD_STEP = 8  # CUDA's fused kernels take heads of a multiple of this width
_MAX_BATCH = 65_535  # and this many sets at once
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_BACKENDS_LOCK = threading.Lock()


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, num_heads: int, scale: float
) -> Tensor:
    """Multi-head attention of (B, Q, D) queries over (B, N, D) keys and values.

    Each row of the (B, N) mask needs one True, and the padding must be finite. A mask of numbers
    counts each key so many times.
    """
    q, k, v = (_split_heads(x, num_heads) for x in (queries, keys, values))
    bias = None if mask is None else _padding_bias(mask[:, None, None, :], q.dtype)
    is_half_on_cuda = v.is_cuda and v.element_size() == 2
    with _without_cudnn() if is_half_on_cuda else nullcontext():
        heads = functional.scaled_dot_product_attention(q, k, v, attn_mask=bias, scale=scale)
    return heads.transpose(1, 2).flatten(2)


def attend_quickly(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, num_heads: int
) -> Tensor:
    """`attend` on scaled keys. The fused CPU kernel is slow on few keys and in bfloat16."""
    # On a GPU, widening narrow heads for the fused kernel takes more operations than it saves.
    is_small = keys.shape[1] <= _FEW_KEYS and keys.shape[2] // num_heads % _HEAD_STEP
    if queries.device.type != "cpu" and not is_small:
        return attend_within_limits(queries, keys, values, mask, num_heads)
    if keys.shape[1] > (_FEW_BFLOAT16_KEYS if values.dtype == torch.bfloat16 else _FEW_KEYS):
        with full_precision(queries.device):
            inputs = _widened(queries), _widened(keys), _widened(values)
            return attend(*inputs, mask, num_heads, 1.0).to(values.dtype)
    q, k, v = (_split_heads(x, num_heads).contiguous() for x in (queries, keys, values))
    # Softmax is vectorised along the last axis, so the longer side goes there.
    keys_last = k.shape[2] > min(31, q.shape[2])
    scores = q @ k.mT if keys_last else k @ q.mT
    if mask is not None:
        mask = mask[:, None, None, :]
        scores = scores + _padding_bias(mask if keys_last else mask.mT, scores.dtype)
    weights = scores.softmax(-1) if keys_last else scores.softmax(-2).mT
    return (weights @ v).transpose(1, 2).flatten(2)


def attend_with_pairs(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, pairs: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """Self-attention on (M, B, N, D), whose scores take (B, N, N, F) pairs by a (M, H, F) bias.

    It gives what each element reads, and for each head the mean of the pairs that it reads.
    """
    q, k, v = (
        x.unflatten(-1, (bias.shape[1], -1)).transpose(2, 3) for x in (queries, keys, values)
    )
    scores = (q * q.shape[-1] ** -0.5) @ k.mT + torch.einsum("bijf,mhf->mbhij", pairs, bias)
    if mask is not None:
        scores = scores + _padding_bias(mask[:, None, None, :], scores.dtype)
    weights = scores.softmax(-1)
    of_pairs = torch.einsum("mbhij,bijf->mbihf", weights, pairs)
    return (weights @ v).transpose(2, 3).flatten(3), of_pairs.flatten(3)


def add_attention_by_column(
    queries: Tensor, keys: Tensor, values: Tensor, num_heads: int
) -> Tensor:
    """(B, D, N) queries plus what they read from (B, few, D) scaled keys and values.

    With the elements along the last axis, each head is a contiguous slice, so nothing is copied.
    """
    q = queries.unflatten(1, (num_heads, -1)).flatten(0, 1)
    k, v = (_split_heads(x, num_heads).flatten(0, 1) for x in (keys, values))
    return q.baddbmm(v.mT, k.bmm(q).softmax(1)).view(queries.shape)


def attend_within_limits(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, num_heads: int
) -> Tensor:
    """`attend` on scaled keys, in the shapes that CUDA's fused kernels take."""
    head_width = queries.shape[2] // num_heads
    spare = -head_width % _HEAD_STEP
    if spare:  # zeros change no score
        queries, keys, values = (
            functional.pad(x.unflatten(2, (num_heads, -1)), (0, spare)).flatten(2)
            for x in (queries, keys, values)
        )
    # In float64 there is no fused kernel, so a few queries go at a time.
    per_query = min(len(keys), _MAX_BATCH) * num_heads * keys.shape[1]
    step = max(1, _MAX_SCORES // per_query) if keys.dtype == torch.float64 else queries.shape[1]
    batches = [x.split(_MAX_BATCH) if len(x) > _MAX_BATCH else [x] for x in (queries, keys, values)]
    masks = [None] * len(batches[0]) if mask is None else mask.split(_MAX_BATCH)
    parts = []
    for q, k, v, own in zip(*batches, masks, strict=True):
        runs = q.split(step, 1) if step < q.shape[1] else [q]
        parts.append(joined([attend(run, k, v, own, num_heads, 1.0) for run in runs], 1))
    heads = joined(parts, 0)
    return heads.unflatten(2, (num_heads, -1))[..., :head_width].flatten(2) if spare else heads


def element_weights(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Softmax of (..., B, Q, N) scores over the real elements."""
    scores = _masked(scores, mask)
    # Softmax would copy transposed scores.
    return scores.softmax(-1) if scores.is_contiguous() else scores.mT.softmax(-2).mT


def inducing_weights(scores: Tensor, num_heads: int) -> Tensor:
    """Softmax of (..., heads * inducing points, N) scores over each head's inducing points."""
    return scores.unflatten(-2, (num_heads, -1)).softmax(-2).flatten(-3, -2)


class Attended(NamedTuple):
    """What learned queries read from one chunk of a set."""

    values: Tensor  # (..., B, Q, D)
    log_mass: Tensor | None  # (..., B, Q, 1): the chunk's share, needed only to merge chunks

    def merged(self, other: "Attended") -> "Attended":
        """What one softmax over the elements of both chunks would give."""
        assert self.log_mass is not None and other.log_mass is not None
        share = (other.log_mass - self.log_mass).sigmoid()
        values = _widened(self.values).lerp(_widened(other.values), share)
        return Attended(values, self.log_mass.logaddexp(other.log_mass))


def read_elements(scores: Tensor, elements: Tensor, mask: Tensor | None, partial: bool) -> Attended:
    """Average (..., B, N, D) elements by the softmax of their (..., B, Q, N) scores."""
    scores = _masked(scores, mask)
    log_mass = _widened(scores).logsumexp(-1, keepdim=True) if partial else None
    return Attended(element_weights(scores, None) @ elements, log_mass)


def read_by_head(scores: Tensor, values: Tensor, mask: Tensor | None, num_heads: int) -> Tensor:
    """Average each head's slice of (B, N, D) values by its share of (B, heads * Q, N) scores."""
    weights, values = (
        _split_heads(x, num_heads).contiguous() for x in (element_weights(scores, mask).mT, values)
    )
    return (weights.mT @ values).transpose(1, 2).flatten(2)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN's attention, which CUDA may pick in half precision, compiles anew for every length.

    The switch is the whole process's, so two threads could each restore what the other had set.
    They take turns, which costs little, as the call only queues work for the GPU.
    """
    # The compiler cannot trace a lock, and its graph has chosen a backend once and for all.
    lock = nullcontext() if torch.compiler.is_compiling() else _BACKENDS_LOCK
    with lock, sdpa_kernel(_BACKENDS):
        yield


def joined(parts: list[Tensor], axis: int) -> Tensor:
    """`torch.cat`, which does not copy a single part."""
    return torch.cat(parts, axis) if len(parts) > 1 else parts[0]


def _split_heads(x: Tensor, num_heads: int) -> Tensor:
    return x.unflatten(-1, (num_heads, -1)).transpose(1, 2)


def _masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    return scores if mask is None else scores + _padding_bias(mask[:, None, :], scores.dtype)


def _padding_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    # Adding a small bias tensor is cheaper than masked_fill, forwards and backwards. It is
    # log(1) = 0 at real elements, and log(0) = -inf at padding.
    return mask.log().to(dtype)


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))
