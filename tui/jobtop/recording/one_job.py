"""Cuts a recording's events down to one job, so that it can be handed to someone who may not see the others.

It takes two passes, since an event may come before whatever shows whose it is.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from jobtop.protocol.events import (
    ABSENT,
    Change,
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

_WORD = re.compile(r"[\w-]+")

T = TypeVar("T")


class NoSuchJob(ValueError):
    """A name stands for no job among the events, or for more than one."""


def only_job(read_events: Callable[[], Iterable[Event]], name: str) -> Iterator[Event]:
    """Return the events without anything of other jobs than the named one and its tasks, or raise `NoSuchJob`.

    The name is an id or an alias, which may follow its source's name and a slash.
    """
    indexes: dict[str | None, _JobIndex] = defaultdict(_JobIndex)
    for event in read_events():
        indexes[event.source].note(event)
    found = [(source, job_id) for source, index in indexes.items() for job_id in index.find(name, source)]
    if not found:
        raise NoSuchJob(f"there is no job {name} in that time")
    if len(found) > 1:
        choices = ", ".join(f"{source}/{job_id}" if source else job_id for source, job_id in found[:10])
        raise NoSuchJob(f"{name} stands for several jobs; name one of {choices}")
    [(own_source, job_id)] = found
    filters = {source: _JobFilter(index, job_id if source == own_source else None) for source, index in indexes.items()}
    note = f"only job {name} is in this file"
    return (kept for event in read_events() for kept in filters[event.source].apply(event, note))


class _JobIndex:
    """One source's jobs, with the tasks, aliases, words and nodes of each, gathered from all its events."""

    def __init__(self) -> None:
        self.job_ids: set[str] = set()
        self.tasks: dict[str, set[str]] = defaultdict(set)
        self.owners: dict[str, set[str]] = defaultdict(set)
        """By alias, the jobs that have had it."""
        self.words: dict[str, set[str]] = defaultdict(set)
        """By job, the words of its name and of its user's."""
        self.nodes: dict[str, set[str]] = defaultdict(set)
        """By job, the nodes that it has used."""

    def note(self, event: Event) -> None:
        if isinstance(event, Job):
            self.job_ids.add(event.id)
            self.words[event.id].update(_WORD.findall(f"{event.name or ''} {event.user or ''}"))
            self.nodes[event.id].update(event.nodes or ())
            if event.parent:
                self.tasks[event.parent].add(event.id)
            for alias in event.aliases or ():
                self.owners[alias].add(event.id)
        elif isinstance(event, Process | Phase | Exchange) and event.job:
            self.job_ids.add(event.job)
            if isinstance(event, Process) and event.node:
                self.nodes[event.job].add(event.node)

    def find(self, name: str, source: str | None) -> list[str]:
        """Return the ids that a name stands for here."""
        splits = ((name[: slash.start()], name[slash.end() :]) for slash in re.finditer("/", name))
        for each in (name, *(rest for start, rest in splits if f"/{source}".endswith(f"/{start}"))):
            if each in self.tasks or self.words.get(each) or (each in self.job_ids and each not in self.owners):
                return [each]
            if each in self.owners:
                return sorted(self.owners[each])
        return []


class _JobFilter:
    """Removes all other jobs from one source's events. Given no job to keep, it removes every job."""

    def __init__(self, index: _JobIndex, job_id: str | None) -> None:
        self._ids = set() if job_id is None else {job_id, *index.tasks.get(job_id, ())}
        self._ids |= {alias for alias, owners in index.owners.items() if owners <= self._ids}
        self._nodes = {node for each in self._ids for node in index.nodes.get(each, ())}

        def words_of(names: Iterable[str]) -> set[str]:
            return {word for name in names for word in (*_WORD.findall(name), *index.words.get(name, ()))}

        self._others_words = words_of((index.job_ids | index.owners.keys()) - self._ids) - words_of(self._ids)
        self._seqs: dict[int, int] = {}
        """The new seq of each of the job's exchanges, without which a reader would count the others as missed."""
        self._unclaimed: dict[int, Exchange] = {}
        """By seq, the starts that name no job. Their ends may."""

    def apply(self, event: Event, note: str) -> Iterator[Event]:
        match event:
            case Job() if event.id in self._ids:
                # Why it waits is often another job.
                reason = self._redacted(event.reason) if event.state in ("pending", ABSENT) else event.reason
                yield replace(event, reason=reason, wait=self._redacted(event.wait))
            case Process() | Phase() if event.job in self._ids:
                yield event
            case Job() | Process() | Phase():
                pass
            case Exchange():
                yield from self._exchange(event)
            case Node():
                yield self._node(event)
            case SourceEvent():
                yield from self._source_event(event)
                if event.protocol:
                    yield SourceEvent(source=event.source, at=event.at, note=note, scope=("jobs",))
            case History():
                open_seqs = tuple(self._seqs[seq] for seq in event.open_seqs if seq in self._seqs)
                failed_nodes = tuple((time, nodes, 0) for time, nodes, _ in event.dropped_failures if nodes)
                yield replace(event, open_seqs=open_seqs, evicted={}, dropped_failures=failed_nodes)
            case Recording():
                job, view = (event.job, event.view) if event.job in self._ids else (None, None)
                yield replace(event, filter=None, job=job, view=view)
            case _:
                yield event

    def _redacted(self, value: T) -> T | None:
        """Return a field's value, or None if it has a word of another job's id, name or user."""
        return None if value and not self._others_words.isdisjoint(_WORD.findall(str(value))) else value

    def _exchange(self, event: Exchange) -> Iterator[Exchange]:
        if (seq := event.seq) is None:
            return
        start = self._unclaimed.pop(seq, None)
        if event.job in self._ids or (event.job is None and seq in self._seqs):
            number = self._seqs.setdefault(seq, len(self._seqs) + 1)
            yield from (replace(each, seq=number, at=event.at) for each in (start, event) if each is not None)
        elif event.job is None and event.life == "start":
            self._unclaimed[seq] = start or replace(event, ts=event.ts or event.at)

    def _node(self, node: Node) -> Node:
        node = replace(node, detail=self._redacted(node.detail))
        if node.id not in self._nodes:
            return replace(node, reason=ABSENT, labels=ABSENT, gpu_devices=ABSENT)
        labels = node.labels and {name: self._redacted(value) for name, value in node.labels.items()}
        gpus = node.gpu_devices and tuple(gpu for gpu in node.gpu_devices if self._redacted(gpu.get("warning", "-")))
        return replace(node, reason=self._redacted(node.reason), labels=labels, gpu_devices=gpus)

    def _source_event(self, event: SourceEvent) -> Iterator[SourceEvent]:
        if event.changes is not None:
            if changes := tuple(filter(None, map(self._change, event.changes))):
                yield replace(event, changes=changes)
        elif event.usage is None or event.usage.job in self._ids:
            yield replace(
                event,
                attached=event.attached and tuple(job for job in event.attached if job in self._ids),
                status=self._redacted(event.status),
                reason=self._redacted(event.reason),
                note=ABSENT,
                first_epochs=None,
                epoch=None,
            )

    def _change(self, change: Change) -> Change | None:
        if change.job is None:
            return replace(change, reason=self._redacted(change.reason) if change.id in self._nodes else None)
        if change.job not in self._ids:
            return None
        return replace(change, reason=self._redacted(change.reason)) if change.new_state == "pending" else change
