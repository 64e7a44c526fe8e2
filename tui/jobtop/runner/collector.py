"""Everything that is said about one run: its samples and the program's own events, joined."""

from collections.abc import Iterator

from msgspec import to_builtins

from jobtop.model.exchanges.tracker import MAX_OPEN
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Exchange, Upsert
from jobtop.protocol.framing import Batch, RawEvent
from jobtop.protocol.validation import RejectedEvent, canonical_spelling, validate_events
from jobtop.report.identity import JobIdentity
from jobtop.report.resources import ResourceSample
from jobtop.report.sinks import drop_notice
from jobtop.runner.child import CommandExit
from jobtop.runner.phases import PhaseProfiler
from jobtop.runner.processes import REPORT_S, ProcessTracker
from jobtop.runner.tree import ProcessTree

_OTHER_TYPE = "type: expected exchange, phase, process, job or node"


class EventCollector:
    def __init__(self, identity: JobIdentity, tree: ProcessTree, started: float) -> None:
        self.stream = Fleet().add_stream("JOBTOP_EVENTS")
        """Serves only to count what is rejected, as any stream does."""
        self.peak_rss_bytes = 0
        self._identity = identity
        self._tree = tree
        self._started = self._reported_at = started
        self._processes = ProcessTracker(identity)
        self._phases = PhaseProfiler(identity, ResourceSample(started, 0, 0))
        self._open: dict[str, RawEvent] = {}
        """The starts of exchanges that have not ended."""
        self._batching: set[int] = set()
        """The pids whose reporter holds spans that it has yet to write."""
        self.killed_while_batching = 0

    def start_events(self, name: str) -> Iterator[RawEvent]:
        yield self._identity.job_start(name, self._started) | {"ts": self._started}
        yield self._processes.add(self._identity.root_pid, self._started, self._started)

    def needs_sample(self, batch: Batch) -> bool:
        """Whether the program has marked a phase, or a process has spoken that has not been seen."""
        return any(
            item.get("type") == "phase" or self._pid_of(item) not in self._processes
            for item in batch.items
            if isinstance(item, dict)
        )

    def sample(self, now: float) -> Iterator[RawEvent]:
        tree = self._tree
        tree.sample(now)
        self._processes.check_unsampled()
        yield from self._processes.apply_readings(tree.members, now)
        yield from self._processes.mark_hidden(tree.hidden, now)
        for pid in self._phases.series.keys() & tree.members.keys():
            usage = tree.resources_of(pid)
            self.peak_rss_bytes = max(self.peak_rss_bytes, usage.rss_bytes)
            yield from self._phases.add_sample(pid, usage)

    def apply_batch(self, batch: Batch, now: float) -> Iterator[RawEvent]:
        """Fill in and check what the program wrote."""
        return iter(_without_superseded(list(self._validate(batch, now))))

    def _validate(self, batch: Batch, now: float) -> Iterator[RawEvent]:
        filled = [self._fill_defaults(item, now) if isinstance(item, dict) else item for item in batch.items]
        for index, (item, event) in enumerate(zip(batch.items, validate_events(filled), strict=True)):
            if isinstance(event, Exchange) and event.life == "start" and event.id is None:
                event = RejectedEvent("exchange.id: required when life is start")
            if isinstance(item, dict) and isinstance(event, Exchange | Upsert):
                yield from self._accept(item, to_builtins(event), now)
            elif isinstance(event, RejectedEvent):
                self.stream.reject(event, batch.location(index))
            else:
                self.stream.reject(RejectedEvent(_OTHER_TYPE), batch.location(index))

    def reconcile(self, now: float) -> Iterator[RawEvent]:
        """Call after a sample, once all that was written before it has been taken."""
        for pid in self._processes.ended_pids(self._tree.members, self._tree.hidden):
            yield from self._phases.end_process(pid, now)
            yield from self._lose_exchanges(self._identity.process_id(pid), now)
            yield from self._note_unwritten(pid, now)
            yield self._processes.end(pid, now)
        if now - self._reported_at >= REPORT_S:
            self._reported_at = now
            yield from self._phases.progress_events(now)
            if self._identity.is_shared and not self._identity.is_scheduled:
                # Another run under the same id may have ended, and the job goes on until the last one does.
                yield self._identity.job_state("running") | {"ts": now}

    def end_events(self, ending: CommandExit) -> Iterator[RawEvent]:
        now = ending.ended
        disk_bytes = ending.read_bytes + ending.written_bytes if ending.last_reading else None
        self._phases.series[self._identity.root_pid].add(ResourceSample(now, ending.cpu_s, disk_bytes))
        yield from self._phases.progress_events(now)
        yield from self._lose_exchanges(None, now)
        yield from self._note_unwritten(self._identity.root_pid, now)
        yield self._processes.end_root(ending)
        yield from self._processes.mark_survivors_stale(now)
        if not self._identity.is_scheduled:
            yield self._identity.job_state(ending.state, now, ending.text) | {"ts": now}

    def _note_unwritten(self, pid: int, now: float) -> Iterator[RawEvent]:
        if pid in self._batching:
            self._batching.remove(pid)
            self.killed_while_batching += 1
            identity = self._identity
            yield drop_notice(None) | {"job": identity.job, "process": identity.process_id(pid), "ts": now}

    def _pid_of(self, item: RawEvent) -> int:
        pid = item.get("pid")
        is_named_by_pid = type(pid) is int and pid > 0 and not (item.get("type") == "process" and "id" in item)
        return item["pid"] if is_named_by_pid else self._identity.root_pid

    def _fill_defaults(self, item: RawEvent, now: float) -> RawEvent:
        kind, identity = canonical_spelling(str(item.get("type"))), self._identity
        own: RawEvent = {"ts": now}
        if kind == "job":
            own["id"] = identity.job
            if item.get("state") is not None and (item.get("id") is None or str(item["id"]) == identity.job):
                own.update(identity.reporter())
        elif item.get("job") is None or str(item["job"]) == identity.job:
            own["job"] = identity.job
            process = identity.process_id(self._pid_of(item))
            if kind == "process":
                own["id"] = process
            elif kind != "node":
                own.update(process=process, node=identity.node)
        if kind == "phase" and item.get("id") is None:
            own["id"] = self._phases.new_id()
        filled = own | item
        return filled | {field: own[field] for field in own if filled[field] is None}

    def _accept(self, item: RawEvent, event: RawEvent, now: float) -> Iterator[RawEvent]:
        kind, pid = event["type"], self._pid_of(item)
        process = event.get("id" if kind == "process" else "process")
        is_ours = event.get("job") == self._identity.job and process == self._identity.process_id(pid)
        if is_ours and pid not in self._processes:
            yield self._processes.add(pid, None, now)
        if kind == "exchange":
            yield self._pair_exchange(event)
        elif kind == "phase":
            yield from self._apply_mark(item, event, pid if is_ours else None)
        elif kind == "process" and is_ours and "pid_namespace" in item:
            self._processes.note_namespace(pid, item["pid_namespace"])
        elif kind == "process" and is_ours and "is_batching" in item:
            (self._batching.add if item["is_batching"] else self._batching.discard)(pid)
        elif kind == "process" and is_ours and event.get("run_ended"):
            # It has ended only once it has gone, which the next sample shows.
            self._processes.note_reported_end(pid, event.pop("run_ended"))
            yield event
        else:
            yield event

    def _apply_mark(self, item: RawEvent, event: RawEvent, pid: int | None) -> Iterator[RawEvent]:
        if item.get("id") is None and item.get("name") is None:
            yield from self._phases.end_open(event.get("process"), event["ts"])
            return
        if pid in self._tree.members and pid not in self._phases.series:
            yield from self._phases.add_sample(pid, self._tree.resources_of(pid))
        yield from self._phases.apply_mark(event, pid, is_without_children=item.get("without_children") is True)

    def _pair_exchange(self, event: RawEvent) -> RawEvent:
        if event.get("life") == "start":
            self._open[event["id"]] = event
            if len(self._open) > MAX_OPEN:
                del self._open[next(iter(self._open))]
        elif (start := self._open.pop(event.get("id", ""), None)) is not None:
            # Whole in itself, for a relay that has missed the start.
            return {"name": start.get("name"), "elapsed_s": max(0, round(event["ts"] - start["ts"], 6))} | event
        return event

    def _lose_exchanges(self, process: str | None, now: float) -> Iterator[RawEvent]:
        for start in [start for start in self._open.values() if process in (None, start.get("process"))]:
            yield self._open.pop(start["id"]) | {"life": "lost", "ts": now}


def _without_superseded(events: list[RawEvent]) -> list[RawEvent]:
    """Keep only the last of a process's events that set the same fields. A worker restates its counts at every item."""
    keys = [
        (event.get("source"), event["job"], event["id"], *event) if event["type"] == "process" else index
        for index, event in enumerate(events)
    ]
    last = {key: index for index, key in enumerate(keys)}
    return [event for index, event in enumerate(events) if last[keys[index]] == index]
