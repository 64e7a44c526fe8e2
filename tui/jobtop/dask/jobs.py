"""Describes a top-level Dask span as a job. Its workers are the job's processes, and its task prefixes the phases."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from distributed.spans import Span

from jobtop.dask.causes import CauseCounts, CauseGroup
from jobtop.dask.text import json_safe_text
from jobtop.dask.workers import TrackedWorker
from jobtop.model.exchanges.slow_thresholds import DEFAULT_SLOW_S
from jobtop.protocol.events import MAX_ID_CHARS, Job, JobState, Phase, Process

MAX_PREFIXES = 200
OTHER_PREFIXES = "(other tasks)"
MAX_WORKERS = 10_000
MAX_FAILED_KEYS = 10_000
"""How many failed tasks a job remembers once the scheduler has forgotten them. It remembers all the others."""
SLOW_RATIO = 3
UNFINISHED_STATES = frozenset({"waiting", "queued", "no-worker", "processing"})

JobUpsert = Job | Process | Phase
"""An event about a job, or one of its processes or phases."""


@dataclass(slots=True)
class TaskCounts:
    """The counts and times of one job's tasks on one worker, or with one prefix."""

    first: float
    """When the first task started."""
    last: float
    """When a task was last seen running."""
    done: int = 0
    errors: int = 0
    retries: int = 0
    recomputed: int = 0
    total_s: float = 0
    min_s: float = inf
    max_s: float = 0
    lost_work: bool = False
    """Whether the worker died with tasks or results of the job."""

    def add_done(self, elapsed_s: float) -> None:
        """Count a task that succeeded. This runs for every task, so it avoids calls to `min` and `max`."""
        self.done += 1
        self.total_s += elapsed_s
        if elapsed_s < self.min_s:
            self.min_s = elapsed_s
        if elapsed_s > self.max_s:
            self.max_s = elapsed_s

    @property
    def slow_after_s(self) -> float:
        """The slow threshold for these tasks. Where every task takes a minute, a minute is not slow."""
        return max(DEFAULT_SLOW_S, SLOW_RATIO * self.total_s / self.done) if self.done else DEFAULT_SLOW_S


class FailedTask(NamedTuple):
    """Where a failed task is counted, so that a retry can undo that."""

    phase: TaskCounts
    worker: TaskCounts | None
    cause: CauseGroup


class SpanJob:
    """The counts and times of one top-level span. Each task counts once, by its last outcome."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.name = json_safe_text(span.name[0], MAX_ID_CHARS // 2) or "unnamed"
        # Names repeat: every burst of untagged work is another `default`.
        self.id = f"{self.name}-{span.id[:8]}"
        self.started: float | None = None
        self.last_active: float = span.enqueued
        self.done = self.errors = 0
        self.blocked = 0
        """Tasks that were not run, because one that they need failed."""
        self.blocked_by: str | None = None
        """Why the task failed that the first of those needed."""
        self.recomputed = 0
        self.recomputing: set[Hashable] = set()
        """The keys of tasks that are done, and that Dask is to run again because their results are gone."""
        self.was_cut_short = False
        """Whether the last thing to happen was that an unfinished task was cancelled."""
        self.is_finished = False
        self.by_worker: dict[TrackedWorker, TaskCounts] = {}
        self.by_prefix: dict[str, TaskCounts] = {}
        self.reported: dict[tuple[type[JobUpsert], str], JobUpsert] = {}
        """By type and id: what was last sent of the job and of its processes and phases."""
        self._failures: dict[Hashable, FailedTask | None] = {}
        """By key. None is for a blocked task."""
        self._causes = CauseCounts()
        self._total = 0
        self._lacks_workers = False

    def counts_of_worker(self, worker: TrackedWorker, now: float) -> TaskCounts:
        """Return a worker's counts, which start at `now` if they are new."""
        if (counts := self.by_worker.get(worker)) is None:
            if len(self.by_worker) >= MAX_WORKERS:
                self._evict_worker()
            counts = self.by_worker[worker] = TaskCounts(first=now, last=now)
        return counts

    def counts_of_prefix(self, prefix: str, now: float) -> TaskCounts:
        """Return a prefix's counts, which start at `now` if they are new. Past the limit, new prefixes share one."""
        if (counts := self.by_prefix.get(prefix)) is None:
            prefix = prefix if len(self.by_prefix) < MAX_PREFIXES else OTHER_PREFIXES
            counts = self.by_prefix.setdefault(prefix, TaskCounts(first=now, last=now))
        return counts

    def add_failure(self, key: Hashable, phase: TaskCounts, worker: TaskCounts | None, cause: str) -> None:
        """Count a task as failed, in place of any earlier failure of it."""
        self.drop_failure(key)
        self._failures[key] = FailedTask(phase, worker, self._causes.add(cause))
        self.errors += 1
        phase.errors += 1
        if worker:
            worker.errors += 1

    def add_blocked(self, key: Hashable) -> None:
        """Count a task that cannot run, because one that it needs failed."""
        if key not in self._failures:
            self._failures[key] = None
            self.blocked += 1

    def drop_failure(self, key: Hashable) -> None:
        """Count a task's failure as a retry, since it is run again, as by `client.retry`."""
        if key not in self._failures:
            return
        if (failure := self._failures.pop(key)) is None:
            self.blocked -= 1
            return
        self.errors -= 1
        failure.phase.errors -= 1
        failure.cause.count -= 1
        if failure.worker:
            failure.worker.errors -= 1
            failure.worker.retries += 1

    def forget_failure(self, key: Hashable) -> None:
        """Note that the scheduler forgot a failed task. It may come again, so its key is kept while there is room."""
        if len(self._failures) > MAX_FAILED_KEYS:
            self._failures.pop(key, None)

    def update_totals(self) -> None:
        """Read from Dask how many tasks are left, and so whether the job has finished."""
        states = self.span.states
        left = sum(count for state, count in states.items() if state in UNFINISHED_STATES) - len(self.recomputing)
        self.is_finished = left <= 0
        self._total = max(self._total, self.done + self.errors + self.blocked + left)
        self._lacks_workers = bool(states.get("no-worker"))

    def to_events(self, now: float) -> Iterator[JobUpsert]:
        """Yield the whole records of the job, its processes and its phases."""
        # Copied, since the scheduler runs between the events.
        workers, prefixes = list(self.by_worker.items()), list(self.by_prefix.items())
        ended = self.last_active if self.is_finished else None
        yield self._job_event(ended)
        for worker, counts in workers:
            yield self._process_event(worker, counts, ended, now)
        for prefix, counts in prefixes:
            yield self._phase_event(prefix, counts)

    def _evict_worker(self) -> None:
        """Drop the oldest worker that has left, or else the oldest of all."""
        oldest = next(iter(self.by_worker))
        evicted = next((worker for worker in self.by_worker if worker.left), oldest)
        del self.by_worker[evicted]
        self.reported.pop((Process, evicted.id), None)

    def _state_and_reason(self, cause: str | None) -> tuple[JobState, str | None]:
        if not self.is_finished:
            reason = "no worker can run some of its tasks" if self._lacks_workers else None
            return "pending" if self.started is None else "running", reason
        if self.errors:
            return "failed", f"{self.errors:,} of its tasks failed: {cause}"
        if self.blocked:
            return "failed", f"{self.blocked:,} of its tasks needed a task that failed: {cause}"
        return "cancelled" if self.was_cut_short else "completed", None

    def _job_event(self, ended: float | None) -> Job:
        cause = self._causes.summary() or (self.blocked_by if self.blocked else None)
        state, reason = self._state_and_reason(cause)
        reasons = [reason] if reason else []
        if self.recomputed:
            reasons.append(f"{self.recomputed:,} recomputed")
        if self.recomputing:
            reasons.append(f"recomputing {len(self.recomputing):,}")
        return Job(
            id=self.id,
            name=self.name,
            aliases=(self.name, self.span.id),
            state=state,
            reason="; ".join(reasons) or None,
            nodes=tuple(worker.node for worker in self.by_worker if worker.left is None) or None,
            submitted=self.span.enqueued,
            started=self.started,
            ended=ended,
            work_total=self._total,
            work_done=self.done,
            work_error=self.errors,
            cause=cause,
        )

    def _process_event(self, worker: TrackedWorker, counts: TaskCounts, job_ended: float | None, now: float) -> Process:
        ended = min((end for end in (worker.left, job_ended) if end is not None), default=None)
        metrics = worker.state.metrics if ended is None else {}
        if ended is None:
            state = worker.state.status.name
        elif ended == job_ended:
            state = "finished"
        else:
            state = "gone" if worker.is_lost else "retired"
        has_died = state == "gone"
        return Process(
            job=self.id,
            id=worker.id,
            name=worker.name,
            role="worker",
            node=worker.node,
            pid=worker.state.pid,
            state=state,
            reason=worker.reason(now) if ended is None or has_died or counts.lost_work else None,
            failed=has_died or None,
            cause=worker.cause_of_death if has_died else None,
            node_failed=counts.lost_work if worker.is_lost else None,
            stale=True if ended is None and worker.is_silent(now) else None,
            run_started=counts.first,
            run_ended=ended,
            cpu_percent=metrics.get("cpu"),
            rss_bytes=metrics.get("memory"),
            memory_limit_bytes=worker.state.memory_limit or None,
            spilled_bytes=worker.spilled_bytes if ended is None else None,
            threads=worker.state.nthreads,
            work_done=counts.done,
            work_error=counts.errors,
            work_retry=counts.retries,
            work_avg_s=counts.total_s / counts.done if counts.done else None,
            work_min_s=counts.min_s if counts.done else None,
            work_max_s=counts.max_s if counts.done else None,
        )

    def _phase_event(self, prefix: str, counts: TaskCounts) -> Phase:
        metrics: dict[str, float | None] = {
            "tasks": counts.done,
            "errors": counts.errors,
            "compute_s": round(counts.total_s, 3),
        }
        if counts.recomputed:
            metrics["recomputed"] = counts.recomputed
        duration_s = round(counts.last - counts.first, 6)
        return Phase(job=self.id, id=prefix, name=prefix, started=counts.first, duration_s=duration_s, metrics=metrics)
