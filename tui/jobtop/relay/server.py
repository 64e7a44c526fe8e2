"""The relay's listening socket: checks each request, and serves it as a viewer, a producer or a scrape."""

import errno
import hashlib
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

from websockets import http11
from websockets.asyncio.server import ServerConnection, serve

from jobtop.net.addresses import tcp_endpoint, unix_endpoint
from jobtop.net.request_matching import REQUESTS_HEADER
from jobtop.net.token_check import require_token
from jobtop.protocol.requests import MAX_REQUEST_BYTES
from jobtop.relay.broadcast import Broadcast
from jobtop.relay.ingest import prepare_for_producer, serve_producer
from jobtop.relay.past import RelayPast
from jobtop.relay.viewers import serve_viewer
from jobtop.session import Session
from jobtop.sources.base import Source
from jobtop.sources.request_handlers import Abilities
from jobtop.timing.pacing import Pacer

if TYPE_CHECKING:
    from jobtop.alerts.burst_limit import BurstLimit
    from jobtop.relay.metrics import MetricsPage

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}

# Left alone, websockets prints a traceback for every port scan and dropped viewer.
_SILENT_LOGGER = logging.Logger(__name__, logging.CRITICAL + 1)


@dataclass(frozen=True)
class ListenAddress:
    """Where to listen: a host and port, or a Unix socket."""

    host: str = ""
    port: int = 0
    socket_path: str | None = None

    @classmethod
    def parse(cls, text: str) -> "ListenAddress":
        """Parse HOST:PORT or unix:PATH, or raise `ValueError`."""
        if text.startswith("unix:") and text != "unix:":
            return cls(socket_path=text.removeprefix("unix:"))
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"expected HOST:PORT or unix:PATH, got {text!r}")
        try:
            return cls(host.strip("[]").encode("idna").decode(), int(port))
        except UnicodeError:
            raise ValueError(f"{host!r} is not a host name") from None

    def __str__(self) -> str:
        return f"unix:{self.socket_path}" if self.socket_path else tcp_endpoint(self.host, self.port)


@dataclass(frozen=True)
class BoundAddress:
    """Where a running relay can be reached."""

    url: str
    endpoints: frozenset[str]
    """Each way in which this machine can name the relay."""
    is_exposed: bool
    """Whether other machines can reach it."""


@dataclass(frozen=True)
class IngestOptions:
    """Lets producers connect to `/ingest`."""

    token: str | None = field(repr=False)
    """The token that they must send, or None for no check."""


@asynccontextmanager
async def serve_relay(
    session: Session,
    listen: ListenAddress,
    token: str | None,
    tls: ssl.SSLContext | None = None,
    ingest: IngestOptions | None = None,
    alert_limits: "Mapping[str, BurstLimit] | None" = None,
    past: RelayPast | None = None,
) -> AsyncIterator[BoundAddress]:
    """Listen for viewers and scrapes, which must send `token` unless it is None, and with `ingest` for producers.

    The caller runs the session.
    """
    broadcast, ingest_pacer = Broadcast(session), Pacer()
    past = past or RelayPast(session)
    closing = ExitStack()
    closing.callback(past.close)
    past_abilities = Abilities(past)
    if ingest is None:
        for reader in session.readers:
            reader.stream.fixed_epoch = _epoch_of_files(reader.source)

    @cache
    def metrics_page() -> "MetricsPage":
        from jobtop.relay.metrics import MetricsPage

        return closing.enter_context(MetricsPage(session, alert_limits or {}))

    async def check_handshake(connection: ServerConnection, request: http11.Request) -> http11.Response | None:
        if _is_producer(request):
            return await _check_producer(session, ingest, connection, request)
        refusal = require_token(token, connection, request)
        if refusal is None and _is_scrape(request):
            return await metrics_page().respond(connection)
        return refusal

    async def handle_connection(connection: ServerConnection) -> None:
        if connection.request and _is_producer(connection.request):
            await serve_producer(session, ingest_pacer, connection)
        else:
            await serve_viewer(session, broadcast, past_abilities, connection)

    binding: dict[str, Any] = {"host": listen.host, "port": listen.port}
    if listen.socket_path:
        _refuse_live_socket(listen.socket_path)
        binding = {"unix": True, "path": listen.socket_path}
    async with serve(
        handle_connection,
        process_request=check_handshake,
        process_response=_offer_requests,
        ssl=tls,
        max_size=MAX_REQUEST_BYTES,
        open_timeout=5,
        close_timeout=1,
        logger=_SILENT_LOGGER,
        **binding,
    ) as server:
        try:
            with closing, session.on_tick(broadcast.send_ticks):
                yield _bound_address(listen, [sock.getsockname() for sock in server.sockets], is_secure=tls is not None)
        finally:
            if listen.socket_path:
                Path(listen.socket_path).unlink(missing_ok=True)


def _offer_requests(connection: ServerConnection, request: http11.Request, response: http11.Response) -> None:
    if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
        response.headers.update(REQUESTS_HEADER)


def _epoch_of_files(source: Source) -> str | None:
    """Return an id for the content of a source's files, so that viewers recognise its rows after a restart."""
    if source.is_live or not source.is_finite:
        return None
    try:
        found = [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(os.stat, source.files)]
    except OSError:
        return None
    map_text = source.options.map.text if source.options.map else ""
    return hashlib.sha256(f"{found!r}{map_text}".encode()).hexdigest()[:12]


def _refuse_live_socket(path: str) -> None:
    # asyncio replaces any socket file in its way, even one that another relay is serving.
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(path) == 0:
            raise OSError(errno.EADDRINUSE, "address already in use")


def _bound_address(listen: ListenAddress, bound: list[Any], *, is_secure: bool) -> BoundAddress:
    if listen.socket_path:
        return BoundAddress(
            f"ws+unix://{listen.socket_path}", frozenset({unix_endpoint(listen.socket_path)}), is_exposed=False
        )
    named = tcp_endpoint(listen.host, bound[0][1])
    endpoints = {tcp_endpoint(_LOOPBACK_OF_WILDCARD.get(host, host), port) for host, port, *_ in bound}
    is_exposed = any(not host.startswith("127.") and host != "::1" for host, *_ in bound)
    return BoundAddress(f"{'wss' if is_secure else 'ws'}://{named}", frozenset({named, *endpoints}), is_exposed)


def _is_producer(request: http11.Request) -> bool:
    return _route_of(request) == "/ingest"


def _is_scrape(request: http11.Request) -> bool:
    # A viewer may connect to any path.
    return _route_of(request) == "/metrics" and "Sec-WebSocket-Key" not in request.headers


def _route_of(request: http11.Request) -> str:
    return request.path.partition("?")[0].rstrip("/")


async def _check_producer(
    session: Session, ingest: IngestOptions | None, connection: ServerConnection, request: http11.Request
) -> http11.Response | None:
    """Return the refusal of a producer's handshake, or None to accept it."""
    if ingest is None:
        return connection.respond(HTTPStatus.NOT_FOUND, "this relay takes no producers; start it with --ingest\n")
    if refusal := require_token(ingest.token, connection, request):
        return refusal
    return await prepare_for_producer(session, connection)
