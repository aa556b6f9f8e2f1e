"""A linear map that takes the faster of torch's two CPU libraries."""

import torch
from torch import Tensor
from torch.nn import functional

_HAS_WIDE_VECTORS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_MIN_PRODUCT = 2**23  # multiplications
_ROW_STEP = 256
_IMAGES = 16


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear`, as a 1x1 convolution where that is faster.

    Convolutions run on oneDNN, which uses AVX-512 on every processor that has it. Plain products
    run on MKL, which on AMD processors does not.
    """
    if (
        not _HAS_WIDE_VECTORS
        or torch.is_grad_enabled()
        or x.numel() * len(weight) < _MIN_PRODUCT
        or (x.device.type, x.dtype) != ("cpu", torch.float32)
    ):
        return functional.linear(x, weight, bias)
    rows = x.flatten(0, -2)
    # oneDNN compiles a kernel for each shape, so few shapes should occur.
    spare = -len(rows) % _ROW_STEP
    padded = functional.pad(rows, (0, 0, 0, spare)) if spare else rows
    images = padded.reshape(_IMAGES, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
    outputs = functional.conv2d(images, weight[..., None, None], bias).permute(0, 2, 3, 1)
    return outputs.flatten(0, 2)[: len(rows)].unflatten(0, x.shape[:-1])
