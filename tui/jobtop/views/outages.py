"""Node outages, and their victims: the jobs that were running on a node when it went down or was lost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from msgspec import Struct

from jobtop.model.changes import is_interruption
from jobtop.model.cluster import Cluster
from jobtop.model.failures import FAILED_NODE_STATES, has_failed
from jobtop.model.jobs.table import is_running
from jobtop.protocol.events import Job
from jobtop.text.sorting import natural_key
from jobtop.timing.steps import Steps, in_slices

_SAME_MOMENT_S = 5
"""A job that its source says was ended by a node may end this long before that node's own time of failure."""
_DETECTION_LAG_S = 60
"""Or this long, if it had only the one node, so that there is no doubt which failed."""
_MOST_VICTIMS_NAMED = 3


class Outage(NamedTuple):
    """A period in which a node was down or lost."""

    node: str
    state: str
    reason: str | None
    since: float | None
    """None if it began before anything that was seen, and the source does not say when."""
    until: float | None = None


class Run(NamedTuple):
    """A job's time on one node, which goes on or else was cut short."""

    job: str
    node: str
    started: float | None
    ended: float | None
    node_failed: bool | None = None
    was_seen_to_end: bool = False
    node_count: int = 1
    """On how many nodes it ran in all."""


class Victim(Struct, frozen=True):
    """A run that an outage met."""

    outage: Outage
    run: Run

    @property
    def over_at(self) -> float | None:
        """When the job left the node or the node came back, or None while the job is still on a failed node."""
        ends = [end for end in (self.run.ended, self.outage.until) if end is not None]
        return max(min(ends), self.outage.since or 0) if ends else None


def find_victims(cluster: Cluster) -> Steps[dict[str, list[Victim]]]:
    """Return the victims of every known outage, by job id."""
    victims: dict[str, list[Victim]] = defaultdict(list)
    outages = _outages(cluster)
    for runs in _runs_on(cluster, outages) if outages else ():
        for run in runs:
            victims[run.job] += [Victim(outage, run) for outage in _outages_met(run, outages[run.node])]
        yield
    return {job_id: found for job_id, found in victims.items() if found}


def name_victims(job_ids: Iterable[str]) -> str:
    """Name the first few of an outage's jobs, and count the rest."""
    jobs = sorted(job_ids, key=natural_key)
    more = len(jobs) - _MOST_VICTIMS_NAMED
    return ", ".join(jobs[:_MOST_VICTIMS_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _outages_met(run: Run, outages: Sequence[Outage]) -> list[Outage]:
    """Return those of its node's outages during which a run was going on, unless it failed by itself."""
    if run.node_failed is False:
        return []
    since_start = [outage for outage in outages if (run.started or 0) <= (outage.until or inf)]
    if (ended := run.ended) is None:
        return since_start
    # An outage with no known start began before the first listing, and so before any end that was seen.
    met = [each for each in since_start if (run.was_seen_to_end if each.since is None else each.since <= ended)]
    if met or not run.node_failed:
        return met
    # The source blames a node without saying which, and may have noticed the job's end first.
    if run.node_count == 1:
        return [each for each in since_start[:1] if (each.since or 0) <= ended + _DETECTION_LAG_S]
    return [each for each in since_start[:1] if (each.since or inf) <= ended + _SAME_MOMENT_S]


def _outages(cluster: Cluster) -> dict[str, list[Outage]]:
    """Return each node's outages, oldest first. Going from lost to down does not begin a new one."""
    outages: dict[str, list[Outage]] = defaultdict(list)
    for change in [change for change in cluster.changes.notable if change.kind == "node"]:
        own = outages[change.id]
        if change.old_state not in FAILED_NODE_STATES:
            own.append(Outage(change.id, change.new_state or "", change.reason, change.time))
            continue
        last = own.pop() if own else Outage(change.id, change.old_state, change.cause, change.started)
        if change.new_state in FAILED_NODE_STATES:
            own.append(last._replace(state=change.new_state, reason=change.reason or last.reason))
        else:
            own.append(last._replace(until=change.time, reason=change.cause or last.reason))
    for own in outages.values():
        record = cluster.nodes.by_id.get(own[-1].node)
        if own[-1].until is None and record is not None and record.state not in FAILED_NODE_STATES:
            # It came back at some time that was not seen, before the nodes were listed anew.
            own[-1] = own[-1]._replace(until=cluster.changes.listed_at.get("nodes", cluster.clock.now))
    if any(cluster.nodes.counts[state] for state in FAILED_NODE_STATES):
        for node in [node for node in cluster.nodes.by_id.values() if node.state in FAILED_NODE_STATES]:
            own = outages[node.id]
            since = own.pop().since if own and own[-1].until is None else node.since or node.seen_changed
            own.append(Outage(node.id, node.state, node.reason or node.detail, since))
    return dict(outages)


def _runs_on(cluster: Cluster, nodes: Mapping[str, object]) -> Iterator[Sequence[Run]]:
    """Yield the runs on some nodes, a few at a time: by the records, then by the log, which has the requeued ones."""
    jobs, names = cluster.jobs, set(nodes)
    for some_jobs in in_slices(list(jobs.by_id.values())):
        yield [
            _run_of(job, node)
            for job in some_jobs
            if job.nodes and not names.isdisjoint(job.nodes) and (is_running(job) or (has_failed(job) and job.ended))
            for node in names.intersection(job.nodes)
        ]
    for processes in in_slices(list(jobs.processes)):
        runs = []
        for each in [each for each in processes if each.node in names]:
            job, node = jobs.by_id.get(each.job), each.node or ""
            if has_failed(each) or each.node_failed:
                if each.run_ended is not None:
                    runs.append(Run(each.job, node, each.run_started, each.run_ended, each.node_failed))
            elif each.run_ended is None and job is not None and is_running(job):
                runs.append(Run(each.job, node, each.run_started, None))
        yield runs
    for changes in in_slices([change for change in cluster.changes.notable if change.job and is_interruption(change)]):
        runs = []
        for change in changes:
            job_id = change.job or ""
            where = change.nodes or [each.node for each in jobs.processes.of(job_id) if each.run_ended is None]
            # The time at which a job that was never seen running ended is known only from its record.
            if change.old_state is not None and (change.kind == "job" or change.nodes):
                runs += [
                    Run(
                        job_id,
                        node,
                        change.started,
                        change.time,
                        change.node_failed,
                        was_seen_to_end=True,
                        node_count=len(set(where)),
                    )
                    for node in names.intersection(where)
                ]
        yield runs


def _run_of(job: Job, node: str) -> Run:
    """Return a job's present run. Unless it has failed, its `ended` and `node_failed` are from before a requeue."""
    if not has_failed(job):
        return Run(job.id, node, job.started, None)
    return Run(job.id, node, job.started, job.ended, job.node_failed, node_count=len(job.nodes or ()))
