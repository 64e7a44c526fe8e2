"""The API client: lists, watches and logs, with renewed credentials and the waits that a busy server asks for."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jobtop.errors import SourceError
from jobtop.net.http import fetch
from jobtop.sources.k8s.apiserver.connection import ApiConnection, make_connection
from jobtop.sources.k8s.apiserver.responses import ApiError, Json, Page, parse_object, parse_page
from jobtop.sources.k8s.apiserver.watches import HttpWatch, WatchConnection, WatchInterrupted, WebsocketWatch
from jobtop.sources.k8s.auth.login import Access, Login

PAGE_ITEMS = 500
MAX_OBJECTS = 200_000
BUSY_RETRIES = 10
"""How often one request follows a Retry-After before it fails, as kubectl's does."""
HEALTHY_WATCH_S = 2.0
"""A watch that stays open this long is working, though it may be quiet."""
_SEND_S = 0.001
"""A request takes many turns of the event loop to go out. A pause this long lets them run before the parsing does."""

T = TypeVar("T")


class TooManyObjects(SourceError):
    """A list has more objects than its limit."""


class ListPage(NamedTuple):
    """One page of a list, with its objects still unparsed."""

    items: list[Any]
    version: str
    """The resource version that a watch would start from."""


class WatchEvent(NamedTuple):
    """One event of a watch, with its object still unparsed."""

    type: str
    """ADDED, MODIFIED, DELETED or BOOKMARK."""
    object: Json
    version: str


class ApiClient:
    """Lists and watches resources on one API server. Every method raises `SourceError` on failure."""

    def __init__(self, login: Login, ca_file: Path | None) -> None:
        self._login = login
        self._ca_file = ca_file
        self._connection: ApiConnection | None = None
        self._retired: list[ApiConnection] = []
        self._tries_websockets = True

    async def aclose(self) -> None:
        """Close all connections."""
        for connection in (self._connection, *self._retired):
            if connection is not None:
                await connection.http.aclose()

    async def get_page(self, path: str, query: Mapping[str, str | int]) -> Page:
        """Return one page of a list."""

        async def send(connection: ApiConnection) -> Page:
            response = await fetch(connection.http, "GET", path, params=query, headers=connection.headers)
            if response.status != 200 or (page := parse_page(response.body)) is None:
                raise ApiError(response.status, parse_object(response.body), response.headers.get("Retry-After"))
            return page

        return await self._send_retrying_if_busy(send)

    async def get_log(self, path: str, query: Mapping[str, str | int]) -> bytes:
        """Return a container's log."""

        async def send(connection: ApiConnection) -> bytes:
            response = await fetch(connection.http, "GET", path, params=query, headers=connection.headers)
            if response.status == 200:
                return response.body
            match status := parse_object(response.body):
                case {"code": 401 | 403, "details": {"kind": "pods/log"}}:
                    # The server passes on the kubelet's status, which is not about the user's credentials.
                    raise SourceError(f"its kubelet refused the API server (HTTP {response.status})")
            raise ApiError(response.status, status, response.headers.get("Retry-After"))

        return await self._send_retrying_if_busy(send)

    async def list_pages(
        self, path: str, query: Mapping[str, str], limit: int = MAX_OBJECTS
    ) -> AsyncGenerator[ListPage, None]:
        """Yield every page of a list, or raise `TooManyObjects`."""

        def request_page(cursor: str) -> asyncio.Task[Page]:
            return asyncio.create_task(self.get_page(path, {**query, "limit": PAGE_ITEMS, "continue": cursor}))

        request, item_count = request_page(""), 0
        try:
            while True:
                page = await request
                items, metadata = page["items"] or [], page["metadata"]
                item_count += len(items)
                if item_count + metadata.get("remainingItemCount", 0) > limit:
                    raise TooManyObjects(f"more {path.rpartition('/')[2]} than the limit of {limit:,}")
                # The server makes the next page while this one is read.
                if cursor := metadata.get("continue"):
                    request = request_page(cursor)
                    await asyncio.sleep(_SEND_S)
                yield ListPage(items, metadata.get("resourceVersion", ""))
                if not cursor:
                    return
        finally:
            request.cancel()
            await asyncio.gather(request, return_exceptions=True)

    async def open_watch(self, path: str, query: Mapping[str, str], version: str) -> WatchConnection:
        """Open a watch for what follows `version`: a websocket, or plain HTTP where none gets through."""
        query = {**query, "watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true"}

        async def send(connection: ApiConnection) -> WatchConnection:
            if self._tries_websockets and connection.proxy is None:
                try:
                    return await WebsocketWatch.open(connection, path, query)
                except SourceError as error:
                    # Plain HTTP would be refused in the same way. After any other failure it is worth a try.
                    if isinstance(error, ApiError) and (error.code in (401, 429) or error.retry_after_s is not None):
                        raise
            try:
                watch = await HttpWatch.open(connection, path, query)
            except SourceError:
                # Plain HTTP fails too, so websockets were not the problem.
                self._tries_websockets = True
                raise
            self._tries_websockets = False
            return watch

        return await self._send_retrying_if_busy(send)

    async def read_watch(self, watch: WatchConnection) -> AsyncGenerator[WatchEvent, None]:
        """Yield a watch's events, and close it.

        An end within `HEALTHY_WATCH_S` raises `WatchInterrupted`. A later one is normal, as load balancers cut watches.
        """
        is_empty = True
        async with aclosing(watch):
            try:
                async for message in watch.messages():
                    yield _parse_watch_event(message)
                    is_empty = False
                interruption = WatchInterrupted("the server ended the watch at once")
            except WatchInterrupted as error:
                interruption = error
        if time.monotonic() - watch.began < HEALTHY_WATCH_S:
            # Some gateways pass a websocket's handshake and nothing more.
            if is_empty:
                self._tries_websockets = False
            raise interruption

    async def _send_retrying_if_busy(self, send: Callable[[ApiConnection], Awaitable[T]]) -> T:
        """Send a request, and again after each wait that a Retry-After asks for, up to `BUSY_RETRIES` times."""
        for _ in range(BUSY_RETRIES):
            try:
                return await self._send_authorized(send)
            except ApiError as error:
                if error.retry_after_s is None:
                    raise
                await asyncio.sleep(error.retry_after_s)
        return await self._send_authorized(send)

    async def _send_authorized(self, send: Callable[[ApiConnection], Awaitable[T]]) -> T:
        """Send a request, and once more with renewed credentials if the server answers 401."""
        access = await self._login.get_access()
        try:
            return await self._send_with(access, send)
        except ApiError as error:
            if error.code != 401:
                raise
            renewed = await self._login.get_access(refused=access)
            if renewed is access:
                raise
        return await self._send_with(renewed, send)

    async def _send_with(self, access: Access, send: Callable[[ApiConnection], Awaitable[T]]) -> T:
        """Send a request with these credentials. A failure to connect names the proxy, if there is one."""
        connection = await self._connection_for(access)
        try:
            return await send(connection)
        except SourceError as error:
            if connection.proxy is None or isinstance(error, ApiError):
                raise
            raise SourceError(f"through the proxy {connection.proxy.netloc.decode()}: {error}") from None

    async def _connection_for(self, access: Access) -> ApiConnection:
        """Return the connection, making a new one if the certificates or the cluster's entry have changed."""
        old = self._connection
        if old is not None and old.is_reusable_for(access):
            return old._replace(access=access)
        connection = self._connection = make_connection(access, self._ca_file)
        if old is not None:
            # Requests may be under way with the last certificate, so its connection is closed only at the next change.
            self._retired.append(old)
            if len(self._retired) > 1:
                await self._retired.pop(0).http.aclose()
        return connection


def _parse_watch_event(message: bytes) -> WatchEvent:
    match parse_object(message):
        case {"type": "ERROR", "object": {"code": int(code)} as status}:
            raise ApiError(code, status)
        case {"type": str(kind), "object": {"metadata": {"resourceVersion": str(version)}} as changed}:
            return WatchEvent(kind, changed, version)
    raise SourceError("the server sent something other than a watch event")
