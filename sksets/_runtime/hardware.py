"""Choosing the device, the precision and the number of threads."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

import joblib
import torch

from sksets._attention import full_precision


def resolve_device(request: str | torch.device) -> torch.device:
    """The device that an estimator's `device` parameter stands for."""
    if request == "auto":
        if torch.cuda.is_available() and _has_kernels(gpu := _default_gpu()):
            return gpu
        return torch.device("cpu")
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
        device = _default_gpu()
    if not _has_kernels(device):
        major, minor = torch.cuda.get_device_capability(device)
        raise ValueError(
            f"device={request!r} has compute capability {major}.{minor}, but torch "
            f"{torch.__version__} was built for {', '.join(torch.cuda.get_arch_list())}. Use "
            "device='auto' or 'cpu', or install a build of torch that supports this GPU."
        )
    return device


def _default_gpu() -> torch.device:
    local_rank = os.environ.get("LOCAL_RANK")  # set by torchrun
    if local_rank is None:
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cuda", int(local_rank) % torch.cuda.device_count())


def _has_kernels(gpu: torch.device) -> bool:
    """Whether this build of torch has code for the GPU. It may see one that it cannot run."""
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not targets:  # another maker's GPUs, which have other names
        return True
    capability = torch.cuda.get_device_capability(gpu)
    for kind, major, minor in targets:
        # Machine code runs within its major version. PTX is compiled for any later GPU.
        is_portable = kind == "compute" or int(major) == capability[0]
        if is_portable and (int(major), int(minor)) <= capability:
            return True
    return False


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


@contextmanager
def ordinary_torch() -> Iterator[None]:
    """Suspend the caller's no_grad, inference mode, autocast and default device."""
    # A device context slows every operation, so it is entered only when needed.
    device = nullcontext() if torch.empty(0).device.type == "cpu" else torch.device("cpu")
    on_cpu = full_precision(torch.device("cpu"))
    on_cuda = full_precision(torch.device("cuda"))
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
