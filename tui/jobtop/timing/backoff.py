"""Exponential backoff: how long to wait before retrying something that failed."""

from random import SystemRandom

FIRST_RETRY_S = 0.25
LONGEST_RETRY_S = 8.0
HEALTHY_AFTER_S = 2.0
"""How long a connection must last to reset the backoff."""
_MAX_DOUBLINGS = 16
"""The most doublings, which reach any cap in use. Without a limit, a long outage would overflow the delay."""
_JITTER = SystemRandom()
"""A generator of its own, since the reporter retries inside users' programs and must not shift a seeded sequence."""


class Backoff:
    """The delays between the retries of one thing. They double from `first_s` up to `longest_s`.

    Each is multiplied by a random factor in the range `jitter`, so that a server's clients do not all return at once.
    """

    def __init__(
        self,
        first_s: float | None = None,
        longest_s: float = LONGEST_RETRY_S,
        *,
        jitter: tuple[float, float] = (0.5, 1.0),
    ) -> None:
        self.failures = 0
        """How many failures there have been since the last reset."""
        self._first_s = FIRST_RETRY_S if first_s is None else first_s
        self._longest_s = longest_s
        self._jitter = jitter

    def next_delay_s(self) -> float:
        """Count a failure, and return how long to wait before the next attempt."""
        delay_s = min(self._first_s * 2.0 ** min(self.failures, _MAX_DOUBLINGS), self._longest_s)
        self.failures += 1
        return delay_s * _JITTER.uniform(*self._jitter)

    def reset(self) -> None:
        """Go back to the shortest delay, after a success."""
        self.failures = 0

    def reconnect_delay_s(self, lasted_s: float) -> float:
        """Return how long to wait after a connection, or an attempt at one, that ended after `lasted_s`.

        Only a connection that lasted gets the shortest delay, since a server may accept each one and then drop it.
        """
        if lasted_s > HEALTHY_AFTER_S:
            self.reset()
        else:
            self.failures = max(self.failures, 1)
        return self.next_delay_s()
