"""The API server: paged lists and watches, with renewed credentials and the waits that a busy server asks for."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jobtop.errors import SourceError
from jobtop.net.http import fetch
from jobtop.sources.k8s.apiserver.connection import ApiConnection, make_connection
from jobtop.sources.k8s.apiserver.responses import ApiError, Json, parse_object
from jobtop.sources.k8s.apiserver.watches import HttpWatch, WatchConnection, WatchInterrupted, WebsocketWatch
from jobtop.sources.k8s.auth.login import Access, Login

PAGE_ITEMS = 500
MAX_OBJECTS = 200_000
BUSY_RETRIES = 10
"""How often one request follows a Retry-After before it fails, as kubectl's does."""
HEALTHY_WATCH_S = 2.0
"""A watch that stays open this long is working, though it may be quiet."""

T = TypeVar("T")


class TooManyObjects(SourceError):
    """A list is over the limit."""


class ListPage(NamedTuple):
    items: list[Any]
    version: str
    """Where a watch would go on from."""


class WatchEvent(NamedTuple):
    type: str
    """ADDED, MODIFIED, DELETED or BOOKMARK."""
    object: Json
    version: str


class ApiClient:
    def __init__(self, login: Login, ca_file: Path | None) -> None:
        self._login = login
        self._ca_file = ca_file
        self._connection: ApiConnection | None = None
        self._retired: list[ApiConnection] = []
        self._tries_websockets = True

    async def aclose(self) -> None:
        for client in filter(None, (self._connection, *self._retired)):
            await client.http.aclose()

    async def get_page(self, path: str, query: Mapping[str, str | int]) -> Json:
        """Return one page of a list."""

        async def ask(client: ApiConnection) -> Json:
            answer = await fetch(client.http, "GET", path, params=query, headers=client.headers)
            body = parse_object(answer.body)
            if answer.status != 200 or not isinstance(body.get("metadata"), dict) or "items" not in body:
                raise ApiError(answer.status, body, answer.headers.get("Retry-After"))
            return body

        return await self._send_retrying_if_busy(ask)

    async def list_pages(self, path: str, query: Mapping[str, str]) -> AsyncGenerator[ListPage, None]:
        def ask(cursor: str) -> asyncio.Task[Json]:
            return asyncio.create_task(self.get_page(path, {**query, "limit": PAGE_ITEMS, "continue": cursor}))

        asking, listed = ask(""), 0
        try:
            while True:
                page = await asking
                items, metadata = page["items"] or [], page["metadata"]
                listed += len(items)
                if listed + metadata.get("remainingItemCount", 0) > MAX_OBJECTS:
                    raise TooManyObjects(f"more {path.rpartition('/')[2]} than the limit of {MAX_OBJECTS:,}")
                # The server makes the next page while this one is read.
                if cursor := metadata.get("continue"):
                    asking = ask(cursor)
                yield ListPage(items, metadata.get("resourceVersion", ""))
                if not cursor:
                    return
        finally:
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)

    async def open_watch(self, path: str, query: Mapping[str, str], version: str) -> WatchConnection:
        """Open a watch for what follows `version`: a websocket, or plain HTTP where none gets through."""
        query = {**query, "watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true"}

        async def ask(client: ApiConnection) -> WatchConnection:
            if self._tries_websockets and client.proxy is None:
                try:
                    return await WebsocketWatch.open(client, path, query)
                except SourceError as error:
                    if isinstance(error, ApiError) and (error.code in (401, 429) or error.retry_after_s is not None):
                        raise
            try:
                watch = await HttpWatch.open(client, path, query)
            except SourceError:
                # The fault is not in websockets.
                self._tries_websockets = True
                raise
            self._tries_websockets = False
            return watch

        return await self._send_retrying_if_busy(ask)

    async def read_watch(self, watch: WatchConnection) -> AsyncGenerator[WatchEvent, None]:
        """Yield a watch's events, and close it. One that lasted may end in any way, as load balancers cut them."""
        is_empty = True
        async with aclosing(watch):
            try:
                async for message in watch.messages():
                    yield _parse_watch_event(message)
                    is_empty = False
                cut = WatchInterrupted("the server ended the watch at once")
            except WatchInterrupted as error:
                cut = error
        if time.monotonic() - watch.began < HEALTHY_WATCH_S:
            # Some gateways pass a websocket's handshake and nothing more.
            if is_empty:
                self._tries_websockets = False
            raise cut

    async def _send_retrying_if_busy(self, ask: Callable[[ApiConnection], Awaitable[T]]) -> T:
        for _ in range(BUSY_RETRIES):
            try:
                return await self._send_authorized(ask)
            except ApiError as refusal:
                if refusal.retry_after_s is None:
                    raise
                await asyncio.sleep(refusal.retry_after_s)
        return await self._send_authorized(ask)

    async def _send_authorized(self, ask: Callable[[ApiConnection], Awaitable[T]]) -> T:
        access = await self._login.get_access()
        try:
            return await self._send_with(access, ask)
        except ApiError as refusal:
            if refusal.code != 401 or (renewed := await self._login.get_access(refused=access)) is access:
                raise
        return await self._send_with(renewed, ask)

    async def _send_with(self, access: Access, ask: Callable[[ApiConnection], Awaitable[T]]) -> T:
        client = await self._connection_for(access)
        try:
            return await ask(client)
        except SourceError as error:
            if client.proxy is None or isinstance(error, ApiError):
                raise
            raise SourceError(f"through the proxy {client.proxy.netloc.decode()}: {error}") from None

    async def _connection_for(self, access: Access) -> ApiConnection:
        old = self._connection
        if old is not None and old.is_reusable_for(access):
            return old._replace(access=access)
        client = self._connection = make_connection(access, self._ca_file)
        if old is not None:
            # Requests may be under way with the last certificate, so its client is closed only at the next change.
            self._retired.append(old)
            if len(self._retired) > 1:
                await self._retired.pop(0).http.aclose()
        return client


def _parse_watch_event(message: bytes) -> WatchEvent:
    match parse_object(message):
        case {"type": "ERROR", "object": {"code": int(code)} as status}:
            raise ApiError(code, status)
        case {"type": str(kind), "object": {"metadata": {"resourceVersion": str(version)}} as changed}:
            return WatchEvent(kind, changed, version)
    raise SourceError("the server sent something other than a watch event")
