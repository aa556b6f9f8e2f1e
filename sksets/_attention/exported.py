"""Attention as one operation, which an export turns into a loop of bounded memory."""

from typing import Any

import torch
from torch import Tensor


@torch.library.custom_op("sksets::attend_in_runs", mutates_args=())
def _attend_in_runs(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    return (queries @ keys + bias).softmax(-1) @ values


@_attend_in_runs.register_fake
def _like_queries(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    return queries.new_empty(queries.shape)


def attend_for_export(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, num_heads: int
) -> Tensor:
    """`attend` on scaled keys, with no branch on a size."""
    q, k, v = (x.unflatten(-1, (num_heads, -1)).transpose(-2, -3) for x in (queries, keys, values))
    if mask is None:
        mask = torch.ones_like(keys[..., 0])
    bias = mask.to(q.dtype).log()[:, None, None, :]
    return _attend_in_runs(q, k.mT, v, bias).transpose(-2, -3).flatten(-2)


def onnx_translations() -> dict[Any, Any]:
    """For the `custom_translation_table` of ``torch.onnx.export``."""
    from sksets._attention.onnx_loop import attend_in_runs  # it needs the "export" extra

    return {torch.ops.sksets.attend_in_runs.default: attend_in_runs}
