"""Keeps a dict within a size limit by evicting its oldest keys."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeVar

K = TypeVar("K")


def oldest_to_evict(keys: Iterable[K], limit: int) -> list[K]:
    """Return the oldest hundredth of a full table. Removing a dict's first keys one at a time is slow."""
    return list(islice(keys, max(1, limit // 100)))


def put_bounded(table: dict[K, Any], key: K, value: object, limit: int) -> None:
    """Store a value, and evict the oldest keys if that takes the table over its limit."""
    table[key] = value
    if len(table) > limit:
        for old_key in oldest_to_evict(table, limit):
            del table[old_key]
