"""Finds phases in a program that marks none, from clear changes in what it uses."""

from typing import NamedTuple

from jobtop.report.usage import Usage

STEP_S = 0.4
LASTING_S = 0.9
"""A change counts once it has held for this long, over at least two steps."""
_BUSY_CORES = 0.15
_DISK_BYTES_PER_S = 2e6
_GROWTH_BYTES_PER_S = 20e6


class Conduct(NamedTuple):
    kind: str
    cores: float

    @classmethod
    def between(cls, first: Usage, last: Usage) -> "Conduct":
        elapsed_s = last.taken - first.taken
        cores = (last.cpu_s - first.cpu_s) / elapsed_s
        if (last.disk_bytes or 0) - (first.disk_bytes or 0) >= _DISK_BYTES_PER_S * elapsed_s:
            return cls("disk I/O", cores)
        if last.rss_bytes - first.rss_bytes >= _GROWTH_BYTES_PER_S * elapsed_s:
            return cls("memory growth", cores)
        return cls("compute" if cores >= _BUSY_CORES else "waiting", cores)

    def is_like(self, other: "Conduct") -> bool:
        fewer, more = sorted((self.cores, other.cores))
        return self.kind == other.kind and (more < 1.7 * fewer or more - fewer < 0.8)


class Stretch(NamedTuple):
    number: int
    first: Usage
    last: Usage
    conduct: Conduct | None = None
    """None until some conduct has lasted."""

    @property
    def name(self) -> str:
        return f"{self.conduct.kind if self.conduct else 'mixed'} (detected)"


class Detector:
    def __init__(self, first: Usage) -> None:
        self.stretch = Stretch(1, first, first)
        """The one under way."""
        self._change: tuple[Usage, Conduct] | None = None
        """Where the conduct began to differ, and how."""

    def add(self, usage: Usage) -> Stretch | None:
        """Return a stretch that has turned out to be over."""
        before = self.stretch
        if usage.taken - before.last.taken < STEP_S:
            return None
        self.stretch = before._replace(last=usage)
        conduct = Conduct.between(before.last, usage)
        if before.conduct is not None and conduct.is_like(before.conduct):
            self._change = None
        elif self._change is None or not conduct.is_like(self._change[1]):
            self._change = (before.last, conduct)
        elif usage.taken - (turn := self._change[0]).taken >= LASTING_S:
            conduct, self._change = Conduct.between(turn, usage), None
            if turn.taken - before.first.taken >= LASTING_S:
                self.stretch = Stretch(before.number + 1, turn, usage, conduct)
                return before._replace(last=turn)
            self.stretch = self.stretch._replace(conduct=conduct)
        return None
