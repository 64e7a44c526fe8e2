"""A job's failed tasks or processes, counted by cause."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.model.failures import UNKNOWN_CAUSE, cause_of, has_failed
from jobtop.protocol.events import Job, Process

MOST_CAUSES_NAMED = 3


class Failures(Struct, frozen=True):
    """What has failed in one job: some of its tasks, some of its processes, some of its work, or the job as a whole."""

    causes: Counter[str]
    total: int | None
    """How many tasks, processes or work items there are, failed or not."""
    records: Sequence[Job | Process]
    """The tasks or processes that failed, or else the job."""


def failures_of(cluster: Cluster, job: Job) -> Failures | None:
    """Return the most detailed account of a job's failures, or None if it has none."""
    jobs = cluster.jobs
    if tasks := jobs.tasks_of(job.id):
        failures = _among(tasks, max(len(tasks), int(job.work_total or 0)))
        if failures is not None:
            return failures
    processes = jobs.processes.of(job.id)
    failures = _among([each for each in processes if _is_counted(each)]) if processes else None
    # Where the errors are the processes' own failures, as with a Job's pods, each of those has a cause of its own.
    if job.cause and job.work_error and not (failures and job.cause in failures.causes):
        return Failures(Counter({job.cause: int(job.work_error)}), int(job.work_total or 0) or None, [job])
    if failures is not None:
        return failures
    if has_failed(job):
        return Failures(Counter([cause_of(job)]), 1, [job])
    # Steps come last, since the scheduler's verdict on the job says more than their exit codes do.
    return _among(processes) if processes else None


def failure_summary(cluster: Cluster, job: Job) -> str | None:
    """Return a job's failures in the fewest words, such as `9 exit 1, 2 TIMEOUT`, or None if it has none."""
    failures = failures_of(cluster, job)
    if failures is None:
        return None
    if failures.total == 1:
        [cause] = failures.causes
        return None if cause == UNKNOWN_CAUSE else cause
    return count_causes(failures.causes)


def count_causes(causes: Counter[str]) -> str:
    """Return the commonest causes with their counts, and a count of the rest."""
    named = commonest(causes)
    rest = causes.total() - sum(count for _, count in named)
    return ", ".join([f"{count:,} {cause}" for cause, count in named] + ([f"{rest:,} other"] if rest else []))


def commonest(causes: Counter[str]) -> list[tuple[str, int]]:
    """Return the causes worth naming, the commonest first and otherwise by name."""
    return sorted(causes.items(), key=lambda item: (-item[1], item[0]))[:MOST_CAUSES_NAMED]


def _is_counted(process: Process) -> bool:
    """Leave out steps, and a process of which it is known only that it exited, as with a command's children."""
    is_outcome_unknown = process.state == "exited" and process.exit is None and process.failed is None
    return process.role != "step" and not is_outcome_unknown


def _among(records: Collection[Job | Process], total: int | None = None) -> Failures | None:
    failed = list(filter(has_failed, records))
    return Failures(Counter(map(cause_of, failed)), total or len(records), failed) if failed else None
