"""The interface of every place that a producer's events can go."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from jobtop.report.events import AnyAttribution, PlainEvent, drop_notice


class Sink(ABC):
    """Receives the events of the reporter or of `jobtop run`.

    A sink that cannot deliver events counts them and does not raise, since the program matters more than its report.
    """

    _attribution: AnyAttribution

    @property
    def is_local(self) -> bool:
        """Whether `send` appends to a file on this machine, so that the events survive if the process is killed."""
        return False

    def start(self, attribution: AnyAttribution) -> None:
        """Get ready to send. A notice of dropped events is shown under `attribution`."""
        self._attribution = attribution

    @abstractmethod
    def send(self, events: Sequence[PlainEvent]) -> None:
        """Deliver or queue events, in order."""

    def count_dropped(self, count: int) -> None:
        """Report events that were dropped before they reached this sink."""
        self.send([drop_notice(count, self._attribution)])

    def close(self) -> str | None:
        """Deliver what is left. Return a warning for the user if events were lost."""
        return None
