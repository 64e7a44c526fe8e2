"""Throttling: keeps repeated work to a share of the time, by resting in proportion to what it cost."""

from math import inf


class Throttle:
    """A rule for how long to rest after some work: `rest_per_work` times as long as the work took, within bounds.

    The cap is required, since one stall, such as a suspended laptop, would otherwise stop the work for hours.
    `shortest_s` wins over the cap, so that it can be an interval that the user chose.
    """

    def __init__(self, rest_per_work: float, *, longest_s: float, shortest_s: float = 0.0) -> None:
        self.rest_per_work = rest_per_work
        self.longest_s = longest_s
        self.shortest_s = shortest_s

    def rest_s(self, work_s: float) -> float:
        """Return how long to rest after work that took `work_s`."""
        return max(self.shortest_s, min(self.rest_per_work * work_s, self.longest_s))


class BurstAllowance:
    """Lets throttled work come in bursts: its rests add up, and may be put off for `burst_s` of work.

    Times are on any one monotonic clock. The rest that is owed never exceeds the throttle's cap.
    """

    def __init__(self, throttle: Throttle, burst_s: float) -> None:
        self._throttle = throttle
        self._allowed_debt_s = throttle.rest_s(burst_s)
        self._rested_at = -inf

    def spend(self, work_s: float, now: float) -> None:
        """Count work that has been done."""
        rested_at = max(self._rested_at, now) + self._throttle.rest_s(work_s)
        self._rested_at = min(rested_at, now + self._throttle.longest_s)

    def is_exhausted(self, now: float) -> bool:
        """Whether the work must wait."""
        return self._rested_at - now > self._allowed_debt_s

    def is_full(self, now: float) -> bool:
        """Whether no rest is owed, so that a whole burst is allowed again."""
        return now >= self._rested_at
