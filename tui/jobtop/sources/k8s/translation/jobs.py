"""Builds the job event for a Job, or for any other owner of pods."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from jobtop.protocol.events import ABSENT, FINISHED_JOB_STATES, Job, JobState
from jobtop.sources.k8s.parsing.common import LabelPairs
from jobtop.sources.k8s.parsing.controllers import ControllerRecord
from jobtop.sources.k8s.parsing.jobs import JobRecord
from jobtop.sources.k8s.parsing.pods import BACKING_OFF, DELETED, Owner, PodRecord
from jobtop.sources.k8s.parsing.resources import Resources, sum_resources


class _WorkloadStatus(NamedTuple):
    state: JobState
    reason: str | None
    ended: float | None


class WorkloadSummary:
    """What an owner's Job and pods amount to, as one of jobtop's jobs.

    It must have a Job, pods, or a controller that cannot make them. `blocked_by` says why no more can be made.
    """

    def __init__(
        self,
        owner: Owner,
        job: JobRecord | None,
        pods: Collection[PodRecord],
        controller: ControllerRecord | None,
        blocked_by: str | None,
    ) -> None:
        self._controller = controller
        self._owner = owner
        self._job = job
        self._pods = pods
        self._live = live = [pod for pod in pods if not pod.is_finished]
        if job:
            status = _status_from_job(job, live)
        elif blocked_by and not live:
            status = _WorkloadStatus("pending", reason=None, ended=None)
        else:
            status = _status_from_pods(owner, pods, live)
        self._status = status._replace(reason="; ".join(filter(None, (blocked_by, status.reason))) or None)
        self._held = sum_resources(pod.requests for pod in live if pod.node)
        self._awaited = sum_resources(pod.requests for pod in live if not pod.node)
        self.is_service = job is None and (not pods or next(iter(pods)).is_service)

    @property
    def is_finished(self) -> bool:
        """Whether the job has ended, with any outcome."""
        return self._status.state in FINISHED_JOB_STATES

    @property
    def labels(self) -> LabelPairs:
        """The Job's labels. Any other owner has those that its pods have in common."""
        if self._job:
            return self._job.labels
        if not (pods := self._live or self._pods):
            return self._controller.labels if self._controller else ()
        return tuple(sorted(set(next(iter(pods)).labels).intersection(*(pod.labels for pod in pods))))

    def mark_deleted(self, state: JobState) -> None:
        """End the job in `state`, because its last pods were deleted before they could finish."""
        self._status = _WorkloadStatus(state, "deleted", self._status.ended)
        self._held = self._awaited = Resources()

    def to_event(
        self, job_id: str, last_failed: PodRecord | None, watched_as: Iterable[str], *, keeps_nodes: bool
    ) -> Job:
        """Return the job's event. With `keeps_nodes`, its nodes and restarts stay as they were last reported.

        `last_failed` is the pod that failed last, which may be gone. `watched_as` are further aliases.
        """
        owner, job, status, live = self._owner, self._job, self._status, self._live
        # As in a batch queue, a job that has been given nothing yet shows what it asks for.
        is_queued = status.state == "pending" and not any(pod.node for pod in live)
        shown = self._awaited if is_queued else self._held
        limits = [pod.memory_limit_bytes for pod in live if pod.node or is_queued]
        nodes = tuple(sorted({pod.node for pod in live or self._pods if pod.node}))
        submitted, started = self._submitted_and_started()
        pod_exit = next(iter(self._pods)).exit if owner.kind == "Pod" else None
        cause = self._cause(last_failed.cause if last_failed else None)
        return Job(
            id=job_id,
            aliases=self._aliases(job_id, watched_as),
            name=owner.name,
            queue=owner.namespace,
            kind="service" if self.is_service else "job",
            detail=f"Job.{owner.group}" if owner.kind == "Job" and not owner.is_batch_job else owner.kind,
            state=status.state,
            reason=status.reason,
            exit=ABSENT if job else pod_exit,
            submitted=submitted,
            started=started,
            ended=status.ended,
            nodes=ABSENT if keeps_nodes else nodes or None,
            cpus=shown.cores or None,
            gpus=shown.gpus or None,
            memory_request_bytes=shown.memory_bytes or None,
            memory_limit_bytes=sum(filter(None, limits)) if limits and all(limits) else None,
            restarts=ABSENT if keeps_nodes else sum(pod.restarts for pod in self._pods),
            cause=cause,
            exceeded=self._exceeded(cause, last_failed),
            last_error=self._last_error(last_failed),
            node_failed=(owner.kind == "Pod" and any(pod.has_node_failed for pod in self._pods)) or None,
            cpus_pending=self._awaited.cores or None,
            gpus_pending=self._awaited.gpus or None,
            gpu_type=",".join(sorted({pod.gpu_type for pod in live if pod.gpu_type})) or None,
            parent=(job.parent and f"{owner.namespace}/{job.parent}") if job else ABSENT,
            time_limit_s=job.time_limit_s if job else ABSENT,
            work_total=job.completions if job else ABSENT,
            work_done=job.succeeded if job else ABSENT,
            work_error=job.failed if job else ABSENT,
        )

    def _cause(self, last_cause: str | None) -> str | None:
        if self._status.state != "failed":
            return None
        own = self._job.failure if self._job else None
        # A Job's other reasons, such as BackoffLimitExceeded, only say that too many of its pods failed.
        return own if own == "DeadlineExceeded" else last_cause or own or "failed"

    def _exceeded(self, cause: str | None, last_failed: PodRecord | None) -> Literal["time", "memory"] | None:
        """Return the limit at which the job was killed. Of several containers, none has the pod's limit as its own."""
        if cause == "DeadlineExceeded":
            return "time"
        if cause != "OOMKilled" or self._live or last_failed is None or last_failed.crash is None:
            return None
        return "memory" if last_failed.memory_limit_bytes and last_failed.crash.is_only_container else None

    def _last_error(self, last_failed: PodRecord | None) -> str | None:
        """Return the last crash's termination message, until the job completes or has no pod that has crashed."""
        if last_failed is None or last_failed.crash is None or self._status.state == "completed":
            return None
        is_current = self._status.state == "failed" or any(pod.crash for pod in self._pods)
        return last_failed.crash.message if is_current else None

    def _submitted_and_started(self) -> tuple[float | None, float | None]:
        if self._job:
            # Kubernetes counts a Job as started once it has made pods, though none may ever run.
            return self._job.created, None if self._status.state == "pending" else self._job.started
        if self._controller and not self._pods:
            return self._controller.created, None
        current = self._live if self.is_service else self._pods
        submitted = min((pod.created for pod in self._pods if pod.created), default=None)
        return submitted, min((pod.first_started for pod in current if pod.first_started), default=None)

    def _aliases(self, job_id: str, watched_as: Iterable[str]) -> tuple[str, ...]:
        aliases = [self._owner.name]
        if job_id != self._owner.full_name:
            aliases.append(self._owner.full_name)
        if self._job and self._job.parent:
            aliases.append(self._job.parent)
        return (*aliases, *(name for name in watched_as if name != job_id and name not in aliases))


def _status_from_job(job: JobRecord, live: list[PodRecord]) -> _WorkloadStatus:
    if job.state:
        return _WorkloadStatus(job.state, job.reason or None, job.ended)
    has_run = job.has_ready_pods or job.succeeded or job.failed or _is_any_running(live)
    return _WorkloadStatus("running" if has_run else "pending", job.reason or _describe_problems(live), job.ended)


def _status_from_pods(owner: Owner, pods: Collection[PodRecord], live: list[PodRecord]) -> _WorkloadStatus:
    """Infer the status of an owner whose own object jobtop does not read."""
    if live:
        return _WorkloadStatus("running" if _is_any_running(live) else "pending", _describe_problems(live), ended=None)
    ended = max((pod.ended for pod in pods if pod.ended), default=None)
    if all(pod.state == DELETED and not pod.has_failed for pod in pods):
        return _WorkloadStatus("cancelled" if owner.kind == "Pod" else "unknown", "deleted", ended)
    if owner.kind == "Pod":
        pod = next(iter(pods))
        return _WorkloadStatus("failed" if pod.has_failed else "completed", pod.reason, pod.ended)
    failed = [pod for pod in pods if pod.has_failed]
    succeeded = [pod for pod in pods if pod.state == "Succeeded"]
    # After a success only the owner knows whether more pods are to come.
    state: JobState = "failed" if failed and not _was_retried(failed, succeeded) else "unknown"
    return _WorkloadStatus(
        state, f"no pod is left running: {len(succeeded):,} succeeded, {len(failed):,} failed", ended
    )


def _is_any_running(live: list[PodRecord]) -> bool:
    return any(pod.phase != "Pending" for pod in live)


def _describe_problems(live: list[PodRecord]) -> str | None:
    """Return what is wrong with the pods: the whole reason if they share one, and else each cause with its count."""
    reasons = [_without_restart_cause(pod, pod.reason) for pod in live if pod.reason]
    if not reasons or len(live) == 1:
        return reasons[0] if reasons else None
    causes = Counter(sorted(reason.partition(":")[0] for reason in reasons))
    if len(causes) > 1:
        summary = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
    else:
        summary = reasons[0] if len(set(reasons)) == 1 else next(iter(causes))
    return f"{len(reasons):,} of {len(live):,} pods: {summary}"


def _without_restart_cause(pod: PodRecord, reason: str) -> str:
    """Leave out the cause of a crash loop, which a job's note and its finding take from the pod itself."""
    return reason.replace(f": {pod.crash.cause}", "", 1) if pod.crash and pod.state == BACKING_OFF else reason


def _was_retried(failed: list[PodRecord], succeeded: list[PodRecord]) -> bool:
    """Return whether a pod that was made after the last failure has succeeded."""
    last_failure = max(pod.ended or 0 for pod in failed)
    return any((pod.created or 0) >= last_failure for pod in succeeded)
