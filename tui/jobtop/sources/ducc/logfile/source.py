"""Reads DUCC's `or.mon` to its end, or follows it as it grows and rotates."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jobtop.errors import SourceError
from jobtop.protocol.events import SourceEvent
from jobtop.protocol.framing import Batch
from jobtop.sources.base import SourceOptions
from jobtop.sources.ducc.logfile.tail import LogTail
from jobtop.sources.ducc.logfile.translator import TIMER_WITHIN_S, LogTranslator
from jobtop.sources.files.base import FileSource
from jobtop.sources.files.blocks import GZIP_ERRORS, describe_gzip_error, is_gzip, read_head
from jobtop.sources.files.lines import split_lines


class DuccLogSource(FileSource):
    """The exchanges in DUCC's `or.mon`, from a file, an archive or a pipe."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        super().__init__(address, options)
        if options.follows_files and self.is_finite and self._path and _may_grow(self._path):
            self.is_live, self.is_finite = True, False

    def translate(self, blocks: Iterator[bytes]) -> Iterator[Batch]:
        translator = LogTranslator(self.options.timezone)
        try:
            for lines in split_lines(blocks):
                for line in lines:
                    translator.add_line(line)
                yield translator.release(is_urgent=not self.is_finite)
        except GZIP_ERRORS as error:
            translator.reject(describe_gzip_error(error))
        yield translator.release(is_final=True)
        if not translator.line_count:
            raise SourceError("the log is empty; after a rotation, the older lines are in or.mon.1")
        if translator.has_seen_others and not translator.has_seen_xmon:
            raise SourceError("this log has no Xmon lines; DUCC 1.0.0 writes those to or.mon, not or.log")

    def batches(self) -> Iterator[Batch]:
        return self._follow(self._path) if self.is_live and self._path else super().batches()

    def check(self) -> None:
        next(super().batches())

    def _follow(self, path: Path) -> Iterator[Batch]:
        translator, tail = LogTranslator(self.options.timezone), LogTail(path)
        last_line_at, reported_problem = time.monotonic(), None
        for lines in split_lines(tail.blocks()):
            for line in lines:
                translator.add_line(line)
            last_line_at = time.monotonic() if lines else last_line_at
            yield translator.release(is_urgent=not lines, is_final=time.monotonic() - last_line_at > TIMER_WITHIN_S)
            if tail.problem != reported_problem:
                reported_problem = tail.problem
                # With no ts: the clock is the log's, which may be far from this machine's.
                yield Batch.of([SourceEvent(link="down" if reported_problem else "up", reason=reported_problem)])


def _may_grow(path: Path) -> bool:
    """Return whether a file is worth following.

    An archive does not grow, and another of DUCC's logs is better refused than waited on.
    """
    with suppress(OSError), path.open("rb") as file:
        head = read_head(path).lower()
        return not is_gzip(file) and (b"xmon" in head or b"\n" not in head.strip())
    return False
