"""Our copy of the cluster. Lists, changes and failures go in, and events come out. No I/O, and no clock."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, get_args

from jobtop.model.events import SCOPES, Scope
from jobtop.model.framing import RawEvent
from jobtop.sources.base import SourceError
from jobtop.sources.k8s.jobs import Job, read_job
from jobtop.sources.k8s.nodes import Node, Nodes, read_node
from jobtop.sources.k8s.pods import Pod, read_pod
from jobtop.sources.k8s.resources import DRA, describe_caveats
from jobtop.sources.k8s.usage import Usages
from jobtop.sources.k8s.workloads import Workloads

Part = Literal["nodes", "jobs", "pods", "other_pods"]
"""`other_pods` are those outside the chosen namespace, which count only towards the load on nodes."""
Record = Node | Job | Pod
Failures = dict[Part, SourceError | None]
READERS: dict[Part, Callable[[object], Record]] = {
    "nodes": read_node,
    "jobs": read_job,
    "pods": read_pod,
    "other_pods": read_pod,
}
_NEEDS: dict[Scope, tuple[Part, ...]] = {
    "nodes": ("nodes", "pods", "other_pods"),
    "jobs": ("jobs", "pods"),
    "processes": ("pods",),
}


class Mirror:
    def __init__(self, unseen: SourceError | None = None) -> None:
        self._unseen = unseen
        """Why there are fewer jobs and pods than the user asked for, if so."""
        self._tables: dict[Part, dict[str, Any]] = {part: {} for part in get_args(Part)}
        self._failures: Failures = {}
        """For each part that has been heard from."""
        self._nodes = Nodes()
        self._workloads = Workloads()
        self.awaits_usage = True
        """An export ends with the first sync, which therefore waits for the measurements."""
        self._unsynced = set(SCOPES)
        self._told_links: dict[Scope, RawEvent] = {}
        self.has_dra_devices = False
        self._caveats: dict[Part, Counter[str]] = {part: Counter() for part in get_args(Part)}
        """How many objects have each caveat about their GPUs."""
        self._told_notes: dict[Scope, str | None] = {}

    def count(self, part: Part) -> int:
        return len(self._tables[part])

    def replace(self, part: Part, records: Mapping[str, Record]) -> None:
        """Take in a whole list, by uid."""
        table = self._tables[part]
        for uid in table.keys() - records.keys():
            self._put(part, table.pop(uid), None, was_seen=False)
        for record in records.values():
            self.change(part, record)
        self._failures[part] = None
        if part in _NEEDS["nodes"]:
            # Taken one by one, the differences could make a peak that never was.
            self._unsynced.add("nodes")

    def change(self, part: Part, record: Record, *, is_deleted: bool = False) -> None:
        table = self._tables[part]
        if (old := table.get(record.uid)) != record:
            table[record.uid] = record
            self._put(part, old, record)
        if is_deleted:
            self._put(part, table.pop(record.uid), None)

    def fail(self, part: Part, error: SourceError) -> None:
        old = self._failures.get(part)
        self._failures[part] = error
        if part in _NEEDS["nodes"] and (old is None or old.link != error.link):
            self._unsynced.add("nodes")

    def recover(self, part: Part) -> None:
        """Take a part as current again, because its watch has resumed."""
        if self._failures[part] is not None:
            self._failures[part] = None
            if part in _NEEDS["nodes"]:
                self._unsynced.add("nodes")

    def measure(self, usages: Usages) -> None:
        self.awaits_usage = False
        self._workloads.put_usages(usages)

    def news(self, now: float) -> Iterator[RawEvent]:
        """Tell all that has changed. A scope says nothing until each part that it needs has been heard from."""
        yield from self._notes()
        if self._failures.keys() >= set(_NEEDS["jobs"]) and not self.awaits_usage:
            yield from self._work_news(dict(self._failures), now)
        if self._failures.keys() >= set(_NEEDS["nodes"]):
            yield from self._node_news(dict(self._failures), now)

    def _notes(self) -> Iterator[RawEvent]:
        for scope in ("nodes", "jobs"):
            caveats = [caveat for part in _NEEDS[scope] for caveat in +self._caveats[part]]
            if scope == "nodes" and self.has_dra_devices:
                caveats.append(DRA)
            if (note := describe_caveats(caveats)) != self._told_notes.get(scope):
                self._told_notes[scope] = note
                yield {"type": "source", "scope": [scope], "note": note}

    def _work_news(self, failures: Failures, now: float) -> Iterator[RawEvent]:
        scopes: tuple[Scope, ...] = ("jobs", "processes")
        readable = [scope for scope in scopes if not all(failures[part] for part in _NEEDS[scope])]
        yield from self._synced(readable, self._workloads.restate, self._workloads.news(now), now)
        for scope in scopes:
            errors = [error for part in _NEEDS[scope] if (error := failures[part])]
            yield from self._link(scope, min(errors, key=lambda error: error.link != "down", default=self._unseen), now)

    def _node_news(self, failures: Failures, now: float) -> Iterator[RawEvent]:
        of_pods = [error for error in (failures["pods"], failures["other_pods"]) if error]
        trouble = failures["nodes"] or next((error for error in of_pods if error.link == "down"), None)
        if trouble is None:
            news = self._nodes.news(now, knows_all_pods=not of_pods)
            yield from self._synced(["nodes"], self._nodes.restate, news, now)
            if of_pods:
                trouble = SourceError("not all pods can be read, so a free node may be busy", "forbidden")
        yield from self._link("nodes", trouble, now)

    def _synced(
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

    def _link(self, scope: Scope, trouble: SourceError | None, now: float) -> Iterator[RawEvent]:
        link = {"link": "up"} if trouble is None else {"link": trouble.link, "reason": str(trouble)}
        if link != self._told_links.get(scope, {"link": "up"}):
            self._told_links[scope] = link
            yield {"type": "source", "ts": now, "scope": [scope], **link}

    def _put(self, part: Part, old: Any, new: Any, was_seen: bool = True) -> None:
        if part != "jobs":
            for record, sign in ((old, -1), (new, 1)):
                for caveat in record.caveats if record else ():
                    self._caveats[part][caveat] += sign
        if part == "nodes":
            self._nodes.put(old, new)
        elif part == "jobs":
            self._workloads.put_job(old, new, was_seen)
        else:
            self._nodes.put_pod(old, new)
            if part == "pods":
                self._workloads.put_pod(old, new, was_seen)
