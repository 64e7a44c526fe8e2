"""The spool: a file through which a program's workers report to a relay, over the program's own connection.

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

import jobtop.protocol.framing  # noqa: F401 (the reporter's thread must not be the first to import it)
from jobtop.report.append_reader import AppendedEventReader
from jobtop.report.append_sinks import SPOOL_VARIABLE, SpoolFile
from jobtop.report.events import PlainEvent, ProcessKey, process_event
from jobtop.report.identity import exit_fields
from jobtop.sampling.procfs import has_ended

_LOCK_TRIES = 100
_LOCK_WAIT_S = 0.01


class SpoolReader:
    """Makes and reads the spool. It also ends the processes and exchanges of workers that were killed."""

    def __init__(self) -> None:
        """Make the file, and name it in the environment of later children. Raise OSError where that cannot be done."""
        self._descriptor, name = tempfile.mkstemp(prefix="jobtop-")
        Path(name).unlink()
        path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        try:
            self._file = SpoolFile(path, os.readlink(path))  # noqa: PTH115
        except OSError:
            os.close(self._descriptor)
            raise
        os.environ[SPOOL_VARIABLE] = " ".join(self._file)
        self._reader = AppendedEventReader(self._descriptor)
        self._workers: dict[int, ProcessKey] = {}
        """By pid: each process that has not reported its end."""
        self._open: dict[str, PlainEvent] = {}
        """The starts of exchanges that have not ended."""

    @property
    def dropped(self) -> int:
        """How many lines were skipped because they came too fast."""
        return self._reader.dropped

    def read(self, *, checks_for_killed: bool) -> Iterator[list[PlainEvent]]:
        """Yield what the workers have written, and then the end of each that was killed."""
        # A program may close every descriptor, and the number would then be some file of its own.
        if not self._file.is_reachable():
            return
        ended_pids = [pid for pid in self._workers if has_ended(pid)] if checks_for_killed else []
        for lines in self._reader.read_to_end():
            events: list[PlainEvent] = [item for item in lines.parse().items if isinstance(item, dict)]
            for event in events:
                self._track(event)
            yield events
        for pid in ended_pids:
            if pid in self._workers:
                yield list(self._end_worker(pid))

    def refuse_writes(self) -> None:
        """Lock the spool, so that a worker that outlives the program connects by itself."""
        if not self._file.is_reachable():
            return
        for _ in range(_LOCK_TRIES):
            with suppress(BlockingIOError):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(_LOCK_WAIT_S)

    def _track(self, event: PlainEvent) -> None:
        if event["type"] == "exchange" and "id" in event:
            if event.get("life") == "start":
                self._open[event["id"]] = event
            else:
                self._open.pop(event["id"], None)
        elif event["type"] == "process" and "pid" in event:
            if event["run_ended"] is None:
                self._workers[event["pid"]] = ProcessKey(job=event["job"], id=event["id"])
            else:
                self._workers.pop(event["pid"], None)

    def _end_worker(self, pid: int) -> Iterator[PlainEvent]:
        key, now = self._workers.pop(pid), time.time()
        for start in list(self._open.values()):
            if start["process"] == key["id"]:
                del self._open[start["id"]]
                yield {**start, "life": "lost", "ts": now}
        yield process_event(key, exit_fields(now))
