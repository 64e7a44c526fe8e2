"""Turns the scheduler's jobs and tasks into jobs, processes and exchanges."""

from collections.abc import Callable

from jobtop.model.events import FINISHED_JOB_STATES, JobState, Life
from jobtop.model.framing import RawEvent
from jobtop.sources.proactive.messages import JobInfo, TaskInfo, seconds
from jobtop.sources.spans import Spans

WAIT, RUN = "TaskWait", "TaskRun"
SLOW_RUN_S = 3600
"""Tasks are meant to take long, so the usual 10 s would call most of them slow."""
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
_OVER = frozenset({"FINISHED", "FAULTY", "FAILED", "ABORTED", "SKIPPED", "NOT_STARTED", "NOT_RESTARTED"})
_BETWEEN_ATTEMPTS = frozenset({"WAITING_ON_ERROR", "WAITING_ON_FAILURE", "IN_ERROR"})


class Jobs:
    """Keep one across reconnections, so that no exchange is told twice."""

    def __init__(self, node_at: Callable[[str | None], str | None]) -> None:
        self.unfinished: dict[str, JobState | None] = {}
        self.open_tasks: dict[str, dict[str, dict[str, float]]] = {}
        """By job and unfinished task: when its open wait and its open run began."""
        self._node_at = node_at
        self._spans = Spans()

    def job(self, info: JobInfo, owner: str | None = None) -> RawEvent:
        job_id, state = str(info.job_id.id), _JOB_STATES.get(info.status)
        if state in FINISHED_JOB_STATES:
            self.unfinished.pop(job_id, None)
        else:
            self.unfinished[job_id] = state
        errors = [info.number_of_failed_tasks, info.number_of_faulty_tasks, info.number_of_in_error_tasks]
        known = {"name": info.job_id.readable_name, "user": info.owner or info.job_owner or owner}
        return {
            "type": "job",
            "id": job_id,
            **{field: value for field, value in known.items() if value},
            "state": state,
            "detail": info.status,
            "reason": _JOB_REASONS.get(info.status),
            "submitted": seconds(info.submitted_time),
            "started": seconds(info.start_time),
            "ended": seconds(info.finished_time),
            "work_total": info.total_number_of_tasks,
            "work_done": info.number_of_finished_tasks,
            "work_error": None if errors == [None] * 3 else sum(filter(None, errors)),
        }

    def task(self, info: TaskInfo, heard_at: float | None = None) -> list[RawEvent]:
        """`heard_at` is given for news, and stands in for an end that the scheduler has left unset."""
        job, task, status = str(info.job_id.id), str(info.task_id.id), info.task_status
        started = seconds(info.start_time)
        has_stopped = status in _OVER or status in _BETWEEN_ATTEMPTS
        ends = (seconds(info.finished_time), seconds(info.in_error_time), heard_at)
        ended = next((end for end in ends if end is not None and end >= (started or 0)), None) if has_stopped else None
        process = {
            "type": "process",
            "job": job,
            "id": task,
            "name": info.task_id.readable_name,
            "role": "worker",
            "node": self._node_at(info.execution_host_name),
            "state": status,
            "reason": f"{info.progress}% done" if info.progress and status == "RUNNING" else None,
            "run_started": started,
            # Left out, it keeps the end that was heard earlier.
            **({} if has_stopped and ended is None else {"run_ended": ended}),
        }
        open_spans = self.open_tasks.setdefault(job, {}).setdefault(task, {})
        events = [process, *self._wait(info, process, open_spans, ended), *self._run(process, open_spans, ended)]
        if status in _OVER:
            events += self._lose(job, task, self.open_tasks[job].pop(task))
            if not self.open_tasks[job]:
                del self.open_tasks[job]
        return events

    def forget_tasks(self, job: str) -> list[RawEvent]:
        """Nothing more will be learnt of them."""
        return [event for task, spans in self.open_tasks.pop(job, {}).items() for event in self._lose(job, task, spans)]

    def _wait(self, info: TaskInfo, process: RawEvent, spans: dict[str, float], ended: float | None) -> list[RawEvent]:
        scheduled, started, status = seconds(info.scheduled_time), process["run_started"], info.task_status
        if scheduled is None:
            return []
        if started is not None and (started >= scheduled or status in ("RUNNING", "FINISHED")):
            return self._tell(WAIT, process, spans, scheduled, started, "end")
        if status not in _OVER:
            return self._tell(WAIT, process | {"node": None}, spans, scheduled, None, "start")
        life: Life = "end" if status == "SKIPPED" else "error"
        return [] if ended is None else self._tell(WAIT, process, spans, scheduled, ended, life)

    def _run(self, process: RawEvent, spans: dict[str, float], ended: float | None) -> list[RawEvent]:
        status, started = process["state"], process["run_started"] or spans.get(RUN)
        if started is None:
            return []
        if status == "RUNNING":
            return self._tell(RUN, process, spans, started, None, "start")
        if ended is not None:
            return self._tell(RUN, process, spans, started, ended, "end" if status == "FINISHED" else "error")
        has_failed_unseen = status in _BETWEEN_ATTEMPTS and spans.get(RUN) == started
        return self._lose(process["job"], process["id"], {RUN: spans.pop(RUN)}) if has_failed_unseen else []

    def _tell(
        self, name: str, process: RawEvent, spans: dict[str, float], started: float, ended: float | None, life: Life
    ) -> list[RawEvent]:
        job, task, events = process["job"], process["id"], []
        if spans.get(name, started) < started:
            events = self._lose(job, task, {name: spans.pop(name)})
        span_id = _span_id(job, task, name, started)
        fields = {"name": name, "job": job, "process": task, "node": process["node"], "details": process["name"]}
        fields["slow_after_s"] = SLOW_RUN_S if name == RUN else None
        if ended is not None:
            if spans.get(name) == started:
                del spans[name]
            warning = process["state"] if life == "error" else None
            return events + self._spans.close(span_id, started, ended, life, **fields, warning=warning)
        # News that was queued behind a snapshot may be of an attempt before the one that is open.
        if spans.get(name, started) == started and (opened := self._spans.open(span_id, started, **fields)):
            spans[name] = started
            events += opened
        return events

    def _lose(self, job: str, task: str, spans: dict[str, float]) -> list[RawEvent]:
        span_ids = [_span_id(job, task, name, started) for name, started in spans.items()]
        events = [event for span_id in span_ids for event in self._spans.lose(span_id)]
        for span_id in span_ids:
            self._spans.skip(span_id)
        return events


def _span_id(job: str, task: str, name: str, started: float) -> str:
    return f"{job}/{task}/{name}/{round(started * 1000)}"


def oldest_first(events: list[RawEvent]) -> list[RawEvent]:
    """Put a snapshot's exchanges in the order in which they began, after everything else."""
    return sorted(events, key=lambda event: event.get("ts", 0) - event.get("elapsed_s", 0))
