"""A websocket's address as the user writes it, and which token is sent there."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from jobtop.errors import BadAddress
from jobtop.net.options import ConnectionOptions
from jobtop.net.relay_tokens import relay_token_path
from jobtop.net.tokens import read_token

_UNIX_PREFIX = "ws+unix://"
_EXPECTED = "expected ws://HOST:PORT, wss://HOST:PORT or ws+unix://PATH"
_LOOPBACK = ("127.0.0.1", "::1")


class Route(Struct, frozen=True):
    """Where to connect, and the token to send there."""

    host: str
    """Exact, so that the token goes nowhere else."""
    token: str | None

    @property
    def headers(self) -> dict[str, str]:
        """The headers that carry the token."""
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}


class WebSocketAddress:
    """A parsed `ws://`, `wss://` or `ws+unix://` address. The constructor raises `BadAddress`."""

    def __init__(self, address: str) -> None:
        self.socket_path = address[len(_UNIX_PREFIX) :] if address.lower().startswith(_UNIX_PREFIX) else None
        self.uri = "ws://localhost/" if self.socket_path else address
        try:
            url = urlsplit(self.uri)
            self.is_secure = url.scheme == "wss"
            self.port = url.port or (443 if self.is_secure else 80)
        except ValueError:
            # Python's message quotes what it took for the host or the port, which may be part of a password.
            raise BadAddress(f"bad websocket address; {_EXPECTED}") from None
        if url.username is not None:
            raise BadAddress("a password in an address shows in ps; use --token-file or JOBTOP_TOKEN")
        if not url.hostname or url.scheme not in ("ws", "wss"):
            raise BadAddress(_EXPECTED)
        self.host = url.hostname
        self.is_local = self.host in ("localhost", *_LOOPBACK)
        self.endpoint = unix_endpoint(self.socket_path) if self.socket_path else tcp_endpoint(self.host, self.port)
        self.display_address = address if self.socket_path else address.partition("?")[0]
        """For the screen and for exports: without the query, which may hold a secret."""

    def uri_with_default_path(self, path: str) -> str:
        """Return the URI to open. If its own path is empty, or ends with the start of this one, complete it."""
        url = urlsplit(self.uri)
        own = url.path.rstrip("/")
        starts = [path[:index] for index, character in enumerate(path) if character == "/" and (index or not own)]
        for start in reversed(starts):
            if own.endswith(start):
                return url._replace(path=own + path.removeprefix(start)).geturl()
        return self.uri

    def route(self, options: ConnectionOptions) -> Route:
        """Return the route with the given token, or else with the one that this user's relay at this address made."""
        if token := options.token or (options.token_file and read_token(options.token_file)):
            return Route(self.host, token)
        for host, path in self.own_token_paths().items():
            if os.access(path, os.R_OK):
                return Route(host, read_token(path))
        return Route(self.host, None)

    def own_token_paths(self) -> dict[str, Path]:
        """Return where this user's relay at this address would keep its token, by the exact host that it is for."""
        if self.host == "localhost" and not self.socket_path:
            # localhost is two addresses, and another user may be listening on the one that our relay is not.
            return {host: relay_token_path(tcp_endpoint(host, self.port)) for host in _LOOPBACK}
        return {self.host: relay_token_path(self.endpoint)}


def tcp_endpoint(host: str, port: int) -> str:
    """Return HOST:PORT in one spelling, so that endpoints can be compared."""
    return f"[{host}]:{port}" if ":" in host else f"{host.lower()}:{port}"


def unix_endpoint(path: str) -> str:
    """Return unix:PATH in one spelling, so that endpoints can be compared."""
    return f"unix:{os.path.realpath(path)}"
