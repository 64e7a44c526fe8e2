"""What all Kubernetes objects share: metadata, conditions, quantities and times."""

import re
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from sys import intern
from typing import TypeVar

from msgspec import DecodeError, Raw, Struct, convert, field, json

_QUANTITY = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i|)")
_DECIMAL_SUFFIXES = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
_BINARY_SUFFIXES = ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(_DECIMAL_SUFFIXES, start=-3)},
    **{suffix: Decimal(1024) ** power for power, suffix in enumerate(_BINARY_SUFFIXES, start=1)},
}

T = TypeVar("T")
LabelPairs = tuple[tuple[str, str], ...]
"""An object's labels, in the order of their names."""


class ApiStruct(Struct, frozen=True, gc=False, rename="camel"):
    """The base of structs that declare the fields read from a Kubernetes object. Other fields are dropped."""


def read_struct(raw: object, kind: type[T]) -> T:
    """Return an object as a struct, or raise `ValueError`. It is plain data, or JSON that has not been parsed yet."""
    try:
        return json.decode(raw, type=kind) if isinstance(raw, Raw) else convert(raw, kind)
    except DecodeError as error:
        # In msgspec 0.19 it is no ValueError.
        raise ValueError(str(error)) from None


class OwnerReference(ApiStruct, frozen=True):
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(ApiStruct, frozen=True):
    """An object's `metadata`."""

    name: str
    uid: str = ""
    namespace: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        """The owner that manages this object, if any."""
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    @property
    def label_pairs(self) -> LabelPairs:
        """Its labels as a record keeps them. Objects share the pairs that they have in common."""
        return tuple(map(_shared_pair, sorted(self.labels.items())))


@lru_cache(maxsize=4096)
def _shared_pair(pair: tuple[str, str]) -> tuple[str, str]:
    return intern(pair[0]), pair[1]


class ReasonAndMessage(ApiStruct, frozen=True):
    """The `reason` and `message` that many statuses have."""

    reason: str | None = None
    message: str | None = None

    @property
    def explanation(self) -> str | None:
        """`reason: message`, or whichever of them there is."""
        return ": ".join(filter(None, (self.reason, self.message))) or None


class Condition(ReasonAndMessage, frozen=True, kw_only=True):
    """An entry of `status.conditions`."""

    type: str
    status: str
    last_transition_time: datetime | None = None


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Decimal:
    """Return the value of a quantity such as `250m` or `4Gi`, or raise `ValueError`."""
    if (found := _QUANTITY.fullmatch(text)) is None:
        raise ValueError("expected a quantity, such as 250m or 4Gi")
    return Decimal(found[1]) * _FACTORS[found[2]]


def to_epoch_s(moment: datetime | None) -> float | None:
    """Return a time in epoch seconds, or None for 1970, which a container that could not start gives as its start."""
    return None if moment is None or moment.year <= 1970 else moment.timestamp()


def latest_time(*moments: datetime | None) -> float | None:
    """Return the latest of the times that are known, in epoch seconds."""
    return max(filter(None, map(to_epoch_s, moments)), default=None) if moments else None
