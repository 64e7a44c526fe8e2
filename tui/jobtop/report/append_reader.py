"""Reads a file to which a job's processes append events, such as the one in JOBTOP_EVENTS.

A plain file, since a write to a pipe can block, tear, or kill the writer.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from jobtop.protocol.framing import Batch

MAX_LINE_BYTES = 2**16
MAX_UNREAD_BYTES = 64 * 2**20
_READ_BYTES = 2**20


class Lines(NamedTuple):
    """Some lines of the file, not yet parsed."""

    lines: list[bytes]
    first_number: int

    def parse(self) -> "Batch":
        """Return their events. The parser is large, and is loaded only now."""
        from jobtop.protocol.framing import Batch, Unreadable, parse_line

        items: list[object] = []
        numbers: list[int] = []
        for number, line in enumerate(self.lines, self.first_number):
            parsed: list[object] = [Unreadable(f"a line is over the limit of {MAX_LINE_BYTES // 1024} KiB")]
            if len(line) <= MAX_LINE_BYTES:
                parsed = parse_line(line.decode("utf-8-sig", errors="replace").encode())
            items += parsed
            numbers += [number] * len(parsed)
        return Batch(items, "line", numbers)


class AppendedEventReader:
    """Follows a file of JSON Lines that other processes append to, and frees the space of what it has read."""

    def __init__(self, descriptor: int) -> None:
        """`descriptor` must be open for reading and writing."""
        self.dropped = 0
        """Lines that were skipped because the reader fell too far behind."""
        self.is_drained = True
        """Whether the last read reached the end of the file."""
        self._descriptor = descriptor
        self._offset = self._freed = self._line_count = 0
        self._unfinished_line = b""
        """The start of a line that is still being written."""

    def read(self) -> Lines:
        """Return the next whole lines, about a megabyte at most."""
        size = os.fstat(self._descriptor).st_size
        if size < self._offset:
            # Someone wrote with > in place of >>.
            self._offset, self._freed, self._unfinished_line = 0, 0, b""
        while size - self._offset > MAX_UNREAD_BYTES:
            self.dropped += len(self._read_lines())
        lines = self._read_lines() if size > self._offset else []
        self.is_drained = self._offset >= size
        return self._numbered(lines)

    def read_to_end(self) -> Iterator[Lines]:
        """Yield the whole lines up to where the file ends now, since a process may write for ever."""
        end = os.fstat(self._descriptor).st_size
        yield self.read()
        while not self.is_drained and self._offset < end:
            yield self.read()

    def read_final(self) -> Iterator[Lines]:
        """Read for the last time, including a last line that has no newline."""
        yield from self.read_to_end()
        if self.is_drained and self._unfinished_line:
            yield self._numbered([self._unfinished_line])

    def is_deleted(self) -> bool:
        """Whether the file has lost its name, so that writers can no longer reach it."""
        return os.fstat(self._descriptor).st_nlink == 0

    def _numbered(self, lines: list[bytes]) -> Lines:
        self._line_count += len(lines)
        return Lines(lines, self._line_count - len(lines) + 1)

    def _read_lines(self) -> list[bytes]:
        data = os.pread(self._descriptor, _READ_BYTES, self._offset)
        self._offset += len(data)
        *lines, rest = (self._unfinished_line + data).split(b"\n")
        self._unfinished_line = rest[: MAX_LINE_BYTES + 1]
        self._free_space()
        return lines

    def _free_space(self) -> None:
        """Free the disk space of what has been read. To truncate would lose a line written at that moment."""
        while self._offset - self._freed >= _READ_BYTES:
            # Not every system or file system can.
            with (
                suppress(OSError, ValueError, AttributeError),
                mmap.mmap(self._descriptor, _READ_BYTES, offset=self._freed) as region,
            ):
                region.madvise(mmap.MADV_REMOVE)
            self._freed += _READ_BYTES
