"""The two transports for a watch: a websocket, and a streamed HTTP response."""

import time
from collections.abc import AsyncIterator, Mapping
from typing import Protocol
from urllib.parse import urlencode

import httpx
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Origin

from jobtop.errors import SourceError
from jobtop.net.batching_connection import BatchingConnection
from jobtop.net.failures import describe_failure, root_cause
from jobtop.net.socket_failures import OPEN_TIMEOUT_S
from jobtop.net.websocket import open_websocket
from jobtop.protocol.framing import MAX_FRAME_BYTES
from jobtop.sources.k8s.apiserver.connection import ApiConnection
from jobtop.sources.k8s.apiserver.responses import ApiError, parse_object

WEBSOCKET_WATCH_S = 300
HTTP_WATCH_S = 10
"""How long a plain HTTP watch lasts. HTTP has no pings, so only one that lasts longer shows a frozen server."""


class WatchInterrupted(SourceError):
    """The connection broke off, as a load balancer's does now and then."""


class WatchConnection(Protocol):
    """An open watch, over either transport."""

    began: float
    """When the server may have begun it, on the monotonic clock."""

    def messages(self) -> AsyncIterator[bytes]:
        """Yield each event's JSON until the server ends the watch, or raise `SourceError`."""

    async def aclose(self) -> None: ...


class _UpgradeOnlyConnection(BatchingConnection):
    """A websocket connection that aborts at once if the server does not upgrade."""

    def data_received(self, data: bytes) -> None:
        # If a proxy drops the Upgrade header, the response is a plain watch, whose end the handshake would wait for.
        if self.response is None and data.startswith((b"HTTP/1.1 200", b"HTTP/1.0 200")):
            self.transport.abort()
        else:
            super().data_received(data)


class WebsocketWatch:
    """A watch over a websocket, whose pings soon detect a frozen server."""

    def __init__(self, websocket: ClientConnection) -> None:
        self._websocket = websocket
        self.began = time.monotonic()

    @classmethod
    async def open(cls, connection: ApiConnection, path: str, query: Mapping[str, str]) -> WatchConnection:
        """Start the watch, or raise `SourceError`."""
        server = connection.access.target.server
        try:
            websocket = await open_websocket(
                f"ws{server.removeprefix('http')}{path}?{urlencode({**query, 'timeoutSeconds': WEBSOCKET_WATCH_S})}",
                # Kubernetes refuses a websocket that has no Origin.
                origin=Origin(server),
                additional_headers=[(name.decode(), value.decode("latin-1")) for name, value in connection.headers],
                compression=None,
                create_connection=_UpgradeOnlyConnection,
                ssl=connection.tls if server.startswith("https:") else None,
            )
        except InvalidStatus as refusal:
            response = refusal.response
            retry_after = next(iter(response.headers.get_all("Retry-After")), None)
            raise ApiError(response.status_code, parse_object(response.body), retry_after) from None
        except (OSError, EOFError, ValueError, WebSocketException) as error:
            raise SourceError(describe_failure(error)) from None
        return cls(websocket)

    async def messages(self) -> AsyncIterator[bytes]:
        try:
            while True:
                yield await self._websocket.recv(decode=False)
        except ConnectionClosed as closed:
            if closed.rcvd is None:
                error_type = WatchInterrupted if closed.sent is None else SourceError
                raise error_type(describe_failure(closed)) from None

    async def aclose(self) -> None:
        await self._websocket.close()


class HttpWatch:
    """A watch over a streamed HTTP response, for where no websocket gets through."""

    def __init__(self, response: httpx.Response, began: float) -> None:
        self._response = response
        self.began = began

    @classmethod
    async def open(cls, connection: ApiConnection, path: str, query: Mapping[str, str]) -> WatchConnection:
        """Start the watch, or raise `SourceError`."""
        request = connection.http.build_request(
            "GET",
            path,
            params={**query, "timeoutSeconds": HTTP_WATCH_S},
            headers=connection.headers,
            timeout=httpx.Timeout(HTTP_WATCH_S + OPEN_TIMEOUT_S, connect=OPEN_TIMEOUT_S),
        )
        # Timed from before the request, since a proxy that buffers responds only when the watch is over.
        began = time.monotonic()
        try:
            response = await connection.http.send(request, stream=True)
        except (httpx.HTTPError, OSError) as error:
            raise SourceError(_explain_http_error(error)) from None
        watch = cls(response, began)
        if response.status_code == 200:
            return watch
        try:
            body = await anext(watch.messages(), b"")
        finally:
            await watch.aclose()
        raise ApiError(response.status_code, parse_object(body), response.headers.get("Retry-After"))

    async def messages(self) -> AsyncIterator[bytes]:
        pending = bytearray()
        try:
            async for piece in self._response.aiter_bytes():
                *line_ends, rest = piece.split(b"\n")
                for end in line_ends:
                    if line := bytes(pending + end).strip():
                        yield line
                    pending.clear()
                pending += rest
                if len(pending) > MAX_FRAME_BYTES:
                    raise SourceError(f"a watch event is over the limit of {MAX_FRAME_BYTES // 2**20} MiB")
        except httpx.TimeoutException as error:
            raise SourceError(_explain_http_error(error)) from None
        except (httpx.HTTPError, OSError):
            raise WatchInterrupted("the connection was lost") from None
        if pending.strip():
            yield bytes(pending)

    async def aclose(self) -> None:
        await self._response.aclose()


def _explain_http_error(error: Exception) -> str:
    return (
        "the server stopped answering"
        if isinstance(error, httpx.TimeoutException)
        else describe_failure(root_cause(error))
    )
