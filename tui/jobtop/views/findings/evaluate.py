"""Runs the rules on each job, in short steps."""

from collections import defaultdict
from typing import get_args

from msgspec.structs import replace

from jobtop.model.boundedlog.masks import Mask, RowBlock
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.timing.steps import Steps
from jobtop.views.base.fields import only_job_names
from jobtop.views.base.view import Selection
from jobtop.views.findings.facts import ExchangeSample, JobFacts
from jobtop.views.findings.finding import Finding, Kind
from jobtop.views.findings.rules import RULES, stuck_among
from jobtop.views.findings.stragglers import stragglers

SEARCHED_ROWS = 65_536
SAMPLED_ROWS = 4096
"""A job is judged by this many of its newest exchanges, among the exchange log's newest `SEARCHED_ROWS`."""
_KINDS: tuple[Kind, ...] = get_args(Kind)

_Samples = dict[tuple[str, str], list[ExchangeSample]]


def evaluate_rules(selection: Selection) -> Steps[list[Finding]]:
    """Return the findings of the selected jobs, and those of stuck exchanges that belong to no reported job."""
    samples = yield from _sample_exchanges(selection.fleet, only_job_names(selection.fleet, selection.query))
    findings: list[Finding] = []
    for cluster in selection.clusters:
        overdue = cluster.exchanges.overdue(cluster.clock.now)
        for name, rows in overdue.items():
            if name is None or not cluster.jobs.ids_named(name):
                stuck = stuck_among(cluster, rows, "process {}".format)
                if stuck is not None:
                    findings += _rank([stuck], cluster, name)
        for job in selection.jobs_of(cluster):
            names = dict.fromkeys((job.id, *(job.aliases or ())))
            facts = JobFacts(
                cluster=cluster,
                job=job,
                processes={process.id: process for process in cluster.jobs.processes.of(job.id)},
                samples=[sample for name in names for sample in samples.get((cluster.name, name), ())],
                overdue=[row for name in names for row in overdue.get(name, ())],
            )
            found = yield from stragglers(facts)
            for rule in RULES:
                if finding := rule(facts):
                    found.append(finding)
                yield
            findings += _rank(found, cluster, job.id)
    return findings


def _sample_exchanges(fleet: Fleet, only_jobs: set[str] | None) -> Steps[_Samples]:
    """Return the newest exchanges of each job, by source and by the name that they call it."""
    samples: _Samples = defaultdict(list)
    wanted = set(only_jobs or ())

    def match(rows: RowBlock) -> Mask:
        return rows.where("job", bool) if only_jobs is None else rows.among("job", wanted)

    recent, start = snapshot_of(fleet.log.rows.recent), fleet.log.rows.next_number - SEARCHED_ROWS
    for rows in recent.read_newest_first(ExchangeSample._fields, match, fleet.with_age, start, only_jobs):
        for row in rows:
            own = samples[row[:2]]
            if len(own) < SAMPLED_ROWS:
                own.append(ExchangeSample._make(row))
        wanted -= {job for job in wanted if _has_enough(fleet, samples, job)}
        yield
    return samples


def _has_enough(fleet: Fleet, samples: _Samples, job: str) -> bool:
    sources = [name for name, cluster in fleet.clusters.items() if cluster.jobs.ids_named(job)]
    return all(len(samples.get((source, job), ())) == SAMPLED_ROWS for source in sources)


def _rank(findings: list[Finding], cluster: Cluster, job_id: str | None) -> list[Finding]:
    """Number one job's findings by urgency, and fill in their source and job."""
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
