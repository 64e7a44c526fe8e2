"""Exchanges from a source that restates things instead of telling of changes."""

from collections.abc import Container

from jobtop.eviction import put_bounded
from jobtop.protocol.events import Life
from jobtop.protocol.framing import RawEvent

MAX_REMEMBERED = 200_000


class Spans:
    """Opens each exchange once and closes it once, however often it is told. Keep one across reconnections."""

    def __init__(self) -> None:
        self._open: dict[str, float] = {}
        self._closed: dict[str, None] = {}

    def __contains__(self, span_id: str) -> bool:
        """Whether it is open."""
        return span_id in self._open

    def open(self, span_id: str, started: float, **fields: object) -> list[RawEvent]:
        if span_id in self._open or span_id in self._closed:
            return []
        self._open[span_id] = started
        return [{"type": "exchange", "id": span_id, "life": "start", "ts": started, **fields}]

    def amend(self, span_id: str, **fields: object) -> list[RawEvent]:
        """Restate an open one, with what has since been learnt of it."""
        start = {"type": "exchange", "id": span_id, "life": "start", "ts": self._open[span_id]}
        return [{**start, "amends": True, **fields}]

    def close(self, span_id: str, started: float, ended: float, life: Life = "end", **fields: object) -> list[RawEvent]:
        """Close it. One that began and ended unseen becomes a whole exchange."""
        if span_id in self._closed:
            return []
        self.skip(span_id)
        timing = {"ts": ended, "elapsed_s": max(0, ended - started)}
        return [{"type": "exchange", "id": span_id, "life": life, **timing, **fields}]

    def skip(self, span_id: str) -> None:
        """Count it as told, such as what was over before we came."""
        self._open.pop(span_id, None)
        put_bounded(self._closed, span_id, None, MAX_REMEMBERED)

    def lose(self, span_id: str) -> list[RawEvent]:
        """Its end will never be known."""
        was_open = self._open.pop(span_id, None) is not None
        return [{"type": "exchange", "id": span_id, "life": "lost"}] if was_open else []

    def lose_all_but(self, live_ids: Container[str]) -> list[RawEvent]:
        return [event for span_id in list(self._open) if span_id not in live_ids for event in self.lose(span_id)]
