"""What a process and its descendants have used over time."""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from jobtop.report.events import PhaseFigures
from jobtop.report.resources import ResourceSample, phase_figures

MAX_SAMPLES = 1024
_SHORTEST_S = 0.2
"""The least time that is measured over, since CPU time is counted in hundredths of a second."""
_TIME_OF = attrgetter("ts")


class SampleSeries:
    """A bounded series of samples, in order of time. Old ones are merged, and keep their peaks."""

    def __init__(self) -> None:
        self.samples: list[ResourceSample] = []

    def add(self, sample: ResourceSample) -> None:
        """Append a sample. Its CPU and disk totals are raised if they went down."""
        if self.samples:
            # A child that is waited for in the middle of a sample is missing from that one.
            last = self.samples[-1]
            disk_bytes = sample.disk_bytes and max(sample.disk_bytes, last.disk_bytes or 0)
            sample = sample._replace(cpu_s=max(sample.cpu_s, last.cpu_s), disk_bytes=disk_bytes)
        self.samples.append(sample)
        if len(self.samples) > MAX_SAMPLES:
            self._downsample()

    def _between(self, start: float, end: float) -> list[ResourceSample]:
        first = bisect_left(self.samples, start, key=_TIME_OF)
        return self.samples[first : bisect_right(self.samples, end, key=_TIME_OF)]

    def figures_between(self, start: float, end: float) -> PhaseFigures:
        """Return a phase's figures, without those for which it holds too few samples."""
        samples = self._between(start, end)
        # The one taken at its end may already hold the next phase's memory.
        inside = [sample for sample in samples if sample.ts < end]
        if not inside:
            return {}
        peak_bytes = max(sample.rss_bytes for sample in inside)
        peak_threads = max(sample.threads for sample in inside)
        is_covered = samples[-1].ts - samples[0].ts >= max(_SHORTEST_S, (end - start) / 2)
        last = samples[-1] if is_covered else samples[0]
        return phase_figures(samples[0], last._replace(rss_bytes=peak_bytes, threads=peak_threads))

    def had_children(self, start: float, end: float) -> bool:
        """Whether any child process ran between the two times."""
        samples = self._between(start, end)
        return any(sample.children or sample.children_cpu_s != samples[0].children_cpu_s for sample in samples)

    def _downsample(self) -> None:
        """Merge the samples that lie closest together, so that a long run stays evenly covered."""
        least_gap_s = 2 * (self.samples[-1].ts - self.samples[0].ts) / MAX_SAMPLES
        kept = self.samples[:1]
        for sample in self.samples[1 : -MAX_SAMPLES // 4]:
            if sample.ts - kept[-1].ts >= least_gap_s:
                kept.append(sample)
            else:
                kept[-1] = kept[-1].with_peaks_of(sample)
        self.samples = kept + self.samples[-MAX_SAMPLES // 4 :]
