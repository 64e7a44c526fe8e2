"""The sinks that append to a local file: the one in JOBTOP_EVENTS, or a program's spool."""

import fcntl
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson

from jobtop.report.events import AnyAttribution, PidAttribution, PlainEvent, drop_notice, process_event
from jobtop.report.sink import Sink
from jobtop.sampling.procfs import pid_namespace

SPOOL_VARIABLE = "_JOBTOP_SPOOL"
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK


class RunnerSink(Sink):
    """Appends to the file that `jobtop run` reads, where it also reports this process's start and end."""

    is_local = True

    def __init__(self, path: str) -> None:
        self._path = path
        self._process_key = PidAttribution(pid=os.getpid())
        self._unwritten = 0

    def start(self, attribution: AnyAttribution) -> None:
        super().start(attribution)
        self.send([process_event(self._process_key, {"pid_namespace": pid_namespace()})])

    def send(self, events: Sequence[PlainEvent]) -> None:
        notices = [drop_notice(self._unwritten, self._attribution)] if self._unwritten else []
        if _append_events(self._path, [*notices, *events], is_spool=False):
            self._unwritten = 0
        else:
            self._unwritten += len(events)

    def count_dropped(self, count: int) -> None:
        self._unwritten += count
        self.send([])

    def close(self) -> str | None:
        lost = self._unwritten
        self.send([process_event(self._process_key, {"run_ended": time.time()})])
        # If the file has gone, this process has outlived `jobtop run`, which is no failure.
        if lost and self._unwritten and Path(self._path).exists():
            return f"dropped {lost:,} events: cannot write JOBTOP_EVENTS"
        return None


class SpoolFile(NamedTuple):
    """Where a program's workers find its spool. The `worker_spool` module says what that is."""

    path: str
    target: str
    """What the path links to. Another file may have the same path, later or on another machine."""

    @classmethod
    def from_environment(cls) -> "SpoolFile | None":
        """Return the spool of the program that started this process, if it can still be reached."""
        path, _, target = os.environ.get(SPOOL_VARIABLE, "").partition(" ")
        file = cls(path, target)
        return file if file.is_reachable() else None

    def is_reachable(self) -> bool:
        """Whether the path still leads to the spool."""
        try:
            return os.readlink(self.path) == self.target  # noqa: PTH115 (a Path would cost more than the call)
        except OSError:
            return False


class SpoolSink(Sink):
    """Appends a worker's events to its program's spool. Once that closes, they go to a fallback sink."""

    def __init__(self, file: SpoolFile, open_fallback: Callable[[], Sink], process_start: PlainEvent) -> None:
        """`process_start` is sent again to the fallback, since the relay ties a process to its connection."""
        self._file = file
        self._open_fallback = open_fallback
        self._process_start = process_start
        self._fallback: Sink | None = None

    @property
    def is_local(self) -> bool:
        return self._fallback is None

    def send(self, events: Sequence[PlainEvent]) -> None:
        if self._fallback is None:
            if self._file.is_reachable() and _append_events(self._file.path, events, is_spool=True):
                return
            fallback = self._open_fallback()
            fallback.start(self._attribution)
            self._fallback = fallback
            fallback.send([self._process_start])
        self._fallback.send(events)

    def count_dropped(self, count: int) -> None:
        if self._fallback is None:
            super().count_dropped(count)
        else:
            self._fallback.count_dropped(count)

    def close(self) -> str | None:
        return None if self._fallback is None else self._fallback.close()


def _append_events(path: str, events: Sequence[PlainEvent], *, is_spool: bool) -> bool:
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
        # With no number, it was raised by one of the program's signal handlers, as a TimeoutError may be.
        if error.errno is None:
            raise
        return False
