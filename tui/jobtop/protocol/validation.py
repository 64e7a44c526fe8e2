"""Checks plain JSON data against the protocol, and says what is wrong with it."""

import re
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any

from msgspec import Struct, ValidationError, convert

from jobtop.protocol.events import (
    EVENT_TYPES,
    MAX_EPOCH_S,
    MAX_ID_CHARS,
    MAX_TEXT_CHARS,
    PROTOCOL_VERSION,
    Event,
    SourceEvent,
)
from jobtop.protocol.framing import Unreadable

Normalizer = Callable[[Any], Any]
_VALIDATION_MESSAGE = re.compile(r"(?P<problem>.*) - at `(?:key` in `)?\$\.(?P<field>\w+)", re.DOTALL)
_brief = reprlib.Repr()
"""Unlike `repr`, it does not follow nesting until the stack is full."""
_brief.maxstring = _brief.maxother = 120
_FIELDS = {tag: frozenset({"type", *kind.__struct_fields__}) for tag, kind in EVENT_TYPES.items()}


class RejectedEvent(Exception):
    """One event is wrong. `cause` is the same for every event that is wrong in this way."""

    def __init__(self, cause: str, value: object = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.example = None if value is None else _brief.repr(value)[:60]


ValidationResult = Event | RejectedEvent | None


class _CleanBatch(Struct):
    # msgspec caches its plan for a Struct, but not for a bare list[Event].
    events: list[Event]


def validate_events(
    items: Sequence[object], note_ignored: Callable[[str, str], None] = lambda tag, field: None
) -> Sequence[ValidationResult]:
    """Return, for each item, its event, why it is rejected, or None if its type is unknown.

    Each unknown field is left out, and given to `note_ignored` with its event's type.
    """
    with suppress(ValidationError):
        return convert({"events": items}, _CleanBatch).events
    items = [_without_unknown_fields(item, note_ignored) for item in items]
    with suppress(ValidationError):
        return convert({"events": items}, _CleanBatch).events
    return [_validate_event(item) for item in items]


def canonical_spelling(word: str) -> str:
    """Spell an enum value the way the protocol stores it."""
    return word.strip().lower().replace("-", "_").replace(" ", "_")


def _without_unknown_fields(item: object, note_ignored: Callable[[str, str], None]) -> object:
    if not isinstance(item, dict) or not isinstance(tag := item.get("type"), str):
        return item
    tag = tag if tag in _FIELDS else canonical_spelling(tag)
    if tag not in _FIELDS or not (unknown := item.keys() - _FIELDS[tag]):
        return item
    known = item.copy()
    for field in unknown:
        del known[field]
        note_ignored(tag, str(field))
    return known


def _validate_event(item: object) -> ValidationResult:
    if isinstance(item, Unreadable):
        return RejectedEvent(item.cause)
    if not isinstance(item, dict):
        return RejectedEvent("expected an event object", item)
    if not isinstance(item.get("type"), str):
        return RejectedEvent("type: expected the event's type, as text", item.get("type"))
    tag = canonical_spelling(item["type"])
    kind = EVENT_TYPES.get(tag)
    if kind is None:
        return None
    if kind is SourceEvent and type(version := item.get("protocol")) is int and version > PROTOCOL_VERSION:
        # Whatever else is strange about it, this is what the user must hear.
        return SourceEvent(protocol=version)
    tidy = {**item, "type": tag}
    if item.get("removed") is True and item.get("state", "") is None:
        del tidy["state"]
    respellers = _normalizers(tag)
    for field, value in item.items():
        if value is not None and field in respellers:
            try:
                tidy[field] = respellers[field](value)
            except ValueError as error:
                return RejectedEvent(f"{tag}.{field}: {error}", value)
    try:
        return convert(tidy, kind)
    except ValidationError as error:
        if found := _VALIDATION_MESSAGE.match(str(error)):
            return RejectedEvent(
                f"{tag}.{found['field']}: {_simplify_message(found['problem'])}", item.get(found["field"])
            )
        return RejectedEvent(f"{tag}: {_simplify_message(str(error))}")


def _simplify_message(message: str) -> str:
    # The value itself is quoted after the cause, so its type need not be.
    message = message.partition(", got ")[0]
    return (message[0].lower() + message[1:]).replace("`", "").replace("object missing", "missing")


@cache
def _normalizers(tag: str) -> dict[str, Normalizer]:
    """Map an event's fields to the functions that give a value its canonical spelling."""
    from msgspec import inspect

    def respeller(info: inspect.Type) -> Normalizer | None:
        match info:
            case inspect.Metadata(extra={"kind": kind}):
                return {"id": _normalize_id, "text": _normalize_text, "time": _normalize_time}[kind]
            case inspect.IntType():
                return _normalize_integer
            case inspect.LiteralType(values=choices):
                return partial(_normalize_enum, choices)
            case inspect.UnionType(types=members):
                return next(filter(None, map(respeller, members)), None)
            case inspect.VarTupleType(item_type=item) if each := respeller(item):
                return lambda value: list(map(each, value)) if isinstance(value, list | tuple) else value
            case inspect.DictType(key_type=key) if each_key := respeller(key):
                return lambda value: {each_key(k): v for k, v in value.items()} if isinstance(value, dict) else value
        return None

    struct = inspect.type_info(EVENT_TYPES[tag])
    assert isinstance(struct, inspect.StructType)
    return {field.name: respell for field in struct.fields if (respell := respeller(field.type))}


def _normalize_integer(value: object) -> object:
    """Read 42.0 as 42, which is how a data frame writes an integer column that has gaps."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _normalize_id(value: object) -> str:
    value = _normalize_integer(value)
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not 0 < len(text) <= MAX_ID_CHARS:
        raise ValueError(f"expected an id: an integer, or text of 1 to {MAX_ID_CHARS} characters")
    return text


def _normalize_text(value: object) -> str:
    if type(value := _normalize_integer(value)) is int:
        return str(value)
    if not isinstance(value, str):
        raise ValueError("expected text")
    return value if len(value) <= MAX_TEXT_CHARS else value[: MAX_TEXT_CHARS - 1] + "…"


def _normalize_time(value: object) -> object:
    if isinstance(value, int | float):
        if value > MAX_EPOCH_S:
            raise ValueError("looks like milliseconds; expected epoch seconds")
        return value
    try:
        moment = datetime.fromisoformat(str(value).upper()) if isinstance(value, str | datetime) else None
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError("expected epoch seconds, or RFC 3339 with an offset")
    return moment.timestamp()


def _normalize_enum(choices: Sequence[object], value: object) -> object:
    if value not in choices:
        value = canonical_spelling(value) if isinstance(value, str) else None
        if value not in choices:
            raise ValueError(f"expected one of {', '.join(map(str, choices))}")
    return value
