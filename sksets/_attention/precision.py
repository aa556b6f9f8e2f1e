"""Switching mixed precision on and off."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch


def mixed_precision(device: torch.device, enabled: bool) -> AbstractContextManager[object]:
    """Matrix products in bfloat16 if `enabled`, and in full precision if not, whoever calls."""
    return _bfloat16(device) if enabled else full_precision(device)


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """A pause in mixed precision."""
    if device.type != "meta" and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


@contextmanager
def _bfloat16(device: torch.device) -> Iterator[None]:
    try:
        with torch.autocast(device.type, torch.bfloat16):
            yield
    finally:
        # Inside a caller's autocast, torch would keep these casts of the weights for the next step.
        torch.clear_autocast_cache()
