"""Turns readings of processes into events."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from jobtop.model.framing import RawEvent
from jobtop.report.identity import Identity
from jobtop.runner.child import Ending
from jobtop.sources.local.procfs import Reading, has_ended, overall_state, pid_namespace, shows_our_pids

REPORT_S = 0.9
"""A little under a second, so that a sample that comes early is not passed over."""
_SHORTEST_LIFE_S = 0.1
"""CPU time is counted in hundredths of a second, which says too little of a shorter life."""


@dataclass
class _Row:
    started: float
    reading: Reading | None = None
    """The latest, and None for a process that has only reported itself."""
    read_at: float = 0
    told: RawEvent = field(default_factory=dict)
    told_at: float = 0
    told_cpu_s: float = 0
    threads_max: int | None = None
    swap_max_bytes: int | None = None
    said_it_ended: float | None = None
    was_missing: bool | None = None
    """At the last look. None unless its pid is known to be of jobtop's own namespace."""


class Processes:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._rows: dict[int, _Row] = {}
        self._namespace = pid_namespace() if shows_our_pids() else None

    def __contains__(self, pid: int) -> bool:
        return pid in self._rows

    def introduce(self, pid: int, started: float | None, now: float) -> RawEvent:
        self._rows[pid] = _Row(started or now, told_at=started or now)
        return {**self._identity.process(pid), "ts": now, "state": "running", "run_started": started}

    def note_namespace(self, pid: int, namespace: object) -> None:
        if namespace is not None and namespace == self._namespace:
            self._rows[pid].was_missing = False

    def look_for_unsampled(self) -> None:
        """Check on the processes that have only reported themselves. Call it before their last events are read."""
        for pid, row in self._rows.items():
            if row.reading is None and row.was_missing is not None:
                row.was_missing = has_ended(pid)

    def note_goodbye(self, pid: int, moment: float) -> None:
        self._rows[pid].said_it_ended = moment

    def sampled(self, members: Mapping[int, Reading], now: float) -> Iterator[RawEvent]:
        """Yield what has changed, at most once a second for each process."""
        for pid, reading in members.items():
            if reading.state == "exited":
                continue
            if pid not in self._rows:
                yield self.introduce(pid, min(now, reading.started), now)
            row = self._rows[pid]
            if row.reading is not None and row.reading.rss_bytes is not None and reading.rss_bytes is None:
                continue  # It is exiting, and has given up its memory and the record of its peak.
            row.reading, row.read_at = reading, now
            row.threads_max = max(row.threads_max or 0, reading.threads)
            if reading.swap_bytes is not None:
                row.swap_max_bytes = max(row.swap_max_bytes or 0, reading.swap_bytes)
            if (is_due := now - row.told_at >= REPORT_S) or not row.told:
                figures = reading.figures()
                figures.update(name=reading.name, state=overall_state(reading), swap_max_bytes=row.swap_max_bytes)
                if is_due:
                    figures["cpu_percent"] = _percent(reading.cpu_s - row.told_cpu_s, now - row.told_at)
                    row.told_at, row.told_cpu_s = now, reading.cpu_s
                if changes := dict(figures.items() - row.told.items()):
                    row.told |= changes
                    yield {**self._identity.key(pid), "ts": now, **changes}

    def hidden(self, pids: Iterable[int], now: float) -> Iterator[RawEvent]:
        """Clear the current figures of processes that go on, but can no longer be read."""
        unknown: RawEvent = {"state": "hidden", **dict.fromkeys(("cpu_percent", "threads", "rss_bytes", "swap_bytes"))}
        for pid in pids:
            if (row := self._rows.get(pid)) and row.told.get("state") != "hidden":
                row.told |= unknown
                yield {**self._identity.key(pid), "ts": now, **unknown}

    def gone(self, members: Mapping[int, Reading], hidden: Container[int]) -> list[int]:
        """Return those that have ended, apart from the root, of which more will be known."""
        return [
            pid
            for pid, row in self._rows.items()
            if pid != self._identity.root_pid
            and pid not in hidden
            and (
                members[pid].state == "exited"
                if pid in members
                else row.reading or row.said_it_ended or row.was_missing
            )
        ]

    def end(self, pid: int, now: float) -> RawEvent:
        """Only a parent learns the exit code."""
        row = self._rows.pop(pid)
        event = {**self._identity.key(pid), "ts": now, "state": "exited", "run_ended": row.said_it_ended or now}
        if row.reading is not None:
            event |= row.reading.figures() | {"name": row.reading.name, "swap_max_bytes": row.swap_max_bytes}
            event["cpu_percent"] = _percent(row.reading.cpu_s, row.read_at - row.started)
        return event | {"rss_bytes": None, "swap_bytes": None, "threads": row.threads_max}

    def end_root(self, ending: Ending) -> RawEvent:
        pid, remains = self._identity.root_pid, ending.remains
        life_s = ending.moment - self._rows[pid].started
        event = self.end(pid, ending.moment) | {"state": ending.state, "exit": ending.exit, "run_ended": ending.moment}
        if remains is not None:
            event |= {"name": remains.name, "page_ins": remains.page_ins}
            event["cpu_percent"] = _percent(remains.cpu_s, life_s)
            event |= {"read_bytes": ending.read_bytes, "written_bytes": ending.written_bytes}
            if not remains.has_reaped and ending.largest_rss_bytes:
                event["rss_max_bytes"] = ending.largest_rss_bytes
        return event

    def abandon(self, now: float) -> Iterator[RawEvent]:
        """Mark those that outlive the command, since nothing more will be said of them."""
        return ({**self._identity.key(pid), "ts": now, "stale": True} for pid in self._rows)


def _percent(cpu_s: float, elapsed_s: float) -> float | None:
    return round(100 * max(0, cpu_s) / elapsed_s, 1) if elapsed_s >= _SHORTEST_LIFE_S else None
