"""Turns samples of this machine into events."""

from collections import deque
from collections.abc import Iterator

from jobtop.model.framing import RawEvent
from jobtop.model.slow import NEVER_SLOW_S
from jobtop.sources.local.sampling import HIDDEN, HostSample, ProcessSample

BUSY_CORES = 0.5
"""The host counts as busy from this much CPU use."""
KEEP_ENDED_S = 600
"""A login node ends processes by the thousand, so only the recent ones stay."""
_HIDING_NOTE = "Other users' processes are hidden (hidepid)"


def _life_id(process: ProcessSample) -> str:
    # Pids are reused.
    return f"{process.pid}@{process.born:.2f}"


class Translator:
    def __init__(self, first: HostSample) -> None:
        """Take a first sample, which serves only to measure CPU use against."""
        self._previous = first
        self._live: dict[int, ProcessSample] = {}
        self._started: dict[int, float] = {}
        """By pid. Worked out once, so that a row keeps its start when the time is set."""
        self._peak_rss: dict[int, int] = {}
        self._ended: deque[tuple[float, ProcessSample]] = deque()

    def events(self, sample: HostSample) -> list[RawEvent]:
        live = {process.pid: process for process in sample.processes}
        self._started = {
            pid: self._started[pid] if self._is_known(process) else sample.taken - (sample.clock - process.born)
            for pid, process in live.items()
        }
        note = _HIDING_NOTE if sample.hides_processes else None
        events: list[RawEvent] = [
            {"type": "source", "scope": ["jobs", "processes"], "note": note},
            self._node(sample),
            *self._endings(live, sample),
            *self._jobs(live, sample.name),
            *self._processes(live, sample),
            *self._beginnings(live, sample.name),
            *self._removals(live, sample.taken),
        ]
        self._previous, self._live = sample, live
        return events

    def _is_known(self, process: ProcessSample) -> bool:
        """Whether it was live at the last poll, and is not another process with the same pid."""
        return process.pid in self._live and self._live[process.pid].born == process.born

    def _node(self, sample: HostSample) -> RawEvent:
        total_s = sample.cpu_total_s - self._previous.cpu_total_s
        busy_s = sample.cpu_busy_s - self._previous.cpu_busy_s
        cores = sample.cpus * min(1, max(0, busy_s / total_s)) if total_s > 0 else None
        return {
            "type": "node",
            "ts": sample.taken,
            "id": sample.name,
            "state": "busy" if cores and cores >= BUSY_CORES else "free",
            "cpus": sample.cpus,
            "cpus_used": cores and round(cores, 2),
            "memory_bytes": sample.memory_bytes,
            "memory_used_bytes": sample.memory_used_bytes,
        }

    def _endings(self, live: dict[int, ProcessSample], sample: HostSample) -> Iterator[RawEvent]:
        for old in self._live.values():
            new = live.get(old.pid)
            if new is not None and new.born == old.born:
                if new.group != old.group:
                    yield {**_identity(old), "removed": True}
                continue
            self._ended.append((sample.taken, old))
            self._peak_rss.pop(old.pid, None)
            gone = dict.fromkeys(("cpu_percent", "rss_bytes", "threads"))
            yield {**_identity(old), **gone, "state": "exited", "run_ended": sample.taken}
            yield {"type": "exchange", "id": _life_id(old), "life": "end", "details": "exit status unknown"}

    def _jobs(self, live: dict[int, ProcessSample], host: str) -> Iterator[RawEvent]:
        groups: dict[int, list[ProcessSample]] = {}
        for process in live.values():
            groups.setdefault(process.group, []).append(process)
        for group, members in groups.items():
            leader = min(members, key=lambda process: (process.pid != group, process.born))
            yield {
                "type": "job",
                "id": str(group),
                "name": leader.name,
                "user": leader.user,
                "state": "paused" if all(process.status == "stopped" for process in members) else "running",
                "detail": None,
                "nodes": [host],
                "started": min(self._started[process.pid] for process in members),
            }
        for group in {process.group for process in self._live.values()} - groups.keys():
            # Only a parent learns how a process ended.
            yield {"type": "job", "id": str(group), "state": "unknown", "detail": "exited"}

    def _processes(self, live: dict[int, ProcessSample], sample: HostSample) -> Iterator[RawEvent]:
        before = {process.pid: process for process in self._previous.processes}
        for process in live.values():
            peak = self._peak_rss[process.pid] = max(self._peak_rss.get(process.pid, 0), process.rss_bytes or 0)
            yield {
                **_identity(process),
                "name": process.name,
                "node": sample.name,
                "pid": process.pid,
                "state": process.status,
                "run_started": self._started[process.pid],
                "run_ended": None,
                "cpu_percent": self._cpu_percent(process, before.get(process.pid), sample.clock),
                "threads": process.threads,
                "rss_bytes": process.rss_bytes,
                "rss_max_bytes": peak or None,
                "read_bytes": process.read_bytes,
                "written_bytes": process.written_bytes,
            }

    def _cpu_percent(self, process: ProcessSample, before: ProcessSample | None, clock: float) -> float | None:
        """Measure since the last sample, or since a birth after it."""
        if before is not None and before.born == process.born and HIDDEN not in (before.status, process.status):
            used_s, elapsed_s = process.cpu_s - before.cpu_s, clock - self._previous.clock
        elif process.born >= self._previous.clock:
            used_s, elapsed_s = process.cpu_s, clock - process.born
        else:
            return None
        return round(100 * max(0, used_s) / elapsed_s, 1) if elapsed_s >= 0.1 else None

    def _beginnings(self, live: dict[int, ProcessSample], host: str) -> Iterator[RawEvent]:
        for process in sorted(live.values(), key=lambda process: process.born):
            if not self._is_known(process):
                yield {
                    "type": "exchange",
                    "ts": self._started[process.pid],
                    "id": _life_id(process),
                    "life": "start",
                    "name": process.name,
                    "job": str(process.group),
                    "process": str(process.pid),
                    "node": host,
                    "slow_after_s": NEVER_SLOW_S,
                }

    def _removals(self, live: dict[int, ProcessSample], now: float) -> Iterator[RawEvent]:
        expired = []
        while self._ended and self._ended[0][0] < now - KEEP_ENDED_S:
            expired.append(self._ended.popleft()[1])
        remaining = [*live.values(), *(process for _, process in self._ended)] if expired else []
        groups, members = {p.group for p in remaining}, {(p.group, p.pid) for p in remaining}
        for process in expired:
            if process.group not in groups:
                yield {"type": "job", "id": str(process.group), "removed": True}
            elif (process.group, process.pid) not in members:
                yield {**_identity(process), "removed": True}


def _identity(process: ProcessSample) -> RawEvent:
    return {"type": "process", "job": str(process.group), "id": str(process.pid)}
