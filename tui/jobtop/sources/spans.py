"""Exchanges for a system that lists its present state, and does not report starts and ends."""

from typing import Literal, TypedDict, Unpack

from jobtop.bounded_dict import put_bounded
from jobtop.protocol.events import Exchange, Life

MAX_REMEMBERED = 200_000


class SpanFields(TypedDict, total=False):
    """The fields of an exchange that describe it, as opposed to its id and its times."""

    name: str | None
    direction: Literal["send", "receive", "reply"] | None
    job: str | None
    process: str | None
    node: str | None
    slow_after_s: float | None
    warning: str | None
    details: str | None


class SpanTracker:
    """Opens each exchange once and closes it once, however often it is reported. Keep one across reconnections.

    Each method returns the events to send, which are none for a repeat.
    """

    def __init__(self) -> None:
        self._open: dict[str, float] = {}
        """The start of each open span."""
        self._closed: dict[str, None] = {}

    def __contains__(self, span_id: str) -> bool:
        """Return whether a span is open."""
        return span_id in self._open

    def open(self, span_id: str, started: float, **fields: Unpack[SpanFields]) -> list[Exchange]:
        """Open a span, unless it is open or closed already."""
        if span_id in self._open or span_id in self._closed:
            return []
        self._open[span_id] = started
        return [Exchange(id=span_id, life="start", ts=started, **fields)]

    def amend(self, span_id: str, **fields: Unpack[SpanFields]) -> list[Exchange]:
        """Replace the warning and details of an open span."""
        return [Exchange(id=span_id, life="start", ts=self._open[span_id], amends=True, **fields)]

    def close(
        self, span_id: str, started: float, ended: float, life: Life = "end", **fields: Unpack[SpanFields]
    ) -> list[Exchange]:
        """Close a span. One that was never opened becomes a whole exchange."""
        if span_id in self._closed:
            return []
        self.skip(span_id)
        return [Exchange(id=span_id, life=life, ts=ended, elapsed_s=max(0, ended - started), **fields)]

    def skip(self, span_id: str) -> None:
        """Mark a span as closed with no event, such as one that ended before jobtop started."""
        self._open.pop(span_id, None)
        put_bounded(self._closed, span_id, None, MAX_REMEMBERED)

    def lose(self, span_id: str) -> list[Exchange]:
        """Mark an open span as lost, because its end will never be known."""
        was_open = self._open.pop(span_id, None) is not None
        return [Exchange(id=span_id, life="lost")] if was_open else []
