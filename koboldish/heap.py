"""Gives freed memory back to the system. glibc keeps it unless it is asked."""

import ctypes
import gc
import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_LARGE_BYTES = 4 << 20  # more than any buffer that is made anew for each token


def limit_hoarding() -> None:
    """By default each thread gets a heap of its own, which keeps freed blocks of up to 32 MB."""
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _LARGE_BYTES)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
    _call_glibc("mallopt", _M_ARENA_MAX, 2)


def return_memory() -> None:
    """Pauses every thread for a moment. An engine's parts refer to each other, so it collects."""
    gc.collect()
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl
            getattr(ctypes.CDLL(None), function)(*arguments)
