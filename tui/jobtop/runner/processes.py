"""Turns readings of processes into events."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from jobtop.model.framing import RawEvent
from jobtop.report.identity import Identity
from jobtop.report.usage import Reading
from jobtop.runner.child import Ending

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


class Processes:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._rows: dict[int, _Row] = {}

    def __contains__(self, pid: int) -> bool:
        return pid in self._rows

    def introduce(self, pid: int, started: float | None, now: float) -> RawEvent:
        self._rows[pid] = _Row(started or now, told_at=started or now)
        return {**self._identity.process(pid), "ts": now, "state": "running", "run_started": started}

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
                figures.update(name=reading.name, state=reading.state, swap_max_bytes=row.swap_max_bytes)
                if is_due:
                    figures["cpu_percent"] = _percent(reading.cpu_s - row.told_cpu_s, now - row.told_at)
                    row.told_at, row.told_cpu_s = now, reading.cpu_s
                if changes := dict(figures.items() - row.told.items()):
                    row.told |= changes
                    yield {**self._identity.key(pid), "ts": now, **changes}

    def gone(self, members: Mapping[int, Reading]) -> list[int]:
        """Return those that have ended, apart from the root, of which more will be known."""
        return [
            pid
            for pid, row in self._rows.items()
            if pid != self._identity.root_pid
            and (members[pid].state == "exited" if pid in members else row.reading or row.said_it_ended)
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
