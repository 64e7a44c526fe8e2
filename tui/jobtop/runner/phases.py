"""Gives phases their measured profile, whether the program marks them or not."""

from collections.abc import Iterator
from itertools import count

from jobtop.protocol.framing import RawEvent
from jobtop.report.identity import JobIdentity
from jobtop.report.resources import ResourceSample
from jobtop.runner.detection import DetectedPhase, PhaseDetector
from jobtop.runner.samples import SampleSeries


class PhaseProfiler:
    def __init__(self, identity: JobIdentity, first: ResourceSample) -> None:
        self.series = {identity.root_pid: SampleSeries()}
        """Of the root, and of each process that has marked a phase."""
        self.series[identity.root_pid].add(first)
        self._identity = identity
        self._detector: PhaseDetector | None = PhaseDetector(first)
        self._detected_count = 0
        self._open: dict[str | None, tuple[int | None, RawEvent]] = {}
        """By process: the phase that was marked without a duration, and the pid whose timeline measures it."""
        self._numbers = count(1)

    def new_id(self) -> str:
        return f"{self._identity.root_pid}.{next(self._numbers)}"

    def add_sample(self, pid: int, usage: ResourceSample) -> Iterator[RawEvent]:
        self.series.setdefault(pid, SampleSeries()).add(usage)
        if pid == self._identity.root_pid and self._detector and (over := self._detector.add(usage)):
            yield self._detected_event(over, over.last.ts)

    def apply_mark(self, mark: RawEvent, pid: int | None, *, is_without_children: bool) -> Iterator[RawEvent]:
        """Take a valid phase event from the program. `pid` is None where it is about some other process."""
        yield from self._stop_detecting()
        process, duration_s = mark.get("process"), mark.get("duration_s")
        if mark.get("removed"):
            yield mark
            return
        if process in self._open and self._open[process][1]["id"] == mark["id"]:
            mark = self._open.pop(process)[1] | mark
        elif duration_s is None:
            yield from self.end_open(process, mark.get("started") or mark["ts"])
        mark["started"] = mark.get("started") or max(0, mark["ts"] - (duration_s or 0))
        if duration_s is None:
            self._open[process] = (pid, mark)
            yield mark
        else:
            yield self._measure(mark, pid, mark["started"] + duration_s, is_without_children)

    def end_open(self, process: str | None, now: float) -> Iterator[RawEvent]:
        if process in self._open:
            pid, mark = self._open.pop(process)
            yield self._measure_until(pid, mark, now)

    def end_process(self, pid: int, now: float) -> Iterator[RawEvent]:
        yield from self.end_open(self._identity.process_id(pid), now)
        self.series.pop(pid, None)

    def progress_events(self, now: float) -> Iterator[RawEvent]:
        """Restate the phases that are under way."""
        yield from (self._measure_until(pid, mark, now) for pid, mark in self._open.values())
        if self._detector and self._detector.current.load:
            yield self._detected_event(self._detector.current, now)

    def _measure_until(self, pid: int | None, mark: RawEvent, now: float) -> RawEvent:
        return self._measure(mark | {"ts": now, "duration_s": max(0, now - mark["started"])}, pid, now, False)

    def _measure(self, mark: RawEvent, pid: int | None, end: float, is_without_children: bool) -> RawEvent:
        if pid not in self.series:
            return mark
        timeline = self.series[pid]
        figures = timeline.figures_between(mark["started"], end)
        # The Python reporter measures its own process more exactly, but cannot see a pool's workers.
        if is_without_children and timeline.had_children(mark["started"], end):
            return mark | figures | {"rss_bytes": max(figures.get("rss_bytes", 0), mark.get("rss_bytes", 0)) or None}
        return figures | mark

    def _detected_event(self, stretch: DetectedPhase, end: float) -> RawEvent:
        self._detected_count, started = stretch.number, stretch.first.ts
        mark = self._detected_key(stretch.number) | {"name": stretch.name, "started": started}
        return self._measure_until(self._identity.root_pid, mark, end)

    def _detected_key(self, number: int) -> RawEvent:
        job, pid = self._identity.job, self._identity.root_pid
        return {"type": "phase", "job": job, "process": self._identity.process_id(pid), "id": f"detected-{number}"}

    def _stop_detecting(self) -> Iterator[RawEvent]:
        yield from (self._detected_key(number + 1) | {"removed": True} for number in range(self._detected_count))
        self._detector, self._detected_count = None, 0
