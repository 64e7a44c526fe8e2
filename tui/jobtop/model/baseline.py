"""Matches the clusters, jobs and phases of the present run with those of an earlier one, the baseline."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import NamedTuple, Protocol

from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Job, Phase

PhasesByProcess = dict[str | None, list[Phase]]
"""A job's phases by process, each list in order of time."""


class HasClusters(Protocol):
    """A `Fleet`, which holds its baseline and so cannot be imported here."""

    @property
    def clusters(self) -> Mapping[str, Cluster]: ...


class PhasePair(NamedTuple):
    """A phase and its match in the baseline. Either may be missing."""

    process: str | None
    phase: Phase | None
    earlier: Phase | None


class BaselineMatcher:
    """Finds counterparts in an earlier run, whose model must not change again.

    A job matches the only earlier job, else the one with its id and name, else the last one with its name.
    """

    def __init__(self, earlier: HasClusters) -> None:
        self._clusters = earlier.clusters
        tables = [cluster.jobs for cluster in earlier.clusters.values()]
        jobs = [job for table in tables for job in table.by_id.values()]
        self._only_job = jobs[0].id if len(jobs) == 1 else None
        self._ids_and_names = {(job.id, job.name) for job in jobs}
        self._id_by_name = {job.name: job.parent or job.id for job in jobs if job.name}
        with_phases = [
            (job, _by_process(phases))
            for table in tables
            for job in table.by_id.values()
            if (phases := table.phases.of(job.id))
        ]
        self.has_phases = bool(with_phases)
        self._only_phases = with_phases[0][1] if len(with_phases) == 1 else None
        self._phases_by_id_and_name = {(job.id, job.name): by_process for job, by_process in with_phases}
        self._phases_by_name = {job.name: by_process for job, by_process in with_phases if job.name}

    def matching_sources(self, sources: Iterable[str], present: HasClusters) -> dict[str, str]:
        """Return the earlier cluster of each of these that has one: that of its name, else the only one."""
        earlier = [name for name, cluster in self._clusters.items() if cluster.exchanges.last_seq]
        if len(earlier) != 1 or earlier[0] in present.clusters:
            return {source: source for source in sources if source in earlier}
        is_alone = len(present.clusters) == 1
        return {source: earlier[0] for source in sources if is_alone or present.clusters[source].exchanges.last_seq}

    def matching_jobs(self, names: Iterable[str], present: HasClusters) -> tuple[str, ...]:
        """Return the ids that these jobs have in the earlier run. An unreported job keeps its id."""
        if self._only_job is not None:
            return (self._only_job,)
        tables = [cluster.jobs for cluster in present.clusters.values()]
        matches: set[str | None] = set()
        for name in names:
            jobs = [table.by_id[job_id] for table in tables for job_id in table.ids_named(name)]
            if not jobs:
                matches.add(name)
            for job in jobs:
                is_same = (job.id, job.name) in self._ids_and_names
                matches.add(job.id if is_same else self._id_by_name.get(job.name or ""))
        return tuple(sorted(filter(None, matches)))

    def pair_phases(self, job: Job, phases: Iterable[Phase]) -> list[PhasePair]:
        """Return the job's phases and the earlier job's, side by side; or nothing if it has no earlier job."""
        earlier = (
            self._only_phases
            or self._phases_by_id_and_name.get((job.id, job.name))
            or self._phases_by_name.get(job.name or "")
        )
        if not earlier:
            return []
        by_process = _by_process(phases)
        earlier_by_process = _match_processes(by_process, earlier)
        return [
            PhasePair(process, phase, earlier_phase)
            for process, timeline in by_process.items()
            for phase, earlier_phase in _pair_up(timeline, earlier_by_process.get(process, []))
        ]


def _by_process(phases: Iterable[Phase]) -> PhasesByProcess:
    by_process: PhasesByProcess = {}
    for phase in sorted(phases, key=lambda phase: (phase.started is None, phase.started or 0)):
        by_process.setdefault(phase.process or None, []).append(phase)
    return by_process


def _match_processes(by_process: PhasesByProcess, earlier: PhasesByProcess) -> PhasesByProcess:
    """Find each process's earlier phases. Ids such as pids differ between runs, and then the order decides."""
    if len(earlier) == 1 and earlier.keys().isdisjoint(by_process):
        return dict.fromkeys(by_process, next(iter(earlier.values())))
    new_processes = [process for process in by_process if process is not None and process not in earlier]
    unmatched = [timeline for process, timeline in earlier.items() if process is not None and process not in by_process]
    return earlier | dict(zip(new_processes, unmatched, strict=False))


def _pair_up(timeline: list[Phase], earlier: list[Phase]) -> Iterable[tuple[Phase | None, Phase | None]]:
    """Pair the n-th phase of a name with the n-th of that name; or by position, where one side has no names."""
    if not (any(phase.name for phase in timeline) and any(phase.name for phase in earlier)):
        return zip_longest(timeline, earlier)
    unpaired = dict(_by_occurrence(earlier))
    pairs = [(phase, unpaired.pop(key, None)) for key, phase in _by_occurrence(timeline)]
    return [*pairs, *((None, phase) for phase in unpaired.values())]


def _by_occurrence(timeline: list[Phase]) -> Iterator[tuple[tuple[str, int], Phase]]:
    seen: Counter[str] = Counter()
    for phase in timeline:
        name = (phase.name or "").strip().casefold()
        seen[name] += 1
        yield (name, seen[name]), phase
