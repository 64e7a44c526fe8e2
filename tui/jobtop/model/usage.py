"""The usage table: each job's CPU and memory over time, summed over its processes.

Like changes, it is worked out from ordinary events, so a viewer finds what its relay does, and only the part from
before a viewer joined is sent. Nothing runs on a timer. A job's present figures are in its processes, and they become a
sample when they are next replaced.
"""

import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from jobtop.bounded_dict import put_bounded
from jobtop.model.clock import TOLERANCE_S
from jobtop.model.tables import RecordTable, values_not_in
from jobtop.protocol.events import MAX_AMOUNT, JobUsage, Process, SourceEvent

MAX_RUNNING = 10_000
"""The most running jobs that are sampled. Further ones have no samples until one of these finishes."""
MAX_FINISHED = 500
MAX_SAMPLES = 240
"""The most samples of one job. Past it, neighbours are merged."""
SHARED_SAMPLES = 200_000
"""The most samples of all running jobs together. Many jobs thus have fewer than `MAX_SAMPLES` each."""
_SETTLE_S = 0.5
"""The time within which changes make one sample, as those of one poll must."""
_SETTLE_S_PER_PROCESS = 0.001
"""What each process adds to that time, since a larger job takes longer to sum."""
_PACKED = struct.Struct("<dff?")
_UNKNOWN = -1.0


class Sample(NamedTuple):
    """A job's use from a moment until the next sample. Where samples were merged: the mean CPU and the most memory."""

    time: float
    cpu_percent: float | None = None
    rss_bytes: float | None = None
    is_partial: bool = False
    """Whether the figures leave out some of the job's processes, or some of the time."""


class Trace(NamedTuple):
    """One job's past samples."""

    since: float
    """When the last of them ended, and the job's present figures began."""
    step_s: float = 0
    """Neighbours that together last no longer than this are merged."""
    packed: bytes = b""

    def __sizeof__(self) -> int:
        return tuple.__sizeof__(self) + len(self.packed)

    @property
    def start(self) -> float:
        """When the job's use was first seen."""
        return _unpack(self.packed, 0).time if self.packed else self.since

    @property
    def samples(self) -> list[Sample]:
        """The samples, oldest first."""
        return [_unpack(self.packed, offset) for offset in range(0, len(self.packed), _PACKED.size)]


class UsageTable(RecordTable):
    """The traces of one cluster's jobs. A job has one from when any of its processes first reports CPU or memory."""

    __slots__ = ("finished", "is_seen", "running")
    COPY_DEPTHS = (("running", 1), ("finished", 1))

    def __init__(self) -> None:
        super().__init__()
        self.running: dict[str, Trace] = {}
        self.finished: dict[str, Trace] = {}
        """The traces that no longer grow, in the order in which their jobs finished."""
        self.is_seen = True
        """Whether the processes are current. While they are not, their figures are no samples."""

    def __len__(self) -> int:
        return len(self.running) + len(self.finished)

    def records(self) -> Iterator[SourceEvent]:
        for job_id, trace in (self.finished | self.running).items():
            yield SourceEvent(
                usage=JobUsage(job=job_id, since=trace.since, step_s=trace.step_s, samples=tuple(trace.samples))
            )

    def records_not_in(self, newer: Self) -> list[Trace]:
        return values_not_in(self.running, newer.running) + values_not_in(self.finished, newer.finished)

    def clear(self) -> None:
        self.running, self.finished = {}, {}
        self.version += 1

    def samples_of(self, job_id: str, processes: Collection[Process]) -> list[Sample]:
        """Return a job's samples. The last is the present one, or for a finished job, an empty one at its end."""
        if (trace := self.running.get(job_id)) is not None:
            return [*trace.samples, self._measure(trace.since, processes)]
        trace = self.finished.get(job_id)
        return [] if trace is None else [*trace.samples, Sample(trace.since)]

    def is_due(self, job_id: str, process_count: int, now: float) -> bool:
        """Return whether a change to a job's processes must be preceded by `take_sample`."""
        trace = self.running.get(job_id)
        return trace is not None and not (
            -TOLERANCE_S < now - trace.since < _SETTLE_S + process_count * _SETTLE_S_PER_PROCESS
        )

    def start(self, job_id: str, now: float) -> None:
        """Begin to sample a job, or go on with one that runs again, if there is room."""
        if job_id not in self.running and len(self.running) < MAX_RUNNING:
            earlier = self.finished.pop(job_id, None)
            self.running[job_id] = self._extended(earlier, Sample(earlier.since), now) if earlier else Trace(now)
            self.version += 1

    def take_sample(self, job_id: str, processes: Iterable[Process], now: float) -> None:
        """Keep what a job's processes have said until now, since that is about to change."""
        if (trace := self.running.get(job_id)) is not None:
            self.running[job_id] = self._extended(trace, self._measure(trace.since, processes), now)
            self.version += 1

    def finish(self, job_id: str, processes: Iterable[Process], now: float) -> None:
        """Take a job's last sample."""
        if job_id in self.running:
            self.take_sample(job_id, processes, now)
            put_bounded(self.finished, job_id, self.running.pop(job_id), MAX_FINISHED)

    def remove(self, job_id: str) -> None:
        """Forget a job."""
        if self.running.pop(job_id, None) or self.finished.pop(job_id, None):
            self.version += 1

    def add_resent(self, usage: JobUsage, *, is_finished: bool) -> None:
        """Adopt a relay's trace, unless this one's goes further back, as after the relay has restarted."""
        samples = sorted(map(Sample._make, usage.samples[-MAX_SAMPLES:]), key=lambda sample: sample.time)
        trace = Trace(usage.since, usage.step_s, b"".join(_pack(each) for each in samples if each.time < usage.since))
        own = self.running.get(usage.job) or self.finished.get(usage.job)
        if own is None or not own.packed or own.start >= trace.start:
            self.remove(usage.job)
            table, limit = (self.finished, MAX_FINISHED) if is_finished else (self.running, MAX_RUNNING)
            put_bounded(table, usage.job, trace, limit)
            self.version += 1

    def shift_times(self, shift_s: float) -> None:
        """Move every time, as the cluster's clock has moved."""
        for table in (self.running, self.finished):
            for job_id, trace in table.items():
                shifted = (sample._replace(time=max(0, sample.time + shift_s)) for sample in trace.samples)
                table[job_id] = Trace(max(0, trace.since + shift_s), trace.step_s, b"".join(map(_pack, shifted)))
                self.version += 1

    def _measure(self, time: float, processes: Iterable[Process]) -> Sample:
        return measure(time, processes) if self.is_seen else Sample(time)

    def _extended(self, trace: Trace, sample: Sample, end: float) -> Trace:
        """Return a trace with one more sample, which lasted until `end`."""
        if end <= sample.time:
            # A clock that was set back has left the samples in the future.
            return trace if sample.time - end < TOLERANCE_S else Trace(end)
        packed, step_s = _appended(trace.packed, sample, end, trace.step_s), trace.step_s
        limit = min(MAX_SAMPLES, SHARED_SAMPLES // max(1, len(self.running)))
        if len(packed) > limit * _PACKED.size:
            samples = Trace(end, step_s, packed).samples
            ends = [*(each.time for each in samples[1:]), end]
            step_s = max(step_s, (end - samples[0].time) / limit)
            while len(packed) > limit * 3 // 4 * _PACKED.size:
                packed, step_s = b"", 2 * step_s or _SETTLE_S
                for each, each_end in zip(samples, ends, strict=True):
                    packed = _appended(packed, each, each_end, step_s)
        return Trace(end, step_s, packed)


def has_figures(process: Process) -> bool:
    """Return whether a process reports its present CPU or memory."""
    is_reported = process.cpu_percent is not None or process.rss_bytes is not None
    return is_reported and process.run_ended is None and not process.stale


def counted_processes(processes: Iterable[Process]) -> list[Process]:
    """Return the unfinished processes whose use adds up to their job's.

    A step's figures already hold those of its processes, so these count only while the steps lack some.
    """
    live = [process for process in processes if process.run_ended is None]
    if not (steps := [process for process in live if process.role == "step"]):
        return live
    members = [process for process in live if process.role != "step" and has_figures(process)]
    return members if members and not all(map(has_figures, steps)) else steps


def measure(time: float, processes: Iterable[Process]) -> Sample:
    """Return the sum over a job's processes. One that has not started, and has no figures, is not missing from it."""
    cpu_percent = rss_bytes = None
    cpu_count = rss_count = count = 0
    for process in counted_processes(processes):
        if has_figures(process):
            count += 1
            if process.cpu_percent is not None:
                cpu_percent, cpu_count = (cpu_percent or 0) + process.cpu_percent, cpu_count + 1
            if process.rss_bytes is not None:
                rss_bytes, rss_count = (rss_bytes or 0) + process.rss_bytes, rss_count + 1
        elif process.stale or process.run_started is not None:
            count += 1
    return Sample(time, cpu_percent, rss_bytes, 0 < cpu_count < count or 0 < rss_count < count)


def merged(samples: Sequence[Sample], end: float) -> Sample:
    """Return one sample for several in a row, of which the last lasted until `end`."""
    cpu_sum = cpu_s = 0.0
    rss_bytes = None
    is_partial = is_unseen = False
    for time, cpu_percent, rss, is_part in reversed(samples):
        if cpu_percent is not None:
            cpu_sum, cpu_s = cpu_sum + cpu_percent * (end - time), cpu_s + (end - time)
        if rss is not None:
            rss_bytes = max(rss, rss_bytes or 0)
        is_partial |= is_part
        is_unseen |= cpu_percent is None and rss is None
        end = time
    is_partial |= is_unseen and (cpu_s > 0 or rss_bytes is not None)
    return Sample(end, cpu_sum / cpu_s if cpu_s > 0 else None, rss_bytes, is_partial)


def _appended(packed: bytes, sample: Sample, end: float, step_s: float) -> bytes:
    """Return packed samples with one more, which joins the last if they are equal or both are short."""
    new = _pack(sample)
    if packed:
        offset = len(packed) - _PACKED.size
        if packed.endswith(new[8:]):
            return packed
        if step_s and end - (last := _unpack(packed, offset)).time <= step_s:
            return packed[:offset] + _pack(merged((last, sample), end))
    return packed + new


def _pack(sample: Sample) -> bytes:
    time, cpu, rss, is_partial = sample
    # Half the bound, so that rounding to 32 bits cannot exceed it.
    most = MAX_AMOUNT // 2
    return _PACKED.pack(
        time, _UNKNOWN if cpu is None else min(cpu, most), _UNKNOWN if rss is None else min(rss, most), is_partial
    )


def _unpack(packed: bytes, offset: int) -> Sample:
    time, cpu, rss, is_partial = _PACKED.unpack_from(packed, offset)
    return Sample(time, None if cpu < 0 else cpu, None if rss < 0 else rss, is_partial)
