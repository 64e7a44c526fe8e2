"""Samples of what processes use, and the figures that events report from them."""

from typing import NamedTuple

from jobtop.report.events import PhaseFigures, ProcessFields
from jobtop.sampling.procfs import ProcessReading


class ResourceSample(NamedTuple):
    """What some processes had used at one moment. CPU and disk are sums so far; 0 memory or threads is unknown."""

    ts: float
    cpu_s: float
    disk_bytes: int | None = None
    rss_bytes: int = 0
    threads: int = 0
    children_cpu_s: float = 0
    children: int = 0

    def with_peaks_of(self, other: "ResourceSample") -> "ResourceSample":
        """Return this sample with the higher of the two's memory, threads and children."""
        return self._replace(
            rss_bytes=max(self.rss_bytes, other.rss_bytes),
            threads=max(self.threads, other.threads),
            children=max(self.children, other.children),
        )


def phase_figures(first: ResourceSample, last: ResourceSample) -> PhaseFigures:
    """Return the figures of a phase between two samples. `last` holds its peaks."""
    figures: PhaseFigures = {}
    if last.rss_bytes:
        figures["rss_bytes"] = last.rss_bytes
    if last.threads:
        figures["threads"] = last.threads
    if (elapsed_s := last.ts - first.ts) > 0:
        figures["cpu_percent"] = round(100 * max(0, last.cpu_s - first.cpu_s) / elapsed_s, 1)
        if first.disk_bytes is not None and last.disk_bytes is not None:
            figures["disk_bytes_per_s"] = round(max(0, last.disk_bytes - first.disk_bytes) / elapsed_s)
    return figures


def process_figures(reading: ProcessReading) -> ProcessFields:
    """Return the fields of a process event that one reading fills."""
    return {
        "threads": reading.threads,
        "page_ins": reading.page_ins,
        "rss_max_bytes": reading.rss_max_bytes,
        "rss_bytes": reading.rss_bytes,
        "swap_bytes": reading.swap_bytes,
        "read_bytes": reading.read_bytes,
        "written_bytes": reading.written_bytes,
    }
