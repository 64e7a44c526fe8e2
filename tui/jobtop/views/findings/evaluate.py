"""Works out the `findings` view from the model's state, in short steps."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import get_args

from msgspec.structs import replace

from jobtop.model.boundedlog.masks import Mask, RowBlock
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.query.terms import Query
from jobtop.timing.steps import Steps
from jobtop.views.base.filters import only_exchange_jobs, selection_for
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort
from jobtop.views.findings.facts import ExchangeSample, JobFacts
from jobtop.views.findings.finding import Finding, Kind
from jobtop.views.findings.rules import RULES, stuck_among
from jobtop.views.findings.stragglers import stragglers
from jobtop.views.findings.view import FINDINGS
from jobtop.views.jobs import jobs_in

SEARCHED_ROWS = 65_536
SAMPLED_ROWS = 4096
"""A job is judged by this many of its newest exchanges, among the log's newest `SEARCHED_ROWS`."""
_KINDS: tuple[Kind, ...] = get_args(Kind)
"""The most urgent first."""

_Samples = dict[tuple[str, str], list[ExchangeSample]]


class FindingsListing(Listing[Finding]):
    def __init__(self, query: Query, sort: Sort) -> None:
        super().__init__(FINDINGS, query, sort)

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        return (fleet, fleet.version, *(int(cluster.clock.now) for cluster in fleet.clusters.values()))

    def _gather(self, fleet: Fleet) -> Steps[Iterable[Finding]]:
        focus, only_jobs = selection_for(fleet, self.query), only_exchange_jobs(fleet, self.query)
        samples = yield from _sample(fleet, only_jobs)
        findings: list[Finding] = []
        for cluster in focus.clusters:
            overdue = cluster.exchanges.overdue(cluster.clock.now)
            for name in [name for name in overdue if name is None or not cluster.jobs.ids_named(name)]:
                if stuck := stuck_among(cluster, overdue[name], "process {}".format):
                    findings += _ranked([stuck], cluster, name)
            for job in jobs_in(focus, cluster):
                names = dict.fromkeys((job.id, *(job.aliases or ())))
                facts = JobFacts(
                    cluster,
                    job,
                    {process.id: process for process in cluster.jobs.processes.of(job.id)},
                    [sample for name in names for sample in samples.get((cluster.name, name), ())],
                    [row for name in names for row in overdue.get(name, ())],
                )
                found = yield from stragglers(facts)
                for rule in RULES:
                    found += filter(None, [rule(facts)])
                    yield
                findings += _ranked(found, cluster, job.id)
        return findings


def _sample(fleet: Fleet, only_jobs: set[str] | None) -> Steps[_Samples]:
    """Return the newest exchanges of each job, by source and by the name that they call it."""
    samples: _Samples = defaultdict(list)
    wanted = set(only_jobs or ())

    def match(rows: RowBlock) -> Mask:
        return rows.where("job", bool) if only_jobs is None else rows.among("job", wanted)

    start = fleet.log.rows.next_number - SEARCHED_ROWS
    for rows in snapshot_of(fleet.log.rows.recent).read_newest_first(
        ExchangeSample._fields, match, fleet.with_age, start, only_jobs
    ):
        for row in rows:
            if len(own := samples[row[:2]]) < SAMPLED_ROWS:
                own.append(ExchangeSample._make(row))
        wanted -= {job for job in wanted if _has_enough(fleet, samples, job)}
        yield
    return samples


def _has_enough(fleet: Fleet, samples: _Samples, job: str) -> bool:
    sources = [name for name, cluster in fleet.clusters.items() if cluster.jobs.ids_named(job)]
    return all(len(samples.get((source, job), ())) == SAMPLED_ROWS for source in sources)


def _ranked(findings: list[Finding], cluster: Cluster, job_id: str | None) -> list[Finding]:
    return [
        replace(
            finding,
            source=cluster.name,
            job=job_id,
            rank=rank,
            evidence={name: round(value, 6) for name, value in finding.evidence.items()},
        )
        for rank, finding in enumerate(sorted(findings, key=lambda finding: _KINDS.index(finding.kind)), 1)
    ]
