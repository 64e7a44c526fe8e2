"""The fields of Kubernetes objects that are read, and the quantities and times in them."""

import re
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct, field

_QUANTITY = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i|)")
_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}


class ApiStruct(Struct, frozen=True, gc=False, rename="camel"):
    pass


class OwnerReference(ApiStruct, frozen=True):
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(ApiStruct, frozen=True):
    name: str
    uid: str = ""
    namespace: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class ReasonAndMessage(ApiStruct, frozen=True):
    reason: str | None = None
    message: str | None = None

    @property
    def explanation(self) -> str | None:
        return ": ".join(filter(None, (self.reason, self.message))) or None


class Condition(ReasonAndMessage, frozen=True, kw_only=True):
    type: str
    status: str
    last_transition_time: datetime | None = None


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Decimal:
    if (found := _QUANTITY.fullmatch(text)) is None:
        raise ValueError("expected a quantity, such as 250m or 4Gi")
    return Decimal(found[1]) * _FACTORS[found[2]]


def to_epoch_s(moment: datetime | None) -> float | None:
    """A container that could not start is said to have started in 1970, which is no time at all."""
    return None if moment is None or moment.year <= 1970 else moment.timestamp()
