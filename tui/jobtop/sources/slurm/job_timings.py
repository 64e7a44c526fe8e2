"""Turns each job's wait in the queue and its run into exchanges, timed by Slurm's own clock."""

from typing import NamedTuple

from jobtop.model.exchanges.slow_thresholds import NEVER_SLOW_S
from jobtop.protocol.events import Exchange, Life
from jobtop.sources.slurm.field_parsers import describe_exit, parse_exit, parse_int
from jobtop.sources.slurm.jobs import is_finished, job_state, run_exchange_id, start_time, time_limit_s
from jobtop.sources.slurm.pending_reasons import is_obstacle
from jobtop.sources.slurm.records import JobRecord
from jobtop.sources.spans import SpanFields, SpanTracker

LONG_WAIT_S = 3600
LONG_RUN_SHARE = 0.9
"""A run is slow past this share of its time limit."""
MAX_OPEN = 2000
"""How many waits and runs are shown while open. Others appear once they end, or a site's queue would flood the log."""


class _Span(NamedTuple):
    """A wait or a run, as a job's record gives it."""

    id: str
    started: int
    ended: int | None
    closing_life: Life
    fields: SpanFields


class JobTimings:
    """Opens and closes each job's `queue wait` and `run` exchanges as its record changes."""

    def __init__(self) -> None:
        self._spans = SpanTracker()
        self._open: dict[str, str] = {}
        """By job: the one exchange that it has open."""
        self._blocked: dict[str, tuple[str, float, SpanFields]] = {}
        """By job or array: the id, start and fields of the wait that an obstacle holds up."""
        self._blocked_count = 0

    def update(self, old: JobRecord | None, job: JobRecord, now: float, *, include_finished: bool) -> list[Exchange]:
        """Bring a job's exchanges up to date. Without `include_finished`, what is already over is left out."""
        events: list[Exchange] = []
        was_open, now_open = self._open.pop(job.id, None), None
        for span in _spans_of(job, now):
            if span.ended is None:
                if span.id == was_open:
                    now_open = self._open[job.id] = span.id
                    if old is not None and old.reason != job.reason and span.id in self._spans:
                        events += self._spans.amend(span.id, **span.fields)
                elif len(self._open) < MAX_OPEN and not _is_blocked(job):
                    now_open = self._open[job.id] = span.id
                    events += self._spans.open(span.id, span.started, **span.fields)
            elif include_finished:
                events += self._spans.close(span.id, span.started, span.ended, span.closing_life, **span.fields)
            else:
                self._spans.skip(span.id)
        if was_open is not None and was_open != now_open:
            events += self._spans.lose(was_open)
        return events + self.update_obstacle(job.id, job, now)

    def update_obstacle(self, job_id: str, job: JobRecord | None, now: float) -> list[Exchange]:
        """Open or close the wait of a job, or of an array's range, that cannot start. It is overdue at once."""
        reason = job.reason if job is not None and _is_blocked(job) else None
        events: list[Exchange] = []
        if job_id in self._blocked and self._blocked[job_id][2]["warning"] != reason:
            span_id, started, fields = self._blocked.pop(job_id)
            events += self._spans.close(span_id, started, now, **fields)
        if job is not None and reason and job_id not in self._blocked and len(self._blocked) < MAX_OPEN:
            self._blocked_count += 1
            span_id = f"{job_id}:blocked:{self._blocked_count}"
            started = min(now, parse_int(job.submitted) or now)
            fields = _wait_fields(job) | {"job": job_id, "slow_after_s": 0, "warning": reason}
            self._blocked[job_id] = span_id, started, fields
            events += self._spans.open(span_id, started, **fields)
        return events

    def lose(self, job_id: str) -> list[Exchange]:
        """Mark a job's open exchange as lost, for a job that has gone with no known end."""
        blocked = self._blocked.pop(job_id, None)
        return self._spans.lose(self._open.pop(job_id, "")) + (self._spans.lose(blocked[0]) if blocked else [])


def _is_blocked(job: JobRecord) -> bool:
    return job_state(job) == "pending" and is_obstacle(job.reason)


def _spans_of(job: JobRecord, now: float) -> list[_Span]:
    spans = []
    eligible, started = parse_int(job.eligible), start_time(job)
    ended = parse_int(job.ended) if is_finished(job) else None
    # Until it is eligible a job is held, or waits for a time or for another job, and that is not the queue's doing.
    if eligible is not None and eligible <= (started or ended or now):
        spans.append(_Span(f"{job.id}:wait:{eligible}", eligible, started or ended, "end", _wait_fields(job)))
    if started is not None:
        life: Life = "error" if job_state(job) == "failed" else "end"
        spans.append(_Span(run_exchange_id(job), started, ended, life, _run_fields(job)))
    return spans


def _wait_fields(job: JobRecord) -> SpanFields:
    outcome = f", then {job.state}" if is_finished(job) and start_time(job) is None else ""
    reason = f": {job.reason}" if job_state(job) == "pending" and job.reason not in ("None", "") else ""
    details = f"{job.name} in {job.partition}{outcome}{reason}"
    return {"name": "queue wait", "job": job.id, "slow_after_s": LONG_WAIT_S, "details": details}


def _run_fields(job: JobRecord) -> SpanFields:
    limit_s = time_limit_s(job)
    outcome = ""
    if is_finished(job):
        status = parse_exit(job.exit)
        outcome = f": {job.state}, {describe_exit(status)}" if status else f": {job.state}"
    return {
        "name": "run",
        "job": job.id,
        "slow_after_s": limit_s * LONG_RUN_SHARE if limit_s else NEVER_SLOW_S,
        "details": f"{job.name} on {job.nodes}{outcome}",
    }
