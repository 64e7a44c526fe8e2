"""Cuts a recording's events down to one job, so that it can be handed to someone who may not see the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from jobtop.protocol.events import (
    ABSENT,
    Event,
    Exchange,
    History,
    Job,
    Node,
    Phase,
    Process,
    Recording,
    SourceEvent,
    replace,
)


class NoSuchJob(ValueError):
    """The events held nothing of the job."""


def only_job(events: Iterable[Event], name: str) -> Iterator[Event]:
    """Yield the events without anything of other jobs than the one with this id or alias, and its tasks.

    Nodes stay, since they are what the job ran among. Their free text may name other jobs, so it stays only for those
    that the job has used. Raise `NoSuchJob` after the last event if none was the job's.
    """
    filters: dict[str | None, _JobFilter] = defaultdict(lambda: _JobFilter(name))
    for event in events:
        yield from filters[event.source].apply(event)
    if not any(each.has_job for each in filters.values()):
        raise NoSuchJob(f"there is no job {name} in that time")


class _JobFilter:
    """Filters the events of one source."""

    def __init__(self, name: str) -> None:
        self.has_job = False
        self._name = name
        self._ids = {name}
        self._names = {name}
        """The ids, and those aliases that no other job has."""
        self._nodes: set[str] = set()
        self._node_texts: dict[str, Node] = {}
        """By node, the text that has been held back, in case the job comes to use it."""
        self._changes: list[SourceEvent] = []
        """An opening's changes come before the jobs that they are about."""
        self._seqs: dict[int, int] = {}
        """The job's exchanges are numbered afresh, or a reader would count the others as missed."""

    def apply(self, event: Event) -> Iterator[Event]:
        match event:
            case Job() if self._is_own_job(event):
                yield from self._use_nodes(event.nodes or (), event)
                yield event
            case Process() | Phase() if event.job in self._names:
                self.has_job = True
                yield from self._use_nodes([event.node] if isinstance(event, Process) and event.node else (), event)
                yield event
            case Exchange() if event.seq is not None and (event.job in self._names or event.seq in self._seqs):
                self.has_job = True
                yield replace(event, seq=self._seqs.setdefault(event.seq, len(self._seqs) + 1))
            case Job() | Process() | Phase() | Exchange():
                pass
            case Node():
                yield event if event.id in self._nodes else self._without_text(event)
            case SourceEvent():
                yield from self._source_events(event)
            case History():
                open_seqs = tuple(self._seqs[seq] for seq in event.open_seqs if seq in self._seqs)
                failed_nodes = tuple((time, nodes, 0) for time, nodes, _ in event.dropped_failures if nodes)
                yield replace(event, open_seqs=open_seqs, evicted={}, dropped_failures=failed_nodes)
            case Recording():
                is_own = event.job in self._ids
                yield replace(
                    event, filter=None, job=event.job if is_own else None, view=event.view if is_own else None
                )
            case _:
                yield event

    def _is_own_job(self, job: Job) -> bool:
        aliases = job.aliases or ()
        if job.id not in self._ids and job.parent not in self._ids and self._name not in aliases:
            self._names.difference_update(aliases, [job.id])
            return False
        self._ids.add(job.id)
        self._names.update(aliases, [job.id])
        self.has_job = True
        return True

    def _use_nodes(self, nodes: Iterable[str], cause: Event) -> Iterator[Node]:
        for node in nodes:
            self._nodes.add(node)
            if held := self._node_texts.pop(node, None):
                yield replace(held, at=cause.at)

    def _without_text(self, node: Node) -> Node:
        if node.removed:
            self._node_texts.pop(node.id, None)
        elif node.reason is not ABSENT:
            self._node_texts[node.id] = Node(id=node.id, source=node.source, origin=node.origin, reason=node.reason)
        return replace(node, reason=ABSENT, labels=ABSENT)

    def _source_events(self, event: SourceEvent) -> Iterator[SourceEvent]:
        if event.changes is not None:
            self._changes.append(event)
        elif event.usage is None or event.usage.job in self._ids:
            if event.listed_at is not None:
                yield from self._held_changes(event.at)
            attached = event.attached and tuple(job for job in event.attached if job in self._ids)
            yield replace(event, attached=attached, note=ABSENT, first_epochs=None, epoch=None)
            if event.protocol:
                note = f"only job {self._name} is in this file"
                yield SourceEvent(source=event.source, at=event.at, note=note, scope=("jobs",))

    def _held_changes(self, at: float | None) -> Iterator[SourceEvent]:
        for event in self._changes:
            kept = tuple(
                change if change.job or change.id in self._nodes else replace(change, reason=None)
                for change in event.changes or ()
                if change.job is None or change.job in self._ids or change.parent in self._ids
            )
            if kept:
                yield replace(event, changes=kept, at=at)
        self._changes.clear()
