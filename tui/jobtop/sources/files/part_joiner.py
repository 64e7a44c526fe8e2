"""Fits the opening of a recording's part to the parts that were read before it."""

from jobtop.protocol.framing import Batch, RawEvent
from jobtop.sources.files.events import Marker, Markers, source_field_of

NOT_RECORDED = "not recorded"


class PartJoiner:
    """Rewrites the events that open a part, in two cases.

    Time between two parts is an outage of the link: a part is missing, or the recorder was not running. The activity
    that later parts open with would hide that gap, so it is left out. And a relay that has restarted knows fewer
    changes than its earlier parts tell, so its list does not replace them.
    """

    def __init__(
        self,
        ends: Markers | None = None,
        opening: frozenset[str | None] = frozenset(),
        has_gap: bool = False,
        has_restarted: bool = False,
    ) -> None:
        self._ends = dict(ends or {})
        """How each source's events ended in the earlier parts, until it has one in this part."""
        self._opening = opening
        """The sources whose opening is being read."""
        self._has_gap = has_gap
        self._has_restarted = has_restarted

    @property
    def state(self) -> tuple[Markers, frozenset[str | None], bool, bool]:
        """The arguments of a joiner that goes on from here."""
        return dict(self._ends), self._opening, self._has_gap, self._has_restarted

    def begin_part(self, ends: Markers, *, is_restart: bool) -> None:
        """Prepare for the next part, given the last markers of the one before."""
        self._ends.update(ends)
        self._opening = frozenset()
        self._has_restarted |= is_restart

    def join(self, batch: Batch) -> Batch:
        """Return a batch of the present part, as it is to be applied."""
        if not self._ends and not self._opening:
            return batch
        return batch.expanded([self._rewrite(item) if type(item) is dict else [item] for item in batch.items])

    def _rewrite(self, event: RawEvent) -> list[RawEvent]:
        field = source_field_of(event)
        if (end := self._ends.pop(field, None)) is not None:
            self._opening |= {field}
            if end == Marker("end", event.get("at")):
                return [event]
            self._has_gap = True
            link = {"type": "source", "source": field}
            down, up = {"link": "down", "reason": NOT_RECORDED}, {"link": "up", "at": event.get("at")}
            return [link | down, link | up, event]
        if field not in self._opening:
            return [event]
        if event.get("type") == "recording":
            self._opening -= {field}
        elif self._has_restarted and event.get("type") == "history":
            return [event | {"activity": None, "resends_changes": False}]
        elif self._has_gap and event.get("type") == "history":
            return [event | {"activity": None}]
        elif self._has_restarted and event.get("changes"):
            return []
        return [event]
