"""A top-level span, as a job with its processes and phases."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from distributed.spans import Span

from jobtop.dask.workers import TrackedWorker, json_safe_text
from jobtop.model.exchanges.slow_thresholds import DEFAULT_SLOW_S
from jobtop.protocol.events import MAX_ID_CHARS
from jobtop.protocol.framing import RawEvent

MAX_PREFIXES = 200
OTHER_PREFIXES = "(other tasks)"
MAX_WORKERS = 10_000
MAX_FAILED_KEYS = 10_000
"""Of tasks that the scheduler has forgotten. Those that it still holds are all remembered."""
SLOW_RATIO = 3
UNFINISHED_STATES = frozenset({"waiting", "queued", "no-worker", "processing"})


@dataclass(slots=True)
class TaskCounts:
    """The tasks of one worker, or of one prefix."""

    first: float
    last: float
    done: int = 0
    errors: int = 0
    retries: int = 0
    recomputed: int = 0
    total_s: float = 0
    min_s: float = inf
    max_s: float = 0

    def add_done(self, elapsed_s: float) -> None:
        self.done += 1
        self.total_s += elapsed_s
        if elapsed_s < self.min_s:
            self.min_s = elapsed_s
        if elapsed_s > self.max_s:
            self.max_s = elapsed_s

    @property
    def slow_after_s(self) -> float:
        """Where every task takes a minute, a minute is not slow."""
        return max(DEFAULT_SLOW_S, SLOW_RATIO * self.total_s / self.done) if self.done else DEFAULT_SLOW_S


class FailedTask(NamedTuple):
    """Where a failed task is counted."""

    phase: TaskCounts
    worker: TaskCounts | None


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
        self.recomputed = 0
        self.recomputing: set[Hashable] = set()
        """The keys of tasks that are done, and that Dask is to run again because their results are gone."""
        self.was_cut_short = False
        """Whether the last thing to happen was that an unfinished task was given up."""
        self.is_finished = False
        self.by_worker: dict[TrackedWorker, TaskCounts] = {}
        self.by_prefix: dict[str, TaskCounts] = {}
        self.reported: dict[tuple[str, str], RawEvent] = {}
        """What viewers last heard of it and its parts."""
        self._failures: dict[Hashable, FailedTask | None] = {}
        """By key. None is for a blocked task."""
        self._total = 0
        self._lacks_workers = False

    def counts_of_worker(self, worker: TrackedWorker, now: float) -> TaskCounts:
        if (tally := self.by_worker.get(worker)) is None:
            if len(self.by_worker) >= MAX_WORKERS:
                oldest = next((each for each in self.by_worker if each.left), next(iter(self.by_worker)))
                del self.by_worker[oldest]
                self.reported.pop(("process", oldest.id), None)
            tally = self.by_worker[worker] = TaskCounts(now, now)
        return tally

    def counts_of_prefix(self, prefix: str, now: float) -> TaskCounts:
        if (tally := self.by_prefix.get(prefix)) is None:
            prefix = prefix if len(self.by_prefix) < MAX_PREFIXES else OTHER_PREFIXES
            tally = self.by_prefix.setdefault(prefix, TaskCounts(now, now))
        return tally

    def add_failure(self, key: Hashable, failure: FailedTask) -> None:
        self.drop_failure(key)
        self._failures[key] = failure
        self.errors += 1
        failure.phase.errors += 1
        if failure.worker:
            failure.worker.errors += 1

    def add_blocked(self, key: Hashable) -> None:
        if key not in self._failures:
            self._failures[key] = None
            self.blocked += 1

    def drop_failure(self, key: Hashable) -> None:
        """A task that is run again, as by `client.retry`, is judged by its new outcome."""
        if key not in self._failures:
            return
        if (failure := self._failures.pop(key)) is None:
            self.blocked -= 1
            return
        self.errors -= 1
        failure.phase.errors -= 1
        if failure.worker:
            failure.worker.errors -= 1
            failure.worker.retries += 1

    def forget_failure(self, key: Hashable) -> None:
        """The scheduler has forgotten a failed task. Its key is kept while there is room, since it may come again."""
        if len(self._failures) > MAX_FAILED_KEYS:
            self._failures.pop(key, None)

    def update_totals(self) -> None:
        """Ask Dask what is left to do."""
        states = self.span.states
        left = sum(count for state, count in states.items() if state in UNFINISHED_STATES) - len(self.recomputing)
        self.is_finished = left <= 0
        self._total = max(self._total, self.done + self.errors + self.blocked + left)
        self._lacks_workers = bool(states.get("no-worker"))

    def to_events(self, now: float) -> Iterator[RawEvent]:
        workers, prefixes = list(self.by_worker.items()), list(self.by_prefix.items())
        ended = self.last_active if self.is_finished else None
        state, reason = self._state()
        recomputing = f"recomputing {len(self.recomputing):,}" if self.recomputing else None
        recomputed = f"{self.recomputed:,} recomputed" if self.recomputed else None
        yield {
            "type": "job",
            "id": self.id,
            "name": self.name,
            "aliases": [self.name, self.span.id],
            "state": state,
            "reason": "; ".join(filter(None, (reason, recomputed, recomputing))) or None,
            "nodes": [worker.node for worker, _ in workers if worker.left is None] or None,
            "submitted": self.span.enqueued,
            "started": self.started,
            "ended": ended,
            "work_total": self._total,
            "work_done": self.done,
            "work_error": self.errors,
        }
        for worker, tally in workers:
            yield self._process_event(worker, tally, ended, now)
        for prefix, tally in prefixes:
            metrics = {"tasks": tally.done, "errors": tally.errors, "compute_s": round(tally.total_s, 3)}
            if tally.recomputed:
                metrics["recomputed"] = tally.recomputed
            yield {
                "type": "phase",
                "job": self.id,
                "id": prefix,
                "name": prefix,
                "started": tally.first,
                "duration_s": round(tally.last - tally.first, 6),
                "metrics": metrics,
            }

    def _state(self) -> tuple[str, str | None]:
        if not self.is_finished:
            reason = "no worker can run some of its tasks" if self._lacks_workers else None
            return "pending" if self.started is None else "running", reason
        if self.errors:
            return "failed", f"{self.errors:,} of its tasks failed"
        if self.blocked:
            return "failed", f"{self.blocked:,} of its tasks needed a task that failed"
        return "cancelled" if self.was_cut_short else "completed", None

    def _process_event(self, worker: TrackedWorker, tally: TaskCounts, job_ended: float | None, now: float) -> RawEvent:
        ended = min((moment for moment in (worker.left, job_ended) if moment is not None), default=None)
        metrics = worker.state.metrics if ended is None else {}
        if ended is None:
            state = worker.state.status.name
        else:
            state = "finished" if ended == job_ended else "gone" if worker.is_lost else "retired"
        return {
            "type": "process",
            "job": self.id,
            "id": worker.id,
            "name": worker.name,
            "role": "worker",
            "node": worker.node,
            "pid": worker.state.pid,
            "state": state,
            "stale": (ended is None and worker.is_silent(now)) or None,
            "run_started": tally.first,
            "run_ended": ended,
            "cpu_percent": metrics.get("cpu"),
            "rss_bytes": metrics.get("memory"),
            "threads": worker.state.nthreads,
            "work_done": tally.done,
            "work_error": tally.errors,
            "work_retry": tally.retries,
            "work_avg_s": tally.total_s / tally.done if tally.done else None,
            "work_min_s": tally.min_s if tally.done else None,
            "work_max_s": tally.max_s if tally.done else None,
        }
