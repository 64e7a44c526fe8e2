"""The `phases` view."""

from collections.abc import Iterable, Iterator

from jobtop.model.events import Phase
from jobtop.views.columns import (
    DURATION,
    METRICS,
    NUMBER,
    PERCENT,
    RATE,
    SIZE,
    SOURCE,
    TEXT,
    TIME,
    Entry,
    record_column,
)
from jobtop.views.jobs import jobs_in
from jobtop.views.text import natural
from jobtop.views.view import Focus, View


class Timeline:
    """Places phases on one axis. One without a start follows the previous phase of the same process."""

    def __init__(self, phases: Iterable[Phase]) -> None:
        phases = list(phases)
        origin = min((phase.started for phase in phases if phase.started is not None), default=0)
        self._starts: dict[tuple[str, str | None, str], float] = {}
        self._length_s = 0.0
        ends: dict[tuple[str, str | None], float] = {}
        for phase in phases:
            start = ends.get((phase.job, phase.process), 0) if phase.started is None else phase.started - origin
            self._starts[phase.job, phase.process, phase.id] = start
            ends[phase.job, phase.process] = start + (phase.duration_s or 0)
            self._length_s = max(self._length_s, ends[phase.job, phase.process])

    def share(self, phase: Phase) -> tuple[float, float]:
        """Return where a phase begins and ends, from 0 to 1."""
        start = self._starts.get((phase.job, phase.process, phase.id), 0)
        length_s = self._length_s or 1
        return start / length_s, (start + (phase.duration_s or 0)) / length_s


def _rows(focus: Focus) -> Iterator[Entry[Phase]]:
    for cluster in focus.clusters:
        for job in jobs_in(focus, cluster):
            yield from [Entry(cluster, phase) for phase in cluster.jobs.phases.of(job.id)]


def _order(entry: Entry[Phase]) -> str:
    # Phases without a start keep the order in which they were reported.
    started = entry.record.started
    return f"{natural(entry.record.job)}\0{'~' if started is None else format(started, '020.6f')}"


PHASES: View[Entry[Phase]] = View(
    "phases",
    [
        SOURCE,
        record_column("job", "JOB", TEXT, 1),
        record_column("process", "PROCESS", TEXT, 2),
        record_column("id", "ID", TEXT, 4),
        record_column("name", "NAME", TEXT, 1),
        record_column("started", "STARTED", TIME, 4),
        record_column("duration_s", "DURATION", DURATION, 1),
        record_column("cpu_percent", "CPU", PERCENT, 2),
        record_column("rss_bytes", "PEAK RSS", SIZE, 2),
        record_column("memory_percent", "MEM", PERCENT, 5),
        record_column("threads", "THREADS", NUMBER, 5),
        record_column("power_w", "WATTS", NUMBER, 6),
        record_column("disk_bytes_per_s", "DISK", RATE, 3),
        record_column("download_bytes_per_s", "DOWN", RATE, 6),
        record_column("upload_bytes_per_s", "UP", RATE, 6),
        record_column("ref_node", "REF NODE"),
        record_column("ref_cores", "REF CORES", NUMBER),
        record_column("ref_mhz", "REF MHZ", NUMBER),
        record_column("metrics", "METRICS", METRICS, 7),
    ],
    scope="processes",
    key=lambda entry: (entry.cluster.name, entry.record.job, entry.record.process, entry.record.id),
    rows=_rows,
    order=_order,
    version=lambda cluster: cluster.jobs.phases.version,
)
