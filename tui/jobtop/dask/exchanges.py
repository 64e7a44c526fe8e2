"""Numbers exchanges as a relay does, so that a viewer that reconnects drops repeats and counts what it missed."""

from collections import deque
from collections.abc import Hashable
from secrets import token_hex

from jobtop.protocol.framing import RawEvent

MAX_RECENT = 5000
MAX_NOTABLE = 1000
"""Failed or slow. These outlast the rest."""
MAX_UNSENT = 50_000


class NumberedExchanges:
    def __init__(self) -> None:
        self.open: dict[Hashable, RawEvent] = {}
        """The start of each running task, by its key."""
        self._epoch = token_hex(4)
        self._seq = 0
        self._unsent: deque[RawEvent] = deque(maxlen=MAX_UNSENT)
        self._recent: deque[RawEvent] = deque(maxlen=MAX_RECENT)
        self._notable: deque[RawEvent] = deque(maxlen=MAX_NOTABLE)

    def start(self, key: Hashable, event: RawEvent) -> None:
        self._number(event)
        event.update(life="start", id=f"{self._epoch}-{self._seq}")
        self.open[key] = event
        self._unsent.append(event)

    def end(self, key: Hashable, event: RawEvent) -> None:
        """Close the task's exchange, or, if it was never seen running, add a whole one."""
        if opening := self.open.pop(key, None):
            event = {**opening, "row_started": opening["ts"], **event}
            if "elapsed_s" not in event and event["life"] != "lost":
                event["elapsed_s"] = max(0, event["ts"] - opening["ts"])
        else:
            self._number(event)
        self._unsent.append(event)
        self._recent.append(event)
        if event["life"] != "end" or event.get("elapsed_s", 0) > event["slow_after_s"]:
            self._notable.append(event)

    def pop_unsent(self) -> list[RawEvent]:
        news = list(self._unsent)
        self._unsent.clear()
        return news

    def retained(self) -> list[RawEvent]:
        by_seq = {event["seq"]: event for kept in (self._notable, self._recent, self.open.values()) for event in kept}
        return [by_seq[seq] for seq in sorted(by_seq)]

    def _number(self, event: RawEvent) -> None:
        self._seq += 1
        event["epoch"] = self._epoch
        event["seq"] = self._seq
