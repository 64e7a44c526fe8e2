"""Turns readings of the command's processes into process events."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

from jobtop.protocol.events import Process
from jobtop.report.events import ProcessFields
from jobtop.report.identity import JobIdentity
from jobtop.report.resources import process_figures
from jobtop.runner.child import CommandExit
from jobtop.sources.local.procfs import ProcessReading, has_ended, overall_state, pid_namespace, shows_our_pids

REPORT_S = 0.9
"""How often figures are reported. A little under a second, so that a sample that comes early is not skipped."""
_SHORTEST_LIFE_S = 0.1
"""CPU time is counted in hundredths of a second, which is too coarse for a shorter life."""
_HIDDEN: ProcessFields = {
    "state": "hidden",
    "cpu_percent": None,
    "threads": None,
    "rss_bytes": None,
    "swap_bytes": None,
}


@dataclass
class _TrackedProcess:
    started: float
    reading: ProcessReading | None = None
    """The latest, and None for a process that has only reported itself."""
    read_at: float = 0
    reported: ProcessFields = field(default_factory=ProcessFields)
    reported_at: float = 0
    reported_cpu_s: float = 0
    threads_max: int | None = None
    swap_max_bytes: int | None = None
    self_reported_end: float | None = None
    was_missing: bool | None = None
    """At the last check. None unless its pid is known to be of jobtop's own namespace."""


class ProcessTracker:
    """The command's live processes, found by sampling or by their own events, and what was last reported of each."""

    def __init__(self, identity: JobIdentity) -> None:
        self._identity = identity
        self._processes: dict[int, _TrackedProcess] = {}
        self._namespace = pid_namespace() if shows_our_pids() else None

    def __contains__(self, pid: int) -> bool:
        return pid in self._processes

    def add(self, pid: int, started: float | None, now: float) -> Process:
        """Start tracking a process, and return the event that starts it."""
        self._processes[pid] = _TrackedProcess(started or now, reported_at=started or now)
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

    def apply_readings(self, members: Mapping[int, ProcessReading], now: float) -> Iterator[Process]:
        """Store one sample's readings. Yield what has changed, at most once a second for each process."""
        for pid, reading in members.items():
            if reading.state == "exited":
                continue
            if pid not in self._processes:
                yield self.add(pid, min(now, reading.started), now)
            process = self._processes[pid]
            if process.reading is not None and process.reading.rss_bytes is not None and reading.rss_bytes is None:
                continue  # It is exiting, and has released its memory and the record of its peak.
            process.reading, process.read_at = reading, now
            process.threads_max = max(process.threads_max or 0, reading.threads)
            if reading.swap_bytes is not None:
                process.swap_max_bytes = max(process.swap_max_bytes or 0, reading.swap_bytes)
            if changes := _pop_changes(process, reading, now):
                yield self._event(pid, now, changes)

    def mark_hidden(self, pids: Iterable[int], now: float) -> Iterator[Process]:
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

    def end(self, pid: int, now: float) -> Process:
        """Stop tracking a process, and return the event that ends it. Only a parent learns the exit code."""
        return self._event(pid, now, _final_fields(self._processes.pop(pid), now))

    def end_root(self, exit: CommandExit) -> Process:
        """Stop tracking the command's own process, and return the event that ends it."""
        pid, reading = self._identity.root_pid, exit.last_reading
        process = self._processes.pop(pid)
        fields = _final_fields(process, exit.ended)
        fields |= {"state": exit.state, "exit": exit.text, "run_ended": exit.ended}
        if reading is not None:
            fields |= {
                "name": reading.name,
                "page_ins": reading.page_ins,
                "cpu_percent": _cpu_percent(reading.cpu_s, exit.ended - process.started),
                "read_bytes": exit.read_bytes,
                "written_bytes": exit.written_bytes,
            }
            if not reading.has_reaped and exit.largest_rss_bytes:
                fields["rss_max_bytes"] = exit.largest_rss_bytes
        return self._event(pid, exit.ended, fields)

    def mark_survivors_stale(self, now: float) -> Iterator[Process]:
        """Mark the processes that outlive the command, since nothing more will be reported of them."""
        for pid in self._processes:
            yield self._event(pid, now, {"stale": True})

    def _event(self, pid: int, now: float, fields: ProcessFields) -> Process:
        return Process(ts=now, **self._identity.process_key(pid), **fields)


def _pop_changes(process: _TrackedProcess, reading: ProcessReading, now: float) -> ProcessFields:
    """Return the fields that are due to be reported, and count them as reported."""
    is_due = now - process.reported_at >= REPORT_S
    if process.reported and not is_due:
        return {}
    fields = process_figures(reading)
    fields |= {"name": reading.name, "state": overall_state(reading), "swap_max_bytes": process.swap_max_bytes}
    if is_due:
        fields["cpu_percent"] = _cpu_percent(reading.cpu_s - process.reported_cpu_s, now - process.reported_at)
        process.reported_at, process.reported_cpu_s = now, reading.cpu_s
    changes = cast(ProcessFields, dict(fields.items() - process.reported.items()))
    process.reported |= changes
    return changes


def _final_fields(process: _TrackedProcess, now: float) -> ProcessFields:
    """Return the fields that end a process. Its CPU becomes the mean over its life, and its threads the peak."""
    fields: ProcessFields = {"state": "exited", "run_ended": process.self_reported_end or now}
    if reading := process.reading:
        fields |= process_figures(reading)
        fields |= {"name": reading.name, "swap_max_bytes": process.swap_max_bytes}
        fields["cpu_percent"] = _cpu_percent(reading.cpu_s, process.read_at - process.started)
    fields |= {"rss_bytes": None, "swap_bytes": None, "threads": process.threads_max}
    return fields


def _cpu_percent(cpu_s: float, elapsed_s: float) -> float | None:
    return round(100 * max(0, cpu_s) / elapsed_s, 1) if elapsed_s >= _SHORTEST_LIFE_S else None
