"""Builds the job event for a Job, or for any other owner of pods."""

from collections import Counter
from collections.abc import Collection

from jobtop.protocol.framing import RawEvent
from jobtop.sources.k8s.parsing.jobs import JobRecord
from jobtop.sources.k8s.parsing.pods import DELETED, Owner, PodRecord
from jobtop.sources.k8s.parsing.resources import sum_resources


def job_event(owner: Owner, job: JobRecord | None, pods: Collection[PodRecord]) -> RawEvent:
    """Describe an owner that has a Job, pods, or both."""
    live = [pod for pod in pods if not pod.is_finished]
    is_running = any(pod.phase != "Pending" for pod in live)
    problem = _describe_problems(live)
    fields = (
        _event_from_job(job, is_running, problem) if job else _event_from_pods(owner, pods, live, is_running, problem)
    )
    held = sum_resources(pod.requests for pod in live if pod.node)
    awaited = sum_resources(pod.requests for pod in live if not pod.node)
    # As in a batch queue, a job that has been given nothing yet shows what it asks for.
    shown = awaited if fields["state"] == "pending" and not any(pod.node for pod in live) else held
    return fields | {
        "name": owner.name,
        "queue": owner.namespace,
        "detail": f"Job.{owner.group}" if owner.kind == "Job" and not owner.is_batch_job else owner.kind,
        "nodes": sorted({pod.node for pod in live or pods if pod.node}) or None,
        "cpus": shown.cores or None,
        "gpus": shown.gpus or None,
        "cpus_pending": awaited.cores or None,
        "gpus_pending": awaited.gpus or None,
    }


def _describe_problems(live: list[PodRecord]) -> str | None:
    """Return what is wrong with the pods: the whole reason if they share one, and else each cause with its count."""
    reasons = [pod.reason for pod in live if pod.reason]
    if not reasons or len(live) == 1:
        return reasons[0] if reasons else None
    causes = Counter(sorted(reason.partition(":")[0] for reason in reasons))
    if len(causes) > 1:
        summary = ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())
    else:
        summary = reasons[0] if len(set(reasons)) == 1 else next(iter(causes))
    return f"{len(reasons):,} of {len(live):,} pods: {summary}"


def _event_from_job(job: JobRecord, is_running: bool, problem: str | None) -> RawEvent:
    has_run = is_running or job.has_ready_pods or job.succeeded or job.failed
    state = job.state or ("running" if has_run else "pending")
    return {
        "kind": "job",
        "parent": job.parent and f"{job.owner.namespace}/{job.parent}",
        "state": state,
        "reason": job.reason or (None if job.state else problem),
        "submitted": job.created,
        # Kubernetes counts a Job as started once it has made pods, though none may ever run.
        "started": None if state == "pending" else job.started,
        "ended": job.ended,
        "time_limit_s": job.time_limit_s,
        "work_total": job.completions,
        "work_done": job.succeeded,
        "work_error": job.failed,
    }


def _event_from_pods(
    owner: Owner, pods: Collection[PodRecord], live: list[PodRecord], is_running: bool, problem: str | None
) -> RawEvent:
    first = next(iter(pods))
    state, ended = "running" if is_running else "pending", None
    if not live and all(pod.state == DELETED for pod in pods):
        state, problem = "cancelled" if owner.kind == "Pod" else "unknown", "deleted"
        ended = max(filter(None, (pod.ended for pod in pods)), default=None)
    elif owner.kind == "Pod" and not live:
        state, problem, ended = "completed" if first.phase == "Succeeded" else "failed", first.reason, first.ended
    elif not live:
        failed = [pod for pod in pods if pod.phase == "Failed" and pod.state != DELETED]
        succeeded = [pod for pod in pods if pod.state == "Succeeded"]
        # After a success only the owner knows whether more pods are to come.
        state = "failed" if failed and not _was_retried(failed, succeeded) else "unknown"
        problem = f"no pod is left running: {len(succeeded):,} succeeded, {len(failed):,} failed"
        ended = max(filter(None, (pod.ended for pod in pods)), default=None)
    return {
        "kind": "service" if first.is_service else "job",
        "state": state,
        "reason": problem,
        "exit": first.exit if owner.kind == "Pod" else None,
        "submitted": min(filter(None, (pod.created for pod in pods)), default=None),
        "started": min(filter(None, (pod.started for pod in (live if first.is_service else pods))), default=None),
        "ended": ended,
    }


def _was_retried(failed: list[PodRecord], succeeded: list[PodRecord]) -> bool:
    """Return whether a pod that was made after the last failure has succeeded."""
    last_failure = max(pod.ended or 0 for pod in failed)
    return any((pod.created or 0) >= last_failure for pod in succeeded)
