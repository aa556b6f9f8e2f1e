"""A workaround for glibc's allocator, without which training on a huge set grows the heap."""

import ctypes
import sys

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    """glibc cannot reuse a freed tensor for an equal one while small live blocks surround it."""
    if _TRIM is not None:
        _TRIM(0)
