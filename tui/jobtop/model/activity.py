"""How busy a cluster has been, as running sums over time. Any window is the difference of two sums."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import ceil, floor
from operator import sub
from typing import NamedTuple

from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import History

HISTORY_S = 900
HISTORY_MINUTES = 48 * 60
HISTORY_HOURS = 35 * 24
WINDOWS: dict[str, int | None] = {"1m": 60, "5m": 300, "15m": HISTORY_S, "all": None}


class Utilization(NamedTuple):
    """The nodes, CPUs and GPUs in use at one moment, or the same multiplied by seconds."""

    busy: float = 0
    free: float = 0
    cpus_used: float = 0
    cpus: float = 0
    gpus_used: float = 0
    gpus: float = 0
    unseen: float = 0
    """1 while the link is not up."""

    @property
    def active_percent(self) -> float | None:
        """The busy share of the nodes that are busy or free."""
        return _percent(self.busy, self.busy + self.free)

    @property
    def cpu_percent(self) -> float | None:
        """The share of CPUs in use, or None if no node reports them."""
        return _percent(self.cpus_used, self.cpus)

    @property
    def gpu_percent(self) -> float | None:
        """The share of GPUs in use, or None if no node reports them."""
        return _percent(self.gpus_used, self.gpus)


UNSEEN = Utilization(unseen=1)


def sum_utilization(items: Iterable[Utilization]) -> Utilization:
    """Add up several, field by field."""
    return Utilization(*map(sum, zip(*items, strict=True)))


def _percent(amount: float, whole: float) -> float | None:
    return 100 * (amount / whole) if whole > 0 else None


def _was_seen(start: Utilization, end: Utilization) -> bool:
    """Return whether some nodes were counted between two running sums, with the link up throughout."""
    return start != end and start.unseen == end.unseen


def _every_sixtieth(totals: deque[Utilization], last_number: int) -> list[Utilization]:
    """Return those of the totals that stood at whole minutes, or at whole hours. The last has this number."""
    return list(totals)[::-1][last_number % 60 :: 60][::-1] or [totals[0]]


class Activity(Mutable):
    """One cluster's utilization summed over time: since the start, and up to each recent second, minute and hour."""

    COPY_DEPTHS = (("by_second", 1), ("by_minute", 1), ("by_hour", 1))

    def __init__(self, now: float) -> None:
        self.now = now
        self.total = Utilization()
        self.by_second = deque([self.total], maxlen=HISTORY_S + 1)
        """The total as it stood at each recent whole second, the last being `floor(now)`."""
        self.by_minute = deque([self.total], maxlen=HISTORY_MINUTES + 1)
        """The total as it stood at each recent whole minute."""
        self.by_hour = deque([self.total], maxlen=HISTORY_HOURS + 1)
        self.seen_s = 0.0
        """For how long the link has been up, since the first nodes were reported."""

    @property
    def first_seen(self) -> float:
        """When the sums began."""
        return self.now - self.seen_s - self.total.unseen

    @property
    def kept_since(self) -> float:
        """The earliest time that the sums still cover."""
        return max(self.first_seen, (self.now // 3600 - len(self.by_hour) + 1) * 3600)

    def advance(self, now: float, level: Utilization) -> None:
        """Count the time up to `now`, all of it spent at `level`."""
        for second in range(max(floor(self.now) + 1, floor(now) - HISTORY_S), floor(now) + 1):
            self.by_second.append(self._total_at(second, level))
        if now // 60 > self.now // 60:
            self.by_minute += self._totals_until(now, level, 60, HISTORY_MINUTES)
            self.by_hour += self._totals_until(now, level, 3600, HISTORY_HOURS)
        self.total = self._total_at(now, level)
        if not level.unseen and (self.seen_s or any(level)):
            self.seen_s += now - self.now
        self.now = now

    def restore(self, history: History) -> None:
        """Replace the sums with those that a relay sent. What an older one leaves out is worked out from the rest."""
        total = self.total = Utilization(*history.activity or ())
        self.by_second = deque(map(Utilization._make, history.activity_by_second or [total]), maxlen=HISTORY_S + 1)
        by_minute = history.activity_by_minute or _every_sixtieth(self.by_second, floor(self.now))
        self.by_minute = deque(map(Utilization._make, by_minute), maxlen=HISTORY_MINUTES + 1)
        by_hour = history.activity_by_hour or _every_sixtieth(self.by_minute, int(self.now // 60))
        self.by_hour = deque(map(Utilization._make, by_hour), maxlen=HISTORY_HOURS + 1)
        seen_s = history.activity_covered_s
        if seen_s is None:
            steps = pairwise([*self.by_second, total])
            spans = [1.0] * (len(self.by_second) - 1) + [self.now % 1]
            seen_s = sum(span for span, (start, end) in zip(spans, steps, strict=True) if _was_seen(start, end))
        self.seen_s = seen_s

    def covered_s(self, seconds: int | None) -> float:
        """Return for how much of the last `seconds`, or of all time, the nodes were seen."""
        if seconds is None:
            return self.seen_s
        # A window starts on a whole second, so it is up to one longer than it says.
        return max(0, min(self.seen_s, seconds, seconds + self.now % 1 - self.window(seconds).unseen))

    def window(self, seconds: int | None) -> Utilization:
        """Return the sums over the last `seconds`, or since the start."""
        return self.total if seconds is None else self.between(seconds, None)

    def between(self, start_ago_s: int, end_ago_s: int | None) -> Utilization:
        """Return the sums between two whole seconds, counted back from now. None is now itself."""
        end = self.total if end_ago_s is None else self._total_ago(end_ago_s)
        return Utilization(*map(sub, end, self._total_ago(start_ago_s)))

    def during(self, start: float, end: float, unit_s: int) -> Utilization:
        """Return the sums between two times, each rounded down to a whole second, minute or hour, as `unit_s` says."""
        totals = {1: self.by_second, 60: self.by_minute, 3600: self.by_hour}[unit_s]
        first_number = int(self.now // unit_s) - len(totals) + 1
        at_start, at_end = (
            self.total if moment >= self.now else totals[max(0, int(moment // unit_s) - first_number)]
            for moment in (start, end)
        )
        return Utilization(*map(sub, at_end, at_start))

    def steps(self, step_s: int) -> Iterator[tuple[int, float, Utilization]]:
        """Yield the start, the seconds seen and the sums of each step that is kept. The last is not over yet.

        Steps start at multiples of `step_s`. Those of whole minutes go further back, and whole hours furthest.
        """
        tiers = ((3600, self.by_hour), (60, self.by_minute), (1, self.by_second))
        # Hours that were worked out from an older relay's minutes lack the start of the first.
        unit_s, totals = max(
            (tier for tier in reversed(tiers) if step_s % tier[0] == 0),
            key=lambda tier: self.now - (self.now // tier[0] - len(tier[1]) + 1) * tier[0],
        )
        oldest = int(self.now // unit_s - len(totals) + 1) * unit_s
        first_seen = self.first_seen
        for start in range(int(max(oldest, first_seen) // step_s) * step_s, ceil(self.now), step_s):
            begin, end = max(start, oldest), min(start + step_s, self.now)
            at_end = self.total if end == self.now else totals[int(end - oldest) // unit_s]
            sums = Utilization(*map(sub, at_end, totals[(begin - oldest) // unit_s]))
            yield start, max(0, end - max(begin, first_seen) - sums.unseen), sums

    def _total_ago(self, seconds: int) -> Utilization:
        return self.by_second[max(0, len(self.by_second) - 1 - seconds)]

    def _totals_until(self, now: float, level: Utilization, unit_s: int, most: int) -> list[Utilization]:
        """Return the totals at each whole unit of time from here to `now`, but no more than are kept."""
        last = int(now // unit_s)
        numbers = range(max(int(self.now // unit_s) + 1, last - most), last + 1)
        return [self._total_at(number * unit_s, level) for number in numbers]

    def _total_at(self, moment: float, level: Utilization) -> Utilization:
        span = moment - self.now
        return Utilization._make([total + rate * span for total, rate in zip(self.total, level, strict=True)])
