"""Turns one of squeue's records into a job."""

from typing import Literal

from jobtop.protocol.events import FINISHED_JOB_STATES, Job, JobState, Wait
from jobtop.sources.slurm.field_parsers import (
    MIB,
    describe_exit,
    parse_duration_s,
    parse_exit,
    parse_int,
    parse_node_list,
    parse_size,
    parse_tres,
)
from jobtop.sources.slurm.gres import gpu_count, gpu_type
from jobtop.sources.slurm.logpaths import log_paths
from jobtop.sources.slurm.pending_reasons import is_obstacle, meaning_of
from jobtop.sources.slurm.records import UNSET, JobRecord

LEFT_UNSEEN = "left the queue unseen"
"""The detail of a job that Slurm stopped listing before any poll saw it finish."""
NODE_FAILURES = ("NODE_FAIL", "BOOT_FAIL")
_LONGEST_FORECAST_S = 180 * 86400
_SLURM_STATES: dict[JobState, str] = {
    "pending": "PENDING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
    "running": "RUNNING COMPLETING CONFIGURING RESIZING SIGNALING STAGE_OUT",
    "paused": "SUSPENDED STOPPED",
    "completed": "COMPLETED",
    "cancelled": "CANCELLED REVOKED",
    "failed": "FAILED BOOT_FAIL DEADLINE LAUNCH_FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT",
}
_STATES = {word: state for state, words in _SLURM_STATES.items() for word in words.split()}
_COMPLETING = ("COMPLETING", "STAGE_OUT")
"""The job has ended, and Slurm says how only once it has cleaned up."""
_EXCEEDED: dict[str, Literal["time", "memory"]] = {"TIMEOUT": "time", "OUT_OF_MEMORY": "memory"}


def job_state(record: JobRecord) -> JobState:
    """Return our state for Slurm's.

    A state from a newer Slurm is running if the job has nodes, and otherwise pending.
    """
    return _STATES.get(record.state) or ("running" if record.nodes else "pending")


def is_finished(record: JobRecord) -> bool:
    """Return whether Slurm has given the job's outcome, which it has not while the job is COMPLETING."""
    return job_state(record) in FINISHED_JOB_STATES


def start_time(record: JobRecord) -> int | None:
    """Return when the job started to run, or None if it has not.

    Slurm's StartTime is a forecast while a job waits, and the time of its end if it never ran.
    """
    never_ran = job_state(record) == "pending" or (not record.nodes and record.started == record.ended)
    return None if never_ran else parse_int(record.started)


def time_limit_s(record: JobRecord) -> int | None:
    """Return how long after its start a job must end, which a suspension puts off."""
    # The backfill scheduler gives a job that has no limit one of a year.
    limit_s = None if record.time_limit == "365-00:00:00" else parse_duration_s(record.time_limit)
    started, deadline = parse_int(record.started), parse_int(record.ended)
    return deadline - started if limit_s and record.state == "RUNNING" and started and deadline else limit_s


def run_exchange_id(record: JobRecord) -> str:
    """Return the id of the exchange that times the job's run. A requeue starts a new one."""
    return f"{record.id}:run:{record.restarts}"


def _expected_start(record: JobRecord) -> int | None:
    """Return Slurm's forecast of the start, unless an obstacle voids it, or it is too far off to mean anything.

    Behind a job that has no limit, the forecast is that job's nominal end, a year after its start.
    """
    if is_obstacle(record.reason) and "," not in record.partition:
        return None
    forecast, since = parse_int(record.started), parse_int(record.eligible) or parse_int(record.submitted)
    return None if forecast and since and forecast - since > _LONGEST_FORECAST_S else forecast


def _reason(record: JobRecord) -> str | None:
    reason = None if record.reason in ("None", "") else record.reason
    # Slurm makes a requeued job wait two minutes, as if its owner had asked for a later start.
    if job_state(record) == "pending" and parse_int(record.restarts) and reason in (None, "BeginTime"):
        return f"requeued, {reason}" if reason else "requeued"
    return reason


def _cause(record: JobRecord) -> str:
    """Return why a job failed: Slurm's state if that says, and otherwise how its script ended."""
    status = parse_exit(record.exit)
    if record.state != "FAILED" or status in (None, "0"):
        return record.state
    return describe_exit(status)


def _has_node_failed(record: JobRecord) -> bool | None:
    """Return whether a job failed because of a node, or None if Slurm's record allows either."""
    if record.state in NODE_FAILURES:
        return True
    if record.state not in ("FAILED", "LAUNCH_FAILED"):
        return False
    # A job's only node was alive to report its exit, but one that is shutting down sends TERM.
    is_own_exit = node_count(record) == 1 and record.state == "FAILED"
    return False if is_own_exit and _cause(record) not in ("FAILED", "signal 15", "exit 143") else None


def job_event(record: JobRecord) -> Job:
    """Return the job with every field that squeue can give. One that it does not give is cleared."""
    state, started, has_ended = job_state(record), start_time(record), is_finished(record)
    allocated = parse_tres(record.resources)
    memory_bytes = parse_size(allocated.get("mem", ""))
    return Job(
        id=record.id,
        aliases=None if record.raw_id == record.id else (record.raw_id,),
        parent=_parent_id(record),
        name=record.name,
        user=record.user,
        queue=record.partition,
        state=state,
        detail=record.state,
        reason=_reason(record),
        nodes=None if state == "pending" else parse_node_list(record.nodes),
        cpus=parse_int(record.cpus),
        gpus=_gpus(record, allocated),
        # Where the site has not configured its memory, each node has 1 MiB, and that is no limit.
        memory_limit_bytes=memory_bytes if memory_bytes and memory_bytes > node_count(record) * MIB else None,
        time_limit_s=time_limit_s(record),
        submitted=parse_int(record.submitted),
        expected_start=_expected_start(record) if state == "pending" else None,
        started=started,
        ended=parse_int(record.ended) if has_ended else None,
        completing_since=parse_int(record.ended) if record.state in _COMPLETING else None,
        run_exchange=None if started is None else run_exchange_id(record),
        exit=parse_exit(record.exit) if has_ended and started is not None else None,
        log_files=tuple(log_paths(record)) or None,
        restarts=parse_int(record.restarts),
        cause=_cause(record) if state == "failed" else None,
        node_failed=_has_node_failed(record) if state == "failed" else None,
        account=None if record.account in UNSET else record.account,
        work_dir=None if record.work_dir in UNSET else record.work_dir,
        script=_script(record),
        exceeded=_EXCEEDED.get(record.state),
        used=None,
        wait=plain_wait(record) if state == "pending" else None,
        gpu_type=_gpu_type(record),
    )


def typed_id(record: JobRecord) -> str:
    """Return the id by which a user would name a record in a command. A range of tasks goes by its array's."""
    return record.array_id if record.is_range else record.id


def plain_wait(record: JobRecord) -> Wait:
    """Return what a pending job's own record says of its wait."""
    wait = meaning_of(record.reason, typed_id(record), record.partition)
    if _has_dependency_failed(record) and not wait.get("never_starts"):
        # The reason may be another, such as a hold.
        return wait | meaning_of("DependencyNeverSatisfied", typed_id(record), record.partition)
    if (_reason(record) or "").startswith("requeued"):
        return wait | {"explanation": "requeued; Slurm lets two minutes pass before the next run"}
    return wait


def _has_dependency_failed(record: JobRecord) -> bool:
    """Return whether a dependency has failed, with no alternative left. `?` joins alternatives."""
    return "(failed)" in record.dependency and all("(failed)" in each for each in record.dependency.split("?"))


def _script(record: JobRecord) -> str | None:
    """Return the path of a batch job's script, without the arguments that may follow it and may hold secrets."""
    if record.is_batch == "0" or not record.command.startswith("/"):
        return None
    folder = record.work_dir if record.command.startswith(record.work_dir) else ""
    return folder + record.command.removeprefix(folder).partition(" ")[0]


def _parent_id(record: JobRecord) -> str | None:
    if record.is_in_array:
        return record.array_id
    return record.het_id if record.is_heterogeneous else None


def node_count(record: JobRecord) -> int:
    """Return how many nodes a job has, or the least that it asks for."""
    return parse_int(record.node_count.partition("-")[0]) or 1


def _gpus(record: JobRecord, allocated: dict[str, str]) -> float | None:
    if "gres/gpu" in allocated:
        return parse_int(allocated["gres/gpu"])
    if record.held_gpus is not None:
        return record.held_gpus
    # A site may account for some types of GPU, and for no total.
    return max(gpu_count(record.resources) or 0, requested_gpus(record)) or None


def _gpu_type(record: JobRecord) -> str | None:
    """Return the type that a job was given, if Slurm says, and otherwise the one that it asks for."""
    lists = (record.resources, record.per_job, record.per_node, record.per_socket, record.per_task)
    return record.held_gpu_type or next(filter(None, (gpu_type(text) for text in lists if "gpu" in text)), None)


def requested_gpus(record: JobRecord) -> int:
    """Return the least number of whole GPUs that meets a job's request."""
    nodes = node_count(record)
    return max(
        gpu_count(record.per_job) or 0,
        (gpu_count(record.per_node) or 0) * nodes,
        (gpu_count(record.per_socket) or 0) * nodes * (parse_int(record.sockets_per_node) or 1),
        (gpu_count(record.per_task) or 0) * (parse_int(record.task_count) or nodes),
    )
