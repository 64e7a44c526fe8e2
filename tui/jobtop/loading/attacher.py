"""Asks the sources to attach to jobs, for `--attach` and for the key."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from jobtop.model.cluster import Cluster
from jobtop.model.jobs.table import is_running
from jobtop.protocol.events import MAX_ID_CHARS
from jobtop.protocol.requests import Attach, RequestError
from jobtop.session import Session
from jobtop.timing.background import in_background

_EVENTS_WAIT_S = 10


async def attach(session: Session, cluster: Cluster, job: str) -> str | None:
    """Attach to a job and wait for its first samples. Return one line on why that failed, if it did."""
    try:
        loaded = await session.ask(cluster.name, Attach(job=job))
    except RequestError as error:
        # The source's own failures name the job already.
        return str(error) if error.code == "failed" else f"cannot attach to job {job}: {error}"
    await session.until(lambda: (cluster.loaded_at or 0) >= loaded.loaded_at, _EVENTS_WAIT_S)
    return None


class Attacher:
    """Attaches to the jobs that the user has named, and tells `report` of each failure."""

    def __init__(self, session: Session, jobs: Sequence[str], report: Callable[[str], None]) -> None:
        self._session = session
        self._jobs = [name for name in dict.fromkeys(jobs) if 0 < len(name) <= MAX_ID_CHARS]
        self._report = report

    async def attach_once(self) -> None:
        """Attach to each job as it is now. Where no jobs could be listed, that is the failure to report."""
        if any(cluster.has_data("jobs") for cluster in self._session.fleet.clusters.values()):
            await asyncio.gather(*map(self._attach, self._jobs))

    async def run(self) -> None:
        """Attach to each job until cancelled: now, whenever it starts a run, and after a new connection."""
        await asyncio.gather(*map(self._follow, self._jobs))

    def running(self) -> AbstractAsyncContextManager[None]:
        """Run for the length of a `with` block."""
        return in_background(self.run())

    async def _follow(self, name: str) -> None:
        tried_for: Hashable = None
        while True:
            await self._session.until(partial(self._is_due, name, tried_for), None, is_urgent=tried_for is None)
            tried_for = self._state_of(name)
            await self._attach(name)

    def _is_due(self, name: str, tried_for: Hashable) -> bool:
        clusters = self._session.fleet.clusters.values()
        if any("jobs" in each.syncing for each in clusters if each.can_attach):
            return False
        if tried_for is None:
            is_listed = any("jobs" in each.synced for each in self._attachable_clusters() or clusters)
            return is_listed and self._session.has_result_from_all()
        state = self._state_of(name)
        return bool(state) and state != tried_for

    def _state_of(self, name: str) -> Hashable:
        """Return what identifies a job's present run and the connection to it. It is empty unless the job runs."""
        return tuple(
            (cluster.name, cluster.first_relays, job.restarts)
            for cluster in self._attachable_clusters()
            if (job := cluster.jobs.by_id.get(cluster.jobs.resolve_alias(name))) and is_running(job)
        )

    def _attachable_clusters(self) -> list[Cluster]:
        return [cluster for cluster in self._session.fleet.clusters.values() if cluster.can_attach]

    async def _attach(self, name: str) -> None:
        attachable = self._attachable_clusters()
        with_job = [cluster for cluster in attachable if cluster.jobs.ids_named(name)]
        if len(with_job) > 1:
            self._report(f"cannot attach to job {name}: more than one source has a job of that id")
        elif not attachable:
            self._report(f"cannot attach to job {name}: no source can attach to jobs")
        elif failure := await attach(self._session, (with_job or attachable)[0], name):
            self._report(failure)
