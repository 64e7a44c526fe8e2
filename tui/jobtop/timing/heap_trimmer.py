"""Gives memory that has been freed back to the system, now and then."""

from collections.abc import Callable
from functools import cache
from time import monotonic

TRIM_INTERVAL_S = 2.0


class HeapTrimmer:
    """Releases the free pages in the middle of glibc's heap, which it would otherwise keep for good.

    Each copy of a big table leaves such a hole. With any other C library, this does nothing.
    """

    def __init__(self) -> None:
        self._due_at = monotonic() + TRIM_INTERVAL_S

    def trim_if_due(self) -> None:
        """Trim the heap, unless that was done lately. It takes a few milliseconds."""
        if monotonic() >= self._due_at and (trim := _find_malloc_trim()) is not None:
            trim(0)
            self._due_at = monotonic() + TRIM_INTERVAL_S


@cache
def _find_malloc_trim() -> Callable[[int], int] | None:
    try:
        import ctypes  # Slow to import, and some builds of Python lack it.

        trim = ctypes.CDLL(None).malloc_trim
    except (ImportError, OSError, AttributeError):
        return None
    trim.argtypes = [ctypes.c_size_t]
    return trim
