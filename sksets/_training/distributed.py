"""Data-parallel training under torchrun."""

import atexit
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


class ProcessGroup(NamedTuple):
    """The processes that share one fit."""

    rank: int
    size: int

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value, so that no two ranks can decide differently."""
        if self.size == 1:
            return value
        box = [value]
        dist.broadcast_object_list(box, src=0)
        return box[0]

    def check_same_job(self, digest: str) -> None:
        if self.size == 1:
            return
        digests: list[Any] = [None] * self.size
        dist.all_gather_object(digests, digest)
        if len(set(digests)) > 1:
            raise ValueError(
                "The ranks of this distributed fit have different data or parameters. Give every "
                "rank the same estimator and all of X and y: fit shares out the work itself."
            )

    def wrap(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        # The folded blocks leave the keys' biases without a gradient.
        return DistributedDataParallel(module, find_unused_parameters=True)


ALONE = ProcessGroup(0, 1)


def join_process_group(device: torch.device) -> ProcessGroup:
    if not dist.is_available():
        return ALONE
    launched = "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if device.type == "cuda" and (launched or dist.is_initialized()):
        torch.cuda.set_device(device)  # where NCCL sends objects from
    if launched and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return ProcessGroup(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else ALONE


def gradient_sync(module: nn.Module, enabled: bool) -> AbstractContextManager[Any]:
    if enabled or not isinstance(module, DistributedDataParallel):
        return nullcontext()
    return module.no_sync()
