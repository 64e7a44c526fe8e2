"""HTTP for sources: no proxy, no redirect, a bound on the answer, and failures as `SourceError`."""

import ssl
from typing import Any, NamedTuple

import httpx

from jobtop.model.framing import MAX_FRAME_BYTES
from jobtop.sources.base import SourceError
from jobtop.sources.network import OPEN_TIMEOUT_S, explain

ANSWER_TIMEOUT_S = 30


class Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes


def http_client(base_url: str, tls: ssl.SSLContext | None) -> httpx.AsyncClient:
    """Pass `tls` for every https address. Without it nothing is trusted, which saves loading the system's CAs."""
    return httpx.AsyncClient(
        base_url=base_url,
        verify=tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        timeout=httpx.Timeout(ANSWER_TIMEOUT_S, connect=OPEN_TIMEOUT_S),
        trust_env=False,
    )


async def fetch(client: httpx.AsyncClient, method: str, path: str, **details: Any) -> Answer:
    """Return the answer whatever its status."""
    body = bytearray()
    try:
        async with client.stream(method, path, **details) as response:
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > MAX_FRAME_BYTES:
                    raise SourceError(f"an answer is over the limit of {MAX_FRAME_BYTES // 2**20} MiB")
    except (httpx.ReadTimeout, httpx.WriteTimeout):
        raise SourceError(f"no answer in {ANSWER_TIMEOUT_S} s") from None
    except httpx.ConnectTimeout:
        raise SourceError(explain(TimeoutError())) from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise SourceError(explain(_root_cause(error))) from None
    return Answer(response.status_code, response.headers, bytes(body))


def _root_cause(error: BaseException) -> BaseException:
    if isinstance(error, BaseExceptionGroup):
        return _root_cause(error.exceptions[0])
    cause = error.__cause__ or error.__context__
    return error if cause is None or (isinstance(error, OSError) and error.errno) else _root_cause(cause)
