"""What a viewer can ask of a source, and the messages that carry it. docs/protocol.md gives the wire form.

To add an ability, declare a `Request` here, and give a source a handler for it (`sources.request_handlers`).
"""

from functools import cache
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar, get_args, get_origin

from msgspec import DecodeError, Meta, Raw, Struct, json

from jobtop.protocol.events import MAX_TEXT_CHARS, Id

MAX_REQUEST_BYTES = 2**16
"""Of any message from a viewer. A relay closes the connection on a larger one."""
MAX_REPLY_BYTES = 8 * 2**20
MAX_TIMEOUT_S = 300.0

ReplyT = TypeVar("ReplyT")
ErrorCode = Literal["not_supported", "unavailable", "timeout", "too_large", "busy", "invalid", "failed"]
MessageId = Annotated[int, Meta(ge=0, le=2**53)]
UNDECODABLE = (DecodeError, UnicodeError, RecursionError)
"""What decoding a peer's JSON can raise."""


class RequestError(Exception):
    """A request has no reply. The message is for the user, and `code` for the caller."""

    def __init__(self, code: ErrorCode, reason: str) -> None:
        super().__init__(reason[:MAX_TEXT_CHARS].encode(errors="replace").decode())
        self.code = code


class BaseRequest(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    """Anything that a source can be asked. Its tag is its name. Unknown fields are ignored, so fields can be added."""


class Notification(BaseRequest, frozen=True):
    """A request with no reply. It goes bare on the wire, and only to a server that lists it in `accepts`."""


class Request(BaseRequest, Generic[ReplyT], frozen=True, kw_only=True):
    """A request to one cluster. The type argument is that of its reply: anything that msgspec can encode."""

    timeout_s: ClassVar[float] = 30.0
    max_reply_bytes: ClassVar[int] = 2**20

    source: Id | None = None
    """Set for the handler: which cluster is meant, as the `source` field of that source's events names it."""


class Watch(Notification, tag="watch", frozen=True):
    """Asks for the costly detail of these jobs, in place of the last such list."""

    jobs: list[Id]


class Refresh(Notification, tag="refresh", frozen=True):
    """Asks for a poll now."""


class ListAbilities(Request[frozenset[str]], tag="abilities", frozen=True):
    """Asks for the names of the other requests that a cluster replies to."""


class RequestMessage(Struct, tag="request", tag_field="type", frozen=True, kw_only=True, omit_defaults=True):
    """An encoded request with its routing and bounds. A relay forwards `body` without knowing its type."""

    id: MessageId
    """Unique among the requests in flight on one connection. Each hop gives its own."""
    source: Id | None = None
    timeout_s: Annotated[float, Meta(ge=0)]
    max_reply_bytes: Annotated[int, Meta(ge=0)]
    body: Raw


class CancelMessage(Struct, tag="cancel", tag_field="type", frozen=True):
    """Withdraws a request that is in flight."""

    id: MessageId


class ReplyMessage(Struct, tag="reply", tag_field="type", frozen=True, kw_only=True, omit_defaults=True):
    """The outcome of a request: its encoded reply, or an `error` and a `reason`."""

    id: MessageId
    body: Raw = Raw()
    error: str | None = None
    reason: str = ""

    def result(self) -> bytes:
        """Return the encoded reply, or raise `RequestError`. A code from a later release counts as `failed`."""
        if self.error is None:
            return bytes(self.body) or b"null"
        code: Any = self.error if self.error in get_args(ErrorCode) else "failed"
        raise RequestError(code, self.reason or self.error)


ViewerMessage = Watch | Refresh | RequestMessage | CancelMessage
"""What a viewer may send to a server."""


class _Typed(Struct):
    type: str


def name_of(kind: type[BaseRequest]) -> str:
    """Return the name of a kind of request, as on the wire."""
    return str(kind.__struct_config__.tag)


def peek_type(encoded: bytes | Raw) -> str | None:
    """Return the `type` field of a JSON object, or None if it is no such object."""
    try:
        return json.decode(encoded, type=_Typed).type
    except UNDECODABLE:
        return None


def encode_request(request: Request[Any], timeout_s: float | None = None) -> RequestMessage:
    """Encode a request with the bounds that its type declares. The id and source are set as it is routed."""
    try:
        body = json.encode(request)
    except UnicodeError:
        raise RequestError("invalid", "the request holds text that is not valid Unicode") from None
    return RequestMessage(
        id=0,
        timeout_s=request.timeout_s if timeout_s is None else max(0, timeout_s),
        max_reply_bytes=request.max_reply_bytes,
        body=Raw(body),
    )


def decode_reply(request: Request[ReplyT], encoded: bytes) -> ReplyT:
    """Decode a reply as the type that its request declares, or raise `RequestError`."""
    try:
        reply: ReplyT = json.decode(encoded, type=_reply_type(type(request)))
    except UNDECODABLE as error:
        raise RequestError("invalid", f"the reply is not as expected: {error}") from None
    return reply


def decode_viewer_message(frame: str | bytes) -> ViewerMessage | None:
    """Decode what a viewer sent, or return None if it is unknown or malformed."""
    try:
        # As text, because msgspec does not check the UTF-8 of a body, and the next server would close the connection.
        message: ViewerMessage = json.decode(frame if isinstance(frame, str) else frame.decode(), type=ViewerMessage)
    except UNDECODABLE:
        return None
    return message


@cache
def _reply_type(kind: type[Request[Any]]) -> Any:
    for ancestor in kind.__mro__:
        for base in vars(ancestor).get("__orig_bases__", ()):
            if get_origin(base) is Request:
                return get_args(base)[0]
    raise TypeError(f"{kind.__name__} must name its reply's type, as in Request[list[str]]")
