"""Groups pods by their owner, and turns them into job and process events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jobtop.bounded_dict import put_bounded
from jobtop.protocol.events import FINISHED_JOB_STATES, Event, Job, JobState, Process, replace
from jobtop.sources.k8s.parsing.controllers import ControllerRecord
from jobtop.sources.k8s.parsing.jobs import JobRecord
from jobtop.sources.k8s.parsing.metrics import PodUsage, UsageByPod
from jobtop.sources.k8s.parsing.pods import Owner, PodRecord
from jobtop.sources.k8s.parsing.resources import Resources
from jobtop.sources.k8s.parsing.warnings import WarningRecord
from jobtop.sources.k8s.translation.creation import CreationTracker
from jobtop.sources.k8s.translation.deletion import as_deleted, reconcile_deletion
from jobtop.sources.k8s.translation.jobs import WorkloadSummary
from jobtop.sources.k8s.translation.labels import ReportedLabels
from jobtop.sources.k8s.translation.node_fit import oversize_wait
from jobtop.sources.k8s.translation.processes import end_by_deletion, process_event
from jobtop.sources.k8s.translation.startup import StartupTranslator
from jobtop.sources.k8s.translation.warnings import WarningIndex, explain_pod, may_be_explained
from jobtop.sources.k8s.translation.watched_names import WatchedNames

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
    controllers: dict[str, ControllerRecord] = field(default_factory=dict)
    """By uid: those that have failed to make a pod, and still lack one."""
    creation: CreationTracker = field(default_factory=CreationTracker)
    last_failed: PodRecord | None = None
    """The pod that failed last, as it was then. A Job that gives up deletes those that were restarting."""
    last_failed_at: float = 0
    watched_as: tuple[str, ...] = ()
    """The watched names that stand for it. A pod's name goes on doing so after the pod has gone."""

    def put_pod(self, pod: PodRecord) -> None:
        """Add or update a pod."""
        self.pods[pod.uid], self.changed_pods[pod.uid] = pod, None
        if pod.has_failed or pod.is_restarting:
            failed_at = pod.ended or (pod.crash.ended if pod.crash else None) or 0
            if failed_at >= self.last_failed_at:
                self.last_failed, self.last_failed_at = pod, failed_at

    @property
    def is_gone(self) -> bool:
        """Whether the cluster has nothing left of it."""
        return not (self.pods or self.creation.failure) and (self.job is None or self.is_job_deleted)


class WorkloadTranslator:
    """Keeps each owner's Job and pods, and which have changed since they were last reported."""

    def __init__(self) -> None:
        self._by_owner: dict[Owner, _Workload] = {}
        self._by_id: dict[str, _Workload] = {}
        self._ended_services: dict[str, tuple[Owner, _Workload]] = {}
        """By id, oldest first."""
        self._usages: UsageByPod = {}
        self._warnings = WarningIndex()
        self._unexplained: dict[str, PodRecord] = {}
        """By uid: the pods that a warning could explain, as their own status has them."""
        self._controller_owners: dict[str, Owner] = {}
        """By the uid of each controller that a workload holds."""
        self._startups = StartupTranslator()
        self._changed: dict[Owner, None] = {}
        self._has_reported = False
        self._watched = WatchedNames()
        self._found_names: set[str] = set()
        """The watched names that have stood for some workload."""
        self._most_allocatable: Resources | None = None

    @property
    def unknown_names(self) -> list[str]:
        """The watched names that stand for no workload. There are none before the first report."""
        return [name for name in self._watched.names if name not in self._found_names and self._has_reported]

    def put_watched(self, names: Sequence[str]) -> None:
        """Replace the watched names. A job's id, which is what a dashboard watches, needs no search."""
        names = tuple(name for name in names if name not in self._by_id or name in self._watched.names)
        if names != self._watched.names:
            self._watched = WatchedNames(names)
            self._found_names.intersection_update(names)
            for owner, workload in self._by_owner.items():
                if self._match_watched(owner, workload):
                    self._mark_changed(owner)

    def _match_watched(self, owner: Owner, workload: _Workload) -> bool:
        """Bring a workload's `watched_as` up to date, and return whether it has changed."""
        old, parent = workload.watched_as, workload.job.parent if workload.job else None
        names = {*old, workload.id, *self._watched.matching(owner, parent, workload.pods.values())}
        workload.watched_as = tuple(name for name in self._watched.names if name in names)
        self._found_names.update(workload.watched_as)
        return workload.watched_as != old

    def put_most_allocatable(self, most: Resources | None) -> None:
        """Replace the most of each resource that any one node has. None is unknown."""
        if most != self._most_allocatable:
            self._most_allocatable = most
            for pod in self._unexplained.values():
                if pod.node is None:
                    self._mark_changed(pod.owner)

    def put_job(self, old: JobRecord | None, new: JobRecord | None, was_seen: bool) -> None:
        """Apply a change to a Job. `old` is None for a new one, and `new` for a deleted one.

        `was_seen` says whether a watch reported the change, or only a later list showed it.
        """
        if new is not None:
            workload = self._mark_changed(new.owner)
            if workload.job is not None and workload.job.uid != new.uid:
                workload.is_new, workload.last_failed, workload.last_failed_at = True, None, 0
                workload.changed_pods = dict.fromkeys(workload.pods)
            workload.job, workload.is_job_deleted = new, False
        elif old is not None:
            workload = self._mark_changed(old.owner)
            workload.is_job_deleted = True
            if old.state not in FINISHED_JOB_STATES:
                state: JobState = "cancelled" if was_seen else "unknown"
                workload.job = replace(old, state=state, reason="deleted", wanted_pods=0)

    def put_pod(self, old: PodRecord | None, new: PodRecord | None, was_seen: bool) -> None:
        """Apply a change to a pod. The arguments are as for `put_job`."""
        if old is not None and (new is None or new.owner != old.owner):
            workload = self._mark_changed(old.owner)
            pod = workload.pods.pop(old.uid)
            self._unexplained.pop(old.uid, None)
            workload.departures.append(_Departure(pod, was_seen, is_deleted=new is None))
        if new is not None:
            workload = self._mark_changed(new.owner)
            previous = workload.pods.get(new.uid)
            if previous and previous.first_started and new.crash:
                new = replace(new, first_started=previous.first_started)
            new = reconcile_deletion(previous, new)
            if may_be_explained(new):
                self._unexplained[new.uid] = new
                new = explain_pod(new, self._warnings.about(new.uid))
            else:
                self._unexplained.pop(new.uid, None)
            workload.put_pod(new)
            # Start-ups that were over before jobtop connected would only flood the exchange log.
            if old is None and (self._has_reported or new.phase == "Pending"):
                self._startups.track(new)

    def put_warning(self, old: WarningRecord | None, new: WarningRecord | None) -> None:
        """Apply a change to a warning, and mark what it is about as changed."""
        self._warnings.put(old, new)
        for about in {each.about for each in (old, new) if each}:
            if pod := self._unexplained.get(about.uid):
                explained = explain_pod(pod, self._warnings.about(pod.uid))
                if explained != self._by_owner[pod.owner].pods[pod.uid]:
                    self._mark_changed(pod.owner).put_pod(explained)
            elif about.uid in self._controller_owners:
                self._mark_changed(self._controller_owners[about.uid])
            elif (job := Owner(about.namespace, about.name, about.kind, "batch")) in self._by_owner:
                self._mark_changed(job)

    def put_controller(self, uid: str, controller: ControllerRecord | None) -> bool:
        """Apply the present state of a controller that has failed to make a pod. Return whether it still lacks one."""
        if owner := self._controller_owners.pop(uid, None):
            del self._mark_changed(owner).controllers[uid]
        if controller is None or not controller.lacks_pods or not self.has_warnings(uid):
            return False
        self._controller_owners[uid] = controller.owner
        self._mark_changed(controller.owner).controllers[uid] = controller
        return True

    def has_warnings(self, uid: str) -> bool:
        """Return whether there is a warning about an object."""
        return bool(self._warnings.about(uid))

    def find_pod(self, job_id: str, name: str) -> PodRecord | None:
        """Return the pod that is reported as a process of a job, if it is still there."""
        workload = self._by_id.get(job_id)
        return next((pod for pod in workload.pods.values() if pod.name == name), None) if workload else None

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
        workload.creation.update(workload.job, workload.controllers, workload.pods, self._warnings)
        if not (workload.id or workload.job or workload.pods or workload.departures or workload.creation.failure):
            self._forget(owner, workload)
            return
        if not workload.id:
            self._assign_id(owner, workload)
        if workload.is_new and not is_first:
            workload.labels.clear()
            yield Job(id=workload.id, removed=True)
        if self._watched.names:
            self._match_watched(owner, workload)
        job = _job_event(owner, workload, self._most_allocatable)
        yield job
        yield from workload.creation.pop_events(workload.id, now, has_ended=job.state in FINISHED_JOB_STATES)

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
            self._forget(owner, workload)
            if job.kind == "service" and owner.kind != "Pod":
                put_bounded(self._ended_services, workload.id, (owner, workload), MAX_ENDED_SERVICES)

    def _forget(self, owner: Owner, workload: _Workload) -> None:
        del self._by_owner[owner]
        self._by_id.pop(workload.id, None)
        for uid in workload.controllers:
            del self._controller_owners[uid]

    def _assign_id(self, owner: Owner, workload: _Workload) -> None:
        """Give a workload the shortest id that is free. A service that returns gets its deleted pods back."""
        with_kind = f"{owner.full_name}:{owner.kind.lower()}"
        free = (each for each in (owner.full_name, with_kind) if each not in self._by_id)
        workload.id = next(free, f"{with_kind}.{owner.group}")
        self._by_id[workload.id] = workload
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
            # Its logs have gone with it.
            pod = replace(pod, logs=(), deleted=deleted_at)
            if pod.is_finished:
                yield self._process_event(workload, pod)
            else:
                event = self._process_event(workload, as_deleted(pod))
                yield end_by_deletion(event, deleted_at, was_seen=departure.was_seen)
        workload.retries.pop(pod.uid, None)
        workload.labels.pop(pod.uid, None)

    def _process_event(self, workload: _Workload, pod: PodRecord) -> Process:
        usage = PodUsage() if pod.is_finished else self._usages.get((pod.owner.namespace, pod.name), PodUsage())
        earlier_attempts, labels = workload.retries.get(pod.uid, 0), workload.labels.for_event(pod.uid, pod.labels)
        return process_event(workload.id, pod, usage, earlier_attempts, labels)


def _job_event(owner: Owner, workload: _Workload, most_allocatable: Resources | None) -> Job:
    departures, is_gone, failure = workload.departures, workload.is_gone, workload.creation.failure
    # A bare pod, or one that came and went between two reports, is described by how it left.
    pods = workload.pods.values() or [each.pod for each in departures if each.pod.is_finished or is_gone]
    if not (pods or workload.job or failure):
        return Job(id=workload.id, state="unknown", reason="deleted or scaled down", wait=None)
    controller = next(iter(workload.controllers.values()), None)
    summary = WorkloadSummary(owner, workload.job, pods, controller, failure.reason if failure else None)
    if is_gone and not summary.is_finished:
        is_cancelled = owner.kind == "Pod" and departures[-1].was_seen
        summary.mark_deleted("cancelled" if is_cancelled else "unknown")
    # Where it ran is worth keeping after its pods are gone.
    has_lost_pods = not workload.pods or (bool(departures) and not summary.is_service)
    keeps_nodes = summary.is_finished and not workload.is_new and has_lost_pods
    event = summary.to_event(workload.id, workload.last_failed, workload.watched_as, keeps_nodes=keeps_nodes)
    wait = None if summary.is_finished else oversize_wait(workload.pods.values(), most_allocatable)
    return replace(event, wait=wait, labels=workload.labels.for_event(workload.id, summary.labels))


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
