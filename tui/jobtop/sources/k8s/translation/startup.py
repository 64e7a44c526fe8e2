"""Turns a pod's scheduling and start-up into the exchanges `schedule` and `start`."""

from collections.abc import Iterator

from jobtop.protocol.events import Exchange
from jobtop.sources.k8s.parsing.pods import PodRecord
from jobtop.sources.spans import SpanFields, SpanTracker


class StartupTranslator:
    """Opens and closes the `schedule` and `start` exchanges of the pods that it tracks."""

    def __init__(self) -> None:
        self._spans = SpanTracker()
        self._tracked: dict[str, SpanFields | None] = {}
        """By uid, the pods that have yet to start, and what was last reported for each."""

    def track(self, pod: PodRecord) -> None:
        """Report this pod's exchanges from now on, until it has started."""
        self._tracked.setdefault(pod.uid, None)

    def advance(self, pod: PodRecord, job_id: str, now: float) -> Iterator[Exchange]:
        """Yield what has opened, changed or closed, given the pod's latest record."""
        if pod.uid not in self._tracked:
            return
        created = pod.created or now
        if pod.node is None:
            yield from self._advance_stage(pod, "schedule", created, now, job_id)
            return
        scheduled = pod.scheduled or created
        if pod.scheduled or _span_id(pod, "schedule") in self._spans:
            about = _span_fields(pod, "schedule", job_id)
            yield from self._spans.close(_span_id(pod, "schedule"), created, scheduled, **about)
        yield from self._advance_stage(pod, "start", scheduled, now, job_id)

    def close_deleted(self, pod: PodRecord, deleted_at: float | None) -> Iterator[Exchange]:
        """Close a deleted pod's open exchanges: as errors at `deleted_at`, or as lost if that time is unknown."""
        self._tracked.pop(pod.uid, None)
        for name, began in (("schedule", pod.created), ("start", pod.scheduled or pod.created)):
            span_id = _span_id(pod, name)
            if deleted_at is None:
                yield from self._spans.lose(span_id)
            elif span_id in self._spans:
                yield from self._spans.close(span_id, began or deleted_at, deleted_at, "error", warning="pod deleted")

    def _advance_stage(self, pod: PodRecord, name: str, began: float, now: float, job_id: str) -> Iterator[Exchange]:
        span_id, about = _span_id(pod, name), _span_fields(pod, name, job_id)
        with_reason: SpanFields = {**about, "details": _details(pod), "warning": pod.reason if pod.is_blocked else None}
        if pod.phase == "Pending":
            if span_id not in self._spans:
                yield from self._spans.open(span_id, began, **with_reason)
            elif with_reason != self._tracked[pod.uid]:
                yield from self._spans.amend(span_id, **with_reason)
            self._tracked[pod.uid] = with_reason
            return
        del self._tracked[pod.uid]
        if pod.phase == "Failed" and pod.started is None:
            yield from self._spans.close(span_id, began, pod.ended or now, "error", **with_reason)
        elif pod.started is not None and not (pod.restarts and span_id not in self._spans):
            yield from self._spans.close(span_id, began, pod.started, **about)
        elif span_id in self._spans:
            # It has started, but has since crashed, or does not say when.
            yield from self._spans.close(span_id, began, now, **about)


def _details(pod: PodRecord) -> str | None:
    """Return why a pod waits, in Kubernetes' own words."""
    return f"{pod.state}: {pod.message}" if pod.message else pod.reason


def _span_id(pod: PodRecord, name: str) -> str:
    return f"{name}-{pod.uid}"


def _span_fields(pod: PodRecord, name: str, job_id: str) -> SpanFields:
    return SpanFields(name=name, job=job_id, process=pod.name, node=pod.node)
