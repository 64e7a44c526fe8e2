"""Parses an Event of the type Warning. jobtop calls it a warning, since its own messages are events too."""

from datetime import datetime
from sys import intern

from msgspec import Struct

from jobtop.sources.k8s.parsing.common import ApiStruct, Metadata, latest_time, read_struct, to_epoch_s
from jobtop.sources.k8s.parsing.messages import MAX_MESSAGE_CHARS

FAILED_CREATE = "FailedCreate"
"""The reason that a controller gives when it cannot make a pod."""


class ObjectReference(ApiStruct, frozen=True):
    """The object that a warning is about."""

    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Series(ApiStruct, frozen=True):
    last_observed_time: datetime | None = None


class _EventObject(ApiStruct, frozen=True):
    metadata: Metadata
    involved_object: ObjectReference = ObjectReference()
    reason: str = ""
    message: str = ""
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    event_time: datetime | None = None
    series: _Series | None = None


class WarningRecord(Struct, frozen=True, gc=False):
    """What the mirror keeps of a warning, which may have been given many times. Times are in epoch seconds."""

    uid: str
    about: ObjectReference
    reason: str
    message: str
    first: float
    last: float


def parse_warning(raw: object) -> WarningRecord:
    """Return the record of an Event object, or raise `ValueError`."""
    event = read_struct(raw, _EventObject)
    # The scheduler fills in the newer time fields, and the kubelet and the controllers the older ones.
    first = event.first_timestamp or event.event_time or event.metadata.creation_timestamp
    return WarningRecord(
        uid=event.metadata.uid,
        about=event.involved_object,
        reason=intern(event.reason),
        message=intern(event.message[:MAX_MESSAGE_CHARS]),
        first=to_epoch_s(first) or 0,
        last=latest_time(first, event.last_timestamp, event.series.last_observed_time if event.series else None) or 0,
    )
