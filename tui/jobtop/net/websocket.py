"""Opening a websocket, with the settings that every source uses."""

from typing import Any

from websockets.asyncio.client import connect

from jobtop.net.socket_failures import OPEN_TIMEOUT_S
from jobtop.protocol.framing import MAX_FRAME_BYTES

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
