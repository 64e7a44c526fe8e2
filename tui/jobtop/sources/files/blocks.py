"""Reads a file, plain or gzipped, as blocks of bytes."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BufferedIOBase, BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any

from jobtop.protocol.framing import BOM, MAX_FRAME_BYTES, Unreadable, parse_line
from jobtop.sources.files.detect import HEAD_BYTES, detect_kind

GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
"""What reading a block raises if the compressed data is cut short or damaged."""
TOO_LONG = Unreadable(f"longer than the limit of {MAX_FRAME_BYTES // 2**20} MiB")
BLOCK_BYTES = 2**18
_WHOLE_MESSAGE = re.compile(rb"\A(?:%s)?\s*+[{[](?:.*|(?s:.*)\n)[]}]\r?\n" % BOM)
"""Matches a start that holds a whole JSON message, on one line or indented over many."""
_GZIP_MAGIC = b"\x1f"


class Truncated(Unreadable, frozen=True):
    """The unreadable end of a file that stops in the middle of a line, or of its compressed data."""


def is_gzip(file: BufferedReader) -> bool:
    """Return whether a file that has just been opened is gzipped."""
    return file.peek(1).startswith(_GZIP_MAGIC)


def gunzip_if_needed(file: BufferedReader) -> BufferedIOBase:
    """Return a reader of the file's content, which decompresses it if it is gzipped."""
    return gzip.GzipFile(fileobj=file) if is_gzip(file) else file


def read_blocks(file: BufferedIOBase) -> Iterator[bytes]:
    """Yield the file's bytes in blocks, each as soon as it is available."""
    return iter(partial(file.read1, BLOCK_BYTES), b"")


def read_head(path: Path) -> bytes:
    """Return enough of a file's start to detect its kind. Errors are left for the real read to report."""
    with suppress(OSError), path.open("rb") as file:
        return peek_head(read_blocks(gunzip_if_needed(file)))[0]
    return b""


def peek_head(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return the start of the content, and all of its blocks again.

    It reads no more than it takes to detect the kind, since a pipe may then fall silent.
    """
    head = b""
    try:
        for block in blocks:
            head += block
            if len(head) >= HEAD_BYTES or _WHOLE_MESSAGE.match(head):
                break
            if b"\n" in block and detect_kind(head.rpartition(b"\n")[0]):
                break
    except GZIP_ERRORS as error:
        blocks = _failing_iterator(error)
    return head, chain([head], blocks)


def describe_gzip_error(error: Exception) -> Unreadable:
    """Return one of `GZIP_ERRORS` as a batch item, to be counted as rejected input."""
    kind = Truncated if isinstance(error, EOFError) else Unreadable
    return kind(f"the compressed file is cut short or damaged ({error})")


def read_json_object(blocks: Iterator[bytes]) -> dict[str, Any]:
    """Return the one JSON object that a file holds, or raise ValueError with the cause."""
    content = bytearray()
    try:
        for block in blocks:
            content += block
            if len(content) > MAX_FRAME_BYTES:
                raise ValueError(TOO_LONG.cause)
    except GZIP_ERRORS as error:
        raise ValueError(describe_gzip_error(error).cause) from None
    match parse_line(bytes(content).removeprefix(BOM)):
        case [dict() as found]:
            return found
        case [Unreadable(cause)]:
            raise ValueError(cause)
    raise ValueError("expected one JSON object" if content.strip() else "the file is empty")


def _failing_iterator(error: Exception) -> Iterator[bytes]:
    """Return an iterator that raises `error` when it is first read."""
    yield from ()
    raise error
