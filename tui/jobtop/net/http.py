"""HTTP for sources: no proxy, no redirect, a bound on the response, and failures as `SourceError`."""

import os
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

import httpx
from msgspec import ValidationError, convert

from jobtop.errors import BadAddress, SourceError
from jobtop.net.addresses import tcp_endpoint
from jobtop.net.failures import describe_failure, root_cause
from jobtop.net.socket_failures import OPEN_TIMEOUT_S
from jobtop.protocol.framing import BOM, MAX_FRAME_BYTES, Unreadable, parse_line

T = TypeVar("T")
RESPONSE_TIMEOUT_S = 30


class HttpResponse(NamedTuple):
    """A response whose body has been read."""

    status: int
    headers: httpx.Headers
    body: bytes


class Site(NamedTuple):
    """The parsed address of an HTTP server."""

    origin: str
    """Such as https://host:8443."""
    path: str
    host: str
    user: str

    @property
    def is_secure(self) -> bool:
        return self.origin.startswith("https")


def parse_site(address: str, ports: Mapping[str, int], expected: str) -> Site:
    """Parse `KIND+http(s)://[USER@]HOST[:PORT][/PATH]`. No message repeats it, as it may hold a password."""
    try:
        url = urlsplit(os.fsencode(address).decode().partition("+")[2])
        if url.password is not None:
            raise BadAddress("a password in an address shows in ps; use --password-file or JOBTOP_PASSWORD")
        if not url.hostname or url.query or url.fragment or "@" in url.path:
            raise BadAddress(f"expected {expected}")
        origin = f"{url.scheme}://{tcp_endpoint(url.hostname, url.port or ports[url.scheme])}"
        httpx.URL(origin + url.path)
    except BadAddress:
        raise
    except (ValueError, KeyError, httpx.InvalidURL):
        raise BadAddress(f"expected {expected}") from None
    return Site(origin, url.path.rstrip("/"), url.hostname, unquote(url.username or ""))


def decode_json(body: bytes, kind: type[T], what: str) -> T:
    """Return a JSON body as `kind`, which keeps only the fields that it declares."""
    # Wrapped, because parse_line gives an array's items and so could not tell [x] from x.
    match parse_line(b"[%s]" % body.removeprefix(BOM)):
        case [value] if not isinstance(value, Unreadable):
            try:
                return convert(value, kind, strict=False)
            except ValidationError as error:
                raise SourceError(f"the answer is not {what} as expected: {error}") from None
    raise SourceError(f"expected {what} as JSON; check the address")


def http_client(base_url: str, tls: ssl.SSLContext | None) -> httpx.AsyncClient:
    """Return a client that uses no proxy and follows no redirect.

    Pass `tls` for every https address. Without it nothing is trusted, which saves loading the system's CAs.
    """
    return httpx.AsyncClient(
        base_url=base_url,
        verify=tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        timeout=httpx.Timeout(RESPONSE_TIMEOUT_S, connect=OPEN_TIMEOUT_S),
        trust_env=False,
    )


async def fetch(client: httpx.AsyncClient, method: str, path: str, **details: Any) -> HttpResponse:
    """Send a request and return the response, whatever its status. A failure to get one is a `SourceError`."""
    body = bytearray()
    try:
        async with client.stream(method, path, **details) as response:
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > MAX_FRAME_BYTES:
                    raise SourceError(f"an answer is over the limit of {MAX_FRAME_BYTES // 2**20} MiB")
    except (httpx.ReadTimeout, httpx.WriteTimeout):
        raise SourceError(f"no answer in {RESPONSE_TIMEOUT_S} s") from None
    except httpx.ConnectTimeout:
        raise SourceError(describe_failure(TimeoutError())) from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise SourceError(describe_failure(root_cause(error))) from None
    return HttpResponse(response.status_code, response.headers, bytes(body))
