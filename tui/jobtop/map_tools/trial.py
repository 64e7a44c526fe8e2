"""Tries a map's events on a model of their own, and says what became of each."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from jobtop.map_tools.examples import abridge, as_json, cut
from jobtop.map_tools.parsing import parse_message
from jobtop.model.fleet import Fleet
from jobtop.model.registry import ClusterRegistry
from jobtop.model.stream import MAX_CAUSES, NewerProtocol, Stream
from jobtop.protocol.events import EVENT_TYPES
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.protocol.validation import RejectedEvent, canonical_spelling
from jobtop.text.plurals import pluralize
from jobtop.text.suggestions import suggest
from jobtop.views.health import clock_warnings, ignored_field_warnings, unknown_field_reason

_KEPT_EXCHANGES = 10_000
_USUAL_TYPES = ("node", "job", "process", "phase", "exchange")


class _ProblemListingStream(Stream):
    """A stream that also lists each thing that is wrong, as it comes."""

    def __init__(self, registry: ClusterRegistry, address: str, *, is_live: bool) -> None:
        super().__init__(registry, address, None, is_live=is_live)
        self.problems: list[str] = []

    def reject(self, error: RejectedEvent, location: str) -> None:
        super().reject(error, location)
        self.problems.append(error.cause + (f", got {error.example}" if error.example else ""))

    def count_ignored_field(self, tag: str, field: str) -> None:
        super().count_ignored_field(tag, field)
        self.problems.append(f"ignored {tag}.{cut(field, 100)}: {unknown_field_reason(tag, field)}")


class Trial:
    """Applies a map's events as a dashboard would, and describes the outcome as lines of text to be sanitized."""

    def __init__(self, address: str, *, is_live: bool, shows_all: bool = False) -> None:
        self.message_count = 0
        self._fleet = Fleet(_KEPT_EXCHANGES)
        self._stream = _ProblemListingStream(self._fleet.registry, address, is_live=is_live)
        self._shows_all = shows_all
        self._show = as_json if shows_all else abridge
        self._silent_count = 0
        self._accepted: Counter[str] = Counter()
        self._unknown_types: Counter[str] = Counter()

    @property
    def has_accepted(self) -> bool:
        """Whether any event was valid."""
        return self._stream.accepted > 0

    def add(self, message: object, events: Sequence[object], unit: str, position: int) -> Iterator[str]:
        """Apply one message's events, and yield the lines that show the message and each event."""
        self.message_count += 1
        yield f"{unit} {position}: {self._message_text(message)}"
        if not events:
            self._silent_count += 1
            yield "  no events"
        for event in events:
            outcome = self._apply(event, Batch([event], unit, position))
            problems, self._stream.problems = self._stream.problems, []
            if isinstance(event, Unreadable):
                yield f"  failed    {event.cause}"
            else:
                yield f"  {outcome:<9} {self._show(event)}"
                yield from (f"            ^ {problem}" for problem in problems)

    def _message_text(self, message: object) -> str:
        if not isinstance(message, bytes):
            return "(cannot be read)"
        try:
            text = " ".join(map(self._show, parse_message(message)))
        except ValueError:
            text = message.decode(errors="replace")
        return text if self._shows_all else cut(text)

    def _apply(self, event: object, batch: Batch) -> str:
        """Apply a batch of one event, and return its outcome in a word."""
        stream = self._stream
        accepted, skipped = stream.accepted, stream.skipped
        try:
            stream.apply_batch(batch, time.time())
        except NewerProtocol as error:
            stream.reject(RejectedEvent(str(error)), batch.location(0))
        tag = cut(canonical_spelling(str(event.get("type"))), 100) if isinstance(event, dict) else ""
        if stream.accepted > accepted:
            self._accepted[tag] += 1
            return "accepted"
        if stream.skipped == skipped:
            if isinstance(event, dict) and any(event.get(name, "") is None for name in ("type", "id")):
                stream.problems.append("jq gives null for a path that the message does not have")
            return "rejected"
        if tag in self._unknown_types or len(self._unknown_types) < MAX_CAUSES:
            self._unknown_types[tag] += 1
        stream.problems.append(f"no event has the type {tag!r}; {suggest(tag, _USUAL_TYPES)}")
        return "skipped"

    def summary(self) -> Iterator[str]:
        """Yield the totals, each cause of rejection, and what a dashboard would hold."""
        stream = self._stream
        by_type = ", ".join(f"{self._accepted[tag]:,} {tag}" for tag in EVENT_TYPES if self._accepted[tag])
        breakdown = f" ({by_type})" if by_type else ""
        yield (
            f"{pluralize(self.message_count, 'message')}: {pluralize(stream.accepted, 'event')} accepted"
            f"{breakdown}, {stream.rejected:,} rejected, {stream.skipped:,} skipped"
        )
        if self._silent_count:
            yield f"  {pluralize(self._silent_count, 'message')} gave no events"
        yield from (f"  rejected {rejection}" for rejection in stream.rejections.values())
        for tag, count in self._unknown_types.items():
            yield f"  skipped {pluralize(count, 'event')} of the unknown type {tag!r}"
        yield from (f"  ignored {warning}" for warning in ignored_field_warnings(stream))
        clusters = stream.clusters.values()
        yield from (f"  {warning}" for cluster in clusters for warning in clock_warnings(cluster))
        if stream.accepted:
            nodes = pluralize(sum(cluster.nodes.counts["total"] for cluster in clusters), "node")
            jobs = pluralize(sum(len(cluster.jobs.by_id) for cluster in clusters), "job")
            exchanges = pluralize(self._fleet.log.rows.next_number, "exchange")
            yield f"A dashboard would have {nodes}, {jobs} and {exchanges}."
