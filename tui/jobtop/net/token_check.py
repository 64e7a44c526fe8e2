"""The token check of the websockets that jobtop serves: the relay's, the demo's and the Dask plugin's.

A client sends `Authorization: Bearer TOKEN` in its handshake. A relay checks viewers against its own token, and
producers on `/ingest` against the producers' token, which by default is the same. `net.tokens` finds the tokens.
"""

import hmac
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response


def require_token(token: str | None, connection: ServerConnection, request: Request) -> Response | None:
    """Return the refusal of a handshake, or None to accept it. If `token` is None, only browsers are refused."""
    # Any web page can open a websocket to loopback, and its browser always says so in Origin.
    if "Origin" in request.headers:
        return connection.respond(HTTPStatus.FORBIDDEN, "Browsers may not connect.\n")
    if token is None or has_bearer_token(" ".join(request.headers.get_all("Authorization")), token):
        return None
    response = connection.respond(HTTPStatus.UNAUTHORIZED, "A valid Bearer token is required.\n")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def has_bearer_token(authorization: str, token: str) -> bool:
    """Return whether an Authorization header holds the token. The comparison takes constant time."""
    scheme, _, offered = authorization.partition(" ")
    return scheme.lower() == "bearer" and offered.isascii() and hmac.compare_digest(offered.strip(), token)
