"""The `usage` view, by any column or label of the jobs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice, repeat
from operator import attrgetter
from typing import Any

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Job
from jobtop.protocol.requests import LoadJobs, name_of
from jobtop.query.terms import Term, label_name, quote
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.sorting import natural_key
from jobtop.text.units import format_time
from jobtop.timing.steps import Steps
from jobtop.views.base.columns import NUMBER, TEXT, Column, Entry, attribute_column
from jobtop.views.base.dependencies import JOB_TABLES, per_cluster
from jobtop.views.base.filters import member_query
from jobtop.views.base.grouping import group_terms
from jobtop.views.base.labels import label_reader
from jobtop.views.base.notes import describe_listed_jobs, partial_listing_notes
from jobtop.views.base.view import EmptyReason, Grouping, Selection, View
from jobtop.views.job_counting import countable_jobs
from jobtop.views.jobs import JOBS
from jobtop.views.usage.tally import Tallies, Tally, UsageRow, add_hours, add_present, total_of

_HOURS_STEP_S = 10
"""How often the hours of running jobs are brought up to date."""
_PLAIN_FIELDS = ("user", "account", "queue", "name", "state", "kind", "id")
"""The columns that are read straight from a job's record, which is several times as quick."""
_LISTED_JOBS = per_cluster(lambda cluster: (cluster.only_user, cluster.only_queue))
_FIGURES: list[Column[UsageRow]] = [
    attribute_column("running", "RUNNING", NUMBER, 1),
    attribute_column("pending", "PENDING", NUMBER, 1),
    attribute_column("failed", "FAILED", NUMBER, 3),
    attribute_column("cpus", "CPUS", NUMBER, 2),
    attribute_column("gpus", "GPUS", NUMBER, 2),
    attribute_column("cpus_pending", "CPUS PENDING", NUMBER, 5),
    attribute_column("gpus_pending", "GPUS PENDING", NUMBER, 4),
    replace(attribute_column("cpu_hours", "CPU HOURS", NUMBER, 2), grows_with_time=True, needs_since=True),
    replace(attribute_column("gpu_hours", "GPU HOURS", NUMBER, 2), grows_with_time=True, needs_since=True),
]
_FIGURE_IDS = frozenset(column.id for column in _FIGURES)
_USER, _QUEUE = JOBS.column("user"), JOBS.column("queue")
_SAMPLED_JOBS = 100


def default_grouping(clusters: Iterable[Cluster]) -> Column[Entry[Job]]:
    """Return the column to group by: the user, unless the jobs have queues and no users, as on Kubernetes."""
    samples = [job for each in clusters for job in islice(each.jobs.by_id.values(), _SAMPLED_JOBS)]
    return _QUEUE if any(job.queue for job in samples) and not any(job.user for job in samples) else _USER


@lru_cache(maxsize=64)
def usage_by(by: Column[Entry[Job]]) -> View[UsageRow]:
    """Return the view grouped by a column of `jobs`."""

    def depends_on(fleet: Fleet) -> Hashable:
        clusters = fleet.clusters.values() if fleet.since is not None else ()
        clocks = [cluster.clock.now // _HOURS_STEP_S for cluster in clusters]
        return JOB_TABLES(fleet), _LISTED_JOBS(fleet), by.depends_on and by.depends_on(fleet), *clocks

    def rows_in_steps(selection: Selection) -> Steps[list[UsageRow]]:
        rows: list[UsageRow] = []
        for cluster in selection.clusters:
            rows += yield from _rows_of(view, by, selection, cluster)
        return sorted(rows, key=_largest_first)

    view: View[UsageRow] = View(
        "usage",
        [attribute_column("source", "SOURCE", TEXT, 2), attribute_column("group", by.title, TEXT, 1), *_FIGURES],
        key=attrgetter("source", "group"),
        rows_in_steps=rows_in_steps,
        grouping=Grouping(
            JOBS,
            member_terms=partial(_job_terms, by),
            label=lambda row: (
                f"jobs with no {by.title.lower()}" if row.group is None else f"jobs of {quote(row.group)}"
            ),
            selects_groups=lambda term: term.field in _FIGURE_IDS,
            by=by,
        ),
        # Options are checked before it is known that the default grouping is by namespace.
        unshared_aliases={"namespace": "group"} if by is _USER else {},
        total=total_of,
        depends_on=depends_on,
        summary="The Usage tab: the jobs, CPUs and GPUs of each user or account",
        keywords="who hours sreport",
        why_empty=lambda selection: EmptyReason(
            "No jobs are running, pending or failed.",
            describe_listed_jobs(selection.fleet),
            "Their totals show here, and {group_by} chooses what to group them by.",
        ),
        row_title="Usage",
        noun=("group", "groups"),
        notes=_notes,
    )
    return view


def _rows_of(
    view: View[UsageRow], by: Column[Entry[Job]], selection: Selection, cluster: Cluster
) -> Steps[list[UsageRow]]:
    since, now = selection.fleet.since, cluster.clock.now
    tallies: Tallies = defaultdict(Tally)
    for jobs in countable_jobs(selection, cluster, member_query(view, selection.query)):
        groups = _groups_of(by, cluster, jobs)
        add_present(tallies, groups, jobs, since)
        if since is not None:
            add_hours(tallies, groups, jobs, since, now)
        yield
    has_window = since is not None
    return [tally.to_row(cluster.name, group, has_window=has_window) for group, tally in tallies.items()]


def _groups_of(by: Column[Entry[Job]], cluster: Cluster, jobs: list[Job]) -> list[str | None]:
    """Return each job's group. A value that is not text is taken as the screen shows it."""
    if by.id in _PLAIN_FIELDS:
        return list(map(attrgetter(by.id), jobs))
    if (name := label_name(by.id)) is not None:
        return list(map(label_reader(name), map(attrgetter("labels"), jobs)))
    entries = map(Entry, repeat(cluster), jobs)
    if by.unit is TEXT:
        return list(map(by.value, entries))
    return [None if by.value(entry) is None else by.text(entry) for entry in entries]


def _largest_first(row: UsageRow) -> tuple[Any, ...]:
    figures = row.gpu_hours, row.cpu_hours, row.gpus, row.cpus, row.running, row.pending
    return *(-(figure or 0) for figure in figures), natural_key(row.group or ""), row.source


def _job_terms(by: Column[Entry[Job]], row: UsageRow) -> list[Term]:
    return group_terms(("source", by.id), (row.source, row.group), None)


def _notes(fleet: Fleet, rows: Sequence[UsageRow]) -> Iterator[str]:
    yield from partial_listing_notes(fleet, "{} are known")
    if fleet.since is None:
        return
    if unsized := sum(row.unsized_runs for row in rows):
        yield f"the hours leave out {pluralize(unsized, 'run')} with unknown CPUs or start"
    for cluster in fleet.clusters.values():
        if fleet.since >= cluster.clock.now:
            yield sanitize(
                f"--since is after {format_time(cluster.clock.now)}, the time of {cluster.name}, so no hours count"
            )
        elif name_of(LoadJobs) not in cluster.accepts and not cluster.is_from_file:
            yield sanitize(f"the hours of {cluster.name} are only those of the jobs that it lists")


USAGE = usage_by(_USER)
