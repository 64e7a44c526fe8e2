"""Any stream of protocol events over a websocket."""

import os
import ssl
from collections.abc import AsyncGenerator
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK, InvalidStatus, WebSocketException
from websockets.frames import CloseCode

from jobtop.model.framing import MAX_FRAME_BYTES, Batch, parse_frame
from jobtop.sources.base import BadAddress, Source, SourceError, SourceOptions
from jobtop.sources.tokens import TokenError, own_token_path, read_token, tcp_endpoint, unix_endpoint

OPEN_TIMEOUT_S = 8
PING_INTERVAL_S = 4
PING_TIMEOUT_S = 8
_UNIX_PREFIX = "ws+unix://"
_LOOPBACK = ("127.0.0.1", "::1")


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow no redirects: the user chose the host."""
        return exc


class WebSocketSource(Source):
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
                for number in count(1):
                    yield parse_frame(await connection.recv(decode=False), number)
        except ConnectionClosedOK as closed:
            if closed.rcvd is not None and closed.rcvd.code == CloseCode.GOING_AWAY:
                raise SourceError("the server shut down") from None
        except InvalidStatus as refusal:
            raise self._explain_status(refusal.response.status_code, token) from None
        except (OSError, EOFError, UnicodeError, WebSocketException, TokenError) as error:
            raise SourceError(_explain(error)) from None

    def _connect(self, token: str | None, route: dict[str, Any]) -> connect:
        if self._socket_path:
            route = {"unix": True, "path": self._socket_path}
        if self._is_secure:
            route["ssl"] = ssl.create_default_context(cafile=self.options.ca_file)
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


def _explain(error: Exception) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return f"certificate not trusted ({error.verify_message}); for a private CA, give --ca-file"
        case ssl.SSLError():
            return f"TLS failed ({error.reason or error}); check that the server speaks wss://, and --ca-file"
        case TimeoutError():
            return f"no answer in {OPEN_TIMEOUT_S} s; check the address"
        case ConnectionRefusedError() | FileNotFoundError():
            return "connection refused; is the server running?"
        case ConnectionClosedError(sent=sent) if sent and sent.code == CloseCode.MESSAGE_TOO_BIG:
            return f"a frame is over the limit of {MAX_FRAME_BYTES // 2**20} MiB; send smaller batches"
        case ConnectionClosedError(sent=sent) if sent and "ping" in sent.reason:
            return "the server stopped answering pings"
        case ConnectionClosedError(rcvd=received):
            return f"the server closed the connection: {received}" if received else "the connection was lost"
        case OSError():
            return f"cannot connect: {error.strerror or error}"
    return str(error)
