"""Where the reporter's events go: to `jobtop run`, or straight to a relay."""

import os
import sys
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jobtop.report.append import SpoolFile, append_events
from jobtop.report.buffers import RawEvent
from jobtop.report.events import json_safe_name
from jobtop.report.identity import exit_fields, identify
from jobtop.sources.local.procfs import pid_namespace, read_process

if TYPE_CHECKING:
    from jobtop.report.spool import SpoolReader
    from jobtop.report.uplink import Uplink

_ROOT_VARIABLE = "_JOBTOP_ROOT_PID"


class Outlet(ABC):
    who: RawEvent
    """The fields that place a phase or an exchange."""
    process: RawEvent
    """The fields that make an event about this process."""

    @property
    @abstractmethod
    def is_local(self) -> bool:
        """Whether an event is safe as soon as `send` returns."""

    @abstractmethod
    def send(self, events: list[RawEvent]) -> None: ...

    @abstractmethod
    def count_dropped(self, count: int) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def sample(self) -> RawEvent:
        """Measure what nobody else does."""
        return {}

    def forward(self, *, looks_for_deaths: bool) -> None:  # noqa: B027 (most have no workers)
        """Pass on what workers have sent by way of this process."""


class RunnerSink(Outlet):
    """Appends to the file that `jobtop run` reads."""

    is_local = True

    def __init__(self, path: str) -> None:
        self._path = path
        self._unwritten = 0
        self.who = {"pid": os.getpid()}
        self.process = {"type": "process", **self.who}
        # So that the runner can tell that this process has gone, even if no sample ever caught it.
        self.send([{**self.process, "pid_namespace": pid_namespace()}])

    def send(self, events: list[RawEvent]) -> None:
        notice = [{**drop_notice(self._unwritten), **self.who}] if self._unwritten else []
        if append_events(self._path, notice + events, is_spool=False):
            self._unwritten = 0
        else:
            self._unwritten += len(events)

    def count_dropped(self, count: int) -> None:
        self._unwritten += count
        self.send([])

    def close(self) -> None:
        lost = self._unwritten
        self.send([{**self.process, "run_ended": time.time()}])
        # One that outlives `jobtop run` has nobody to report to, and nothing to complain of.
        if lost and self._unwritten and Path(self._path).exists():
            _warn(f"dropped {lost:,} events: cannot write JOBTOP_EVENTS")


class RelaySink(Outlet):
    """Sends to a relay. A worker goes by way of its program's spool for as long as there is one."""

    def __init__(self, address: str, *, is_worker: bool) -> None:
        self._address = address
        # Python programs that this one starts join its job.
        pid, root_pid = os.getpid(), int(os.environ.setdefault(_ROOT_VARIABLE, str(os.getpid())))
        self._identity = identity = identify(os.environ, root_pid, os.environ.get("JOBTOP_JOB") or None)
        self.who = {"job": identity.job, "process": identity.process_id(pid), "node": identity.node}
        self.process = identity.process_key(pid)
        self._cpu_then = (time.monotonic(), time.process_time())
        self._swap_max_bytes = self._spool_drops_told = 0
        reading, name = read_process(), json_safe_name(Path(sys.argv[0]).name)
        started = reading.started if reading else time.time()
        self._introduction = {**identity.process_start(pid), "name": name, "state": "running", "run_started": started}
        self._route: SpoolFile | Uplink = (is_worker and SpoolFile.inherited()) or self._connect()
        self._spool = None if self.is_local else _open_spool()
        if pid == root_pid:
            self.send([identity.job_start(name, started)])
        self.send([self._introduction])

    @property
    def is_local(self) -> bool:
        return isinstance(self._route, SpoolFile)

    def _connect(self) -> "Uplink":
        from jobtop.report.uplink import Uplink

        uplink = Uplink(self._address, None, Path(path) if (path := os.environ.get("JOBTOP_CA_FILE")) else None)
        uplink.start(self.who)
        return uplink

    def send(self, events: list[RawEvent]) -> None:
        if isinstance(self._route, SpoolFile):
            if self._route.append(events):
                return
            self._route = self._connect()
            self._route.send([self._introduction])
        self._route.send(events)

    def count_dropped(self, count: int) -> None:
        if isinstance(self._route, SpoolFile):
            self.send([{**drop_notice(count), **self.who}])
        else:
            self._route.count_dropped(count)

    def forward(self, *, looks_for_deaths: bool) -> None:
        if self._spool is not None:
            for events in self._spool.read(looks_for_deaths=looks_for_deaths):
                if events:
                    self.send(events)
            if untold := self._spool.dropped - self._spool_drops_told:
                self._spool_drops_told += untold
                self.count_dropped(untold)

    def sample(self) -> RawEvent:
        reading = read_process()
        figures = reading.event_fields() if reading else {}
        if reading and reading.swap_bytes is not None:
            figures["swap_max_bytes"] = self._swap_max_bytes = max(self._swap_max_bytes, reading.swap_bytes)
        (then, cpu_then_s), self._cpu_then = self._cpu_then, (time.monotonic(), time.process_time())
        figures["cpu_percent"] = round(100 * (self._cpu_then[1] - cpu_then_s) / (self._cpu_then[0] - then), 1)
        return figures

    def close(self) -> None:
        now, identity = time.time(), self._identity
        if self._spool is not None:
            self._spool.refuse_writes()
            self.forward(looks_for_deaths=True)
        self.send([{**self.process, **exit_fields(now), "pid": os.getpid()}])
        if os.getpid() == identity.root_pid and not identity.is_scheduled:
            # Only a parent learns the exit code. From inside, an uncaught exception is all that can be seen.
            state = "failed" if hasattr(sys, "last_value") else "unknown"
            self.send([{**identity.job_state(state, now), "detail": "exited"}])
        if not isinstance(self._route, SpoolFile) and (complaint := self._route.close()):
            _warn(complaint)


def open_outlet(*, is_worker: bool) -> Outlet | None:
    # The variable also reaches other machines, through srun, where the runner's folder does not exist.
    if (path := os.environ.get("JOBTOP_EVENTS")) and Path(path).parent.is_dir():
        return RunnerSink(path)
    try:
        return RelaySink(address, is_worker=is_worker) if (address := os.environ.get("JOBTOP_TO")) else None
    except ValueError as error:
        _warn(f"not reporting to JOBTOP_TO: {error}")
        return None


def _open_spool() -> "SpoolReader | None":
    from jobtop.report.spool import SpoolReader

    try:
        return SpoolReader()
    except OSError:
        return None


def _warn(message: str) -> None:
    """Write past Python's buffer, where a line that cannot be written would turn the program's status into 120."""
    if sys.__stderr__ is not None:
        with suppress(OSError, ValueError):
            os.write(sys.__stderr__.fileno(), f"jobtop: {message}\n".encode(errors="replace"))


def drop_notice(count: int | None) -> RawEvent:
    """Show a loss where the missing rows would be. Nobody can count what a process held when it was killed."""
    details = "ended abruptly; its last spans may be missing" if count is None else f"{count:,} events dropped"
    return {"type": "exchange", "life": "error", "name": "jobtop.dropped", "details": details}
