"""The file through which a program's workers report to a relay, by way of the program's own connection.

A pool kills its workers without warning, and a connection of their own would lose what it had yet to send. The file
has no name, so nothing is left behind. Workers reach it through /proc, and elsewhere connect by themselves.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jobtop.protocol.framing import RawEvent
from jobtop.report.append import SPOOL_VARIABLE, SpoolFile
from jobtop.report.identity import exit_fields
from jobtop.report.inbox import Inbox
from jobtop.sources.local.procfs import has_ended

_LOCK_TRIES = 100


class SpoolReader:
    """The reading side. It also ends the processes and exchanges of workers that were killed."""

    def __init__(self) -> None:
        """Make the file, and tell later children of it. Raise OSError where that cannot be done."""
        self._descriptor, name = tempfile.mkstemp(prefix="jobtop-")
        Path(name).unlink()
        path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        try:
            self._file = SpoolFile(path, os.readlink(path))  # noqa: PTH115
        except OSError:
            os.close(self._descriptor)
            raise
        os.environ[SPOOL_VARIABLE] = " ".join(self._file)
        self._inbox = Inbox(self._descriptor)
        self._workers: dict[int, RawEvent] = {}
        """By pid: the key of each process that has not said that it ended."""
        self._open: dict[str, RawEvent] = {}
        """The starts of exchanges that have not ended."""

    @property
    def dropped(self) -> int:
        return self._inbox.dropped

    def read(self, *, looks_for_deaths: bool) -> Iterator[list[RawEvent]]:
        """Yield what the workers have written, and then the end of each that was killed."""
        # A program may close every descriptor, and the number would then be some file of its own.
        if not self._file.is_reachable():
            return
        dead = [pid for pid in self._workers if has_ended(pid)] if looks_for_deaths else []
        for batch in self._inbox.read_to_end():
            yield [self._track(item) for item in batch.items if isinstance(item, dict)]
        for pid in dead:
            if pid in self._workers:
                yield list(self._end_worker(pid))

    def refuse_writes(self) -> None:
        """Make any worker that goes on connect by itself."""
        for _ in range(_LOCK_TRIES if self._file.is_reachable() else 0):
            with suppress(BlockingIOError):
                return fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.01)
        return None

    def _track(self, event: RawEvent) -> RawEvent:
        if event["type"] == "exchange" and "id" in event:
            if event.get("life") == "start":
                self._open[event["id"]] = event
            else:
                self._open.pop(event["id"], None)
        elif event["type"] == "process" and "pid" in event:
            if event["run_ended"] is None:
                self._workers[event["pid"]] = {field: event[field] for field in ("type", "job", "id")}
            else:
                self._workers.pop(event["pid"], None)
        return event

    def _end_worker(self, pid: int) -> Iterator[RawEvent]:
        process, now = self._workers.pop(pid), time.time()
        for start in [start for start in self._open.values() if start["process"] == process["id"]]:
            yield self._open.pop(start["id"]) | {"life": "lost", "ts": now}
        yield process | exit_fields(now)
