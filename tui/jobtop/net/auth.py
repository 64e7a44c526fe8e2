"""Who may connect to a websocket that jobtop serves."""

import hmac
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response


def require_token(token: str | None, connection: ServerConnection, request: Request) -> Response | None:
    """Return the refusal, if there is one. With no token, only browsers are refused."""
    # Any web page can open a websocket to loopback, and its browser always says so in Origin.
    if "Origin" in request.headers:
        return connection.respond(HTTPStatus.FORBIDDEN, "Browsers may not connect.\n")
    if token is None or has_bearer_token(" ".join(request.headers.get_all("Authorization")), token):
        return None
    response = connection.respond(HTTPStatus.UNAUTHORIZED, "A valid Bearer token is required.\n")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def has_bearer_token(authorization: str, token: str) -> bool:
    scheme, _, offered = authorization.partition(" ")
    return scheme.lower() == "bearer" and offered.isascii() and hmac.compare_digest(offered.strip(), token)
