"""Remembers figures that are costly to work out for a job, until its cluster's jobs or processes change."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Job

T = TypeVar("T")
_MAX_REMEMBERED = 2000


class JobCache(Generic[T]):
    """Wraps a function of a job. One may have 10,000 tasks or processes, and each redraw asks several times."""

    def __init__(self, compute: Callable[[Cluster, Job], T]) -> None:
        self._compute = compute
        self._known: WeakKeyDictionary[Cluster, tuple[Hashable, dict[str, T]]] = WeakKeyDictionary()

    def __call__(self, cluster: Cluster, job: Job) -> T:
        versions = cluster.jobs.version, cluster.jobs.processes.version
        known_at, known = self._known.get(cluster, (None, {}))
        if known_at != versions or len(known) >= _MAX_REMEMBERED:
            known = {}
            self._known[cluster] = versions, known
        if job.id not in known:
            known[job.id] = self._compute(cluster, job)
        return known[job.id]
