"""Network failures, described for the user."""

from websockets.exceptions import ConnectionClosedError
from websockets.frames import CloseCode

from jobtop.net.socket_failures import describe_socket_failure
from jobtop.protocol.framing import MAX_FRAME_BYTES

_ADVICE_BY_CLOSE_CODE: dict[int, str] = {
    CloseCode.PROTOCOL_ERROR: "check --subprotocol and --send",
    CloseCode.UNSUPPORTED_DATA: "check --send",
    CloseCode.POLICY_VIOLATION: "check --token-file, --header and --send",
}


def describe_failure(error: BaseException) -> str:
    """Return the cause of a failed connection and, where there is one, the way out."""
    match error:
        case ConnectionClosedError(sent=sent) if sent and sent.code == CloseCode.MESSAGE_TOO_BIG:
            return f"a frame is over the limit of {MAX_FRAME_BYTES // 2**20} MiB; send smaller batches"
        case ConnectionClosedError(sent=sent) if sent and "ping" in sent.reason:
            return "the server stopped answering pings"
        case ConnectionClosedError(rcvd=received) if received and received.code in _ADVICE_BY_CLOSE_CODE:
            return f"the server closed the connection: {received}; {_ADVICE_BY_CLOSE_CODE[received.code]}"
        case ConnectionClosedError(rcvd=received):
            return f"the server closed the connection: {received}" if received else "the connection was lost"
    return describe_socket_failure(error)


def is_policy_close(error: BaseException) -> bool:
    """Whether a server closed a websocket with the code by which it refuses a login that is sent as a message."""
    received = error.rcvd if isinstance(error, ConnectionClosedError) else None
    return received is not None and received.code == CloseCode.POLICY_VIOLATION


def describe_refusal(status: int) -> str:
    """Return what to try when a server answers a websocket's handshake with a status that is not about a login."""
    if status in (400, 426):
        advice = "check the address, and whether it needs --subprotocol or --header"
    elif 300 <= status < 400:
        advice = "redirects are not followed, so give the final address; if it is a login page, give --token-file"
    elif status == 429 or status >= 500:
        advice = "it or its proxy is busy or failing; check the address if that lasts"
    else:
        advice = "check the address and its path"
    return f"the server answered HTTP {status}, not with a websocket; {advice}"


def root_cause(error: BaseException) -> BaseException:
    """Return the error that httpx and the layers under it have wrapped, for `describe_failure`."""
    if isinstance(error, BaseExceptionGroup):
        return root_cause(error.exceptions[0])
    cause = error.__cause__ or error.__context__
    return error if cause is None or (isinstance(error, OSError) and error.errno) else root_cause(cause)
