"""Passes on what the model takes in, to every viewer."""

import asyncio
import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from jobtop.model.checkpoint import checkpoint
from jobtop.model.cluster import Cluster
from jobtop.model.events import Event, Exchange, History, SourceEvent, Tick
from jobtop.model.framing import BATCH_EVENTS, encode_frames
from jobtop.model.restate import history_of, introduction, restate
from jobtop.session import Session

BATCH_S = 0.05
MAX_BACKLOG_BYTES = 32 * 2**20
"""Viewers share their frames, so this also bounds the backlog of all of them together."""


class Viewer:
    """The frames that one viewer has yet to be sent."""

    def __init__(self, welcome: Iterator[bytes]) -> None:
        self.welcome = welcome
        """The state when it joined."""
        self.overrun = asyncio.Event()
        self._frames: deque[bytes] = deque()
        self._backlog_bytes = 0
        self.has_frames = asyncio.Event()

    def offer(self, frame: bytes) -> None:
        if self._backlog_bytes > MAX_BACKLOG_BYTES:
            self._frames.clear()
            self.overrun.set()
            return
        self._frames.append(frame)
        self._backlog_bytes += len(frame)
        self.has_frames.set()

    def next_frame(self) -> bytes | None:
        if not self._frames:
            self.has_frames.clear()
            return None
        self._backlog_bytes -= len(self._frames[0])
        return self._frames.popleft()


class Broadcast:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._epoch = secrets.token_hex(6)
        self._viewers: set[Viewer] = set()
        self._pending: list[Event] = []
        self._timer: asyncio.TimerHandle | None = None
        self._introduced: set[str] = set()
        # A lone source goes without the `source` field, so that a viewer's NAME= replaces its name outright.
        self._lone_stream = session.feeds[0].stream if len(session.feeds) == 1 else None
        for feed in session.feeds:
            feed.stream.echo = self._echo

    @contextmanager
    def viewer(self) -> Iterator[Viewer]:
        self._report_failures()
        self.flush()
        state = checkpoint(self._session.fleet)
        viewer = Viewer(encode_frames(self._stamp(cluster, event) for cluster, event in restate(state, self._epoch)))
        self._viewers.add(viewer)
        try:
            yield viewer
        finally:
            self._viewers.remove(viewer)

    async def keep_time(self) -> None:
        """Tell viewers each second that time passes, so that a hung exchange ages for them too."""
        while True:
            await asyncio.sleep(1)
            self._session.tick()
            self._report_failures()
            for cluster in self._session.fleet.clusters.values():
                if cluster.clock.is_set:
                    self._send(cluster, Tick())

    def _report_failures(self) -> None:
        for feed in self._session.feeds:
            stream, now = feed.stream, self._session.now()
            if stream.link is not None and stream.link.state == "up" and stream.has_ended and not stream.accepted:
                stream.set_link("down", "no valid event", now)
            if stream.link is not None and stream.link.state != "up":
                stream.insist_on_cluster(now)

    def _echo(self, cluster: Cluster, event: Event, seq: int | None) -> None:
        if cluster.name not in self._introduced:
            self._introduced.add(cluster.name)
            self._send(cluster, introduction(cluster))
            self._send(cluster, History(epoch=self._epoch))
        if not self._viewers:
            return
        if isinstance(event, Exchange):
            event = Tick() if seq is None else replace(event, epoch=self._epoch, seq=seq)
        elif isinstance(event, History):
            event = history_of(self._session.fleet, cluster, self._epoch)
        elif isinstance(event, SourceEvent):
            event = replace(event, name=None)
        self._send(cluster, event)

    def _stamp(self, cluster: Cluster, event: Event) -> Event:
        main = self._lone_stream and self._lone_stream.clusters.get(None)
        source = None if main and main.name == cluster.name else cluster.name
        return replace(event, source=source, at=cluster.clock.now if cluster.clock.is_set else None)

    def _send(self, cluster: Cluster, event: Event) -> None:
        self._pending.append(self._stamp(cluster, event))
        if len(self._pending) >= BATCH_EVENTS:
            self.flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_S, self.flush)

    def flush(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        for frame in encode_frames(self._pending):
            for viewer in self._viewers:
                viewer.offer(frame)
        self._pending.clear()
