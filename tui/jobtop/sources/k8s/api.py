"""The API server: paged lists over HTTPS, and watches over websockets."""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import httpx
import orjson
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Origin

from jobtop.sources.base import SourceError
from jobtop.sources.http import fetch, http_client
from jobtop.sources.k8s.kubeconfig import Access
from jobtop.sources.k8s.login import Login, tls_for
from jobtop.sources.network import dial, explain
from jobtop.sources.parts import HEALTHY_AFTER_S

PAGE_ITEMS = 500
MAX_OBJECTS = 200_000
WATCH_S = 300

T = TypeVar("T")
Json = dict[str, Any]


class Refused(SourceError):
    """The server answered with a failure."""

    def __init__(self, code: int, status: object) -> None:
        said = status.get("message") if isinstance(status, dict) else None
        if code == 401:
            reason = "the server refused the kubeconfig's credentials (HTTP 401); log in again"
        elif said:
            reason = str(said) if code == 403 else f"the server answered {code}: {said}"
        else:
            reason = f"the server answered HTTP {code}, and not as Kubernetes does; check the kubeconfig, and any proxy"
        super().__init__(reason, "forbidden" if code == 403 else "down")
        self.code = code


class TooMany(SourceError):
    """A list is over the limit."""


class Page(NamedTuple):
    items: list[Any]
    version: str
    """Where a watch would go on from."""


class _Line(NamedTuple):
    """The way to the server with one set of credentials."""

    access: Access
    tls: ssl.SSLContext | None
    http: httpx.AsyncClient

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": self.access.authorization} if self.access.authorization else {}


class Api:
    def __init__(self, login: Login, ca_file: Path | None) -> None:
        self._login = login
        self._ca_file = ca_file
        self._line: _Line | None = None

    async def aclose(self) -> None:
        if self._line is not None:
            await self._line.http.aclose()

    async def get(self, path: str, query: Mapping[str, str | int]) -> Json:
        """Return one page of a list."""

        async def ask(line: _Line) -> Json:
            extensions = {"sni_hostname": line.access.tls_server_name}
            answer = await fetch(line.http, "GET", path, params=query, headers=line.headers, extensions=extensions)
            body = _object_in(answer.body)
            if answer.status != 200 or not isinstance(body.get("metadata"), dict) or "items" not in body:
                raise Refused(answer.status, body)
            return body

        return await self._authorized(ask)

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

    async def changes(self, path: str, query: Mapping[str, str], version: str) -> AsyncGenerator[Json, None]:
        """Yield each watch event after `version`. End when the server no longer remembers that far back."""
        while True:
            watch = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_S}
            connection = await self._open(f"{path}?{urlencode({**query, **watch})}")
            began = time.monotonic()
            try:
                while True:
                    match event := _object_in(await connection.recv(decode=False)):
                        case {"type": "ERROR", "object": {"code": 410}}:
                            return
                        case {"type": "ERROR", "object": {"code": int(code)} as status}:
                            raise Refused(code, status)
                        case {"type": str(kind), "object": {"metadata": {"resourceVersion": str(version)}}}:
                            if kind != "BOOKMARK":
                                yield event
                        case _:
                            raise SourceError("the server sent something other than a watch event")
            except ConnectionClosed as closed:
                # Servers and load balancers end a watch now and then. It is an outage only if no new one can be had.
                has_hung_up = closed.sent is not None and closed.rcvd is None
                if has_hung_up or time.monotonic() - began < HEALTHY_AFTER_S:
                    raise SourceError(explain(closed)) from None
            finally:
                await connection.close()

    async def _open(self, target: str) -> ClientConnection:
        async def ask(line: _Line) -> ClientConnection:
            server, name = line.access.server, line.access.tls_server_name
            route = {"ssl": line.tls} | ({"server_hostname": name} if name else {}) if line.tls else {}
            try:
                # Kubernetes refuses a websocket that has no Origin.
                uri, origin = "ws" + server.removeprefix("http") + target, Origin(server)
                return await dial(uri, origin=origin, additional_headers=line.headers, compression=None, **route)
            except InvalidStatus as refusal:
                raise Refused(refusal.response.status_code, _object_in(refusal.response.body)) from None
            except (OSError, EOFError, ValueError, WebSocketException) as error:
                raise SourceError(explain(error)) from None

        return await self._authorized(ask)

    async def _authorized(self, ask: Callable[[_Line], Awaitable[T]]) -> T:
        access = await self._login.access()
        try:
            return await ask(await self._line_for(access))
        except Refused as refusal:
            if refusal.code != 401 or (renewed := await self._login.access(refused=access)) is access:
                raise
        return await ask(await self._line_for(renewed))

    async def _line_for(self, access: Access) -> _Line:
        old = self._line
        if old is not None and old.access is access:
            return old
        # Requests may be under way on the old client, so it is given up only if it holds the wrong certificate.
        if old is not None and _route_of(old.access) == _route_of(access):
            self._line = old._replace(access=access)
            return self._line
        tls = tls_for(access, self._ca_file)
        try:
            line = self._line = _Line(access, tls, http_client(access.server, tls))
        except httpx.InvalidURL as error:
            raise SourceError(f"the kubeconfig's server is not an address: {error}") from None
        if old is not None:
            await old.http.aclose()
        return line


def _route_of(access: Access) -> tuple[object, ...]:
    return access.server, access.ca_pem, access.client_pem, access.verifies


def _object_in(text: bytes | bytearray) -> Json:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}
