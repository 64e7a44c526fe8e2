"""Requests and replies on one connection: both ends of the matching by id.

Each end offers `REQUESTS_HEADER` in the websocket handshake, and neither sends these messages unless both did. The
header concerns one hop only. A `source` event's `accepts` could not serve: an older relay passes that on, yet drops
unknown requests.

Nothing here keeps time. At every hop `sources.request_handlers` enforces the timeout and the reply's size. On a
timeout it cancels the call of `RequestClient.ask`, which then sends the cancellation.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count

from msgspec import Raw, json
from msgspec.structs import replace
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed

from jobtop.protocol.requests import (
    MAX_REQUEST_BYTES,
    UNDECODABLE,
    CancelMessage,
    ReplyMessage,
    RequestError,
    RequestMessage,
    peek_type,
)

REQUESTS_HEADER = {"Jobtop-Requests": "1"}
MAX_IN_FLIGHT_PER_CONNECTION = 8

Send = Callable[[bytes], Awaitable[None]]


def offers_requests(headers: Headers) -> bool:
    """Return whether the headers of a handshake say that their sender knows requests and replies."""
    return all(value in headers.get_all(name) for name, value in REQUESTS_HEADER.items())


class RequestClient:
    """The viewer's end: sends requests, and hands each reply to the caller that waits for it."""

    def __init__(self) -> None:
        self._ids = count(1)
        self._awaited: dict[int, asyncio.Future[ReplyMessage]] = {}
        self._unsent: dict[int, bytes] = {}
        """By id, a request or its cancellation. One that is withdrawn unsent is dropped, so that none pile up."""
        self._has_unsent = asyncio.Event()

    async def ask(self, message: RequestMessage) -> bytes:
        """Return the encoded reply, or raise `RequestError`. Cancelling this cancels the request at the server."""
        request_id = next(self._ids)
        frame = json.encode(replace(message, id=request_id))
        if len(frame) > MAX_REQUEST_BYTES:
            raise RequestError("too_large", f"the request is over the limit of {MAX_REQUEST_BYTES:,} bytes")
        reply: asyncio.Future[ReplyMessage] = asyncio.Future()
        self._awaited[request_id] = reply
        self._queue(request_id, frame)
        try:
            return (await reply).result()
        except asyncio.CancelledError:
            if self._unsent.pop(request_id, None) is None:
                self._queue(request_id, json.encode(CancelMessage(request_id)))
            raise
        finally:
            del self._awaited[request_id]

    async def send_forever(self, send: Send) -> None:
        """Send what `ask` has queued, until the connection closes."""
        with suppress(ConnectionClosed):
            while await self._has_unsent.wait():
                self._has_unsent.clear()
                while self._unsent:
                    await send(self._unsent.pop(next(iter(self._unsent))))

    def receive(self, frame: bytes) -> bool:
        """Deliver a frame if it is a reply, and return whether it was. A late or malformed reply is dropped."""
        # A relay's events come in arrays, so this costs them only the test of one byte.
        if not frame.startswith(b"{") or peek_type(frame) != "reply":
            return False
        with suppress(*UNDECODABLE):
            self._deliver(json.decode(frame.decode(), type=ReplyMessage))
        return True

    def close(self) -> None:
        """Fail every request that is in flight."""
        for request_id in self._awaited:
            self._deliver(ReplyMessage(id=request_id, error="unavailable", reason="the connection was lost"))

    def _queue(self, request_id: int, frame: bytes) -> None:
        self._unsent[request_id] = frame
        self._has_unsent.set()

    def _deliver(self, reply: ReplyMessage) -> None:
        if (awaited := self._awaited.get(reply.id)) is not None and not awaited.done():
            awaited.set_result(reply)


class RequestServer:
    """The server's end: answers each request in a task, and sends the reply on this connection alone."""

    def __init__(self, answer: Callable[[RequestMessage], Awaitable[bytes]], send: Send) -> None:
        self._answer = answer
        self._send = send
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._sending: set[asyncio.Task[None]] = set()
        """These still count as in flight and cannot be withdrawn, which bounds what an unread connection holds."""

    async def receive(self, message: RequestMessage | CancelMessage) -> None:
        """Start or cancel a request. One whose id is being answered already is ignored."""
        if isinstance(message, CancelMessage):
            if (task := self._answering.pop(message.id, None)) is not None:
                task.cancel()
        elif message.id in self._answering:
            return
        elif len(self._answering) + len(self._sending) >= MAX_IN_FLIGHT_PER_CONNECTION:
            reason = f"the relay already has {MAX_IN_FLIGHT_PER_CONNECTION} requests of this viewer; try again"
            await self._send(json.encode(ReplyMessage(id=message.id, error="busy", reason=reason)))
        else:
            self._answering[message.id] = asyncio.create_task(self._reply_to(message))

    def close(self) -> None:
        """Cancel every request that is in flight."""
        for task in (*self._answering.values(), *self._sending):
            task.cancel()

    async def _reply_to(self, message: RequestMessage) -> None:
        try:
            reply = ReplyMessage(id=message.id, body=Raw(await self._answer(message)))
        except RequestError as error:
            reply = ReplyMessage(id=message.id, error=error.code, reason=str(error))
        task = self._answering.pop(message.id)
        self._sending.add(task)
        try:
            with suppress(ConnectionClosed):
                await self._send(json.encode(reply))
        finally:
            self._sending.remove(task)
