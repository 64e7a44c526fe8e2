"""What a viewer can ask of a source, and the messages that carry it. docs/reference/protocol.md gives the wire form.

To add an ability, declare a `Request` here, and give a source a handler for it (`sources.request_handlers`).
"""

from functools import cache
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar, get_args, get_origin

from msgspec import DecodeError, Meta, Raw, Struct, json
from msgspec.structs import replace

from jobtop.protocol.events import MAX_TEXT_CHARS, Count, Id, Text, Time

MAX_REQUEST_BYTES = 2**16
"""Of any message from a viewer. A relay closes the connection on a larger one."""
MAX_REPLY_BYTES = 8 * 2**20
MAX_TIMEOUT_S = 300.0
MAX_LOG_ROWS = 500
MAX_LOG_MOVE_ROWS = 10_000
"""A move of more rows than this goes all the way."""
MAX_NAMED_JOBS = 16

ReplyT = TypeVar("ReplyT")
_RequestT = TypeVar("_RequestT", bound="Request[Any]")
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


class LogPage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The rows of a log that fit the screen, and where in it they are."""

    position: Annotated[str, Meta(max_length=MAX_TEXT_CHARS)] = ""
    """For the next request. Only the handler knows what it means."""
    rows: Annotated[tuple[str | Count, ...], Meta(max_length=MAX_LOG_ROWS)] = ()
    """Each is text, or the index of the same row in the page that gave the request's position."""
    matched_row: Count | None = None
    longest: Count = 0
    """The characters of the longest row, before it was cut to the request's `columns`."""
    start: Count = 0
    end: Count = 0
    size: Count = 0
    """Of the log. Like `start` and `end`, it is in bytes."""
    is_following: bool = True
    is_searching: bool = False
    """Whether the search is unfinished. A request with `resumes_search` goes on with it."""
    search_note: str = ""
    is_partial: bool = False
    """Whether the log may have earlier lines, which the source did not fetch."""


class ReadLog(Request[LogPage], tag="read_log", frozen=True, kw_only=True):
    """Asks for a page of a job's or process's log: the end, or where a move or a search leads from the last page.

    A server that serves logs lists this in `accepts`, which also tells its viewers that the files are not theirs.
    """

    timeout_s = 60.0
    max_reply_bytes = MAX_REPLY_BYTES

    job: Id
    process: Id | None = None
    log: str
    """Which of its logs, as the source names it. For a file, that is the path."""
    rows: Annotated[int, Meta(ge=0, le=MAX_LOG_ROWS)] = 0
    columns: Count = MAX_TEXT_CHARS
    position: str = ""
    """That of the last page. Without one, or if the log was replaced or truncated since, its end is followed."""
    wait_s: Annotated[float, Meta(ge=0, le=30)] = 0
    """How long to wait first for the log to change."""
    move: int = 0
    """Rows down, or up if negative."""
    search: str | None = None
    """Text to go to. An empty one ends the search."""
    direction: Literal[-1, 0, 1] = 0
    """To the previous match, the nearest or the next."""
    resumes_search: bool = False
    owner: str | None = None
    """The user whom a file must belong to. A relay sets it."""


class Loaded(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a `LoadJobs` went. The jobs themselves come as events."""

    loaded_at: Time
    """The `source` event that follows those events has the same value. It may arrive before or after this reply."""
    failure: Text | None = None
    """Why the records could not be read, if the source keeps any."""
    is_incomplete: bool = False
    """Whether a job has just ended and is not in the records yet, so that it is worth asking again."""


class LoadJobs(Request[Loaded], tag="load_jobs", frozen=True, kw_only=True):
    """Asks a source to add to its stream what takes a look-up: finished jobs from its records, and why jobs wait."""

    timeout_s = MAX_TIMEOUT_S

    since: Time | None = None
    """For the jobs that ended since then."""
    user: Id | None = None
    """Whose jobs, where the source lists everyone's. None for all."""
    jobs: Annotated[tuple[Id, ...], Meta(max_length=MAX_NAMED_JOBS)] = ()
    """If there are any, it is for these alone, of any age and owner, with their processes."""


class ReadScript(Request[str], tag="read_script", frozen=True, kw_only=True):
    """Asks for the text of a job's script. It may hold secrets, so it is in no event, and a shared relay refuses it."""

    max_reply_bytes = MAX_REPLY_BYTES

    job: Id


class Attach(Request[Loaded], tag="attach", frozen=True, kw_only=True):
    """Asks a source to start samplers inside the user's own running job. A shared relay refuses it.

    The reply comes once the first samples are in the stream.
    """

    timeout_s = 90.0

    job: Id


class Detach(Request[None], tag="detach", frozen=True, kw_only=True):
    """Asks a source to end the samplers in a job. A shared relay refuses it."""

    job: Id


class PastExtent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How far a relay's past reaches."""

    start: Time
    end: Time
    has_earlier_runs: bool = False
    """Whether some of it is from before the relay last started, and so is not in the activity that it sends."""


class DescribePast(Request[PastExtent], tag="describe_past", frozen=True):
    """Asks a relay how far back `ReadPast` can go. Like that, it is about all of the relay's sources."""


class PastPage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A piece of an incident file, which is gzipped."""

    data: bytes = b""
    cursor: Id | None = None
    """For the request of the next piece, unless this is the last."""


class ReadPast(Request[PastPage], tag="read_past", frozen=True, kw_only=True):
    """Asks a relay for a span of its past, as an incident file."""

    timeout_s = MAX_TIMEOUT_S

    start: Time = 0
    end: Time = 0
    extra_events: Count = 0
    """Widens the span by up to this many events at each side, so that a step from it needs no new request."""
    max_rows: Count | None = None
    """Of the exchanges from before the span: this many of the latest, as many notable ones, and those that are open."""
    job: Id | None = None
    """Leaves out every other job."""
    is_overview: bool = False
    """Asks instead for only the activity and the counts of failures, over all of the relay's recording."""
    cursor: Id | None = None
    """That of the last piece. The other fields are then ignored."""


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


def decode_request(message: RequestMessage, kind: type[_RequestT]) -> _RequestT:
    """Decode a request for its handler, or raise `RequestError`."""
    try:
        request: _RequestT = json.decode(message.body, type=kind)
    except UNDECODABLE as error:
        raise RequestError("invalid", f"the request is not as expected: {error}") from None
    return replace(request, source=message.source)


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
