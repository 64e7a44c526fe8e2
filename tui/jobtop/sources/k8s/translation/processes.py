"""Builds the process event for a pod."""

from jobtop.protocol.events import Labels, Process, replace
from jobtop.sources.k8s.parsing.metrics import PodUsage
from jobtop.sources.k8s.parsing.pods import DELETED, PodRecord

_UNSEEN_ENDS = ("Unknown", "ContainerStatusUnknown")
"""How the kubelet says that it found a container gone, as after a reboot."""


def process_event(job_id: str, pod: PodRecord, usage: PodUsage, earlier_attempts: int, labels: Labels) -> Process:
    """Return a pod's event. `earlier_attempts` counts the pods that had its index before it."""
    return Process(
        job=job_id,
        id=pod.name,
        rank=pod.index,
        node=pod.node,
        state=pod.state,
        reason=pod.reason,
        exit=pod.exit,
        failed=pod.has_failed,
        cause=pod.cause if pod.has_failed or pod.restarts or pod.is_restarting else None,
        node_failed=_has_node_failed(pod),
        scheduler_state=pod.phase,
        init_started=_init_started(pod),
        run_started=pod.started,
        run_ended=pod.ended,
        restarts=pod.restarts,
        restarted=pod.restarted,
        restarting=pod.is_restarting or None,
        work_retry=pod.restarts + earlier_attempts,
        cpus=pod.requests.cores or None,
        cpus_limit=pod.cpus_limit,
        memory_request_bytes=pod.requests.memory_bytes or None,
        memory_limit_bytes=pod.memory_limit_bytes,
        cpu_percent=usage.cpu_percent,
        rss_bytes=usage.memory_bytes,
        log_files=tuple(log.name for log in pod.logs) or None,
        labels=labels,
    )


def end_by_deletion(event: Process, deleted_at: float, *, was_seen: bool) -> Process:
    """Return the last event of a pod that was deleted before it finished. One that was found gone has no durations."""
    event = replace(event, scheduler_state=None, run_ended=deleted_at, cpu_percent=None, rss_bytes=None)
    if was_seen:
        return event
    return replace(event, reason="found gone; it may have ended earlier", init_started=None, run_started=None)


def _has_node_failed(pod: PodRecord) -> bool | None:
    """Return whether the pod ended because of its node, or None if it does not say."""
    if pod.has_node_failed:
        return True
    has_own_end = pod.is_finished and pod.state != DELETED and pod.state not in _UNSEEN_ENDS
    return False if has_own_end else None


def _init_started(pod: PodRecord) -> float | None:
    # After a restart, the time from scheduling to the latest start is no start-up time.
    has_init = not pod.restarts and pod.node and (pod.started or pod.phase != "Running")
    return (pod.scheduled or pod.created) if has_init else None
