"""A websocket's address as the user writes it, and the token that goes there. Viewers and producers share it."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from jobtop.errors import BadAddress
from jobtop.net.options import ConnectionOptions
from jobtop.net.tokens import (
    read_token,
    relay_token_path,
)

_UNIX_PREFIX = "ws+unix://"
_LOOPBACK = ("127.0.0.1", "::1")


class Route(NamedTuple):
    host: str
    """Where to connect, so that the token goes nowhere else."""
    headers: dict[str, str]


class WebSocketAddress:
    def __init__(self, address: str) -> None:
        self.socket_path = address[len(_UNIX_PREFIX) :] if address.lower().startswith(_UNIX_PREFIX) else None
        self.uri = "ws://localhost/" if self.socket_path else address
        try:
            parts = urlsplit(self.uri)
            self.is_secure = parts.scheme == "wss"
            self.port = parts.port or (443 if self.is_secure else 80)
        except ValueError as error:
            raise BadAddress(f"bad websocket address: {error}") from None
        if parts.username is not None:
            raise BadAddress("a password in an address shows in ps; use --token-file or JOBTOP_TOKEN")
        if not parts.hostname or parts.scheme not in ("ws", "wss"):
            raise BadAddress("expected ws://HOST:PORT, wss://HOST:PORT or ws+unix://PATH")
        self._host = parts.hostname
        self.is_local = self._host in ("localhost", *_LOOPBACK)
        self.endpoint = unix_endpoint(self.socket_path) if self.socket_path else tcp_endpoint(self._host, self.port)
        self.display_address = address if self.socket_path else address.partition("?")[0]
        """For the screen and for exports: without the query, which may hold a secret."""

    def route(self, options: ConnectionOptions) -> Route:
        """Use the token that was given, or else the one that this user's relay at this address made."""
        if token := options.token or (options.token_file and read_token(options.token_file)):
            return _route_with_token(self._host, token)
        hosts = {self.endpoint: self._host}
        if self._host == "localhost" and not self.socket_path:
            # localhost is two addresses, and another user may be listening on the one that our relay is not.
            hosts = {tcp_endpoint(host, self.port): host for host in _LOOPBACK}
        for endpoint, host in hosts.items():
            if os.access(path := relay_token_path(endpoint), os.R_OK):
                return _route_with_token(host, read_token(path))
        return Route(self._host, {})


def _route_with_token(host: str, token: str) -> Route:
    return Route(host, {"Authorization": f"Bearer {token}"})


def tcp_endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host.lower()}:{port}"


def unix_endpoint(path: str) -> str:
    return f"unix:{os.path.realpath(path)}"
