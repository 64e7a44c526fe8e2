"""Reads the scheduler: subscribe, list the jobs and tasks, then apply notifications and fetch what they leave out."""

import asyncio
import time
from collections.abc import Iterable
from math import inf

from jobtop.errors import SourceError
from jobtop.protocol.events import Event, Job, SourceEvent
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.sources.base import Batches
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.polling import LONGEST_BACKOFF_S, REST_PER_WORK
from jobtop.sources.proactive.client.errors import RestError
from jobtop.sources.proactive.client.messages import JobInfo, SchedulerNotification, TaskInfo
from jobtop.sources.proactive.client.paging import MAX_TASKS, TASKS_PAGE, SchedulerLists
from jobtop.sources.proactive.client.rest import RestClient
from jobtop.sources.proactive.client.subscription import Subscription, subscribe
from jobtop.sources.proactive.translation.jobs import JobTranslator, sort_oldest_first
from jobtop.sources.proactive.translation.nodes import NodeMirror
from jobtop.sources.proactive.translation.status import ServiceStatus
from jobtop.sources.sync_events import full_sync, link_status
from jobtop.timing.throttle import Throttle

KEEP_ALIVE_S = 30.0
"""How often the status is read. Only REST calls keep a session alive, and only they show that it has expired."""
RELIST_S = 300.0
POLL_JOBS_S = 5.0
"""Between lists of the jobs, for a user who gets no events of other users' jobs."""
INITIAL_TASK_JOBS = 100
"""How many jobs have their tasks fetched on connecting. Other jobs' tasks appear as they change."""
_JOBS_PER_ROUND = 8
_MAX_QUEUED_JOBS = 10_000
_FLOOR_S = 1.0
_COALESCE_S = 0.05
_WAKE_S = 0.2


class SchedulerReader:
    """Yields the scheduler's jobs and tasks as events. Keep one across reconnections."""

    def __init__(
        self, api: RestClient, nodes: NodeMirror, status: ServiceStatus, requests: PollRequests, interval_s: float
    ) -> None:
        self._api = api
        self._nodes = nodes
        self._status = status
        self._requests = requests
        self._throttle = Throttle(REST_PER_WORK, shortest_s=interval_s, longest_s=LONGEST_BACKOFF_S)
        """A server that is slow to answer is asked less often."""
        self._jobs = JobTranslator(nodes.node_at)
        self._lists = SchedulerLists(api)
        self._fetch_queue: dict[str, bool] = {}
        """The jobs to fetch again, and whether all their tasks must be, however many."""
        self._task_errors: dict[str, SourceError] = {}
        self._warnings: list[Unreadable] = []
        self._fetched_watched: tuple[str, ...] = ()
        """The watched jobs whose tasks have been fetched."""
        self._refresh_count = 0
        """The source's count when the jobs were last listed."""
        self._listed_at = self._round_due_at = self._status_due_at = 0.0
        self._poll_due_at = inf
        self._is_own_only = False

    async def read(self) -> Batches:
        """Connect once and yield batches, until the login is replaced or a `SourceError` is raised."""
        async with subscribe(self._api) as subscription:
            self._is_own_only = subscription.is_own_only
            # Tasks may have changed while there was no subscription.
            self._jobs.keep_only(())
            note = "tasks of your own jobs only" if self._is_own_only else None
            listing = await self._list_jobs(settles_counts=True)
            await self._read_status()
            yield Batch.of([SourceEvent(scope=("jobs", "processes"), note=note), *listing], "snapshot")
            self._fetched_watched, self._refresh_count = self._watched_jobs(), self._requests.refresh_count
            tasks = await self._sync_tasks(self._fetched_watched)
            yield Batch.of([*tasks, *self._pop_warnings()], "snapshot")
            self._listed_at = self._round_due_at = time.monotonic()
            while self._api.login_count == subscription.login_number:
                status = self._status.text
                if notified := await self._receive_notifications(subscription):
                    yield Batch.of(notified, "notification")
                events = await self._fetch_what_is_due()
                # Even an empty batch makes the source report its new status.
                if events or self._warnings or self._status.text != status:
                    yield Batch.of([*events, *self._pop_warnings()], "snapshot")

    async def _fetch_what_is_due(self) -> list[Event]:
        """Read the status, the list of jobs, and newly watched or queued jobs, each if it is time to."""
        now = time.monotonic()
        events: list[Event] = []
        if now >= self._status_due_at:
            self._fetch_queue |= dict.fromkeys(self._task_errors, True)
            await self._read_status()

        is_refresh_wanted = self._refresh_count != self._requests.refresh_count
        if now - self._listed_at > (_FLOOR_S if is_refresh_wanted else RELIST_S):
            self._listed_at, self._refresh_count, self._fetched_watched = now, self._requests.refresh_count, ()
            events += await self._list_jobs(settles_counts=True)
        elif now >= self._poll_due_at:
            events += await self._list_jobs(settles_counts=False)

        for job in self._jobs.pop_due_starts():
            self._queue_fetch(job, needs_all_tasks=True)
        watched = self._watched_jobs()
        if watched != self._fetched_watched:
            events += await self._fetch_jobs({job: True for job in watched if job not in self._fetched_watched})
            self._fetched_watched = watched
        elif self._fetch_queue and now >= self._round_due_at:
            jobs = sorted(self._fetch_queue, key=lambda job: job not in watched)[:_JOBS_PER_ROUND]
            events += await self._fetch_jobs({job: self._fetch_queue.pop(job) for job in jobs})
            self._round_due_at = now + self._throttle.rest_s(time.monotonic() - now)
        return events

    def _pop_warnings(self) -> list[Unreadable]:
        warnings, self._warnings = self._warnings, []
        return warnings

    def _watched_jobs(self) -> tuple[str, ...]:
        """Return the watched ids that could be ProActive's. They are outside text, and go into URLs."""
        return tuple(job for job in self._requests.watched_jobs if job.isascii() and job.isdigit() and len(job) <= 18)

    async def _receive_notifications(self, subscription: Subscription) -> list[Event | Unreadable]:
        await subscription.wait(_WAKE_S)
        await asyncio.sleep(_COALESCE_S)
        received = subscription.pop_received()
        if subscription.failure and not received:
            raise SourceError(subscription.failure)
        return [event for notification, received_at in received for event in self._translate(notification, received_at)]

    def _translate(
        self, notification: SchedulerNotification | Unreadable, received_at: float
    ) -> Iterable[Event | Unreadable]:
        match notification:
            case Unreadable():
                return [notification]
            case SchedulerNotification(_, event, TaskInfo() as task):
                # Task events carry no job counters, and none reports that a task has begun to wait.
                if event != "TASK_PROGRESS":
                    self._queue_fetch(str(task.job_id.id), needs_all_tasks=False)
                return self._jobs.translate_task(task, received_at)
            case SchedulerNotification(_, "JOB_REMOVE_FINISHED", JobInfo() as info):
                job = str(info.job_id.id)
                self._jobs.unfinished.pop(job, None)
                self._jobs.infos.pop(job, None)
                self._fetch_queue.pop(job, None)
                return [*self._jobs.forget_tasks(job), Job(id=job, removed=True)]
            case SchedulerNotification(action, event, JobInfo() as info):
                job, job_event = str(info.job_id.id), self._jobs.translate_job(info)
                is_finished = job not in self._jobs.unfinished
                if not is_finished or job in self._jobs.open_tasks or job in self._requests.watched_jobs:
                    needs_all_tasks = is_finished or action == "JOB_FULL_DATA_UPDATED" or event.startswith("TASK")
                    self._queue_fetch(job, needs_all_tasks=needs_all_tasks)
                return [job_event]
            case SchedulerNotification("SCHEDULER_STATE_UPDATED", event):
                self._status.apply_event(event)
        return []

    def _queue_fetch(self, job: str, *, needs_all_tasks: bool) -> None:
        if job in self._fetch_queue or len(self._fetch_queue) < _MAX_QUEUED_JOBS:
            self._fetch_queue[job] = needs_all_tasks or self._fetch_queue.get(job, False)

    async def _read_status(self) -> None:
        self._status_due_at = time.monotonic() + KEEP_ALIVE_S
        self._status.set_scheduler(await self._api.get("/scheduler/status", str))

    def _is_subscribed_to(self, job: str) -> bool:
        """Whether the subscription brings this job's events."""
        info = self._jobs.infos.get(job)
        # A login may be written DOMAIN\USER.
        return not self._is_own_only or (info is not None and info.user == self._api.site.user.rpartition("\\")[2])

    def _needs_tasks(self, info: JobInfo) -> bool:
        """Whether all of a job's tasks must be read to count those that are done."""
        return self._jobs.task_counts(info) is None and (info.total_number_of_tasks or 0) <= MAX_TASKS

    async def _list_jobs(self, *, settles_counts: bool) -> list[Event]:
        """Return a full sync of the jobs.

        With `settles_counts`, also read the tasks of those whose counters are ambiguous.
        """
        began = time.monotonic()
        infos = {str(info.job_id.id): info for info in await self._lists.fetch_jobs()}
        for job in list(self._jobs.unfinished.keys() - infos.keys())[:INITIAL_TASK_JOBS]:
            if info := await self._lists.fetch_job(job):
                infos[job] = info
        if self._is_own_only:
            now = time.monotonic()
            self._poll_due_at = now + max(POLL_JOBS_S, self._throttle.rest_s(now - began))
        else:
            self._poll_due_at = inf
        changed = [job for job, info in infos.items() if info != self._jobs.infos.get(job)]
        self._jobs.keep_only({*infos, *self._watched_jobs()})
        self._jobs.unfinished.clear()
        events: list[Event] = [self._jobs.translate_job(info) for info in infos.values()]
        for job in changed:
            # A site may let a user read the tasks of a job whose events it withholds.
            if not self._is_subscribed_to(job) and (job in self._jobs.open_tasks or job in self._requests.watched_jobs):
                self._queue_fetch(job, needs_all_tasks=True)
        for job in self._jobs.open_tasks.keys() - self._jobs.unfinished.keys():
            self._queue_fetch(job, needs_all_tasks=True)
        if settles_counts:
            unsettled = [job for job, info in infos.items() if self._needs_tasks(info)][:INITIAL_TASK_JOBS]
            events += await self._fetch_jobs(dict.fromkeys(unsettled, True), with_info=())
        # A node may be busy with a job that the list leaves out, such as another tenant's.
        listing = full_sync(["jobs"], [*events, *map(self._nodes.job_event, self._nodes.nodes_by_job)])
        # With events for every job, the list does not age.
        return [*listing, SourceEvent(scope=("jobs",), polled_at=time.time())] if self._is_own_only else listing

    async def _sync_tasks(self, watched: Iterable[str]) -> list[Event]:
        """Return a full sync of the processes, from the tasks of the jobs that matter most."""
        states = self._jobs.unfinished
        unfinished = sorted(states, key=lambda job: (not self._is_subscribed_to(job), states[job] == "pending"))
        jobs = list(dict.fromkeys([*watched, *self._jobs.open_tasks, *unfinished]))[:INITIAL_TASK_JOBS]
        self._fetch_queue.clear()
        self._task_errors.clear()
        # A watched job may be too old for the list.
        unlisted = [job for job in watched if job not in self._jobs.unfinished]
        events = await self._fetch_jobs(dict.fromkeys(jobs, True), with_info=unlisted)
        events += [event for job in self._jobs.open_tasks.keys() - jobs for event in self._jobs.forget_tasks(job)]
        return full_sync(["processes"], events)

    async def _fetch_jobs(self, jobs: dict[str, bool], with_info: Iterable[str] | None = None) -> list[Event]:
        """Fetch jobs again, with their tasks if all are needed, the job is watched, or they fit in one page."""
        infos = {job: await self._lists.fetch_job(job) for job in (jobs if with_info is None else with_info)}
        watched, errors = self._watched_jobs(), self._task_errors
        self._task_errors = {job: errors[job] for job in watched if job in errors and job not in jobs}
        tasks: list[TaskInfo] = []
        for job, needs_all in jobs.items():
            info = infos.get(job)
            is_wanted = info is None or (info.total_number_of_tasks or 0) <= TASKS_PAGE or self._needs_tasks(info)
            if needs_all or job in watched or is_wanted:
                tasks += await self._fetch_tasks(job, is_watched=job in watched)
        # Nothing is translated until all is fetched, so that a failure leaves no exchange unreported.
        self._jobs.infos |= {job: info for job, info in infos.items() if info is not None}
        task_events = sort_oldest_first([event for task in tasks for event in self._jobs.translate_task(task)])
        # A job's counts and expected start come from its tasks. One that the server no longer has is left out.
        latest = [infos.get(job, self._jobs.infos.get(job)) for job in jobs]
        events: list[Event] = [self._jobs.translate_job(info) for info in latest if info is not None]
        events += task_events
        events += [event for job in jobs if job not in self._jobs.unfinished for event in self._jobs.forget_tasks(job)]
        if errors or self._task_errors:
            events.append(link_status(["processes"], next(iter(self._task_errors.values()), None)))
        return events

    async def _fetch_tasks(self, job: str, is_watched: bool) -> list[TaskInfo]:
        """Return a job's tasks, or none if the server refuses them, so that other jobs are not affected.

        For a watched job the error is recorded, or it would look like a job without tasks.
        """
        try:
            tasks, total = await self._lists.fetch_tasks(job)
        except RestError as error:
            if is_watched and error.status != 404:
                self._task_errors[job] = SourceError(f"the tasks of job {job}: {error}", error.link)
            return []
        if total > MAX_TASKS:
            self._warnings.append(Unreadable(f"job {job} has over {MAX_TASKS:,} tasks; the rest show as they change"))
        return tasks
