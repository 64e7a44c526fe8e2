"""Finds the warnings that still apply to a pod, or to a controller that lacks pods.

The server keeps a warning for an hour, whatever happens next, so each is checked against the object's own state.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from jobtop.protocol.events import replace
from jobtop.sources.k8s.parsing.messages import gist, shorten
from jobtop.sources.k8s.parsing.pods import NOT_READY, ORDINARY_WAITS, PodRecord
from jobtop.sources.k8s.parsing.warnings import FAILED_CREATE, WarningRecord

_PREPARATION_FAILURES = (
    "FailedAttachVolume",
    "FailedCreatePodContainer",
    "FailedCreatePodSandBox",
    "FailedMapVolume",
    "FailedMount",
    "FailedPrepareDynamicResources",
    "NetworkNotReady",
)
_PULL_STATES = ("ErrImagePull", "ImagePullBackOff")
_MOUNT_TIMEOUT = "Unable to attach or mount volumes"
"""The kubelet's summary, which comes later than the warning that names the cause."""
_FATAL_PROBES = ("Liveness probe", "Startup probe")
_EXITS_WHEN_STOPPED = (0, 137, 143)
"""A clean stop, SIGKILL and SIGTERM."""


class CreationFailure(NamedTuple):
    """Why a controller cannot make its pods. Times are in epoch seconds."""

    reason: str
    message: str
    first: float
    last: float


class WarningIndex:
    """The warnings by the uid of their object, so that none is taken for a later object of the same name."""

    def __init__(self) -> None:
        self._by_object: dict[str, dict[str, WarningRecord]] = {}

    def put(self, old: WarningRecord | None, new: WarningRecord | None) -> None:
        """Apply a change to a warning. `old` is None for a new one, and `new` for a deleted one."""
        if old is not None:
            del self._by_object[old.about.uid][old.uid]
            if not self._by_object[old.about.uid]:
                del self._by_object[old.about.uid]
        if new is not None:
            self._by_object.setdefault(new.about.uid, {})[new.uid] = new

    def about(self, uid: str) -> Collection[WarningRecord]:
        """Return an object's warnings."""
        return self._by_object.get(uid, {}).values()


def may_be_explained(pod: PodRecord) -> bool:
    """Return whether a pod is in a state that a warning can be the reason for."""
    return pod.deleted is None and (pod.phase == "Pending" or pod.state == NOT_READY or _has_crashed(pod))


def explain_pod(pod: PodRecord, warnings: Collection[WarningRecord]) -> PodRecord:
    """Return a pod that `may_be_explained` with the reason that its warnings give, if its own status says less."""
    if not warnings:
        return pod
    if _has_crashed(pod):
        pod = _explain_crash(pod, warnings)
    if pod.state == NOT_READY:
        found = _latest(each for each in warnings if each.reason == "Unhealthy" and each.last >= (pod.started or 0))
        return replace(pod, reason=gist(found.message), message=found.message) if found else pod
    if pod.state in _PULL_STATES:
        # Before Kubernetes 1.32 a pod that backs off names only its image.
        image = (pod.message or "").removeprefix("Back-off pulling image ")
        found = _latest(each for each in warnings if each.message.startswith(f"Failed to pull image {image}:"))
        return replace(pod, reason=shorten(pod.state, found.message), message=found.message) if found else pod
    if pod.state not in ORDINARY_WAITS:
        return pod
    if pod.node is None:
        found = _latest(each for each in warnings if each.reason == "FailedScheduling")
    else:
        failures = [each for each in warnings if each.reason in _PREPARATION_FAILURES]
        current = [each for each in failures if each.last > (pod.prepared or 0)]
        found = _latest(each for each in current if not each.message.startswith(_MOUNT_TIMEOUT)) or _latest(current)
    if found is None:
        return pod
    return replace(pod, state=found.reason, reason=shorten(found.reason, found.message), message=found.message)


def find_creation_failure(warnings: Collection[WarningRecord], since: float) -> CreationFailure | None:
    """Return a controller's failure to make pods, if it has had one at or after `since`."""
    failures = [each for each in warnings if each.reason == FAILED_CREATE and each.last >= since]
    if (latest := _latest(failures)) is None:
        return None
    first = max(since, min(each.first for each in failures))
    return CreationFailure(gist(latest.message) or FAILED_CREATE, latest.message, first, latest.last)


def _has_crashed(pod: PodRecord) -> bool:
    return pod.crash is not None and pod.phase != "Succeeded"


def _explain_crash(pod: PodRecord, warnings: Collection[WarningRecord]) -> PodRecord:
    """Name a probe that was failing when a container ended, since the kubelet reports only the exit that it forced."""
    crash = pod.crash
    if crash is None or crash.exit_code not in _EXITS_WHEN_STOPPED or pod.cause != f"exit {crash.exit_code}":
        return pod
    probes = (each for each in warnings if each.message.startswith(_FATAL_PROBES))
    found = _latest(each for each in probes if each.first <= (crash.ended or 0) and each.last >= (crash.started or 0))
    if found is None:
        return pod
    cause = f"{pod.cause} after a failed {found.message.split()[0].lower()} probe"
    is_down = pod.is_restarting or pod.has_failed
    return replace(pod, cause=cause, reason=f"{pod.reason}; {gist(found.message)}" if is_down else pod.reason)


def _latest(warnings: Iterable[WarningRecord]) -> WarningRecord | None:
    return max(warnings, key=lambda each: (each.last, each.first), default=None)
