"""A websocket connection that reads a steady trickle of messages a few at a time.

A process that is woken for each message finds the processor's caches cold, and pays several times as much for it.
"""

import asyncio

from websockets.asyncio.client import ClientConnection

PAUSE_S = 0.5
"""The longest that a message waits to be read. One that follows a quiet time does not wait."""
READ_S = 0.005
"""How long it goes on reading before a pause."""
_BACKLOG_BYTES = 2**16
"""A turn that has read more than this may have left some, and is followed by no pause."""


class BatchingConnection(ClientConnection):
    """A connection that stops reading for a moment after each message, and leaves the next ones with the kernel."""

    _timer: asyncio.TimerHandle | None = None
    _turn_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # A paused TLS transport would otherwise go on reading from the socket, into a buffer of its own.
        if set_limits := getattr(transport, "set_read_buffer_limits", None):
            set_limits(high=1, low=0)

    def data_received(self, data: bytes) -> None:
        if self.response is not None:
            self._turn_bytes += len(data)
            self._timer = self._timer or self.loop.call_later(READ_S, self._pause)
        super().data_received(data)

    def _pause(self) -> None:
        has_backlog, self._turn_bytes, self._timer = self._turn_bytes > _BACKLOG_BYTES, 0, None
        if not (has_backlog or self.transport.is_closing()):
            self.transport.pause_reading()
            self._timer = self.loop.call_later(PAUSE_S, self._resume)

    def _resume(self) -> None:
        self._timer = None
        # websockets pauses too, while its queue of messages is full, and then resumes by itself.
        if not (self.recv_messages.paused or self.transport.is_closing()):
            self.transport.resume_reading()
