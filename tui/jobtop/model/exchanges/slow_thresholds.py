"""When an exchange is slow."""

from collections.abc import Mapping
from functools import lru_cache

from jobtop.text.matching import matches_wildcard

DEFAULT_SLOW_S = 10.0
NEVER_SLOW_S = 100 * 365 * 86400
"""A threshold for what may rightly last any time, such as the life of a process."""


class SlowRules:
    """The user's rule for a name, else their general threshold, else the event's own, else the default."""

    def __init__(self, general_s: float | None = None, by_name: Mapping[str, float] | None = None) -> None:
        self._general_s = general_s
        self._by_name = {name.lower(): seconds for name, seconds in (by_name or {}).items()}
        self.user_threshold = lru_cache(maxsize=4096)(self._look_up)
        """By name; None where the user has set none."""

    def threshold(self, name: str | None, slow_after_s: float | None) -> float:
        seconds = self.user_threshold(name) if self._by_name else self._general_s
        if seconds is not None:
            return seconds
        return DEFAULT_SLOW_S if slow_after_s is None else slow_after_s

    def _look_up(self, name: str | None) -> float | None:
        if name is None:
            return self._general_s
        name = name.lower()
        patterns = (seconds for pattern, seconds in self._by_name.items() if matches_wildcard(name, pattern))
        return self._by_name.get(name, next(patterns, self._general_s))
