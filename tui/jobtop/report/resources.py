"""What processes have used, and a phase's figures from that."""

from typing import Any, NamedTuple


class ResourceSample(NamedTuple):
    """Of one or more processes at a moment. CPU and disk are sums so far; 0 memory or threads means unknown."""

    ts: float
    cpu_s: float
    disk_bytes: int | None = None
    rss_bytes: int = 0
    threads: int = 0
    children_cpu_s: float = 0
    children: int = 0

    def with_peaks_of(self, other: "ResourceSample") -> "ResourceSample":
        return self._replace(
            rss_bytes=max(self.rss_bytes, other.rss_bytes),
            threads=max(self.threads, other.threads),
            children=max(self.children, other.children),
        )


def phase_figures(first: ResourceSample, last: ResourceSample) -> dict[str, Any]:
    """Return a phase's figures. `last` holds its peaks."""
    figures: dict[str, Any] = {"rss_bytes": last.rss_bytes, "threads": last.threads}
    figures = {field: peak for field, peak in figures.items() if peak}
    if (elapsed_s := last.ts - first.ts) > 0:
        figures["cpu_percent"] = round(100 * max(0, last.cpu_s - first.cpu_s) / elapsed_s, 1)
        if first.disk_bytes is not None and last.disk_bytes is not None:
            figures["disk_bytes_per_s"] = round(max(0, last.disk_bytes - first.disk_bytes) / elapsed_s)
    return figures
