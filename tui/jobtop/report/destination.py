"""Chooses where a program's events go: to `jobtop run`, or straight to a relay."""

import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jobtop.report.append_sinks import RunnerSink, SpoolFile, SpoolSink
from jobtop.report.events import AnyAttribution, PidAttribution, ProcessKey
from jobtop.report.self_monitor import SelfMonitor
from jobtop.report.sink import Sink


class Destination(NamedTuple):
    """A started sink, and how this process identifies itself there."""

    sink: Sink
    attribution: AnyAttribution
    process_key: ProcessKey | PidAttribution
    self_monitor: SelfMonitor | None = None
    """None under `jobtop run`, which monitors the process from outside."""

    def close(self) -> None:
        """Report the end of this process, and warn on standard error if events were lost."""
        if self.self_monitor is not None:
            self.self_monitor.report_exit(self.sink)
        if warning := self.sink.close():
            _warn(warning)


def open_destination(*, is_worker: bool) -> Destination | None:
    """Open what JOBTOP_EVENTS or else JOBTOP_TO names. Return None if there is nowhere to report."""
    path, address = os.environ.get("JOBTOP_EVENTS"), os.environ.get("JOBTOP_TO")
    # The variable also reaches other machines, through srun, where the runner's folder does not exist.
    if path and Path(path).parent.is_dir():
        return _open_runner(path)
    if address:
        try:
            return _open_relay(address, is_worker=is_worker)
        except ValueError as error:
            _warn(f"not reporting to JOBTOP_TO: {error}")
    return None


def _open_runner(path: str) -> Destination:
    sink, by_pid = RunnerSink(path), PidAttribution(pid=os.getpid())
    sink.start(by_pid)
    return Destination(sink, attribution=by_pid, process_key=by_pid)


def _open_relay(address: str, *, is_worker: bool) -> Destination:
    """Start reporting to a relay. A worker does so through its program's spool, for as long as there is one."""
    monitor = SelfMonitor()
    spool = SpoolFile.from_environment() if is_worker else None
    if spool is None:
        sink = _open_uplink(address)
    else:
        sink = SpoolSink(spool, partial(_open_uplink, address), monitor.process_start)
    sink.start(monitor.attribution)
    if spool is None:
        monitor.open_spool()
    monitor.report_start(sink)
    return Destination(sink, monitor.attribution, monitor.process_key, monitor)


def _open_uplink(address: str) -> Sink:
    # Imported late, since a process that appends to a file never needs them.
    from jobtop.report.find_relay import find_relay
    from jobtop.report.uplink import Uplink

    ca_file = os.environ.get("JOBTOP_CA_FILE")
    return Uplink(find_relay(address, token_file=None, ca_file=Path(ca_file) if ca_file else None))


def _warn(message: str) -> None:
    """Write past Python's buffer, where a line that cannot be written would turn the program's status into 120."""
    if sys.__stderr__ is not None:
        with suppress(OSError, ValueError):
            os.write(sys.__stderr__.fileno(), f"jobtop: {message}\n".encode(errors="replace"))
