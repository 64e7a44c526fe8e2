"""The websocket on the scheduler's dashboard port."""

import time
from asyncio import Future
from collections.abc import Collection, Sequence
from functools import partial
from http import HTTPStatus
from weakref import WeakSet

import orjson
from distributed import Scheduler
from tornado.websocket import WebSocketClosedError, WebSocketHandler
from websockets.frames import CloseCode

from jobtop.net.auth import has_bearer_token
from jobtop.protocol.events import PROTOCOL_VERSION
from jobtop.protocol.framing import RawEvent, encode_frames
from jobtop.sources.dask import MAX_VIEWERS, ROUTE
from jobtop.timing.pacing import Pacer

PLUGIN_NAME = "jobtop"
MAX_UNSENT_BYTES = 32 * 2**20
_routed: WeakSet[Scheduler] = WeakSet()


class ViewerSet:
    def __init__(self, token: str | None) -> None:
        self.viewers: set[ViewerHandler] = set()
        self._token = token
        self._sent_at = 0.0

    @property
    def new_viewers(self) -> set["ViewerHandler"]:
        return {viewer for viewer in self.viewers if not viewer.is_synced}

    def refusal_status(self, authorization: str) -> HTTPStatus | None:
        if self._token and not has_bearer_token(authorization, self._token):
            return HTTPStatus.UNAUTHORIZED
        return HTTPStatus.TOO_MANY_REQUESTS if len(self.viewers) >= MAX_VIEWERS else None

    async def send(
        self, changes: list[RawEvent], newcomers: Collection["ViewerHandler"], welcome: Sequence[RawEvent], pacer: Pacer
    ) -> None:
        now = time.time()
        if changes or now >= self._sent_at + 1:
            self._sent_at = now
            regulars = [viewer for viewer in self.viewers if viewer.is_synced]
            await _send([{"type": "source", "ts": now}, *changes], regulars, pacer)
        await _send([*welcome, {"type": "sync", "stage": "end"}], newcomers, pacer)
        for viewer in newcomers:
            viewer.is_synced = True

    def close_all(self, code: int, reason: str) -> None:
        for viewer in list(self.viewers):
            viewer.close(code, reason)


async def _send(events: Sequence[RawEvent], viewers: Collection["ViewerHandler"], pacer: Pacer) -> None:
    for frame in encode_frames(events if viewers else ()):
        for viewer in viewers:
            viewer.send_frame(frame)
        await pacer.maybe_yield()


class ViewerHandler(WebSocketHandler):
    is_synced = False
    _unsent_bytes = 0

    def initialize(self, scheduler: Scheduler) -> None:
        # A route cannot be taken away again, so each request looks for the plugin that is there now.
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
        hello = {"type": "source", "ts": time.time(), "protocol": PROTOCOL_VERSION}
        self.send_frame(orjson.dumps([hello, {"type": "sync", "stage": "begin"}]))

    def on_message(self, message: str | bytes) -> None:
        """Viewers only watch."""

    def on_close(self) -> None:
        if self._viewer_set is not None:
            self._viewer_set.viewers.discard(self)

    def send_frame(self, frame: bytes) -> None:
        """Never wait for a viewer. One that falls far behind is cut off, and catches up when it connects again."""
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
    if scheduler not in _routed:
        scheduler.http_application.add_handlers(".*", [(ROUTE, ViewerHandler, {"scheduler": scheduler})])
        _routed.add(scheduler)
