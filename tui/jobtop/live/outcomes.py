"""What has become of a job that the user has named, for `jobtop wait`."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.model.failures import UNKNOWN_CAUSE, cause_of, has_failed
from jobtop.protocol.events import FINISHED_JOB_STATES, Job
from jobtop.text.plurals import pluralize

_WORST_FIRST = ("failed", "cancelled", "unknown", "completed")


class Outcome(NamedTuple):
    """What has become of all the jobs that one name means, such as an array's tasks."""

    kind: Literal["unfinished", "completed", "unsuccessful", "unknown", "missing"]
    text: str
    """What follows the name in a sentence. It holds the source's text, which is not yet safe."""


class JobStatus(NamedTuple):
    """One job's state, from its record or, once that is removed, from its last change."""

    id: str
    state: str | None
    cause: str | None = None
    task_count: int = 0

    @classmethod
    def of(cls, job: Job) -> "JobStatus":
        """Return the status of a job that is still listed."""
        return cls(job.id, job.state, cause_of(job) if has_failed(job) else None, int(job.work_total or 0))

    def describe_end(self) -> str:
        """Say how a finished job ended, in words that follow its name."""
        match self.state:
            case "completed":
                return "completed"
            case "failed":
                return "failed" if self.cause in (None, UNKNOWN_CAUSE) else f"failed: {self.cause}"
            case "cancelled":
                return "was cancelled"
        return "has ended, and its source does not say how"


class OutcomeFinder:
    """Finds the outcome of one name. It remembers the jobs that it has seen, since a source may remove them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._seen_ids: dict[str, set[str]] = {}

    def has_seen(self, cluster: Cluster) -> bool:
        """Return whether any of the name's jobs has been in a cluster."""
        return bool(self._seen_ids.get(cluster.name))

    def outcome_in(self, clusters: Iterable[Cluster]) -> Outcome:
        """Return how the name's jobs stand now."""
        jobs = [job for cluster in clusters for job in self._jobs_in(cluster)]
        if not jobs:
            return Outcome("missing", "is not known")
        # A job that is known only from its tasks or its processes has no state.
        jobs = [job for job in jobs if job.state is not None]
        unfinished = {job.state for job in jobs} - FINISHED_JOB_STATES
        if unfinished or not jobs:
            state = next((each for each in ("running", "paused", "pending") if each in unfinished), "running")
            return Outcome("unfinished", f"is still {state}")
        return self._outcome_of_ended(jobs)

    def _outcome_of_ended(self, jobs: Sequence[JobStatus]) -> Outcome:
        worst = min(jobs, key=lambda job: (_WORST_FIRST.index(job.state or ""), job.id != self.name, job.id))
        text = worst.describe_end()
        if len(jobs) > 1:
            tasks = [job for job in jobs if job.id != self.name]
            total = max([len(tasks), *(job.task_count for job in jobs if job.id == self.name)])
            text += f"; {sum(task.state == 'completed' for task in tasks):,} of {pluralize(total, 'task')} completed"
        if worst.state == "completed":
            return Outcome("completed", text)
        return Outcome("unknown" if worst.state == "unknown" else "unsuccessful", text)

    def _jobs_in(self, cluster: Cluster) -> list[JobStatus]:
        by_id, ids = cluster.jobs.by_id, cluster.jobs.ids_named(self.name)
        seen = self._seen_ids.setdefault(cluster.name, set())
        seen |= ids
        # One that is still listed under other names is an array, which stood in for a task until that started.
        removed = {job_id: JobStatus(job_id, "unknown") for job_id in seen - ids if job_id not in by_id}
        unlisted_ids = set(removed) if seen else {self.name}
        if unlisted_ids:
            for change in cluster.changes.after(0):
                if change.kind == "job" and change.id in unlisted_ids:
                    state = change.new_state if change.new_state in FINISHED_JOB_STATES else "unknown"
                    removed[change.id] = JobStatus(change.id, state, change.cause)
        return [*(JobStatus.of(by_id[job_id]) for job_id in ids), *removed.values()]
