"""Parses the API server's responses, and turns its failures into errors in plain words."""

from typing import Any, TypedDict

import orjson
from msgspec import DecodeError, Raw, json

from jobtop.errors import SourceError

MAX_RETRY_AFTER_S = 120

Json = dict[str, Any]


class Page(TypedDict):
    """One page of a list. Its objects stay as JSON, since most of each is never read."""

    metadata: Json
    items: list[Raw] | None


class ApiError(SourceError):
    """An error response from the server. `status` is the body, which is a Status unless a filter or proxy answered."""

    def __init__(self, code: int, status: Json, retry_after: str | None = None) -> None:
        message = status.get("message")
        if code == 401:
            reason = "the server refused the kubeconfig's credentials (HTTP 401); log in again"
        elif code == 429:
            reason = "the server has too many requests (HTTP 429); waiting to ask again"
        elif message:
            reason = str(message) if code == 403 else f"the server answered {code}: {message}"
        elif code >= 500:
            reason = f"the server or a proxy before it is unavailable (HTTP {code})"
        else:
            reason = f"the server answered HTTP {code}, and not as Kubernetes does; check the kubeconfig, and any proxy"
        super().__init__(reason, "forbidden" if code == 403 else "down")
        self.code = code
        self.needs_new_list = code == 410 or "Too large resource version" in str(message)
        """Whether the server does not know the version that was asked for."""
        self.retry_after_s: float | None = None
        """How long a busy server asks the client to wait."""
        match status:
            case {"details": {"retryAfterSeconds": int(seconds)}} if retry_after is None:
                retry_after = str(seconds)
        if (code == 429 or code >= 500) and retry_after and retry_after.isdecimal() and not self.needs_new_list:
            self.retry_after_s = min(float(retry_after), MAX_RETRY_AFTER_S)


def parse_page(text: bytes) -> Page | None:
    """Return a page of a list, or None for anything else."""
    try:
        return json.decode(text, type=Page)
    except (DecodeError, ValueError, RecursionError):
        return None


def parse_object(text: bytes | bytearray) -> Json:
    """Return a JSON object, or an empty one for anything else."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}
