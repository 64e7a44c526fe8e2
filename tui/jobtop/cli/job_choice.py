"""Which jobs `jobtop why` explains, and what it and `wait` say of a job that they cannot find."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from jobtop.cli.read_failures import read_failures
from jobtop.loading.loader import DEFAULT_WINDOW_S
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import Job
from jobtop.query.terms import Query
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import Entry
from jobtop.views.jobs import JOBS

MAX_CHOSEN = 3
"""The most jobs that are chosen for one name, of those that wait, and of those that have failed."""
_MAX_LISTED_IDS = 10


@dataclass
class JobChoice:
    """The jobs to explain."""

    jobs: list[tuple[str, str]] = field(default_factory=list)
    """Each one's source, and the id by which that knows it."""
    notes: list[str] = field(default_factory=list)
    """How the jobs that were not named by id were chosen, and which were left out."""
    missing: list[str] = field(default_factory=list)
    """The names that stand for no job."""

    def add_newest(self, entries: Sequence[Entry[Job]], description: str) -> None:
        """Add the first few of some jobs, which are in order from the newest."""
        chosen, rest = entries[:MAX_CHOSEN], entries[MAX_CHOSEN:]
        self.jobs += [(entry.cluster.name, entry.record.id) for entry in chosen]
        if chosen:
            left_out = f"; left out {len(rest):,} older: {_list_ids(rest)}" if rest else ""
            self.notes.append(f"{description}: {'job' if len(chosen) == 1 else 'jobs'} {_list_ids(chosen)}{left_out}")


def choose_jobs(fleet: Fleet, names: Sequence[str]) -> JobChoice:
    """Return the jobs with these ids, or else with these names. With no names, those that failed lately or wait."""
    choice = JobChoice()
    for name in names:
        if clusters := [cluster for cluster in fleet.clusters.values() if cluster.jobs.ids_named(name)]:
            choice.jobs += [(cluster.name, name) for cluster in clusters]
        elif named := _jobs_named(fleet, name):
            choice.add_newest(named, f"jobs named {name}")
        else:
            choice.missing.append(name)
    if not names:

        def has_failed_lately(cluster: Cluster, job: Job) -> bool:
            since = cluster.clock.now - DEFAULT_WINDOW_S if fleet.since is None else fleet.since
            return job.state == "failed" and (end_of(job) or since) >= since

        failed = _newest_first(fleet, has_failed_lately)
        waiting = _newest_first(fleet, lambda _, job: job.state == "pending")
        failed_ids = {(entry.cluster.name, entry.record.id) for entry in failed}
        choice.add_newest(failed, "jobs that failed lately")
        choice.add_newest(
            [entry for entry in waiting if (entry.cluster.name, entry.record.id) not in failed_ids], "jobs that wait"
        )
    return choice


def describe_missing(fleet: Fleet, name: str, load_failures: dict[str, str]) -> str:
    """Say that no job has an id. A source that could not be read comes first, since it may well have the job."""
    if failures := list(read_failures(fleet, JOBS, Query())):
        return "; ".join([*failures, f"so job {name} could not be looked up"])
    gaps = [f"{cluster.name}: {note}" for cluster in fleet.clusters.values() if (note := cluster.notes.get("jobs"))]
    gaps += [f"{source}: {why}" for source, why in load_failures.items() if not any(why in gap for gap in gaps)]
    searched = ", ".join(fleet.clusters) or "any source"
    return "; ".join([f"no job {name} is known to {searched}{advice_for_name(fleet, name)}", *gaps])


def advice_for_name(fleet: Fleet, name: str) -> str:
    """Return the end of a message, which gives the ids of the jobs with this name. It is empty if there are none."""
    named = _jobs_named(fleet, name)
    return f"; give the id of a job with that name: {_list_ids(named)}" if named else ""


def _jobs_named(fleet: Fleet, name: str) -> list[Entry[Job]]:
    return _newest_first(fleet, lambda _, job: job.name == name)


def _newest_first(fleet: Fleet, matches: Callable[[Cluster, Job], bool]) -> list[Entry[Job]]:
    """Return the jobs that match, with an array in place of its tasks."""
    entries = []
    for cluster in fleet.clusters.values():
        by_id = cluster.jobs.by_id
        ids = {job.parent if job.parent in by_id else job.id for job in by_id.values() if matches(cluster, job)}
        entries += [Entry(cluster, by_id[job_id]) for job_id in ids]

    def age(entry: Entry[Job]) -> tuple[float, str]:
        job = entry.record
        return job.submitted or job.started or 0, natural_key(job.id)

    return sorted(entries, key=age, reverse=True)


def _list_ids(entries: Iterable[Entry[Job]]) -> str:
    ids = [entry.record.id for entry in entries]
    return ", ".join(ids[:_MAX_LISTED_IDS]) + (", …" if len(ids) > _MAX_LISTED_IDS else "")
