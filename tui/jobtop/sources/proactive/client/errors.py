"""Classifies ProActive's error responses.

One HTTP status has several causes, which only the exception's name separates.
"""

import re
from contextlib import suppress

from msgspec import Struct

from jobtop.errors import SourceError
from jobtop.net.http import HttpResponse, decode_json

SERVICE_NAMES = {"scheduler": "the scheduler", "rm": "the resource manager"}
_SERVICE_DOWN = re.compile(
    r"org\.objectweb\.proactive\.|\.(Connection|SchedulerRest|RM)Exception\b"
    r"|Cannot join the Resource Manager|Authentication active object is not activated"
)


class _ErrorBody(Struct, rename="camel"):
    http_error_code: int
    error_message: str | None = None
    """Never shown: it may quote a session id or a variable."""
    exception_class: str | None = None
    """A server can be set to leave it out."""


class RestError(SourceError):
    """A service that is running answered with an error."""

    def __init__(self, service: str, status: int) -> None:
        self.status = status
        if status in (401, 403):
            super().__init__(f"{SERVICE_NAMES[service]} does not let this user see that (HTTP {status})", "forbidden")
        else:
            super().__init__(f"{SERVICE_NAMES[service]} answered HTTP {status}")


def down_error(services: list[str]) -> SourceError:
    """Return the error for services that the REST server cannot reach."""
    names = " and ".join(SERVICE_NAMES[service] for service in services)
    return SourceError(f"{names} {'is' if len(services) == 1 else 'are'} down or still starting")


def is_service_down(response: HttpResponse) -> bool:
    """Whether the REST server could not reach the scheduler or the resource manager behind it."""
    error = _error_body(response) if response.status in (404, 500) else None
    return error is not None and _SERVICE_DOWN.search(f"{error.exception_class} {error.error_message}") is not None


def is_wrong_password(response: HttpResponse) -> bool:
    """Whether a login's response refuses the password. ProActive uses 404 for that, as it does when it is down."""
    if response.status != 404:
        return response.status == 401
    error = _error_body(response)
    if error is None or is_service_down(response):
        return False
    # With no class to go by, the safe reading is the one that cannot lock the account.
    return error.exception_class is None or error.exception_class.endswith("LoginException")


def _error_body(response: HttpResponse) -> _ErrorBody | None:
    with suppress(SourceError):
        return decode_json(response.body, _ErrorBody, "an error")
    return None
