"""The `phases` view."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jobtop.model.fleet import Baseline, Fleet
from jobtop.model.records import merge_upsert
from jobtop.protocol.events import Phase
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import (
    DETAIL,
    DURATION,
    METRICS,
    NUMBER,
    PERCENT,
    RATE,
    SIZE,
    SOURCE,
    TEXT,
    TIME,
    Column,
    Entry,
    Unit,
    record_column,
)
from jobtop.views.base.comparison import change_column, change_percent, comparison_columns, match_column
from jobtop.views.base.dependencies import per_cluster
from jobtop.views.base.fields import job_field, job_ids, owner_fields
from jobtop.views.base.notes import eviction_notes
from jobtop.views.base.view import EmptyReason, Selection, View


class ComparedPhase(Entry[Phase], frozen=True, gc=False):
    """A phase beside its match in the baseline."""

    baseline: Phase | None
    is_missing: bool = False
    """Only the baseline has it, so `record` holds no more than a name."""


def baseline_phase(entry: Entry[Phase]) -> Phase | None:
    """Return the baseline's phase that a row is compared with, if any."""
    return entry.baseline if isinstance(entry, ComparedPhase) else None


def is_missing(entry: Entry[Phase]) -> bool:
    """Return whether a row is a placeholder for a phase that only the baseline has."""
    return isinstance(entry, ComparedPhase) and entry.is_missing


class PhaseAxis:
    """Places phases on one axis. One without a start follows the previous phase of the same process."""

    def __init__(self, phases: Iterable[Phase]) -> None:
        phases = list(phases)
        self._origin = min([phase.started for phase in phases if phase.started is not None], default=0)
        self._inferred_starts: dict[tuple[str, str | None, str], float] = {}
        ends = [phase.started - self._origin + (phase.duration_s or 0) for phase in phases if phase.started is not None]
        if len(ends) < len(phases):
            ends += self._infer_starts(phases)
        self._length_s = max(ends, default=0)

    def share(self, phase: Phase) -> tuple[float, float]:
        """Return where a phase begins and ends, from 0 to 1."""
        start, length_s = self._start_of(phase), self._length_s or 1
        return start / length_s, (start + (phase.duration_s or 0)) / length_s

    def _start_of(self, phase: Phase) -> float:
        if phase.started is None:
            return self._inferred_starts.get((phase.job, phase.process, phase.id), 0)
        return phase.started - self._origin

    def _infer_starts(self, phases: Iterable[Phase]) -> Iterator[float]:
        """Infer a start for each phase that has none, and yield every phase's end."""
        ends: dict[tuple[str, str | None], float] = {}
        for phase in phases:
            if phase.started is None:
                self._inferred_starts[phase.job, phase.process, phase.id] = ends.get((phase.job, phase.process), 0)
            ends[phase.job, phase.process] = self._start_of(phase) + (phase.duration_s or 0)
            yield ends[phase.job, phase.process]


def _rows(selection: Selection) -> Iterator[Entry[Phase]]:
    baseline = selection.fleet.baseline
    for cluster in selection.clusters:
        for job in selection.jobs_of(cluster):
            phases = list(cluster.jobs.phases.of(job.id))
            pairs = baseline.pair_phases(job, phases) if baseline and phases else None
            if not pairs:
                yield from [Entry(cluster, phase) for phase in phases]
                continue
            for number, (process, phase, earlier) in enumerate(pairs):
                if phase is not None:
                    yield ComparedPhase(cluster, phase, earlier)
                elif earlier is not None:
                    blank = Phase(job=job.id, process=process, id=f"baseline-{number + 1}", name=earlier.name)
                    yield ComparedPhase(cluster, merge_upsert(None, blank), earlier, is_missing=True)


def _order(entry: Entry[Phase]) -> str:
    # Phases without a start keep the order in which they were reported.
    started = entry.record.started
    return f"{natural_key(entry.record.job)}\0{'~' if started is None else format(started, '020.6f')}"


def _duration_change_percent(entry: Entry[Phase]) -> float | None:
    return change_percent(entry.record.duration_s, getattr(baseline_phase(entry), "duration_s", None))


def _notes(fleet: Fleet, rows: Sequence[Entry[Phase]]) -> Iterator[str]:
    if fleet.baseline and not fleet.baseline.has_phases:
        yield "the baseline has no phases to compare with"
    elif fleet.baseline and rows and not any(isinstance(row, ComparedPhase) for row in rows):
        yield "the baseline has no job of the same name to compare with"


def _baseline_problem(baseline: Baseline) -> str | None:
    return None if baseline.has_phases else "holds no phases; give a profile, or a run with some"


def _baseline_match(entry: Entry[Phase]) -> str | None:
    if not isinstance(entry, ComparedPhase):
        return None
    if entry.is_missing:
        return "missing"
    return "new" if entry.baseline is None else "matched"


def _with_comparison(
    field: str, title: str, unit: Unit, priority: int, *, baseline_priority: int = DETAIL
) -> list[Column[Any]]:
    """Return a figure's column, then the baseline's figure and the difference."""

    def before(entry: Entry[Phase]) -> object:
        return getattr(baseline_phase(entry), field, None)

    column, short = record_column(field, title, unit, priority), title.split()[-1].replace("DURATION", "TIME")
    delta_priority = min(DETAIL, priority + 1)
    return [
        column,
        *comparison_columns(column, before, short, baseline_priority=baseline_priority, delta_priority=delta_priority),
    ]


PHASES: View[Entry[Phase]] = View(
    "phases",
    [
        SOURCE,
        record_column("job", "JOB", TEXT, 1),
        record_column("process", "PROCESS", TEXT, 2),
        record_column("id", "ID", TEXT, 4),
        record_column("name", "NAME", TEXT, 1),
        record_column("started", "STARTED", TIME, 4),
        *_with_comparison("duration_s", "DURATION", DURATION, 1, baseline_priority=2),
        change_column("delta_duration_percent", _duration_change_percent),
        *_with_comparison("cpu_percent", "CPU", PERCENT, 2, baseline_priority=6),
        *_with_comparison("rss_bytes", "PEAK RSS", SIZE, 2, baseline_priority=6),
        *_with_comparison("memory_percent", "MEM", PERCENT, 5),
        *_with_comparison("threads", "THREADS", NUMBER, 5),
        *_with_comparison("power_w", "WATTS", NUMBER, 6),
        *_with_comparison("disk_bytes_per_s", "DISK", RATE, 3),
        *_with_comparison("download_bytes_per_s", "DOWN", RATE, 6),
        *_with_comparison("upload_bytes_per_s", "UP", RATE, 6),
        record_column("ref_node", "REF NODE"),
        record_column("ref_cores", "REF CORES", NUMBER),
        record_column("ref_mhz", "REF MHZ", NUMBER),
        *_with_comparison("metrics", "METRICS", METRICS, 7),
        match_column(_baseline_match, priority=5),
    ],
    key=lambda entry: (entry.cluster.name, entry.record.job, entry.record.process, entry.record.id),
    rows=_rows,
    has_lazy_rows=True,
    order=_order,
    depends_on=per_cluster(lambda cluster: cluster.jobs.phases.version),
    scope="processes",
    filter_fields=[job_field("job", job_ids), *owner_fields()],
    summary="The stages of each job's run, and what each used",
    keywords="timeline profile baseline",
    why_empty=lambda selection: EmptyReason(
        "No phases reported.", advice="A program names its own with `jobtop.report.phase`."
    ),
    row_title="Phase",
    noun=("phase", "phases"),
    notes=_notes,
    limit_notes=eviction_notes("phases"),
    baseline_problem=_baseline_problem,
)
