"""The fields of a foreign message: where each is, as a jq expression, and what its values have been like."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from jobtop.map_tools import jq_text
from jobtop.map_tools.words import words_of
from jobtop.protocol.events import MAX_ID_CHARS

MAX_DEPTH = 5
MAX_FIELDS = 300
"""How many fields of a message, and of a shape, are looked at. The shallowest come first."""
MAX_VALUES = 20
"""How many different values of a field are counted."""
MAX_NAME_CHARS = 120
"""The longest key that is looked at, and the longest text that may name a kind or a state."""
EPOCH_UNITS = {"epoch seconds": 1, "epoch milliseconds": 10**3, "epoch microseconds": 10**6, "epoch nanoseconds": 10**9}
_MAX_LIST_ITEMS = 10
_ITEM_KEYS = ("role", "type", "kind", "key")
"""The keys that tell a list's items apart."""
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")


class Place(NamedTuple):
    """Where a value is in a message."""

    path: str
    """A jq expression. It is empty for the message itself."""
    name: str = ""
    """The last key."""
    depth: int = 0
    parent: "Place | None" = None
    is_in_list: bool = False

    @property
    def words(self) -> tuple[str, ...]:
        """The words of its key."""
        return words_of(self.name)

    @property
    def context(self) -> tuple[str, ...]:
        """The words of its parent's key and of its own, so that `.job.id` reads like `.job_id`."""
        return (*(self.parent.words if self.parent else ()), *self.words)


class Field:
    """What has been seen at one place, in the messages of one shape."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.count = 0
        self.forms: set[str] = set()
        """What `_form_of` said of its values."""
        self.values: Counter[str] = Counter()
        """Its first few different values, as text."""
        self.has_more_values = False

    def add(self, value: object) -> None:
        """Count a value that is not null."""
        self.count += 1
        self.forms.add(_form_of(value))
        if not isinstance(value, dict | list):
            text = value if isinstance(value, str) else json.dumps(value)
            if text in self.values or (len(self.values) < MAX_VALUES and len(text) <= MAX_NAME_CHARS):
                self.values[text] += 1
            else:
                self.has_more_values = True

    @property
    def repeats(self) -> bool:
        """Whether any value came twice."""
        return self.values.total() > len(self.values)


def walk(message: object) -> Iterator[tuple[Place, Any]]:
    """Yield the values in a message that are not null, the shallowest first."""
    waiting: deque[tuple[Place, object]] = deque([(Place(""), message)])
    room = MAX_FIELDS
    while waiting:
        for place, value in _children(*waiting.popleft()):
            if value is not None:
                yield place, value
                if not (room := room - 1):
                    return
                if place.depth < MAX_DEPTH:
                    waiting.append((place, value))


def _children(place: Place, value: object) -> Iterator[tuple[Place, object]]:
    depth = place.depth + 1
    if isinstance(value, dict):
        for name, child in value.items():
            if len(name) <= MAX_NAME_CHARS:
                yield Place(f"{place.path}.{jq_text.key(name)}", name, depth, place, place.is_in_list), child
    elif isinstance(value, list) and place.parent is None:
        for index, child in enumerate(value[:_MAX_LIST_ITEMS]):
            yield Place(f".[{index}]", "", depth, place), child
    elif isinstance(value, list) and not place.is_in_list:
        yield from _named_items(place, value[:_MAX_LIST_ITEMS])
    elif isinstance(value, str) and (inner := _object_in(value)) is not None:
        yield Place(f"({place.path} | try fromjson catch null)", place.name, depth, place, place.is_in_list), inner


def _named_items(place: Place, items: list[object]) -> Iterator[tuple[Place, object]]:
    """Yield the items of a list that a field of their own names, such as each of a pod's conditions by its `type`."""
    found: dict[str, tuple[Place, object]] = {}
    for item in items:
        for name, value in item.items() if isinstance(item, dict) else ():
            is_name = isinstance(value, str) and max(len(name), len(value)) <= MAX_NAME_CHARS
            if is_name and (words := words_of(name)) and words[-1] in _ITEM_KEYS:
                path = f"({place.path} | item(.{jq_text.key(name)} == {jq_text.quote(value)}))"
                found.setdefault(path, (Place(path, value, place.depth + 1, place, is_in_list=True), item))
                break
    yield from found.values()


def _object_in(text: str) -> object:
    """Return the object that a text holds as JSON, or None."""
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.startswith('{"') else None
    return None


def _form_of(value: object) -> str:
    """Classify a value finely enough to tell which of an event's fields would accept it."""
    match value:
        case dict():
            return "object"
        case list():
            return "list"
        case bool():
            return "boolean"
        case int() | float():
            # The years 2001 to 2096.
            units = (name for name, unit in EPOCH_UNITS.items() if 1e9 * unit <= value < 4e9 * unit)
            return next(units, "amount" if 0 <= value < 1e15 else "other number")
        case str() if _object_in(value) is not None:
            return "object as text"
        case str() if _TIME.match(value):
            with suppress(ValueError):
                moment = datetime.fromisoformat(value)
                if moment.year > 1970:
                    return "time" if moment.tzinfo else "time without a zone"
    return "empty" if value == "" else "text" if len(str(value)) <= MAX_ID_CHARS else "long text"
