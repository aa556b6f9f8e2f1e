"""Switching mixed precision on and off."""

from contextlib import AbstractContextManager, nullcontext

import torch


def mixed_precision(device: torch.device, enabled: bool) -> AbstractContextManager[object]:
    """Matrix products in bfloat16, if `enabled`."""
    return torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """A pause in mixed precision."""
    if device.type != "meta" and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
