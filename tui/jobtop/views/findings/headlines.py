"""The headlines: the most urgent finding of each job, and one for all the jobs of a failed node.

They are kept up for every job all the time, so they must cost little. Failures are looked for often, but only among the
jobs that show a sign of one. The other rules cost more and change slowly, so they run as seldom as their cost demands.
A rule is imported only once some job shows such a sign.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from math import inf
from time import perf_counter

from msgspec import structs

from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.failures import has_failed
from jobtop.model.fleet import Fleet
from jobtop.model.jobs.table import end_of, is_running
from jobtop.protocol.events import Job
from jobtop.query.terms import Query
from jobtop.text.sorting import natural_key
from jobtop.timing.steps import Steps, in_slices
from jobtop.timing.throttle import BurstAllowance, Throttle
from jobtop.views.base.columns import Entry
from jobtop.views.base.dependencies import Dependency
from jobtop.views.base.filters import applies_to, selection_for
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import StandardListing, matching_slices
from jobtop.views.base.view import Selection, View
from jobtop.views.findings.evaluate import ClusterFacts, ExchangeSamples, evaluate_jobs, sample_exchanges
from jobtop.views.findings.facts import MIN_SLOW_EXCHANGES, NEAR_LIMIT, STALLED_AFTER_S, JobFacts
from jobtop.views.findings.finding import KEPT_S, Finding, urgency_of
from jobtop.views.findings.view import FINDINGS
from jobtop.views.jobs import JOBS
from jobtop.views.outages import name_victims

_FAILURE_THROTTLE = Throttle(400, longest_s=30)
_SLOWDOWN_THROTTLE = Throttle(500, longest_s=300)
_EARLY_SEARCHES_S = 0.05
"""How much time searches may take by cutting their rest short. Past it, as with many restarts, they wait."""
_CLOCK_STEP_S = 5
"""With no event, the rules run again each time that the clock has moved on by this much."""


class _Search:
    """The findings of some rules, which are looked for again only when the model has changed and a rest is over."""

    def __init__(
        self, find: Callable[[Selection], Steps[list[Finding]]], throttle: Throttle, trigger: Dependency
    ) -> None:
        self.findings: list[Finding] = []
        self._find = find
        self._throttle = throttle
        self._trigger = trigger
        """A change in it cuts the rest short."""
        self._version: Hashable = None
        self._trigger_value: Hashable = None
        self._rests_until = 0.0
        self._listings: Hashable = None
        self._early_allowance = BurstAllowance(throttle, _EARLY_SEARCHES_S)

    def is_due(self, fleet: Fleet) -> bool:
        """Return whether to search again now."""
        now = perf_counter()
        if self._listings != _listings_of(fleet):
            return True
        if self._trigger_value != self._trigger(fleet) and not self._early_allowance.is_exhausted(now):
            return True
        return now >= self._rests_until and self._version != _version_of(fleet)

    def run(self, selection: Selection) -> Steps[None]:
        """Search, and time the steps, which other work runs between."""
        version, trigger_value = _version_of(selection.fleet), self._trigger(selection.fleet)
        listings = _listings_of(selection.fleet)
        steps, work_s = self._find(selection), 0.0
        while True:
            began = perf_counter()
            try:
                next(steps)
            except StopIteration as end:
                self.findings, self._version, self._trigger_value = end.value, version, trigger_value
                work_s += (now := perf_counter()) - began
                if listings == self._listings:
                    self._early_allowance.spend(work_s, now)
                self._listings, self._rests_until = listings, now + self._throttle.rest_s(work_s)
                return
            work_s += perf_counter() - began
            yield


class HeadlineListing(StandardListing[Finding]):
    """The headlines under one filter. A new failure cuts the rest between searches for them short."""

    def __init__(self, view: View[Finding], query: Query, sort: Sort) -> None:
        super().__init__(view, query, sort)
        self._failures = _Search(_find_failures, _FAILURE_THROTTLE, _notable_changes_of)
        self._slowdowns = _Search(_find_slowdowns, _SLOWDOWN_THROTTLE, _listings_of)

    def is_current(self, fleet: Fleet) -> bool:
        return super().is_current(fleet) and not (self._failures.is_due(fleet) or self._slowdowns.is_due(fleet))

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        return fleet

    def _make_rows(self, fleet: Fleet) -> Steps[Iterable[Finding]]:
        selection = selection_for(fleet, self.query)
        for search in (self._failures, self._slowdowns):
            if search.is_due(fleet):
                yield from search.run(selection)
        # A job may have ended since the slower search.
        slowdowns = [each for each in self._slowdowns.findings if (job := _job_of(fleet, each)) and is_running(job)]
        first_by_job: dict[Hashable, Finding] = {}
        for finding in sorted([*self._failures.findings, *slowdowns], key=_order):
            first_by_job.setdefault((finding.source, _array_or_job_of(fleet, finding)), finding)
        return _merge_outages(fleet, _of_matching_jobs(fleet, self.query, list(first_by_job.values())))


def _merge_outages(fleet: Fleet, findings: list[Finding]) -> list[Finding]:
    """Put one finding in the place of those of each outage, so that a full node cannot crowd all else out."""
    groups: dict[Hashable, list[Finding]] = {}
    for index, finding in enumerate(findings):
        groups.setdefault((finding.source, finding.outage) if finding.outage else index, []).append(finding)
    merged = []
    for first, *others in groups.values():
        if others:
            jobs = [_array_or_job_of(fleet, each) or "" for each in (first, *others)]
            text = f"{first.outage}; it was running {name_victims(jobs)}"
            merged.append(structs.replace(first, text=text, job_count=len(jobs)))
        else:
            merged.append(first)
    return merged


def _of_matching_jobs(fleet: Fleet, query: Query, findings: list[Finding]) -> list[Finding]:
    """Leave out the findings of jobs that the filter hides. Not by state: a running job may have failed tasks."""
    terms = [
        term for term in query.terms if term.field not in ("is", "state") and not applies_to(FINDINGS, fleet, term)
    ]
    if not terms:
        return findings
    jobs = [Entry(fleet.clusters[each.source], job) for each in findings if (job := _job_of(fleet, each))]
    slices = matching_slices(JOBS, fleet, Query.of(*terms), jobs)
    shown = {(entry.cluster.name, entry.record.id) for some in slices for entry in some}
    return [each for each in findings if (each.source, each.job) in shown or _job_of(fleet, each) is None]


def _order(finding: Finding) -> tuple[bool, int, float, str]:
    """Put the most urgent first, and among equals the latest."""
    return *urgency_of(finding), -(finding.time or inf), natural_key(finding.job or "")


def _job_of(fleet: Fleet, finding: Finding) -> Job | None:
    return fleet.clusters[finding.source].jobs.by_id.get(finding.job or "")


def _array_or_job_of(fleet: Fleet, finding: Finding) -> str | None:
    """Return the id under which a finding heads the dashboard: for a task, its array's."""
    job = _job_of(fleet, finding)
    return (job and job.parent) or finding.job


def _version_of(fleet: Fleet) -> Hashable:
    """Return a value that changes with anything that the rules read. Ordinary exchanges wait for the clock."""
    return tuple([(each.version, each.clock.now // _CLOCK_STEP_S) for each in fleet.clusters.values()])


def _listings_of(fleet: Fleet) -> Hashable:
    """Return a value that changes for another moment in time, and when a first listing or a file has been read."""
    synced = [len(cluster.synced) for cluster in fleet.clusters.values()]
    return fleet, *synced, *[stream.has_ended for stream in fleet.streams]


def _notable_changes_of(fleet: Fleet) -> Hashable:
    """Return a value that also changes with each notable change."""
    return _listings_of(fleet), *[tuple(cluster.changes.notable[-1:]) for cluster in fleet.clusters.values()]


def _find_failures(selection: Selection) -> Steps[list[Finding]]:
    findings: list[Finding] = []
    for cluster in selection.clusters:
        facts = yield from ClusterFacts.gather(cluster, ExchangeSamples())
        ids = {*facts.victims, *facts.interruptions, *map(cluster.jobs.resolve_alias, filter(None, facts.overdue))}
        for some in _jobs_with_failures(cluster):
            ids.update(some)
            yield
        found = (yield from _evaluate_failures(facts, _among(selection, cluster, ids))) if ids else []
        since = cluster.clock.now - KEPT_S
        findings += [finding for finding in [*found, *facts.stuck_without_job()] if (finding.time or inf) >= since]
    return findings


def _evaluate_failures(facts: ClusterFacts, jobs: list[Job]) -> Steps[list[Finding]]:
    from jobtop.views.findings.failure_rules import FAILURE_RULES
    from jobtop.views.findings.request_rules import never_starts

    return evaluate_jobs(facts, jobs, (*FAILURE_RULES, never_starts, _unusually_stuck))


def _jobs_with_failures(cluster: Cluster) -> Iterator[list[str]]:
    """Yield, a few at a time, the ids of the jobs whose records show a failure that may be recent, or a futile wait."""
    since = cluster.clock.now - KEPT_S
    for jobs in in_slices(list(cluster.jobs.by_id.values())):
        failed = [job for job in jobs if (job.state == "failed" or job.cause) and (end_of(job) or inf) >= since]
        yield [name for job in failed for name in (job.id, job.parent) if name]
        yield [job.id for job in jobs if job.wait and job.wait.get("never_starts")]
    for processes in in_slices(list(cluster.jobs.processes)):
        recent = [each for each in processes if (each.run_ended or inf) >= since]
        yield [each.job for each in recent if each.restarts or each.restarting or has_failed(each)]


def _unusually_stuck(facts: JobFacts) -> Finding | None:
    """Find stuck exchanges, apart from those that a healthy job has too."""
    from jobtop.views.findings.rules import stuck

    unusual = [row for row in facts.overdue if row.warning or not _is_ordinary(facts, row)]
    return stuck(structs.replace(facts, overdue=unusual))


def _is_ordinary(facts: JobFacts, row: ExchangeRow) -> bool:
    """Return whether a slow exchange is only a turn in the queue, or a process's task that may just be a long one."""
    if facts.job.state == "pending":
        return True
    process = facts.processes.get(row.process or "")
    if process is None:
        return False
    is_queued = row.node is None and process.node is None and process.run_started is None
    return is_queued or facts.age_of(row.started) < STALLED_AFTER_S


def _find_slowdowns(selection: Selection) -> Steps[list[Finding]]:
    chosen: dict[str, list[Job]] = {}
    for cluster in selection.clusters:
        chosen[cluster.name] = []
        for jobs in in_slices(selection.jobs_of(cluster)):
            chosen[cluster.name] += [job for job in jobs if _may_be_slowed(selection.fleet, cluster, job)]
            yield
    names = {name for jobs in chosen.values() for job in jobs for name in (job.id, *(job.aliases or ()))}
    if not names:
        return []
    from jobtop.views.findings.rules import SLOWDOWN_RULES

    samples = yield from sample_exchanges(selection.fleet, names)
    findings: list[Finding] = []
    for cluster in selection.clusters:
        facts = ClusterFacts(cluster, samples)
        findings += yield from evaluate_jobs(facts, chosen[cluster.name], SLOWDOWN_RULES, with_stragglers=True)
    return findings


def _may_be_slowed(fleet: Fleet, cluster: Cluster, job: Job) -> bool:
    """Return whether a job runs, and reports anything that a rule could judge it by."""
    jobs, now = cluster.jobs, cluster.clock.now
    has_signs = (
        job.id in jobs.processes.by_job
        or job.id in jobs.phases.by_job
        or job.seen_progress is not None
        or (job.time_limit_s and job.started and now - job.started >= NEAR_LIMIT * job.time_limit_s)
        or fleet.log.slow_by_job.get((cluster.name, job.id), 0) >= MIN_SLOW_EXCHANGES
    )
    return bool(has_signs) and is_running(job)


def _among(selection: Selection, cluster: Cluster, ids: set[str]) -> list[Job]:
    """Return the jobs with these ids that the filter leaves."""
    if selection.job_ids is not None:
        ids = ids.intersection(selection.job_ids[cluster.name])
    return [job for job_id in ids if (job := cluster.jobs.by_id.get(job_id))]


HEADLINES: View[Finding] = replace(FINDINGS, listing=HeadlineListing, order=None)
