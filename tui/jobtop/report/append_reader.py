"""Reads a file to which a job's processes append events, such as the one in JOBTOP_EVENTS.

A plain file, since a write to a pipe can block, tear, or kill the writer.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress

from jobtop.protocol.framing import Batch, Unreadable, parse_line

MAX_LINE_BYTES = 2**16
MAX_UNREAD_BYTES = 64 * 2**20
_READ_BYTES = 2**20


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

    def read(self) -> Batch:
        """Return the next whole lines, about a megabyte at most."""
        size = os.fstat(self._descriptor).st_size
        if size < self._offset:
            # Someone wrote with > in place of >>.
            self._offset, self._freed, self._unfinished_line = 0, 0, b""
        while size - self._offset > MAX_UNREAD_BYTES:
            self.dropped += len(self._read_lines())
        lines = self._read_lines() if size > self._offset else []
        self.is_drained = self._offset >= size
        return self._parse_lines(lines)

    def read_to_end(self) -> Iterator[Batch]:
        """Yield the whole lines up to where the file ends now, since a process may write for ever."""
        end = os.fstat(self._descriptor).st_size
        yield self.read()
        while not self.is_drained and self._offset < end:
            yield self.read()

    def read_final(self) -> Iterator[Batch]:
        """Read for the last time, including a last line that has no newline."""
        yield from self.read_to_end()
        if self.is_drained:
            yield self._parse_lines([self._unfinished_line])

    def is_deleted(self) -> bool:
        """Whether the file has lost its name, so that writers can no longer reach it."""
        return os.fstat(self._descriptor).st_nlink == 0

    def _parse_lines(self, lines: list[bytes]) -> Batch:
        items: list[object] = []
        numbers: list[int] = []
        for number, line in enumerate(lines, self._line_count + 1):
            parsed = _parse(line)
            items += parsed
            numbers += [number] * len(parsed)
        self._line_count += len(lines)
        return Batch(items, "line", numbers)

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


def _parse(line: bytes) -> list[object]:
    if len(line) > MAX_LINE_BYTES:
        return [Unreadable(f"a line is over the limit of {MAX_LINE_BYTES // 1024} KiB")]
    return parse_line(line.decode("utf-8-sig", errors="replace").encode())
