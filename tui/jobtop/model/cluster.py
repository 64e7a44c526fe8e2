"""One monitored system, and the fold that applies each event to it."""

from collections.abc import Hashable
from typing import NamedTuple, assert_never

from jobtop.model.activity import UNSEEN, Activity, Utilization
from jobtop.model.changes import ChangeLog
from jobtop.model.clock import TOLERANCE_S, Clock
from jobtop.model.description import SourceDescription
from jobtop.model.exchanges.tracker import ExchangeTracker
from jobtop.model.jobs.per_job import PerJobTable
from jobtop.model.jobs.table import JobTable
from jobtop.model.label_names import LabelNames
from jobtop.model.nodes import NodeTable, Peaks
from jobtop.model.tables import RecordTable
from jobtop.protocol.events import (
    ABSENT,
    SCOPES,
    Event,
    Exchange,
    History,
    Job,
    LinkState,
    Node,
    Phase,
    Process,
    Recording,
    Scope,
    SourceEvent,
    Sync,
    Tick,
)
from jobtop.protocol.validation import RejectedEvent

_RELAYS_KEPT = 100


class Link(NamedTuple):
    """Whether the data of one scope is current, and if not, why."""

    state: LinkState = "up"
    reason: str | None = None
    since: float = 0
    """When the data stopped being current, on the source's clock."""


class ClockWarning(NamedTuple):
    """A report that two clocks disagreed."""

    text: str
    moment: float


class Cluster(SourceDescription):
    """Everything known about one monitored system. Users and the protocol call it a source."""

    __slots__ = (
        "_combined_peaks",
        "_evicted_upstream",
        "activity",
        "changes",
        "clock",
        "clock_warning",
        "exchanges",
        "first_relays",
        "jobs",
        "label_names",
        "links",
        "name",
        "nodes",
        "notes",
        "outage_counts",
        "partial",
        "polled_at",
        "recording",
        "synced",
    )
    COPY_DEPTHS = (("links", 1), ("state_names", 1), ("_evicted_upstream", 1))

    def __init__(self, name: str, exchanges: ExchangeTracker, combined_peaks: Peaks, wall: float) -> None:
        super().__init__()
        self.name = name
        self.polled_at: dict[Scope, float] = {}
        """When each scope was last read, for those that the source polls."""
        self.notes: dict[Scope, str] = {}
        """What the source says that its figures leave out."""
        self.recording: Recording | None = None
        """The last `recording` event, which is not an `end` if the file was truncated."""
        self.clock = Clock(wall)
        self.clock_warning: ClockWarning | None = None
        """The last time that clocks were found to disagree."""
        self.links = dict.fromkeys(SCOPES, Link())
        self.outage_counts = dict.fromkeys(SCOPES, 0)
        """How often each scope's link has gone down. It shows an outage that began and ended between two checks."""
        self.synced: set[Scope] = set()
        """The scopes that have finished a sync."""
        self.partial: set[Scope] = set()
        """The scopes whose first sync broke off, and that have not finished one since."""
        self.changes = ChangeLog()
        self.nodes = NodeTable(combined_peaks, self.changes)
        self.jobs = JobTable(self.changes)
        self.exchanges = exchanges
        self.label_names = LabelNames()
        self.activity = Activity(wall)
        self._combined_peaks = combined_peaks
        self._evicted_upstream: dict[str, int] = {}
        self.first_relays: tuple[str, ...] = ()
        """The epochs of the relay or recording that is nearest to the source, its present run last."""

    @property
    def tables(self) -> dict[str, RecordTable]:
        """Every table of records by its plural name. A new one joins snapshots by being listed here.

        They are sent in this order, so a table comes after those that its records need.
        """
        return {
            "changes": self.changes,
            "nodes": self.nodes,
            "jobs": self.jobs,
            "processes": self.jobs.processes,
            "phases": self.jobs.phases,
            "usage": self.jobs.usage,
        }

    @property
    def scope_tables(self) -> dict[Scope, NodeTable | JobTable | PerJobTable[Process]]:
        """The tables that can be synced, by scope."""
        return {"nodes": self.nodes, "jobs": self.jobs, "processes": self.jobs.processes}

    @property
    def version(self) -> Hashable:
        """A value that changes with anything worth drawing at once, exchanges apart."""
        versions = [table.version for table in self.tables.values()]
        return (self.description_version, *self.notes.items(), frozenset(self.syncing), *self.links.values(), *versions)

    @property
    def syncing(self) -> set[Scope]:
        """The scopes whose sync has begun and not ended."""
        return {scope for scope, table in self.scope_tables.items() if table.seen_in_sync is not None}

    @property
    def utilization(self) -> Utilization:
        """What is in use now, or `UNSEEN` while the link for nodes is not up."""
        return self.nodes.utilization if self.links["nodes"].state == "up" else UNSEEN

    @property
    def evicted(self) -> dict[str, int]:
        """How many of each kind of thing were dropped to stay within the bounds, here or by a relay."""
        counts = {kind: table.evicted for kind, table in self.tables.items()}
        counts["open exchanges"] = self.exchanges.evicted
        counts = {kind: max(count, self._evicted_upstream.get(kind, 0)) for kind, count in counts.items()}
        return {kind: count for kind, count in counts.items() if count}

    def has_data(self, scope: Scope | None) -> bool:
        """Whether anything is known of a scope, if only that it is empty. None asks about any, and exchanges."""
        if scope is None:
            return self.exchanges.last_seq > 0 or any(map(self.has_data, SCOPES))
        has_phases = scope == "processes" and self.jobs.phases.version > 0
        return scope in self.synced or self.scope_tables[scope].version > 0 or has_phases

    def apply(self, event: Event, wall: float) -> int | None:
        """Apply one event, or raise `RejectedEvent` and change nothing. `wall` is the machine's time.

        For an exchange that made or closed a row, return that row's seq.
        """
        if type(event) is Exchange:
            if event.id is None and event.life in ("start", "lost") and event.seq is None:
                raise RejectedEvent(f"exchange.id: required when life is {event.life}")
        elif type(event) is Node and not (event.state or event.removed or event.id in self.nodes.by_id):
            raise RejectedEvent("node.state: required for a new node", event.id)
        clock = self.clock
        # A producer's machine has a clock of its own, which must not move the source's.
        if event.origin is None or event.at is not None:
            if not clock.is_set and (moment := event.ts if event.at is None else event.at) is not None:
                self._set_clock(moment, wall)
            elif type(event) is Tick:
                self._correct_clock(event, wall)
            clock.follow(event, wall)
        # Ahead of the `match`, because most events are exchanges.
        if type(event) is Exchange:
            if event.labels:
                self.label_names.add("exchange", event.labels)
            return self.exchanges.apply(event, clock.now)
        if labels := getattr(event, "labels", None):
            self.label_names.add(str(event.__struct_config__.tag), labels)
        match event:
            case Node():
                self.update_activity()
                self.nodes.upsert(event, clock.now)
            case Job():
                self.jobs.upsert(event, clock.now)
            case Process() | Phase():
                self.jobs.upsert_process_or_phase(event, clock.now)
            case Sync():
                self._apply_sync(event)
            case SourceEvent():
                self._apply_source_event(event)
            case History():
                self._apply_history_event(event, wall)
            case Recording():
                self.recording = event
                if event.stage == "clock":
                    self.clock.is_set = False
            case Tick():
                pass  # It only moves the clock.
            case _:
                assert_never(event)
        return None

    def advance_clock(self, wall: float) -> None:
        """Let time pass on a live cluster's clock."""
        # A relay keeps time for its viewers, for as long as they are connected.
        if not self.clock.is_relayed or all(link.state != "up" for link in self.links.values()):
            self.clock.advance(wall)

    def update_activity(self) -> None:
        """Bring the activity sums up to the clock. Must precede any change to what they measure."""
        if self.clock.now > self.activity.now:
            self.activity.advance(self.clock.now, self.utilization)

    def _correct_clock(self, tick: Tick, wall: float) -> None:
        """Set the clock if a tick says to, or shows that a relay's was set back while we were disconnected."""
        moment = tick.ts if tick.at is None else tick.at
        if moment is not None and (tick.step_s is not None or (tick.at and moment < self.clock.now - TOLERANCE_S)):
            self._set_clock(moment, wall)
            if tick.step_s:
                self._shift_seen_times(tick.step_s)

    def _shift_seen_times(self, shift_s: float) -> None:
        self.nodes.shift_seen_times(shift_s)
        self.jobs.shift_seen_times(shift_s)
        self.changes.shift_times(shift_s)

    def _set_clock(self, moment: float, wall: float) -> None:
        """Move the clock without any time passing."""
        self.update_activity()
        shift_s = moment - self.clock.now
        self.links = {scope: link._replace(since=max(0, link.since + shift_s)) for scope, link in self.links.items()}
        if not self.clock.is_set:
            # What came before the first ts was stamped with the machine's time, which may be years off.
            self._shift_seen_times(shift_s)
            self.exchanges.shift_starts(shift_s)
        self.clock.set(moment, wall)
        self.activity.now = moment

    def _apply_sync(self, event: Sync) -> None:
        scopes = SCOPES if event.scope is None else event.scope
        if event.stage == "begin":
            self._mark_syncing(scopes, is_syncing=True)
            return
        finished = self.syncing.intersection(scopes)
        self.synced |= finished
        self.partial -= finished
        for scope in finished:
            self.changes.note_listing(scope, self.clock.now)
        if "nodes" in scopes:
            self.update_activity()
            self.nodes.end_sync()
        if "jobs" in scopes:
            self.jobs.end_job_sync(self.clock.now)
        if "processes" in scopes:
            self.jobs.end_process_sync(self.clock.now)

    def _mark_syncing(self, scopes: tuple[Scope, ...], *, is_syncing: bool) -> None:
        for scope in scopes:
            self.scope_tables[scope].seen_in_sync = set() if is_syncing else None

    def _apply_source_event(self, event: SourceEvent) -> None:
        self.update_description(event)
        if event.routine_states is not None:
            self.changes.routine_states = event.routine_states
        if event.clock_warning is not None:
            self.clock_warning = ClockWarning(event.clock_warning, event.ts or self.clock.now)
        if event.epoch is not None and event.first_epochs is not None:
            self.exchanges.numbering.enter_epoch(event.epoch, event.first_epochs, self.exchanges.last_seq)
        scopes = SCOPES if event.scope is None else event.scope
        if event.polled_at is not None:
            self.polled_at |= dict.fromkeys(scopes, event.polled_at)
        if event.note is not ABSENT:
            for scope in scopes:
                if event.note:
                    self.notes[scope] = event.note
                else:
                    self.notes.pop(scope, None)
        if event.link is not None:
            self._set_links(scopes, event.link, event.reason, event.link_since)
        if event.partial is not None:
            self.partial = set(event.partial)
        if event.changes is not None:
            self.changes.add_resent(event.changes)
        if event.usage is not None:
            self.jobs.add_resent_usage(event.usage)
        if event.listed_at is not None:
            self.changes.end_catch_up(event.listed_at)

    def _set_links(self, scopes: tuple[Scope, ...], state: LinkState, reason: str | None, since: float | None) -> None:
        self.update_activity()
        since = self.clock.now if since is None else since
        for scope in scopes:
            old = self.links[scope]
            is_same_outage = old.state != "up" and state != "up"
            if old.state == "up" and state != "up":
                self.outage_counts[scope] += 1
            self.links[scope] = Link(state, reason, min(old.since, since) if is_same_outage else since)
        self.jobs.set_processes_seen(self.clock.now, is_seen=self.links["processes"].state == "up")
        if state != "up":
            # The rest of a sync that was cut short may never come, and must not count as missing.
            self.partial |= self.syncing.intersection(scopes) - self.synced
            self._mark_syncing(scopes, is_syncing=False)

    def _apply_history_event(self, history: History, wall: float) -> None:
        """Apply what a relay sends before its records: drop what is out of date, and adopt its peaks and activity."""
        before, received = self.first_relays, history.first_relays or (history.epoch,)
        self.first_relays = (*(epoch for epoch in before if epoch not in received), *received)[-_RELAYS_KEPT:]
        is_known = received[-1] in before
        self.changes.begin_catch_up()
        if is_known or (before and history.continues):
            # The relay is about to resend all that it has. A sync alone would keep finished jobs that it removed.
            # A recording has what the relay showed, so nothing outlasts a restart there either.
            self.update_activity()
            if not is_known:
                self.changes.remember_before_gap(self.nodes.by_id.values(), self.jobs.by_id.values())
            for table in self.tables.values():
                if table is not self.changes or history.resends_changes:
                    table.clear()
            self.synced.clear()
        elif before:
            # The first relay has restarted and lost its producers, and no sync touches what they pushed.
            self.update_activity()
            self.nodes.clear(only_pushed=True)
            self.jobs.mark_producers_stale(self.clock.now)
        # After that restart, a viewer remembers more than the relay does, and keeps its own.
        if (is_known or self.activity.total.active_percent is None) and history.activity is not None:
            if history.at is not None:
                self._set_clock(history.at, wall)
            self.update_activity()
            self.activity.restore(history)
            self.changes.restore_dropped(history)
        self.nodes.peaks.raise_to(history.peaks)
        self._combined_peaks.raise_to(history.peaks)
        self._combined_peaks.raise_to(history.combined_peaks)
        self._evicted_upstream = history.evicted
        self.exchanges.resume(history)
