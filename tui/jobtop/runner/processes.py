"""Turns readings of the command's processes into process events."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import cast

from jobtop.report.events import PlainEvent, ProcessFields, process_event
from jobtop.report.identity import JobIdentity
from jobtop.report.resources import process_figures
from jobtop.runner.child import CommandExit
from jobtop.runner.gpus import Mean, RunGpus
from jobtop.sampling.idleness import IdleTimer
from jobtop.sampling.procfs import (
    ProcessReading,
    cpu_percent,
    has_ended,
    overall_state,
    pid_namespace,
    seconds_since_boot,
    shows_our_pids,
)
from jobtop.sampling.time_spent import TimeTracker

REPORT_S = 0.9
"""How often figures are reported. A little under a second, so that a sample that comes early is not skipped."""
_HIDDEN: ProcessFields = {
    "state": "hidden",
    "cpu_percent": None,
    "threads": None,
    "rss_bytes": None,
    "swap_bytes": None,
    "time_spent": None,
    "idle_s": None,
}


class _TrackedProcess:
    """One process's latest reading, its peaks and means, and what was last reported of it."""

    def __init__(self, started: float) -> None:
        self.started = self.reported_at = started
        self.reading: ProcessReading | None = None
        """The latest reading, or None for a process that has only reported itself."""
        self.read_at = self.reported_cpu_s = 0.0
        self.reported = ProcessFields()
        self.threads_max: int | None = None
        self.swap_max_bytes: int | None = None
        self.self_reported_end: float | None = None
        self.was_missing: bool | None = None
        """Whether it had gone at the last check. None unless its pid is in jobtop's own namespace."""
        self.time = TimeTracker(is_from_start=True)
        self.gpu_percent = Mean()
        self.gpu_memory_max_bytes: int | None = None


class ProcessTracker:
    """The command's live processes, found by sampling or by their own events, and what was last reported of each."""

    def __init__(self, identity: JobIdentity) -> None:
        self._identity = identity
        self._processes: dict[int, _TrackedProcess] = {}
        self._namespace = pid_namespace() if shows_our_pids() else None
        self._gpus = RunGpus(os.environ)
        self._idle = IdleTimer()

    def __contains__(self, pid: int) -> bool:
        return pid in self._processes

    def add(self, pid: int, started: float | None, now: float) -> PlainEvent:
        """Start tracking a process, and return the event that starts it."""
        self._processes[pid] = _TrackedProcess(started or now)
        return self._event(pid, now, self._identity.process_start(pid, started))

    def note_namespace(self, pid: int, namespace: object) -> None:
        """Note the pid namespace that a process reported. Only in jobtop's own can its pid be looked up."""
        if namespace is not None and namespace == self._namespace:
            self._processes[pid].was_missing = False

    def note_reported_end(self, pid: int, ended: float) -> None:
        """Note when a process reported that it was exiting."""
        self._processes[pid].self_reported_end = ended

    def check_unsampled(self) -> None:
        """Look up the processes that have only reported themselves. Call it before their last events are read."""
        for pid, process in self._processes.items():
            if process.reading is None and process.was_missing is not None:
                process.was_missing = has_ended(pid)

    def apply_readings(self, members: Mapping[int, ProcessReading], now: float) -> Iterator[PlainEvent]:
        """Store one sample's readings. Yield what has changed, at most once a second for each process."""
        self._gpus.sample(members, now)
        clock = seconds_since_boot() if members else 0
        for pid, reading in members.items():
            if reading.state == "exited":
                continue
            if pid not in self._processes:
                yield self.add(pid, min(now, reading.started), now)
            process = self._processes[pid]
            if process.reading is not None and process.reading.rss_bytes is not None and reading.rss_bytes is None:
                continue  # It is exiting, and has released its memory and the record of its peak.
            use = self._gpus.use_of(pid)
            process.gpu_percent.add(use.busy_percent, now - (process.read_at or process.started))
            if use.memory_bytes is not None:
                process.gpu_memory_max_bytes = max(process.gpu_memory_max_bytes or 0, use.memory_bytes)
            process.reading, process.read_at = reading, now
            process.threads_max = max(process.threads_max or 0, reading.threads)
            if reading.swap_bytes is not None:
                process.swap_max_bytes = max(process.swap_max_bytes or 0, reading.swap_bytes)
            if process.reported and now - process.reported_at < REPORT_S:
                continue
            state, age_s = overall_state(reading), clock - reading.started_after_boot_s
            process.time.add(reading, state, age_s)
            fields: ProcessFields = {"state": state, "time_spent": process.time.recent()}
            fields |= {"gpu_percent": use.busy_percent, "gpu_memory_bytes": use.memory_bytes}
            if pid == self._identity.root_pid:
                fields |= self._fields_of_run(members, age_s)
            if changes := _pop_changes(process, reading, fields, now):
                yield self._event(pid, now, changes)

    def _fields_of_run(self, members: Mapping[int, ProcessReading], age_s: float) -> ProcessFields:
        """Return what the command's own process reports for all of them."""
        identity = self._identity
        fields: ProcessFields = {"gpu_devices": self._gpus.current()}
        if identity.rank is not None:
            cpu_s = sum(reading.cpu_s + reading.reaped_cpu_s for reading in members.values())
            uses_gpu = any(self._gpus.use_of(pid).busy_percent for pid in members)
            fields["idle_s"] = self._idle.update(age_s, cpu_s, uses_gpu=uses_gpu)
            fields["parent"] = identity.step and f"{identity.job}.{identity.step}"
        return fields

    def mark_hidden(self, pids: Iterable[int], now: float) -> Iterator[PlainEvent]:
        """Clear the current figures of processes that still run, but can no longer be read."""
        for pid in pids:
            process = self._processes.get(pid)
            if process is not None and process.reported.get("state") != "hidden":
                process.reported |= _HIDDEN
                yield self._event(pid, now, _HIDDEN)

    def ended_pids(self, members: Mapping[int, ProcessReading], hidden: Container[int]) -> list[int]:
        """Return the processes that have ended. The root is left for `end_root`, which knows its exit code."""
        ended = []
        for pid, process in self._processes.items():
            if pid == self._identity.root_pid or pid in hidden:
                continue
            if pid in members:
                if members[pid].state == "exited":
                    ended.append(pid)
            elif process.reading or process.self_reported_end or process.was_missing:
                ended.append(pid)
        return ended

    def end(self, pid: int, now: float) -> PlainEvent:
        """Stop tracking a process, and return the event that ends it. Only a parent learns the exit code."""
        return self._event(pid, now, _final_fields(self._processes.pop(pid), now))

    def end_root(self, exit: CommandExit) -> PlainEvent:
        """Stop tracking the command's own process, and return the event that ends it."""
        pid, reading = self._identity.root_pid, exit.last_reading
        process = self._processes.pop(pid)
        fields = _final_fields(process, exit.ended)
        fields |= {"state": exit.state, "exit": exit.text, "run_ended": exit.ended}
        if gpus := self._gpus.summary():
            fields["gpu_devices"] = gpus
        if reading is not None:
            process.time.add(reading, "exited", exit.ended - process.started)
            fields["time_spent"] = process.time.overall()
            fields |= {
                "name": reading.name,
                "page_ins": reading.page_ins,
                "cpu_percent": cpu_percent(reading.cpu_s, exit.ended - process.started),
                "read_bytes": exit.read_bytes,
                "written_bytes": exit.written_bytes,
            }
            if not reading.has_reaped and exit.largest_rss_bytes:
                fields["rss_max_bytes"] = exit.largest_rss_bytes
        return self._event(pid, exit.ended, fields)

    def mark_survivors_stale(self, now: float) -> Iterator[PlainEvent]:
        """Mark the processes that outlive the command, since nothing more will be reported of them."""
        for pid in self._processes:
            yield self._event(pid, now, {"stale": True})

    def _event(self, pid: int, now: float, fields: ProcessFields) -> PlainEvent:
        return process_event(self._identity.process_key(pid), fields, ts=now)


def _pop_changes(process: _TrackedProcess, reading: ProcessReading, fields: ProcessFields, now: float) -> ProcessFields:
    """Return those of the fields and the reading's figures that have changed, and count them as reported."""
    fields |= process_figures(reading)
    fields |= {"name": reading.name, "swap_max_bytes": process.swap_max_bytes}
    if now - process.reported_at >= REPORT_S:
        fields["cpu_percent"] = cpu_percent(reading.cpu_s - process.reported_cpu_s, now - process.reported_at)
        process.reported_at, process.reported_cpu_s = now, reading.cpu_s
    changes = cast(ProcessFields, {name: new for name, new in fields.items() if new != process.reported.get(name)})
    process.reported |= changes
    return changes


def _final_fields(process: _TrackedProcess, now: float) -> ProcessFields:
    """Return the fields that end a process. CPU and GPU use become means, and threads and GPU memory peaks."""
    fields: ProcessFields = {"state": "exited", "run_ended": process.self_reported_end or now}
    if reading := process.reading:
        fields |= process_figures(reading)
        fields |= {"name": reading.name, "swap_max_bytes": process.swap_max_bytes}
        fields["cpu_percent"] = cpu_percent(reading.cpu_s, process.read_at - process.started)
    fields |= {"rss_bytes": None, "swap_bytes": None, "threads": process.threads_max}
    lifetime: ProcessFields = {"time_spent": process.time.overall(), "idle_s": None}
    lifetime |= {"gpu_percent": process.gpu_percent.value, "gpu_memory_bytes": process.gpu_memory_max_bytes}
    fields |= cast(ProcessFields, {name: new for name, new in lifetime.items() if new != process.reported.get(name)})
    return fields
