"""Converts between bytes and batches of events that are not validated yet."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from operator import or_
from typing import Any

import orjson
from msgspec import DecodeError, Struct, json, to_builtins
from msgspec.structs import asdict

from jobtop.protocol.events import ABSENT, EVENT_TYPES, BaseEvent, Event, Phase

MAX_FRAME_BYTES = 64 * 2**20
MAX_FRAME_VALUES = 8_000_000
"""More values than 64 MiB of real events holds. Without this limit, `[{},{},…` could take gigabytes to parse."""
BATCH_EVENTS = 500
BOM = b"\xef\xbb\xbf"
_MAX_DIRECT_FRAME_BYTES = 2**20
"""A longer frame is validated a slice at a time, since its events may take twenty times its size."""
_MAY_NEED_REPAIR = rb"NaN|Infinity|\\ud[89a-f]"
_STRING_OR_NAN = rb'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity'
_ESCAPE = rb"\\ud[89ab]..\\ud[c-f]..|(?P<lone>\\ud[89a-f][0-9a-f]{2})|\\."
_NEWLINE = ord("\n")
_BETWEEN_MESSAGES = rb"(?<=[]}])[ \t\r]*+\n\s*+(?=[{[])"
"""No single JSON value holds this."""

RawEvent = dict[str, Any]
"""An event as plain JSON data, not yet validated."""


class Unreadable(Struct, frozen=True):
    """A placeholder in a batch for input that could not be parsed."""

    cause: str
    example: str | None = None
    """The start of the input, if it helps to see that."""


class ValidItems(Sequence[object]):
    """The items of a frame that was decoded straight into valid events. They become plain data when read."""

    def __init__(self, events: Sequence[Event], parse: Callable[[], Sequence[object]]) -> None:
        self.events = events
        self._parse = parse

    def __len__(self) -> int:
        return len(self.events)

    def __iter__(self) -> Iterator[object]:
        return iter(self._plain)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return ValidItems(self.events[index], lambda: self._plain[index])
        return self._plain[index]

    @cached_property
    def _plain(self) -> Sequence[object]:
        return self._parse()


class Batch(Struct, frozen=True):
    """Events that are not validated yet, and where each came from. A source yields these."""

    items: Sequence[object] = ()
    unit: str = "event"
    """What `positions` counts, such as "line"."""
    positions: Sequence[int] | int = 1
    """The line or frame number of each item, or one number for all."""
    messages: Sequence[object] = ()
    """What came, if the items were made from that by a map or a filter. There may be some even with no items."""

    @classmethod
    def of(
        cls, events: Iterable[Event | RawEvent | Unreadable], unit: str = "event", positions: Sequence[int] | int = 1
    ) -> "Batch":
        """Make a batch of typed events. They become plain data, so that they are validated like any other."""
        return cls([to_raw(event) if isinstance(event, BaseEvent) else event for event in events], unit, positions)

    def location(self, index: int) -> str:
        """Return where an item came from, such as "line 12", for a message."""
        return f"{self.unit} {self.positions if isinstance(self.positions, int) else self.positions[index]}"

    def each_position(self) -> Sequence[int]:
        """Return the position of every item."""
        return [self.positions] * len(self.items) if isinstance(self.positions, int) else self.positions

    def expanded(self, replacements: Sequence[Sequence[object]]) -> "Batch":
        """Return a batch in which each item is replaced by any number of others, which keep its position."""
        positions = [
            position for position, items in zip(self.each_position(), replacements, strict=True) for _ in items
        ]
        return Batch([item for items in replacements for item in items], self.unit, positions)

    def slices(self) -> Iterator["Batch"]:
        """Split into batches small enough to apply between two key presses."""
        if len(self.items) <= BATCH_EVENTS:
            yield self
            return
        for start in range(0, len(self.items), BATCH_EVENTS):
            yield self.part(start, start + BATCH_EVENTS)

    def part(self, start: int, stop: int) -> "Batch":
        """Return a batch of some of the items. The first part has all of `messages`."""
        positions = self.positions if isinstance(self.positions, int) else self.positions[start:stop]
        return Batch(self.items[start:stop], self.unit, positions, () if start else self.messages)


def to_raw(event: Event) -> RawEvent:
    """Return a typed event as plain data, without the fields that were left out. Tuples stay tuples."""
    try:
        raw: RawEvent = to_builtins(event)
    except (TypeError, RecursionError):
        # A value is not JSON, or is nested too deep. Validation then rejects this event alone, and names the field.
        given = {field: value for field, value in asdict(event).items() if value is not ABSENT}
        return {"type": event.__struct_config__.tag, **given}
    return raw


def parse_line(line: bytes) -> list[object]:
    """Return the events in one JSON text: an object or an array of them."""
    if _is_too_dense(line):
        return [Unreadable(f"more than the limit of {MAX_FRAME_VALUES:,} values")]
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        if re.search(_MAY_NEED_REPAIR, line) and (repaired := re.sub(_STRING_OR_NAN, _repair, line)) != line:
            return parse_line(repaired)
        where = f" on line {error.lineno}" if error.lineno > 1 else ""
        return [Unreadable(f"expected JSON in UTF-8 ({error.msg}{where})")] if line.strip() else []
    return value if isinstance(value, list) else [value]


def parse_frame(frame: bytes, number: int) -> Batch:
    """Parse one websocket frame: an object, an array, or JSON Lines."""
    frame = frame.removeprefix(BOM)
    if (events := _decode_valid_events(frame)) is not None:
        return Batch(ValidItems(events, partial(parse_line, frame)), "frame", number)
    items = parse_line(frame)
    if items and isinstance(items[0], Unreadable) and b"\n" in frame and not _is_too_dense(frame):
        items = [item for line in frame.splitlines() for item in parse_line(line)]
    return Batch(items, "frame", number)


def split_frame(frame: bytes, number: int) -> Batch:
    """Return the messages in one websocket frame, unparsed: it is one message, or JSON Lines."""
    frame = frame.removeprefix(BOM).strip()
    if not frame:
        return Batch((), "frame", number)
    # Searching for one byte as a number is several times quicker.
    return Batch(re.split(_BETWEEN_MESSAGES, frame) if _NEWLINE in frame else [frame], "frame", number)


def _decode_valid_events(frame: bytes) -> Sequence[Event] | None:
    """Return a frame's events if all are valid and in canonical spelling. That takes half the time of plain data."""
    if len(frame) > _MAX_DIRECT_FRAME_BYTES:
        return None
    try:
        value = _event_decoder().decode(frame)
    except (DecodeError, UnicodeError, RecursionError):
        return None
    return value if isinstance(value, list) else [value]


@cache
def _event_decoder() -> json.Decoder[Any]:
    # A phase's metrics have no bound, and msgspec would keep an integer that is too large to be encoded again.
    event: Any = reduce(or_, [kind for kind in EVENT_TYPES.values() if kind is not Phase])
    return json.Decoder(list[event] | event)


def _repair(found: re.Match[bytes]) -> bytes:
    """Replace the NaN and lone surrogates that Python's json module writes, so that they do not cost a whole array.

    NaN becomes text, so that its own event is rejected as not holding a number.
    """
    if not found[0].startswith(b'"'):
        return b'"%s"' % found[0]
    return re.sub(_ESCAPE, lambda escape: rb"\ufffd" if escape["lone"] else escape[0], found[0])


def _is_too_dense(text: bytes) -> bool:
    return len(text) > MAX_FRAME_VALUES and sum(map(text.count, (b",", b"{", b"[", b"\n"))) > MAX_FRAME_VALUES


def encode_frames(events: Iterable[object]) -> Iterator[bytes]:
    """Encode events, typed or plain, as JSON arrays of a batch each."""
    batch: list[object] = []
    for event in events:
        batch.append(event)
        if len(batch) == BATCH_EVENTS:
            yield orjson.dumps(batch, default=to_builtins)
            batch.clear()
    if batch:
        yield orjson.dumps(batch, default=to_builtins)
