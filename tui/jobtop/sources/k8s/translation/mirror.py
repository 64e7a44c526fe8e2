"""The mirror: jobtop's copy of the Kubernetes objects. Lists, changes and failures go in, and events come out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from jobtop.bounded_dict import put_bounded
from jobtop.errors import SourceError
from jobtop.protocol.events import SCOPES, Event, LinkState, Scope, SourceEvent, Sync
from jobtop.sources.k8s.parsing.controllers import RESOURCE_NAMES, ControllerRecord
from jobtop.sources.k8s.parsing.jobs import JobRecord, parse_job
from jobtop.sources.k8s.parsing.metrics import UsageByPod
from jobtop.sources.k8s.parsing.nodes import NodeRecord, parse_node
from jobtop.sources.k8s.parsing.pods import PodRecord, parse_other_pod, parse_pod
from jobtop.sources.k8s.parsing.resources import DRA, describe_caveats
from jobtop.sources.k8s.parsing.warnings import FAILED_CREATE, ObjectReference, WarningRecord, parse_warning
from jobtop.sources.k8s.translation.nodes import NodeTranslator
from jobtop.sources.k8s.translation.workloads import WorkloadTranslator

MAX_UNREAD_CONTROLLERS = 1000

ResourceKind = Literal["nodes", "jobs", "pods", "other_pods", "warnings"]
"""`other_pods` are those outside the chosen namespace, which count only towards the load on nodes."""
ObjectRecord = NodeRecord | JobRecord | PodRecord | WarningRecord
_ErrorsByKind = dict[ResourceKind, SourceError | None]
PARSERS: dict[ResourceKind, Callable[[object], ObjectRecord]] = {
    "nodes": parse_node,
    "jobs": parse_job,
    "pods": parse_pod,
    "other_pods": parse_other_pod,
    "warnings": parse_warning,
}
_KINDS_BY_SCOPE: dict[Scope, tuple[ResourceKind, ...]] = {
    "nodes": ("nodes", "pods", "other_pods"),
    "jobs": ("jobs", "pods"),
    "processes": ("pods",),
}


class _LinkReport(NamedTuple):
    state: LinkState
    reason: str | None


_LINK_UP = _LinkReport("up", reason=None)


class Mirror:
    """Holds a table of records for each kind of resource, and reports what has changed as events."""

    def __init__(
        self, namespace_error: SourceError | None = None, advise_on: Callable[[str], str | None] = lambda name: None
    ) -> None:
        """`advise_on` returns any note for a watched name that stands for no job."""
        self._namespace_error = namespace_error
        """Why there are fewer jobs and pods than the user asked for, if so."""
        self.missing_namespace: SourceError | None = None
        """Set while the namespace is known not to exist."""
        self._advise_on = advise_on
        self._tables: dict[ResourceKind, dict[str, Any]] = {kind: {} for kind in get_args(ResourceKind)}
        self._errors: _ErrorsByKind = {}
        """An entry for each kind that has been listed or has failed."""
        self._nodes = NodeTranslator()
        self._workloads = WorkloadTranslator()
        self.awaits_details = True
        """Whether the first rows wait for usage and warnings. An export would lack them, or they would be changes."""
        self.awaits_reasons = True
        """Whether the first sync's end waits for the warnings, and for the controllers that they name."""
        self._has_read_usage = False
        self.controllers_to_read: dict[ObjectReference, None] = {}
        """Those that have failed to make a pod since they were last taken from here, oldest first."""
        self.controller_error: SourceError | None = None
        self._usage_error: SourceError | None = None
        self._unsynced = set(SCOPES)
        self._syncing: set[Scope] = set()
        self._reported_links: dict[Scope, _LinkReport] = {}
        self.has_dra_devices = False
        self._caveats: dict[ResourceKind, Counter[str]] = {kind: Counter() for kind in get_args(ResourceKind)}
        """How many objects have each caveat about their GPUs."""
        self._reported_notes: dict[Scope, str | None] = {}

    @property
    def is_any_down(self) -> bool:
        """Whether some kind cannot be read at present, other than for lack of access."""
        return any(error and error.link == "down" for error in self._errors.values())

    @property
    def has_listed_nothing(self) -> bool:
        """Whether the pods and the Jobs have been asked for, and the pods listed, and there are none."""
        has_listed = self.has_read("jobs") and self.has_read("pods") and self._errors["pods"] is None
        return has_listed and not (self._tables["pods"] or self._tables["jobs"])

    def count(self, kind: ResourceKind) -> int:
        """Return how many objects of a kind it holds."""
        return len(self._tables[kind])

    def has_warnings(self, uid: str) -> bool:
        """Return whether the server still has a warning about an object."""
        return self._workloads.has_warnings(uid)

    def find_pod(self, job_id: str, name: str) -> PodRecord | None:
        """Return the pod that is reported as a process of a job, if it is still there."""
        return self._workloads.find_pod(job_id, name)

    def apply_list(self, kind: ResourceKind, records: Mapping[str, ObjectRecord]) -> None:
        """Replace all objects of a kind with a new list, by uid, and clear that kind's error."""
        table = self._tables[kind]
        for uid in table.keys() - records.keys():
            self._put(kind, table.pop(uid), None, was_seen=False)
        for record in records.values():
            self.apply_change(kind, record)
        self._errors[kind] = None
        if kind in _KINDS_BY_SCOPE["nodes"]:
            # Applied one by one, the differences could make a peak that never was.
            self._unsynced.add("nodes")

    def apply_change(self, kind: ResourceKind, record: ObjectRecord, *, is_deleted: bool = False) -> None:
        """Add or update one object from a watch. With `is_deleted`, the record is its last state."""
        table = self._tables[kind]
        if (old := table.get(record.uid)) != record:
            table[record.uid] = record
            self._put(kind, old, record)
        if is_deleted:
            self._put(kind, table.pop(record.uid), None)

    def mark_failed(self, kind: ResourceKind, error: SourceError) -> None:
        """Mark a kind as stale or forbidden, and with it the scopes that depend on it."""
        old = self._errors.get(kind)
        self._errors[kind] = error
        if kind in _KINDS_BY_SCOPE["nodes"] and (old is None or old.link != error.link):
            self._unsynced.add("nodes")

    def mark_recovered(self, kind: ResourceKind) -> None:
        """Clear a kind's error, because its watch has resumed."""
        if self._errors[kind] is not None:
            self._errors[kind] = None
            if kind in _KINDS_BY_SCOPE["nodes"]:
                self._unsynced.add("nodes")

    def apply_usage(self, usages: UsageByPod, error: SourceError | None = None) -> None:
        """Replace the pods' measured usage. `error` is why it could not be read."""
        self._has_read_usage, self._usage_error = True, error
        self._workloads.put_usages(usages)

    def apply_watched(self, names: Sequence[str]) -> None:
        """Replace the names that viewers watch."""
        self._workloads.put_watched(names)

    def apply_controller(self, uid: str, controller: ControllerRecord | None) -> bool:
        """Apply the state of one of `controllers_to_read`, or None if unknown. Return whether it still lacks a pod."""
        return self._workloads.put_controller(uid, controller)

    def pop_events(self, now: float) -> Iterator[Event]:
        """Yield the events for all that has changed since the last call.

        A scope yields nothing until each kind that it depends on has been listed or has failed.
        """
        yield from self._note_events()
        self._workloads.put_most_allocatable(None if self._errors.get("nodes") else self._nodes.most_allocatable)
        if self._has_read_usage and self.has_read("warnings"):
            self.awaits_details = False
        # The nodes are the fewer, so they need not wait for every pod to be reported.
        if self._errors.keys() >= set(_KINDS_BY_SCOPE["nodes"]):
            yield from self._node_events(dict(self._errors), now)
        if self._errors.keys() >= set(_KINDS_BY_SCOPE["jobs"]) and not self.awaits_details:
            yield from self._workload_events(dict(self._errors), now)

    def has_read(self, kind: ResourceKind) -> bool:
        """Return whether a kind has been listed, or has failed."""
        return kind in self._errors

    def _note_events(self) -> Iterator[Event]:
        notes: dict[Scope, tuple[str | None, ...]] = {
            "nodes": (self._gpu_note("nodes"),),
            "jobs": (
                self._reasons_note(),
                self._gpu_note("jobs"),
                *map(self._advise_on, self._workloads.unknown_names),
            ),
            "processes": (self._reasons_note(), self._usage_note()),
        }
        for scope, parts in notes.items():
            if (note := "; ".join(filter(None, parts)) or None) != self._reported_notes.get(scope):
                self._reported_notes[scope] = note
                yield SourceEvent(scope=(scope,), note=note)

    def _gpu_note(self, scope: Scope) -> str | None:
        caveats = [
            caveat for kind in _KINDS_BY_SCOPE[scope] for caveat, count in self._caveats[kind].items() if count > 0
        ]
        if scope == "nodes" and self.has_dra_devices:
            caveats.append(DRA)
        return describe_caveats(caveats)

    def _reasons_note(self) -> str | None:
        if self._errors.get("pods"):
            return None
        if not self.has_read("warnings"):
            return None if self.awaits_reasons else "Events are still loading, so reasons may be missing"
        for what, error in (("Events", self._errors["warnings"]), ("pods' owners", self.controller_error)):
            if error is not None and error.link == "forbidden":
                return f"no access to {what}, so reasons may be missing"
            if error is not None:
                return f"cannot read {what}, so reasons may be missing or old: {error}"
        return None

    def _usage_note(self) -> str | None:
        is_forbidden = self._usage_error is not None and self._usage_error.link == "forbidden"
        return "no access to metrics, so CPU and memory in use are unknown" if is_forbidden else None

    def _workload_events(self, failures: _ErrorsByKind, now: float) -> Iterator[Event]:
        scopes: tuple[Scope, ...] = ("jobs", "processes")
        readable = [scope for scope in scopes if not all(failures[kind] for kind in _KINDS_BY_SCOPE[scope])]
        if missing := self.missing_namespace:
            readable = []
        # Read before the first event, since the warnings may come in between two. A link that is not up ends a sync.
        awaits_reasons = self.awaits_reasons and not (failures["jobs"] or failures["pods"] or self._namespace_error)
        yield from self._begin_sync_if_due(readable, self._workloads.mark_all_changed, now)
        yield from self._workloads.pop_events(now)
        yield from self._note_events()
        if not awaits_reasons:
            yield from self._end_sync(scopes)
        for scope in scopes:
            errors = [error for kind in _KINDS_BY_SCOPE[scope] if (error := failures[kind])]
            # "down" comes before "forbidden".
            problem = min(errors, key=lambda error: error.link != "down", default=missing or self._namespace_error)
            yield from self._link_events(scope, problem, now)

    def _node_events(self, failures: _ErrorsByKind, now: float) -> Iterator[Event]:
        pod_errors = [error for error in (failures["pods"], failures["other_pods"]) if error]
        problem = failures["nodes"] or next((error for error in pod_errors if error.link == "down"), None)
        if problem is None:
            yield from self._begin_sync_if_due(["nodes"], self._nodes.mark_all_changed, now)
            yield from self._nodes.pop_events(now, knows_all_pods=not pod_errors)
            yield from self._end_sync(["nodes"])
            if pod_errors:
                problem = SourceError("not all pods can be read, so a free node may be busy", "forbidden")
        yield from self._link_events("nodes", problem, now)

    def _begin_sync_if_due(
        self, scopes: Iterable[Scope], mark_all_changed: Callable[[], None], now: float
    ) -> Iterator[Event]:
        """If some of the scopes are due a sync, begin it, and make their next events a full listing."""
        if due := tuple(sorted(self._unsynced.intersection(scopes))):
            self._unsynced.difference_update(due)
            self._syncing.update(due)
            mark_all_changed()
            yield Sync(stage="begin", scope=due, ts=now)

    def _end_sync(self, scopes: Iterable[Scope]) -> Iterator[Event]:
        if begun := tuple(sorted(self._syncing.intersection(scopes))):
            self._syncing.difference_update(begun)
            yield Sync(stage="end", scope=begun)

    def _link_events(self, scope: Scope, problem: SourceError | None, now: float) -> Iterator[Event]:
        """Yield a scope's link state, if it has changed."""
        link = _LINK_UP if problem is None else _LinkReport(problem.link, str(problem))
        if link != self._reported_links.get(scope, _LINK_UP):
            self._reported_links[scope] = link
            yield SourceEvent(ts=now, scope=(scope,), link=link.state, reason=link.reason)

    def _put(self, kind: ResourceKind, old: Any, new: Any, was_seen: bool = True) -> None:
        """Pass one object's change to the translators. `was_seen` is false for a deletion that only a list showed."""
        if kind == "warnings":
            self._put_warning(old, new)
            return
        if kind != "jobs":
            for record, sign in ((old, -1), (new, 1)):
                for caveat in record.caveats if record else ():
                    self._caveats[kind][caveat] += sign
        if kind == "nodes":
            self._nodes.put_node(old, new)
        elif kind == "jobs":
            self._workloads.put_job(old, new, was_seen)
        else:
            self._nodes.put_pod(old, new)
            if kind == "pods":
                self._workloads.put_pod(old, new, was_seen)

    def _put_warning(self, old: WarningRecord | None, new: WarningRecord | None) -> None:
        self._workloads.put_warning(old, new)
        if new is None or new.reason != FAILED_CREATE:
            return
        if new.about.api_version == "apps/v1" and new.about.kind in RESOURCE_NAMES:
            put_bounded(self.controllers_to_read, new.about, None, MAX_UNREAD_CONTROLLERS)
