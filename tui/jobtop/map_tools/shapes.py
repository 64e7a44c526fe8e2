"""Groups foreign messages by shape, in bounded memory.

Messages have one shape if they have the same kind, such as `"type": "task.started"`, apart from a state at its end.
With no kind, they have one shape if they have the same keys, give or take a few.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from jobtop.map_tools import jq_text
from jobtop.map_tools.examples import abridge, as_json, cut
from jobtop.map_tools.fields import MAX_FIELDS, MAX_NAME_CHARS, Field, Place, walk
from jobtop.map_tools.parsing import parse_message
from jobtop.map_tools.words import BATCH_KEYS, ENVELOPES, KIND_KEYS, STATE_KEYS, without_verb, words_of
from jobtop.protocol.events import EVENT_TYPES, BaseEvent
from jobtop.protocol.framing import Unreadable
from jobtop.protocol.validation import validate_events

MAX_SHAPES = 30
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
_MAX_KEYS = 40
_MAX_FULL_EXAMPLE_CHARS = 100_000


class Kind(NamedTuple):
    """The field that says what a message is about, and its value."""

    place: Place
    text: str
    is_prefix: bool
    """Whether a state follows the text."""

    @property
    def rank(self) -> tuple[int, bool, str]:
        """Sorts the kinds in one message. The first counts: the outermost, and `type` before any other."""
        return self.place.depth, self.place.name != "type", self.place.path


class Shape:
    """The messages that look alike: how many, the first of them, and their fields."""

    def __init__(self, kind: Kind | None, keys: Sequence[str], json_type: str, example: str) -> None:
        self.kind = kind
        self.keys = keys
        """With no kind, the keys that all of them have."""
        self.json_type = json_type
        self.example = example
        self.count = 0
        self.fields: dict[str, Field] = {}
        """By path."""
        self.is_native = True
        """Whether all of them are jobtop's own events already."""

    def add(self, message: object, values: list[tuple[Place, Any]]) -> None:
        """Count a message, given what `walk` found in it."""
        self.count += 1
        self.is_native = self.is_native and _is_native(message)
        if isinstance(message, dict):
            self.keys = [key for key in self.keys if key in message]
        for place, value in values:
            if place.path not in self.fields and len(self.fields) < MAX_FIELDS:
                self.fields[place.path] = Field(place)
            if place.path in self.fields:
                self.fields[place.path].add(value)

    def has_keys_like(self, keys: Sequence[str]) -> bool:
        """Whether one set of keys is part of the other, and at least half of it."""
        fewer, more = sorted((set(self.keys), set(keys)), key=len)
        return fewer <= more and 2 * len(fewer) >= len(more)

    @property
    def condition(self) -> str:
        """The jq condition that picks these messages. It fails on no object."""
        if self.kind:
            place, text, is_prefix = self.kind
            test = f"| tostring | startswith({jq_text.quote(text)})" if is_prefix else f"== {jq_text.quote(text)}"
            # An error gives no value, and so would skip every other branch too.
            value = f'({place.path}? // "")' if place.depth > 1 else place.path
            return f"{value} {test}"
        if self.json_type != "object":
            return f'type == "{self.json_type}"'
        if len(self.keys) > 3:
            return f"[has({', '.join(map(jq_text.quote, self.keys))})] | all"
        return " and ".join(f"has({jq_text.quote(key)})" for key in self.keys) or ". == {}"

    @property
    def precedence(self) -> tuple[bool, bool, tuple[object, ...]]:
        """Sorts shapes so that no condition takes the messages of a later shape."""
        kind, is_object = self.kind, self.json_type == "object"
        if kind is None:
            return is_object, True, (-len(self.keys),)
        return is_object, False, (kind.rank, kind.is_prefix, -len(kind.text))


class Survey:
    """The shapes of the messages seen so far."""

    def __init__(self, *, keeps_full_examples: bool = False) -> None:
        self.message_count = 0
        self.shapes: list[Shape] = []
        self.batch_keys: dict[str, None] = {}
        """The keys under which a message carried a list of messages. The empty key is the message itself."""
        self.other_count = 0
        """How many messages were of a shape beyond the limit."""
        self.unreadable_count = 0
        self.first_unreadable = ""
        self._keeps_full_examples = keeps_full_examples

    def add(self, message: object) -> None:
        """Take one message, which is bytes or an `Unreadable`."""
        self.message_count += 1
        if isinstance(message, Unreadable):
            self._add_unreadable(message.cause)
            return
        assert isinstance(message, bytes)
        try:
            values = parse_message(message)
        except ValueError as error:
            self._add_unreadable(f"{error}: {cut(message[:1000].decode(errors='replace'), 200)}")
            return
        for value in values:
            for inner in self._unpack(value):
                self._add_value(inner)

    @property
    def unpacking(self) -> str:
        """The jq filter that takes the messages out of a batch, as `add` did. Empty if there was no batch."""
        branches = []
        for key in sorted(self.batch_keys, key=["", *BATCH_KEYS].index):
            tests = []
            if key:
                tests.append('type == "object"')
            if key not in ("", "events"):
                tests.append('(has("id") | not)')
            tests.append(f'(.{key} | type == "array" and all(type == "object"))')
            branches.append(f"{' and '.join(tests)} then .{key}[]")
        return "if " + "\nelif ".join(branches) + " end" if branches else ""

    def _add_unreadable(self, description: str) -> None:
        self.unreadable_count += 1
        self.first_unreadable = self.first_unreadable or description

    def _unpack(self, value: object) -> list[object]:
        """Return the messages in a batch, or else the message itself."""
        if isinstance(value, dict):
            # A thing with an id, such as an order with its items, is no batch.
            lists = {key: value.get(key) for key in BATCH_KEYS if key == "events" or "id" not in value}
        else:
            lists = {"": value}
        for key, items in lists.items():
            if (
                isinstance(items, list)
                and (items or not key or key in self.batch_keys)
                and all(isinstance(item, dict) for item in items)
            ):
                self.batch_keys[key] = None
                return items
        return [value]

    def _add_value(self, message: object) -> None:
        values = list(walk(message))
        json_type = _json_type(message)
        kind = min(_kinds(values), key=lambda kind: kind.rank, default=None) if json_type == "object" else None
        names = (key for key in message if len(key) <= MAX_NAME_CHARS) if isinstance(message, dict) else ()
        keys = [] if kind else list(islice(names, _MAX_KEYS))
        for shape in self.shapes:
            if shape.kind == kind and shape.json_type == json_type and shape.has_keys_like(keys):
                break
        else:
            if len(self.shapes) == MAX_SHAPES:
                self.other_count += 1
                return
            example = cut(as_json(message), _MAX_FULL_EXAMPLE_CHARS) if self._keeps_full_examples else abridge(message)
            self.shapes.append(shape := Shape(kind, keys, json_type, example))
        shape.add(message, values)


def is_kind_key(place: Place) -> bool:
    """Whether a key is like `type`, `event_name` or `schema_id`, and not like `gpu_type` or `event_id`."""
    words = [word for word in place.words if word not in ("name", "msg", "message", "detail")]
    return words == ["schema", "id"] or (bool(words) and all(word in KIND_KEYS for word in words))


def _kinds(values: list[tuple[Place, Any]]) -> Iterator[Kind]:
    """Yield what a message says it is about."""
    for place, value in values:
        if place.depth > 2:
            return
        is_name = isinstance(value, str) and len(value) <= MAX_NAME_CHARS and " " not in value
        if is_name and is_kind_key(place) and not set(place.context) & set(STATE_KEYS):
            text = without_verb(value)
            if words_of(text) and text not in ENVELOPES:
                yield Kind(place, text, is_prefix=text != value)


def _json_type(value: object) -> str:
    """Return what jq's `type` says of a value."""
    return _JSON_TYPES.get(type(value), "number")


def _is_native(message: object) -> bool:
    if not isinstance(message, dict) or str(message.get("type")) not in EVENT_TYPES:
        return False
    unknown_fields = []
    (result,) = validate_events([message], lambda _, field: unknown_fields.append(field))
    return isinstance(result, BaseEvent) and not unknown_fields
