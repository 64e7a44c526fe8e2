"""Follows the scheduler: subscribe, take a snapshot, then apply the news and fetch what the news leaves out."""

import asyncio
import time
from collections.abc import Iterable

from jobtop.model.framing import Batch, RawEvent, Unreadable
from jobtop.sources.base import SourceError
from jobtop.sources.parts import Batches, link_event, synced
from jobtop.sources.polling import BUSY_SHARE
from jobtop.sources.proactive.api import Api, Refused
from jobtop.sources.proactive.jobs import Jobs, oldest_first
from jobtop.sources.proactive.messages import JobInfo, Notice, TaskInfo
from jobtop.sources.proactive.nodes import NodeMirror
from jobtop.sources.proactive.snapshots import MAX_TASKS, TASKS_PAGE, Snapshots
from jobtop.sources.proactive.subscription import Subscription, subscribed
from jobtop.sources.requests import Requests

KEEP_ALIVE_S = 30.0
"""Only REST calls keep a session alive, and only they show that it has expired."""
RELIST_S = 300.0
SNAPSHOT_JOBS = 100
"""How many jobs have their tasks fetched on connecting. Other jobs' tasks appear as they change."""
_ROUND_JOBS = 8
_MAX_DUE = 10_000
_FLOOR_S = 1.0
_GATHER_S = 0.05
_WAKE_S = 0.2
_STATUS_AFTER = {"RESUMED": "started", "RM_DOWN": "unlinked"}
_ASK_FOR_STATUS = ("RM_UP", "POLICY_CHANGED")


class Scheduler:
    def __init__(self, api: Api, nodes: NodeMirror, requests: Requests, interval_s: float) -> None:
        self._api = api
        self._nodes = nodes
        self._requests = requests
        self._interval_s = interval_s
        self._jobs = Jobs(nodes.node_at)
        self._snapshots = Snapshots(api)
        self._due: dict[str, bool] = {}
        """The jobs to fetch again, and whether all their tasks must be, however many."""
        self._task_errors: dict[str, SourceError] = {}
        self._notes: list[Unreadable] = []
        self._status_due_at = 0.0
        self._is_own_only = False

    async def read(self) -> Batches:
        # The websocket checks the session only after the upgrade, and may then say nothing.
        await self._api.get("/scheduler/status", str)
        logins = self._api.logins
        async with subscribed(self._api) as subscription:
            self._is_own_only = subscription.is_own_only
            listing = await self._list_jobs()
            yield Batch([await self._status(), *listing], "snapshot")
            watched, refreshes = self._watched(), self._requests.refreshes
            yield Batch(await self._all_tasks(watched), "snapshot")
            listed_at = round_at = time.monotonic()
            while self._api.logins == logins:
                if news := await self._news(subscription):
                    yield Batch(news, "notification")
                now, events = time.monotonic(), []
                if now >= self._status_due_at:
                    self._due |= dict.fromkeys(self._task_errors, True)
                    events.append(await self._status())
                if now - listed_at > (RELIST_S if refreshes == self._requests.refreshes else _FLOOR_S):
                    listed_at, refreshes, watched = now, self._requests.refreshes, ()
                    events += await self._list_jobs()
                if (wanted := self._watched()) != watched:
                    events += await self._fetch({job: True for job in wanted if job not in watched})
                    watched = wanted
                elif self._due and now >= round_at:
                    jobs = sorted(self._due, key=lambda job: job not in watched)[:_ROUND_JOBS]
                    events += await self._fetch({job: self._due.pop(job) for job in jobs})
                    round_at = now + max(self._interval_s, (time.monotonic() - now) / BUSY_SHARE)
                if events or self._notes:
                    notes, self._notes = self._notes, []
                    yield Batch([*events, *notes], "snapshot")

    def _watched(self) -> tuple[str, ...]:
        return tuple(job for job in self._requests.jobs if job.isascii() and job.isdigit() and len(job) <= 18)

    async def _news(self, subscription: Subscription) -> list[object]:
        await subscription.wait(_WAKE_S)
        await asyncio.sleep(_GATHER_S)
        heard = subscription.take()
        if subscription.failure and not heard:
            raise SourceError(subscription.failure)
        return [event for notice, heard_at in heard for event in self._translate(notice, heard_at)]

    def _translate(self, notice: Notice | Unreadable, heard_at: float) -> Iterable[object]:
        match notice:
            case Unreadable():
                return [notice]
            case Notice(_, event, TaskInfo() as task):
                # Task events carry no job counters, and none tells that a task has begun to wait.
                if event != "TASK_PROGRESS":
                    self._make_due(str(task.job_id.id), False)
                return self._jobs.task(task, heard_at)
            case Notice(_, "JOB_REMOVE_FINISHED", JobInfo() as info):
                job = str(info.job_id.id)
                self._jobs.unfinished.pop(job, None)
                self._due.pop(job, None)
                return [*self._jobs.forget_tasks(job), {"type": "job", "id": job, "removed": True}]
            case Notice(action, event, JobInfo() as info):
                job, told = str(info.job_id.id), self._jobs.job(info)
                is_over = job not in self._jobs.unfinished
                if not is_over or job in self._jobs.open_tasks or job in self._requests.jobs:
                    self._make_due(job, is_over or action == "JOB_FULL_DATA_UPDATED" or event.startswith("TASK"))
                return [told]
            case Notice("SCHEDULER_STATE_UPDATED", event):
                if event not in _ASK_FOR_STATUS:
                    return [self._status_event(_STATUS_AFTER.get(event, event))]
                self._status_due_at = 0
        return []

    def _make_due(self, job: str, needs_all_tasks: bool) -> None:
        if job in self._due or len(self._due) < _MAX_DUE:
            self._due[job] = needs_all_tasks or self._due.get(job, False)

    async def _status(self) -> RawEvent:
        self._status_due_at = time.monotonic() + KEEP_ALIVE_S
        return self._status_event(await self._api.get("/scheduler/status", str))

    def _status_event(self, word: str) -> RawEvent:
        is_partial = self._is_own_only or self._snapshots.is_own_only
        return {"type": "source", "ts": time.time(), "status": word.lower() + ", own jobs only" * is_partial}

    async def _list_jobs(self) -> list[RawEvent]:
        listed = await self._snapshots.jobs()
        missing = list(self._jobs.unfinished.keys() - {str(job.job_info.job_id.id) for job in listed})
        infos = [await self._snapshots.job(job) for job in missing[:SNAPSHOT_JOBS]]
        self._jobs.unfinished.clear()
        events = [self._jobs.job(job.job_info, job.job_owner) for job in listed]
        events += [self._jobs.job(info) for info in infos if info is not None]
        for job in self._jobs.open_tasks.keys() - self._jobs.unfinished.keys():
            self._make_due(job, True)
        # A user may see that a node is busy with a job, and not be let see the job.
        return synced(["jobs"], [*events, *map(self._nodes.job_event, self._nodes.nodes_by_job)])

    async def _all_tasks(self, watched: Iterable[str]) -> list[object]:
        unfinished = sorted(self._jobs.unfinished, key=lambda job: self._jobs.unfinished[job] == "pending")
        jobs = list(dict.fromkeys([*watched, *self._jobs.open_tasks, *unfinished]))[:SNAPSHOT_JOBS]
        self._due.clear()
        self._task_errors.clear()
        # A watched job may be too old for the list.
        unlisted = [job for job in watched if job not in self._jobs.unfinished]
        events = await self._fetch(dict.fromkeys(jobs, True), unlisted)
        events += [event for job in self._jobs.open_tasks.keys() - jobs for event in self._jobs.forget_tasks(job)]
        begin, end = synced(["processes"], [])
        notes, self._notes = self._notes, []
        return [begin, *events, end, *notes]

    async def _fetch(self, jobs: dict[str, bool], with_info: Iterable[str] | None = None) -> list[RawEvent]:
        """Fetch jobs again, with their tasks if they must all be, are watched, or fit in one page."""
        infos = {job: await self._snapshots.job(job) for job in (jobs if with_info is None else with_info)}
        watched, errors = self._watched(), self._task_errors
        self._task_errors = {job: errors[job] for job in watched if job in errors and job not in jobs}
        tasks: list[TaskInfo] = []
        for job, needs_all in jobs.items():
            size = info.total_number_of_tasks if (info := infos.get(job)) else None
            if needs_all or job in watched or (size or 0) <= TASKS_PAGE:
                tasks += await self._tasks(job, job in watched)
        # Nothing is translated until all is fetched, so that a failure leaves no exchange untold.
        events = [self._jobs.job(info) for info in infos.values() if info is not None]
        events += oldest_first([event for task in tasks for event in self._jobs.task(task)])
        events += [event for job in jobs if job not in self._jobs.unfinished for event in self._jobs.forget_tasks(job)]
        if errors or self._task_errors:
            events.append(link_event(["processes"], next(iter(self._task_errors.values()), None)))
        return events

    async def _tasks(self, job: str, is_watched: bool) -> list[TaskInfo]:
        """One job's trouble must not take the others down, nor pass for a job without tasks when it is the one open."""
        try:
            tasks, total = await self._snapshots.tasks(job)
        except Refused as error:
            if is_watched and error.status != 404:
                self._task_errors[job] = SourceError(f"the tasks of job {job}: {error}", error.link)
            return []
        if total > MAX_TASKS:
            self._notes.append(Unreadable(f"job {job} has over {MAX_TASKS:,} tasks; the rest show as they change"))
        return tasks
