"""Turns the model and its views into Prometheus's gauges. No label holds a job's id, and each has a bound."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from jobtop.alerts.burst_limit import BurstLimit
from jobtop.live.listing import LiveListing
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import JOB_STATES, NODE_STATES, SCOPES
from jobtop.query.terms import Query
from jobtop.text.sanitize import sanitize
from jobtop.timing.steps import Steps
from jobtop.views.activity import window_rows
from jobtop.views.base.columns import TEXT, attribute_column
from jobtop.views.base.dependencies import JOB_TABLES
from jobtop.views.base.view import Selection, View
from jobtop.views.capacity import pools
from jobtop.views.capacity.pools import CapacityRow
from jobtop.views.findings.finding import Finding, Kind
from jobtop.views.job_counting import count_of, countable_jobs
from jobtop.views.usage import tally
from jobtop.views.usage.tally import UsageRow

R = TypeVar("R", UsageRow, CapacityRow)
MAX_SERIES = 50
"""The most users, queues or rows of capacity that one source lists. The smaller ones are added up as `OTHER`."""
OTHER = "(other)"
MAX_LABEL_CHARS = 100
_Samples = Iterable[tuple[Sequence[str | None], float | None]]
_USAGE_FIGURES = {
    "jobs_running": ("running", "Running jobs"),
    "jobs_pending": ("pending", "Pending jobs"),
    "cpus": ("cpus", "CPUs that jobs hold"),
    "gpus": ("gpus", "GPUs that jobs hold"),
    "cpus_pending": ("cpus_pending", "CPUs that jobs wait for"),
    "gpus_pending": ("gpus_pending", "GPUs that jobs wait for"),
}
_CAPACITY_FIGURES = {
    "nodes": "Nodes, in any state",
    "cpus": "CPUs, in any state",
    "cpus_free": "CPUs that could be given out",
    "gpus": "GPUs, in any state",
    "gpus_free": "GPUs that could be given out",
    "gpus_free_max": "The most GPUs that could be given out on one node",
    "memory_free_bytes": "Memory that could be given out",
    "pending": "Pending jobs that could use these nodes",
}


def label_value(text: str | None) -> str:
    """Return outside text as a label's value: short, and without control codes."""
    return sanitize(text or "")[:MAX_LABEL_CHARS]


def _gauge(name: str, meaning: str, labels: Sequence[str], samples: _Samples) -> Metric:
    """Return a gauge without the samples that are unknown. Labels that are the same once cut are added up."""
    values: defaultdict[tuple[str, ...], float] = defaultdict(float)
    for label_values, value in samples:
        if value is not None:
            values[tuple(map(label_value, label_values))] += value
    gauge = GaugeMetricFamily(f"jobtop_{name}", f"{meaning}.", labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, value)
    return gauge


def source_metrics(fleet: Fleet) -> Iterator[Metric]:
    """Yield each source's health, and the age of its data."""
    unread = [stream.name for stream in fleet.streams if not stream.clusters]
    up: list[tuple[Sequence[str], float]] = [((name, scope), 0) for name in unread for scope in SCOPES]
    ages = []
    for name, cluster in fleet.clusters.items():
        for scope, link in cluster.links.items():
            up.append(((name, scope), link.state == "up"))
            current_at = cluster.polled_at.get(scope, cluster.clock.now if link.state == "up" else link.since)
            ages.append(
                ((name, scope), round(max(0, cluster.clock.now - current_at), 3) if cluster.has_data(scope) else None)
            )
    yield _gauge("source_up", "Whether a scope of a source can be read", ["source", "scope"], up)
    yield _gauge("source_age_seconds", "How long ago its data was last current", ["source", "scope"], ages)
    clusters = fleet.clusters.values()
    yield _gauge(
        "source_simulated",
        "Whether a source's data is made up",
        ["source"],
        (([each.name], each.is_simulated) for each in clusters),
    )
    yield _gauge(
        "source_lists_all_jobs",
        "Whether a source lists the jobs of all users and queues",
        ["source"],
        (([each.name], not (each.only_user or each.only_queue)) for each in clusters),
    )


def node_metrics(fleet: Fleet) -> Iterator[Metric]:
    """Yield the counts of nodes, and their activity."""
    clusters = [cluster for cluster in fleet.clusters.values() if cluster.has_data("nodes")]
    counts = (([each.name, state], each.nodes.counts[state]) for each in clusters for state in NODE_STATES)
    yield _gauge("nodes", "Nodes in each state", ["source", "state"], counts)
    shares = []
    for cluster in clusters:
        rows = window_rows(Selection(fleet, Query(), [cluster], None))
        windows = {"now": cluster.utilization} | {row.window: row.usage for row in rows if row.is_covered}
        for window, usage in windows.items():
            percents = {"nodes": usage.active_percent, "cpus": usage.cpu_percent, "gpus": usage.gpu_percent}
            shares += [([cluster.name, what, window], percent and percent / 100) for what, percent in percents.items()]
    meaning = "The share of the usable nodes, CPUs or GPUs that is in use, over a window that has been seen"
    yield _gauge("activity_ratio", meaning, ["source", "resource", "window"], shares)


class _JobCount(NamedTuple):
    source: str
    state: str
    jobs: int


def _count_jobs(selection: Selection) -> Steps[list[_JobCount]]:
    rows = []
    for cluster in [cluster for cluster in selection.clusters if cluster.has_data("jobs")]:
        counts: Counter[str | None] = Counter()
        for jobs in countable_jobs(selection, cluster, selection.query):
            counts.update(map(attrgetter("state"), jobs))
            counts["pending"] += sum(count_of(job) - 1 for job in jobs if job.unlisted_tasks)
            yield
        counts["running"] += counts[None]
        rows += [_JobCount(cluster.name, state, counts[state]) for state in JOB_STATES]
    return rows


JOB_COUNTS: View[_JobCount] = View(
    "job_counts",
    [attribute_column("source", "SOURCE", TEXT)],
    key=attrgetter("source", "state"),
    rows_in_steps=_count_jobs,
    depends_on=lambda fleet: (JOB_TABLES(fleet), *(each.has_data("jobs") for each in fleet.clusters.values())),
    scope="jobs",
)


def job_metrics(live: LiveListing[_JobCount]) -> Steps[list[Metric]]:
    """Return the counts of jobs."""
    yield
    samples = (([row.source, row.state], row.jobs) for row in live.rows)
    return [_gauge("jobs", "Known jobs in each state, with each task of an array as one", ["source", "state"], samples)]


def user_metrics(live: LiveListing[UsageRow]) -> Steps[list[Metric]]:
    """Return what each user's jobs hold and wait for."""
    return _usage_metrics("usage", "user", live.rows)


def queue_metrics(live: LiveListing[UsageRow]) -> Steps[list[Metric]]:
    """Return what each queue's jobs hold and wait for."""
    return _usage_metrics("queue", "queue", live.rows)


def _usage_metrics(prefix: str, label: str, rows: Sequence[UsageRow]) -> Steps[list[Metric]]:
    active = [row for row in rows if row.running or row.pending]
    active.sort(key=lambda row: (row.gpus or 0, row.cpus or 0, row.running, row.pending), reverse=True)
    kept = _bounded(active, lambda source, rest: tally.total_of(rest)._replace(source=source, group=OTHER))
    metrics = []
    for name, (field, meaning) in _USAGE_FIGURES.items():
        yield
        samples = (([row.source, row.group], getattr(row, field)) for row in kept)
        metrics.append(_gauge(f"{prefix}_{name}", f"{meaning}, by {label}", ["source", label], samples))
    return metrics


def capacity_metrics(live: LiveListing[CapacityRow]) -> Steps[list[Metric]]:
    """Return what is free. Queues may share nodes, so each source also has totals in which those count once."""
    rows = sorted(live.rows, key=lambda row: (row.gpus or 0, row.cpus or 0, row.nodes), reverse=True)
    kept = _bounded(rows, lambda source, rest: pools.total_of(rest)._replace(source=source, queue=OTHER))
    totals = {source: pools.total_of(own) for source, own in _by_source(rows).items()}
    metrics = []
    for field, meaning in _CAPACITY_FIGURES.items():
        yield
        samples = (([row.source, row.queue, row.gpu_type], getattr(row, field)) for row in kept)
        metrics.append(_gauge(f"capacity_{field}", meaning, ["source", "queue", "gpu_type"], samples))
        if field not in ("nodes", "pending"):
            whole = (([source], getattr(total, field)) for source, total in totals.items())
            metrics.append(_gauge(field, f"{meaning}, in all queues", ["source"], whole))
    return metrics


def finding_metrics(live: LiveListing[Finding]) -> Steps[list[Metric]]:
    """Return the counts of the findings that are not past."""
    counts = Counter((finding.source, finding.kind) for finding in live.rows if not finding.is_past)
    yield
    samples = (([name, kind], counts[name, kind]) for name in live.fleet.clusters for kind in get_args(Kind))
    return [_gauge("findings", "Current findings of each kind", ["source", "kind"], samples)]


def alert_metrics(limits: Mapping[str, BurstLimit]) -> Iterator[Metric]:
    """Yield how often each of the config's alerts has fired, and how often it was held back."""
    counter = CounterMetricFamily("jobtop_alerts", "Rows for which an alert was due.", labels=["alert", "outcome"])
    for name, limit in limits.items():
        counter.add_metric([name, "fired"], limit.fired_total)
        counter.add_metric([name, "held_back"], limit.held_back_total)
    yield counter


def _by_source(rows: Iterable[R]) -> dict[str, list[R]]:
    by_source: dict[str, list[R]] = {}
    for row in rows:
        by_source.setdefault(row.source, []).append(row)
    return by_source


def _bounded(rows: Iterable[R], add_up: Callable[[str, list[R]], R]) -> list[R]:
    """Return each source's first `MAX_SERIES` rows, and one for all its others."""
    kept: list[R] = []
    for source, own in _by_source(rows).items():
        kept += own[:MAX_SERIES]
        if rest := own[MAX_SERIES:]:
            kept.append(add_up(source, rest))
    return kept
