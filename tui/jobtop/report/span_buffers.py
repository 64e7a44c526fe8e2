"""Holds each kind of span until the reporter's next flush.

`begin` and `end` run on the program's threads, perhaps inside a signal handler, so they do little and wait for no I/O.
`begin` returns a token, which `end` needs.
"""

import os
from collections import deque
from collections.abc import Iterator
from itertools import count
from threading import RLock
from time import perf_counter, process_time, time

from jobtop.report.events import (
    AnyAttribution,
    ExchangeFields,
    PhaseFields,
    PlainEvent,
    ProcessFields,
    exchange_event,
    json_safe_name,
    phase_event,
)
from jobtop.report.resources import ResourceSample, phase_figures
from jobtop.sampling.procfs import ProcessReading, read_process

MAX_WAITING = 200_000
"""How many ended exchanges may wait to be sent, and as many phases."""

ErrorType = type[BaseException] | None


class ExchangeBuffer:
    """A process's open exchanges, and the ended ones that have not been sent. Plain tuples keep a span cheap."""

    def __init__(self) -> None:
        self.dropped = 0
        self._numbers = count(1)
        self._open: dict[int, tuple[str, float, float]] = {}
        """By number: the name, and the start on the wall clock and on the performance counter."""
        self._announced: set[int] = set()
        """The numbers of those whose start has been sent."""
        self._ended: deque[tuple[int, str, float, float, ErrorType]] = deque()
        """The number, name, start, elapsed seconds and error of each."""

    def begin(self, name: str) -> int:
        """Start timing an exchange."""
        number = next(self._numbers)
        self._open[number] = (name, time(), perf_counter())
        return number

    def end(self, number: int, error: ErrorType) -> None:
        """End an exchange. When the buffer is full it is dropped, unless its start has been sent."""
        ended = perf_counter()
        name, started, began = self._open.pop(number)
        if len(self._ended) < MAX_WAITING or number in self._announced:
            self._ended.append((number, name, started, ended - began, error))
        else:
            self.dropped += 1

    def open_events(self, attribution: AnyAttribution) -> Iterator[PlainEvent]:
        """Yield the start of each open exchange, once. One that ends before any flush is sent as a single event."""
        pid = os.getpid()
        for number, (name, started, _) in self._open.copy().items():
            if number not in self._announced:
                self._announced.add(number)
                fields: ExchangeFields = {
                    "id": f"{pid}-{number}",
                    "life": "start",
                    "name": json_safe_name(name),
                    "ts": started,
                }
                yield exchange_event(attribution, fields)

    def ended_events(self, attribution: AnyAttribution) -> Iterator[PlainEvent]:
        """Yield and remove the exchanges that have ended."""
        for _ in range(len(self._ended)):
            number, name, started, elapsed_s, error = self._ended.popleft()
            fields: ExchangeFields = {"name": json_safe_name(name), "ts": started + elapsed_s, "elapsed_s": elapsed_s}
            if number in self._announced:
                self._announced.remove(number)
                fields["id"] = f"{os.getpid()}-{number}"
            if error is not None:
                fields["life"] = "error"
                # Not its message, which may hold secrets.
                fields["details"] = error.__name__
            yield exchange_event(attribution, fields)


class WorkItemCounter:
    """The counts and times of a process's work items."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._done = self._failed = 0
        self._total_s, self._min_s, self._max_s = 0.0, float("inf"), 0.0
        self._is_in_use = False

    def begin(self, name: str) -> float:
        """Start timing a work item, which has no name of its own."""
        self._is_in_use = True
        return perf_counter()

    def end(self, began: float, error: ErrorType) -> None:
        """Count a work item. Only one that succeeded adds to the times."""
        elapsed_s = perf_counter() - began
        with self._lock:
            if error is None:
                self._done += 1
                self._total_s += elapsed_s
                self._min_s, self._max_s = min(self._min_s, elapsed_s), max(self._max_s, elapsed_s)
            else:
                self._failed += 1

    def figures(self) -> ProcessFields:
        """Return the totals so far, or nothing for a program that uses no work items."""
        if not self._is_in_use:
            return {}
        with self._lock:
            figures: ProcessFields = {"work_done": self._done, "work_error": self._failed}
            if self._done:
                figures["work_avg_s"] = self._total_s / self._done
                figures["work_min_s"], figures["work_max_s"] = self._min_s, self._max_s
            return figures


class _OpenPhase:
    """A phase that is under way, with its first sample and its peaks so far."""

    __slots__ = ("earlier_peak_bytes", "first", "latest", "name", "started")

    def __init__(self, name: str, reading: ProcessReading | None) -> None:
        self.name = name
        self.first = self.latest = _sample_of(reading)
        self.started = time()
        self.earlier_peak_bytes = _peak_bytes(reading)

    def sample_with_peaks(self, reading: ProcessReading | None) -> ResourceSample:
        sample = _sample_of(reading).with_peaks_of(self.latest)
        # The kernel's own peak misses nothing between samples, but belongs to this phase only if it rose during it.
        peak_bytes = _peak_bytes(reading)
        return sample._replace(rss_bytes=peak_bytes) if peak_bytes > self.earlier_peak_bytes else sample

    def to_event(self, attribution: AnyAttribution, number: int, last: ResourceSample) -> PlainEvent:
        duration_s = last.ts - self.first.ts
        fields: PhaseFields = {
            **phase_figures(self.first, last),
            "id": f"{os.getpid()}-{number}",
            "ts": self.started + duration_s,
            "name": json_safe_name(self.name),
            "started": self.started,
            "duration_s": duration_s,
        }
        return phase_event(attribution, fields)


class PhaseBuffer:
    """A process's open phases, and the ended ones that have not been sent, with what each used."""

    def __init__(self) -> None:
        self.dropped = 0
        self._numbers = count(1)
        self._open: dict[int, _OpenPhase] = {}
        self._announced: set[int] = set()
        """The numbers of the open phases that have been sent."""
        self._ended: deque[tuple[int, _OpenPhase, ResourceSample]] = deque()

    def begin(self, name: str) -> int:
        """Start measuring a phase."""
        number = next(self._numbers)
        self._open[number] = _OpenPhase(name, read_process())
        return number

    def end(self, number: int, error: ErrorType) -> None:
        """End a phase, which has no outcome of its own. When the buffer is full it is dropped."""
        phase = self._open.pop(number)
        if len(self._ended) < MAX_WAITING:
            self._ended.append((number, phase, phase.sample_with_peaks(read_process())))
        else:
            self.dropped += 1

    def open_events(self, attribution: AnyAttribution, *, includes_sent: bool) -> Iterator[PlainEvent]:
        """Sample the open phases, and yield the new ones, or all of them."""
        if still_open := self._open.copy():
            reading = read_process()
            for number, phase in still_open.items():
                phase.latest = phase.sample_with_peaks(reading)
                if includes_sent or number not in self._announced:
                    self._announced.add(number)
                    yield phase.to_event(attribution, number, phase.latest)

    def ended_events(self, attribution: AnyAttribution) -> Iterator[PlainEvent]:
        """Yield and remove the phases that have ended."""
        for _ in range(len(self._ended)):
            number, phase, last = self._ended.popleft()
            self._announced.discard(number)
            yield phase.to_event(attribution, number, last)


def _sample_of(reading: ProcessReading | None) -> ResourceSample:
    if reading is None:
        return ResourceSample(perf_counter(), process_time())
    return ResourceSample(perf_counter(), process_time(), reading.disk_bytes, reading.rss_bytes or 0, reading.threads)


def _peak_bytes(reading: ProcessReading | None) -> int:
    return 0 if reading is None else reading.rss_max_bytes or 0
