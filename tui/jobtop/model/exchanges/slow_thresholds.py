"""Decides when an exchange is slow: when its elapsed time, or its age while open, is strictly over its threshold.

An exchange is any timed operation that a source reports, such as a request, a task or a job's wait in the queue.

The threshold is the first of these that is set:

1. the user's rule for its exact name, in any letter case;
2. the user's first rule whose `*` pattern matches the name;
3. the user's general threshold (`--slow`);
4. the event's own `slow_after_s`;
5. `DEFAULT_SLOW_S`.
"""

from collections.abc import Mapping
from functools import lru_cache

from jobtop.text.matching import matches_wildcard

DEFAULT_SLOW_S = 10.0
NEVER_SLOW_S = 100 * 365 * 86400
"""A threshold for what may rightly last any time, such as the life of a process."""


class SlowRules:
    """The user's slow thresholds in seconds: a general one, and others by name or pattern."""

    def __init__(self, general_s: float | None = None, by_name: Mapping[str, float] | None = None) -> None:
        self._general_s = general_s
        self._by_name = {name.lower(): seconds for name, seconds in (by_name or {}).items()}
        self.user_threshold = lru_cache(maxsize=4096)(self._look_up)
        """Returns the user's threshold for a name, or None if they have set none."""

    def threshold(self, name: str | None, slow_after_s: float | None) -> float:
        """Return the threshold for an exchange with this name and this threshold of its own."""
        seconds = self.user_threshold(name) if self._by_name else self._general_s
        if seconds is not None:
            return seconds
        return DEFAULT_SLOW_S if slow_after_s is None else slow_after_s

    def _look_up(self, name: str | None) -> float | None:
        if name is None:
            return self._general_s
        name = name.lower()
        if name in self._by_name:
            return self._by_name[name]
        patterns = (seconds for pattern, seconds in self._by_name.items() if matches_wildcard(name, pattern))
        return next(patterns, self._general_s)
