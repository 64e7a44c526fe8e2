"""Validates what the program writes to JOBTOP_EVENTS. Its imports are large, so it is loaded at the first line."""

from collections.abc import Iterator, Sequence

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Exchange, Job, Node, Phase, Process
from jobtop.protocol.framing import Batch, RawEvent, to_raw
from jobtop.protocol.validation import RejectedEvent, canonical_spelling, validate_events

_ALLOWED = Exchange | Phase | Process | Job | Node
_OTHER_TYPE = "type: expected exchange, phase, process, job or node"


class ProgramEventValidator:
    """Gives the valid events in their canonical spelling, and counts the others."""

    def __init__(self) -> None:
        self._stream = Fleet().add_stream("JOBTOP_EVENTS")
        """Serves only to count what is rejected, as any stream does."""

    @staticmethod
    def type_of(item: RawEvent) -> str:
        """Return a written event's type, in its canonical spelling."""
        return canonical_spelling(str(item.get("type")))

    def validate(self, batch: Batch, filled: Sequence[object]) -> Iterator[tuple[RawEvent, RawEvent]]:
        """Yield each valid event as it was written, and as it is to be sent. `filled` has the items with defaults."""
        for index, (item, event) in enumerate(zip(batch.items, validate_events(filled), strict=True)):
            if isinstance(event, Exchange) and event.life == "start" and event.id is None:
                event = RejectedEvent("exchange.id: required when life is start")
            if isinstance(item, dict) and isinstance(event, _ALLOWED):
                yield item, to_raw(event)
            else:
                error = event if isinstance(event, RejectedEvent) else RejectedEvent(_OTHER_TYPE)
                self._stream.reject(error, batch.location(index))

    def rejections(self) -> list[str]:
        """Return a line for each cause of rejection."""
        return list(map(str, self._stream.rejections.values()))
