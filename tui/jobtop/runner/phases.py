"""Gives phases their measured figures, whether the program marks them or not.

A mark is a phase event that the program wrote. Until the first one, phases are detected from the samples.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from jobtop.report.events import PlainEvent
from jobtop.report.identity import JobIdentity
from jobtop.report.resources import ResourceSample
from jobtop.runner.detection import DetectedPhase, PhaseDetector
from jobtop.runner.samples import SampleSeries


class _PhaseStart(NamedTuple):
    """A phase whose figures have yet to be measured."""

    event: PlainEvent
    started: float
    pid: int | None
    """The process whose samples measure it."""


class PhaseProfiler:
    """Joins marked or detected phases with the samples that were taken during them."""

    def __init__(self, identity: JobIdentity, first: ResourceSample) -> None:
        self.series = {identity.root_pid: SampleSeries()}
        """By pid: the samples of the root, and of each process that has marked a phase."""
        self.series[identity.root_pid].add(first)
        self._identity = identity
        self._detector: PhaseDetector | None = PhaseDetector(first)
        self._detected_count = 0
        self._open: dict[str | None, _PhaseStart] = {}
        """By process id: the phase that was marked without a duration."""
        self._numbers = count(1)

    def new_id(self) -> str:
        """Return an id for a mark that has none."""
        return f"{self._identity.root_pid}.{next(self._numbers)}"

    def add_sample(self, pid: int, sample: ResourceSample) -> Iterator[PlainEvent]:
        """Store a sample, and yield the detected phase that it ends, if any."""
        self.series.setdefault(pid, SampleSeries()).add(sample)
        if pid == self._identity.root_pid and self._detector and (ended := self._detector.add(sample)):
            yield self._detected_event(ended, ended.last.ts)

    def apply_mark(self, mark: PlainEvent, pid: int | None, *, is_without_children: bool) -> Iterator[PlainEvent]:
        """Yield the events for a valid mark. `pid` is None if it is about a process outside this command."""
        yield from self._stop_detecting()
        if mark.get("removed"):
            yield mark
            return
        process, duration_s, ts = mark.get("process"), mark.get("duration_s"), mark["ts"]
        if process in self._open and self._open[process].event["id"] == mark["id"]:
            mark = {**self._open.pop(process).event, **mark}
        elif duration_s is None:
            yield from self.end_open(process, mark.get("started") or ts)
        started = mark.get("started") or max(0, ts - (duration_s or 0))
        phase = _PhaseStart({**mark, "started": started}, started, pid)
        if duration_s is None:
            self._open[process] = phase
            yield phase.event
        else:
            yield self._measure(phase, started + duration_s, is_without_children=is_without_children)

    def end_open(self, process: str | None, now: float) -> Iterator[PlainEvent]:
        """End the phase that a process marked without a duration, if there is one."""
        if process in self._open:
            yield self._measure_until(self._open.pop(process), now)

    def end_process(self, pid: int, now: float) -> Iterator[PlainEvent]:
        """End the open phase of a process that has ended, and drop its samples."""
        yield from self.end_open(self._identity.process_id(pid), now)
        self.series.pop(pid, None)

    def progress_events(self, now: float) -> Iterator[PlainEvent]:
        """Yield each open phase, with its figures so far."""
        for phase in self._open.values():
            yield self._measure_until(phase, now)
        if self._detector and self._detector.current.load:
            yield self._detected_event(self._detector.current, now)

    def _measure_until(self, phase: _PhaseStart, now: float) -> PlainEvent:
        event = {**phase.event, "ts": now, "duration_s": max(0, now - phase.started)}
        return self._measure(phase._replace(event=event), now, is_without_children=False)

    def _measure(self, phase: _PhaseStart, ended: float, *, is_without_children: bool) -> PlainEvent:
        """Return the phase's event with measured figures. Those that the program gave are usually kept."""
        event = phase.event
        if phase.pid not in self.series:
            return event
        series = self.series[phase.pid]
        figures = series.figures_between(phase.started, ended)
        # The Python reporter measures its own process more exactly, but cannot see a pool's workers.
        if is_without_children and series.had_children(phase.started, ended):
            peak_bytes = max(figures.get("rss_bytes", 0), event.get("rss_bytes") or 0)
            return {**event, **figures, "rss_bytes": peak_bytes or None}
        return {**figures, **event}

    def _detected_event(self, detected: DetectedPhase, until: float) -> PlainEvent:
        self._detected_count = detected.number
        pid, started = self._identity.root_pid, detected.first.ts
        event = {**self._detected_key(detected.number), "name": detected.name, "started": started, "detected": True}
        return self._measure_until(_PhaseStart(event, started, pid), until)

    def _stop_detecting(self) -> Iterator[PlainEvent]:
        """Remove the phases that were detected so far, since the program's own marks replace them."""
        for number in range(1, self._detected_count + 1):
            yield {**self._detected_key(number), "removed": True}
        self._detector, self._detected_count = None, 0

    def _detected_key(self, number: int) -> PlainEvent:
        process = self._identity.process_id(self._identity.root_pid)
        return {"type": "phase", "job": self._identity.job, "process": process, "id": f"detected-{number}"}
