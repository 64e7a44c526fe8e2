"""Translation of a producer's times to the clock of the source that it joins.

The two run on different machines. If the producer's clock were 30 s behind, each exchange would be slow as it opened.
"""

from collections import deque
from math import inf
from typing import Any

from msgspec.structs import replace

from jobtop.model.clock import CONFIRM_AFTER_S, TOLERANCE_S, ClockCheck, reports_an_end
from jobtop.model.cluster import Cluster
from jobtop.protocol.events import MAX_EPOCH_S, Exchange, Job, Node, Phase, Process

MAX_UNCONFIRMED = 10_000
_TIME_FIELDS = (
    "since",
    "submitted",
    "expected_start",
    "started",
    "ended",
    "completing_since",
    "init_started",
    "init_ended",
    "run_started",
    "run_ended",
)
_KEY_FIELDS = ("id", "job", "process", "origin")

PushedRecord = Node | Job | Process | Phase
PushedEvent = Exchange | PushedRecord
UnconfirmedEvent = tuple[Cluster, PushedEvent, int | None]
"""An event as it was applied, with its cluster and, for an exchange, the seq of the row that it opened."""


class ProducerClock:
    """How far one producer's clock is from the source's, as its events show."""

    def __init__(self) -> None:
        self._offset_s = 0.0
        """What is added to the producer's times."""
        self.warning: str | None = None
        """A message for the user. The caller reports it and clears it."""
        self._has_seen_a_time = False
        self._check = ClockCheck()
        self._newest = -inf
        self._unconfirmed: deque[UnconfirmedEvent] = deque(maxlen=MAX_UNCONFIRMED)
        """What was applied since the producer's times last agreed with the source's."""

    def translate(self, event: PushedEvent, present: float) -> PushedEvent:
        """Return an event with its times on the source's clock, whose time is now `present`."""
        if self._offset_s:
            event = replace(event, **_shift_fields(event, ("ts", *_TIME_FIELDS), self._offset_s))
        if event.ts is not None and (event.ts >= present - TOLERANCE_S or not reports_an_end(event)):
            self._newest = max(self._newest, event.ts)
        return event

    def add_unconfirmed(self, cluster: Cluster, event: PushedEvent, seq: int | None) -> None:
        """Keep an applied event until its times are known to be right."""
        self._unconfirmed.append((cluster, event, seq))

    def correct(self, present: float, wall: float) -> float | None:
        """Check the offset after a batch. If it has proved wrong, return how far the unconfirmed times must move."""
        newest, self._newest = self._newest, -inf
        if newest == -inf:
            return None
        self._check.observe(newest - present, wall)
        if not self._has_seen_a_time and abs(newest - present) > CONFIRM_AFTER_S:
            side = "ahead" if newest > present else "behind"
            self.warning = (
                f"a producer's first times were {abs(newest - present):,.0f} s {side}; its clock may be wrong"
            )
        self._has_seen_a_time = True
        if (correction := self._check.correction(wall)) is not None:
            self._offset_s -= correction.offset_s
            self.warning = self._describe_offset()
            return -correction.offset_s
        if not self._check.has_mismatch:
            self._unconfirmed.clear()
        return None

    def pop_unconfirmed(self) -> list[UnconfirmedEvent]:
        """Remove and return the events whose times have not been confirmed."""
        unconfirmed = list(self._unconfirmed)
        self._unconfirmed.clear()
        return unconfirmed

    def _describe_offset(self) -> str:
        if abs(self._offset_s) <= TOLERANCE_S:
            return "a producer's clock agrees again"
        side = "behind" if self._offset_s > 0 else "ahead"
        return f"a producer's clock is {abs(self._offset_s):,.0f} s {side}, and its times are corrected"


def time_shift_update(event: PushedRecord, shift_s: float) -> PushedRecord | None:
    """Return an update that moves the times that an event gave, and changes nothing else; or None if it gave none."""
    if not (times := _shift_fields(event, _TIME_FIELDS, shift_s)):
        return None
    return type(event)(**{field: getattr(event, field) for field in _KEY_FIELDS if hasattr(event, field)}, **times)


def _shift_fields(event: PushedEvent, fields: tuple[str, ...], shift_s: float) -> dict[str, Any]:
    times = {field: moment for field in fields if (moment := getattr(event, field, None))}
    return {field: min(max(0, moment + shift_s), MAX_EPOCH_S) for field, moment in times.items()}
