"""Reads a file, plain or gzipped, in blocks of whole lines, from a position that an earlier read reached."""

import os
import zlib
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from typing import NamedTuple

from jobtop.sources.files.blocks import BLOCK_BYTES, GZIP_ERRORS, is_gzip

_GZIP_WBITS, _RAW_WBITS = 31, -15
_GZIP_TRAILER_BYTES = 8
_WINDOW_BYTES = 2**15
_COMPRESSED_BYTES = 2**14
_CUT_SHORT = "it ends in the middle of its data"
_FLUSH_MARK = b"\0\0\xff\xff"
"""Ends each of a recorder's writes. Decompressing can begin again after one, given the content just before it."""


class FileOffset(NamedTuple):
    """A place in a file's content: where in the file to begin reading, and how much content to skip from there."""

    start: int = 0
    skip: int = 0
    window: bytes | None = None
    """The content before `start`, if that is in the middle of compressed data."""


class ResumableReader:
    """Yields a file's content in blocks. Taking one may raise one of `GZIP_ERRORS`."""

    def __init__(self, file: BufferedReader, offset: FileOffset) -> None:
        self.offset: FileOffset | None = offset
        """Where the last block ended, or None if that may be in the middle of a message."""
        self._file = file
        self._is_gzip = is_gzip(file)
        self._next = offset._replace(skip=0)
        """Where the content that has been read so far ends."""
        self._to_skip = offset.skip

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._whole_lines()
        except GZIP_ERRORS:
            self.offset = None
            raise

    def _whole_lines(self) -> Iterator[bytes]:
        self._file.seek(self._next.start)
        rest = b""
        for block in self._decompressed() if self._is_gzip else self._plain():
            skipped = min(self._to_skip, len(block))
            self._to_skip -= skipped
            lines, newline, rest = (rest + block[skipped:]).rpartition(b"\n")
            if newline:
                self.offset = self._before(rest) if _ends_in_whole_object(lines) else None
                yield lines + newline
            if len(rest) > BLOCK_BYTES:
                self.offset, start_of_line, rest = None, rest, b""
                yield start_of_line
        if rest:
            self.offset = None
            yield rest
        if self._is_gzip:
            # Compressed data that has ended will not grow, and this saves decompressing it all to find its end.
            self.offset = self._next

    def _before(self, rest: bytes) -> FileOffset:
        if self._is_gzip:
            return self._next._replace(skip=self._next.skip - len(rest))
        return FileOffset(self._next.start - len(rest))

    def _plain(self) -> Iterator[bytes]:
        for block in iter(partial(self._file.read, BLOCK_BYTES), b""):
            self._next = FileOffset(self._file.tell())
            yield block

    def _decompressed(self) -> Iterator[bytes]:
        """Yield the content of each gzip member in turn."""
        if self._next.window is not None:
            yield from self._inflate(zlib.decompressobj(_RAW_WBITS, self._next.window), self._next.window)
            if len(self._file.read(_GZIP_TRAILER_BYTES)) < _GZIP_TRAILER_BYTES:
                raise EOFError(_CUT_SHORT)
            self._next = FileOffset(self._file.tell())
        while ahead := self._file.peek(1):
            if ahead[0] == 0:
                self._file.read(len(ahead) - len(ahead.lstrip(b"\0")))
            else:
                yield from self._inflate(zlib.decompressobj(_GZIP_WBITS), b"")
            self._next = FileOffset(self._file.tell())

    def _inflate(self, decompressor: "zlib._Decompress", window: bytes) -> Iterator[bytes]:
        """Yield the content up to the end of the compressed data, and leave the file just after that."""
        while not decompressor.eof:
            # The checksum is read apart, so that a wrong one does not cost the content before it.
            left = os.fstat(self._file.fileno()).st_size - self._file.tell() - _GZIP_TRAILER_BYTES
            if not (data := self._file.read(left if 0 < left < _COMPRESSED_BYTES else _COMPRESSED_BYTES)):
                raise EOFError(_CUT_SHORT)
            before_mark, flush_mark, after_mark = data.rpartition(_FLUSH_MARK)
            if flush_mark:
                self._file.seek(-len(after_mark), os.SEEK_CUR)
                data = before_mark + flush_mark
            while not decompressor.eof and (block := decompressor.decompress(data, BLOCK_BYTES)):
                data, window = decompressor.unconsumed_tail, (window + block[-_WINDOW_BYTES:])[-_WINDOW_BYTES:]
                self._next = self._next._replace(skip=self._next.skip + len(block))
                yield block
            if flush_mark and window.endswith(b"\n") and not decompressor.eof:
                self._next = FileOffset(self._file.tell(), window=window)
        self._file.seek(-len(decompressor.unused_data), os.SEEK_CUR)


def _ends_in_whole_object(lines: bytes) -> bool:
    last = lines[lines.rfind(b"\n") + 1 :].rstrip()
    return last.startswith(b"{") and last.endswith(b"}")
