"""Monitors a program from inside, when it reports to a relay without `jobtop run`."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jobtop.report.events import ProcessFields, job_event, json_safe_name, process_event
from jobtop.report.identity import exit_fields, identify
from jobtop.report.resources import process_figures
from jobtop.report.sink import Sink
from jobtop.sampling.procfs import read_process

if TYPE_CHECKING:
    from jobtop.report.worker_spool import SpoolReader

_ROOT_VARIABLE = "_JOBTOP_ROOT_PID"
"""Makes the Python programs that this one starts join its job."""


class SelfMonitor:
    """Reports in place of `jobtop run`: this process's start, resource use and end, and its workers' events."""

    def __init__(self) -> None:
        pid = os.getpid()
        root_pid = int(os.environ.setdefault(_ROOT_VARIABLE, str(pid)))
        self._identity = identify(os.environ, root_pid, os.environ.get("JOBTOP_JOB") or None)
        self._is_root = pid == root_pid
        self._name = json_safe_name(Path(sys.argv[0]).name)
        reading = read_process()
        self._started = reading.started if reading else time.time()
        self.attribution = self._identity.attribution(pid)
        self.process_key = self._identity.process_key(pid)
        start_fields = self._identity.process_start(pid, self._started)
        self.process_start = process_event(self.process_key, {**start_fields, "name": self._name})
        self._sampled_at, self._sampled_cpu_s = time.monotonic(), time.process_time()
        self._swap_max_bytes = 0
        self._spool: SpoolReader | None = None
        self._reported_spool_drops = 0

    def open_spool(self) -> None:
        """Let later workers report through this process, where the system allows it."""
        # Imported late: it loads msgspec, which the workers themselves do not need.
        from jobtop.report.worker_spool import SpoolReader

        with suppress(OSError):
            self._spool = SpoolReader()

    def report_start(self, sink: Sink) -> None:
        """Send the start of this process, and of the job if this is its root."""
        if self._is_root:
            sink.send([job_event(self._identity.job, self._identity.job_start(self._name, self._started))])
        sink.send([self.process_start])

    def sample(self) -> ProcessFields:
        """Measure this process. Its CPU use is the mean since the last call."""
        figures: ProcessFields = {}
        if reading := read_process():
            figures = process_figures(reading)
            if reading.swap_bytes is not None:
                self._swap_max_bytes = max(self._swap_max_bytes, reading.swap_bytes)
                figures["swap_max_bytes"] = self._swap_max_bytes
        now, cpu_s = time.monotonic(), time.process_time()
        figures["cpu_percent"] = round(100 * (cpu_s - self._sampled_cpu_s) / (now - self._sampled_at), 1)
        self._sampled_at, self._sampled_cpu_s = now, cpu_s
        return figures

    def forward_workers(self, sink: Sink, *, checks_for_killed: bool) -> None:
        """Send on what workers have written to the spool."""
        if self._spool is None:
            return
        for events in self._spool.read(checks_for_killed=checks_for_killed):
            if events:
                sink.send(events)
        if new_drops := self._spool.dropped - self._reported_spool_drops:
            self._reported_spool_drops += new_drops
            sink.count_dropped(new_drops)

    def report_exit(self, sink: Sink) -> None:
        """Send the workers' last events, and the end of this process, and of the job if this is its root."""
        now, identity = time.time(), self._identity
        if self._spool is not None:
            self._spool.refuse_writes()
            self.forward_workers(sink, checks_for_killed=True)
        sink.send([process_event(self.process_key, {**exit_fields(now), "pid": os.getpid()})])
        if self._is_root and not identity.is_scheduled:
            # Only a parent learns the exit code. From inside, an uncaught exception is all that can be seen.
            fields = identity.job_state("failed" if hasattr(sys, "last_value") else "unknown", ended=now)
            sink.send([job_event(identity.job, {**fields, "detail": "exited"})])
