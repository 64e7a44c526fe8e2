"""For how long a rank has used no CPU."""

IDLE_SHARE = 0.03
"""The most of one core that an idle process uses. One that only waits still wakes now and then, as for a heartbeat."""
LIFELONG_IDLE_SHARE = 0.01
"""A process that has used no more than this share since its start has been idle all along."""
_SHORTEST_S = 0.4
"""The least time that is measured over, since CPU time is counted in hundredths of a second."""
_STEP_S = 5
"""The result is rounded down to this, so that it does not change at every sample."""


class IdleTimer:
    """Follows the CPU time of a process and its descendants."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._idle_from_s = 0.0

    def update(self, age_s: float, cpu_s: float, *, uses_gpu: bool = False) -> int:
        """Add what they have used by some age, and return for how many seconds they have been idle."""
        if self._last is None:
            self._idle_from_s = 0 if cpu_s <= LIFELONG_IDLE_SHARE * age_s else age_s
            self._last = age_s, cpu_s
        last_age_s, last_cpu_s = self._last
        if age_s - last_age_s >= _SHORTEST_S:
            self._last = age_s, cpu_s
            # The sum falls when a descendant leaves the tree, and what the others did is then unknown.
            if abs(cpu_s - last_cpu_s) > IDLE_SHARE * (age_s - last_age_s):
                self._idle_from_s = age_s
        if uses_gpu:
            self._idle_from_s = age_s
        return max(0, int((age_s - self._idle_from_s) // _STEP_S * _STEP_S))
