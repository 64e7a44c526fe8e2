"""Produces all the events of one run, from its samples and from what the program wrote to JOBTOP_EVENTS."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jobtop.bounded_dict import put_bounded
from jobtop.report.events import PlainEvent, drop_fields, job_event
from jobtop.report.identity import JobIdentity
from jobtop.report.resources import ResourceSample
from jobtop.runner.child import CommandExit
from jobtop.runner.phases import PhaseProfiler
from jobtop.runner.processes import REPORT_S, ProcessTracker
from jobtop.runner.tree import ProcessTree

if TYPE_CHECKING:
    from jobtop.protocol.framing import Batch
    from jobtop.runner.program_events import ProgramEventValidator

MAX_OPEN = 50_000
"""Exchanges whose starts are remembered, as many as the model keeps open."""
_Written = dict[str, Any]
"""An event as the program wrote it, which may have fields that are meant only for the runner."""


class EventCollector:
    """Joins samples and the program's own events into one sequence of valid events. Its caller keeps the time."""

    def __init__(self, identity: JobIdentity, tree: ProcessTree, started: float) -> None:
        self.peak_rss_bytes = 0
        self.killed_while_batching = 0
        self._has_program_written = False
        self._identity = identity
        self._tree = tree
        self._started = self._reported_at = started
        self._processes = ProcessTracker(identity)
        self._phases = PhaseProfiler(identity, ResourceSample(started, cpu_s=0, disk_bytes=0))
        self._open: dict[str, PlainEvent] = {}
        """By id: the starts of exchanges that have not ended."""
        self._batching: set[int] = set()
        """The pids whose reporter holds spans that it has yet to write."""

    def start_events(self, name: str) -> Iterator[PlainEvent]:
        """Yield the start of the job and of the command's process."""
        identity, started = self._identity, self._started
        yield job_event(identity.job, identity.job_start(name, started), ts=started)
        yield self._processes.add(identity.root_pid, started, now=started)

    def needs_sample(self, batch: "Batch") -> bool:
        """Whether the program has marked a phase, or an unknown process has written an event."""
        return any(
            item.get("type") == "phase" or self._pid_of(item) not in self._processes
            for item in batch.items
            if isinstance(item, dict)
        )

    def sample(self, now: float) -> Iterator[PlainEvent]:
        """Sample the process tree, and yield what has changed."""
        tree = self._tree
        tree.sample(now)
        self._processes.check_unsampled()
        yield from self._processes.apply_readings(tree.members, now)
        yield from self._processes.mark_hidden(tree.hidden, now)
        for pid in self._phases.series.keys() & tree.members.keys():
            sample = tree.resources_of(pid)
            self.peak_rss_bytes = max(self.peak_rss_bytes, sample.rss_bytes)
            yield from self._phases.add_sample(pid, sample)

    def apply_batch(self, batch: "Batch", now: float) -> list[PlainEvent]:
        """Fill in and validate what the program wrote, and return the events that result."""
        self._has_program_written = True
        filled = [self._fill_defaults(item, now) if isinstance(item, dict) else item for item in batch.items]
        valid = self._validator.validate(batch, filled)
        return _without_superseded([each for item, event in valid for each in self._accept(item, event, now)])

    def rejections(self) -> list[str]:
        """Return a line for each cause for which something that the program wrote was rejected."""
        return self._validator.rejections() if self._has_program_written else []

    def reconcile(self, now: float) -> Iterator[PlainEvent]:
        """End the processes that the last sample found gone, and report progress.

        Call it once all that was written before that sample has been applied.
        """
        identity = self._identity
        for pid in self._processes.ended_pids(self._tree.members, self._tree.hidden):
            yield from self._phases.end_process(pid, now)
            yield from self._lose_exchanges(identity.process_id(pid), now)
            yield from self._report_unwritten(pid, now)
            yield self._processes.end(pid, now)
        if now - self._reported_at >= REPORT_S:
            self._reported_at = now
            yield from self._phases.progress_events(now)
            if identity.is_shared and not identity.is_scheduled:
                # Another run under the same id may have ended, and the job goes on until the last one does.
                yield job_event(identity.job, identity.job_state("running"), ts=now)

    def end_events(self, exit: CommandExit) -> Iterator[PlainEvent]:
        """Yield the end of everything that is still open, and the job's outcome."""
        identity, now = self._identity, exit.ended
        disk_bytes = exit.read_bytes + exit.written_bytes if exit.last_reading else None
        self._phases.series[identity.root_pid].add(ResourceSample(now, exit.cpu_s, disk_bytes))
        yield from self._phases.progress_events(now)
        yield from self._lose_exchanges(None, now)
        yield from self._report_unwritten(identity.root_pid, now)
        yield self._processes.end_root(exit)
        yield from self._processes.mark_survivors_stale(now)
        if not identity.is_scheduled:
            yield job_event(identity.job, identity.job_state(exit.state, ended=now, exit=exit.text), ts=now)

    @cached_property
    def _validator(self) -> "ProgramEventValidator":
        from jobtop.runner.program_events import ProgramEventValidator

        return ProgramEventValidator()

    def _pid_of(self, item: _Written) -> int:
        """Return the process that a written event belongs to: the one that its `pid` names, or else the root."""
        pid = item.get("pid")
        names_its_own_id = item.get("type") == "process" and "id" in item
        if type(pid) is int and pid > 0 and not names_its_own_id:
            return pid
        return self._identity.root_pid

    def _fill_defaults(self, item: _Written, now: float) -> _Written:
        """Return a written event with the time, job, process and node that it left out. It is not yet validated."""
        kind, identity = self._validator.type_of(item), self._identity
        defaults: _Written = {"ts": now}
        if kind == "job":
            defaults["id"] = identity.job
            if item.get("state") is not None and identity.reporter is not None and self._means_own_job(item.get("id")):
                defaults["reporter"] = identity.reporter
        elif self._means_own_job(item.get("job")):
            defaults["job"] = identity.job
            process = identity.process_id(self._pid_of(item))
            if kind == "process":
                defaults["id"] = process
            elif kind == "phase":
                defaults["process"] = process
            elif kind == "exchange":
                defaults.update(process=process, node=identity.node)
        if kind == "phase" and item.get("id") is None:
            defaults["id"] = self._phases.new_id()
        return item | {field: value for field, value in defaults.items() if item.get(field) is None}

    def _means_own_job(self, job: object) -> bool:
        return job is None or str(job) == self._identity.job

    def _accept(self, item: _Written, event: PlainEvent, now: float) -> Iterator[PlainEvent]:
        """Apply a valid event, which was written as `item`."""
        pid, kind = self._pid_of(item), event["type"]
        process = event.get("id" if kind == "process" else "process")
        is_own = event.get("job") == self._identity.job and process == self._identity.process_id(pid)
        if is_own and pid not in self._processes:
            yield self._processes.add(pid, started=None, now=now)
        if kind == "exchange":
            yield self._pair_exchange(event)
        elif kind == "phase":
            yield from self._apply_mark(item, event, pid if is_own else None)
        elif kind == "process" and is_own:
            yield from self._apply_own_process(item, event, pid)
        else:
            yield event

    def _apply_own_process(self, item: _Written, event: PlainEvent, pid: int) -> Iterator[PlainEvent]:
        if "pid_namespace" in item:
            self._processes.note_namespace(pid, item["pid_namespace"])
        elif "is_batching" in item:
            if item["is_batching"]:
                self._batching.add(pid)
            else:
                self._batching.discard(pid)
        elif event.get("run_ended"):
            # It has ended only once it has gone, which the next sample shows.
            self._processes.note_reported_end(pid, event["run_ended"])
            yield {field: value for field, value in event.items() if field != "run_ended"}
        else:
            yield event

    def _apply_mark(self, item: _Written, event: PlainEvent, pid: int | None) -> Iterator[PlainEvent]:
        if item.get("id") is None and item.get("name") is None:
            yield from self._phases.end_open(event.get("process"), event["ts"])
            return
        if pid in self._tree.members and pid not in self._phases.series:
            yield from self._phases.add_sample(pid, self._tree.resources_of(pid))
        yield from self._phases.apply_mark(event, pid, is_without_children=item.get("without_children") is True)

    def _pair_exchange(self, event: PlainEvent) -> PlainEvent:
        """Remember a start. Give an end its start's name and the elapsed time, for a relay that missed the start."""
        if "id" not in event:
            return event
        if event.get("life") == "start":
            put_bounded(self._open, event["id"], event, MAX_OPEN)
        elif (start := self._open.pop(event["id"], None)) is not None:
            name = {"name": start["name"]} if "name" in start else {}
            return {**name, "elapsed_s": max(0, round(event["ts"] - start["ts"], 6)), **event}
        return event

    def _lose_exchanges(self, process: str | None, now: float) -> Iterator[PlainEvent]:
        """End as lost the open exchanges of one process, or of all."""
        for exchange_id, start in list(self._open.items()):
            if process is None or start.get("process") == process:
                del self._open[exchange_id]
                yield {**start, "life": "lost", "ts": now}

    def _report_unwritten(self, pid: int, now: float) -> Iterator[PlainEvent]:
        """Yield a notice if a process has ended while its reporter held spans."""
        if pid in self._batching:
            self._batching.remove(pid)
            self.killed_while_batching += 1
            place = {"job": self._identity.job, "process": self._identity.process_id(pid)}
            yield {"type": "exchange", "ts": now, **place, **drop_fields(None)}


def _without_superseded(events: list[PlainEvent]) -> list[PlainEvent]:
    """Keep only the last of a process's events that set the same fields. A worker repeats its counts at every item."""
    keys: list[Hashable] = [
        (event.get("source"), event["job"], event["id"], *event) if event["type"] == "process" else index
        for index, event in enumerate(events)
    ]
    last_index = {key: index for index, key in enumerate(keys)}
    return [event for index, event in enumerate(events) if last_index[keys[index]] == index]
