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
    """What a program is mainly doing, such as compute or disk I/O, and on how many cores."""

    kind: str
    cores: float

    @classmethod
    def between(cls, first: ResourceSample, last: ResourceSample) -> "LoadClass":
        """Classify the load between two samples."""
        elapsed_s = last.ts - first.ts
        cores = (last.cpu_s - first.cpu_s) / elapsed_s
        if (last.disk_bytes or 0) - (first.disk_bytes or 0) >= _DISK_BYTES_PER_S * elapsed_s:
            return cls("disk I/O", cores)
        if last.rss_bytes - first.rss_bytes >= _GROWTH_BYTES_PER_S * elapsed_s:
            return cls("memory growth", cores)
        return cls("compute" if cores >= _BUSY_CORES else "waiting", cores)

    def is_like(self, other: "LoadClass") -> bool:
        """Whether the two are of one kind, on about as many cores."""
        fewer, more = sorted((self.cores, other.cores))
        return self.kind == other.kind and (more < 1.7 * fewer or more - fewer < 0.8)


class DetectedPhase(NamedTuple):
    """A run of samples with one class of load."""

    number: int
    first: ResourceSample
    last: ResourceSample
    load: LoadClass | None = None
    """None until one class of load has lasted."""

    @property
    def name(self) -> str:
        """The name that users see."""
        return f"{self.load.kind if self.load else 'mixed'} (detected)"


class PhaseDetector:
    """Splits a series of samples into phases, wherever the class of load changes and stays changed."""

    def __init__(self, first: ResourceSample) -> None:
        self.current = DetectedPhase(number=1, first=first, last=first)
        """The phase that is under way."""
        self._change: tuple[ResourceSample, LoadClass] | None = None
        """Where the load began to differ, and how."""

    def add(self, sample: ResourceSample) -> DetectedPhase | None:
        """Add a sample. Return the phase that it shows to have ended, if any."""
        before = self.current
        if sample.ts - before.last.ts < STEP_S:
            return None
        self.current = before._replace(last=sample)
        load = LoadClass.between(before.last, sample)
        if before.load is not None and load.is_like(before.load):
            self._change = None
        elif self._change is None or not load.is_like(self._change[1]):
            self._change = (before.last, load)
        elif sample.ts - self._change[0].ts >= MIN_PHASE_S:
            change_start, self._change = self._change[0], None
            load = LoadClass.between(change_start, sample)
            if change_start.ts - before.first.ts >= MIN_PHASE_S:
                self.current = DetectedPhase(number=before.number + 1, first=change_start, last=sample, load=load)
                return before._replace(last=change_start)
            self.current = self.current._replace(load=load)
        return None
