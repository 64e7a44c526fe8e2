"""The websocket server on the scheduler's dashboard port."""

import time
from asyncio import Future
from collections.abc import Collection, Sequence
from functools import partial
from http import HTTPStatus
from weakref import WeakSet

from distributed import Scheduler
from tornado.websocket import WebSocketClosedError, WebSocketHandler
from websockets.frames import CloseCode

from jobtop.net.dask_route import MAX_VIEWERS, ROUTE
from jobtop.net.token_check import has_bearer_token
from jobtop.protocol.events import PROTOCOL_VERSION, Event, SourceEvent, Sync
from jobtop.protocol.framing import encode_frames
from jobtop.timing.pacing import Pacer

PLUGIN_NAME = "jobtop"
MAX_UNSENT_BYTES = 32 * 2**20
_WORDS = {"node": "worker", "process": "worker"}
_ROUTINE_STATES = {"node": ("free", "busy"), "process": ("running", "paused", "finished")}
"""The states whose changes are not worth listing.

A worker takes tasks many times a second. Its process only repeats the job's end, and the node's lasting pause.
"""
_HEARTBEAT_S = 1
"""How often viewers are sent the time when nothing changes."""
_schedulers_with_route: WeakSet[Scheduler] = WeakSet()


class ViewerSet:
    """The connected viewers: decides who may join, and sends them events."""

    def __init__(self, token: str | None) -> None:
        self.viewers: set[ViewerHandler] = set()
        self._token = token
        self._sent_at = 0.0

    @property
    def new_viewers(self) -> set["ViewerHandler"]:
        """Those that have not been sent their initial events."""
        return {viewer for viewer in self.viewers if not viewer.is_synced}

    def refusal_status(self, authorization: str) -> HTTPStatus | None:
        """Return why a request with this Authorization header is refused, or None to accept it."""
        if self._token and not has_bearer_token(authorization, self._token):
            return HTTPStatus.UNAUTHORIZED
        return HTTPStatus.TOO_MANY_REQUESTS if len(self.viewers) >= MAX_VIEWERS else None

    async def send_changes(self, changes: Sequence[Event], pacer: Pacer) -> None:
        """Send changes, with the time, to the viewers that have had their initial events."""
        now = time.time()
        if changes or now >= self._sent_at + _HEARTBEAT_S:
            self._sent_at = now
            synced_viewers = [viewer for viewer in self.viewers if viewer.is_synced]
            await _send([SourceEvent(ts=now), *changes], synced_viewers, pacer)

    async def send_initial(self, events: Sequence[Event], viewers: Collection["ViewerHandler"], pacer: Pacer) -> None:
        """Send new viewers their initial events, and end the sync that began when they connected."""
        await _send([*events, Sync(stage="end")], viewers, pacer)
        for viewer in viewers:
            viewer.is_synced = True

    def close_all(self, code: int, reason: str) -> None:
        """Disconnect every viewer."""
        for viewer in list(self.viewers):
            viewer.close(code, reason)


async def _send(events: Sequence[Event], viewers: Collection["ViewerHandler"], pacer: Pacer) -> None:
    if not viewers:
        return
    for frame in encode_frames(events):
        for viewer in viewers:
            viewer.send_frame(frame)
        await pacer.maybe_yield()


class ViewerHandler(WebSocketHandler):
    """One viewer's connection."""

    is_synced = False
    _unsent_bytes = 0

    def initialize(self, scheduler: Scheduler) -> None:
        # A route cannot be removed again, so each request looks for the plugin that is there now.
        self._plugin = scheduler.plugins.get(PLUGIN_NAME)
        self._viewer_set: ViewerSet | None = getattr(self._plugin, "viewer_set", None)

    @property
    def max_message_size(self) -> int:
        return 4096

    def prepare(self) -> None:
        if self._viewer_set is None:
            self.send_error(HTTPStatus.NOT_FOUND if self._plugin is None else HTTPStatus.INTERNAL_SERVER_ERROR)
        elif "Origin" in self.request.headers:
            # Any web page can open a websocket to a private address. Tornado's own check lets some origins in.
            self.send_error(HTTPStatus.FORBIDDEN)
        elif status := self._viewer_set.refusal_status(self.request.headers.get("Authorization", "")):
            self.send_error(status)

    def open(self, *args: str, **kwargs: str) -> None:
        assert self._viewer_set is not None
        self._viewer_set.viewers.add(self)
        greeting = SourceEvent(ts=time.time(), protocol=PROTOCOL_VERSION, words=_WORDS, routine_states=_ROUTINE_STATES)
        for frame in encode_frames([greeting, Sync(stage="begin")]):
            self.send_frame(frame)

    def on_message(self, message: str | bytes) -> None:
        """Ignore it. The plugin announces no requests that it accepts, so a viewer sends none."""

    def on_close(self) -> None:
        if self._viewer_set is not None:
            self._viewer_set.viewers.discard(self)

    def send_frame(self, frame: bytes) -> None:
        """Queue a frame without waiting. A viewer that falls far behind is cut off, and catches up on reconnecting."""
        if self._unsent_bytes > MAX_UNSENT_BYTES:
            self.close(CloseCode.TRY_AGAIN_LATER, "this viewer fell too far behind")
        try:
            self.write_message(frame).add_done_callback(partial(self._on_sent, len(frame)))
            self._unsent_bytes += len(frame)
        except WebSocketClosedError:
            self.on_close()

    def _on_sent(self, size: int, written: Future[None]) -> None:
        self._unsent_bytes -= size
        if written.cancelled() or written.exception():
            self.on_close()


def add_route(scheduler: Scheduler) -> None:
    """Serve the plugin's route on a scheduler's dashboard, unless it is served already."""
    if scheduler not in _schedulers_with_route:
        scheduler.http_application.add_handlers(".*", [(ROUTE, ViewerHandler, {"scheduler": scheduler})])
        _schedulers_with_route.add(scheduler)
