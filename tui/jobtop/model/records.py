"""Upserts. A stored record is its event type with every field present."""

from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import islice
from typing import Any, TypeVar

from msgspec import to_builtins
from msgspec.structs import replace

from jobtop.model.events import Upsert

R = TypeVar("R", bound=Upsert)
K = TypeVar("K")
_ENVELOPE = ("type", "ts", "source", "at", "removed")
_REPEATED = frozenset({"name", "user", "queue", "job", "node", "state", "detail", "reason", "groups", "log_dir"})


def merge(old: R | None, event: R) -> R:
    """Return the record that `event` makes of `old`."""
    changes = to_builtins(event)
    for field in _ENVELOPE:
        changes.pop(field, None)
    if old is None:
        for field in _REPEATED & changes.keys():
            changes[field] = _shared(changes[field])
    return replace(old or _blank(type(event)), **changes)


def oldest(keys: Iterable[K], limit: int) -> list[K]:
    """Choose what to evict from a full table: a hundredth of it, since a dict is slow to give up one front key."""
    return list(islice(keys, max(1, limit // 100)))


@lru_cache(maxsize=8192)
def _shared(value: object) -> object:
    """Return an equal value that other records already hold."""
    return value


@cache
def _blank(kind: Any) -> Any:
    return kind(**dict.fromkeys(kind.__struct_fields__))
