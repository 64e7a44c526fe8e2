"""Appends events to a local file: the one in JOBTOP_EVENTS, or a program's spool. `inbox` is the reading side."""

import fcntl
import os
from typing import NamedTuple

import orjson

from jobtop.report.buffers import RawEvent

SPOOL_VARIABLE = "_JOBTOP_SPOOL"
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK


def append_events(path: str, events: list[RawEvent], *, is_spool: bool) -> bool:
    """Append events in one write, and return whether that worked. A spool's reader locks it to refuse any more."""
    lines = b"\n".join(map(orjson.dumps, events)) + b"\n"
    try:
        # Opened each time: a program may close every descriptor, and the number would then be some file of its own.
        descriptor = os.open(path, _APPEND | (0 if is_spool else os.O_CREAT), 0o600)
        try:
            if is_spool:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return os.write(descriptor, lines) == len(lines)
        finally:
            os.close(descriptor)
    except OSError as error:
        # With no number, it is one that a signal handler of the program's raised, such as a TimeoutError.
        if error.errno is None:
            raise
        return False


class SpoolFile(NamedTuple):
    """A program's spool, as its workers reach it."""

    path: str
    target: str
    """What the path links to. It tells the file from another with the same path, later or on another machine."""

    @classmethod
    def inherited(cls) -> "SpoolFile | None":
        path, _, target = os.environ.get(SPOOL_VARIABLE, "").partition(" ")
        return file if (file := cls(path, target)).is_reachable() else None

    def is_reachable(self) -> bool:
        try:
            return os.readlink(self.path) == self.target  # noqa: PTH115 (a Path would cost more than the call)
        except OSError:
            return False

    def append(self, events: list[RawEvent]) -> bool:
        """Return False if nobody will read them."""
        return self.is_reachable() and append_events(self.path, events, is_spool=True)
