"""Finds phases in a program that marks none, from clear changes in what it uses."""

from typing import NamedTuple

from jobtop.report.resources import ResourceSample

STEP_S = 0.4
MIN_PHASE_S = 0.9
"""A change counts once it has held for this long, over at least two steps."""
_BUSY_CORES = 0.15
_DISK_BYTES_PER_S = 2e6
_GROWTH_BYTES_PER_S = 20e6


class LoadClass(NamedTuple):
    kind: str
    cores: float

    @classmethod
    def between(cls, first: ResourceSample, last: ResourceSample) -> "LoadClass":
        elapsed_s = last.ts - first.ts
        cores = (last.cpu_s - first.cpu_s) / elapsed_s
        if (last.disk_bytes or 0) - (first.disk_bytes or 0) >= _DISK_BYTES_PER_S * elapsed_s:
            return cls("disk I/O", cores)
        if last.rss_bytes - first.rss_bytes >= _GROWTH_BYTES_PER_S * elapsed_s:
            return cls("memory growth", cores)
        return cls("compute" if cores >= _BUSY_CORES else "waiting", cores)

    def is_like(self, other: "LoadClass") -> bool:
        fewer, more = sorted((self.cores, other.cores))
        return self.kind == other.kind and (more < 1.7 * fewer or more - fewer < 0.8)


class DetectedPhase(NamedTuple):
    number: int
    first: ResourceSample
    last: ResourceSample
    load: LoadClass | None = None
    """None until some conduct has lasted."""

    @property
    def name(self) -> str:
        return f"{self.load.kind if self.load else 'mixed'} (detected)"


class PhaseDetector:
    def __init__(self, first: ResourceSample) -> None:
        self.current = DetectedPhase(1, first, first)
        """The one under way."""
        self._change: tuple[ResourceSample, LoadClass] | None = None
        """Where the conduct began to differ, and how."""

    def add(self, usage: ResourceSample) -> DetectedPhase | None:
        """Return a stretch that has turned out to be over."""
        before = self.current
        if usage.ts - before.last.ts < STEP_S:
            return None
        self.current = before._replace(last=usage)
        conduct = LoadClass.between(before.last, usage)
        if before.load is not None and conduct.is_like(before.load):
            self._change = None
        elif self._change is None or not conduct.is_like(self._change[1]):
            self._change = (before.last, conduct)
        elif usage.ts - (turn := self._change[0]).ts >= MIN_PHASE_S:
            conduct, self._change = LoadClass.between(turn, usage), None
            if turn.ts - before.first.ts >= MIN_PHASE_S:
                self.current = DetectedPhase(before.number + 1, turn, usage, conduct)
                return before._replace(last=turn)
            self.current = self.current._replace(load=conduct)
        return None
