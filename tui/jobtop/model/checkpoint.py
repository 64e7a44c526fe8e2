"""Cheap copies of model state.

Records are immutable and shared, so a copy costs one shallow copy of each table. Pausing the screen and exporting
while ingest goes on both read such a copy.
"""

from collections import deque
from typing import Any, TypeVar

T = TypeVar("T")
_CONTAINERS = (dict, list, set, deque)


class Mutable:
    """Marks a part of the model that changes in place, and so must be copied."""


def checkpoint(state: T) -> T:
    """Return a copy that later events do not change."""
    copied: T = _copy(state, {})
    return copied


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    if isinstance(value, Mutable):
        if id(value) not in copies:
            twin = copies[id(value)] = object.__new__(type(value))
            for name, part in vars(value).items():
                setattr(twin, name, _copy(part, copies))
        return copies[id(value)]
    if not isinstance(value, _CONTAINERS):
        return value
    # The model's containers hold one kind of thing each, so the first item speaks for all.
    first = next(iter(value.values() if isinstance(value, dict) else value), None)
    if not isinstance(first, (Mutable, *_CONTAINERS)):
        return value.copy()
    if isinstance(value, dict):
        return {key: _copy(item, copies) for key, item in value.items()}
    return [_copy(item, copies) for item in value]
