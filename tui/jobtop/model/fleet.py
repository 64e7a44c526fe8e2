"""All sources together."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import zip_longest

from jobtop.model.baseline import Lanes, PhasePair
from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.log import DEFAULT_KEEP
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.registry import ClusterRegistry
from jobtop.model.snapshot import Mutable
from jobtop.model.stream import Stream
from jobtop.protocol.events import Job, Phase


class Fleet(Mutable):
    def __init__(
        self, keep: int = DEFAULT_KEEP, slow_rules: SlowRules | None = None, baseline: "Baseline | None" = None
    ) -> None:
        self.streams: list[Stream] = []
        self.slow_rules = slow_rules or SlowRules()
        self.baseline = baseline
        self.registry = ClusterRegistry(keep, self.slow_rules)
        self.log, self.peaks = self.registry.log, self.registry.peaks

    @property
    def clusters(self) -> dict[str, Cluster]:
        return self.registry.clusters

    @property
    def version(self) -> Hashable:
        """Changes with anything worth drawing at once, which the passing of time is not."""
        return (
            self.log.rows.next_number,
            self.log.amendments,
            *((stream.link, stream.has_ended) for stream in self.streams),
            *(cluster.version for cluster in self.clusters.values()),
        )

    @property
    def record_count(self) -> int:
        """How many records all tables hold, which is what a snapshot's cost depends on."""
        return sum(len(table) for cluster in self.clusters.values() for table in cluster.tables.values())

    def add_stream(self, address: str, name: str | None = None, *, is_live: bool = True) -> Stream:
        self.streams.append(Stream(self.registry, address, name, is_live))
        return self.streams[-1]

    def tick(self, wall: float) -> None:
        for stream in self.streams:
            stream.tick(wall)

    def with_age(self, row: ExchangeRow) -> ExchangeRow:
        """Give an open row its age so far, and say whether that is slow."""
        if row.status != "open":
            return row
        cluster = self.clusters[row.source]
        return cluster.exchanges.with_age(row, cluster.clock.now)


class Baseline:
    def __init__(self, fleet: "Fleet") -> None:
        """Take the earlier run's model, which must not change again. Of several jobs with one name, the last counts."""
        self.fleet = fleet
        tables = [cluster.jobs for cluster in fleet.clusters.values()]
        jobs = [job for table in tables for job in table.by_id.values()]
        self._only_job = jobs[0].id if len(jobs) == 1 else None
        self._ids_and_names = {(job.id, job.name) for job in jobs}
        self._id_by_name = {job.name: job.parent or job.id for job in jobs if job.name}
        lanes = [(job, _lanes(phases)) for t in tables for job in t.by_id.values() if (phases := t.phases.of(job.id))]
        self.has_phases = bool(lanes)
        self._only = lanes[0][1] if len(lanes) == 1 else None
        self._by_id_and_name = {(job.id, job.name): each for job, each in lanes}
        self._by_name = {job.name: each for job, each in lanes if job.name}

    def matching_sources(self, sources: Iterable[str], present: "Fleet") -> dict[str, str]:
        """Return the earlier source of each of these that has one: that of its name, else the only one."""
        earlier = [name for name, cluster in self.fleet.clusters.items() if cluster.exchanges.last_seq]
        if len(earlier) != 1 or earlier[0] in present.clusters:
            return {source: source for source in sources if source in earlier}
        is_alone = len(present.clusters) == 1
        return {source: earlier[0] for source in sources if is_alone or present.clusters[source].exchanges.last_seq}

    def matching_jobs(self, names: Iterable[str], present: "Fleet") -> tuple[str, ...]:
        """Return what the earlier run calls these jobs, matched as for phases. An unreported job keeps its id."""
        if self._only_job is not None:
            return (self._only_job,)
        partners: set[str | None] = set()
        for name in names:
            tables = [cluster.jobs for cluster in present.clusters.values()]
            jobs = [table.by_id[job_id] for table in tables for job_id in table.ids_named(name)]
            if not jobs:
                partners.add(name)
            for job in jobs:
                is_same = (job.id, job.name) in self._ids_and_names
                partners.add(job.id if is_same else self._id_by_name.get(job.name or ""))
        return tuple(sorted(filter(None, partners)))

    def pair_phases(self, job: Job, phases: Iterable[Phase]) -> list[PhasePair]:
        """Return the job's phases and the earlier job's, side by side; or nothing if it has no earlier job."""
        earlier = self._only or self._by_id_and_name.get((job.id, job.name)) or self._by_name.get(job.name or "")
        if not earlier:
            return []
        lanes = _lanes(phases)
        partners = _partners(lanes, earlier)
        return [
            PhasePair(process, *pair)
            for process, lane in lanes.items()
            for pair in _side_by_side(lane, partners.get(process, []))
        ]


def _lanes(phases: Iterable[Phase]) -> Lanes:
    lanes: Lanes = {}
    for phase in sorted(phases, key=lambda phase: (phase.started is None, phase.started or 0)):
        lanes.setdefault(phase.process or None, []).append(phase)
    return lanes


def _partners(lanes: Lanes, earlier: Lanes) -> Lanes:
    """Find each process's earlier phases. Ids such as pids differ between runs, and then the order decides."""
    if len(earlier) == 1 and earlier.keys().isdisjoint(lanes):
        return dict.fromkeys(lanes, next(iter(earlier.values())))
    strangers = [process for process in lanes if process is not None and process not in earlier]
    unclaimed = [lane for process, lane in earlier.items() if process is not None and process not in lanes]
    return earlier | dict(zip(strangers, unclaimed, strict=False))


def _side_by_side(lane: list[Phase], earlier: list[Phase]) -> Iterable[tuple[Phase | None, Phase | None]]:
    """Pair the n-th phase of a name with the n-th of that name; or by position, where one side has no names."""
    if not (any(phase.name for phase in lane) and any(phase.name for phase in earlier)):
        return zip_longest(lane, earlier)
    unpaired = dict(_by_occurrence(earlier))
    pairs = [(phase, unpaired.pop(key, None)) for key, phase in _by_occurrence(lane)]
    return [*pairs, *((None, phase) for phase in unpaired.values())]


def _by_occurrence(lane: list[Phase]) -> Iterator[tuple[tuple[str, int], Phase]]:
    seen: Counter[str] = Counter()
    for phase in lane:
        name = (phase.name or "").strip().casefold()
        seen[name] += 1
        yield (name, seen[name]), phase
