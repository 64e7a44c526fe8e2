"""Bounds how often one alert fires, and counts what it holds back."""

from collections import deque
from math import inf

MAX_FIRINGS = 10
PERIOD_S = 60


class BurstLimit:
    """Allows `MAX_FIRINGS` in any `PERIOD_S`. Times are on any one monotonic clock."""

    def __init__(self) -> None:
        self.fired_total = self.held_back_total = 0
        self._fired_at: deque[float] = deque()
        self._reported_total = 0
        self._reported_at = -inf

    def admit(self, count: int, now: float) -> int:
        """Return how many of `count` rows may fire now. The others are held back for good."""
        while self._fired_at and now - self._fired_at[0] >= PERIOD_S:
            self._fired_at.popleft()
        admitted = min(count, MAX_FIRINGS - len(self._fired_at))
        self._fired_at += [now] * admitted
        self.fired_total += admitted
        self.held_back_total += count - admitted
        return admitted

    def pop_held_back(self, now: float, *, is_firing: bool) -> int:
        """Return how many were held back and not yet reported: with a firing, or else once in a period."""
        count = self.held_back_total - self._reported_total
        if not count or not (is_firing or now - self._reported_at >= PERIOD_S):
            return 0
        self._reported_total, self._reported_at = self.held_back_total, now
        return count
