"""An event file, or standard input."""

import asyncio
import gzip
import os
import re
import zlib
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import Future
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from threading import Thread

from jobtop.model.framing import BOM, MAX_FRAME_BYTES, Batch, Unreadable, parse_line
from jobtop.sources.base import Source, SourceError, SourceOptions

STANDARD_INPUT = "-"
_BLOCK_BYTES = 2**18
_GZIP_MAGIC = b"\x1f"
_ARRAY_START = re.compile(rb"\s*\[\s*(\{|$)")
_TOO_LONG = Unreadable(f"longer than the limit of {MAX_FRAME_BYTES // 2**20} MiB")

Lines = list[bytes | None]
"""None stands for a line that is over the limit."""


class FileSource(Source):
    is_live = False

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__("stdin" if address == STANDARD_INPUT else address, options)
        self._path = None if address == STANDARD_INPUT else Path(address)
        self.is_finite = self._path is not None and os.path.isfile(self._path)  # noqa: PTH113 (Path's may raise)

    def check(self) -> None:
        # Opening a named pipe would use up its writer.
        if self.is_finite or not os.path.exists(self._path or ""):  # noqa: PTH110
            next(self._batches())

    async def read(self) -> AsyncGenerator[Batch, None]:
        batches = self._batches()
        while (batch := await _next_in_thread(batches)) is not None:
            yield batch

    def _batches(self) -> Iterator[Batch]:
        try:
            with open(self._path or 0, "rb", closefd=self._path is not None) as file:
                yield Batch()
                for batch in _parse(gzip.GzipFile(fileobj=file) if file.peek(1).startswith(_GZIP_MAGIC) else file):
                    if self.is_finite:
                        self.progress = min(1, file.tell() / max(1, os.fstat(file.fileno()).st_size))
                    yield batch
        except FileNotFoundError:
            raise SourceError("no such file; a source is a path, a ws:// address, demo or local") from None
        except OSError as error:
            raise SourceError(f"cannot read it: {error.strerror or error}") from None


async def _next_in_thread(batches: Iterator[Batch]) -> Batch | None:
    # Not asyncio.to_thread: that waits for its threads at exit, and a silent pipe never lets one finish.
    outcome: Future[Batch | None] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(next(batches, None))
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _parse(file: BufferedIOBase) -> Iterator[Batch]:
    line_count = 0
    try:
        for lines in _joined_if_one_array(_split_lines(file)):
            items: list[object] = []
            positions: list[int] = []
            for number, line in enumerate(lines, line_count + 1):
                found = [_TOO_LONG] if line is None else parse_line(line)
                items += found
                positions += [number] * len(found)
            line_count += len(lines)
            is_one_array = len(items) > 1 and positions[0] == positions[-1] == line_count == 1
            yield Batch(items, "event", range(1, len(items) + 1)) if is_one_array else Batch(items, "line", positions)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield Batch([Unreadable(f"the compressed file is cut short or damaged ({error})")], "line", line_count + 1)


def _split_lines(file: BufferedIOBase) -> Iterator[Lines]:
    """Yield the whole lines that each read brings, so that a slow pipe's lines apply as they come."""
    pending: bytearray | None = bytearray()
    while block := file.read1(_BLOCK_BYTES):
        first, *rest = block.split(b"\n")
        if pending is not None:
            pending += first
            pending = pending if len(pending) <= MAX_FRAME_BYTES else None
        if rest:
            # Files joined with cat may have a BOM at the start of any line.
            lines = [None if pending is None else bytes(pending), *rest[:-1]]
            yield [line and line.removeprefix(BOM) for line in lines]
            pending = bytearray(rest[-1])
    if pending is None or pending:
        yield [None if pending is None else bytes(pending).removeprefix(BOM)]


def _joined_if_one_array(blocks: Iterator[Lines]) -> Iterator[Lines]:
    """Pass JSON Lines through, and give an array that is spread over many lines as a single line."""
    for lines in blocks:
        first = next((line for line in lines if line is None or line.strip()), b"")
        if first and _ARRAY_START.match(first) and _is_unreadable(first):
            lines = _read_array(chain([lines], blocks))
        yield lines
        if first != b"":
            break
    yield from blocks


def _read_array(blocks: Iterator[Lines]) -> Lines:
    held: Lines = []
    size = 0
    for lines in blocks:
        held += lines
        size += sum(MAX_FRAME_BYTES if line is None else len(line) + 1 for line in lines)
        if size > MAX_FRAME_BYTES:
            raise SourceError(f"one JSON array is {_TOO_LONG.cause}; convert it with jq -c '.[]'")
    whole = b"\n".join(filter(None, held))
    # A broken array is read line by line, which saves the events that have a line each.
    return [line and line.strip(b"[], \r") for line in held] if _is_unreadable(whole) else [whole]


def _is_unreadable(text: bytes) -> bool:
    return any(isinstance(item, Unreadable) for item in parse_line(text)[:1])
