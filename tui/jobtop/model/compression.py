"""Compression of what is kept in memory."""

import threading
from functools import cache
from typing import Any


def deflate(data: bytes) -> bytes:
    """Compress bytes, for speed rather than size."""
    # The copy sheds the spare room in the compressor's buffer.
    return bytes(memoryview(_contexts().compressor.compress(data)))


def inflate(data: bytes) -> bytes:
    """Decompress what `deflate` returned."""
    inflated: bytes = _contexts().decompressor.decompress(data)
    return inflated


class _Contexts(threading.local):
    """zstd's working memory. It is costly to set up, and threads cannot share it."""

    def __init__(self) -> None:
        import zstandard  # Not needed until well after the first redraw.

        self.compressor: Any = zstandard.ZstdCompressor(level=1)
        self.decompressor: Any = zstandard.ZstdDecompressor()


@cache
def _contexts() -> _Contexts:
    return _Contexts()
