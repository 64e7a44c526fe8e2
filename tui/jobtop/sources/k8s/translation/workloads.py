"""Groups pods by their owner, and turns them into job and process events."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from jobtop.protocol.events import FINISHED_JOB_STATES, Event, Job, Process, replace
from jobtop.sources.k8s.parsing.jobs import JobRecord
from jobtop.sources.k8s.parsing.metrics import PodUsage, UsageByPod
from jobtop.sources.k8s.parsing.pods import DELETED, Owner, PodRecord
from jobtop.sources.k8s.translation.jobs import WorkloadSummary
from jobtop.sources.k8s.translation.labels import ReportedLabels
from jobtop.sources.k8s.translation.startup import StartupTranslator

MAX_DELETED_PODS = 100
"""Rows of deleted pods that a service keeps. Each rollout adds to them."""
MAX_ENDED_SERVICES = 1000
"""Services with no pod left that keep those rows if they return."""


class _Departure(NamedTuple):
    """A pod that has left its workload since the last report."""

    pod: PodRecord
    was_seen: bool
    is_deleted: bool
    """Otherwise it has another owner now."""


@dataclass(slots=True)
class _Workload:
    """One owner's Job and pods, and what of them has yet to be reported."""

    id: str = ""
    """Empty until it is first reported."""
    job: JobRecord | None = None
    is_job_deleted: bool = False
    pods: dict[str, PodRecord] = field(default_factory=dict)
    """By uid."""
    is_new: bool = True
    """Whether any earlier job with its id has yet to be removed."""
    retries: dict[str, int] = field(default_factory=dict)
    """By uid: how many pods had the same index before it, for those with any."""
    changed_pods: dict[str, None] = field(default_factory=dict)
    departures: list[_Departure] = field(default_factory=list)
    deleted_names: dict[str, None] = field(default_factory=dict)
    """A service's pods that are gone but still have rows, oldest first."""
    labels: ReportedLabels = field(default_factory=ReportedLabels)
    """By the uid of each pod, and by its `id` for the job."""

    @property
    def is_gone(self) -> bool:
        """Whether the cluster has nothing left of it."""
        return not self.pods and (self.job is None or self.is_job_deleted)


class WorkloadTranslator:
    """Keeps each owner's Job and pods, and which have changed since they were last reported."""

    def __init__(self) -> None:
        self._by_owner: dict[Owner, _Workload] = {}
        self._ids: set[str] = set()
        self._ended_services: dict[str, tuple[Owner, _Workload]] = {}
        """By id, oldest first."""
        self._usages: UsageByPod = {}
        self._startups = StartupTranslator()
        self._changed: dict[Owner, None] = {}
        self._has_reported = False

    def put_job(self, old: JobRecord | None, new: JobRecord | None, was_seen: bool) -> None:
        """Apply a change to a Job. `old` is None for a new one, and `new` for a deleted one.

        `was_seen` says whether a watch reported the change, or only a later list showed it.
        """
        if new is not None:
            workload = self._mark_changed(new.owner)
            if workload.job is not None and workload.job.uid != new.uid:
                workload.is_new = True
                workload.changed_pods = dict.fromkeys(workload.pods)
            workload.job, workload.is_job_deleted = new, False
        elif old is not None:
            workload = self._mark_changed(old.owner)
            workload.is_job_deleted = True
            if old.state not in FINISHED_JOB_STATES:
                workload.job = replace(old, state="cancelled" if was_seen else "unknown", reason="deleted")

    def put_pod(self, old: PodRecord | None, new: PodRecord | None, was_seen: bool) -> None:
        """Apply a change to a pod. The arguments are as for `put_job`."""
        if old is not None and (new is None or new.owner != old.owner):
            workload = self._mark_changed(old.owner)
            pod = workload.pods.pop(old.uid)
            workload.departures.append(_Departure(pod, was_seen, is_deleted=new is None))
        if new is not None:
            workload = self._mark_changed(new.owner)
            previous = workload.pods.get(new.uid)
            if previous and previous.state in ("Terminating", DELETED) and new.is_finished:
                # The kubelet calls such a pod Succeeded or Failed, by how it handled the signal to stop.
                new = replace(new, state=DELETED, reason=new.disruption)
            workload.pods[new.uid] = new
            workload.changed_pods[new.uid] = None
            # Start-ups that were over before jobtop connected would only flood the exchange log.
            if old is None and (self._has_reported or new.phase == "Pending"):
                self._startups.track(new)

    def put_usages(self, usages: UsageByPod) -> None:
        """Replace the measured usage, and mark the pods whose usage differs as changed."""
        old, self._usages = self._usages, usages
        if old != usages:
            for owner, workload in self._by_owner.items():
                for pod in workload.pods.values():
                    if old.get(key := (owner.namespace, pod.name)) != usages.get(key):
                        self._mark_changed(owner).changed_pods[pod.uid] = None

    def mark_all_changed(self) -> None:
        """Make the next `pop_events` report every workload and pod."""
        for owner, workload in self._by_owner.items():
            self._mark_changed(owner).changed_pods = dict.fromkeys(workload.pods)
            workload.labels.clear()

    def pop_events(self, now: float) -> Iterator[Event]:
        """Yield the events of each workload that has changed.

        Changes may be put in between two events. They wait for the next call, unless their workload's turn is still to
        come.
        """
        is_first, self._has_reported = not self._has_reported, True
        # Where a name is shared, a Job has the first claim to it.
        for owner in sorted(self._changed, key=lambda owner: not owner.is_batch_job):
            del self._changed[owner]
            yield from list(self._workload_events(owner, self._by_owner[owner], now, is_first))

    def _mark_changed(self, owner: Owner) -> _Workload:
        self._changed[owner] = None
        return self._by_owner.get(owner) or self._by_owner.setdefault(owner, _Workload())

    def _workload_events(self, owner: Owner, workload: _Workload, now: float, is_first: bool) -> Iterator[Event]:
        if not workload.id:
            self._assign_id(owner, workload)
        if workload.is_new and not is_first:
            workload.labels.clear()
            yield Job(id=workload.id, removed=True)
        job = _job_event(owner, workload)
        yield job

        for departure in workload.departures:
            yield from self._departure_events(workload, departure, now)
        if owner.is_batch_job:
            _count_retries(workload)
        for uid in workload.changed_pods:
            if pod := workload.pods.get(uid):
                workload.deleted_names.pop(pod.name, None)
                yield self._process_event(workload, pod)
                yield from self._startups.advance(pod, workload.id, now)
        for name in list(workload.deleted_names)[:-MAX_DELETED_PODS]:
            del workload.deleted_names[name]
            yield Process(job=workload.id, id=name, removed=True)
        workload.is_new, workload.changed_pods, workload.departures = False, {}, []

        if workload.is_gone:
            del self._by_owner[owner]
            self._ids.remove(workload.id)
            if job.kind == "service" and owner.kind != "Pod":
                self._ended_services[workload.id] = (owner, workload)
                if len(self._ended_services) > MAX_ENDED_SERVICES:
                    del self._ended_services[next(iter(self._ended_services))]

    def _assign_id(self, owner: Owner, workload: _Workload) -> None:
        """Give a workload the shortest id that is free. A service that returns gets its deleted pods back."""
        with_kind = f"{owner.full_name}:{owner.kind.lower()}"
        free = (each for each in (owner.full_name, with_kind) if each not in self._ids)
        workload.id = next(free, f"{with_kind}.{owner.group}")
        self._ids.add(workload.id)
        match self._ended_services.pop(workload.id, None):
            case (last_owner, last) if last_owner == owner:
                workload.is_new, workload.deleted_names = False, last.deleted_names

    def _departure_events(self, workload: _Workload, departure: _Departure, now: float) -> Iterator[Event]:
        pod, job = departure.pod, workload.job
        yield from self._startups.advance(pod, workload.id, now)
        # A watch that resumes after an outage reports a deletion long after it.
        deleted_at = min(now, pod.deleted or now)
        yield from self._startups.close_deleted(pod, deleted_at if departure.was_seen else None)
        if not departure.is_deleted or (job is not None and job.uid != pod.owner_uid):
            yield Process(job=workload.id, id=pod.name, removed=True)
        else:
            if pod.is_service:
                workload.deleted_names[pod.name] = None
            if pod.is_finished:
                yield self._process_event(workload, pod)
            else:
                yield _deleted_process_event(workload, departure, deleted_at)
        workload.retries.pop(pod.uid, None)
        workload.labels.pop(pod.uid, None)

    def _process_event(self, workload: _Workload, pod: PodRecord) -> Process:
        usage = PodUsage() if pod.is_finished else self._usages.get((pod.owner.namespace, pod.name), PodUsage())
        return Process(
            job=workload.id,
            id=pod.name,
            rank=pod.index,
            node=pod.node,
            state=pod.state,
            reason=pod.reason,
            exit=pod.exit,
            scheduler_state=pod.phase,
            init_started=_init_started(pod),
            run_started=pod.started,
            run_ended=pod.ended,
            work_retry=pod.restarts + workload.retries.get(pod.uid, 0),
            cpu_percent=usage.cpu_percent,
            rss_bytes=usage.memory_bytes,
            labels=workload.labels.for_event(pod.uid, pod.labels),
        )


def _job_event(owner: Owner, workload: _Workload) -> Job:
    departures, is_gone = workload.departures, workload.is_gone
    # A bare pod, or one that came and went between two reports, is described by how it left.
    pods = workload.pods.values() or [each.pod for each in departures if each.pod.is_finished or is_gone]
    summary = WorkloadSummary(owner, workload.job, pods)
    if is_gone and not summary.is_finished:
        is_cancelled = owner.kind == "Pod" and departures[-1].was_seen
        summary.mark_deleted("cancelled" if is_cancelled else "unknown")
    # Where it ran is worth keeping after its pods are gone.
    has_lost_pods = not workload.pods or (bool(departures) and not summary.is_service)
    event = summary.to_event(workload.id, keeps_nodes=summary.is_finished and not workload.is_new and has_lost_pods)
    return replace(event, labels=workload.labels.for_event(workload.id, summary.labels))


def _deleted_process_event(workload: _Workload, departure: _Departure, deleted_at: float) -> Process:
    """Return the last event of a pod that was deleted before it finished. One that was found gone has no durations."""
    pod, was_seen = departure.pod, departure.was_seen
    return Process(
        job=workload.id,
        id=pod.name,
        rank=pod.index,
        node=pod.node,
        state=DELETED,
        reason=pod.disruption if was_seen else "found gone; it may have ended earlier",
        exit=pod.exit,
        scheduler_state=None,
        init_started=_init_started(pod) if was_seen else None,
        run_started=pod.started if was_seen else None,
        run_ended=deleted_at,
        work_retry=pod.restarts + workload.retries.get(pod.uid, 0),
        cpu_percent=None,
        rss_bytes=None,
        labels=workload.labels.for_event(pod.uid, pod.labels),
    )


def _init_started(pod: PodRecord) -> float | None:
    # After a restart, the time from scheduling to the latest start is no start-up time.
    has_init = not pod.restarts and pod.node and (pod.started or pod.phase != "Running")
    return (pod.scheduled or pod.created) if has_init else None


def _count_retries(workload: _Workload) -> None:
    """Count the earlier attempts of each pod. An Indexed Job retries by making a new pod with the same index."""
    failed = {pod.index for pod in workload.pods.values() if pod.phase == "Failed" and pod.index is not None}
    attempts = [pod for pod in workload.pods.values() if pod.index in failed]
    earlier: Counter[int | None] = Counter()
    for pod in sorted(attempts, key=lambda pod: (pod.created or 0, pod.phase != "Failed")):
        if earlier[pod.index] > workload.retries.get(pod.uid, 0):
            workload.retries[pod.uid] = earlier[pod.index]
            workload.changed_pods[pod.uid] = None
        earlier[pod.index] += 1
