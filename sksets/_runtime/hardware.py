"""Choosing the device, the precision and the number of threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import joblib
import numpy as np
import torch
from torch import Tensor

from sksets._attention import full_precision


def resolve_device(request: str | torch.device) -> torch.device:
    if request == "auto":
        request = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(request)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device={request!r} is not supported. Use 'auto', 'cpu' or 'cuda[:N]'.")
    if device.type == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        raise ValueError(
            f"device={request!r} is not available: torch {torch.__version__} sees {count} CUDA "
            "devices. Use device='auto' or 'cpu', or install a CUDA build of torch."
        )
    if device.index is None:
        local_rank = os.environ.get("LOCAL_RANK")  # set by torchrun
        index = torch.cuda.current_device() if local_rank is None else int(local_rank) % count
        return torch.device("cuda", index)
    return device


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    probe = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return bool(device.type == "cpu" and probe and torch.backends.mkldnn.enabled and probe())


def fits_on(device: torch.device, n_bytes: int) -> bool:
    """Whether data of this size leaves room on the device for training."""
    return device.type != "cuda" or n_bytes < torch.cuda.mem_get_info(device)[0] / 2


def send(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Put values on the device without making the host wait."""
    tensor = torch.from_numpy(values) if isinstance(values, np.ndarray) else values
    if device.type == "cuda" and tensor.device.type == "cpu":
        with torch.cuda.device(device):  # a new thread would pin through the first GPU
            return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def ordinary_torch() -> Iterator[None]:
    """Suspend the caller's no_grad, inference mode, autocast and default device."""
    # A device context slows every operation, so it is entered only when needed.
    device = nullcontext() if torch.empty(0).device.type == "cpu" else torch.device("cpu")
    on_cpu, on_cuda = (full_precision(torch.device(name)) for name in ("cpu", "cuda"))
    with torch.inference_mode(False), torch.enable_grad(), device, on_cpu, on_cuda:
        yield


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Set torch's threads for a call. Negative values count back from the cores, as in joblib."""
    if n_jobs is None:
        yield
        return
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning. Use None, a number of threads, or -1 for all.")
    before = torch.get_num_threads()
    torch.set_num_threads(n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _cores() -> int:
    # joblib, Dask and torchrun tell each worker its share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if share.isdigit() else joblib.cpu_count()
