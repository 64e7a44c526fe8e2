"""What the reporter keeps of each kind of span until the next flush.

`begin` and `end` run on the program's threads, perhaps inside a signal handler, so they do little and wait for no I/O.
"""

import os
from collections import deque
from collections.abc import Iterator
from itertools import count
from threading import RLock
from time import perf_counter, process_time, time
from typing import Any, NamedTuple

from jobtop.report.events import json_safe_name
from jobtop.report.resources import ResourceSample, phase_figures
from jobtop.sources.local.procfs import ProcessReading, read_process

MAX_WAITING = 200_000
"""Ended exchanges, and as many phases."""

RawEvent = dict[str, Any]
ErrorType = type[BaseException] | None


class ExchangeBuffer:
    def __init__(self) -> None:
        self.dropped = 0
        self._numbers = count(1)
        self._open: dict[int, tuple[str, float, float]] = {}
        self._announced: set[int] = set()
        self._ended: deque[tuple[int, str, float, float, ErrorType]] = deque()

    def begin(self, name: str) -> int:
        number = next(self._numbers)
        self._open[number] = (name, time(), perf_counter())
        return number

    def end(self, number: int, error: ErrorType) -> None:
        ended = perf_counter()
        name, started, began = self._open.pop(number)
        if len(self._ended) < MAX_WAITING or number in self._announced:
            self._ended.append((number, name, started, ended - began, error))
        else:
            self.dropped += 1

    def open_events(self, who: RawEvent) -> Iterator[RawEvent]:
        """Only one that outlasts a flush is sent as a start and an end. The rest take one event each."""
        pid, who = os.getpid(), {"type": "exchange", **who}
        for number, (name, started, _) in self._open.copy().items():
            if number not in self._announced:
                self._announced.add(number)
                yield {**who, "id": f"{pid}-{number}", "life": "start", "name": json_safe_name(name), "ts": started}

    def ended_events(self, who: RawEvent) -> Iterator[RawEvent]:
        pid, who = os.getpid(), {"type": "exchange", **who}
        for _ in range(len(self._ended)):
            number, name, started, elapsed_s, error = self._ended.popleft()
            event = {**who, "name": json_safe_name(name), "ts": started + elapsed_s, "elapsed_s": elapsed_s}
            if number in self._announced:
                self._announced.remove(number)
                event["id"] = f"{pid}-{number}"
            if error is not None:
                # Not its message, which may hold secrets.
                event.update(life="error", details=error.__name__)
            yield event


class WorkItemCounter:
    def __init__(self) -> None:
        self._lock = RLock()
        self._done = self._failed = 0
        self._total_s, self._min_s, self._max_s = 0.0, float("inf"), 0.0
        self._is_in_use = False

    def begin(self, name: str) -> float:
        self._is_in_use = True
        return perf_counter()

    def end(self, began: float, error: ErrorType) -> None:
        elapsed_s = perf_counter() - began
        with self._lock:
            if error is None:
                self._done += 1
                self._total_s += elapsed_s
                self._min_s, self._max_s = min(self._min_s, elapsed_s), max(self._max_s, elapsed_s)
            else:
                self._failed += 1

    def figures(self) -> RawEvent:
        with self._lock:
            counts = {"work_done": self._done, "work_error": self._failed} if self._is_in_use else {}
            if not self._done:
                return counts
            mean_s = self._total_s / self._done
            return {**counts, "work_avg_s": mean_s, "work_min_s": self._min_s, "work_max_s": self._max_s}


class _OpenPhase(NamedTuple):
    name: str
    started: float
    samples: list[ResourceSample]
    """The first, and the latest with the peaks so far."""
    earlier_peak_bytes: int


class PhaseBuffer:
    def __init__(self) -> None:
        self.dropped = 0
        self._numbers = count(1)
        self._open: dict[int, _OpenPhase] = {}
        self._announced: set[int] = set()
        self._ended: deque[tuple[int, _OpenPhase, ResourceSample]] = deque()

    def begin(self, name: str) -> int:
        number, reading = next(self._numbers), read_process()
        first = _sample_of(reading)
        self._open[number] = _OpenPhase(name, time(), [first, first], (reading and reading.rss_max_bytes) or 0)
        return number

    def end(self, number: int, error: ErrorType) -> None:
        phase = self._open.pop(number)
        if len(self._ended) < MAX_WAITING:
            self._ended.append((number, phase, _latest_sample(phase, read_process())))
        else:
            self.dropped += 1

    def open_events(self, who: RawEvent, *, restates: bool) -> Iterator[RawEvent]:
        if still_open := self._open.copy():
            reading = read_process()
            for number, phase in still_open.items():
                phase.samples[1] = _latest_sample(phase, reading)
                if restates or number not in self._announced:
                    self._announced.add(number)
                    yield _phase_event(who, number, phase, phase.samples[1])

    def ended_events(self, who: RawEvent) -> Iterator[RawEvent]:
        for _ in range(len(self._ended)):
            number, phase, last = self._ended.popleft()
            self._announced.discard(number)
            yield _phase_event(who, number, phase, last)


def _sample_of(reading: ProcessReading | None) -> ResourceSample:
    if reading is None:
        return ResourceSample(perf_counter(), process_time())
    return ResourceSample(perf_counter(), process_time(), reading.disk_bytes, reading.rss_bytes or 0, reading.threads)


def _latest_sample(phase: _OpenPhase, reading: ProcessReading | None) -> ResourceSample:
    usage = _sample_of(reading).with_peaks_of(phase.samples[1])
    # The kernel's own peak misses nothing between samples, but speaks of this phase only if it rose during it.
    peak_bytes = (reading and reading.rss_max_bytes) or 0
    return usage._replace(rss_bytes=peak_bytes) if peak_bytes > phase.earlier_peak_bytes else usage


def _phase_event(who: RawEvent, number: int, phase: _OpenPhase, last: ResourceSample) -> RawEvent:
    duration_s = last.ts - phase.samples[0].ts
    return {
        **who,
        **phase_figures(phase.samples[0], last),
        "type": "phase",
        "id": f"{os.getpid()}-{number}",
        "ts": phase.started + duration_s,
        "name": json_safe_name(phase.name),
        "started": phase.started,
        "duration_s": duration_s,
        "without_children": True,
    }
