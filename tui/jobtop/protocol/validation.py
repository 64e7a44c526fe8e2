"""Validates plain JSON data as events: normalizes other spellings of a value, and explains each rejection."""

import re
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any

from msgspec import EncodeError, Struct, ValidationError, convert, json

from jobtop.protocol.events import (
    EVENT_TYPES,
    LATER_FIELDS,
    MAX_EPOCH_S,
    MAX_ID_CHARS,
    MAX_LABEL_NAME_CHARS,
    MAX_LABEL_VALUE_CHARS,
    MAX_TEXT_CHARS,
    PROTOCOL_VERSION,
    Event,
    SourceEvent,
)
from jobtop.protocol.framing import Unreadable, ValidItems
from jobtop.protocol.labels import TRUNCATED

Normalizer = Callable[[Any], Any]
"""Returns the canonical spelling of a field's value, or raises ValueError."""
_VALIDATION_MESSAGE = re.compile(r"(?P<problem>.*) - at `(?:key` in `)?\$\.(?P<field>\w+)", re.DOTALL)
_brief = reprlib.Repr()
"""Unlike `repr`, it does not follow nesting until the stack is full."""
_brief.maxstring = _brief.maxother = 120
_FIELDS = {tag: frozenset({"type", *kind.__struct_fields__}) for tag, kind in EVENT_TYPES.items()}


class RejectedEvent(Exception):
    """An event is invalid. `cause` is the same for every event that is invalid in this way."""

    def __init__(self, cause: str, value: object = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.example = None if value is None else _brief.repr(value)[:60]


ValidationResult = Event | RejectedEvent | None


class _CleanBatch(Struct):
    # msgspec caches its plan for a Struct, but not for a bare list[Event].
    events: list[Event]


def validate_events(
    items: Sequence[object], on_unknown_field: Callable[[str, str], None] = lambda tag, field: None
) -> Sequence[ValidationResult]:
    """Return, for each item, its event, why it is rejected, or None if its type is unknown.

    Each unknown field is left out, and passed to `on_unknown_field` with its event's type. A batch in canonical
    spelling takes one call of msgspec; only one that fails is normalized event by event.
    """
    if type(items) is ValidItems:
        return items.events
    with suppress(ValidationError):
        return convert({"events": items}, _CleanBatch).events
    items = [_without_unknown_fields(item, on_unknown_field) for item in items]
    with suppress(ValidationError):
        return convert({"events": items}, _CleanBatch).events
    return [_validate_event(item, on_unknown_field) for item in items]


def canonical_spelling(word: str) -> str:
    """Return an enum value as the protocol stores it: in lower case, with underscores."""
    return word.strip().lower().replace("-", "_").replace(" ", "_")


def _without_unknown_fields(item: object, on_unknown_field: Callable[[str, str], None]) -> object:
    if not isinstance(item, dict) or not isinstance(tag := item.get("type"), str):
        return item
    tag = tag if tag in _FIELDS else canonical_spelling(tag)
    if tag not in _FIELDS or not (unknown := item.keys() - _FIELDS[tag]):
        return item
    known = item.copy()
    for field in unknown:
        del known[field]
        on_unknown_field(tag, str(field))
    return known


def _validate_event(item: object, on_unknown_field: Callable[[str, str], None]) -> ValidationResult:
    if isinstance(item, Unreadable):
        return RejectedEvent(item.cause, item.example)
    if not isinstance(item, dict):
        return RejectedEvent("expected an event object", item)
    if not isinstance(item.get("type"), str):
        return RejectedEvent("type: expected the event's type, as text", item.get("type"))
    tag = canonical_spelling(item["type"])
    kind = EVENT_TYPES.get(tag)
    if kind is None:
        return None
    if kind is SourceEvent and type(version := item.get("protocol")) is int and version > PROTOCOL_VERSION:
        # Whatever else is strange about it, this is what must be reported.
        return SourceEvent(protocol=version)
    normalized = {**item, "type": tag}
    if item.get("removed") is True and item.get("state", "") is None:
        del normalized["state"]
    while isinstance(result := _convert_event(tag, normalized), _Fault):
        if result.field is None:
            return RejectedEvent(f"{tag}: {result.problem}")
        if result.field not in LATER_FIELDS.get(tag, ()):
            return RejectedEvent(f"{tag}.{result.field}: {result.problem}", item.get(result.field))
        del normalized[result.field]
        on_unknown_field(tag, result.field)
    return result


class _Fault(Struct, frozen=True):
    field: str | None
    problem: str


def _convert_event(tag: str, fields: dict[str, Any]) -> Event | _Fault:
    """Return the event that has these fields in any spelling, or the first thing that is wrong with them."""
    normalizers, normalized = _normalizers(tag), fields.copy()
    for field, value in fields.items():
        if value is not None and field in normalizers:
            try:
                normalized[field] = normalizers[field](value)
            except ValueError as error:
                return _Fault(field, str(error))
    try:
        return convert(normalized, EVENT_TYPES[tag])
    except ValidationError as error:
        if found := _VALIDATION_MESSAGE.match(str(error)):
            return _Fault(found["field"], _simplify_message(found["problem"]))
        return _Fault(None, _simplify_message(str(error)))


def _simplify_message(message: str) -> str:
    # The value itself is quoted after the cause, so its type need not be.
    message = message.partition(", got ")[0]
    return (message[0].lower() + message[1:]).replace("`", "").replace("object missing", "missing")


@cache
def _normalizers(tag: str) -> dict[str, Normalizer]:
    """Map an event type's fields to the functions that give a value its canonical spelling."""
    from msgspec import inspect  # Slow to import, and a clean stream never needs it.

    def normalizer_for(info: inspect.Type) -> Normalizer | None:
        match info:
            case inspect.Metadata(extra={"kind": kind}):
                return _NORMALIZER_OF_KIND[kind]
            case inspect.IntType():
                return _normalize_integer
            case inspect.LiteralType(values=choices):
                return partial(_normalize_enum, choices)
            case inspect.UnionType(types=members):
                for member in members:
                    if normalize := normalizer_for(member):
                        return normalize
            case inspect.VarTupleType(item_type=item) if normalize := normalizer_for(item):
                return partial(_normalize_items, normalize)
            case inspect.DictType(key_type=key) if normalize := normalizer_for(key):
                return partial(_normalize_keys, normalize)
        return None

    struct = inspect.type_info(EVENT_TYPES[tag])
    assert isinstance(struct, inspect.StructType)
    return {field.name: normalize for field in struct.fields if (normalize := normalizer_for(field.type))}


def _normalize_items(normalize: Normalizer, value: object) -> object:
    return [normalize(item) for item in value] if isinstance(value, list | tuple) else value


def _normalize_keys(normalize: Normalizer, value: object) -> object:
    return {normalize(key): item for key, item in value.items()} if isinstance(value, dict) else value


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
    return value if len(value) <= MAX_TEXT_CHARS else _cut(value, MAX_TEXT_CHARS)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _normalize_labels(value: object) -> dict[str, str | None]:
    if not isinstance(value, dict):
        raise ValueError("expected an object of names to text")
    labels = {_cut(str(name), MAX_LABEL_NAME_CHARS): _normalize_label_value(item) for name, item in value.items()}
    # Two names may be the same once they are cut.
    return labels if len(labels) == len(value) else labels | TRUNCATED


def _normalize_label_value(value: object) -> str | None:
    """Write any value that is not text as JSON, so that no label costs its event."""
    if value is None:
        return None
    try:
        text = value if isinstance(value, str) else json.encode(_normalize_integer(value)).decode()
    except (EncodeError, TypeError, ValueError, RecursionError):
        text = "…"
    return _cut(text, MAX_LABEL_VALUE_CHARS)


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


_NORMALIZER_OF_KIND: dict[str, Normalizer] = {
    "id": _normalize_id,
    "text": _normalize_text,
    "time": _normalize_time,
    "labels": _normalize_labels,
}
