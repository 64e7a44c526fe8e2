"""A source's clock."""

from jobtop.model.checkpoint import Mutable
from jobtop.model.events import BaseEvent

MAX_AHEAD_S = 300


class Clock(Mutable):
    __slots__ = ("_wall_at_now", "is_relayed", "is_set", "now")

    def __init__(self, wall: float) -> None:
        self.now = wall
        self.is_set = False
        """Whether an event has brought a time yet. Until then this is the machine's clock."""
        self.is_relayed = False
        """Whether `at` drives it."""
        self._wall_at_now = wall

    def set(self, moment: float, wall: float) -> None:
        self.now = moment
        self.is_set = True
        self._wall_at_now = wall

    def follow(self, event: BaseEvent, wall: float) -> None:
        """Move on to an event's time, unless it is late or implausibly far ahead."""
        if (moment := event.at) is not None:
            self.is_relayed = True
        elif (moment := event.ts) is not None and (moment - self.now <= MAX_AHEAD_S or moment - wall <= MAX_AHEAD_S):
            self.is_relayed = False
        else:
            return
        if moment >= self.now:
            self.now = moment
            self._wall_at_now = wall

    def run_on(self, wall: float) -> None:
        """Keep time between events. Whole seconds only, so that delivery delays leave no trace in the figures."""
        if not self.is_set:
            self.now = max(self.now, wall)
        elif wall < self._wall_at_now:
            self._wall_at_now = wall
        else:
            whole_seconds = int(wall - self._wall_at_now)
            self.now += whole_seconds
            self._wall_at_now += whole_seconds
