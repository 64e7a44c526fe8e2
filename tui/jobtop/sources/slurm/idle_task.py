"""Finds a task of a step that uses no CPU, from sstat's least busy task."""

from typing import NamedTuple

from jobtop.sampling.idleness import IDLE_SHARE, LIFELONG_IDLE_SHARE
from jobtop.sources.slurm.field_parsers import parse_duration_s, parse_int
from jobtop.sources.slurm.records import UsageRecord

_ROUNDING_S = 1
"""How much CPU time may be mere rounding, since sstat gives whole seconds."""
_SHORTEST_IDLE_S = 30


class IdleTask(NamedTuple):
    """A task that has used no CPU for some time."""

    rank: int
    node: str
    idle_s: float


class _Baseline(NamedTuple):
    """A task's CPU time at some age of its step."""

    age_s: float
    cpu_s: int


class IdleTaskTracker:
    """Follows a step's least busy task. One that works and then hangs shows only once the others have passed it."""

    def __init__(self) -> None:
        self.idle: IdleTask | None = None
        self._task: tuple[int, str] | None = None
        self._idle_from = self._last = _Baseline(0, 0)

    def update(self, usage: UsageRecord, age_s: float) -> None:
        """Add a row of sstat, from when the step had run for `age_s`."""
        rank, cpu_s = parse_int(usage.least_cpu_task), parse_duration_s(usage.least_cpu)
        if rank is None or cpu_s is None or not usage.least_cpu_node or (parse_int(usage.tasks) or 0) < 2:
            self.idle = self._task = None
            return
        if (rank, usage.least_cpu_node) != self._task:
            self._task = rank, usage.least_cpu_node
            is_lifelong = cpu_s <= max(_ROUNDING_S, LIFELONG_IDLE_SHARE * age_s)
            self._idle_from = _Baseline(0 if is_lifelong else age_s, cpu_s)
        elif _has_worked(self._last, age_s, cpu_s) or _has_worked(self._idle_from, age_s, cpu_s):
            self._idle_from = _Baseline(age_s, cpu_s)
        self._last = _Baseline(age_s, cpu_s)
        idle_s = int(age_s - self._idle_from.age_s)
        self.idle = IdleTask(rank, usage.least_cpu_node, idle_s) if idle_s >= _SHORTEST_IDLE_S else None


def _has_worked(since: _Baseline, age_s: float, cpu_s: int) -> bool:
    return cpu_s - since.cpu_s > max(_ROUNDING_S, IDLE_SHARE * (age_s - since.age_s))
