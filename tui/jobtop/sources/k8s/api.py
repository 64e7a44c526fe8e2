"""The API server: paged lists and watches, with renewed credentials and the waits that a busy server asks for."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jobtop.sources.base import SourceError
from jobtop.sources.http import fetch
from jobtop.sources.k8s.answers import Json, Refused, parse_object
from jobtop.sources.k8s.client import Client, make_client
from jobtop.sources.k8s.login import Access, Login
from jobtop.sources.k8s.watches import HttpWatch, Watch, WatchCut, WebsocketWatch

PAGE_ITEMS = 500
MAX_OBJECTS = 200_000
BUSY_RETRIES = 10
"""How often one request follows a Retry-After before it fails, as kubectl's does."""
LASTING_WATCH_S = 2.0
"""A watch that stays open this long is working, though it may be quiet."""

T = TypeVar("T")


class TooMany(SourceError):
    """A list is over the limit."""


class Page(NamedTuple):
    items: list[Any]
    version: str
    """Where a watch would go on from."""


class Change(NamedTuple):
    type: str
    """ADDED, MODIFIED, DELETED or BOOKMARK."""
    object: Json
    version: str


class Api:
    def __init__(self, login: Login, ca_file: Path | None) -> None:
        self._login = login
        self._ca_file = ca_file
        self._client: Client | None = None
        self._retired: list[Client] = []
        self._tries_websockets = True

    async def aclose(self) -> None:
        for client in filter(None, (self._client, *self._retired)):
            await client.http.aclose()

    async def get(self, path: str, query: Mapping[str, str | int]) -> Json:
        """Return one page of a list."""

        async def ask(client: Client) -> Json:
            answer = await fetch(client.http, "GET", path, params=query, headers=client.headers)
            body = parse_object(answer.body)
            if answer.status != 200 or not isinstance(body.get("metadata"), dict) or "items" not in body:
                raise Refused(answer.status, body, answer.headers.get("Retry-After"))
            return body

        return await self._request(ask)

    async def pages(self, path: str, query: Mapping[str, str]) -> AsyncGenerator[Page, None]:
        def ask(cursor: str) -> asyncio.Task[Json]:
            return asyncio.create_task(self.get(path, {**query, "limit": PAGE_ITEMS, "continue": cursor}))

        asking, listed = ask(""), 0
        try:
            while True:
                page = await asking
                items, metadata = page["items"] or [], page["metadata"]
                listed += len(items)
                if listed + metadata.get("remainingItemCount", 0) > MAX_OBJECTS:
                    raise TooMany(f"more {path.rpartition('/')[2]} than the limit of {MAX_OBJECTS:,}")
                # The server makes the next page while this one is read.
                if cursor := metadata.get("continue"):
                    asking = ask(cursor)
                yield Page(items, metadata.get("resourceVersion", ""))
                if not cursor:
                    return
        finally:
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)

    async def watch(self, path: str, query: Mapping[str, str], version: str) -> Watch:
        """Open a watch for what follows `version`: a websocket, or plain HTTP where none gets through."""
        query = {**query, "watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true"}

        async def ask(client: Client) -> Watch:
            if self._tries_websockets and client.proxy is None:
                try:
                    return await WebsocketWatch.open(client, path, query)
                except SourceError as error:
                    if isinstance(error, Refused) and (error.code in (401, 429) or error.retry_after_s is not None):
                        raise
            try:
                watch = await HttpWatch.open(client, path, query)
            except SourceError:
                # The fault is not in websockets.
                self._tries_websockets = True
                raise
            self._tries_websockets = False
            return watch

        return await self._request(ask)

    async def changes(self, watch: Watch) -> AsyncGenerator[Change, None]:
        """Yield a watch's events, and close it. One that lasted may end in any way, as load balancers cut them."""
        is_empty = True
        async with aclosing(watch):
            try:
                async for message in watch.messages():
                    yield _read_change(message)
                    is_empty = False
                cut = WatchCut("the server ended the watch at once")
            except WatchCut as error:
                cut = error
        if time.monotonic() - watch.began < LASTING_WATCH_S:
            # Some gateways pass a websocket's handshake and nothing more.
            if is_empty:
                self._tries_websockets = False
            raise cut

    async def _request(self, ask: Callable[[Client], Awaitable[T]]) -> T:
        for _ in range(BUSY_RETRIES):
            try:
                return await self._authorized(ask)
            except Refused as refusal:
                if refusal.retry_after_s is None:
                    raise
                await asyncio.sleep(refusal.retry_after_s)
        return await self._authorized(ask)

    async def _authorized(self, ask: Callable[[Client], Awaitable[T]]) -> T:
        access = await self._login.access()
        try:
            return await self._ask_with(access, ask)
        except Refused as refusal:
            if refusal.code != 401 or (renewed := await self._login.access(refused=access)) is access:
                raise
        return await self._ask_with(renewed, ask)

    async def _ask_with(self, access: Access, ask: Callable[[Client], Awaitable[T]]) -> T:
        client = await self._client_for(access)
        try:
            return await ask(client)
        except SourceError as error:
            if client.proxy is None or isinstance(error, Refused):
                raise
            raise SourceError(f"through the proxy {client.proxy.netloc.decode()}: {error}") from None

    async def _client_for(self, access: Access) -> Client:
        old = self._client
        if old is not None and old.can_serve(access):
            return old._replace(access=access)
        client = self._client = make_client(access, self._ca_file)
        if old is not None:
            # Requests may be under way with the last certificate, so its client is closed only at the next change.
            self._retired.append(old)
            if len(self._retired) > 1:
                await self._retired.pop(0).http.aclose()
        return client


def _read_change(message: bytes) -> Change:
    match parse_object(message):
        case {"type": "ERROR", "object": {"code": int(code)} as status}:
            raise Refused(code, status)
        case {"type": str(kind), "object": {"metadata": {"resourceVersion": str(version)}} as changed}:
            return Change(kind, changed, version)
    raise SourceError("the server sent something other than a watch event")
