"""The source for `ws://`, `wss://` and `ws+unix://`: a server of protocol events, or of messages for a map."""

from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Literal

from msgspec import Struct, json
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
from jobtop.net.addresses import WebSocketAddress
from jobtop.net.failures import describe_failure, describe_refusal, is_policy_close
from jobtop.net.redactor import Redactor
from jobtop.net.request_matching import REQUESTS_HEADER, offers_requests
from jobtop.net.tls import tls_context
from jobtop.net.websocket import open_websocket
from jobtop.protocol.framing import Batch, parse_frame, split_frame
from jobtop.protocol.requests import RequestMessage
from jobtop.sources.base import Batches, SourceOptions
from jobtop.sources.messages import MessageSource
from jobtop.sources.request_handlers import RequestForwarder
from jobtop.sources.server_requests import ServerRequests

_FrameReader = Callable[[bytes, int], Batch]
"""Makes a batch of a frame, given its number."""


class _Opening(Struct, frozen=True):
    """What one attempt to connect sends, with the secrets as they are at that moment."""

    host: str
    uri: str
    headers: dict[str, str]
    subprotocol: str | None
    messages: list[str]
    has_token: bool
    redactor: Redactor


class WebSocketSource(MessageSource, RequestForwarder):
    """Reads events from a relay or any other websocket server, and forwards requests to it."""

    has_handshake = True
    port_to_check = "the port, and whether it needs wss"
    """The advice for a server that does not answer in HTTP."""

    def __init__(self, address: str, options: SourceOptions) -> None:
        self._server = WebSocketAddress(address)
        super().__init__(self._server.display_address, options)
        self.endpoint = self._server.endpoint
        self._server_requests = ServerRequests(self.requests)

    def read_events(self) -> Batches:
        return self._read_frames(parse_frame)

    def read_messages(self) -> Batches:
        return self._read_frames(split_frame)

    async def _read_frames(self, read_frame: _FrameReader) -> Batches:
        opening = self._prepare_opening()
        try:
            async with self._connect(opening) as connection:
                # A server that closes at once may have said why first, and that is still to be read.
                with suppress(ConnectionClosed):
                    for message in opening.messages:
                        await connection.send(message)
                async with aclosing(self._receive(connection, read_frame, opening.redactor)) as batches:
                    async for batch in batches:
                        yield batch
        except ConnectionClosedOK as closed:
            if closed.rcvd is not None and closed.rcvd.code == CloseCode.GOING_AWAY:
                raise SourceError("the server shut down") from None
        except InvalidStatus as refusal:
            raise self._explain_status(refusal.response.status_code, has_token=opening.has_token) from None
        except InvalidMessage:
            raise SourceError(f"the server does not answer in HTTP; check {self.port_to_check}") from None
        except (OSError, EOFError, UnicodeError, WebSocketException) as error:
            reason = describe_failure(error).encode(errors="replace")
            link: Literal["down", "forbidden"] = "forbidden" if is_policy_close(error) else "down"
            raise SourceError(opening.redactor.redact(reason).decode(), link) from None

    def _prepare_opening(self) -> _Opening:
        """Read the token and the handshake's secrets, and fill in a bundled map's settings where the user has none."""
        handshake, program = self.options.handshake, self.options.map
        try:
            route = self._server.route(self.options)
            headers, messages = handshake.read_headers(), handshake.read_messages()
            secrets = [*handshake.read_secrets(), route.token or ""]
        except ValueError as error:
            raise SourceError(str(error)) from None
        uri, subprotocol = self._server.uri, handshake.subprotocol
        sends_bearer = "authorization" not in map(str.lower, headers)
        if program is not None:
            defaults = program.connection
            uri, subprotocol = self._server.uri_with_default_path(defaults.path), subprotocol or defaults.subprotocol
            if not messages:
                messages = [text.replace("$token", json.encode(route.token).decode()) for text in defaults.send]
                sends_bearer &= not any("$token" in text for text in defaults.send)
        if sends_bearer:
            headers |= route.headers
        return _Opening(route.host, uri, headers, subprotocol, messages, bool(route.token), Redactor(secrets))

    async def forward_request(self, message: RequestMessage) -> bytes:
        return await self._server_requests.ask(message)

    async def _receive(self, connection: ClientConnection, read_frame: _FrameReader, redactor: Redactor) -> Batches:
        """Yield a connection's frames as batches, all but the replies, while tasks send the requests."""
        send = partial(connection.send, text=True)
        has_replies = connection.response is not None and offers_requests(connection.response.headers)
        if has_replies:
            # The server is jobtop, which quotes no secret, so its frames need not be searched.
            redactor = Redactor([])
        with self._server_requests.connected(send, has_replies=has_replies):
            yield Batch()
            number = 0
            while True:
                frame = await connection.recv(decode=False)
                if self._server_requests.receive(frame):
                    continue
                number += 1
                yield read_frame(redactor.redact(frame), number)
                if number == 1:
                    # Only now, when the server has had its chance to say what it accepts.
                    self._server_requests.start_notifying(send)

    def _connect(self, opening: _Opening) -> connect:
        server = self._server
        destination: dict[str, Any] = (
            {"unix": True, "path": server.socket_path} if server.socket_path else {"host": opening.host}
        )
        if server.is_secure:
            destination["ssl"] = tls_context(self.options.ca_file)
        # Compression pays only where there is a network.
        compression = None if server.is_local else "deflate"
        return open_websocket(
            opening.uri,
            additional_headers=opening.headers | REQUESTS_HEADER,
            subprotocols=[opening.subprotocol] if opening.subprotocol else None,
            compression=compression,
            max_queue=2,
            **destination,
        )

    def _explain_status(self, status: int, has_token: bool) -> SourceError:
        if status not in (401, 403):
            return SourceError(describe_refusal(status))
        if names := ", ".join(self.options.handshake.headers):
            reason = f"refused (HTTP {status}); check the value of {names}, and --token-file if it needs a token too"
        elif has_token:
            reason = f"token refused (HTTP {status}); check --token-file or JOBTOP_TOKEN"
        elif self.options.is_token_withheld:
            reason = (
                f"refused without a token (HTTP {status}); with several hosts, set token_file for each in the config"
            )
        else:
            reason = f"refused without a token (HTTP {status}); give --token-file or JOBTOP_TOKEN, or a --header"
        return SourceError(reason, "forbidden")
