"""Merges upsert events into records. A record is an instance of its event type, with None for what is unknown."""

from functools import cache, lru_cache
from typing import Any, TypeVar

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from jobtop.protocol.events import ABSENT, Labels, Upsert
from jobtop.protocol.labels import merge_labels

R = TypeVar("R", bound=Upsert)
_ENVELOPE = ("type", "ts", "source", "at", "removed")
_REPEATED_FIELDS = frozenset(
    {"name", "user", "queue", "job", "node", "state", "detail", "reason", "groups", "log_dir", "gpu_type"}
)
"""Fields whose values many records have in common, and share to save memory."""
_CLOCK_FIELDS = ("seen_changed", "seen_finished", "seen_progress")


def merge_upsert(old: R | None, event: R) -> R:
    """Return the record that results from applying `event` to `old`."""
    changes = to_builtins(event)
    for field in _ENVELOPE:
        changes.pop(field, None)
    if old is not None:
        del changes["id"]  # The table's key is the old record's copy.
    for field in _REPEATED_FIELDS.intersection(changes):
        changes[field] = _intern(changes[field])
    if "labels" in changes:
        known = getattr(old, "labels", None)
        labels = merge_labels(known, changes["labels"])
        # Labels that were never given stay None. Only removed ones are empty, which a relay passes on.
        changes["labels"] = known if labels == (known or {}) else _intern_labels(tuple(labels.items()))
    return replace(old or blank_record(type(event)), **changes)


def known_fields(record: Upsert) -> dict[str, Any]:
    """Return the fields of a record that are not None."""
    return {field: value for field, value in asdict(record).items() if value is not None}


def as_update(record: R, **changes: Any) -> R:
    """Return an event that sets what a record knows, and clears nothing."""
    return type(record)(**known_fields(record) | changes)


def with_progress(old: R | None, new: R, event: R, now: float) -> R:
    """Return `new` with `seen_progress` set to now if `work_done` changed, unless a relay has set it."""
    is_unset = getattr(event, "seen_progress", None) is ABSENT
    if is_unset and getattr(new, "work_done", None) != getattr(old, "work_done", None):
        return replace(new, seen_progress=now)
    return new


def with_seen_times_shifted(record: R, shift_s: float) -> R:
    """Return a record with the times that came from its cluster's clock moved."""
    moments = {field: moment for field in _CLOCK_FIELDS if (moment := getattr(record, field, None)) is not None}
    return replace(record, **{field: max(0, moment + shift_s) for field, moment in moments.items()})


@lru_cache(maxsize=8192)
def _intern(value: Any) -> Any:
    """Return an equal value that other records already hold."""
    return value


@lru_cache(maxsize=256)
def _intern_labels(items: tuple[tuple[str, str | None], ...]) -> Labels:
    """Return equal labels that other records already hold, or else ones that share their texts."""
    return {_intern(name): _intern(value) for name, value in items}


@cache
def blank_record(kind: Any) -> Any:
    """Return the struct of a type in which every field is None."""
    return kind(**dict.fromkeys(kind.__struct_fields__))
