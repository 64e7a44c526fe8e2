"""Turns samples of this machine into events."""

from collections import deque
from collections.abc import Iterator, Sequence

from jobtop.model.changes import ROUTINE_PROCESS_STATES
from jobtop.model.exchanges.slow_thresholds import NEVER_SLOW_S
from jobtop.protocol.events import Event, Exchange, Job, Node, Process, SourceEvent, TimeSpent, replace
from jobtop.sampling.gpu_device import GpuReading
from jobtop.sampling.gpus import use_of
from jobtop.sampling.procfs import cpu_percent
from jobtop.sampling.time_spent import TimeTracker
from jobtop.sources.local.gpus import find_owners
from jobtop.sources.local.sampling import HIDDEN, HostSample, ProcessSample

BUSY_CORES = 0.5
"""The host counts as busy from this much CPU use."""
KEEP_ENDED_S = 600
"""How long a process stays listed after its end. A login node ends them by the thousand."""
_HIDING_NOTE = "Other users' processes are hidden (hidepid)"
_ROUTINE_STATES = {"node": ("free", "busy"), "process": (*ROUTINE_PROCESS_STATES, "exited")}
"""The states that make no change: the host's follows its load, and a process's exit is an exchange already."""


def _exchange_id(process: ProcessSample) -> str:
    # Pids are reused.
    return f"{process.pid}@{process.start_clock:.2f}"


class HostTranslator:
    """Turns successive samples of this machine into events.

    The machine is a node, a process group is a job, and each process's lifetime is also an exchange.
    """

    def __init__(self, first: HostSample) -> None:
        """`first` serves only to measure CPU use against."""
        self._previous = first
        self._live: dict[int, ProcessSample] = {}
        self._started: dict[int, float] = {}
        """Start times by pid. Each is worked out once, so that a row keeps its start when the time is set."""
        self._peak_rss: dict[int, int] = {}
        self._ended: deque[tuple[float, ProcessSample]] = deque()
        self._times: dict[tuple[int, float], TimeTracker] = {}
        """By pid and start."""
        self._track_time(first)

    def events(self, sample: HostSample, gpus: Sequence[GpuReading] = ()) -> list[Event]:
        """Return the events for a new sample: all that is live, and what has ended or expired since the last."""
        live = {process.pid: process for process in sample.processes}
        self._started = {pid: self._start_time(process, sample) for pid, process in live.items()}
        self._track_time(sample)
        note = _HIDING_NOTE if sample.hides_processes else None
        events: list[Event] = [
            SourceEvent(scope=("jobs", "processes"), note=note, routine_states=_ROUTINE_STATES),
            self._node_event(sample),
            *self._exit_events(live, sample),
            *self._job_events(live, sample.name),
            *self._process_events(live, sample),
            *self._start_exchanges(live, sample.name),
            *self._removal_events(live, sample.sampled_at),
        ]
        self._previous, self._live = sample, live
        return list(_with_gpus(events, gpus, live)) if gpus else events

    def _start_time(self, process: ProcessSample, sample: HostSample) -> float:
        if self._is_known(process):
            return self._started[process.pid]
        return sample.sampled_at - (sample.clock - process.start_clock)

    def _track_time(self, sample: HostSample) -> None:
        before, self._times = self._times, {}
        for process in sample.processes:
            if process.reading is not None:
                key = process.pid, process.start_clock
                tracker = before.get(key) or TimeTracker(is_from_start=process.start_clock >= self._previous.clock)
                tracker.add(process.reading, process.status, sample.clock - process.start_clock)
                self._times[key] = tracker

    def _time_spent(self, process: ProcessSample) -> TimeSpent | None:
        tracker = self._times.get((process.pid, process.start_clock))
        return tracker.recent() if tracker else None

    def _is_known(self, process: ProcessSample) -> bool:
        """Whether it was live at the last poll, and is not another process with the same pid."""
        return process.pid in self._live and self._live[process.pid].start_clock == process.start_clock

    def _node_event(self, sample: HostSample) -> Node:
        total_s = sample.cpu_total_s - self._previous.cpu_total_s
        busy_s = sample.cpu_busy_s - self._previous.cpu_busy_s
        cores = sample.cpus * min(1, max(0, busy_s / total_s)) if total_s > 0 else None
        return Node(
            ts=sample.sampled_at,
            id=sample.name,
            state="busy" if cores and cores >= BUSY_CORES else "free",
            cpus=sample.cpus,
            cpus_used=None if cores is None else round(cores, 2),
            memory_bytes=sample.memory_bytes,
            memory_used_bytes=sample.memory_used_bytes,
        )

    def _exit_events(self, live: dict[int, ProcessSample], sample: HostSample) -> Iterator[Process | Exchange]:
        for old in self._live.values():
            new = live.get(old.pid)
            if new is not None and new.start_clock == old.start_clock:
                if new.group != old.group:
                    yield _process_removal(old)
                continue
            self._ended.append((sample.sampled_at, old))
            self._peak_rss.pop(old.pid, None)
            yield Process(
                job=str(old.group),
                id=str(old.pid),
                state="exited",
                run_ended=sample.sampled_at,
                cpu_percent=None,
                rss_bytes=None,
                threads=None,
            )
            yield Exchange(id=_exchange_id(old), life="end", details="exit status unknown")

    def _job_events(self, live: dict[int, ProcessSample], host: str) -> Iterator[Job]:
        groups: dict[int, list[ProcessSample]] = {}
        for process in live.values():
            groups.setdefault(process.group, []).append(process)
        for group, members in groups.items():
            leader = min(members, key=lambda process: (process.pid != group, process.start_clock))
            yield Job(
                id=str(group),
                name=leader.name,
                user=leader.user,
                state="paused" if all(process.status == "stopped" for process in members) else "running",
                detail=None,
                nodes=(host,),
                started=min(self._started[process.pid] for process in members),
            )
        for group in {process.group for process in self._live.values()} - groups.keys():
            # Only a parent learns how a process ended.
            yield Job(id=str(group), state="unknown", detail="exited", node_failed=False)

    def _process_events(self, live: dict[int, ProcessSample], sample: HostSample) -> Iterator[Process]:
        before = {process.pid: process for process in self._previous.processes}
        for process in live.values():
            peak = self._peak_rss[process.pid] = max(self._peak_rss.get(process.pid, 0), process.rss_bytes or 0)
            yield Process(
                job=str(process.group),
                id=str(process.pid),
                name=process.name,
                node=sample.name,
                pid=process.pid,
                state=process.status,
                run_started=self._started[process.pid],
                run_ended=None,
                cpu_percent=self._cpu_percent(process, before.get(process.pid), sample.clock),
                threads=process.threads,
                rss_bytes=process.rss_bytes,
                rss_max_bytes=peak or None,
                read_bytes=process.read_bytes,
                written_bytes=process.written_bytes,
                time_spent=self._time_spent(process),
            )

    def _cpu_percent(self, process: ProcessSample, before: ProcessSample | None, clock: float) -> float | None:
        """Return the CPU use since the last sample, or since the process's start if that came later."""
        if (
            before is not None
            and before.start_clock == process.start_clock
            and HIDDEN not in (before.status, process.status)
        ):
            used_s, elapsed_s = process.cpu_s - before.cpu_s, clock - self._previous.clock
        elif process.start_clock >= self._previous.clock:
            used_s, elapsed_s = process.cpu_s, clock - process.start_clock
        else:
            return None
        return cpu_percent(used_s, elapsed_s)

    def _start_exchanges(self, live: dict[int, ProcessSample], host: str) -> Iterator[Exchange]:
        for process in sorted(live.values(), key=lambda process: process.start_clock):
            if not self._is_known(process):
                yield Exchange(
                    ts=self._started[process.pid],
                    id=_exchange_id(process),
                    life="start",
                    name=process.name,
                    job=str(process.group),
                    process=str(process.pid),
                    node=host,
                    slow_after_s=NEVER_SLOW_S,
                )

    def _removal_events(self, live: dict[int, ProcessSample], now: float) -> Iterator[Job | Process]:
        """Remove the processes that ended more than `KEEP_ENDED_S` ago, and the jobs that this leaves empty."""
        expired = []
        while self._ended and self._ended[0][0] < now - KEEP_ENDED_S:
            expired.append(self._ended.popleft()[1])
        remaining = [*live.values(), *(process for _, process in self._ended)] if expired else []
        groups, members = {p.group for p in remaining}, {(p.group, p.pid) for p in remaining}
        for process in expired:
            if process.group not in groups:
                yield Job(id=str(process.group), removed=True)
            elif (process.group, process.pid) not in members:
                yield _process_removal(process)


def _with_gpus(events: list[Event], gpus: Sequence[GpuReading], live: dict[int, ProcessSample]) -> Iterator[Event]:
    """Add the GPUs' figures to the events of the node, the jobs and the processes."""
    owners = find_owners(gpus, live)
    counts = {str(live[pid].group): len(held) for pid, held in owners.by_pid.items()}
    for event in events:
        match event:
            case Node():
                used = sum(bool(reading.processes) for reading in gpus)
                models = ",".join(sorted({reading.gpu.get("model", "") for reading in gpus} - {""})) or None
                yield replace(event, gpus=len(gpus), gpus_used=used, gpu_type=models, gpu_devices=owners.unowned)
            case Job(state="running" | "paused"):
                yield replace(event, gpus=counts.get(event.id))
            case Process(removed=None):
                pid = -1 if event.state == "exited" else int(event.id)
                percent, memory_bytes = use_of(gpus, pid)
                yield replace(
                    event, gpu_percent=percent, gpu_memory_bytes=memory_bytes, gpu_devices=owners.by_pid.get(pid)
                )
            case _:
                yield event


def _process_removal(process: ProcessSample) -> Process:
    return Process(job=str(process.group), id=str(process.pid), removed=True)
