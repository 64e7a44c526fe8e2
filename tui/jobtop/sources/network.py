"""What every source that crosses a network shares: trust, and failures in plain words."""

import ssl
from pathlib import Path
from typing import Any

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError
from websockets.frames import CloseCode

from jobtop.model.framing import MAX_FRAME_BYTES
from jobtop.sources.base import SourceError

OPEN_TIMEOUT_S = 8
PING_INTERVAL_S = 4
PING_TIMEOUT_S = 8


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow no redirects: the user chose the host."""
        return exc


def open_websocket(uri: str, **details: Any) -> connect:
    """Open a websocket with no proxy, that notices a dead peer and refuses an oversized frame."""
    return _ConnectWithoutRedirects(
        uri,
        proxy=None,
        open_timeout=OPEN_TIMEOUT_S,
        ping_interval=PING_INTERVAL_S,
        ping_timeout=PING_TIMEOUT_S,
        close_timeout=0.2,
        max_size=MAX_FRAME_BYTES,
        **details,
    )


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SourceError(f"cannot use the CA file {ca_file}: {error.strerror}") from None


def describe_failure(error: BaseException) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return f"certificate not trusted ({error.verify_message}); for a private CA, give --ca-file"
        case ssl.SSLError():
            return f"TLS failed ({error.reason or error}); check that the server speaks TLS, and --ca-file"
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
    return str(error) or type(error).__name__


def root_cause(error: BaseException) -> BaseException:
    """Return the error that httpx and the layers under it have wrapped, for `describe_failure`."""
    if isinstance(error, BaseExceptionGroup):
        return root_cause(error.exceptions[0])
    cause = error.__cause__ or error.__context__
    return error if cause is None or (isinstance(error, OSError) and error.errno) else root_cause(cause)
