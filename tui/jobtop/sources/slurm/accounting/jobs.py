"""Turns sacct's rows into jobs, and their steps and earlier runs into processes."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from jobtop.protocol.events import ABSENT, MAX_ID_CHARS, EarlierRun, Job, Phase, Process, replace
from jobtop.sampling.users import user_name
from jobtop.sources.slurm.accounting.records import AccountingRecord, has_ended, state_of
from jobtop.sources.slurm.accounting.submit_line import SubmitOptions, parse_submit_options
from jobtop.sources.slurm.accounting.usage import RecordedStep, recorded_step, resources_used
from jobtop.sources.slurm.field_parsers import describe_exit, parse_exit, parse_int, parse_tres
from jobtop.sources.slurm.gres import gpu_count
from jobtop.sources.slurm.job_ids import job_number
from jobtop.sources.slurm.jobs import NODE_FAILURES, is_finished, job_event
from jobtop.sources.slurm.records import SAMPLER_STEP_NAME, JobRecord, field_names

STEPS_LATE_S = 600
"""A step with no recorded end this long after its job's will never have one."""
_MAY_RUN_AGAIN = ("REQUEUED", "PREEMPTED", "RESIZING", *NODE_FAILURES)
_YEAR_MINUTES = "525600"
"""The limit that the backfill scheduler gives a job that has none."""
_MEMORY_KILL = "killed at its memory limit"


class RecordedJob(Struct, kw_only=True):
    """A job, an array's task or a range of unstarted tasks, as the database has it."""

    record: JobRecord
    """Its last run, as squeue would have listed it."""
    event: Job
    steps: list[RecordedStep]
    earlier_runs: list[RecordedStep]
    is_final: bool
    """Whether it and all its steps have ended, so that its figures will not change."""
    has_exact_logs: bool
    """Whether Slurm kept the patterns of its log files. Otherwise the record's are likely ones."""
    has_logs_resolved: bool = False

    def is_run_of(self, listed: JobRecord) -> bool:
        """Return whether this is the finished run that the controller still lists."""
        is_same = listed.started == self.record.started or not (listed.nodes or self.record.nodes)
        return is_same and is_finished(listed) and is_finished(self.record)

    def added_to(self, job: Job, listed: JobRecord) -> Job:
        """Return the controller's event for this run, with what only the database knows."""
        own, used = self.event, self.event.used
        if used and (ranks := parse_int(listed.task_count)):
            used = used | {"ranks": ranks}
        cause = own.cause if own.exceeded else job.cause
        reason = own.reason or job.reason
        return replace(job, used=used, exceeded=own.exceeded, cause=cause, reason=reason, earlier_runs=own.earlier_runs)

    def earlier_run_events(self) -> Iterator[Process]:
        """Yield a process for each run that ended in a requeue. None counts as a failure of the job."""
        for run in self.earlier_runs:
            yield replace(_process(self.record.id, run), failed=False, cause=None)

    def step_events(self) -> Iterator[Process | Phase]:
        """Yield a process and a phase for each step of the last run."""
        job = self.event
        for step in self.steps:
            process = _process(job.id, step)
            if step.key == "batch":
                # The job ends with its script, whose own row says CANCELLED for a crash, and FAILED for a timeout.
                failed = job.state == "failed"
                process = replace(process, state=job.state, exit=job.exit, failed=failed, cause=job.cause)
            yield process
            yield Phase(
                job=job.id,
                id=process.id,
                name=step.name,
                started=step.started,
                duration_s=step.elapsed_s,
                cpu_percent=process.cpu_percent,
                rss_bytes=step.memory_bytes,
            )


def recorded_jobs(rows: Iterable[AccountingRecord], now: float) -> Iterator[RecordedJob]:
    """Yield each job that has ended a run, from rows in which each run is followed by its steps."""
    runs_by_id: dict[str, list[list[AccountingRecord]]] = {}
    run: list[AccountingRecord] = []
    for row in rows:
        if "." in row.id:
            run.append(row)
        else:
            run = [row]
            runs_by_id.setdefault(row.id, []).append(run)
    for runs in runs_by_id.values():
        runs.sort(key=lambda run: parse_int(run[0].submitted) or 0)
        last, *steps = runs.pop()
        earlier: list[AccountingRecord] = []
        # Slurm uses its numbers again, so a run that ended for good was another job's.
        while runs and state_of(runs[-1][0]) in _MAY_RUN_AGAIN:
            earlier.insert(0, runs.pop()[0])
        if earlier or has_ended(last):
            yield _recorded_job(last, steps, earlier, now)


def _recorded_job(
    run: AccountingRecord, step_rows: list[AccountingRecord], earlier: list[AccountingRecord], now: float
) -> RecordedJob:
    # The components of a heterogeneous job share one line, of which only the first one's options are read.
    options = parse_submit_options(run.submit_line) if run.id.partition("+")[2] in ("", "0") else SubmitOptions()
    if any(row.name == SAMPLER_STEP_NAME for row in step_rows):
        run, step_rows = _without_samplers(run, step_rows)
    steps = [recorded_step(row) for row in step_rows if has_ended(row)] if has_ended(run) else []
    record = _as_job_record(run, steps, options, restarts=sum(state_of(each) != "RESIZING" for each in earlier))
    are_steps_overdue = now - (parse_int(run.ended) or now) > STEPS_LATE_S
    is_final = is_finished(record) and (len(steps) == len(step_rows) or are_steps_overdue)
    event = job_event(record)
    used = None
    if is_final and event.started is not None:
        used = resources_used(run, steps, _asked_ranks(options, event.cpus))
        if len(steps) < len(step_rows):
            used = {"elapsed_s": used["elapsed_s"]}
    # The database may lack these, and the controller may have given them before it forgot the job.
    event = replace(event, used=used, reason=_reason(run), gpus=event.gpus or ABSENT, log_files=ABSENT, script=ABSENT)
    earlier_runs = tuple(filter(None, map(_earlier_run, earlier))) or None
    event = replace(event, gpu_type=event.gpu_type or ABSENT, earlier_runs=earlier_runs)
    if cause := _memory_kill(event, steps):
        event = replace(event, exceeded="memory", cause=cause if event.state == "failed" else None)
    return RecordedJob(
        record=record,
        event=event,
        steps=steps,
        earlier_runs=[_as_step(each, number) for number, each in enumerate(earlier, 1)],
        is_final=is_final,
        has_exact_logs=bool(run.stdout),
    )


def _without_samplers(
    run: AccountingRecord, step_rows: list[AccountingRecord]
) -> tuple[AccountingRecord, list[AccountingRecord]]:
    """Leave out the steps of `--attach`. One that was killed may have set the run's worst exit."""
    own = [row for row in step_rows if row.name != SAMPLER_STEP_NAME]
    if all(row.exit != run.worst_step_exit for row in own):
        run = run._replace(worst_step_exit=next((row.exit for row in own if row.state == "FAILED"), "0:0"))
    return run, own


def _asked_ranks(options: SubmitOptions, cpus: float | None) -> int | None:
    per_task = parse_int(options.cpus_per_task)
    return parse_int(options.ntasks) or (int(cpus // per_task) if cpus and per_task else None)


def _as_job_record(
    run: AccountingRecord, steps: list[RecordedStep], options: SubmitOptions, restarts: int
) -> JobRecord:
    resources = run.allocated or run.requested
    amounts, number, minutes = parse_tres(resources), job_number(run.id), run.time_limit_minutes
    batch = next((step for step in steps if step.key == "batch"), None)
    return _BLANK_RECORD._replace(
        raw_id=run.raw_id,
        id=run.id,
        array_id=number if "_" in run.id else run.raw_id,
        tasks=run.id.partition("_")[2].strip("[]"),
        het_id=number if "+" in run.id else "N/A",
        sluid=run.sluid,
        user=run.user,
        partition=run.partition,
        account=run.account,
        state=state_of(run),
        exit=_exit(run, batch),
        restarts=str(restarts),
        submitted=run.submitted,
        started=run.started,
        ended=run.ended,
        time_limit=f"{minutes}:00" if minutes.isdigit() and minutes != _YEAR_MINUTES else "",
        node_count=amounts.get("node", ""),
        cpus=amounts.get("cpu", ""),
        nodes="" if run.nodes == "None assigned" else run.nodes,
        resources=resources,
        # `log_search` says which logs exist.
        is_batch="0",
        batch_host=batch.nodes if batch else "",
        work_dir=run.work_dir,
        stdout=run.stdout or options.output,
        stderr=run.stderr or options.error,
        name=run.name,
    )


_BLANK_RECORD = JobRecord._make([""] * len(field_names(JobRecord)) + list(JobRecord._field_defaults.values()))


def _exit(run: AccountingRecord, batch: RecordedStep | None) -> str:
    """Return how a run's script ended. For one that Slurm ended, the run's own row says 0, or a made-up signal."""
    if run.state in ("COMPLETED", "FAILED"):
        return run.exit
    was_signalled = batch is not None and batch.state == "CANCELLED" and batch.exit != "0:0"
    return batch.exit if batch and was_signalled else ""


def _reason(run: AccountingRecord) -> str | None:
    if (uid := parse_int(run.state.partition(" by ")[2])) is not None:
        return f"cancelled by {_user_name(uid)}"
    if run.state == "COMPLETED" and (status := parse_exit(run.worst_step_exit)) not in (None, "0"):
        return f"a step ended with {describe_exit(status)}"
    return None


@lru_cache(maxsize=256)
def _user_name(uid: int) -> str:
    return user_name(uid) or f"uid {uid}"


def _memory_kill(job: Job, steps: list[RecordedStep]) -> str | None:
    """Return the cause to give if a step was killed for its memory: by its cgroup, or by Slurm's own sampling."""
    if any(step.state == "OUT_OF_MEMORY" for step in steps):
        return job.cause if job.exceeded == "time" else "OUT_OF_MEMORY"
    if job.detail != "FAILED" or not job.memory_limit_bytes:
        return None
    killed = (step for step in steps if step.state == "CANCELLED" and step.exit == "0:9")
    per_node = job.memory_limit_bytes / len(job.nodes or [None])
    return _MEMORY_KILL if any((step.node_memory_bytes or 0) > per_node for step in killed) else None


def _earlier_run(run: AccountingRecord) -> EarlierRun | None:
    """Return what a requeued run held, and for how long. The time for which it was suspended is left out."""
    started, elapsed_s, amounts = parse_int(run.started), parse_int(run.elapsed_s), parse_tres(run.allocated)
    if not started or not elapsed_s:
        return None
    cpus, gpus = parse_int(amounts.get("cpu", "")), parse_int(amounts.get("gres/gpu", "")) or gpu_count(run.allocated)
    return EarlierRun(started=started, ended=started + elapsed_s, cpus=cpus or 0, gpus=gpus or 0)


def _as_step(run: AccountingRecord, number: int) -> RecordedStep:
    """Return an earlier run as one row among the job's steps. Its own steps have the same ids as the last run's."""
    unmeasured = run._replace(cpu_time="", exit="")
    return recorded_step(unmeasured)._replace(key=f"attempt{number}", name=f"attempt {number}")


def _process(job_id: str, step: RecordedStep) -> Process:
    status = None if step.state == "OUT_OF_MEMORY" else parse_exit(step.exit)
    # A step that is stopped gets TERM and then KILL. Any other signal is its own crash.
    has_crashed = step.state == "CANCELLED" and status not in (None, "0", "signal 15", "signal 9", "signal 2")
    has_failed = has_crashed or step.state not in ("COMPLETED", "CANCELLED")
    has_mean = step.cpu_s is not None and step.elapsed_s > 0
    return Process(
        job=job_id,
        id=f"{job_id}.{step.key}",
        name=step.name,
        role="step",
        node=step.nodes[:MAX_ID_CHARS] or None,
        state="failed" if has_crashed else step.state.lower(),
        reason=None,
        stale=None,
        exit=status,
        failed=has_failed,
        cause=step.state if has_failed and step.state not in ("FAILED", "CANCELLED") else None,
        run_started=step.started,
        run_ended=step.ended,
        cpu_percent=round(100 * (step.cpu_s or 0) / step.elapsed_s, 1) if has_mean else None,
        rss_bytes=None,
        rss_max_bytes=step.memory_bytes,
    )
