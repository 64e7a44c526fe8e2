"""Runs the rules on each job, in short steps. They are imported late, as a healthy cluster's dashboard needs none."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from jobtop.model.boundedlog.masks import Mask, RowBlock
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.events import Change, Job
from jobtop.timing.steps import Steps
from jobtop.views.base.fields import only_job_names
from jobtop.views.base.view import Selection
from jobtop.views.findings.facts import SAMPLED_ROWS, SEARCHED_ROWS, ExchangeSample, JobFacts
from jobtop.views.findings.finding import KEPT_S, Finding, urgency_of
from jobtop.views.outages import Victim, find_victims

_SMALL_JOB_PARTS = 50

Rule = Callable[[JobFacts], Finding | None]


class ExchangeSamples(defaultdict[tuple[str, str], list[ExchangeSample]]):
    """The newest exchanges of each job, by source and by the name that they call it."""

    is_log_cut = False


class ClusterFacts(Struct):
    """What is gathered once for all of a cluster's jobs. Each mapping is by the job's id or name."""

    cluster: Cluster
    samples: ExchangeSamples
    overdue: Mapping[str | None, Sequence[ExchangeRow]] = field(default_factory=dict)
    victims: Mapping[str, Sequence[Victim]] = field(default_factory=dict)
    interruptions: Mapping[str, Sequence[Change]] = field(default_factory=dict)

    @classmethod
    def gather(cls, cluster: Cluster, samples: ExchangeSamples) -> Steps["ClusterFacts"]:
        """Return all the facts of a cluster."""
        victims = yield from find_victims(cluster)
        interruptions: dict[str, list[Change]] = defaultdict(list)
        since = cluster.clock.now - KEPT_S
        for change in cluster.changes.notable:
            if change.job is not None and change.time >= since:
                interruptions[change.job].append(change)
        return cls(cluster, samples, cluster.exchanges.overdue(cluster.clock.now), victims, interruptions)

    def of_job(self, job: Job, *, is_counted_by_parent: bool) -> JobFacts:
        """Return one job's share of the facts."""
        cluster, names = self.cluster, dict.fromkeys((job.id, *(job.aliases or ())))
        return JobFacts(
            cluster=cluster,
            job=job,
            processes={process.id: process for process in cluster.jobs.processes.of(job.id)},
            samples=[sample for name in names for sample in self.samples.get((cluster.name, name), ())],
            overdue=[row for name in names for row in self.overdue.get(name, ())],
            victims=self.victims.get(job.id, ()),
            interruptions=self.interruptions.get(job.id, ()),
            is_counted_by_parent=is_counted_by_parent,
            is_log_cut=self.samples.is_log_cut,
        )

    def stuck_without_job(self) -> Iterator[Finding]:
        """Yield the findings of stuck exchanges that belong to no reported job."""
        for name, rows in self.overdue.items():
            from jobtop.views.findings.rules import stuck_among

            is_unreported = name is None or not self.cluster.jobs.ids_named(name)
            if is_unreported and (finding := stuck_among(self.cluster, rows, "process {}".format)):
                yield from _rank([finding], self.cluster, name)


def evaluate_rules(selection: Selection) -> Steps[list[Finding]]:
    """Return the findings of the selected jobs, and those of stuck exchanges that belong to no reported job."""
    from jobtop.views.findings.failure_rules import FAILURE_RULES
    from jobtop.views.findings.request_rules import REQUEST_RULES
    from jobtop.views.findings.rules import SLOWDOWN_RULES, stuck

    rules = (*FAILURE_RULES, stuck, *SLOWDOWN_RULES, *REQUEST_RULES)
    samples = yield from sample_exchanges(selection.fleet, only_job_names(selection.fleet, selection.query))
    findings: list[Finding] = []
    for cluster in selection.clusters:
        facts = yield from ClusterFacts.gather(cluster, samples)
        findings += facts.stuck_without_job()
        findings += yield from evaluate_jobs(facts, selection.jobs_of(cluster), rules, with_stragglers=True)
    return findings


def evaluate_jobs(
    cluster_facts: ClusterFacts, jobs: Sequence[Job], rules: Sequence[Rule], *, with_stragglers: bool = False
) -> Steps[list[Finding]]:
    """Return what some rules find in some jobs of one cluster."""
    from jobtop.views.findings.stragglers import stragglers

    findings: list[Finding] = []
    ids = {job.id for job in jobs}
    for job in jobs:
        facts = cluster_facts.of_job(job, is_counted_by_parent=job.parent in ids and job.parent != job.id)
        found = (yield from stragglers(facts)) if with_stragglers else []
        is_large = _is_large(facts)
        for rule in rules:
            if finding := rule(facts):
                found.append(finding)
            if is_large:
                yield
        findings += _rank(found, facts.cluster, job.id)
        yield
    return findings


def _is_large(facts: JobFacts) -> bool:
    """Return whether each rule needs a step of its own. For most jobs, a step would cost more than the rule."""
    jobs, job_id = facts.cluster.jobs, facts.job.id
    parts = len(facts.processes) + len(facts.samples) + len(facts.overdue) + len(jobs.phases.of(job_id))
    return parts > _SMALL_JOB_PARTS or jobs.has_tasks(job_id)


def sample_exchanges(fleet: Fleet, only_jobs: set[str] | None) -> Steps[ExchangeSamples]:
    """Return the newest exchanges of each job, by source and by the name that they call it."""
    samples = ExchangeSamples(list)
    wanted = set(only_jobs or ())

    def match(rows: RowBlock) -> Mask:
        return rows.where("job", bool) if only_jobs is None else rows.among("job", wanted)

    recent, start = snapshot_of(fleet.log.rows.recent), fleet.log.rows.next_number - SEARCHED_ROWS
    samples.is_log_cut = start > 0 or fleet.log.dropped > 0
    for rows in recent.read_newest_first(ExchangeSample._fields, match, fleet.with_age, start, only_jobs):
        for row in rows:
            own = samples[row[:2]]
            if len(own) < SAMPLED_ROWS:
                own.append(ExchangeSample._make(row))
        wanted -= {job for job in wanted if _has_enough(fleet, samples, job)}
        yield
    return samples


def _has_enough(fleet: Fleet, samples: ExchangeSamples, job: str) -> bool:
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
        for rank, finding in enumerate(sorted(findings, key=urgency_of), 1)
    ]
