"""Switching mixed precision on and off."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch


@contextmanager
def mixed_precision(device: torch.device, enabled: bool) -> Iterator[None]:
    """Matrix products in bfloat16 if `enabled`, and in full precision if not, whoever calls."""
    try:
        with torch.autocast(device.type, torch.bfloat16) if enabled else full_precision(device):
            yield
    finally:
        # Inside a caller's autocast, torch would keep its casts of the weights for the next step.
        torch.clear_autocast_cache()


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """A pause in mixed precision."""
    if device.type != "meta" and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
