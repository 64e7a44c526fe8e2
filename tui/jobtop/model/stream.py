"""The model's record of one source's connection: validates its events, and routes each to its cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import floor
from typing import NamedTuple

from msgspec import EncodeError, json

from jobtop.model.cluster import Cluster, Link
from jobtop.model.registry import ClusterRegistry
from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import (
    MAX_ID_CHARS,
    MAX_TEXT_CHARS,
    PROTOCOL_VERSION,
    BaseEvent,
    Event,
    Exchange,
    LinkState,
    SourceEvent,
    Sync,
    Tick,
    replace,
)
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.protocol.validation import RejectedEvent, ValidationResult, validate_events

MAX_SOURCES = 256
MAX_CAUSES = 100
"""How many causes of rejection are listed, and as many unknown fields."""
MAX_REJECTION_SECONDS = 10_000
MAX_EXAMPLE_CHARS = 500
SILENCE_S = 2
"""How long a new connection may bring no data before its link is reported as down for that reason."""
NO_DATA_YET = "connected, but no data has come yet"

EventListener = Callable[[Cluster, Event, int | None], None]
"""Called with each accepted event, its cluster, and what `Cluster.apply` returned."""


class NewerProtocol(Exception):
    """The stream uses a protocol version that this jobtop would misread."""


class Rejection(NamedTuple):
    """All the events that were rejected for one cause."""

    cause: str
    first_location: str
    example: str | None
    times: int

    def __str__(self) -> str:
        example = f", got {self.example}" if self.example else ""
        others = f" (and {self.times - 1:,} more like it)" if self.times > 1 else ""
        return f"{self.first_location}: {self.cause}{example}{others}"


class UnusedMessages(NamedTuple):
    """All that a stream has sent, while none of it has given an event to show."""

    example: str = ""
    """The start of the first message."""
    is_mapped: bool = False
    total: int = 0
    ticks: int = 0
    """How many were ticks, which are accepted but show nothing. Other systems send a type of that name too."""


class Stream(Mutable):
    """One connection or file: its link, the clusters that it carries, and counts of what was wrong in it."""

    __slots__ = (
        "_connected_at",
        "_has_received_events",
        "_own_name",
        "_registry",
        "accepted",
        "address",
        "clusters",
        "fixed_epoch",
        "given_name",
        "has_ended",
        "ignored",
        "is_live",
        "link",
        "listener",
        "rejected_by_second",
        "rejections",
        "skipped",
        "unused",
    )
    COPY_DEPTHS = (("rejected_by_second", 1),)

    def __init__(self, registry: ClusterRegistry, address: str, name: str | None, *, is_live: bool) -> None:
        self.address = address
        self.given_name = name
        self.is_live = is_live
        """Whether its clocks advance between events."""
        self.fixed_epoch: str | None = None
        """An epoch for a source whose every reading gives the same rows, so that any relay numbers them alike."""
        self.has_ended = False
        self.link: Link | None = None
        """The connection's own state; None before the first attempt has an outcome."""
        self.clusters: dict[str | None, Cluster] = {}
        """The clusters that it carries, by the `source` field of their events."""
        self.accepted = 0
        self.skipped = 0
        """How many events were of an unknown type."""
        self.rejections: dict[str, Rejection] = {}
        self.rejected_by_second: deque[tuple[float, int]] = deque(maxlen=MAX_REJECTION_SECONDS)
        """The count of rejected events as it stood at each second in which it grew, for going back in time."""
        self.ignored: dict[tuple[str, str], int] = {}
        """How often each unknown field came, by its event's type and its name."""
        self.unused: UnusedMessages | None = UnusedMessages()
        """What has come while no event has been accepted; from then on None."""
        self.listener: EventListener | None = None
        self._registry = registry
        self._own_name: str | None = None
        """The name that the source gave itself in its first event."""
        self._connected_at: float | None = None
        """When a connection was made again, while it has brought no data."""
        self._has_received_events = False
        """Whether the present connection has brought any event."""

    @property
    def name(self) -> str:
        """The name of its main cluster, else the user's name for it, else its address."""
        return self.clusters[None].name if None in self.clusters else self.given_name or self.address

    @property
    def is_connected(self) -> bool:
        """Whether the connection itself is up, whatever the links of its clusters say."""
        return self.link is not None and self.link.state == "up"

    @property
    def first_cluster(self) -> Cluster | None:
        """The cluster that appeared first, if any has."""
        return next(iter(self.clusters.values()), None)

    def is_clock_running(self, cluster: Cluster) -> bool:
        """Whether a cluster's clock is running; or in a recording, whether it was."""
        if self.is_live:
            return not self.has_ended
        return cluster.recording is not None and not cluster.recording.stopped

    def truncated_recordings(self) -> list[Cluster]:
        """Return the clusters whose recording has been read to its end, and that end is not a clean one."""
        clusters = self.clusters.values() if self.has_ended else ()
        return [each for each in clusters if each.recording is not None and each.recording.stage != "end"]

    @property
    def rejected(self) -> int:
        """How many events were rejected, for any cause."""
        return sum(rejection.times for rejection in self.rejections.values())

    def rejected_until(self, moment: float) -> int | None:
        """Return how many events had been rejected by a moment, or None if that is no longer known."""
        is_complete = len(self.rejected_by_second) < MAX_REJECTION_SECONDS
        counts = (count for second, count in reversed(self.rejected_by_second) if second <= moment)
        return next(counts, 0 if is_complete else None)

    def apply_batch(self, batch: Batch, wall: float) -> None:
        """Validate a batch and apply its events. `wall` is the machine's time.

        An invalid event is counted and left out. Raises `NewerProtocol` if the stream cannot be read at all.
        """
        self._advance_clocks(wall)
        events = validate_events(batch.items, self.count_ignored_field)
        if not self.is_connected:
            events = self._update_link_from(events, wall, has_messages=bool(batch.messages))
        clusters, listener = self.clusters, self.listener
        for index, event in enumerate(events):
            # Most events are exchanges, which pass these checks with one test.
            if type(event) is not Exchange:
                if event is None:
                    self.skipped += 1
                    continue
                if isinstance(event, RejectedEvent):
                    self.reject(event, batch.location(index))
                    continue
                if type(event) is SourceEvent and (event.protocol or 0) > PROTOCOL_VERSION:
                    raise NewerProtocol(f"speaks protocol {event.protocol}, not {PROTOCOL_VERSION}; upgrade jobtop")
                if type(event) is SourceEvent and not self.is_live:
                    event = replace(event, from_file=None)
            try:
                cluster = clusters.get(event.source) or self._open_cluster(event, wall)
                seq = cluster.apply(event, wall)
            except RejectedEvent as rejection:
                self.reject(rejection, batch.location(index))
                continue
            self.accepted += 1
            if listener is not None:
                listener(cluster, event, seq)
        if self.unused is not None:
            self._note_unused(self.unused, batch, events)
        self._check_clocks(wall)
        self._finish_batch()

    @contextmanager
    def producer_batch(self, wall: float) -> Iterator[Callable[[Cluster, Event], int | None]]:
        """Give a function that applies a producer's events, which affect neither the link nor the stream's counts."""
        self._advance_clocks(wall)
        yield partial(self._emit, wall=wall)
        self._finish_batch()

    def reject(self, error: RejectedEvent, location: str) -> None:
        """Count a rejected event under its cause."""
        is_listed = error.cause in self.rejections or len(self.rejections) < MAX_CAUSES
        cause = error.cause if is_listed else "further causes, not listed"
        known = self.rejections.get(cause) or Rejection(cause, location, error.example, times=0)
        self.rejections[cause] = known._replace(times=known.times + 1)
        second = min((floor(each.clock.now) for each in self.clusters.values() if each.clock.is_set), default=0)
        while self.rejected_by_second and self.rejected_by_second[-1][0] >= second:
            self.rejected_by_second.pop()
        self.rejected_by_second.append((second, self.rejected))

    def count_ignored_field(self, tag: str, field: str) -> None:
        """Count an unknown field in an event of type `tag`."""
        key = (tag, field[:MAX_ID_CHARS])
        if key in self.ignored or len(self.ignored) < MAX_CAUSES:
            self.ignored[key] = self.ignored.get(key, 0) + 1

    def set_link(self, state: LinkState, reason: str | None, wall: float) -> None:
        """Set the state of the connection, for every cluster that it carries."""
        self._advance_clocks(wall)
        self._connected_at, self._has_received_events = None, False
        self.link = Link(state, reason and reason[:MAX_TEXT_CHARS].encode(errors="replace").decode(), wall)
        for cluster in self.clusters.values():
            self._emit_link(cluster, wall)

    def end(self, wall: float) -> None:
        """Record that nothing more will come: the clocks stop, and a sync that is under way is abandoned."""
        self.has_ended = True
        for cluster in self.clusters.values():
            if scopes := tuple(scope for scope in cluster.syncing if cluster.links[scope].state == "up"):
                # A break in the link abandons a sync, here and for a relay's viewers alike.
                self._emit(cluster, SourceEvent(link="down", scope=scopes), wall)
                self._emit(cluster, SourceEvent(link="up", scope=scopes), wall)

    def tick(self, wall: float) -> None:
        """Let time pass: advance and check the clocks, and report a connection that brings no data."""
        self._advance_clocks(wall)
        self._check_clocks(wall)
        is_silent = self._connected_at is not None and wall - self._connected_at >= SILENCE_S
        if is_silent and self.link is not None and self.link.reason != NO_DATA_YET:
            self.link = Link("down", NO_DATA_YET, wall)
            for cluster in self.clusters.values():
                self._emit_link(cluster, wall)
        self._finish_batch()

    def skip_suspended_time(self, wall: float) -> None:
        """Record the time in which this program was suspended as an outage."""
        if not self.is_live or self.has_ended:
            return
        # Viewers and recordings then have the same gap. A relay's clock did not stop.
        for cluster in [cluster for cluster in self.clusters.values() if not cluster.clock.is_relayed]:
            scopes = tuple(scope for scope, link in cluster.links.items() if link.state == "up")
            self._emit(cluster, SourceEvent(link="down", scope=scopes, reason="jobtop was suspended"), wall)
            cluster.advance_clock(wall)
            self._emit(cluster, SourceEvent(link="up", scope=scopes), wall)

    def ensure_cluster(self, wall: float) -> None:
        """Create a cluster named by the address, so that a failure can be passed on before any event has come."""
        if not self.clusters and self.link is not None:
            self._emit_link(self._open_cluster(SourceEvent(), wall), wall)

    def _note_unused(self, unused: UnusedMessages, batch: Batch, events: Sequence[ValidationResult]) -> None:
        ticks = unused.ticks + sum(type(event) is Tick for event in events)
        if self.accepted > ticks:
            self.unused = None
        elif messages := batch.messages or batch.items:
            if not unused.total:
                unused = UnusedMessages(_example_of(messages[0]), is_mapped=bool(batch.messages))
            self.unused = unused._replace(total=unused.total + len(messages), ticks=ticks)

    def _update_link_from(
        self, events: Sequence[ValidationResult], wall: float, *, has_messages: bool
    ) -> Sequence[ValidationResult]:
        """Set the link to up once data comes, and return the events to apply.

        A server that only accepts and greets leaves the old data as old, even if its greeting says that the link is up.
        A message counts as data even if its map gave nothing, or its events were dropped as repeats.
        """
        valid = [event for event in events if isinstance(event, BaseEvent)]
        if not self.clusters or has_messages or any(map(self._is_data, valid)):
            self.set_link("up", None, wall)
            return events
        self._connected_at = self._connected_at or wall
        self._has_received_events |= bool(valid)
        return [replace(event, link=None) if isinstance(event, SourceEvent) else event for event in events]

    def _is_data(self, event: BaseEvent) -> bool:
        if isinstance(event, SourceEvent):
            # After the greeting, this is how a source with nothing to report shows that it is alive.
            return event.link not in (None, "up") or self._has_received_events
        return not (isinstance(event, Sync) and event.stage == "begin")

    def _check_clocks(self, wall: float) -> None:
        """Apply the corrections and warnings that each live clock calls for. `model.clock` has the rules."""
        if not self.is_live or self.has_ended:
            return
        for cluster in self.clusters.values():
            warned_at = cluster.clock_warning.moment if cluster.clock_warning else None
            for event in cluster.clock.corrections_due(cluster.exchanges, warned_at, wall):
                self._emit(cluster, event, wall)

    def _emit_link(self, cluster: Cluster, wall: float) -> None:
        assert self.link is not None
        self._emit(cluster, SourceEvent(link=self.link.state, reason=self.link.reason), wall)

    def _emit(self, cluster: Cluster, event: Event, wall: float) -> int | None:
        """Apply an event that did not come from the source, and pass it to the listener like any other."""
        seq = cluster.apply(event, wall)
        if self.listener is not None:
            self.listener(cluster, event, seq)
        return seq

    def _advance_clocks(self, wall: float) -> None:
        if self.is_live and not self.has_ended:
            for cluster in self.clusters.values():
                cluster.advance_clock(wall)
                cluster.clock.limit_jumps(wall)

    def _finish_batch(self) -> None:
        for cluster in self.clusters.values():
            cluster.update_activity()
        self._registry.trim_logs()

    def _open_cluster(self, event: Event, wall: float) -> Cluster:
        """Return the cluster for a `source` field that is new to this stream, creating it if need be."""
        field = event.source
        if field is not None and field == self._own_name:
            return self.clusters[None]
        if len(self.clusters) >= MAX_SOURCES:
            raise RejectedEvent(f"source: a stream may carry at most {MAX_SOURCES} sources", field)
        if field is not None:
            name = f"{self.given_name}/{field}" if self.given_name else field
        else:
            if isinstance(event, SourceEvent) and not self.accepted:
                self._own_name = event.name
            name = self.given_name or self._own_name or self.address
        # A relay sends the name on as an id, perhaps with a number added.
        cluster = self.clusters[field] = self._registry.add(name[: MAX_ID_CHARS - 8], wall)
        cluster.is_from_file = not self.is_live
        if self.fixed_epoch is not None:
            cluster.exchanges.numbering.spans = ((self.fixed_epoch, 0),)
        return cluster


def _example_of(message: object) -> str:
    """Return the start of a message, parsed or not, as text."""
    if isinstance(message, Unreadable):
        return (message.example or f"({message.cause})")[:MAX_EXAMPLE_CHARS]
    try:
        text = message if isinstance(message, bytes) else json.encode(message)
    except (EncodeError, TypeError, ValueError, RecursionError):
        return "(cannot be shown)"
    start = text[:MAX_EXAMPLE_CHARS].decode(errors="ignore")
    return " ".join(start.split()) + ("…" if len(text) > MAX_EXAMPLE_CHARS else "")
