"""Sums the tasks of a job array into one job."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from jobtop.protocol.events import FINISHED_JOB_STATES, Job, JobState, UnlistedTasks, Wait
from jobtop.sources.slurm.field_parsers import parse_int, parse_task_ranges
from jobtop.sources.slurm.jobs import LEFT_UNSEEN, job_state
from jobtop.sources.slurm.records import JobRecord

FORGOTTEN_AFTER_S = 300
"""Slurm's default for how long it lists a job that has ended."""
_PRECEDENCE: tuple[JobState, ...] = ("running", "paused", "pending", "failed", "cancelled", "unknown", "completed")
"""An array has the first of these states that any of its tasks has."""


class _Task(NamedTuple):
    """The fields of a task that the summary needs."""

    state: JobState
    detail: str
    started: float | None = None
    ended: float | None = None
    cpus: float | None = None
    gpus: float | None = None
    nodes: Sequence[str] | None = None
    completing_since: float | None = None
    cause: str | None = None
    wait: Wait | None = None


def _total(amounts: Iterable[float | None]) -> float:
    return round(sum(filter(None, amounts)), 4)


@dataclass
class _UnstartedTasks:
    """A summary of the records that each stand for a range of tasks."""

    counts: Counter[tuple[JobState, str]] = field(default_factory=Counter)
    """By our state and Slurm's."""
    ranges: list[range] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pending_count: int = 0
    pending_job: Job | None = None
    """What each pending task asks for, and why it waits."""


class JobArray:
    """The tasks of one job array, and the job that summarizes them.

    It remembers tasks that Slurm no longer lists, so that progress never goes back.
    """

    def __init__(self, array_id: str, first: Job, now: float) -> None:
        self.id = array_id
        self.listed_ids: set[str] = set()
        """The ids of its records that Slurm still lists."""
        self._first = self._latest = first
        self._tasks: dict[str, _Task] = {}
        self._unstarted: dict[str, tuple[JobRecord, Job]] = {}
        self._task_count = 0
        self.may_have_missed_tasks = now - (first.submitted or now) > FORGOTTEN_AFTER_S

    def update(self, record: JobRecord, job: Job) -> None:
        """Add or replace one task, or one range of unstarted tasks. `job` is the record's own event."""
        self.listed_ids.add(record.id)
        self._latest = job
        if record.is_range:
            # The database and the controller may write the same tasks differently.
            for old_id in [name for name in self._unstarted.keys() - self.listed_ids if self._is_same(name, record)]:
                del self._unstarted[old_id]
        self._store(record, job)

    def add_recorded(self, record: JobRecord, job: Job) -> bool:
        """Add a finished task or range from the database, unless the controller knows better. Return whether it did."""
        if record.is_range:
            is_known = any(self._is_same(name, record) for name in self._unstarted)
        else:
            pending = self.pending_range
            ranges = parse_task_ranges(pending.tasks) if pending else None
            is_known = record.id in self.listed_ids or self._is_unstarted_task(record.id, ranges or ())
        if not is_known:
            self._store(record, job)
        return not is_known

    def _is_same(self, range_id: str, record: JobRecord) -> bool:
        return self._unstarted[range_id][0].raw_id == record.raw_id

    def _store(self, record: JobRecord, job: Job) -> None:
        if record.is_range:
            self._unstarted[record.id] = record, job
        else:
            self._tasks[record.id] = _Task(
                state=job_state(record),
                detail=record.state,
                started=job.started,
                ended=job.ended,
                cpus=job.cpus,
                gpus=job.gpus or None,
                nodes=job.nodes,
                completing_since=job.completing_since,
                cause=job.cause,
                wait=job.wait,
            )

    def drop(self, record_id: str) -> None:
        """Note that Slurm no longer lists a record. If it had not finished, its outcome is unknown."""
        self.listed_ids.discard(record_id)
        if record_id in self._tasks and self._tasks[record_id].state not in FINISHED_JOB_STATES:
            self._tasks[record_id] = _Task("unknown", LEFT_UNSEEN, self._tasks[record_id].started)
        elif record_id in self._unstarted and self._unstarted[record_id][1].state not in FINISHED_JOB_STATES:
            del self._unstarted[record_id]

    @property
    def pending_range(self) -> JobRecord | None:
        """The record of the tasks that wait for their first start."""
        return next((record for record, job in self._unstarted.values() if job.state == "pending"), None)

    def event(self, watched: Iterable[str], waits: Mapping[str, Wait]) -> Job:
        """Return the job that summarizes the array.

        Its CPUs, GPUs and nodes are those of its running tasks. Limits are each task's own, so it has none. A watched
        task that has not started has no job of its own, so its id becomes an alias of the array. `waits` has, by
        record, what look-ups have found.
        """
        tasks, unstarted = self._tasks.values(), self._summarize_unstarted()
        counts = self._count_tasks(unstarted)
        by_state: Counter[JobState] = Counter()
        for (task_state, _), count in counts.items():
            by_state[task_state] += count
        state: JobState = min(by_state, key=_PRECEDENCE.index) if by_state else "unknown"

        running = [task for task in tasks if task.state == "running"]
        nodes = {node for task in running for node in task.nodes or ()}
        completing = [task.completing_since for task in running if task.completing_since]
        has_more_to_run = "pending" in by_state or "paused" in by_state
        is_completing = bool(running) and len(completing) == len(running) and not has_more_to_run

        pending = [task for task in tasks if task.state == "pending"]
        cpus_pending, gpus_pending = _total(task.cpus for task in pending), _total(task.gpus for task in pending)
        unlisted = None
        if pending_job := unstarted.pending_job:
            unlisted = UnlistedTasks(
                count=unstarted.pending_count, cpus=pending_job.cpus or 0, gpus=pending_job.gpus or 0
            )
            cpus_pending += unlisted["count"] * unlisted["cpus"]
            gpus_pending += unlisted["count"] * unlisted["gpus"]

        pending_range = self.pending_range
        wait = pending_job.wait if pending_job else next((task.wait for task in pending), None)

        # attrgetter for speed: an array may have 100,000 tasks, and this runs whenever one changes.
        starts = map(attrgetter("started"), tasks)
        ends = chain(map(attrgetter("ended"), tasks), (job.ended for _, job in self._unstarted.values()))
        return Job(
            id=self.id,
            name=self._latest.name,
            user=self._first.user,
            queue=self._latest.queue,
            submitted=self._first.submitted,
            aliases=tuple(name for name in watched if self._is_unstarted_task(name, unstarted.ranges)) or None,
            state=state,
            detail=self._detail(counts, unstarted.notes),
            reason=pending_job.reason if pending_job else None,
            expected_start=pending_job.expected_start if pending_job else None,
            started=min(filter(None, starts), default=None),
            ended=max(filter(None, ends), default=None) if state in FINISHED_JOB_STATES else None,
            nodes=tuple(sorted(nodes)) or None,
            completing_since=max(completing) if is_completing else None,
            cpus=_total(task.cpus for task in running) or None,
            gpus=_total(task.gpus for task in running) or None,
            cpus_pending=cpus_pending if cpus_pending and state == "running" else None,
            gpus_pending=gpus_pending if gpus_pending and state == "running" else None,
            work_total=self._task_count or None,
            work_done=by_state["completed"],
            work_error=by_state["failed"],
            cause=self._commonest_cause() if state == "failed" else None,
            account=self._latest.account,
            work_dir=self._latest.work_dir,
            script=self._latest.script,
            wait=waits.get(pending_range.id, wait) if pending_range else wait,
            gpu_type=(pending_job or self._latest).gpu_type or None,
            unlisted_tasks=unlisted,
        )

    def _commonest_cause(self) -> str | None:
        causes = Counter(filter(None, map(attrgetter("cause"), self._tasks.values())))
        commonest = min(causes, key=lambda cause: (-causes[cause], cause), default=None)
        return f"{commonest} and others" if len(causes) > 1 else commonest

    def _summarize_unstarted(self) -> _UnstartedTasks:
        summary = _UnstartedTasks()
        # A range may include tasks that are known singly, as squeue merges a requeued task back into it.
        waiting = [name for name, task in self._tasks.items() if task.started is None] if self._unstarted else []
        for record, job in self._unstarted.values():
            ranges = parse_task_ranges(record.tasks)
            count = sum(map(len, ranges or ())) - sum(self._is_unstarted_task(name, ranges or ()) for name in waiting)
            summary.ranges += ranges or ()
            summary.counts[job_state(record), record.state] += count
            if job.state == "pending":
                summary.pending_count += count
                summary.pending_job = job
                if at_once := record.tasks.partition("%")[2]:
                    summary.notes.append(f"{at_once} at a time")
            if ranges is None:
                summary.notes.append(f"tasks {record.tasks} not counted")
        return summary

    def _count_tasks(self, unstarted: _UnstartedTasks) -> Counter[tuple[JobState, str]]:
        """Count the tasks by our state and Slurm's. Those that were once counted and have vanished are unknown."""
        counts: Counter[tuple[JobState, str]] = Counter(map(attrgetter("state", "detail"), self._tasks.values()))
        counts.update(unstarted.counts)
        self._task_count = max(self._task_count, counts.total())
        if self._task_count > counts.total():
            counts["unknown", LEFT_UNSEEN] += self._task_count - counts.total()
        return counts

    def _detail(self, counts: Counter[tuple[JobState, str]], notes: list[str]) -> str:
        """Return text such as `2 RUNNING, 12 PENDING, 2 at a time`."""
        keys = sorted(counts, key=lambda key: (_PRECEDENCE.index(key[0]), key[1]))
        phrases = [f"{counts[key]:,} {key[1]}" for key in keys if counts[key]] + notes
        if self.may_have_missed_tasks:
            phrases.append("not counting any that Slurm had forgotten")
        return ", ".join(phrases)

    def _is_unstarted_task(self, name: str, ranges: Iterable[range]) -> bool:
        """Return whether a name such as `700_8` is of a task in the ranges."""
        array_id, _, task = name.partition("_")
        number = parse_int(task)
        return array_id == self.id and number is not None and any(number in each for each in ranges)
