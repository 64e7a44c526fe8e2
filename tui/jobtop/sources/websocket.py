"""The source for `ws://`, `wss://` and `ws+unix://`: any server of protocol events."""

import asyncio
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from msgspec import json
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
from jobtop.net.request_matching import REQUESTS_HEADER, RequestClient, Send, offers_requests
from jobtop.net.tls import tls_context
from jobtop.net.tokens import TokenError
from jobtop.net.websocket import open_websocket
from jobtop.protocol.framing import Batch, parse_frame
from jobtop.protocol.requests import Refresh, RequestError, RequestMessage, Watch, name_of
from jobtop.sources.base import Batches, Source, SourceOptions
from jobtop.sources.request_handlers import RequestForwarder


class WebSocketSource(Source, RequestForwarder):
    """Reads events from a relay or any other websocket server, and forwards requests to it."""

    port_to_check = "the port, and whether it needs wss"
    """The advice for a server that does not answer in HTTP."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        self._server = WebSocketAddress(address)
        super().__init__(self._server.display_address, options)
        self.endpoint = self._server.endpoint
        self._is_connected = False
        self._request_client: RequestClient | None = None
        """Set while connected to a server that offers requests."""

    async def read(self) -> Batches:
        try:
            route = self._server.route(self.options)
            async with self._connect(route) as connection, aclosing(self._receive(connection)) as batches:
                async for batch in batches:
                    yield batch
        except ConnectionClosedOK as closed:
            if closed.rcvd is not None and closed.rcvd.code == CloseCode.GOING_AWAY:
                raise SourceError("the server shut down") from None
        except InvalidStatus as refusal:
            raise self._explain_status(refusal.response.status_code, has_token=bool(route.headers)) from None
        except InvalidMessage:
            raise SourceError(f"the server does not answer in HTTP; check {self.port_to_check}") from None
        except (OSError, EOFError, UnicodeError, WebSocketException, TokenError) as error:
            raise SourceError(describe_failure(error)) from None

    async def forward_request(self, message: RequestMessage) -> bytes:
        if not self._is_connected:
            raise RequestError("unavailable", "not connected to the source")
        if self._request_client is None:
            raise RequestError("not_supported", "a server or older relay on the way does not support requests")
        return await self._request_client.ask(message)

    async def _receive(self, connection: ClientConnection) -> Batches:
        """Yield a connection's frames as batches, all but the replies, while tasks send the requests."""
        send = partial(connection.send, text=True)
        client, senders = None, []
        if connection.response is not None and offers_requests(connection.response.headers):
            client = RequestClient()
            senders.append(asyncio.create_task(client.send_forever(send)))
        self._is_connected, self._request_client = True, client
        try:
            yield Batch()
            number = 0
            while True:
                frame = await connection.recv(decode=False)
                if client is not None and client.receive(frame):
                    continue
                number += 1
                yield parse_frame(frame, number)
                if number == 1:
                    # Only now, when the server has had its chance to say what it accepts.
                    senders.append(asyncio.create_task(self._send_poll_requests(send)))
        finally:
            self._is_connected, self._request_client = False, None
            for sender in senders:
                sender.cancel()
            if client is not None:
                client.close()

    async def _send_poll_requests(self, send: Send) -> None:
        """Keep the server up to date with the watched jobs, and pass on refreshes, as far as it accepts them."""
        requests = self.requests
        sent_jobs: tuple[str, ...] = ()
        sent_refresh_count = requests.refresh_count
        with suppress(ConnectionClosed):
            while True:
                if name_of(Watch) in requests.accepted and sent_jobs != requests.watched_jobs:
                    sent_jobs = requests.watched_jobs
                    await send(json.encode(Watch(list(sent_jobs))))
                if name_of(Refresh) in requests.accepted and sent_refresh_count != requests.refresh_count:
                    sent_refresh_count = requests.refresh_count
                    await send(json.encode(Refresh()))
                await requests.until_changed()

    def _connect(self, route: Route) -> connect:
        server = self._server
        destination: dict[str, Any] = (
            {"unix": True, "path": server.socket_path} if server.socket_path else {"host": route.host}
        )
        if server.is_secure:
            destination["ssl"] = tls_context(self.options.ca_file)
        # Compression pays only where there is a network.
        compression = None if server.is_local else "deflate"
        return open_websocket(
            server.uri,
            additional_headers=route.headers | REQUESTS_HEADER,
            compression=compression,
            max_queue=2,
            **destination,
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
