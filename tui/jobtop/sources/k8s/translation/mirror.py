"""Our copy of the cluster. Lists, changes and failures go in, and events come out. No I/O, and no clock."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, get_args

from jobtop.errors import SourceError
from jobtop.protocol.events import SCOPES, Scope
from jobtop.protocol.framing import RawEvent
from jobtop.sources.k8s.parsing.jobs import JobRecord, parse_job
from jobtop.sources.k8s.parsing.metrics import UsageByPod
from jobtop.sources.k8s.parsing.nodes import NodeRecord, parse_node
from jobtop.sources.k8s.parsing.pods import PodRecord, parse_pod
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
    "other_pods": parse_pod,
}
_KINDS_BY_SCOPE: dict[Scope, tuple[ResourceKind, ...]] = {
    "nodes": ("nodes", "pods", "other_pods"),
    "jobs": ("jobs", "pods"),
    "processes": ("pods",),
}


class Mirror:
    def __init__(self, unseen: SourceError | None = None) -> None:
        self._namespace_error = unseen
        """Why there are fewer jobs and pods than the user asked for, if so."""
        self._tables: dict[ResourceKind, dict[str, Any]] = {part: {} for part in get_args(ResourceKind)}
        self._errors: _ErrorsByKind = {}
        """For each part that has been heard from."""
        self._nodes = NodeTranslator()
        self._workloads = WorkloadTranslator()
        self.awaits_usage = True
        """An export ends with the first sync, which therefore waits for the measurements."""
        self._unsynced = set(SCOPES)
        self._reported_links: dict[Scope, RawEvent] = {}
        self.has_dra_devices = False
        self._caveats: dict[ResourceKind, Counter[str]] = {part: Counter() for part in get_args(ResourceKind)}
        """How many objects have each caveat about their GPUs."""
        self._reported_notes: dict[Scope, str | None] = {}

    def count(self, part: ResourceKind) -> int:
        return len(self._tables[part])

    def apply_list(self, part: ResourceKind, records: Mapping[str, ObjectRecord]) -> None:
        """Take in a whole list, by uid."""
        table = self._tables[part]
        for uid in table.keys() - records.keys():
            self._put(part, table.pop(uid), None, was_seen=False)
        for record in records.values():
            self.apply_change(part, record)
        self._errors[part] = None
        if part in _KINDS_BY_SCOPE["nodes"]:
            # Taken one by one, the differences could make a peak that never was.
            self._unsynced.add("nodes")

    def apply_change(self, part: ResourceKind, record: ObjectRecord, *, is_deleted: bool = False) -> None:
        table = self._tables[part]
        if (old := table.get(record.uid)) != record:
            table[record.uid] = record
            self._put(part, old, record)
        if is_deleted:
            self._put(part, table.pop(record.uid), None)

    def mark_failed(self, part: ResourceKind, error: SourceError) -> None:
        old = self._errors.get(part)
        self._errors[part] = error
        if part in _KINDS_BY_SCOPE["nodes"] and (old is None or old.link != error.link):
            self._unsynced.add("nodes")

    def mark_recovered(self, part: ResourceKind) -> None:
        """Take a part as current again, because its watch has resumed."""
        if self._errors[part] is not None:
            self._errors[part] = None
            if part in _KINDS_BY_SCOPE["nodes"]:
                self._unsynced.add("nodes")

    def apply_usage(self, usages: UsageByPod) -> None:
        self.awaits_usage = False
        self._workloads.put_usages(usages)

    def pop_events(self, now: float) -> Iterator[RawEvent]:
        """Tell all that has changed. A scope says nothing until each part that it needs has been heard from."""
        yield from self._note_events()
        if self._errors.keys() >= set(_KINDS_BY_SCOPE["jobs"]) and not self.awaits_usage:
            yield from self._workload_events(dict(self._errors), now)
        if self._errors.keys() >= set(_KINDS_BY_SCOPE["nodes"]):
            yield from self._node_events(dict(self._errors), now)

    def _note_events(self) -> Iterator[RawEvent]:
        for scope in ("nodes", "jobs"):
            caveats = [caveat for part in _KINDS_BY_SCOPE[scope] for caveat in +self._caveats[part]]
            if scope == "nodes" and self.has_dra_devices:
                caveats.append(DRA)
            if (note := describe_caveats(caveats)) != self._reported_notes.get(scope):
                self._reported_notes[scope] = note
                yield {"type": "source", "scope": [scope], "note": note}

    def _workload_events(self, failures: _ErrorsByKind, now: float) -> Iterator[RawEvent]:
        scopes: tuple[Scope, ...] = ("jobs", "processes")
        readable = [scope for scope in scopes if not all(failures[part] for part in _KINDS_BY_SCOPE[scope])]
        yield from self._wrap_in_sync_if_due(
            readable, self._workloads.mark_all_changed, self._workloads.pop_events(now), now
        )
        for scope in scopes:
            errors = [error for part in _KINDS_BY_SCOPE[scope] if (error := failures[part])]
            yield from self._link_events(
                scope, min(errors, key=lambda error: error.link != "down", default=self._namespace_error), now
            )

    def _node_events(self, failures: _ErrorsByKind, now: float) -> Iterator[RawEvent]:
        of_pods = [error for error in (failures["pods"], failures["other_pods"]) if error]
        trouble = failures["nodes"] or next((error for error in of_pods if error.link == "down"), None)
        if trouble is None:
            news = self._nodes.pop_events(now, knows_all_pods=not of_pods)
            yield from self._wrap_in_sync_if_due(["nodes"], self._nodes.mark_all_changed, news, now)
            if of_pods:
                trouble = SourceError("not all pods can be read, so a free node may be busy", "forbidden")
        yield from self._link_events("nodes", trouble, now)

    def _wrap_in_sync_if_due(
        self, scopes: Iterable[Scope], restate: Callable[[], None], news: Iterator[RawEvent], now: float
    ) -> Iterator[RawEvent]:
        """Make the news a whole restatement, if one of the scopes is due one."""
        if not (due := sorted(self._unsynced.intersection(scopes))):
            yield from news
            return
        self._unsynced.difference_update(due)
        restate()
        yield {"type": "sync", "stage": "begin", "scope": due, "ts": now}
        yield from news
        yield {"type": "sync", "stage": "end", "scope": due}

    def _link_events(self, scope: Scope, trouble: SourceError | None, now: float) -> Iterator[RawEvent]:
        link = {"link": "up"} if trouble is None else {"link": trouble.link, "reason": str(trouble)}
        if link != self._reported_links.get(scope, {"link": "up"}):
            self._reported_links[scope] = link
            yield {"type": "source", "ts": now, "scope": [scope], **link}

    def _put(self, part: ResourceKind, old: Any, new: Any, was_seen: bool = True) -> None:
        if part != "jobs":
            for record, sign in ((old, -1), (new, 1)):
                for caveat in record.caveats if record else ():
                    self._caveats[part][caveat] += sign
        if part == "nodes":
            self._nodes.put_node(old, new)
        elif part == "jobs":
            self._workloads.put_job(old, new, was_seen)
        else:
            self._nodes.put_pod(old, new)
            if part == "pods":
                self._workloads.put_pod(old, new, was_seen)
