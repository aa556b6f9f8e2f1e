"""Data-parallel training under torchrun."""

import atexit
import os
import socket
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn


class ProcessGroup(NamedTuple):
    """The processes that share one fit."""

    rank: int
    size: int
    for_gradients: Any = None  # a torch process group, if not the default one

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

    def share_weights(self, module: nn.Module) -> None:
        if self.size > 1:
            weights = {name: tensor.cpu() for name, tensor in module.state_dict().items()}
            module.load_state_dict(self.broadcast(weights))

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """In one exchange. torch's DDP wrapper must be told if a weight is unused, or it warns."""
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if self.size == 1 or not gradients:
            return
        flat = torch.cat([gradient.flatten() for gradient in gradients]).div_(self.size)
        dist.all_reduce(flat, group=self.for_gradients)
        parts = flat.split([gradient.numel() for gradient in gradients])
        averages = [part.view_as(own) for part, own in zip(parts, gradients, strict=True)]
        torch._foreach_copy_(gradients, averages)


ALONE = ProcessGroup(0, 1)


def join_process_group(device: torch.device) -> ProcessGroup:
    if not dist.is_available():
        return ALONE
    launched = "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if device.type == "cuda" and (launched or dist.is_initialized()):
        torch.cuda.set_device(device)  # where NCCL sends from
    if launched and not dist.is_initialized():
        dist.init_process_group("gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    if not dist.is_initialized():
        return ALONE
    is_direct = dist.get_backend() == "gloo" and _has_own_gpu(device)
    group = _nccl_group(dist.group.WORLD) if is_direct else None
    return ProcessGroup(dist.get_rank(), dist.get_world_size(), group)


def _has_own_gpu(device: torch.device) -> bool:
    """Whether every rank does. NCCL refuses ranks that share one, and gloo takes them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    own = (socket.gethostname(), visible, device.index) if device.type == "cuda" else None
    places: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(places, own)
    return None not in places and len(set(places)) == len(places) and dist.is_nccl_available()


@cache
def _nccl_group(world: Any) -> Any:
    return dist.new_group(backend="nccl")
