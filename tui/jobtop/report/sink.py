"""Where a run's events go."""

from collections.abc import Sequence
from typing import Protocol

from jobtop.protocol.framing import RawEvent


class Sink(Protocol):
    def start(self, who: RawEvent) -> None: ...

    def send(self, events: Sequence[RawEvent]) -> None: ...

    def close(self) -> str | None:
        """Return what the user should know."""
