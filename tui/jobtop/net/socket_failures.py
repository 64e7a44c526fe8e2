"""A socket's failures, described for the user. It imports nothing, for the sake of `jobtop run`."""

OPEN_TIMEOUT_S = 8
"""For opening any connection."""


def describe_socket_failure(error: BaseException) -> str:
    """Return the cause of a failed connection and, where there is one, the way out."""
    match error:
        # Only the errors of the ssl module have these attributes.
        case OSError(verify_message=message):  # type: ignore[misc]
            return f"certificate not trusted ({message}); for a private CA, give --ca-file"
        case OSError(reason=reason):  # type: ignore[misc]
            return f"TLS failed ({reason or error}); check that the server speaks TLS, and --ca-file"
        case TimeoutError():
            return f"no answer in {OPEN_TIMEOUT_S} s; check the address"
        case ConnectionRefusedError() | FileNotFoundError():
            return "connection refused; is the server running?"
        # asyncio's error, with no text, for a connection that ends during the TLS handshake.
        case ConnectionResetError(args=()):
            return "the server hung up on the TLS handshake; if it has no TLS, use ws:// or http://"
        case OSError():
            return f"cannot connect: {error.strerror or str(error) or type(error).__name__}"
    return str(error) or type(error).__name__
