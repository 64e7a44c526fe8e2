"""Where the reporter's events go: to `jobtop run`, or straight to a relay."""

import os
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path

import orjson

from jobtop.report.identity import identify
from jobtop.report.tracks import RawEvent, plain_text
from jobtop.report.usage import read_process

_ROOT_VARIABLE = "_JOBTOP_ROOT_PID"


class Outlet(ABC):
    is_local = False
    """Whether an event is safe as soon as `send` returns."""
    who: RawEvent
    """The fields that place a phase or an exchange."""
    process: RawEvent
    """The fields that make an event about this process."""

    @abstractmethod
    def send(self, events: list[RawEvent]) -> None: ...

    @abstractmethod
    def count_dropped(self, count: int) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def sample(self) -> RawEvent:
        """Measure what nobody else does."""
        return {}


class ToRunner(Outlet):
    is_local = True

    def __init__(self, path: str) -> None:
        self._path = path
        self.who = {"pid": os.getpid()}
        self.process = {"type": "process", **self.who}

    def send(self, events: list[RawEvent]) -> None:
        lines = b"\n".join(map(orjson.dumps, events)) + b"\n"
        # Opened each time: a program may close every descriptor, and the number would then be some file of its own.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
        try:
            os.write(descriptor, lines)
        finally:
            os.close(descriptor)

    def count_dropped(self, count: int) -> None:
        self.send([{**drop_notice(count), **self.who}])

    def close(self) -> None:
        self.send([{**self.process, "run_ended": time.time()}])


class ToRelay(Outlet):
    def __init__(self, address: str) -> None:
        from jobtop.report.uplink import Uplink

        self._uplink = Uplink(address, None, Path(path) if (path := os.environ.get("JOBTOP_CA_FILE")) else None)
        # Python programs that this one starts join its job.
        pid, root_pid = os.getpid(), int(os.environ.setdefault(_ROOT_VARIABLE, str(os.getpid())))
        self._identity = identity = identify(os.environ, root_pid, os.environ.get("JOBTOP_JOB") or None)
        self.who = {"job": identity.job, "process": identity.process_id(pid), "node": identity.node}
        self.process = identity.key(pid)
        self._cpu_then = (time.monotonic(), time.process_time())
        self._swap_max_bytes = 0
        reading, name = read_process(pid), plain_text(Path(sys.argv[0]).name)
        started = reading.started if reading else time.time()
        self._uplink.start(self.who)
        if pid == root_pid:
            self.send([identity.introduction(name, started)])
        self.send([{**identity.process(pid), "name": name, "state": "running", "run_started": started}])

    def send(self, events: list[RawEvent]) -> None:
        self._uplink.send(events)

    def count_dropped(self, count: int) -> None:
        self._uplink.count_dropped(count)

    def sample(self) -> RawEvent:
        reading = read_process(os.getpid())
        figures = reading.figures() if reading else {}
        if reading and reading.swap_bytes is not None:
            figures["swap_max_bytes"] = self._swap_max_bytes = max(self._swap_max_bytes, reading.swap_bytes)
        (then, cpu_then_s), self._cpu_then = self._cpu_then, (time.monotonic(), time.process_time())
        figures["cpu_percent"] = round(100 * (self._cpu_then[1] - cpu_then_s) / (self._cpu_then[0] - then), 1)
        return figures

    def close(self) -> None:
        now, identity = time.time(), self._identity
        gone = dict.fromkeys(("cpu_percent", "rss_bytes", "swap_bytes"))
        self.send([{**self.process, **gone, "state": "exited", "run_ended": now}])
        if os.getpid() == identity.root_pid and not identity.is_scheduled:
            # Only a parent learns the exit code. From inside, an uncaught exception is all that can be seen.
            state = "failed" if hasattr(sys, "last_value") else "unknown"
            self.send([{"type": "job", "id": identity.job, "state": state, "detail": "exited", "ended": now}])
        if complaint := self._uplink.close():
            print(f"jobtop: {complaint}", file=sys.stderr)


def open_outlet() -> Outlet | None:
    # The variable also reaches other machines, through srun, where the runner's folder does not exist.
    if (path := os.environ.get("JOBTOP_EVENTS")) and Path(path).parent.is_dir():
        return ToRunner(path)
    try:
        return ToRelay(address) if (address := os.environ.get("JOBTOP_TO")) else None
    except ValueError as error:
        print(f"jobtop: not reporting to JOBTOP_TO: {error}", file=sys.stderr)
        return None


def drop_notice(count: int) -> RawEvent:
    """Show a loss where the missing rows would be."""
    return {"type": "exchange", "life": "error", "name": "jobtop.dropped", "details": f"{count:,} events dropped"}
