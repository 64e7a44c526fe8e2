"""Node outages, and their victims: the jobs that were running on a node when it went down or was lost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from msgspec import Struct

from jobtop.model.changes import is_interruption
from jobtop.model.cluster import Cluster
from jobtop.model.failures import FAILED_NODE_STATES, has_failed
from jobtop.model.jobs.table import is_running
from jobtop.protocol.events import Job
from jobtop.timing.steps import Steps, in_slices

_DETECTION_LAG_S = 600
"""A job that its source says was ended by its node may end this long before the node is seen to fail."""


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
            victims[run.job] += [Victim(outage, run) for outage in outages[run.node] if _met(outage, run)]
        yield
    return {job_id: found for job_id, found in victims.items() if found}


def _met(outage: Outage, run: Run) -> bool:
    """Return whether a run was going on during an outage, and did not fail by itself."""
    if run.node_failed is False or (run.started or 0) > (outage.until or inf):
        return False
    if run.ended is None:
        return True
    if run.node_failed:
        return (outage.since or 0) <= run.ended + _DETECTION_LAG_S
    # An outage with no known start began before the first listing, and so before any end that was seen.
    return run.was_seen_to_end if outage.since is None else outage.since <= run.ended


def _outages(cluster: Cluster) -> dict[str, list[Outage]]:
    """Return each node's outages, oldest first. Going from lost to down does not begin a new one."""
    outages: dict[str, list[Outage]] = defaultdict(list)
    for change in [change for change in cluster.changes.notable if change.kind == "node"]:
        own = outages[change.id]
        if change.old_state not in FAILED_NODE_STATES:
            own.append(Outage(change.id, change.new_state or "", change.reason, change.time))
            continue
        last = own.pop() if own else Outage(change.id, change.old_state, None, None)
        if change.new_state in FAILED_NODE_STATES:
            own.append(last._replace(state=change.new_state, reason=change.reason or last.reason))
        else:
            own.append(last._replace(until=change.time))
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
            Run(job.id, node, job.started, job.ended if has_failed(job) else None, _node_failed(job))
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
                    Run(job_id, node, change.started, change.time, change.node_failed, was_seen_to_end=True)
                    for node in names.intersection(where)
                ]
        yield runs


def _node_failed(job: Job) -> bool | None:
    """Return a job's `node_failed` only if it is about the present run, and not one before a requeue."""
    return job.node_failed if has_failed(job) else None
