"""The mirror: jobtop's copy of the Kubernetes objects. Lists, changes and failures go in, and events come out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

from jobtop.errors import SourceError
from jobtop.protocol.events import SCOPES, Event, LinkState, Scope, SourceEvent, Sync
from jobtop.sources.k8s.parsing.jobs import JobRecord, parse_job
from jobtop.sources.k8s.parsing.metrics import UsageByPod
from jobtop.sources.k8s.parsing.nodes import NodeRecord, parse_node
from jobtop.sources.k8s.parsing.pods import PodRecord, parse_other_pod, parse_pod
from jobtop.sources.k8s.parsing.resources import DRA, describe_caveats
from jobtop.sources.k8s.translation.nodes import NodeTranslator
from jobtop.sources.k8s.translation.workloads import WorkloadTranslator

ResourceKind = Literal["nodes", "jobs", "pods", "other_pods"]
"""`other_pods` are those outside the chosen namespace, which count only towards the load on nodes."""
ObjectRecord = NodeRecord | JobRecord | PodRecord
_ErrorsByKind = dict[ResourceKind, SourceError | None]
PARSERS: dict[ResourceKind, Callable[[object], ObjectRecord]] = {
    "nodes": parse_node,
    "jobs": parse_job,
    "pods": parse_pod,
    "other_pods": parse_other_pod,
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

    def __init__(self, namespace_error: SourceError | None = None) -> None:
        self._namespace_error = namespace_error
        """Why there are fewer jobs and pods than the user asked for, if so."""
        self._tables: dict[ResourceKind, dict[str, Any]] = {kind: {} for kind in get_args(ResourceKind)}
        self._errors: _ErrorsByKind = {}
        """An entry for each kind that has been listed or has failed."""
        self._nodes = NodeTranslator()
        self._workloads = WorkloadTranslator()
        self.awaits_usage = True
        """An export ends with the first sync, which therefore waits for the measurements."""
        self._unsynced = set(SCOPES)
        self._reported_links: dict[Scope, _LinkReport] = {}
        self.has_dra_devices = False
        self._caveats: dict[ResourceKind, Counter[str]] = {kind: Counter() for kind in get_args(ResourceKind)}
        """How many objects have each caveat about their GPUs."""
        self._reported_notes: dict[Scope, str | None] = {}

    def count(self, kind: ResourceKind) -> int:
        """Return how many objects of a kind it holds."""
        return len(self._tables[kind])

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

    def apply_usage(self, usages: UsageByPod) -> None:
        """Replace the pods' measured usage."""
        self.awaits_usage = False
        self._workloads.put_usages(usages)

    def pop_events(self, now: float) -> Iterator[Event]:
        """Yield the events for all that has changed since the last call.

        A scope yields nothing until each kind that it depends on has been listed or has failed.
        """
        yield from self._note_events()
        if self._errors.keys() >= set(_KINDS_BY_SCOPE["jobs"]) and not self.awaits_usage:
            yield from self._workload_events(dict(self._errors), now)
        if self._errors.keys() >= set(_KINDS_BY_SCOPE["nodes"]):
            yield from self._node_events(dict(self._errors), now)

    def _note_events(self) -> Iterator[Event]:
        for scope in ("nodes", "jobs"):
            caveats = [
                caveat for kind in _KINDS_BY_SCOPE[scope] for caveat, count in self._caveats[kind].items() if count > 0
            ]
            if scope == "nodes" and self.has_dra_devices:
                caveats.append(DRA)
            if (note := describe_caveats(caveats)) != self._reported_notes.get(scope):
                self._reported_notes[scope] = note
                yield SourceEvent(scope=(scope,), note=note)

    def _workload_events(self, failures: _ErrorsByKind, now: float) -> Iterator[Event]:
        scopes: tuple[Scope, ...] = ("jobs", "processes")
        readable = [scope for scope in scopes if not all(failures[kind] for kind in _KINDS_BY_SCOPE[scope])]
        yield from self._wrap_in_sync_if_due(
            readable, self._workloads.mark_all_changed, self._workloads.pop_events(now), now
        )
        for scope in scopes:
            errors = [error for kind in _KINDS_BY_SCOPE[scope] if (error := failures[kind])]
            # "down" comes before "forbidden".
            problem = min(errors, key=lambda error: error.link != "down", default=self._namespace_error)
            yield from self._link_events(scope, problem, now)

    def _node_events(self, failures: _ErrorsByKind, now: float) -> Iterator[Event]:
        pod_errors = [error for error in (failures["pods"], failures["other_pods"]) if error]
        problem = failures["nodes"] or next((error for error in pod_errors if error.link == "down"), None)
        if problem is None:
            events = self._nodes.pop_events(now, knows_all_pods=not pod_errors)
            yield from self._wrap_in_sync_if_due(["nodes"], self._nodes.mark_all_changed, events, now)
            if pod_errors:
                problem = SourceError("not all pods can be read, so a free node may be busy", "forbidden")
        yield from self._link_events("nodes", problem, now)

    def _wrap_in_sync_if_due(
        self, scopes: Iterable[Scope], mark_all_changed: Callable[[], None], events: Iterator[Event], now: float
    ) -> Iterator[Event]:
        """Yield `events`, which must be lazy. If one of the scopes is due a sync, make them a full one."""
        due = tuple(sorted(self._unsynced.intersection(scopes)))
        if not due:
            yield from events
            return
        self._unsynced.difference_update(due)
        mark_all_changed()
        yield Sync(stage="begin", scope=due, ts=now)
        yield from events
        yield Sync(stage="end", scope=due)

    def _link_events(self, scope: Scope, problem: SourceError | None, now: float) -> Iterator[Event]:
        """Yield a scope's link state, if it has changed."""
        link = _LINK_UP if problem is None else _LinkReport(problem.link, str(problem))
        if link != self._reported_links.get(scope, _LINK_UP):
            self._reported_links[scope] = link
            yield SourceEvent(ts=now, scope=(scope,), link=link.state, reason=link.reason)

    def _put(self, kind: ResourceKind, old: Any, new: Any, was_seen: bool = True) -> None:
        """Pass one object's change to the translators. `was_seen` is false for a deletion that only a list showed."""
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
