"""Any stream of protocol events over a websocket."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import orjson
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import (
    ConnectionClosed,
    ConnectionClosedOK,
    InvalidMessage,
    InvalidStatus,
    WebSocketException,
)
from websockets.frames import CloseCode

from jobtop.model.framing import MAX_FRAME_BYTES, Batch, parse_frame
from jobtop.sources.base import BadAddress, Source, SourceError, SourceOptions
from jobtop.sources.network import OPEN_TIMEOUT_S, explain, tls_context
from jobtop.sources.tokens import TokenError, own_token_path, read_token, tcp_endpoint, unix_endpoint

PING_INTERVAL_S = 4
PING_TIMEOUT_S = 8
_UNIX_PREFIX = "ws+unix://"
_LOOPBACK = ("127.0.0.1", "::1")


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow no redirects: the user chose the host."""
        return exc


class WebSocketSource(Source):
    port_to_check = "the port, and whether it needs wss"

    def __init__(self, address: str, options: SourceOptions) -> None:
        self._socket_path = address[len(_UNIX_PREFIX) :] if address.lower().startswith(_UNIX_PREFIX) else None
        self._uri = "ws://localhost/" if self._socket_path else address
        try:
            parts = urlsplit(self._uri)
            self._is_secure = parts.scheme == "wss"
            self._port = parts.port or (443 if self._is_secure else 80)
        except ValueError as error:
            raise BadAddress(f"bad websocket address: {error}") from None
        if parts.username is not None:
            raise BadAddress("a password in an address shows in ps; use --token-file or JOBTOP_TOKEN")
        if not parts.hostname or parts.scheme not in ("ws", "wss"):
            raise BadAddress("expected ws://HOST:PORT, wss://HOST:PORT or ws+unix://PATH")
        self._host = parts.hostname
        # A query may hold a secret, and the address becomes the name on screen and in exports.
        super().__init__(address if self._socket_path else address.partition("?")[0], options)
        self.endpoint = unix_endpoint(self._socket_path) if self._socket_path else tcp_endpoint(self._host, self._port)

    async def read(self) -> AsyncGenerator[Batch, None]:
        token = None
        try:
            token, route = self._credentials()
            async with self._connect(token, route) as connection:
                yield Batch()
                yield parse_frame(await connection.recv(decode=False), 1)
                # Only now, when the server has had its chance to say what it accepts.
                asker = asyncio.create_task(self._pass_on_requests(connection))
                try:
                    for number in count(2):
                        yield parse_frame(await connection.recv(decode=False), number)
                finally:
                    asker.cancel()
        except ConnectionClosedOK as closed:
            if closed.rcvd is not None and closed.rcvd.code == CloseCode.GOING_AWAY:
                raise SourceError("the server shut down") from None
        except InvalidStatus as refusal:
            raise self._explain_status(refusal.response.status_code, token) from None
        except InvalidMessage:
            raise SourceError(f"the server does not answer in HTTP; check {self.port_to_check}") from None
        except (OSError, EOFError, UnicodeError, WebSocketException, TokenError) as error:
            raise SourceError(explain(error)) from None

    async def _pass_on_requests(self, connection: ClientConnection) -> None:
        requests = self.requests
        jobs: tuple[str, ...] = ()
        refreshes = requests.refreshes
        with suppress(ConnectionClosed):
            while True:
                if "watch" in requests.accepted and jobs != requests.jobs:
                    jobs = requests.jobs
                    await connection.send(orjson.dumps({"type": "watch", "jobs": jobs}), text=True)
                if "refresh" in requests.accepted and refreshes != requests.refreshes:
                    refreshes = requests.refreshes
                    await connection.send(orjson.dumps({"type": "refresh"}), text=True)
                await requests.until_changed()

    def _connect(self, token: str | None, route: dict[str, Any]) -> connect:
        if self._socket_path:
            route = {"unix": True, "path": self._socket_path}
        if self._is_secure:
            route["ssl"] = tls_context(self.options.ca_file)
        return _Connect(
            self._uri,
            additional_headers={"Authorization": f"Bearer {token}"} if token else None,
            # Compression pays only where there is a network.
            compression=None if self._host in ("localhost", *_LOOPBACK) else "deflate",
            proxy=None,
            open_timeout=OPEN_TIMEOUT_S,
            ping_interval=PING_INTERVAL_S,
            ping_timeout=PING_TIMEOUT_S,
            close_timeout=0.2,
            max_size=MAX_FRAME_BYTES,
            max_queue=2,
            **route,
        )

    def _credentials(self) -> tuple[str | None, dict[str, Any]]:
        """Return the token, and any arguments that keep it from going elsewhere."""
        if self.options.token:
            return self.options.token, {}
        if self.options.token_file:
            return read_token(self.options.token_file), {}
        routes: dict[str, dict[str, Any]] = {self.endpoint: {}}
        if self._host == "localhost" and not self._socket_path:
            # localhost is two addresses, and another user may be listening on the one that our relay is not.
            routes = {tcp_endpoint(host, self._port): {"host": host} for host in _LOOPBACK}
        for endpoint, route in routes.items():
            if os.access(path := own_token_path(endpoint), os.R_OK):
                return read_token(path), route
        return None, {}

    def _explain_status(self, status: int, token: str | None) -> SourceError:
        if status not in (401, 403):
            return SourceError(f"the server answered HTTP {status}, not with a websocket; check the address")
        if token:
            reason = f"token refused (HTTP {status}); check --token-file or JOBTOP_TOKEN"
        elif self.options.is_token_withheld:
            reason = (
                f"refused without a token (HTTP {status}); with several hosts, set token_file for each in the config"
            )
        else:
            reason = f"refused without a token (HTTP {status}); give --token-file or JOBTOP_TOKEN"
        return SourceError(reason, "forbidden")
