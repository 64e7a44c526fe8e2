"""DUCC's `or.mon`: read to its end, or followed as it grows and rotates."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from jobtop.errors import SourceError
from jobtop.protocol.framing import Batch
from jobtop.sources.base import SourceOptions
from jobtop.sources.ducc.logfile.translator import TIMER_WITHIN_S, LogTranslator
from jobtop.sources.files.reader import (
    GZIP_ERRORS,
    FileSource,
    describe_gzip_error,
    gunzip_if_needed,
    read_blocks,
    read_head,
    split_lines,
)

FOLLOW_EVERY_S = 0.2
GONE_AFTER_S = 2.0
"""Between a rotation's rename and the new file there is a moment with no file."""
_ROTATED_COPIES = 20


class DuccLogSource(FileSource):
    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        if options.follows_files and self.is_finite and self._path and _may_grow(self._path):
            self.is_live, self.is_finite = True, False

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        xmon = LogTranslator(self.options.timezone)
        try:
            for lines in split_lines(blocks):
                for line in lines:
                    xmon.add_line(line)
                yield xmon.release(is_urgent=not self.is_finite)
        except GZIP_ERRORS as error:
            xmon.reject(describe_gzip_error(error))
        yield xmon.release(is_final=True)
        if not xmon.line_count:
            raise SourceError("the log is empty; after a rotation, the older lines are in or.mon.1")
        if xmon.has_seen_others and not xmon.has_seen_xmon:
            raise SourceError("this log has no Xmon lines; DUCC 1.0.0 writes those to or.mon, not or.log")

    def batches(self) -> Iterator[Batch]:
        return self._follow(self._path) if self.is_live and self._path else super().batches()

    def check(self) -> None:
        next(super().batches())

    def _follow(self, path: Path) -> Iterator[Batch]:
        xmon, tail = LogTranslator(self.options.timezone), LogTail(path)
        last_news, told = time.monotonic(), None
        for lines in split_lines(tail.blocks()):
            for line in lines:
                xmon.add_line(line)
            last_news = time.monotonic() if lines else last_news
            yield xmon.release(is_urgent=not lines, is_final=time.monotonic() - last_news > TIMER_WITHIN_S)
            if tail.problem != told:
                told = tail.problem
                # With no ts: the clock is the log's, which may be far from this machine's.
                yield Batch([{"type": "source", "link": "down" if told else "up", "reason": told}])


def _may_grow(path: Path) -> bool:
    """An archive does not, and another of DUCC's logs is better refused than waited on."""
    with suppress(OSError), path.open("rb") as file:
        head = read_head(path).lower()
        return gunzip_if_needed(file) is file and (b"xmon" in head or b"\n" not in head.strip())
    return False


class LogTail:
    def __init__(self, path: Path) -> None:
        self.problem: str | None = None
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
        opening = b""
        while True:
            trouble = successor = None
            try:
                successor = self._successor(os.fstat(file.fileno()))
            except OSError as error:
                trouble = error
            # A file that was emptied in place may already have grown past where we were.
            start = os.pread(file.fileno(), 256, 0)
            if not start.startswith(opening) or os.fstat(file.fileno()).st_size < file.tell():
                return self._path
            opening = start
            # Only now, so that what was written just before a rotation is read too.
            yield from read_blocks(file)
            if successor:
                return successor
            yield from self._wait(trouble)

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
        if error is None:
            self.problem, self._last_good = None, time.monotonic()
        elif time.monotonic() - self._last_good > GONE_AFTER_S:
            self.problem = f"cannot read it: {error.strerror}"
        yield b""
        time.sleep(FOLLOW_EVERY_S)
