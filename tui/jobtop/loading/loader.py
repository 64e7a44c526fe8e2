"""Asks each source for its finished jobs and for the watched ones: once for a command, or whenever there is cause."""

import asyncio
import getpass
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Literal, NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import FINISHED_JOB_STATES, MAX_ID_CHARS
from jobtop.protocol.requests import MAX_NAMED_JOBS, Loaded, LoadJobs, RequestError, name_of
from jobtop.session import Session, SourceReader
from jobtop.timing.background import in_background
from jobtop.timing.backoff import Backoff

if TYPE_CHECKING:
    from jobtop.loading.error_lines import ErrorLineReader

ErrorLines = Literal["none", "watched", "all"]
DEFAULT_WINDOW_S = 86400
"""How far back the dashboard shows the user's jobs."""
WINDOW_REST_S = 30.0
"""The least time between two requests for the jobs that have ended meanwhile."""
NAMED_REST_S = 1.0
LATE_RECORDS_WAIT_S = 6
"""How long a command waits for the record of a job that has just ended."""
ERROR_LINES_WAIT_S = 10
_RECENT_S = 1800
"""How recent a failure must be to head the dashboard, and so to have its error line read unasked."""
_EVENTS_WAIT_S = 60


class _RepeatedLoad(NamedTuple):
    """Something that is loaded again whenever there is cause."""

    state: Callable[[], Hashable]
    """Returns a value that changes when the load is due."""
    load: Callable[[], Awaitable[bool]]
    """Returns False if it must be tried again."""
    rest_s: float
    """The least time before the next load, unless the user asks for it."""


class JobLoader:
    """Sends `LoadJobs` to the sources that accept it, and then has the error lines of failed jobs read."""

    def __init__(self, session: Session, since: float | None, *, default_window_s: float | None = None) -> None:
        """`since` is the user's own choice, and is for everyone's jobs. The default window is only for the user's."""
        self.failures: dict[str, str] = {}
        """Why a source's records could not be read, by its name."""
        self._session = session
        self._since = since
        self._default_since = None if default_window_s is None else time.time() - default_window_s
        self._error_lines: ErrorLineReader | None = None

    def without_history(self) -> Iterator[str]:
        """Yield a note for each live source that cannot go back to the time that the user asked for."""
        if self._since is None:
            return
        for reader, cluster in self._clusters():
            if not cluster.is_from_file and not _accepts_loading(reader, cluster):
                yield f"{cluster.name} offers no history, so --since adds no jobs to it"

    def with_unread_history(self) -> Iterator[str]:
        """Yield a note for each source that can go back in time, if the user asked for no time."""
        if self._since is not None:
            return
        for reader, cluster in self._clusters():
            if _accepts_loading(reader, cluster):
                yield f"{cluster.name} may no longer list jobs that have ended; add --since 24h to read its history"

    async def load(self, *, with_window: bool = True, error_lines: ErrorLines = "watched") -> None:
        """Load once, from the sources as they are now. `error_lines` says of which jobs those are read."""
        async with asyncio.TaskGroup() as tasks:
            for reader, cluster in self._clusters():
                tasks.create_task(self._load_once(reader, cluster, error_lines, with_window=with_window))

    async def run(self, *, with_error_lines: bool) -> None:
        """Keep loading until cancelled: after a connection or a refresh, and when jobs end or are watched."""
        streams = [reader.stream for reader in self._session.readers]
        followed: list[Cluster] = []

        def has_new_cluster() -> bool:
            return sum(len(stream.clusters) for stream in streams) > len(followed)

        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._session.until(has_new_cluster, None, is_urgent=not followed)
                for reader, cluster in self._clusters():
                    if cluster not in followed:
                        followed.append(cluster)
                        for repeated in self._repeated_loads(reader, cluster, with_error_lines=with_error_lines):
                            tasks.create_task(self._repeat(reader, cluster, repeated))

    def running(self, *, with_error_lines: bool = False) -> AbstractAsyncContextManager[None]:
        """Run for the length of a `with` block. A relay or a recorder must read no error lines, to pass on none."""
        return in_background(self.run(with_error_lines=with_error_lines))

    def _clusters(self) -> list[tuple[SourceReader, Cluster]]:
        return [(reader, cluster) for reader in self._session.readers for cluster in reader.stream.clusters.values()]

    async def _load_once(
        self, reader: SourceReader, cluster: Cluster, error_lines: ErrorLines, *, with_window: bool
    ) -> None:
        deadline = time.monotonic() + LATE_RECORDS_WAIT_S

        async def ask_until_complete(ask: Callable[[SourceReader, Cluster], Awaitable[bool]]) -> None:
            while not await ask(reader, cluster) and cluster.name not in self.failures and time.monotonic() < deadline:
                await asyncio.sleep(NAMED_REST_S)

        if _is_ready(reader, cluster):
            await ask_until_complete(self._ask_for_named)
            if with_window:
                await ask_until_complete(self._ask_for_window)
        if error_lines == "none":
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(ERROR_LINES_WAIT_S):
                job_ids = set(cluster.jobs.by_id) if error_lines == "all" else self._watched_ids(cluster)
                await self._read_error_lines(cluster, job_ids)

    def _repeated_loads(
        self, reader: SourceReader, cluster: Cluster, *, with_error_lines: bool
    ) -> Iterator[_RepeatedLoad]:
        ends = _EndCounter(cluster, self._session, None if self._since is not None else _user_of(cluster))

        def connection() -> Hashable:
            return cluster.first_relays, cluster.accepts, reader.source.requests.refresh_count

        def named_state() -> Hashable:
            return connection(), self._session.watched_jobs, ends.update().of_watched

        def window_state() -> Hashable:
            return connection(), ends.update().of_user

        yield _RepeatedLoad(named_state, partial(self._ask_for_named, reader, cluster), NAMED_REST_S)
        if self._since is not None or self._default_since is not None:
            yield _RepeatedLoad(window_state, partial(self._ask_for_window, reader, cluster), WINDOW_REST_S)
        if with_error_lines:

            def failures_state() -> Hashable:
                return named_state(), ends.of_user, cluster.loaded_at

            yield _RepeatedLoad(failures_state, partial(self._read_shown_error_lines, cluster), NAMED_REST_S)

    async def _repeat(self, reader: SourceReader, cluster: Cluster, repeated: _RepeatedLoad) -> None:
        """Run a load whenever its state has changed. One that fails is tried again, less and less often."""
        state, load, rest_s = repeated
        session, requests = self._session, reader.source.requests
        backoff = Backoff(2 * NAMED_REST_S, longest_s=300)
        done_for: Hashable = None
        retry_at = inf
        asked: Hashable = None

        def is_due() -> bool:
            return _is_ready(reader, cluster) and (state() != done_for or time.monotonic() >= retry_at)

        def has_user_asked() -> bool:
            return asked != (requests.refresh_count, session.watched_jobs)

        while True:
            await session.until(is_due, None, is_urgent=done_for is None)
            done_for, asked = state(), (requests.refresh_count, session.watched_jobs)
            if await load():
                backoff.reset()
                retry_at = inf
                await session.until(has_user_asked, rest_s, is_urgent=False)
            else:
                retry_at = time.monotonic() + backoff.next_delay_s()

    async def _ask_for_window(self, reader: SourceReader, cluster: Cluster) -> bool:
        if self._since is not None:
            return await self._ask(reader, cluster, LoadJobs(since=self._since))
        return await self._ask(reader, cluster, LoadJobs(since=self._default_since, user=_user_of(cluster)))

    async def _ask_for_named(self, reader: SourceReader, cluster: Cluster) -> bool:
        names = tuple(name for name in self._session.watched_jobs if 0 < len(name) <= MAX_ID_CHARS)
        requests = [LoadJobs(jobs=names[at : at + MAX_NAMED_JOBS]) for at in range(0, len(names), MAX_NAMED_JOBS)]
        return all([await self._ask(reader, cluster, request) for request in requests])

    async def _ask(self, reader: SourceReader, cluster: Cluster, request: LoadJobs) -> bool:
        """Ask, and wait for the events. Return whether there is no need to ask again."""
        if not _accepts_loading(reader, cluster):
            return True
        try:
            loaded = await self._session.ask(cluster.name, request)
        except RequestError as error:
            self.failures[cluster.name] = str(error)
            return error.code in ("not_supported", "invalid")
        self.failures.pop(cluster.name, None)
        await self._session.until(partial(_has_events_of, loaded, reader, cluster), _EVENTS_WAIT_S)
        if (cluster.loaded_at or 0) < loaded.loaded_at:
            self.failures[cluster.name] = "the source stopped before it had sent them all"
        elif loaded.failure:
            self.failures[cluster.name] = loaded.failure
        return not (loaded.is_incomplete or cluster.name in self.failures)

    def _watched_ids(self, cluster: Cluster) -> set[str]:
        return {job_id for name in self._session.watched_jobs for job_id in cluster.jobs.ids_named(name)}

    async def _read_shown_error_lines(self, cluster: Cluster) -> bool:
        """Read the error lines of the watched jobs, and of the user's recent failures where a source has only those."""
        ids, since = self._watched_ids(cluster), cluster.clock.now - _RECENT_S
        if cluster.only_user:
            failed = (job for job in cluster.jobs.by_id.values() if job.state == "failed")
            ids |= {job.id for job in failed if job.user == cluster.only_user and (end_of(job) or 0) >= since}
        await self._read_error_lines(cluster, ids)
        return True

    async def _read_error_lines(self, cluster: Cluster, job_ids: set[str]) -> None:
        # The files that a recording names may be another job's by now.
        if job_ids and not cluster.is_from_file:
            from jobtop.loading.error_lines import ErrorLineReader

            self._error_lines = self._error_lines or ErrorLineReader(self._session)
            await self._error_lines.read(cluster, job_ids)


class _EndCounter:
    """Counts the jobs that have ended or been requeued since it began, by the cluster's change log."""

    def __init__(self, cluster: Cluster, session: Session, user: str | None) -> None:
        self.of_user = self.of_watched = 0
        self._cluster = cluster
        self._session = session
        self._user = user
        self._last_seq, self._jobs_version = cluster.changes.last_seq, cluster.jobs.version

    def update(self) -> "_EndCounter":
        """Count the changes since the last call."""
        changes, jobs = self._cluster.changes, self._cluster.jobs.by_id
        # Most changes may be those of nodes.
        if self._cluster.jobs.version != self._jobs_version:
            watched = set(self._session.watched_jobs)
            for change in changes.after(self._last_seq):
                has_ended = change.new_state in FINISHED_JOB_STATES or change.old_state == "running"
                if change.kind == "job" and has_ended and (job := jobs.get(change.id)):
                    self.of_user += self._user in (None, job.user)
                    self.of_watched += not watched.isdisjoint((job.id, job.parent, *(job.aliases or ())))
        self._last_seq, self._jobs_version = changes.last_seq, self._cluster.jobs.version
        return self


def _accepts_loading(reader: SourceReader, cluster: Cluster) -> bool:
    return name_of(LoadJobs) in cluster.accepts and not cluster.is_from_file and not reader.stream.has_ended


def _is_ready(reader: SourceReader, cluster: Cluster) -> bool:
    """Return whether a cluster is connected, and is not in the middle of its first listing of jobs."""
    return reader.stream.is_connected and ("jobs" in cluster.synced or "jobs" not in cluster.syncing)


def _has_events_of(loaded: Loaded, reader: SourceReader, cluster: Cluster) -> bool:
    return (cluster.loaded_at or 0) >= loaded.loaded_at or reader.stream.has_ended or not reader.stream.is_connected


def _user_of(cluster: Cluster) -> str:
    with suppress(KeyError, OSError):
        return cluster.only_user or getpass.getuser()
    return "?"
