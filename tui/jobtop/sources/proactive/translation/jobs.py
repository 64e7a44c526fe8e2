"""Turns the scheduler's jobs and tasks into jobs, processes and exchanges."""

import time
from collections.abc import Callable, Container

from jobtop.protocol.events import ABSENT, FINISHED_JOB_STATES, Event, Exchange, Job, JobState, Life, Process, replace
from jobtop.sources.proactive.client.messages import JobInfo, TaskInfo, to_epoch_s
from jobtop.sources.proactive.translation.task_counts import TaskProgress, count_tasks
from jobtop.sources.spans import SpanFields, SpanTracker
from jobtop.text.plurals import pluralize

WAIT, RUN = "TaskWait", "TaskRun"
SLOW_RUN_S = 3600
"""The slow threshold of a task's run. Tasks are meant to take long, so the usual 10 s would call most of them slow."""
START_GRACE_S = 60
"""How long after its start time a task is still expected to begin waiting, which no event announces."""
_JOB_STATES: dict[str, JobState] = {
    "PENDING": "pending",
    "RUNNING": "running",
    "STALLED": "running",
    "PAUSED": "paused",
    "IN_ERROR": "paused",
    "FINISHED": "completed",
    "FAILED": "failed",
    "CANCELED": "cancelled",
    "KILLED": "cancelled",
}
_JOB_REASONS = {"STALLED": "stalled: no task is running", "IN_ERROR": "a task is in error"}
_FINAL_STATUSES = frozenset({"FINISHED", "FAULTY", "FAILED", "ABORTED", "SKIPPED", "NOT_STARTED", "NOT_RESTARTED"})
_AWAITING_RETRY = frozenset({"WAITING_ON_ERROR", "WAITING_ON_FAILURE"})
_BETWEEN_ATTEMPTS = _AWAITING_RETRY | {"IN_ERROR"}
_NODE_FAILURES = frozenset({"FAILED", "WAITING_ON_FAILURE"})
_CAUSES = {
    **dict.fromkeys(("FAULTY", "IN_ERROR", "WAITING_ON_ERROR"), "faulty"),
    **dict.fromkeys(_NODE_FAILURES, "resource down"),
}
"""ProActive's own words for a task whose last attempt failed. A task that was aborted or never ran has not failed."""
_QUEUED = frozenset({"SUBMITTED", "PENDING", "PAUSED"})


class JobTranslator:
    """Translates jobs and tasks, and remembers what it has reported.

    Keep one across reconnections, so that no exchange is reported twice.
    """

    def __init__(self, node_at: Callable[[str | None], str | None]) -> None:
        self.unfinished: dict[str, JobState | None] = {}
        self.open_tasks: dict[str, dict[str, dict[str, float]]] = {}
        """By job and unfinished task: when its open wait and its open run began."""
        self.infos: dict[str, JobInfo] = {}
        """The latest info of each job."""
        self._statuses: dict[str, dict[str, str]] = {}
        """By job and task."""
        self._start_times: dict[str, dict[str, float]] = {}
        """By job and task that is held until a set time, its START_AT."""
        self._next_starts: dict[str, float] = {}
        """By job: the first time at which it, or one of its tasks, is no longer held."""
        self._node_at = node_at
        self._spans = SpanTracker()

    def translate_job(self, info: JobInfo) -> Job:
        """Record a job's latest info, and return its event."""
        job_id, state = str(info.job_id.id), _JOB_STATES.get(info.status)
        self.infos[job_id] = info
        if state in FINISHED_JOB_STATES:
            self.unfinished.pop(job_id, None)
        else:
            self.unfinished[job_id] = state
        counts, reason = self.task_counts(info), _JOB_REASONS.get(info.status)
        if counts is None and (faulty := info.number_of_faulty_tasks):
            reason = f"{pluralize(faulty, 'task')} had an error"
            reason += ", and may be retried" if job_id in self.unfinished else ""
        return Job(
            id=job_id,
            name=info.job_id.readable_name or ABSENT,
            user=info.user or ABSENT,
            state=state,
            detail=info.status,
            reason=reason,
            submitted=to_epoch_s(info.submitted_time),
            expected_start=self._plan_start(job_id, info),
            started=to_epoch_s(info.start_time),
            ended=to_epoch_s(info.finished_time),
            work_total=info.total_number_of_tasks,
            work_done=None if counts is None else counts.done,
            work_error=None if counts is None else counts.errors,
        )

    def task_counts(self, info: JobInfo) -> TaskProgress | None:
        """Return a job's progress, or None if what is known of its tasks does not settle it."""
        return count_tasks(info, self._statuses.get(str(info.job_id.id), {}).values())

    def pop_due_starts(self) -> list[str]:
        """Return the jobs in which something was held until a time that has now come."""
        now = time.time()
        started = [job for job, start in self._next_starts.items() if start <= now]
        for job in started:
            del self._next_starts[job]
        return started

    def keep_only(self, jobs: Container[str]) -> None:
        """Forget all other jobs, apart from their open exchanges."""
        for table in (self.infos, self._statuses, self._start_times, self._next_starts):
            for job in [job for job in table if job not in jobs]:
                del table[job]

    def _plan_start(self, job: str, info: JobInfo) -> float | None:
        """Note when a job is to be read again, and return when it or its next task is expected to start."""
        self._next_starts.pop(job, None)
        if job not in self.unfinished:
            return None
        now, start_at = time.time(), to_epoch_s(info.start_at)
        starts = list(self._start_times.get(job, {}).values())
        has_waiting_task = any(WAIT in spans for spans in self.open_tasks.get(job, {}).values())
        if start_at is not None and info.status == "PENDING" and not has_waiting_task:
            starts = [start_at] if start_at > now else [*starts, start_at]
        starts = [start for start in starts if start > now - START_GRACE_S]
        if not starts:
            return None
        self._next_starts[job] = min(starts)
        return None if has_waiting_task else min((start for start in starts if start > now), default=None)

    def translate_task(self, info: TaskInfo, received_at: float | None = None) -> list[Event]:
        """Return a task's process event, and then the changes to its exchanges.

        `received_at` is given for a notification, and serves as the end if the scheduler has left that unset.
        """
        job, task, status = str(info.job_id.id), str(info.task_id.id), info.task_status
        self._statuses.setdefault(job, {})[task] = status
        started = to_epoch_s(info.start_time)
        # A task that is queued again keeps the start of its last attempt.
        has_stopped = (
            status in _FINAL_STATUSES or status in _BETWEEN_ATTEMPTS or (status in _QUEUED and started is not None)
        )
        ends = (to_epoch_s(info.finished_time), to_epoch_s(info.in_error_time), received_at)
        ended = next((end for end in ends if end is not None and end >= (started or 0)), None) if has_stopped else None
        # With no end, a start would make the time run on. Left out, both keep their earlier values.
        is_end_unknown = has_stopped and ended is None
        process = Process(
            job=job,
            id=task,
            name=info.task_id.readable_name,
            role="worker",
            node=self._node_at(info.execution_host_name),
            state=status,
            reason=f"{info.progress}% done" if info.progress and status == "RUNNING" else None,
            run_started=ABSENT if is_end_unknown else started,
            run_ended=ABSENT if is_end_unknown else ended,
            failed=(status in _CAUSES and status not in _AWAITING_RETRY) or None,
            restarting=status in _AWAITING_RETRY or None,
            cause=_CAUSES.get(status),
            node_failed=status in _NODE_FAILURES if status in _CAUSES else None,
        )
        open_spans = self.open_tasks.setdefault(job, {}).setdefault(task, {})
        exchanges = [
            *self._wait_events(info, process, open_spans, ended),
            *self._run_events(info, process, open_spans, ended),
        ]
        if status in _FINAL_STATUSES:
            exchanges += self._lose_spans(job, task, self.open_tasks[job].pop(task))
            if not self.open_tasks[job]:
                del self.open_tasks[job]
        # The server's clock may be ahead, and a future `ts` would move ours.
        now = time.time()
        return [process, *(replace(each, ts=now) if (each.ts or 0) > now else each for each in exchanges)]

    def forget_tasks(self, job: str) -> list[Exchange]:
        """Close a job's open exchanges as lost, because its tasks will not be read again."""
        return [
            event
            for task, spans in self.open_tasks.pop(job, {}).items()
            for event in self._lose_spans(job, task, spans)
        ]

    def _wait_events(
        self, info: TaskInfo, process: Process, spans: dict[str, float], ended: float | None
    ) -> list[Exchange]:
        """Open or close the exchange for a task's wait.

        `spans` has the starts of the task's open exchanges, by name.
        """
        job, task, status = process.job, process.id, info.task_status
        scheduled, started = to_epoch_s(info.scheduled_time), to_epoch_s(info.start_time)
        self._start_times.get(job, {}).pop(task, None)
        if scheduled is None:
            return []
        # It is when the task became eligible, or else its START_AT, which may be before the job or in the future.
        if job in self.infos:
            scheduled = max(scheduled, to_epoch_s(self.infos[job].submitted_time) or 0)
        if started is not None and (started >= scheduled or status in ("RUNNING", "FINISHED")):
            return self._close_span(WAIT, process, spans, scheduled, started, "end")
        if status in _FINAL_STATUSES:
            if ended is None or ended < scheduled:
                return []
            return self._close_span(WAIT, process, spans, scheduled, ended, "end" if status == "SKIPPED" else "error")
        if status == "PENDING" and scheduled <= time.time():
            return self._open_span(WAIT, process, spans, scheduled)
        self._start_times.setdefault(job, {})[task] = scheduled
        was_put_off = spans.get(WAIT, scheduled) < scheduled
        return self._lose_spans(job, task, {WAIT: spans.pop(WAIT)}) if was_put_off else []

    def _run_events(
        self, info: TaskInfo, process: Process, spans: dict[str, float], ended: float | None
    ) -> list[Exchange]:
        """Open or close the exchange for a task's run. The arguments are as for `_wait_events`."""
        status, own_start = info.task_status, to_epoch_s(info.start_time)
        if (started := own_start or spans.get(RUN)) is None:
            return []
        if status == "RUNNING":
            return self._open_span(RUN, process, spans, started)
        if ended is not None:
            return self._close_span(RUN, process, spans, started, ended, "end" if status == "FINISHED" else "error")
        has_failed_unseen = (status in _BETWEEN_ATTEMPTS or own_start is not None) and spans.get(RUN) == started
        return self._lose_spans(process.job, process.id, {RUN: spans.pop(RUN)}) if has_failed_unseen else []

    def _open_span(self, name: str, process: Process, spans: dict[str, float], started: float) -> list[Exchange]:
        events = self._lose_earlier_attempt(name, process, spans, started)
        # A notification that was queued behind a fetch may be of an attempt before the one that is open.
        if spans.get(name, started) != started:
            return events
        fields = _span_fields(name, process)
        if name == WAIT:
            # A task that waits has no node, though it may still name that of its last attempt.
            fields["node"] = None
        if opened := self._spans.open(_span_id(process.job, process.id, name, started), started, **fields):
            spans[name] = started
        return events + opened

    def _close_span(
        self, name: str, process: Process, spans: dict[str, float], started: float, ended: float, life: Life
    ) -> list[Exchange]:
        events = self._lose_earlier_attempt(name, process, spans, started)
        if spans.get(name) == started:
            del spans[name]
        fields = _span_fields(name, process)
        if life == "error":
            fields["warning"] = process.state
        span_id = _span_id(process.job, process.id, name, started)
        return events + self._spans.close(span_id, started, ended, life, **fields)

    def _lose_earlier_attempt(
        self, name: str, process: Process, spans: dict[str, float], started: float
    ) -> list[Exchange]:
        """Close the task's open exchange of this name as lost, if it began before `started`."""
        if spans.get(name, started) < started:
            return self._lose_spans(process.job, process.id, {name: spans.pop(name)})
        return []

    def _lose_spans(self, job: str, task: str, spans: dict[str, float]) -> list[Exchange]:
        """Close exchanges as lost, and keep a late notification from opening them again."""
        span_ids = [_span_id(job, task, name, started) for name, started in spans.items()]
        events = [event for span_id in span_ids for event in self._spans.lose(span_id)]
        for span_id in span_ids:
            self._spans.skip(span_id)
        return events


def _span_id(job: str, task: str, name: str, started: float) -> str:
    return f"{job}/{task}/{name}/{round(started * 1000)}"


def _span_fields(name: str, process: Process) -> SpanFields:
    return SpanFields(
        name=name,
        job=process.job,
        process=process.id,
        node=process.node,
        details=process.name,
        slow_after_s=SLOW_RUN_S if name == RUN else None,
    )


def sort_oldest_first(events: list[Event]) -> list[Event]:
    """Put exchanges in the order in which they began, after all other events."""
    return sorted(events, key=_start_time)


def _start_time(event: Event) -> float:
    return (event.ts or 0) - (event.elapsed_s or 0) if isinstance(event, Exchange) else 0
