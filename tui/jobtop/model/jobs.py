"""A source's jobs, with their processes and phases."""

from collections.abc import Collection, Hashable, Iterator
from itertools import chain
from typing import Generic, TypeVar

from msgspec.structs import replace

from jobtop.model.checkpoint import Mutable
from jobtop.model.events import FINISHED_JOB_STATES, Job, Phase, Process
from jobtop.model.records import merge, oldest

MAX_JOBS = 120_000
MAX_PARTS = 200_000
"""Processes, and as many phases."""

P = TypeVar("P", Process, Phase)


class Parts(Mutable, Generic[P]):
    """Processes or phases, grouped by job."""

    def __init__(self) -> None:
        self.by_job: dict[str, dict[Hashable, P]] = {}
        self.count = 0
        self.version = 0
        self.evicted = 0
        self.restated: set[tuple[str, Hashable]] | None = None

    def __iter__(self) -> Iterator[P]:
        return chain.from_iterable(parts.values() for parts in self.by_job.values())

    def of(self, job_id: str) -> Collection[P]:
        return self.by_job[job_id].values() if job_id in self.by_job else ()

    def upsert(self, key: Hashable, event: P) -> None:
        if event.removed:
            self.remove(event.job, key)
            return
        parts = self.by_job.setdefault(event.job, {})
        old = parts.get(key)
        part = merge(old, event)
        if self.restated is not None:
            self.restated.add((event.job, key))
        if part != old:
            parts[key] = part
            self.version += 1
            self.count += old is None
            if self.count > MAX_PARTS:
                self._evict()

    def remove(self, job_id: str, key: Hashable) -> None:
        parts = self.by_job.get(job_id)
        if parts and parts.pop(key, None):
            self.count -= 1
            self.version += 1
            if not parts:
                del self.by_job[job_id]
            if self.restated is not None:
                self.restated.discard((job_id, key))

    def remove_job(self, job_id: str) -> None:
        for key in list(self.by_job.get(job_id, ())):
            self.remove(job_id, key)

    def _evict(self) -> None:
        for job_id, key in oldest(((job_id, key) for job_id, parts in self.by_job.items() for key in parts), MAX_PARTS):
            self.remove(job_id, key)
            self.evicted += 1


class JobTable(Mutable):
    def __init__(self) -> None:
        self.by_id: dict[str, Job] = {}
        self.processes: Parts[Process] = Parts()
        self.phases: Parts[Phase] = Parts()
        self.version = 0
        self.evicted = 0
        self.restated: set[str] | None = None
        self._finished: dict[str, None] = {}
        """Ids in the order in which they finished, which is the order of eviction."""
        self._by_other_name: dict[str, set[str]] = {}

    @property
    def unfinished_count(self) -> int:
        return len(self.by_id) - len(self._finished)

    def answering_to(self, name: str) -> set[str]:
        """Return the ids of the jobs whose id, parent or alias is `name`."""
        return self._by_other_name.get(name, set()) | ({name} & self.by_id.keys())

    def nodes_of(self, job: Job) -> Collection[str]:
        """Return where a job runs: the nodes that it lists, else those of its processes."""
        return job.nodes or {process.node for process in self.processes.of(job.id) if process.node}

    def upsert(self, event: Job, now: float) -> None:
        if event.removed:
            self._remove(event.id)
            return
        old = self.by_id.get(event.id)
        job = merge(old, event)
        if job.state not in FINISHED_JOB_STATES:
            if job.seen_finished is not None:
                job = replace(job, seen_finished=None)
        elif job.seen_finished is None:
            job = replace(job, seen_finished=now if event.ts is None else event.ts)
        if job != old:
            self._store(old, job)
        if self.restated is not None:
            self.restated.add(job.id)

    def upsert_part(self, event: Process | Phase, now: float) -> None:
        job = self.by_id.get(event.job)
        if not event.removed and (job is None or job.state is None):
            # A job known only through its parts lives as long as they are restated.
            self.upsert(Job(id=event.job), now)
        if isinstance(event, Process):
            self.processes.upsert(event.id, event)
        else:
            self.phases.upsert((event.process or None, event.id), event)

    def shift_finishes(self, shift_s: float) -> None:
        for job in map(self.by_id.__getitem__, self._finished):
            self.by_id[job.id] = replace(job, seen_finished=max(0, (job.seen_finished or 0) + shift_s))
            self.version += 1

    def clear(self) -> None:
        for job_id in list(self.by_id):
            self._remove(job_id)

    def end_job_sync(self, now: float) -> None:
        restated, self.restated = self.restated, None
        if restated is not None:
            for job_id in sorted(self.by_id.keys() - self._finished.keys() - restated):
                self.upsert(Job(id=job_id, state="unknown"), now)

    def end_process_sync(self) -> None:
        restated, self.processes.restated = self.processes.restated, None
        if restated is not None:
            for process in [p for p in self.processes if p.run_ended is None and (p.job, p.id) not in restated]:
                self.processes.remove(process.job, process.id)

    def _store(self, old: Job | None, job: Job) -> None:
        if old is not None:
            self._forget_names(old)
        elif len(self.by_id) >= MAX_JOBS:
            for job_id in oldest(self._finished or self.by_id, MAX_JOBS):
                self._remove(job_id)
                self.evicted += 1
        self.by_id[job.id] = job
        self.version += 1
        for name in _other_names(job):
            self._by_other_name.setdefault(name, set()).add(job.id)
        if job.seen_finished is None:
            self._finished.pop(job.id, None)
        else:
            self._finished[job.id] = None

    def _remove(self, job_id: str) -> None:
        if job := self.by_id.pop(job_id, None):
            self.version += 1
            self._forget_names(job)
            self._finished.pop(job_id, None)
            self.processes.remove_job(job_id)
            self.phases.remove_job(job_id)
            if self.restated is not None:
                self.restated.discard(job_id)

    def _forget_names(self, job: Job) -> None:
        for name in _other_names(job):
            self._by_other_name[name].discard(job.id)
            if not self._by_other_name[name]:
                del self._by_other_name[name]


def _other_names(job: Job) -> set[str]:
    return set(filter(None, (job.parent, *(job.aliases or ()))))


def end_of(job: Job) -> float | None:
    """Return when a job's time stopped, or None while it still counts."""
    if job.ended is not None and (job.state is None or job.state in FINISHED_JOB_STATES):
        return job.ended
    return job.seen_finished
