"""Tells a pod that was stopped from one that failed. The kubelet calls both Failed, by their exit codes."""

from jobtop.protocol.events import replace
from jobtop.sources.k8s.parsing.pods import DELETED, TERMINATING, PodRecord

_PREEMPTION = "PreemptionByScheduler"


def reconcile_deletion(previous: PodRecord | None, pod: PodRecord) -> PodRecord:
    """Return a pod's new record, corrected by what was known of it before its deletion began."""
    if pod.deleted is None:
        return pod
    if previous and (previous.has_failed or previous.has_node_failed):
        has_node_failed = previous.has_node_failed or (pod.has_node_failed and not previous.has_failed)
        pod = replace(pod, cause=previous.cause, has_node_failed=has_node_failed)
    had_failed = previous is not None and previous.has_failed
    if not pod.is_finished:
        return replace(pod, has_failed=had_failed, reason=pod.disruption or (pod.reason if had_failed else None))
    if not _was_stopped(previous, pod):
        return pod
    # How it took the signal to stop is no cause.
    cause = previous.cause if previous and not pod.has_node_failed else pod.cause
    return as_deleted(replace(pod, has_failed=had_failed, cause=cause))


def as_deleted(pod: PodRecord) -> PodRecord:
    """Return a pod as deleted before its end. That is a failure only if nobody wanted it to stop."""
    if (pod.disruption or "").startswith(_PREEMPTION) and pod.started and not (pod.is_service or pod.has_failed):
        pod = replace(pod, has_failed=True, cause="Preempted")
    return replace(pod, state=DELETED, reason=pod.disruption, has_failed=pod.has_failed or pod.has_node_failed)


def _was_stopped(previous: PodRecord | None, pod: PodRecord) -> bool:
    """Return whether a finished pod that is being deleted was still running when that began."""
    if previous is not None and (previous.is_finished or previous.state == TERMINATING):
        return previous.state in (TERMINATING, DELETED)
    return (pod.ended or 0) >= (pod.deleted or 0) - pod.grace_s
