"""Turns one of squeue's records into a job."""

from jobtop.model.events import FINISHED_JOB_STATES, JobState
from jobtop.model.framing import RawEvent
from jobtop.sources.slurm.logpaths import log_paths
from jobtop.sources.slurm.records import JobRecord
from jobtop.sources.slurm.values import MIB, duration_s, exit_text, gpu_count, node_names, resources, size, whole

GONE = "left the queue unseen"
_LONGEST_FORECAST_S = 180 * 86400
_WORDS: dict[JobState, str] = {
    "pending": "PENDING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
    "running": "RUNNING COMPLETING CONFIGURING RESIZING SIGNALING STAGE_OUT",
    "paused": "SUSPENDED STOPPED",
    "completed": "COMPLETED",
    "cancelled": "CANCELLED REVOKED",
    "failed": "FAILED BOOT_FAIL DEADLINE LAUNCH_FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT",
}
_STATES = {word: state for state, words in _WORDS.items() for word in words.split()}


def job_state(record: JobRecord) -> JobState:
    """A word from a newer Slurm is judged by whether the job has nodes."""
    return _STATES.get(record.state) or ("running" if record.nodes else "pending")


def is_finished(record: JobRecord) -> bool:
    return job_state(record) in FINISHED_JOB_STATES


def start_time(record: JobRecord) -> int | None:
    """Slurm's own is a forecast while a job waits, and the time of its end if it never ran."""
    never_ran = job_state(record) == "pending" or (not record.nodes and record.started == record.ended)
    return None if never_ran else whole(record.started)


def time_limit_s(record: JobRecord) -> int | None:
    """Return how long after its start a job must end, which a suspension puts off."""
    # The backfill scheduler gives a job that has no limit one of a year.
    limit_s = None if record.time_limit == "365-00:00:00" else duration_s(record.time_limit)
    started, deadline = whole(record.started), whole(record.ended)
    return deadline - started if limit_s and record.state == "RUNNING" and started and deadline else limit_s


def _expected_start(record: JobRecord) -> int | None:
    """Behind a job that has no limit, Slurm's forecast is that job's pretended end, a year after its start."""
    forecast, since = whole(record.started), whole(record.eligible) or whole(record.submitted)
    return None if forecast and since and forecast - since > _LONGEST_FORECAST_S else forecast


def job_event(record: JobRecord) -> RawEvent:
    state, started, has_ended = job_state(record), start_time(record), is_finished(record)
    allocated, node_count = resources(record.resources), whole(record.node_count.partition("-")[0]) or 1
    memory_bytes = size(allocated.get("mem", ""))
    return {
        "type": "job",
        "id": record.id,
        "aliases": None if record.raw_id == record.id else [record.raw_id],
        "parent": record.array_id if record.is_of_array else record.het_id if "+" in record.id else None,
        "name": record.name,
        "user": record.user,
        "queue": record.partition,
        "state": state,
        "detail": record.state,
        "reason": None if record.reason in ("None", "") else record.reason,
        "nodes": None if state == "pending" else node_names(record.nodes),
        "cpus": whole(record.cpus),
        "gpus": whole(allocated.get("gres/gpu", "")) or _gpus_requested(record, node_count),
        # Where the site has not told Slurm of its memory, each node has 1 MiB, and that is no limit.
        "memory_limit_bytes": memory_bytes if memory_bytes and memory_bytes > node_count * MIB else None,
        "time_limit_s": time_limit_s(record),
        "submitted": whole(record.submitted),
        "expected_start": _expected_start(record) if state == "pending" else None,
        "started": started,
        "ended": whole(record.ended) if has_ended else None,
        "exit": exit_text(record.exit) if has_ended and started is not None else None,
        "log_files": log_paths(record) or None,
    }


def _gpus_requested(record: JobRecord, node_count: int) -> int | None:
    """An allocation lists GPUs only at a site that accounts for them."""
    return gpu_count(record.per_job) or (gpu_count(record.per_node) or 0) * node_count or None
