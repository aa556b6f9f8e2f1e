"""Two workarounds for glibc's allocator. Elsewhere they do no harm."""

import ctypes
import sys
from functools import cache

import numpy as np

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    """glibc cannot reuse a freed tensor for an equal one while small live blocks surround it."""
    if _TRIM is not None:
        _TRIM(0)


@cache
def keep_freed_memory() -> None:
    """Make glibc reuse a step's memory instead of asking the system for fresh pages every time.

    It keeps up to twice the largest block under 32 MiB that it has ever freed.
    """
    np.empty(31 * 2**20, np.uint8)
