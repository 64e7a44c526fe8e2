"""A source's optional abilities: the methods that handle requests, and the running of them within bounds.

An ability is a request type in `protocol.requests` and one method on the source:

    @handles(ReadLog)
    async def read_log(self, request: ReadLog) -> LogPage: ...

The method runs on the event loop, and is cancelled when its reply is no longer wanted. It may raise `SourceError`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from types import FunctionType
from typing import Any, TypeVar, overload

from msgspec import Struct, json
from msgspec.structs import replace

from jobtop.errors import SourceError, log_source_fault
from jobtop.protocol.requests import (
    MAX_REPLY_BYTES,
    MAX_REQUEST_BYTES,
    MAX_TIMEOUT_S,
    BaseRequest,
    ListAbilities,
    Notification,
    ReplyT,
    Request,
    RequestError,
    RequestMessage,
    decode_reply,
    decode_request,
    encode_request,
    name_of,
    peek_type,
)

MAX_IN_FLIGHT = 32
"""For one source, from all who ask it."""

_Self = TypeVar("_Self")
_NotificationHandler = Callable[[_Self, Any], None]
_RequestHandler = Callable[[_Self, Any], Coroutine[Any, Any, ReplyT]]
_HANDLED_KIND = "_handled_kind"


class _Handler(Struct, frozen=True):
    kind: type[Any]
    method: Callable[[Any], Any]


@overload
def handles(kind: type[Notification]) -> Callable[[_NotificationHandler[_Self]], _NotificationHandler[_Self]]: ...
@overload
def handles(
    kind: type[Request[ReplyT]],
) -> Callable[[_RequestHandler[_Self, ReplyT]], _RequestHandler[_Self, ReplyT]]: ...
def handles(kind: type[BaseRequest]) -> Callable[[Any], Any]:
    """Mark a source's method as the handler of a kind of request. It is async, unless the kind is a notification."""

    def mark(method: Any) -> Any:
        setattr(method, _HANDLED_KIND, kind)
        return method

    return mark


class RequestForwarder(ABC):
    """A source that reads a server, and passes on to it the requests that it has no handler for."""

    @abstractmethod
    async def forward_request(self, message: RequestMessage) -> bytes:
        """Return the server's encoded reply, or raise `RequestError`."""


class Abilities:
    """Dispatches requests to one source's handlers, or to its server if it is a `RequestForwarder`."""

    def __init__(self, source: object) -> None:
        self._request_handlers = _find_handlers(source, Request)
        self._notification_handlers = _find_handlers(source, Notification)
        self._forwarder = source if isinstance(source, RequestForwarder) else None
        self._in_flight: set[asyncio.Task[bytes]] = set()

    def has_handler(self, kind: type[Request[Any]]) -> bool:
        """Return whether the source itself replies to a kind of request."""
        return name_of(kind) in self._request_handlers

    def notify(self, notification: Notification) -> None:
        """Call the handler of a notification, if the source has one."""
        if (handler := self._notification_handlers.get(name_of(type(notification)))) is not None:
            try:
                handler.method(notification)
            except Exception as error:
                log_source_fault(error)

    async def answer(self, message: RequestMessage) -> bytes:
        """Return the encoded reply to a request, or raise `RequestError`. Cancelling this cancels the handler."""
        if len(message.body) > MAX_REQUEST_BYTES:
            raise RequestError("too_large", f"the request is over the limit of {MAX_REQUEST_BYTES:,} bytes")
        if len(self._in_flight) >= MAX_IN_FLIGHT:
            raise RequestError("busy", f"the source already has {MAX_IN_FLIGHT} requests in flight; try again")
        timeout_s, max_bytes = min(message.timeout_s, MAX_TIMEOUT_S), min(message.max_reply_bytes, MAX_REPLY_BYTES)
        # In a task of its own, so that a handler that is slow to stop delays neither a timeout nor a cancellation.
        task = asyncio.create_task(self._run(replace(message, timeout_s=timeout_s, max_reply_bytes=max_bytes)))
        self._in_flight.add(task)
        task.add_done_callback(self._release)
        try:
            finished, _ = await asyncio.wait([task], timeout=timeout_s)
        finally:
            task.cancel()
        if not finished:
            raise RequestError("timeout", f"no reply in {timeout_s:g} s")
        if task.cancelled():
            raise RequestError("unavailable", "the source stopped before it replied")
        if len(reply := task.result()) > max_bytes:
            raise RequestError("too_large", f"the reply is over the limit of {max_bytes:,} bytes")
        return reply

    def cancel_all(self) -> None:
        """Fail every request that is in flight."""
        for task in self._in_flight:
            task.cancel()

    def _release(self, task: asyncio.Task[bytes]) -> None:
        self._in_flight.remove(task)
        if not task.cancelled():
            # Or asyncio would log the error of a request that nobody waits for any more.
            task.exception()

    async def _run(self, message: RequestMessage) -> bytes:
        """Dispatch a request, so that any failure is a `RequestError` and costs only this request."""
        try:
            return await self._dispatch(message)
        except RequestError:
            raise
        except SourceError as error:
            raise RequestError("failed", str(error)) from None
        except (Exception, SystemExit) as error:
            raise RequestError("failed", str(log_source_fault(error))) from None

    async def _dispatch(self, message: RequestMessage) -> bytes:
        if (name := peek_type(message.body)) is None:
            raise RequestError("invalid", "a request is an object with a type")
        if name == name_of(ListAbilities):
            return json.encode(sorted(self._request_handlers.keys() | await self._forwarded_names(message.source)))
        if (handler := self._request_handlers.get(name)) is None:
            return await self._forward(message)
        return json.encode(await handler.method(decode_request(message, handler.kind)))

    async def _forward(self, message: RequestMessage) -> bytes:
        if self._forwarder is None:
            raise RequestError("not_supported", "this source does not support that request")
        return await self._forwarder.forward_request(message)

    async def _forwarded_names(self, source: str | None) -> frozenset[str]:
        request = ListAbilities()
        try:
            return decode_reply(request, await self._forward(replace(encode_request(request), source=source)))
        except RequestError as error:
            if error.code != "not_supported":
                raise
            return frozenset()


def _find_handlers(source: object, base: type[BaseRequest]) -> dict[str, _Handler]:
    """Return a source's handlers for the subclasses of `base`, by the request's name. A subclass's handler wins."""
    handlers = {}
    for ancestor in reversed(type(source).__mro__):
        for attribute, value in vars(ancestor).items():
            kind = getattr(value, _HANDLED_KIND, None) if isinstance(value, FunctionType) else None
            if kind is not None and issubclass(kind, base):
                handlers[name_of(kind)] = _Handler(kind, getattr(source, attribute))
    return handlers
