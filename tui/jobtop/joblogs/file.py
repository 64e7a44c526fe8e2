"""Reads a job's log file as rows.

A row is identified by the offset of its first byte, so the file is never indexed or read whole.
"""

import os
import pwd
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

LONGEST_ROW_BYTES = 2**20
"""A row also ends at each multiple of this that follows as many bytes with no line end."""
MAX_SHOWN_BYTES = 4096
_BLOCK_BYTES = 2**16
_NUL_RUN = re.compile(rb"\0\0\0\0+")
_ESCAPES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x08+")


class JobLogError(Exception):
    """A job log cannot be read. The message tells the user why."""


@contextmanager
def open_job_log(path: str, owner: str | None = None) -> Iterator["JobLogFile"]:
    """Open a regular file. The path is outside text, and opening a pipe or a device can block or do something.

    If `owner` is a user of this machine, the file must be theirs.
    """
    try:
        _require_regular_file(os.stat(path))  # noqa: PTH116 (Path would drop a final slash)
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = _require_regular_file(os.fstat(descriptor))
            if owner is not None and _uid_of(owner) not in (None, status.st_uid):
                raise JobLogError(f"A relay serves a log only if the job's user owns it, and {owner} does not.")
            identity = (status.st_dev, status.st_ino)
            yield JobLogFile(partial(os.pread, descriptor), status.st_size, identity, status.st_mtime_ns)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise JobLogError(
            f"No such file yet. The job may not have started, or {os.uname().nodename} may not see its files."
        ) from None
    except OSError as error:
        raise JobLogError(f"Cannot read it: {error.strerror}.") from None
    except ValueError:
        raise JobLogError("That is not a path.") from None


def _uid_of(user: str) -> int | None:
    try:
        return pwd.getpwnam(user).pw_uid
    except (KeyError, ValueError):
        return int(user) if user.isdecimal() else None


def _require_regular_file(status: os.stat_result) -> os.stat_result:
    if not stat.S_ISREG(status.st_mode):
        raise JobLogError("Not a regular file.")
    return status


class JobLogFile:
    """An open job log, at the size that it had when it was opened. `read_at` takes a length and an offset."""

    def __init__(
        self, read_at: Callable[[int, int], bytes], size: int, identity: tuple[int, ...], modified_ns: int = 0
    ) -> None:
        self.size = size
        self.identity = identity
        self.modified_ns = modified_ns
        self._read_at = read_at
        self._block = lru_cache(maxsize=64)(lambda number: read_at(_BLOCK_BYTES, number * _BLOCK_BYTES))

    def row_start(self, offset: int) -> int:
        """Return where the row that holds this byte starts."""
        cut = offset - offset % LONGEST_ROW_BYTES
        for end in range(offset, max(0, cut - LONGEST_ROW_BYTES), -_BLOCK_BYTES):
            start = max(0, cut - LONGEST_ROW_BYTES, end - _BLOCK_BYTES)
            if (found := self._rfind_line_end(start, end)) is not None:
                return found + 1
        return cut

    def row_end(self, start: int) -> int:
        """Return where the next row starts."""
        next_multiple = start + -start % LONGEST_ROW_BYTES
        cut = min(self.size, next_multiple + LONGEST_ROW_BYTES)
        for base, block, first, last in self._blocks(start, cut):
            if (found := block.find(b"\n", first, last)) >= 0:
                return base + found + 1
        return cut

    def read(self, start: int, end: int) -> bytes:
        """Return the bytes between two offsets."""
        return b"".join(block[first:last] for _, block, first, last in self._blocks(start, end))

    def text(self, start: int, end: int, around: int | None = None) -> str:
        """Return what a terminal would leave of a row: a progress bar's last state, without colour codes.

        With `around`, return the text that holds that byte, even if it was overwritten or lies far along.
        """
        if around is None:
            shown = _last_state(_count_nuls(self.read(start, end)))
        else:
            before = _count_nuls(self.read(start, around)).rpartition(b"\r")[2]
            if len(before) > MAX_SHOWN_BYTES // 2:
                before = "…".encode() + before[-80:]
            shown = before + _count_nuls(self.read(around, end))
            shown = _ESCAPES.sub(b"", shown[: 4 * MAX_SHOWN_BYTES].partition(b"\r")[0]).rstrip(b"\n")
        text = shown[:MAX_SHOWN_BYTES].decode("utf-8-sig", errors="replace").expandtabs()
        return text + "…" if len(shown) > MAX_SHOWN_BYTES else text

    def find(self, needle: bytes, start: int, end: int, *, is_backward: bool) -> int | None:
        """Return the offset of the first or last match that starts in a range. ASCII letters match in either case."""
        data = self._read_at(min(end + len(needle) - 1, self.size) - start, start).lower()
        found = data.rfind(needle.lower()) if is_backward else data.find(needle.lower())
        return None if found < 0 else start + found

    def _rfind_line_end(self, start: int, end: int) -> int | None:
        for base, block, first, last in reversed(list(self._blocks(start, end))):
            if (found := block.rfind(b"\n", first, last)) >= 0:
                return base + found
        return None

    def _blocks(self, start: int, end: int) -> Iterator[tuple[int, bytes, int, int]]:
        """Yield each block's offset, its bytes, and the slice of them that is in the range."""
        for base in range(start - start % _BLOCK_BYTES, end, _BLOCK_BYTES):
            yield base, self._block(base // _BLOCK_BYTES), max(0, start - base), end - base


def _count_nuls(row: bytes) -> bytes:
    """Replace each run of NULs by its length, so that it hides no text.

    When a log is truncated, a writer that does not append goes on at its old offset, and all before that reads as NULs.
    """
    return _NUL_RUN.sub(lambda run: f"[{run.end() - run.start():,} NUL bytes] ".encode(), row)


def _last_state(row: bytes) -> bytes:
    """Return the last visible text of a row that carriage returns have overwritten."""
    rest = row.rstrip(b"\r\n")
    # A bar may end by wiping itself, or by only changing the colour back.
    for _ in range(8):
        rest, _, state = rest.rpartition(b"\r")
        if (shown := _ESCAPES.sub(b"", state[: 4 * MAX_SHOWN_BYTES])).strip() or not rest:
            break
    return shown
