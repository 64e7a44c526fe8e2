"""Turns readings of processes into events."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from jobtop.protocol.framing import RawEvent
from jobtop.report.identity import JobIdentity
from jobtop.runner.child import CommandExit
from jobtop.sources.local.procfs import ProcessReading, has_ended, overall_state, pid_namespace, shows_our_pids

REPORT_S = 0.9
"""A little under a second, so that a sample that comes early is not passed over."""
_SHORTEST_LIFE_S = 0.1
"""CPU time is counted in hundredths of a second, which says too little of a shorter life."""


@dataclass
class _TrackedProcess:
    started: float
    reading: ProcessReading | None = None
    """The latest, and None for a process that has only reported itself."""
    read_at: float = 0
    reported: RawEvent = field(default_factory=dict)
    reported_at: float = 0
    reported_cpu_s: float = 0
    threads_max: int | None = None
    swap_max_bytes: int | None = None
    self_reported_end: float | None = None
    was_missing: bool | None = None
    """At the last look. None unless its pid is known to be of jobtop's own namespace."""


class ProcessTracker:
    def __init__(self, identity: JobIdentity) -> None:
        self._identity = identity
        self._processes: dict[int, _TrackedProcess] = {}
        self._namespace = pid_namespace() if shows_our_pids() else None

    def __contains__(self, pid: int) -> bool:
        return pid in self._processes

    def add(self, pid: int, started: float | None, now: float) -> RawEvent:
        self._processes[pid] = _TrackedProcess(started or now, reported_at=started or now)
        return {**self._identity.process_start(pid), "ts": now, "state": "running", "run_started": started}

    def note_namespace(self, pid: int, namespace: object) -> None:
        if namespace is not None and namespace == self._namespace:
            self._processes[pid].was_missing = False

    def check_unsampled(self) -> None:
        """Check on the processes that have only reported themselves. Call it before their last events are read."""
        for pid, row in self._processes.items():
            if row.reading is None and row.was_missing is not None:
                row.was_missing = has_ended(pid)

    def note_reported_end(self, pid: int, moment: float) -> None:
        self._processes[pid].self_reported_end = moment

    def apply_readings(self, members: Mapping[int, ProcessReading], now: float) -> Iterator[RawEvent]:
        """Yield what has changed, at most once a second for each process."""
        for pid, reading in members.items():
            if reading.state == "exited":
                continue
            if pid not in self._processes:
                yield self.add(pid, min(now, reading.started), now)
            row = self._processes[pid]
            if row.reading is not None and row.reading.rss_bytes is not None and reading.rss_bytes is None:
                continue  # It is exiting, and has given up its memory and the record of its peak.
            row.reading, row.read_at = reading, now
            row.threads_max = max(row.threads_max or 0, reading.threads)
            if reading.swap_bytes is not None:
                row.swap_max_bytes = max(row.swap_max_bytes or 0, reading.swap_bytes)
            if (is_due := now - row.reported_at >= REPORT_S) or not row.reported:
                figures = reading.event_fields()
                figures.update(name=reading.name, state=overall_state(reading), swap_max_bytes=row.swap_max_bytes)
                if is_due:
                    figures["cpu_percent"] = _cpu_percent(reading.cpu_s - row.reported_cpu_s, now - row.reported_at)
                    row.reported_at, row.reported_cpu_s = now, reading.cpu_s
                if changes := dict(figures.items() - row.reported.items()):
                    row.reported |= changes
                    yield {**self._identity.process_key(pid), "ts": now, **changes}

    def mark_hidden(self, pids: Iterable[int], now: float) -> Iterator[RawEvent]:
        """Clear the current figures of processes that go on, but can no longer be read."""
        unknown: RawEvent = {"state": "hidden", **dict.fromkeys(("cpu_percent", "threads", "rss_bytes", "swap_bytes"))}
        for pid in pids:
            if (row := self._processes.get(pid)) and row.reported.get("state") != "hidden":
                row.reported |= unknown
                yield {**self._identity.process_key(pid), "ts": now, **unknown}

    def ended_pids(self, members: Mapping[int, ProcessReading], hidden: Container[int]) -> list[int]:
        """Return those that have ended, apart from the root, of which more will be known."""
        return [
            pid
            for pid, row in self._processes.items()
            if pid != self._identity.root_pid
            and pid not in hidden
            and (
                members[pid].state == "exited"
                if pid in members
                else row.reading or row.self_reported_end or row.was_missing
            )
        ]

    def end(self, pid: int, now: float) -> RawEvent:
        """Only a parent learns the exit code."""
        row = self._processes.pop(pid)
        event = {
            **self._identity.process_key(pid),
            "ts": now,
            "state": "exited",
            "run_ended": row.self_reported_end or now,
        }
        if row.reading is not None:
            event |= row.reading.event_fields() | {"name": row.reading.name, "swap_max_bytes": row.swap_max_bytes}
            event["cpu_percent"] = _cpu_percent(row.reading.cpu_s, row.read_at - row.started)
        return event | {"rss_bytes": None, "swap_bytes": None, "threads": row.threads_max}

    def end_root(self, ending: CommandExit) -> RawEvent:
        pid, remains = self._identity.root_pid, ending.last_reading
        life_s = ending.ended - self._processes[pid].started
        event = self.end(pid, ending.ended) | {"state": ending.state, "exit": ending.text, "run_ended": ending.ended}
        if remains is not None:
            event |= {"name": remains.name, "page_ins": remains.page_ins}
            event["cpu_percent"] = _cpu_percent(remains.cpu_s, life_s)
            event |= {"read_bytes": ending.read_bytes, "written_bytes": ending.written_bytes}
            if not remains.has_reaped and ending.largest_rss_bytes:
                event["rss_max_bytes"] = ending.largest_rss_bytes
        return event

    def mark_survivors_stale(self, now: float) -> Iterator[RawEvent]:
        """Mark those that outlive the command, since nothing more will be said of them."""
        return ({**self._identity.process_key(pid), "ts": now, "stale": True} for pid in self._processes)


def _cpu_percent(cpu_s: float, elapsed_s: float) -> float | None:
    return round(100 * max(0, cpu_s) / elapsed_s, 1) if elapsed_s >= _SHORTEST_LIFE_S else None
