"""Follows DUCC's log as it grows, is rotated, or is emptied in place."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from jobtop.sources.files.blocks import read_blocks

FOLLOW_EVERY_S = 0.2
GONE_AFTER_S = 2.0
"""Between a rotation's rename and the new file there is a moment with no file."""
_ROTATED_COPIES = 20
_COMPARED_BYTES = 256


class LogTail:
    """Reads all that is written to a path, as `tail -F` does, and misses no file between two rotations."""

    def __init__(self, path: Path) -> None:
        self.problem: str | None = None
        """Why the file has been unreadable for a while, if it has."""
        self._path = path
        self._last_good = time.monotonic()

    def blocks(self) -> Iterator[bytes]:
        """Yield all that is ever written, and an empty block each time that there is no more."""
        path = self._path
        while True:
            try:
                with path.open("rb") as file:
                    path = yield from self._until_rotated(file)
                yield b"\n"
            except OSError as error:
                path = self._path
                yield from self._wait(error)

    def _until_rotated(self, file: BufferedReader) -> Generator[bytes, None, Path]:
        """Yield a file's blocks until it is rotated or emptied, and return the path to open next."""
        first_bytes = b""
        while True:
            stat_error = successor = None
            try:
                successor = self._successor(os.fstat(file.fileno()))
            except OSError as error:
                stat_error = error
            # Only now, so that what was written just before a rotation is read too.
            for block in read_blocks(file):
                first_bytes += block[: _COMPARED_BYTES - len(first_bytes)]
                # After the read, or else the block could be from the middle of the new content.
                if _was_emptied(file, first_bytes):
                    return self._path
                yield block
            if _was_emptied(file, first_bytes):
                return self._path
            if successor:
                return successor
            yield from self._wait(stat_error)

    def _successor(self, ours: os.stat_result) -> Path | None:
        """Return the file that was written after ours, which several rotations may have moved on too."""
        if os.path.samestat(ours, self._path.stat()):
            return None
        newer = self._path
        for number in range(1, _ROTATED_COPIES + 1):
            copy = Path(f"{self._path}.{number}")
            with suppress(OSError):
                if os.path.samestat(ours, copy.stat()):
                    return newer
                newer = copy
        return self._path

    def _wait(self, error: OSError | None) -> Iterator[bytes]:
        """Note whether the file could be read, yield an empty block, and sleep until the next look."""
        if error is None:
            self.problem, self._last_good = None, time.monotonic()
        elif time.monotonic() - self._last_good > GONE_AFTER_S:
            self.problem = f"cannot read it: {error.strerror}"
        yield b""
        time.sleep(FOLLOW_EVERY_S)


def _was_emptied(file: BufferedReader, first_bytes: bytes) -> bool:
    """Return whether a file was emptied in place, even if it has since grown past where it was read to."""
    is_shorter = os.fstat(file.fileno()).st_size < file.tell()
    return is_shorter or os.pread(file.fileno(), len(first_bytes), 0) != first_bytes
