"""Recognizes a requeue, which Slurm lists only as a higher count of restarts, and other signs of a lost node."""

from jobtop.protocol.events import Exchange, Job
from jobtop.sources.slurm.field_parsers import parse_int, parse_node_list
from jobtop.sources.slurm.jobs import NODE_FAILURES, job_state, start_time
from jobtop.sources.slurm.records import JobRecord

_REQUEUED = "REQUEUED"


def is_requeue(old: JobRecord, new: JobRecord) -> bool:
    """Return whether a job was requeued between two of its records."""
    return (parse_int(new.restarts) or 0) > (parse_int(old.restarts) or 0)


def resolve_completing(old: JobRecord, new: JobRecord) -> JobRecord:
    """Return a COMPLETING record with what its earlier one adds.

    Slurm lists only the nodes that are still being cleaned up, and gives a requeued job this state until they all are.
    """
    if is_requeue(old, new) or old.state == _REQUEUED:
        return new._replace(state=_REQUEUED, started="N/A", eligible="N/A", nodes="")
    return new._replace(nodes=old.nodes or new.nodes)


def task_from_range(old: JobRecord, pending: JobRecord) -> JobRecord:
    """Return the record of an array's task that squeue has merged into the range of `pending` tasks."""
    restarts = (parse_int(old.restarts) or 0) + (start_time(old) is not None)
    return pending._replace(
        raw_id=old.raw_id,
        id=old.id,
        tasks=old.tasks,
        restarts=str(restarts),
        submitted=old.submitted,
        eligible="N/A",
        stdout=old.stdout,
        stderr=old.stderr,
    )


def requeue_events(old: JobRecord, new: JobRecord, last_listed: float, now: float) -> tuple[Job, Exchange]:
    """Return the events of the requeue itself, which come before those of the new record: the job may run again."""
    # Slurm resets the time of submission once it has cleaned up, and until then gives the end of the run.
    resubmitted = parse_int(new.submitted) if new.submitted != old.submitted else None
    own_time = parse_int(new.ended) if new.state == _REQUEUED else resubmitted
    moment = min(now, max(own_time or now, last_listed))
    reason = f"requeued from {old.nodes}" if job_state(old) == "running" and old.nodes else "requeued"
    job = Job(
        ts=moment,
        id=new.id,
        state="pending",
        detail=_REQUEUED,
        reason=reason,
        restarts=parse_int(new.restarts),
        submitted=parse_int(new.submitted),
        nodes=None,
        started=None,
        ended=None,
        exit=None,
        cause=None,
        node_failed=None,
        exceeded=None,
        last_error=None,
        used=None,
        completing_since=None,
    )
    return job, Exchange(ts=moment, name="requeue", job=new.id, warning=f"restart {new.restarts}", details=reason)


def suspect_nodes(old: JobRecord | None, new: JobRecord) -> set[str]:
    """Return the nodes of which one may have just failed, to judge by what happened to a job."""
    had = set(parse_node_list(old.nodes) or ()) if old is not None and job_state(old) == "running" else set()
    has = set(parse_node_list(new.nodes) or ())
    if new.state in NODE_FAILURES or new.reason == "NodeDown":
        return had | has
    if old is not None and is_requeue(old, new):
        return had
    # With --no-kill, a job goes on without the node.
    return had - has if new.state == "RUNNING" else set()
