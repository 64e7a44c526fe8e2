"""The jobs that the user asked to be told about."""

from collections.abc import Iterator

from jobtop.live.freshness import Freshness
from jobtop.live.outcomes import JobStatus
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import FINISHED_JOB_STATES, Job

OUTCOME_WAIT_S = 10
"""How long the notice of a job that has vanished waits for its source to find out how it ended."""


class JobNotices:
    """Says when each chosen job starts, is requeued or ends. A job that has ended is no longer chosen."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._last_seen: dict[tuple[str, str], Job] = {}
        self._vanished_at: dict[tuple[str, str], float] = {}
        self._freshness = Freshness(["jobs"])

    def toggle(self, cluster: Cluster, job: Job) -> bool:
        """Choose a job, or take that back. Return whether it is chosen now."""
        if self._last_seen.pop((cluster.name, job.id), None) is not None:
            return False
        self._last_seen[cluster.name, job.id] = job
        # So that it knows what has been synced, should the link drop before the first check.
        self._freshness.is_fresh(cluster)
        return True

    def is_chosen(self, source: str, job_id: str) -> bool:
        """Return whether the user will be told of a job."""
        return (source, job_id) in self._last_seen

    @property
    def vanished_ids(self) -> list[str]:
        """The jobs whose outcome is awaited. A source looks for that only if they are watched."""
        return [job_id for _, job_id in self._vanished_at]

    def check(self, now: float) -> Iterator[str]:
        """Yield a sentence for each job that has something to tell. Its text is the source's, and not yet safe.

        `now` is on any one monotonic clock.
        """
        vanished_at, self._vanished_at = self._vanished_at, {}
        for (source, job_id), before in list(self._last_seen.items()):
            cluster = self._fleet.clusters[source]
            if not self._freshness.is_fresh(cluster):
                continue
            job = cluster.jobs.by_id.get(job_id)
            since = vanished_at.get((source, job_id), now)
            if job and job.state == "unknown" and now - since < OUTCOME_WAIT_S:
                self._vanished_at[source, job_id] = since
                continue
            if job is None or job.state in FINISHED_JOB_STATES:
                del self._last_seen[source, job_id]
            else:
                self._last_seen[source, job_id] = job
            if change := _describe_change(before, job):
                name = f" ({before.name})" if before.name and before.name not in job_id else ""
                yield f"Job {job_id}{name} {change}"


def _describe_change(before: Job, job: Job | None) -> str | None:
    if job is None:
        return "is no longer listed"
    if job.state in FINISHED_JOB_STATES:
        return JobStatus.of(job).describe_end()
    if job.state == "running" and before.state not in ("running", None):
        return "has started" if before.state == "pending" else "is running again"
    return "was requeued" if job.state == "pending" and before.state == "running" else None
