"""The change log: each change of a node's, job's or process's state.

Changes are worked out from ordinary events, so every source has them, and a viewer finds the same ones as its relay.
Only those from before a viewer joined are sent to it. They go in `source` events, since an older viewer warns of an
unknown type of event.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple, Self

from jobtop.model.failures import FAILED_NODE_STATES, UNKNOWN_CAUSE, cause_of, has_failed
from jobtop.model.tables import RecordTable
from jobtop.protocol.events import Change, History, Job, Node, Process, Scope, SourceEvent, replace

MAX_CHANGES = 10_000
"""The most notable changes that are kept, and the most ordinary ones. Past it, the oldest tenth go."""
MAX_FAILURE_MINUTES = 5000
_LISTING_LAG_S = 60
"""How long before a first listing ended a job's state may have begun, and still be missing from it."""
_START_OF_STATE = {"pending": "submitted", "running": "started"}
ROUTINE_PROCESS_STATES = ("running", "sleeping", "disk-sleep", "idle", "hidden")
"""The states of a process that an operating system runs, which differ from one sample to the next."""
_CHANGES_PER_EVENT = 10
_SEQ = attrgetter("seq")


def is_interruption(change: Change) -> bool:
    """Return whether a job or process failed, was requeued or vanished."""
    if change.kind == "node":
        return False
    if change.cause is not None or change.node_failed:
        return True
    if change.kind != "job" or change.old_state != "running":
        return False
    # A job that is known to have ended by itself has not vanished, even if its outcome is unknown.
    return change.node_failed is None if change.new_state == "unknown" else change.new_state in ("pending", "running")


def is_node_outage(change: Change) -> bool:
    """Return whether a node went down or was lost, and was neither before."""
    has_failed_now = change.kind == "node" and change.new_state in FAILED_NODE_STATES
    return has_failed_now and change.old_state not in FAILED_NODE_STATES


def is_notable(change: Change) -> bool:
    """Return whether a change is an interruption, or a node's failure or return."""
    if change.kind == "node":
        return change.new_state in FAILED_NODE_STATES or change.old_state in FAILED_NODE_STATES
    return is_interruption(change)


class FailureCount(NamedTuple):
    """How many things failed in one minute."""

    time: float
    """The start of the minute."""
    nodes: int
    """Nodes that went down or were lost."""
    jobs: int
    """Jobs and processes that were interrupted."""


def count_failures(changes: Iterable[Change], earlier: Iterable[FailureCount] = ()) -> list[FailureCount]:
    """Return the failures among some changes by minute, in order, added to earlier counts."""
    counts: dict[float, list[int]] = defaultdict(lambda: [0, 0])
    for time, nodes, jobs in earlier:
        counts[time] = [nodes, jobs]
    for change in changes:
        if is_interruption(change):
            counts[change.time // 60 * 60][1] += 1
        elif is_node_outage(change):
            counts[change.time // 60 * 60][0] += 1
    return [FailureCount(time, *counts[time]) for time in sorted(counts)]


def first_time_of(change: Change) -> float:
    """Return the time that a change had before any correction of the clock."""
    return change.time if change.first_time is None else change.first_time


class ChangeLog(RecordTable):
    """One cluster's changes, in the order in which they were seen. Ordinary ones cannot push notable ones out."""

    __slots__ = (
        "_jobs_before_gap",
        "_nodes_before_gap",
        "_resent",
        "dropped_failures",
        "last_seq",
        "listed_at",
        "notable",
        "ordinary",
        "rewrites",
        "routine_states",
    )
    COPY_DEPTHS = (
        ("notable", 1),
        ("ordinary", 1),
        ("dropped_failures", 1),
        ("_nodes_before_gap", 1),
        ("_jobs_before_gap", 1),
    )

    def __init__(self) -> None:
        super().__init__()
        self.notable: list[Change] = []
        self.ordinary: list[Change] = []
        self.dropped_failures: list[FailureCount] = []
        """The failures among the notable changes that no longer fit, so that a chart of days still marks them."""
        self.last_seq = 0
        self.rewrites = 0
        """Counts the times that the log changed other than by growing."""
        self.listed_at: dict[Scope, float] = {}
        """When each scope was first listed. From then on, a record that appears is a change."""
        self.routine_states: dict[str, tuple[str, ...]] = {}
        """For `node` and `process`: the states that the source says come and go as part of ordinary work."""
        self._resent: set[tuple[str, str | None, str]] | None = None
        """While a relay sends its state, the things whose changes it has sent. Their records would repeat those."""
        self._nodes_before_gap: dict[str, Node] = {}
        """After a gap in a recording, the last records from before it, until the same things are listed again."""
        self._jobs_before_gap: dict[str, Job] = {}

    def __len__(self) -> int:
        return len(self.notable) + len(self.ordinary)

    @property
    def known_since(self) -> float | None:
        """The time from which changes are known, or None before any listing. The log outlasts a relay's restart."""
        if not self.listed_at:
            return None
        return min([*self.listed_at.values(), *(change.time for change in self.notable[:1] + self.ordinary[:1])])

    def records(self) -> Iterator[SourceEvent]:
        changes = self.after(0)
        for start in range(0, len(changes), _CHANGES_PER_EVENT):
            yield SourceEvent(changes=tuple(changes[start : start + _CHANGES_PER_EVENT]))

    def after(self, seq: int) -> list[Change]:
        """Return, in order, the changes that were seen after the one with this `seq`."""
        notable, ordinary = (each[bisect_right(each, seq, key=_SEQ) :] for each in (self.notable, self.ordinary))
        return sorted(notable + ordinary, key=_SEQ)

    def failures_by_minute(self) -> list[FailureCount]:
        """Return how many things failed in each minute in which any did, in order."""
        return count_failures(self.notable, self.dropped_failures)

    def records_not_in(self, newer: Self) -> list[Change]:
        return _dropped(self.notable, newer.notable) + _dropped(self.ordinary, newer.ordinary)

    def clear(self) -> None:
        self._nodes_before_gap, self._jobs_before_gap = {}, {}
        self._rewrite([], [])

    def remember_before_gap(self, nodes: Iterable[Node], jobs: Iterable[Job]) -> None:
        """Keep records that are about to be dropped, so that the next listing shows what changed in between."""
        self._nodes_before_gap |= {node.id: node for node in nodes}
        self._jobs_before_gap |= {job.id: job for job in jobs if job.state is not None}

    def note_listing(self, scope: Scope, now: float) -> None:
        """Take note that a scope has been listed in full."""
        self.listed_at.setdefault(scope, now)
        if scope == "nodes":
            self._nodes_before_gap = {}
        elif scope == "jobs":
            self._jobs_before_gap = {}

    def begin_catch_up(self) -> None:
        """Prepare for the changes and records that a relay resends, from which no change must be worked out."""
        self.listed_at, self._resent = {}, set()

    def end_catch_up(self, listed_at: dict[Scope, float]) -> None:
        """Go on from where the relay is."""
        self.listed_at, self._resent = dict(listed_at), None

    def restore_dropped(self, history: History) -> None:
        """Adopt a relay's counts of the failures that it no longer lists."""
        if history.resends_changes:
            self.dropped_failures = list(map(FailureCount._make, history.dropped_failures[-MAX_FAILURE_MINUTES:]))

    def add_resent(self, changes: Iterable[Change]) -> None:
        """Add changes that a relay has sent."""
        for change in changes:
            self._append(replace(change, seq=self.last_seq + 1))
            if self._resent is not None and len(self._resent) < 2 * MAX_CHANGES:
                self._resent.add((change.kind, change.job, change.id))

    def shift_times(self, shift_s: float) -> None:
        """Move every time, as the cluster's clock has moved."""
        self.listed_at = {scope: max(0, moment + shift_s) for scope, moment in self.listed_at.items()}
        self.dropped_failures = [each._replace(time=max(0, each.time + shift_s)) for each in self.dropped_failures]
        if len(self):
            notable, ordinary = (
                [replace(each, time=max(0, each.time + shift_s), first_time=first_time_of(each)) for each in changes]
                for changes in (self.notable, self.ordinary)
            )
            self._rewrite(notable, ordinary)

    def note_node(self, old: Node | None, new: Node, ts: float | None, now: float) -> None:
        """Log a node's new state. If the old one was a failure, keep its start and reason, which the record loses."""
        if old is None and (old := self._nodes_before_gap.pop(new.id, None)) is not None and old.state == new.state:
            return
        routine = self.routine_states.get("node", ())
        if old is not None and old.state in routine and new.state in routine:
            return
        if old is not None or self._is_new_since_listing("nodes", new.since):
            failed = old if old is not None and old.state in FAILED_NODE_STATES else None
            self._append_unless_resent(
                Change(
                    seq=self.last_seq + 1,
                    time=_time_of(new.since if old is None or new.since != old.since else None, ts, now),
                    kind="node",
                    id=new.id,
                    old_state=None if old is None else old.state,
                    new_state=new.state,
                    reason=new.reason or (new.detail if new.state in FAILED_NODE_STATES else None),
                    cause=None if failed is None else failed.reason or failed.detail,
                    started=None if failed is None else failed.since or failed.seen_changed,
                )
            )

    def note_job(self, old: Job | None, new: Job, ts: float | None, now: float, *, has_failed_task: bool) -> None:
        """Log a job's new state or restart, if it has one. An array whose tasks failed is not one more failure."""
        if old is None or old.state is None:
            old = self._jobs_before_gap.pop(new.id, None) if new.state is not None else None
        # A job may count its processes' restarts too, and those leave its own start as it was.
        is_restart = old is not None and _has_restarted(old, new) and new.started not in (None, old.started)
        if new.state is None or (old is not None and new.state == old.state and not is_restart):
            return
        field = _START_OF_STATE.get(new.state, "ended")
        own_time = getattr(new, field) if old is None or getattr(new, field) != getattr(old, field) else None
        if old is None and not self._is_new_since_listing("jobs", own_time):
            return
        # A requeued job no longer says where it ran, or says where it runs now.
        run = old if old is not None and old.state == "running" and old.nodes else new
        cause = cause_of(new) if has_failed(new) else None
        detail = new.detail if new.state == "unknown" and old is not None and new.detail != old.detail else None
        self._append_unless_resent(
            Change(
                seq=self.last_seq + 1,
                time=_time_of(own_time, ts, now),
                kind="job",
                id=new.id,
                job=new.id,
                parent=new.parent,
                nodes=run.nodes or None,
                old_state=None if old is None else old.state,
                new_state=new.state,
                reason=_reason_with_cause(new.reason, cause) or ("restarted" if is_restart else detail),
                cause=None if has_failed_task else cause,
                node_failed=None if has_failed_task else new.node_failed,
                started=run.started,
            )
        )

    def note_process(self, old: Process | None, new: Process, ts: float | None, now: float) -> None:
        """Log a process's new state, failure or restart, if it has one. One that appears counts only if it failed."""
        is_restart = old is not None and _has_restarted(old, new)
        is_failure = is_restart or (has_failed(new) and not (old is not None and has_failed(old)))
        is_node_failure = new.node_failed and not (old is not None and old.node_failed)
        old_state, new_state = None if old is None else _state_of(old), _state_of(new)
        if old is None and not self._is_new_since_listing("processes", new.run_ended):
            return
        routine = self.routine_states.get("process", ROUTINE_PROCESS_STATES)
        is_routine = old_state in routine and new_state in routine
        has_new_state = old_state and new_state and new_state != old_state and not is_routine
        if not (is_failure or is_node_failure or has_new_state):
            return
        fields = ("run_ended", "restarted", "run_started")
        own_times = (getattr(new, field) for field in fields if getattr(new, field) != getattr(old, field, None))
        cause = cause_of(new) if is_failure else None
        node = old.node if old is not None and old.node and is_failure else new.node
        self._append_unless_resent(
            Change(
                seq=self.last_seq + 1,
                time=_time_of(next(filter(None, own_times), None), ts, now),
                kind="process",
                id=new.id,
                job=new.job,
                nodes=(node,) if node else None,
                old_state=old_state,
                new_state=new_state,
                reason=new.reason or (f"restarted: {cause}" if is_restart else cause),
                cause=cause,
                node_failed=new.node_failed,
                started=(old or new).run_started,
            )
        )

    def _is_new_since_listing(self, scope: Scope, own_time: float | None) -> bool:
        """Return whether a record that has just appeared is a change, and not one that was only fetched later."""
        listed_at = self.listed_at.get(scope)
        return listed_at is not None and (own_time is None or own_time >= listed_at - _LISTING_LAG_S)

    def _append_unless_resent(self, change: Change) -> None:
        if not self._resent or (change.kind, change.job, change.id) not in self._resent:
            self._append(change)

    def _append(self, change: Change) -> None:
        changes = self.notable if is_notable(change) else self.ordinary
        if len(changes) >= MAX_CHANGES:
            if changes is self.notable:
                counts = count_failures(changes[: MAX_CHANGES // 10], self.dropped_failures)
                self.dropped_failures = counts[-MAX_FAILURE_MINUTES:]
            del changes[: MAX_CHANGES // 10]
            self.evicted += MAX_CHANGES // 10
            self.rewrites += 1
        changes.append(change)
        self.last_seq += 1
        self.version += 1

    def _rewrite(self, notable: list[Change], ordinary: list[Change]) -> None:
        self.notable, self.ordinary = notable, ordinary
        self.rewrites += 1
        self.version += 1


def _time_of(own_time: float | None, ts: float | None, now: float) -> float:
    """Return when a change happened: by the record's own time for its new state, else by its event's, else now."""
    return min(now, own_time or ts or now)


def _reason_with_cause(reason: str | None, cause: str | None) -> str | None:
    """Return a job's reason, led by the cause of its failure if the reason is only a word such as NonZeroExitCode."""
    if reason and reason.isidentifier() and cause not in (None, reason, UNKNOWN_CAUSE):
        return f"{cause} ({reason})"
    return reason or cause


def _has_restarted(old: Job | Process, new: Job | Process) -> bool:
    return old.restarts is not None and (new.restarts or 0) > old.restarts


def _state_of(process: Process) -> str | None:
    """Return a process's state, or for one that reports none, what its other fields say."""
    if process.state:
        return process.state
    if has_failed(process):
        return "failed"
    if process.run_ended is not None:
        return "ended"
    return None if process.run_started is None else "running"


def _dropped(older: list[Change], newer: list[Change]) -> list[Change]:
    """Return the changes that a later copy of a list no longer has."""
    first_kept = next((index for index, change in enumerate(older) if newer and change is newer[0]), len(older))
    return older[:first_kept]
