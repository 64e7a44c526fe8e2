"""Cheap copies of model state.

Records are immutable and shared, so a copy costs one shallow copy of each table. Pausing the screen and exporting
while ingest goes on both read such a copy.
"""

from collections import deque
from collections.abc import Iterable
from sys import getsizeof
from typing import Any, TypeVar

T = TypeVar("T")
_CONTAINERS = (dict, list, set, deque)


class Mutable:
    """Marks a part of the model that changes in place, and so must be copied.

    Those on the path of every event have slots, since reading an object's `__dict__` slows all later use of it.
    """

    __slots__ = ("__weakref__",)


def _attributes(value: Mutable) -> Iterable[tuple[str, Any]]:
    if hasattr(value, "__dict__"):
        return vars(value).items()
    return (
        (name, getattr(value, name))
        for base in type(value).__mro__
        for name in vars(base).get("__slots__", ())
        if name != "__weakref__"
    )


class CompressedTable:
    """Stands in for a container in a copy that is only ever copied again, to save memory."""

    def copy(self) -> object:
        raise NotImplementedError


def snapshot_of(state: T) -> T:
    """Return a copy that later events do not change."""
    copied: T = _copy(state, {})
    return copied


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    if isinstance(value, Mutable):
        if id(value) not in copies:
            twin = copies[id(value)] = object.__new__(type(value))
            for name, part in _attributes(value):
                setattr(twin, name, _copy(part, copies))
        return copies[id(value)]
    if not isinstance(value, _CONTAINERS):
        return value.copy() if isinstance(value, CompressedTable) else value
    if _is_flat(value):
        return value.copy()
    if isinstance(value, dict):
        return {key: _copy(item, copies) for key, item in value.items()}
    return [_copy(item, copies) for item in value]


def copied_bytes(value: Any, seen: set[int] | None = None) -> int:
    """Return the size of what a copy does not share: its containers, without the records in them."""
    seen = set() if seen is None else seen
    if isinstance(value, Mutable) and id(value) not in seen:
        seen.add(id(value))
        return sum(copied_bytes(part, seen) for _, part in _attributes(value))
    if not isinstance(value, (CompressedTable, *_CONTAINERS)):
        return 0
    inner = () if isinstance(value, CompressedTable) or _is_flat(value) else _items(value)
    return getsizeof(value) + sum(copied_bytes(item, seen) for item in inner)


def _items(container: Any) -> Iterable[Any]:
    items: Iterable[Any] = container.values() if isinstance(container, dict) else container
    return items


def _is_flat(container: Any) -> bool:
    # The model's containers hold one kind of thing each, so the first item speaks for all.
    return not isinstance(next(iter(_items(container)), None), (Mutable, *_CONTAINERS))
