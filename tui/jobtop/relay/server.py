"""The relay's listening socket."""

import errno
import hashlib
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import Any

from websockets import http11
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from jobtop.model.stream import NewerProtocol
from jobtop.net.addresses import tcp_endpoint, unix_endpoint
from jobtop.net.auth import require_token
from jobtop.net.requests import REQUESTS_HEADER
from jobtop.protocol.framing import MAX_FRAME_BYTES, parse_frame
from jobtop.protocol.requests import MAX_REQUEST_BYTES
from jobtop.relay.broadcast import Broadcast
from jobtop.relay.ingest import ALREADY_RELAYED_MESSAGE, ProducerConnection, first_cluster
from jobtop.relay.viewers import serve_viewer
from jobtop.session import Session
from jobtop.sources.base import Source
from jobtop.timing.pacing import Pacer

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}

# Left alone, websockets prints a traceback for every port scan and dropped viewer.
_LOGGER = logging.Logger(__name__, logging.CRITICAL + 1)


@dataclass(frozen=True)
class ListenAddress:
    host: str = ""
    port: int = 0
    socket_path: str | None = None

    @classmethod
    def parse(cls, text: str) -> "ListenAddress":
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
    url: str
    endpoints: frozenset[str]
    """Each way in which this machine can name the relay."""
    is_exposed: bool
    """Whether other machines can reach it."""


@dataclass(frozen=True)
class IngestOptions:
    """The terms on which producers may connect."""

    token: str | None = field(repr=False)


@asynccontextmanager
async def serve_relay(
    session: Session,
    listen: ListenAddress,
    token: str | None,
    tls: ssl.SSLContext | None = None,
    ingest: IngestOptions | None = None,
) -> AsyncIterator[BoundAddress]:
    """Listen for viewers, and with `ingest` for producers. The caller runs the session."""
    broadcast, ingest_pacer = Broadcast(session), Pacer()
    if ingest is None:
        for feed in session.readers:
            feed.stream.fixed_epoch = _epoch_of_files(feed.source)

    async def admit(connection: ServerConnection, request: http11.Request) -> http11.Response | None:
        if _is_producer(request):
            return await _admit_producer(session, ingest, connection, request)
        return require_token(token, connection, request)

    async def attend(connection: ServerConnection) -> None:
        if connection.request and _is_producer(connection.request):
            await _serve_producer(session, ingest_pacer, connection)
        else:
            await serve_viewer(session, broadcast, connection)

    place: dict[str, Any] = {"host": listen.host, "port": listen.port}
    if listen.socket_path:
        _refuse_live_socket(listen.socket_path)
        place = {"unix": True, "path": listen.socket_path}
    async with serve(
        attend,
        process_request=admit,
        process_response=_offer_requests,
        ssl=tls,
        max_size=MAX_REQUEST_BYTES,
        open_timeout=5,
        close_timeout=1,
        logger=_LOGGER,
        **place,
    ) as server:
        try:
            with session.on_tick(broadcast.send_ticks):
                yield _describe(listen, [sock.getsockname() for sock in server.sockets], tls is not None)
        finally:
            if listen.socket_path:
                Path(listen.socket_path).unlink(missing_ok=True)


def _offer_requests(connection: ServerConnection, request: http11.Request, response: http11.Response) -> None:
    if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
        response.headers.update(REQUESTS_HEADER)


def _epoch_of_files(source: Source) -> str | None:
    """Name the present content of a source's files, so that viewers know its rows again when this relay restarts."""
    if source.is_live or not source.is_finite:
        return None
    try:
        found = [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(os.stat, source.files)]
    except OSError:
        return None
    return hashlib.sha256(repr(found).encode()).hexdigest()[:12]


def _refuse_live_socket(path: str) -> None:
    # asyncio replaces any socket file in its way, even one that another relay is serving.
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(path) == 0:
            raise OSError(errno.EADDRINUSE, "address already in use")


def _describe(listen: ListenAddress, bound: list[Any], is_secure: bool) -> BoundAddress:
    if listen.socket_path:
        return BoundAddress(f"ws+unix://{listen.socket_path}", frozenset({unix_endpoint(listen.socket_path)}), False)
    named = tcp_endpoint(listen.host, bound[0][1])
    endpoints = {tcp_endpoint(_LOOPBACK_OF_WILDCARD.get(host, host), port) for host, port, *_ in bound}
    is_exposed = any(not host.startswith("127.") and host != "::1" for host, *_ in bound)
    return BoundAddress(f"{'wss' if is_secure else 'ws'}://{named}", frozenset({named, *endpoints}), is_exposed)


def _is_producer(request: http11.Request) -> bool:
    return request.path.partition("?")[0].rstrip("/") == "/ingest"


async def _admit_producer(
    session: Session, ingest: IngestOptions | None, connection: ServerConnection, request: http11.Request
) -> http11.Response | None:
    """Return the refusal, if there is one."""
    if ingest is None:
        return connection.respond(HTTPStatus.NOT_FOUND, "this relay takes no producers; start it with --ingest\n")
    if refusal := require_token(ingest.token, connection, request):
        return refusal
    if (cluster := await first_cluster(session)) is None:
        return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "this relay is still reaching its first source\n")
    if cluster.exchanges.is_relayed:
        return connection.respond(HTTPStatus.CONFLICT, f"{ALREADY_RELAYED_MESSAGE}\n")
    connection.protocol.max_message_size = MAX_FRAME_BYTES
    return None


async def _serve_producer(session: Session, pacer: Pacer, connection: ServerConnection) -> None:
    producer = ProducerConnection(session)
    try:
        with suppress(ConnectionClosed):
            for number in count(1):
                for part in parse_frame(await connection.recv(decode=False), number).slices():
                    producer.apply_batch(part)
                    await pacer.maybe_yield()
    except NewerProtocol as error:
        await connection.close(CloseCode.POLICY_VIOLATION, str(error))
    finally:
        producer.close(is_clean=connection.close_code == CloseCode.NORMAL_CLOSURE)
