"""Follows a workload's failure to make pods, as under a quota, and turns it into the exchange `create`."""

from collections.abc import Collection, Iterator, Mapping

from jobtop.protocol.events import Exchange
from jobtop.sources.k8s.parsing.jobs import JobRecord
from jobtop.sources.k8s.parsing.pods import PodRecord
from jobtop.sources.k8s.translation.warnings import CreationFailure, WarningIndex, find_creation_failure

SLOW_AFTER_S = 3
"""A controller tries again at once, and so gets past a passing failure in less."""


class CreationTracker:
    """One workload's failure to make pods, if it has one, and what has been reported of it."""

    __slots__ = ("_open", "_past_until", "failure")

    def __init__(self) -> None:
        self.failure: CreationFailure | None = None
        self._open: Exchange | None = None
        self._past_until = 0.0
        """A warning from before this time is of a failure that is over."""

    def update(
        self, job: JobRecord | None, controllers: Collection[str], pods: Mapping[str, PodRecord], warnings: WarningIndex
    ) -> None:
        """Find the present failure. `controllers` are the uids of those, other than a Job, that lack pods."""
        failures = [self._failure_of(uid, 0, pods, warnings) for uid in controllers]
        if job and (failure := self._failure_of(job.uid, job.started or 0, pods, warnings)):
            if sum(not pod.is_finished for pod in pods.values()) < job.wanted_pods:
                failures.append(failure)
            else:
                self._past_until = failure.last + 1
        self.failure = max(filter(None, failures), key=lambda each: each.last, default=None)

    def _failure_of(
        self, uid: str, since: float, pods: Mapping[str, PodRecord], warnings: WarningIndex
    ) -> CreationFailure | None:
        if not (own := warnings.about(uid)):
            return None
        last_made = max((pod.created or 0 for pod in pods.values() if pod.owner_uid == uid), default=0)
        return find_creation_failure(own, max(since, last_made, self._past_until))

    def pop_events(self, job_id: str, now: float, *, has_ended: bool) -> Iterator[Exchange]:
        """Yield what has opened, changed or closed since the last call."""
        failure, opened = self.failure, self._open
        if failure is None:
            if opened is not None:
                self._open = None
                yield Exchange(id=opened.id, life="error" if has_ended else "end", ts=now)
        elif opened is None or opened.warning != failure.reason:
            self._open = Exchange(
                id=opened.id if opened else f"create-{job_id[-400:]}-{failure.first:.0f}",
                life="start",
                ts=opened.ts if opened else failure.first,
                amends=opened is not None or None,
                name="create",
                job=job_id,
                slow_after_s=SLOW_AFTER_S,
                warning=failure.reason,
                details=failure.message,
            )
            yield self._open
