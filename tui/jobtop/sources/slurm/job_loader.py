"""Answers the requests that take a look-up: finished jobs from the database, and a job's script."""

import asyncio
import pwd
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from math import inf
from typing import NamedTuple

from jobtop.errors import SourceError
from jobtop.protocol.events import Event, replace
from jobtop.protocol.requests import Loaded, LoadJobs
from jobtop.sampling.users import own_user_name
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.polling import to_plain_data
from jobtop.sources.slurm.accounting.database import Database, NoAccounting, WindowRefused, split_into_queries
from jobtop.sources.slurm.accounting.jobs import RecordedJob
from jobtop.sources.slurm.accounting.log_search import named_logs, search_logs
from jobtop.sources.slurm.accounting.records import RECORDS_LATE_S, ListedRun
from jobtop.sources.slurm.field_parsers import parse_int
from jobtop.sources.slurm.job_ids import job_number, numbers_by_name, numbers_of, records_with_numbers
from jobtop.sources.slurm.jobs import is_finished
from jobtop.sources.slurm.pending.explainer import Explainer
from jobtop.sources.slurm.queue import JobQueue
from jobtop.sources.slurm.records import JobRecord
from jobtop.sources.slurm.step_reader import StepReader
from jobtop.timing.pacing import Pacer
from jobtop.timing.threads import run_in_daemon_thread

MAX_WINDOW_RUNS = 100_000
MAX_TASKS_WITH_STEPS = 1000
"""How many tasks have their steps sent, of an array that is named as a whole."""
MAX_LOG_SEARCHES = 1000
"""How many of one query's jobs have their logs searched for."""
LOG_SEARCH_TIMEOUT_S = 3
RETRY_AFTER_S = 5
"""A failure is given again for this long, so that many viewers do not queue up behind a frozen slurmdbd."""


class _Window(NamedTuple):
    """A period whose finished jobs have been listed."""

    since: float
    until: float


class SlurmJobLoader:
    """Handles `LoadJobs`. sacct runs beside the polls, and what it gives joins the queue between two of them."""

    def __init__(
        self,
        requests: PollRequests,
        queue: JobQueue,
        steps: StepReader,
        explainer: Explainer,
        explain_waits: Callable[[Collection[str]], Awaitable[list[Event]]],
        *,
        lists_all_users: bool,
    ) -> None:
        """`explain_waits` lists and explains some jobs. It is called only between polls."""
        self.database = Database(queue.recorded)
        self._requests = requests
        self._queue = queue
        self._steps = steps
        self._explainer = explainer
        self._explain_waits = explain_waits
        self._lists_all_users = lists_all_users
        self._pacer = Pacer()
        self._windows: dict[str | None, _Window] = {}
        """What has been listed, by user."""
        self._unsent: list[RecordedJob] = []
        self._slow_log_search: asyncio.Task[dict[str, list[str]]] | None = None
        self._failure: SourceError | None = None
        self._failed_at = -inf
        self._window_failure: SourceError | None = None
        """Why the last window was refused. slurmdbd may still answer by id, so this is apart from `_failure`."""
        self._is_truncated = False

    @property
    def note(self) -> str | None:
        """What the jobs lack of the database's records."""
        if self._failure is not None:
            return f"no history or efficiency: {self._failure}"
        if self._window_failure is not None:
            return f"no history: {self._window_failure}"
        return f"history has only the latest {MAX_WINDOW_RUNS:,} jobs" if self._is_truncated else None

    async def load(self, request: LoadJobs) -> Loaded:
        """Add to the stream what a request asks for."""
        names = numbers_by_name(request.jobs)
        user = self._user_for(request)
        # First what the controller knows, which a frozen slurmdbd must not hold up.
        await self._send(names)
        listed = self._listed(set(names.values())) if request.jobs else self._listed_of(user)
        try:
            if request.jobs:
                await self._load_named(names, listed)
            else:
                await self._load_window(request.since, user, listed)
        except SourceError as error:
            if error not in (self._failure, self._window_failure):
                self._failure, self._failed_at = error, time.monotonic()
            failure = None if isinstance(error, NoAccounting) else str(error)
            return Loaded(loaded_at=await self._send(names), failure=failure)
        is_wanted = bool(request.jobs) or request.since is not None
        is_in_neither = not listed and not self._queue.recorded.unfinished.isdisjoint(names.values())
        is_incomplete = is_in_neither or (is_wanted and any(map(self._is_awaited, listed)))
        return Loaded(loaded_at=await self._send(names), is_incomplete=is_incomplete)

    def _user_for(self, request: LoadJobs) -> str | None:
        """Return whose jobs are meant. A viewer's name may not be one of this cluster's."""
        if self._lists_all_users:
            with suppress(KeyError, ValueError):
                return request.user and pwd.getpwnam(request.user).pw_name
        return own_user_name()

    def _listed(self, numbers: Collection[str]) -> list[JobRecord]:
        return records_with_numbers(self._queue.records.values(), numbers)

    def _listed_of(self, user: str | None) -> list[JobRecord]:
        return [job for job in self._queue.records.values() if user in (None, job.user)]

    def _is_recorded(self, listed: JobRecord) -> bool:
        job = self._queue.recorded.get(listed.id)
        return job is not None and job.is_final and job.is_run_of(listed)

    def _is_awaited(self, listed: JobRecord) -> bool:
        """Return whether a job has just ended a run, and the database has yet to say so."""
        is_recent = is_finished(listed) and time.time() - (parse_int(listed.ended) or 0) < RECORDS_LATE_S
        return is_recent and bool(listed.nodes) and not self._is_recorded(listed)

    def _lacks_record(self, listed: JobRecord) -> bool:
        """Return whether the database should know more of a listed job, or of its array, than is stored."""
        if listed.is_in_array and listed.array_id not in self._queue.recorded:
            return True
        return is_finished(listed) and not listed.is_range and not self._is_recorded(listed)

    def _lacks_earlier_runs(self, listed: JobRecord) -> bool:
        job = self._queue.recorded.get(listed.id)
        return not is_finished(listed) and (parse_int(listed.restarts) or 0) > (len(job.earlier_runs) if job else 0)

    async def _load_named(self, names: dict[str, str], listed: list[JobRecord]) -> None:
        store = self._queue.recorded
        # Any task of an array that still runs may have come and gone between two polls.
        running_arrays = (job for job in listed if job.is_in_array and not is_finished(job))
        lacking = (job for job in listed if self._lacks_record(job) or self._lacks_earlier_runs(job))
        numbers = {job_number(job.id) for job in (*running_arrays, *lacking)}
        for number in map(store.number_of, {*names.values(), *self._explainer.forgotten} - numbers_of(listed)):
            jobs = store.of(number)
            if number in store.unfinished or not jobs or not all(job.is_final for job in jobs):
                numbers.add(number)
        await self._load_runs(await self._list_jobs(numbers))
        named = list(self._named_jobs(names))
        await self._find_logs(named)
        self._unsent += named

    async def _load_window(self, since: float | None, user: str | None, listed: list[JobRecord]) -> None:
        """Load the jobs that ended since a time, and with or without one, the forgotten tasks of listed arrays."""
        if since is None:
            arrays = {job.array_id for job in listed if job.is_in_array and self._lacks_record(job)}
            await self._load_runs(await self._list_jobs(arrays))
            return
        now, known = time.time(), self._windows.get(user)
        covered = known if known is not None and known.since <= since else None
        runs = await self._list_window(covered.until - RECORDS_LATE_S if covered else since, user)
        in_window = {run.id for run in runs}
        numbers = {job_number(job.id) for job in listed if job.id not in in_window and self._lacks_record(job)}
        numbers |= {job_number(job.id) for job in listed if not job.is_range and self._lacks_earlier_runs(job)}
        # An array that had tasks to come when it was last asked about may be whole now.
        unfinished = self._queue.recorded.unfinished - {job.array_id for job in listed if not is_finished(job)}
        numbers |= unfinished.intersection(map(job_number, in_window))
        await self._load_runs(runs + await self._list_jobs(numbers))
        self._windows[user] = _Window(since, now) if covered is None else covered._replace(until=now)

    async def _list_window(self, since: float, user: str | None) -> list[ListedRun]:
        self._raise_recent_failure()
        try:
            runs = await self.database.list_window(since, user)
        except WindowRefused as error:
            self._window_failure = error
            raise
        self._failure = self._window_failure = None
        self._is_truncated = self._is_truncated or len(runs) > MAX_WINDOW_RUNS
        return runs[:MAX_WINDOW_RUNS]

    async def _list_jobs(self, numbers: Collection[str]) -> list[ListedRun]:
        if not numbers:
            return []
        self._raise_recent_failure()
        runs = await self.database.list_jobs(sorted(numbers))
        self._failure = None
        self._queue.mark_arrays_changed(numbers)
        return runs

    async def _load_runs(self, runs: Sequence[ListedRun]) -> None:
        """Read the runs a query at a time. One query's jobs are sent while slurmdbd works on the next."""
        async with asyncio.TaskGroup() as sending:
            try:
                for some in split_into_queries(runs):
                    jobs = await self.database.read_new(some)
                    self._unsent += jobs
                    if jobs:
                        sending.create_task(self._send_with_logs(jobs))
                return
            except SourceError as error:
                failure = error
        raise failure

    async def _send_with_logs(self, jobs: list[RecordedJob]) -> None:
        user = own_user_name()
        self._unsent += await self._find_logs([job for job in jobs if job.record.user == user or job.has_exact_logs])
        await self._requests.add_to_stream(self._unsent_events)

    def _raise_recent_failure(self) -> None:
        is_recent = time.monotonic() - self._failed_at < RETRY_AFTER_S
        if self._failure is not None and (is_recent or isinstance(self._failure, NoAccounting)):
            raise self._failure

    def _named_jobs(self, names: dict[str, str]) -> Iterator[RecordedJob]:
        """Yield the stored jobs with the named numbers, with all their tasks."""
        store = self._queue.recorded
        for number in set(map(store.number_of, names.values())):
            yield from store.of(number)

    async def _find_logs(self, jobs: Iterable[RecordedJob]) -> list[RecordedJob]:
        """Give forgotten jobs their log files, the failed ones first. Return those that got any."""
        lacking = [job for job in jobs if not (job.has_logs_resolved or job.record.id in self._queue.records)]
        found = {job.record.id: named_logs(job) for job in lacking if job.has_exact_logs}
        unknown = [job for job in lacking if not job.has_exact_logs]
        unknown = sorted(unknown, key=lambda job: job.event.state != "failed")[:MAX_LOG_SEARCHES]
        # No new search starts while an earlier one is stuck, as on a dead mount.
        if unknown and (self._slow_log_search is None or self._slow_log_search.done()):
            search = asyncio.create_task(run_in_daemon_thread(partial(search_logs, unknown)))
            await asyncio.wait([search], timeout=LOG_SEARCH_TIMEOUT_S)
            if search.done():
                found |= {job.record.id: [] for job in unknown} | search.result()
            else:
                self._slow_log_search = search
        for job in lacking:
            job.has_logs_resolved = job.record.id in found
            if paths := found.get(job.record.id):
                job.event = replace(job.event, log_files=tuple(paths))
        return [job for job in lacking if found.get(job.record.id)]

    async def _send(self, names: dict[str, str]) -> float:
        """Send the unsent jobs, the explanations of waits, and the steps of the named jobs."""

        async def make_events() -> list[object]:
            jobs = await self._unsent_events()
            waits = await self._explain_waits(names)
            steps = await self._pacer.collect(self._step_events(names))
            return [*jobs, *await to_plain_data([*waits, *steps])]

        return await self._requests.add_to_stream(make_events)

    async def _unsent_events(self) -> list[object]:
        jobs, self._unsent = {job.record.id: job for job in self._unsent}, []
        events = await self._pacer.collect(self._queue.add_recorded(jobs.values(), time.time()))
        return await to_plain_data(list(chain.from_iterable(events)))

    def _step_events(self, names: dict[str, str]) -> Iterator[Event]:
        jobs = [job for job in self._named_jobs(names) if job.record.has_id_in(names) and not job.record.is_range]
        jobs.sort(key=lambda job: (job.record.id not in names, job.event.state != "failed"))
        for job in jobs[:MAX_TASKS_WITH_STEPS]:
            listed = self._queue.records.get(job.record.id)
            if job.is_final and (listed is None or job.is_run_of(listed)):
                self._steps.forget(job.record.id)
                yield from job.step_events()
            if job.is_final or listed is not None:
                yield from job.earlier_run_events()
