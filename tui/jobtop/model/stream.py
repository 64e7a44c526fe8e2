"""One connection or file: names the sources in it, routes its events, and counts what is wrong with them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from jobtop.model.checkpoint import Mutable
from jobtop.model.cluster import Cluster, Link
from jobtop.model.events import MAX_ID_CHARS, MAX_TEXT_CHARS, PROTOCOL_VERSION, Event, Exchange, LinkState, SourceEvent
from jobtop.model.framing import Batch
from jobtop.model.roster import Roster
from jobtop.model.wire import RejectedEvent, check_all

MAX_SOURCES = 256
MAX_CAUSES = 100

Echo = Callable[[Cluster, Event, int | None], None]
"""Told of each accepted event, and of what `Cluster.apply` returned."""


class NewerProtocol(Exception):
    """The stream speaks a version that this jobtop would misread."""


class Rejection(NamedTuple):
    """All the events that were rejected for one cause."""

    cause: str
    first_place: str
    example: str | None
    times: int

    def __str__(self) -> str:
        example = f", got {self.example}" if self.example else ""
        others = f" (and {self.times - 1:,} more like it)" if self.times > 1 else ""
        return f"{self.first_place}: {self.cause}{example}{others}"


class Stream(Mutable):
    __slots__ = (
        "_own_name",
        "_roster",
        "accepted",
        "address",
        "clusters",
        "echo",
        "given_name",
        "has_ended",
        "is_live",
        "link",
        "rejections",
        "skipped",
    )

    def __init__(self, roster: Roster, address: str, name: str | None, is_live: bool) -> None:
        self.address = address
        self.given_name = name
        self.is_live = is_live
        """Whether its clocks run on between events."""
        self.has_ended = False
        self.link: Link | None = None
        """The connection's own state; None before the first attempt has an outcome."""
        self.clusters: dict[str | None, Cluster] = {}
        """By the `source` field of their events."""
        self.accepted = 0
        self.skipped = 0
        self.rejections: dict[str, Rejection] = {}
        self.echo: Echo | None = None
        self._roster = roster
        self._own_name: str | None = None

    @property
    def name(self) -> str:
        return self.clusters[None].name if None in self.clusters else self.given_name or self.address

    def keeps_time(self, cluster: Cluster) -> bool:
        """Whether a source's clock is running; or in a recording, whether it was."""
        if self.is_live:
            return not self.has_ended
        return cluster.recording is not None and not cluster.recording.stopped

    @property
    def rejected(self) -> int:
        return sum(rejection.times for rejection in self.rejections.values())

    def take(self, batch: Batch, wall: float) -> None:
        """Apply a batch. Its arrival also shows that the link is up."""
        self._run_clocks(wall)
        if self.link is None or self.link.state != "up":
            self.set_link("up", None, wall)
        clusters, echo = self.clusters, self.echo
        for index, event in enumerate(check_all(batch.items)):
            if type(event) is not Exchange:
                if event is None:
                    self.skipped += 1
                    continue
                if isinstance(event, RejectedEvent):
                    self.reject(event, batch.place(index))
                    continue
                if type(event) is SourceEvent and (event.protocol or 0) > PROTOCOL_VERSION:
                    raise NewerProtocol(f"speaks protocol {event.protocol}, not {PROTOCOL_VERSION}; upgrade jobtop")
            try:
                cluster = clusters.get(event.source) or self._open_cluster(event, wall)
                seq = cluster.apply(event, wall)
            except RejectedEvent as rejection:
                self.reject(rejection, batch.place(index))
                continue
            self.accepted += 1
            if echo is not None:
                echo(cluster, event, seq)
        self._settle()

    @contextmanager
    def pushing(self, wall: float) -> Iterator[Callable[[Cluster, Event], int | None]]:
        """Give `Cluster.apply` for a producer's events, which tell nothing of the link or of the stream itself."""

        def push(cluster: Cluster, event: Event) -> int | None:
            seq = cluster.apply(event, wall)
            if self.echo is not None:
                self.echo(cluster, event, seq)
            return seq

        self._run_clocks(wall)
        yield push
        self._settle()

    def reject(self, error: RejectedEvent, place: str) -> None:
        is_listed = error.cause in self.rejections or len(self.rejections) < MAX_CAUSES
        cause = error.cause if is_listed else "further causes, not listed"
        known = self.rejections.get(cause) or Rejection(cause, place, error.example, 0)
        self.rejections[cause] = known._replace(times=known.times + 1)

    def set_link(self, state: LinkState, reason: str | None, wall: float) -> None:
        """Note what became of the connection, for every source that it carries."""
        self._run_clocks(wall)
        self.link = Link(state, reason and reason[:MAX_TEXT_CHARS].encode(errors="replace").decode(), wall)
        for cluster in self.clusters.values():
            self._pass_on_link(cluster, wall)

    def end(self, wall: float) -> None:
        """Nothing more will come: the clocks stop, and a sync that is under way is given up."""
        self.has_ended = True
        for cluster in self.clusters.values():
            if scopes := tuple(scope for scope in cluster.syncing if cluster.links[scope].state == "up"):
                # A break in the link gives up a sync, here and for a relay's viewers alike.
                self._announce(cluster, SourceEvent(link="down", scope=scopes), wall)
                self._announce(cluster, SourceEvent(link="up", scope=scopes), wall)

    def tick(self, wall: float) -> None:
        self._run_clocks(wall)
        self._settle()

    def skip_to(self, wall: float) -> None:
        """Pass over time in which this program was not running, and so saw nothing."""
        if not self.is_live or self.has_ended:
            return
        # As an outage, so that viewers and recordings have the same gap. A relay's clock did not stop.
        for cluster in [cluster for cluster in self.clusters.values() if not cluster.clock.is_relayed]:
            scopes = tuple(scope for scope, link in cluster.links.items() if link.state == "up")
            self._announce(cluster, SourceEvent(link="down", scope=scopes, reason="jobtop was suspended"), wall)
            cluster.run_on(wall)
            self._announce(cluster, SourceEvent(link="up", scope=scopes), wall)

    def insist_on_cluster(self, wall: float) -> None:
        """Settle on the address as the name, so that a failure can be told to others before any event has come."""
        if not self.clusters and self.link is not None:
            self._pass_on_link(self._open_cluster(SourceEvent(), wall), wall)

    def _pass_on_link(self, cluster: Cluster, wall: float) -> None:
        assert self.link is not None
        self._announce(cluster, SourceEvent(link=self.link.state, reason=self.link.reason), wall)

    def _announce(self, cluster: Cluster, event: SourceEvent, wall: float) -> None:
        cluster.apply(event, wall)
        if self.echo is not None:
            self.echo(cluster, event, None)

    def _run_clocks(self, wall: float) -> None:
        if self.is_live and not self.has_ended:
            for cluster in self.clusters.values():
                cluster.run_on(wall)

    def _settle(self) -> None:
        for cluster in self.clusters.values():
            cluster.count_activity()
        self._roster.log.tidy()

    def _open_cluster(self, event: Event, wall: float) -> Cluster:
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
        self.clusters[field] = self._roster.add(name[: MAX_ID_CHARS - 8], wall)
        return self.clusters[field]
