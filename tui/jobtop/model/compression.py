"""Compression of what is kept in memory."""

import threading
from functools import cache
from typing import Any


def compress(data: bytes) -> bytes:
    """Compress bytes, for speed rather than size."""
    # The copy sheds the spare room in the compressor's buffer.
    return bytes(memoryview(_contexts().compressor.compress(data)))


def decompress(data: bytes) -> bytes:
    """Decompress what `compress` returned."""
    decompressed: bytes = _contexts().decompressor.decompress(data)
    return decompressed


class _Contexts(threading.local):
    """zstd's working memory. It is costly to set up, and threads cannot share it."""

    def __init__(self) -> None:
        import zstandard  # Not needed until well after the first redraw.

        self.compressor: Any = zstandard.ZstdCompressor(level=1)
        self.decompressor: Any = zstandard.ZstdDecompressor()


@cache
def _contexts() -> _Contexts:
    return _Contexts()
