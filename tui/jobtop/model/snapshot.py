"""Snapshots: cheap copies of the model, which later events do not change.

Records are immutable and shared, so a snapshot costs one shallow copy of each table. Pause, export, the history and a
relay's initial events each read one while ingest goes on.
"""

from collections import deque
from collections.abc import Iterator
from functools import cache
from operator import is_
from sys import getsizeof
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_CONTAINERS = (dict, list, set, deque)


class Mutable:
    """The base class of every model object that changes in place, and that a snapshot must therefore copy.

    All of its attributes are copied, through dicts, lists, sets, deques and tuples to any depth. Any other value is
    taken to be immutable, and is shared.

    Those on the path of every event have slots, since reading an object's `__dict__` slows all later use of it.
    """

    __slots__ = ("__weakref__",)

    COPY_DEPTHS: ClassVar[tuple[tuple[str, int], ...]] = ()
    """For speed only: the large attributes that can be copied without looking at each item.

    Depth 1 is a container of immutable values, and depth 2 a dict of such containers. A test checks each claim.
    """


class CompressedTable:
    """A placeholder that saves a container's memory, in a snapshot that is only ever copied again."""

    def copy(self) -> object:
        """Return the container."""
        raise NotImplementedError


def snapshot_of(state: T) -> T:
    """Return a copy of the model, or of any piece of it, that shares nothing mutable with it."""
    snapshot: T = _copy(state, {})
    return snapshot


def copied_bytes(value: Any, seen: set[int] | None = None) -> int:
    """Return the size of what a snapshot does not share: its containers, without the records in them."""
    seen = set() if seen is None else seen
    if isinstance(value, Mutable):
        if id(value) in seen:
            return 0
        seen.add(id(value))
        return sum(
            _flat_bytes(attribute, depth) if depth else copied_bytes(attribute, seen)
            for _, attribute, depth in _attributes(value)
        )
    if isinstance(value, _CONTAINERS):
        items = value.values() if isinstance(value, dict) else value
        return getsizeof(value) + sum(copied_bytes(item, seen) for item in items)
    return getsizeof(value) if isinstance(value, CompressedTable) else 0


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """Copy any value. `copies` has each `Mutable` copied so far by its id, so that a shared one stays shared."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mutable):
        if id(value) not in copies:
            copied = copies[id(value)] = object.__new__(type(value))
            for name, attribute, depth in _attributes(value):
                setattr(copied, name, _copy_flat(attribute, depth) if depth else _copy(attribute, copies))
        return copies[id(value)]
    if isinstance(value, _CONTAINERS):
        return _copy_container(value, copies)
    if isinstance(value, tuple):
        items = [_copy(item, copies) for item in value]
        return value if all(map(is_, items, value)) else tuple.__new__(type(value), items)
    return value.copy() if isinstance(value, CompressedTable) else value


def _copy_container(container: Any, copies: dict[int, Any]) -> Any:
    # An emptied copy keeps the exact type, a deque's bound and a defaultdict's factory.
    copied = container.copy()
    copied.clear()
    if isinstance(container, dict):
        for key, item in container.items():
            copied[_copy(key, copies)] = _copy(item, copies)
    elif isinstance(container, set):
        copied.update([_copy(item, copies) for item in container])
    else:
        copied.extend([_copy(item, copies) for item in container])
    return copied


def _copy_flat(container: Any, depth: int) -> Any:
    if container is None:
        return None
    if depth == 1 or isinstance(container, CompressedTable):
        return container.copy()
    return {key: inner.copy() for key, inner in container.items()}


def _flat_bytes(container: Any, depth: int) -> int:
    if container is None:
        return 0
    if depth == 1 or isinstance(container, CompressedTable):
        return getsizeof(container)
    return getsizeof(container) + sum(map(getsizeof, container.values()))


def _attributes(value: Mutable) -> Iterator[tuple[str, Any, int | None]]:
    """Yield each attribute's name, its value, and its depth if that is declared."""
    kind: type = type(value)
    slots, depths = _layout(kind)
    for name in slots:
        yield name, getattr(value, name), depths.get(name)
    for name, attribute in getattr(value, "__dict__", {}).items():
        yield name, attribute, depths.get(name)


@cache
def _layout(kind: type) -> tuple[list[str], dict[str, int]]:
    """Return the slots and the declared depths of a class, with those that it inherits."""
    slots: list[str] = []
    depths: dict[str, int] = {}
    for base in reversed(kind.__mro__):
        slots += [name for name in vars(base).get("__slots__", ()) if name != "__weakref__"]
        depths.update(vars(base).get("COPY_DEPTHS", ()))
    return slots, depths
