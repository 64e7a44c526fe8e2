"""Numbers exchanges as a relay does, so that a viewer that reconnects drops repeats and counts what it missed."""

from collections import deque
from collections.abc import Hashable
from secrets import token_hex

from jobtop.model.framing import RawEvent

KEPT = 5000
KEPT_NOTABLE = 1000
"""Failed or slow. These outlast the rest."""
MAX_NEWS = 50_000


class Exchanges:
    def __init__(self) -> None:
        self.open: dict[Hashable, RawEvent] = {}
        """The start of each running task, by its key."""
        self._epoch = token_hex(4)
        self._seq = 0
        self._news: deque[RawEvent] = deque(maxlen=MAX_NEWS)
        self._recent: deque[RawEvent] = deque(maxlen=KEPT)
        self._notable: deque[RawEvent] = deque(maxlen=KEPT_NOTABLE)

    def start(self, key: Hashable, event: RawEvent) -> None:
        self._number(event)
        event.update(life="start", id=f"{self._epoch}-{self._seq}")
        self.open[key] = event
        self._news.append(event)

    def end(self, key: Hashable, event: RawEvent) -> None:
        """Close the task's exchange, or, if it was never seen running, add a whole one."""
        if opening := self.open.pop(key, None):
            event = {**opening, "row_started": opening["ts"], **event}
            if "elapsed_s" not in event and event["life"] != "lost":
                event["elapsed_s"] = max(0, event["ts"] - opening["ts"])
        else:
            self._number(event)
        self._news.append(event)
        self._recent.append(event)
        if event["life"] != "end" or event.get("elapsed_s", 0) > event["slow_after_s"]:
            self._notable.append(event)

    def take_news(self) -> list[RawEvent]:
        news = list(self._news)
        self._news.clear()
        return news

    def kept(self) -> list[RawEvent]:
        by_seq = {event["seq"]: event for kept in (self._notable, self._recent, self.open.values()) for event in kept}
        return [by_seq[seq] for seq in sorted(by_seq)]

    def _number(self, event: RawEvent) -> None:
        self._seq += 1
        event["epoch"] = self._epoch
        event["seq"] = self._seq
