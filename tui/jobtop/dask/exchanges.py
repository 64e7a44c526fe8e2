"""Numbers exchanges as a relay does, so that a viewer that reconnects drops repeats and counts what it missed."""

from collections import deque
from collections.abc import Hashable
from itertools import chain, count
from secrets import token_hex

from jobtop.protocol.events import Exchange, replace

MAX_RECENT = 5000
MAX_NOTABLE = 1000
"""Failed or slow exchanges, which are kept longer than the rest."""
MAX_UNSENT = 50_000


class NumberedExchanges:
    """The plugin's exchanges: those that are open, those not yet sent, and those kept for new viewers."""

    def __init__(self) -> None:
        self.open: dict[Hashable, Exchange] = {}
        """The start of each running task, by its key."""
        self._epoch = token_hex(4)
        self._numbers = count(1)
        self._unsent: deque[Exchange] = deque(maxlen=MAX_UNSENT)
        self._recent: deque[Exchange] = deque(maxlen=MAX_RECENT)
        self._notable: deque[Exchange] = deque(maxlen=MAX_NOTABLE)

    def start(self, key: Hashable, event: Exchange) -> None:
        """Number the start of a task's exchange, and give it an id."""
        seq = next(self._numbers)
        event = self.open[key] = replace(event, id=f"{self._epoch}-{seq}", epoch=self._epoch, seq=seq)
        self._unsent.append(event)

    def end(self, key: Hashable, event: Exchange) -> None:
        """Close the task's exchange, or, if it was never seen running, add a whole one."""
        if (start := self.open.pop(key, None)) is None:
            event = replace(event, epoch=self._epoch, seq=next(self._numbers))
        else:
            assert event.ts is not None
            assert start.ts is not None
            elapsed_s = event.elapsed_s
            if elapsed_s is None and event.life != "lost":
                elapsed_s = max(0, event.ts - start.ts)
            event = replace(
                event, id=start.id, epoch=start.epoch, seq=start.seq, row_started=start.ts, elapsed_s=elapsed_s
            )
        self._unsent.append(event)
        self._recent.append(event)
        if event.life != "end" or (event.elapsed_s or 0) > (event.slow_after_s or 0):
            self._notable.append(event)

    def pop_unsent(self) -> list[Exchange]:
        """Return the starts and ends since the last call."""
        unsent = list(self._unsent)
        self._unsent.clear()
        return unsent

    def retained(self) -> list[Exchange]:
        """Return the exchanges that a new viewer gets, in the order of their numbers."""
        by_seq = {event.seq or 0: event for event in chain(self._notable, self._recent, self.open.values())}
        return [by_seq[seq] for seq in sorted(by_seq)]
