"""Any stream of protocol events over a websocket."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import count
from typing import Any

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

from jobtop.errors import SourceError
from jobtop.net.addresses import Route, WebSocketAddress
from jobtop.net.failures import describe_failure
from jobtop.net.tls import tls_context
from jobtop.net.tokens import TokenError
from jobtop.net.websocket import open_websocket
from jobtop.protocol.framing import Batch, parse_frame
from jobtop.sources.base import Source, SourceOptions


class WebSocketSource(Source):
    port_to_check = "the port, and whether it needs wss"

    def __init__(self, address: str, options: SourceOptions) -> None:
        self._server = WebSocketAddress(address)
        super().__init__(self._server.display_address, options)
        self.endpoint = self._server.endpoint

    async def read(self) -> AsyncGenerator[Batch, None]:
        try:
            route = self._server.route(self.options)
            async with self._connect(route) as connection:
                yield Batch()
                yield parse_frame(await connection.recv(decode=False), 1)
                # Only now, when the server has had its chance to say what it accepts.
                asker = asyncio.create_task(self._send_poll_requests(connection))
                try:
                    for number in count(2):
                        yield parse_frame(await connection.recv(decode=False), number)
                finally:
                    asker.cancel()
        except ConnectionClosedOK as closed:
            if closed.rcvd is not None and closed.rcvd.code == CloseCode.GOING_AWAY:
                raise SourceError("the server shut down") from None
        except InvalidStatus as refusal:
            raise self._explain_status(refusal.response.status_code, has_token=bool(route.headers)) from None
        except InvalidMessage:
            raise SourceError(f"the server does not answer in HTTP; check {self.port_to_check}") from None
        except (OSError, EOFError, UnicodeError, WebSocketException, TokenError) as error:
            raise SourceError(describe_failure(error)) from None

    async def _send_poll_requests(self, connection: ClientConnection) -> None:
        requests = self.poll_requests
        jobs: tuple[str, ...] = ()
        refreshes = requests.refresh_count
        with suppress(ConnectionClosed):
            while True:
                if "watch" in requests.accepted and jobs != requests.watched_jobs:
                    jobs = requests.watched_jobs
                    await connection.send(orjson.dumps({"type": "watch", "jobs": jobs}), text=True)
                if "refresh" in requests.accepted and refreshes != requests.refresh_count:
                    refreshes = requests.refresh_count
                    await connection.send(orjson.dumps({"type": "refresh"}), text=True)
                await requests.until_changed()

    def _connect(self, route: Route) -> connect:
        server = self._server
        place: dict[str, Any] = (
            {"unix": True, "path": server.socket_path} if server.socket_path else {"host": route.host}
        )
        if server.is_secure:
            place["ssl"] = tls_context(self.options.ca_file)
        # Compression pays only where there is a network.
        compression = None if server.is_local else "deflate"
        return open_websocket(
            server.uri, additional_headers=route.headers, compression=compression, max_queue=2, **place
        )

    def _explain_status(self, status: int, has_token: bool) -> SourceError:
        if status not in (401, 403):
            return SourceError(f"the server answered HTTP {status}, not with a websocket; check the address")
        if has_token:
            reason = f"token refused (HTTP {status}); check --token-file or JOBTOP_TOKEN"
        elif self.options.is_token_withheld:
            reason = (
                f"refused without a token (HTTP {status}); with several hosts, set token_file for each in the config"
            )
        else:
            reason = f"refused without a token (HTTP {status}); give --token-file or JOBTOP_TOKEN"
        return SourceError(reason, "forbidden")
