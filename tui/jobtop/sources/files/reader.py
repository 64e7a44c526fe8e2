"""Files and standard input: choosing the source by content, and reading events."""

import gzip
import os
import re
import zlib
from abc import abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from difflib import get_close_matches
from functools import partial
from io import BufferedIOBase, BufferedReader, IncrementalNewlineDecoder
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from jobtop.errors import SourceError
from jobtop.protocol.framing import BOM, MAX_FRAME_BYTES, Batch, Unreadable, parse_line
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.files.detect import HEAD_BYTES, FileKind, detect_kind
from jobtop.sources.registry import source_kinds
from jobtop.timing.threads import run_in_daemon_thread

STANDARD_INPUT = "-"
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
_BLOCK_BYTES = 2**18
_GZIP_MAGIC = b"\x1f"
_ARRAY_START = re.compile(rb"\s*\[\s*(\{|$)")
_TOO_LONG = Unreadable(f"longer than the limit of {MAX_FRAME_BYTES // 2**20} MiB")
_SOURCES: dict[FileKind | None, str] = {
    "ducc log": "jobtop.sources.ducc.logfile.source:DuccLogSource",
    "ducc processes": "jobtop.sources.ducc.process_files.source:ProcessFilesSource",
    "profile": "jobtop.sources.files.dcworms:ProfileSource",
}

Lines = list[bytes | None]
"""None stands for a line that is over the limit."""


class Truncated(Unreadable):
    """Stands for the end of a file that stops in the middle of a line, or of its compressed data."""


class FileSource(Source):
    """A file or a pipe, plain or gzipped, that is read once."""

    is_live = False

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__("stdin" if address == STANDARD_INPUT else address, options)
        self._path = None if address == STANDARD_INPUT else Path(address)
        self.is_finite = self._path is not None and os.path.isfile(self._path)  # noqa: PTH113 (Path's may raise)

    @property
    def files(self) -> Sequence[str]:
        return [str(self._path or "/dev/stdin")]

    @abstractmethod
    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        """Turn the content into events. Taking a block may raise one of `GZIP_ERRORS`."""

    def check(self) -> None:
        # Opening a named pipe would use up its writer.
        if self.is_finite or not os.path.exists(self._path or ""):  # noqa: PTH110
            next(self.batches())

    async def read(self) -> AsyncGenerator[Batch, None]:
        batches = self.batches()
        while (batch := await run_in_daemon_thread(lambda: next(batches, None))) is not None:
            yield batch

    def batches(self) -> Iterator[Batch]:
        try:
            with open(self._path or 0, "rb", closefd=self._path is not None) as file:
                yield Batch()
                for batch in self.translate(read_blocks(gunzip_if_needed(file))):
                    if self.is_finite:
                        self.progress = min(1, file.tell() / max(1, os.fstat(file.fileno()).st_size))
                    yield batch
        except FileNotFoundError:
            raise SourceError(_no_such_file(self.address)) from None
        except OSError as error:
            raise SourceError(f"cannot read it: {error.strerror or error}") from None


def _no_such_file(address: str) -> str:
    nearest = get_close_matches(address, source_kinds().names, 1)
    return f"no such file; {f'did you mean {nearest[0]}?' if nearest else 'jobtop --help lists the sources'}"


class EventFileSource(FileSource):
    """Events. What a pipe holds is known only once it is read, so a pipe may turn out to be any other kind."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        self._recording_stages: dict[str, object] = {}
        """Of the last `recording` event of each source in the file."""

    @property
    def is_cut_recording(self) -> bool:
        """Whether what has been read is a recording without its end."""
        return any(stage in ("begin", "clock") for stage in self._recording_stages.values())

    async def read(self) -> AsyncGenerator[Batch, None]:
        """The model warns of a recording that was cut short, so its broken end is not rejected as well."""
        async with aclosing(super().read()) as batches:
            async for batch in batches:
                for item in batch.items:
                    if type(item) is dict and item.get("type") == "recording":
                        self._recording_stages[str(item.get("source"))] = item.get("stage")
                if not (self.is_cut_recording and len(batch.items) == 1 and isinstance(batch.items[0], Truncated)):
                    yield batch

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        if not self.is_finite:
            head, blocks = _peek(blocks)
            if (reader := _source_of(detect_kind(head))) is not EventFileSource:
                return reader(STANDARD_INPUT, self.options).translate(blocks)
        return _parse(blocks)


def open_file(address: str, options: SourceOptions) -> FileSource:
    """Choose the source by what the path holds."""
    kind: FileKind | None = None
    if address != STANDARD_INPUT and os.path.isdir(address):  # noqa: PTH112 (Path's may raise)
        kind = "ducc processes"
    elif address != STANDARD_INPUT and os.path.isfile(address):  # noqa: PTH113
        kind = detect_kind(read_head(Path(address)), Path(address).name)
    return _source_of(kind)(address, options)


def _source_of(kind: FileKind | None) -> type[FileSource]:
    source: type[FileSource] = resolve_name(_SOURCES[kind]) if kind in _SOURCES else EventFileSource
    return source


def gunzip_if_needed(file: BufferedReader) -> BufferedIOBase:
    return gzip.GzipFile(fileobj=file) if file.peek(1).startswith(_GZIP_MAGIC) else file


def read_blocks(file: BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(file.read1, _BLOCK_BYTES), b"")


def read_head(path: Path) -> bytes:
    """Return as much of the start of a file as can be read. Any fault shows when it is read for real."""
    with suppress(OSError), path.open("rb") as file:
        return _peek(read_blocks(gunzip_if_needed(file)))[0]
    return b""


def describe_gzip_error(error: Exception) -> Unreadable:
    kind = Truncated if isinstance(error, EOFError) else Unreadable
    return kind(f"the compressed file is cut short or damaged ({error})")


def parse_object(blocks: Iterator[bytes]) -> dict[str, Any]:
    """Return the one JSON object that a file holds, or raise ValueError with the cause."""
    content = bytearray()
    try:
        for block in blocks:
            content += block
            if len(content) > MAX_FRAME_BYTES:
                raise ValueError(_TOO_LONG.cause)
    except GZIP_ERRORS as error:
        raise ValueError(describe_gzip_error(error).cause) from None
    match parse_line(bytes(content).removeprefix(BOM)):
        case [dict() as found]:
            return found
        case [Unreadable(cause)]:
            raise ValueError(cause)
    raise ValueError("expected one JSON object" if content.strip() else "the file is empty")


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Read no more than it takes to tell the kind, since a pipe may then fall silent. Return that, and all blocks."""
    head = b""
    try:
        for block in blocks:
            head += block
            if len(head) >= HEAD_BYTES or (b"\n" in block and detect_kind(head.rpartition(b"\n")[0])):
                break
    except GZIP_ERRORS as error:
        blocks = _raising(error)
    return head, chain([head], blocks)


def _raising(error: Exception) -> Iterator[bytes]:
    yield from ()
    raise error


def _parse(blocks: Iterator[bytes]) -> Iterator[Batch]:
    line_count = 0
    is_exhausted = False

    def watched_blocks() -> Iterator[bytes]:
        nonlocal is_exhausted
        yield from blocks
        is_exhausted = True

    try:
        for lines in _joined_if_one_array(split_lines(watched_blocks())):
            items: list[object] = []
            positions: list[int] = []
            for number, line in enumerate(lines, line_count + 1):
                found = [_TOO_LONG] if line is None else parse_line(line)
                items += found
                positions += [number] * len(found)
            line_count += len(lines)
            # Only a line with no line end comes after the last block.
            if is_exhausted and len(items) == 1 and isinstance(items[0], Unreadable):
                items = [Truncated(items[0].cause)]
            is_one_array = len(items) > 1 and positions[0] == positions[-1] == line_count == 1
            yield Batch(items, "event", range(1, len(items) + 1)) if is_one_array else Batch(items, "line", positions)
    except GZIP_ERRORS as error:
        yield Batch([describe_gzip_error(error)], "line", line_count + 1)


def split_lines(blocks: Iterable[bytes]) -> Iterator[Lines]:
    """Yield the whole lines that each read brings, so that a slow pipe's lines apply as they come."""
    pending: bytearray | None = bytearray()
    newlines = IncrementalNewlineDecoder(None, translate=True)
    for block in blocks:
        # Latin-1 leaves every byte as it is.
        first, *rest = newlines.decode(block.decode("latin-1")).encode("latin-1").split(b"\n")
        if pending is not None:
            pending += first
            pending = pending if len(pending) <= MAX_FRAME_BYTES else None
        if rest:
            # Files joined with cat may have a BOM at the start of any line.
            lines = [None if pending is None else bytes(pending), *rest[:-1]]
            yield [line and line.removeprefix(BOM) for line in lines]
            pending = bytearray(rest[-1])
        elif not block:
            # A file that is being followed has nothing new.
            yield []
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
    return [line and line.strip(b"[], ") for line in held] if _is_unreadable(whole) else [whole]


def _is_unreadable(text: bytes) -> bool:
    return any(isinstance(item, Unreadable) for item in parse_line(text)[:1])
