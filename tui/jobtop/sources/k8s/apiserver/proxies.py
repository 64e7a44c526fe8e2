"""Finds the proxy that kubectl would use, and implements SOCKS5, for which httpx would need another package."""

import ipaddress
import os
import ssl
from contextlib import suppress
from typing import Any

import httpcore
import httpx

_SOCKS_VERSION, _NO_LOGIN, _PASSWORD_LOGIN, _CONNECT = 5, 0, 2, 1
_IPV4, _NAME, _IPV6 = 1, 3, 4


def find_proxy(server: httpx.URL, proxy_url: str) -> httpx.URL | None:
    """Return the kubeconfig's `proxy-url`, or else the proxy that the environment names for this server."""
    if proxy_url:
        return httpx.URL(proxy_url)
    named = _read_proxy_variable(f"{server.scheme}_proxy")
    if not named or _is_exempt(server):
        return None
    return httpx.URL(named if "://" in named else f"http://{named}")


def _read_proxy_variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_exempt(server: httpx.URL) -> bool:
    """Apply NO_PROXY as Go does. Python's own rule knows no address ranges, which clusters commonly use."""
    host, port = server.host, server.port or (443 if server.scheme == "https" else 80)
    address = None
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in _read_proxy_variable("no_proxy").lower().split(","):
        pattern = entry.strip().removesuffix(f":{port}").strip("[]")
        if pattern in ("*", host):
            return True
        if address:
            with suppress(ValueError):
                if address in ipaddress.ip_network(pattern, strict=False):
                    return True
        elif pattern and host.endswith("." + pattern.removeprefix("*").removeprefix(".")):
            return True
    return False


class SocksTransport(httpx.AsyncHTTPTransport):
    """An HTTP transport whose connections go through a SOCKS5 proxy, such as `ssh -D`."""

    def __init__(self, proxy: httpx.URL, tls: ssl.SSLContext) -> None:
        super().__init__(verify=tls)
        self._pool = httpcore.AsyncConnectionPool(tls, keepalive_expiry=5, network_backend=_SocksBackend(proxy))


class _SocksBackend(httpcore.AsyncNetworkBackend):
    def __init__(self, proxy: httpx.URL) -> None:
        self._proxy = proxy

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, local_address: Any = None, socket_options: Any = None
    ) -> httpcore.AsyncNetworkStream:
        backend: Any = httpcore.AnyIOBackend()
        stream: httpcore.AsyncNetworkStream = await backend.connect_tcp(
            self._proxy.host, self._proxy.port or 1080, timeout
        )
        try:
            await self._handshake(stream, host, port, timeout)
        except BaseException:
            await stream.aclose()
            raise
        return stream

    async def _handshake(
        self, stream: httpcore.AsyncNetworkStream, host: str, port: int, timeout: float | None
    ) -> None:
        """Log in and ask for a connection, by RFC 1928 and RFC 1929. The proxy resolves the name."""

        async def receive(size: int) -> bytes:
            received = b""
            while len(received) < size:
                if not (piece := await stream.read(size - len(received), timeout)):
                    raise httpcore.ProxyError("the connection was closed before it reached the server")
                received += piece
            return received

        methods = [_NO_LOGIN, _PASSWORD_LOGIN] if self._proxy.username else [_NO_LOGIN]
        await stream.write(bytes([_SOCKS_VERSION, len(methods), *methods]), timeout)
        version, method = await receive(2)
        if version != _SOCKS_VERSION or method not in methods:
            raise httpcore.ProxyError("expected SOCKS5, with no login or with the proxy address's password")
        if method == _PASSWORD_LOGIN:
            await stream.write(
                b"\x01" + _with_length(self._proxy.username) + _with_length(self._proxy.password), timeout
            )
            if (await receive(2))[1]:
                raise httpcore.ProxyError("the proxy's password was refused")
        await stream.write(bytes([_SOCKS_VERSION, _CONNECT, 0]) + _socks_address(host) + port.to_bytes(2), timeout)
        _, failure, _, kind = await receive(4)
        if failure:
            raise httpcore.ProxyError(f"the server could not be reached (SOCKS error {failure})")
        # Skip the address and port that the proxy has bound.
        if kind == _NAME:
            address_bytes = (await receive(1))[0]
        elif kind == _IPV6:
            address_bytes = 16
        else:
            address_bytes = 4
        await receive(address_bytes + 2)


def _socks_address(host: str) -> bytes:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bytes([_NAME]) + _with_length(host)
    return bytes([_IPV4 if address.version == 4 else _IPV6]) + address.packed


def _with_length(text: str) -> bytes:
    if len(encoded := text.encode()) > 255:
        raise httpcore.ProxyError("SOCKS takes no name or password of over 255 bytes")
    return bytes([len(encoded)]) + encoded
