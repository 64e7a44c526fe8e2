"""Follows a scheduler's tasks and workers, and turns them into events. No I/O."""

import time
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import Any

from distributed import Scheduler
from distributed.scheduler import TaskState, WorkerState

from jobtop.dask.causes import NO_WORKER, cause_of_task
from jobtop.dask.exchanges import NumberedExchanges
from jobtop.dask.jobs import UNFINISHED_STATES, SpanJob
from jobtop.dask.labels import annotation_labels
from jobtop.dask.text import json_safe_text
from jobtop.dask.workers import TrackedWorker, WorkerLoss
from jobtop.model.exchanges.slow_thresholds import DEFAULT_SLOW_S
from jobtop.protocol.events import MAX_ID_CHARS, Event, Exchange, Life, Node
from jobtop.text.units import format_age

MAX_FINISHED_JOBS = 200
MAX_FINISHED_RECORDS = 20_000
"""How many records are kept of finished jobs, with their processes and phases."""
MAX_LOST_WORKERS = 1000
KEEP_LOST_S = 600
_MAX_NOTE_CHARS = 300
_RESTART_BY_USER = "client-restart"
"""How the scheduler's id begins for a restart that was asked for. It removes a worker with no nanny unannounced."""


class SchedulerTracker:
    """Counts each task's transitions under its job, worker and prefix, and finds what viewers have not been sent."""

    def __init__(self, scheduler: Scheduler, now: float) -> None:
        self.exchanges = NumberedExchanges()
        self._scheduler = scheduler
        self._spans = scheduler.extensions["spans"].spans
        self._workers: dict[str, TrackedWorker] = {}
        """By address."""
        self._lost: deque[TrackedWorker] = deque(maxlen=MAX_LOST_WORKERS)
        self._worker_ids = count(1)
        self._reported_nodes: dict[str, Node] = {}
        self._jobs: dict[str, SpanJob] = {}
        """By the id of the top-level span, oldest first."""
        self._active: set[SpanJob] = set()
        """The jobs that may have changed since they were last reported."""
        self._assigned: dict[Hashable, TrackedWorker] = {}
        """Where each task was sent. By the time that Dask reports a retry, it has forgotten."""
        self._done: dict[Hashable, SpanJob] = {}
        """The tasks that are counted as done, for as long as the scheduler could run them again."""
        self._failed: dict[Hashable, SpanJob] = {}
        for state in scheduler.workers.values():
            self._worker_of(state)
            for task in state.processing:
                self._assign(task, now)
        for task in scheduler.unrunnable:
            self._job_of(task)

    def transition(self, key: Any, start: str, finish: str, stimulus_id: str, report: Mapping[str, Any]) -> None:
        """Apply a task's change of state. One that is to be retried passes through `released`, as if cancelled."""
        if start in UNFINISHED_STATES or finish in UNFINISHED_STATES or (start, finish) == ("released", "erred"):
            task, now = self._scheduler.tasks[key], time.time()
            if key in self._done:
                self._note_recomputation(self._done[key], key, finish)
            if start == "processing":
                self._end_attempt(task, finish, stimulus_id, report, now)
            if finish == "processing":
                self._assign(task, now)
            elif finish == "erred" and start in ("queued", "no-worker"):
                # It waited for a worker for longer than Dask's `no-workers-timeout`.
                self._job_of(task).last_active = now
                self._add_failure(task, worker=None, cause=NO_WORKER, now=now)
            elif key not in self._done:
                self._note_progress(task, start, finish, now)
        if finish == "forgotten":
            self._done.pop(key, None)
            if job := self._failed.pop(key, None):
                job.forget_failure(key)

    def apply_log_event(self, topic: str, message: Any, now: float) -> None:
        """Apply an entry of the scheduler's event log, to which clients may also write anything."""
        match topic, message:
            case "stealing", ("confirm", key, _, _, str(thief), *_) if key in self._assigned:
                self._assigned[key] = self._worker_of(self._scheduler.workers[thief])
            case "all", {"action": "remove-worker", "worker": str(address)} if address not in self._scheduler.workers:
                if worker := self._workers.pop(address, None):
                    self._remove_worker(worker, message, now)
            case "worker-restart-memory", {"worker": str(address)}:
                self._note_fault(address, "killed at its memory limit")
            case "scheduler", {"action": "worker-ttl-timed-out", "workers": list(addresses), "ttl": int() | float()}:
                for address in addresses:
                    self._note_fault(address, f"no heartbeat for {format_age(message['ttl'])}")
            case _, {"action": "closing-worker", "reason": str(reason)} if reason.endswith("-fail-hard"):
                self._note_fault(topic, "closed on an internal error")
            case _, {"action": "worker-status-change"} if state := self._scheduler.workers.get(topic):
                worker = self._worker_of(state)
                worker.is_leaving, worker.status_since = state.status.name.startswith("closing"), now

    def changes(self, now: float, *, has_viewers: bool) -> Iterator[Sequence[Event]]:
        """Yield the nodes, jobs, processes and phases that differ from what was last reported.

        Each item is one short step of work, and may be empty. Without viewers, only finished jobs are described.
        """
        nodes = {}
        for worker in [*self._recently_lost(now), *map(self._worker_of, self._scheduler.workers.values())]:
            self._note_running(worker, now)
            if has_viewers:
                nodes[worker.node] = worker.to_event(now)
            yield []
        if has_viewers:
            reported, self._reported_nodes = self._reported_nodes, nodes
            yield [node for name, node in nodes.items() if node != reported.get(name)]
            yield [Node(id=name, removed=True) for name in reported.keys() - nodes.keys()]
        for job in list(self._active):
            job.update_totals()
            if job.is_finished and not job.recomputing:
                self._active.discard(job)
            if has_viewers or job.is_finished:
                for event in job.to_events(now):
                    key = (type(event), event.id)
                    if job.reported.get(key) != event:
                        job.reported[key] = event
                        yield [event]
            yield []
        self._evict_old_jobs()

    def initial_events(self) -> list[Event]:
        """Return what a new viewer gets: all that `changes` has yielded and still holds, and the retained exchanges."""
        records = [event for job in self._jobs.values() for event in job.reported.values()]
        return [*self._reported_nodes.values(), *records, *self.exchanges.retained()]

    def _worker_of(self, state: WorkerState) -> TrackedWorker:
        if (worker := self._workers.get(state.address)) is None:
            worker = TrackedWorker(state, id=str(next(self._worker_ids)), node=_node_name(state.address))
            self._workers[state.address] = worker
        return worker

    def _note_fault(self, address: object, fault: str) -> None:
        """Note why Dask ends a worker. A nanny's report may arrive after the worker has gone."""
        for worker in chain(self._workers.values(), reversed(self._lost)):
            if worker.state.address == address:
                worker.fault = fault
                self._active.update(job for job in self._jobs.values() if worker in job.by_worker)
                return

    def _remove_worker(self, worker: TrackedWorker, message: Mapping[str, Any], now: float) -> None:
        """Apply the scheduler's report of a removal, which comes before it releases the worker's tasks and results."""
        worker.left = now
        if message.get("expected") or message.get("stimulus_id", "").startswith(_RESTART_BY_USER):
            worker.is_leaving = True
        if not worker.is_lost:
            return
        self._lost.append(worker)
        tasks = self._scheduler.tasks
        assigned, computed, scattered = (
            [tasks[key] for key in message.get(field, ()) if key in tasks]
            for field in ("processing-tasks", "lost-computed-tasks", "lost-scattered-tasks")
        )
        unrecoverable = [*scattered, *(task for task in worker.state.actors if task.state == "memory")]
        results = [*computed, *unrecoverable]
        failed = sum(task.state == "erred" for task in assigned)
        worker.loss = WorkerLoss(
            requeued_tasks=len(assigned) - failed,
            failed_tasks=failed,
            results=len(results),
            result_bytes=sum(task.get_nbytes() for task in results),
            unrecoverable=len(unrecoverable),
        )
        # Scattered data belongs to no job, so its loss falls on those that were waiting to use it.
        waiting = [waiter for task in scattered for waiter in task.waiters or ()]
        for job in {self._known_job_of(task) for task in chain(assigned, results, waiting)}:
            if job is not None:
                self._restore(job)
                job.counts_of_worker(worker, job.last_active).lost_work = True

    def _known_job_of(self, task: TaskState) -> SpanJob | None:
        """Return the job in which a task is counted. One that ended before the plugin was added has none."""
        if job := self._done.get(task.key) or self._failed.get(task.key):
            return job
        return self._job_of(task) if task.state in UNFINISHED_STATES else None

    def _restore(self, job: SpanJob) -> None:
        """Mark a job as active, even if it was evicted as old."""
        self._jobs[job.span.id] = job
        self._active.add(job)

    def _job_of(self, task: TaskState) -> SpanJob:
        """Return the task's job, and mark it as active."""
        if (job := self._jobs.get(task.group.span_id or "")) is None:
            span = self._spans[task.group.span_id]
            while span.parent is not None:
                span = span.parent
            if (job := self._jobs.get(span.id)) is None:
                job = self._jobs[span.id] = SpanJob(span)
        self._active.add(job)
        return job

    def _note_recomputation(self, job: SpanJob, key: Hashable, finish: str) -> None:
        """Apply a transition of a task that is done."""
        self._restore(job)
        if finish in UNFINISHED_STATES:
            job.recomputing.add(key)
        else:
            job.recomputing.discard(key)

    def _note_progress(self, task: TaskState, start: str, finish: str, now: float) -> None:
        """Apply a transition of a task that is not done, other than to a worker."""
        job = self._job_of(task)
        if finish == "waiting":
            if job.errors or job.blocked:
                job.drop_failure(task.key)
        elif finish == "erred" and start != "processing":
            self._failed[task.key] = job
            job.last_active = now
            if not job.blocked:
                job.blocked_by = cause_of_task(task.exception_blame or task, self._scheduler.allowed_failures)
            job.add_blocked(task.key)
        elif finish == "released" or finish == "forgotten":
            job.was_cut_short = True
            job.last_active = now

    def _assign(self, task: TaskState, now: float) -> None:
        assert task.processing_on is not None
        worker = self._assigned[task.key] = self._worker_of(task.processing_on)
        if task.key not in self._done:
            job = self._job_of(task)
            job.started = job.started or now
            job.counts_of_worker(worker, now)

    def _add_failure(self, task: TaskState, worker: TrackedWorker | None, cause: str, now: float) -> None:
        job = self._failed[task.key] = self._job_of(task)
        phase = job.counts_of_prefix(_phase_name(task.prefix.name), now)
        if self._done.pop(task.key, None):
            job.done -= 1
            phase.done -= 1
        job.add_failure(task.key, phase, job.by_worker.get(worker) if worker else None, cause)

    def _note_running(self, worker: TrackedWorker, now: float) -> None:
        """Open an exchange for each task that the last heartbeat found running. Others only wait on the worker."""
        for task, running_s in worker.state.executing.items():
            if task.processing_on is worker.state:
                job, name = self._job_of(task), _phase_name(task.prefix.name)
                started = min(now, worker.state.last_seen - running_s)
                phase = job.counts_of_prefix(name, started)
                if task.key not in self._done:
                    phase.last = max(phase.last, worker.state.last_seen)
                    job.counts_of_worker(worker, started)
                if task.key not in self.exchanges.open:
                    event = _compute_event(
                        job, worker, task, name, life="start", ts=started, slow_after_s=phase.slow_after_s
                    )
                    self.exchanges.start(task.key, event)

    def _end_attempt(
        self, task: TaskState, finish: str, stimulus_id: str, report: Mapping[str, Any], now: float
    ) -> None:
        """Count a task that has left its worker, and end its exchange."""
        if (worker := self._assigned.pop(task.key, None)) is None:
            return
        has_outcome = finish in ("memory", "erred")
        is_retry = stimulus_id.startswith("task-erred") and finish != "erred"
        if not has_outcome and not is_retry and task.key not in self.exchanges.open:
            return
        job, name = self._job_of(task), _phase_name(task.prefix.name)
        started = ended = now
        elapsed_s = None
        for step in report.get("startstops") or ():
            if step["action"] == "compute":
                elapsed_s, ended = max(0, step["stop"] - step["start"]), min(now, step["stop"])
                started = ended - elapsed_s
            elif step["action"] == "transfer":
                self.exchanges.end(None, _transfer_event(job, worker, task, step, now))
        phase = job.counts_of_prefix(name, started)
        # Read before this task is counted, so that it does not raise its own threshold.
        slow_after_s = phase.slow_after_s
        if task.key not in self._done:
            worker_counts = job.counts_of_worker(worker, started)
            phase.first, phase.last = min(phase.first, started), max(phase.last, ended)
            job.last_active, job.was_cut_short = now, False
            if finish == "memory":
                self._done[task.key] = job
                job.done += 1
                worker_counts.add_done(elapsed_s or 0)
                phase.add_done(elapsed_s or 0)
            elif not has_outcome and (is_retry or worker.left):
                worker_counts.retries += 1
        elif finish == "memory":
            # A recomputation adds to no time, and to no worker's counts.
            job.recomputed += 1
            phase.recomputed += 1
        cause = None
        if finish == "erred":
            cause = cause_of_task(task, self._scheduler.allowed_failures)
            self._add_failure(task, worker, cause, started)
        life, warning = _describe_attempt(worker, finish, cause, is_retry=is_retry)
        event = _compute_event(
            job,
            worker,
            task,
            name,
            life=life,
            ts=ended,
            slow_after_s=slow_after_s,
            elapsed_s=elapsed_s,
            warning=warning,
        )
        self.exchanges.end(task.key, event)

    def _recently_lost(self, now: float) -> deque[TrackedWorker]:
        while self._lost and (self._lost[0].left or 0) < now - KEEP_LOST_S:
            self._lost.popleft()
        return self._lost

    def _evict_old_jobs(self) -> None:
        records = 0
        newest_first = [job for job in reversed(self._jobs.values()) if job not in self._active]
        for number, job in enumerate(newest_first):
            if number >= MAX_FINISHED_JOBS or records > MAX_FINISHED_RECORDS:
                del self._jobs[job.span.id]
                job.reported.clear()
            records += len(job.reported)


@lru_cache(maxsize=1024)
def _phase_name(prefix: str) -> str:
    return json_safe_text(prefix, MAX_ID_CHARS) or "unnamed"


def _node_name(address: str) -> str:
    return json_safe_text(address.rpartition("://")[2], MAX_ID_CHARS)


def _describe_attempt(
    worker: TrackedWorker, finish: str, cause: str | None, *, is_retry: bool
) -> tuple[Life, str | None]:
    """Return the `life` and the warning of the exchange of a task that has left its worker."""
    if finish == "memory":
        return "end", None
    if finish == "erred":
        return "error", cause
    if is_retry:
        return "error", "failed; will be retried"
    return "lost", "its worker left; will be retried" if worker.left else "cancelled or rescheduled"


def _compute_event(
    job: SpanJob,
    worker: TrackedWorker,
    task: TaskState,
    name: str,
    *,
    life: Life,
    ts: float,
    slow_after_s: float,
    elapsed_s: float | None = None,
    warning: str | None = None,
) -> Exchange:
    return Exchange(
        ts=ts,
        life=life,
        name=name,
        job=job.id,
        process=worker.id,
        node=worker.node,
        elapsed_s=elapsed_s,
        slow_after_s=slow_after_s,
        warning=warning,
        details=json_safe_text(task.key, _MAX_NOTE_CHARS),
        labels=annotation_labels(task.annotations) if task.annotations else None,
    )


def _transfer_event(
    job: SpanJob, worker: TrackedWorker, task: TaskState, step: Mapping[str, Any], now: float
) -> Exchange:
    return Exchange(
        ts=min(now, step["stop"]),
        life="end",
        name="transfer",
        direction="receive",
        job=job.id,
        process=worker.id,
        node=worker.node,
        elapsed_s=max(0, step["stop"] - step["start"]),
        slow_after_s=DEFAULT_SLOW_S,
        details=f"from {_node_name(step['source'])} for {json_safe_text(task.key, _MAX_NOTE_CHARS)}",
    )
