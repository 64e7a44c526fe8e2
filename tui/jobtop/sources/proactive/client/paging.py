"""Fetches the scheduler's lists of jobs and tasks, page by page."""

from jobtop.errors import SourceError
from jobtop.model.jobs.table import MAX_JOBS
from jobtop.sources.proactive.client.errors import RestError
from jobtop.sources.proactive.client.messages import JobInfo, JobsPage, TaskInfo, TasksPage
from jobtop.sources.proactive.client.rest import RestClient

JOBS_PAGE = 500
FINISHED_JOBS = 100
TASKS_PAGE = 256
"""The most that the server gives."""
MAX_TASKS = 80 * TASKS_PAGE


class SchedulerLists:
    """The REST requests that read the scheduler's jobs and tasks."""

    def __init__(self, api: RestClient) -> None:
        self._api = api

    async def fetch_jobs(self) -> list[JobInfo]:
        """Return the live jobs and then the newest finished ones, so that one which ends meanwhile is not missed."""
        listed: list[JobInfo] = []
        while True:
            page, size = await self._fetch_jobs_page(len(listed), JOBS_PAGE, are_finished=False)
            listed += page
            if size > MAX_JOBS:
                raise SourceError(f"the scheduler has more than the limit of {MAX_JOBS:,} live jobs")
            if not page or len(listed) >= size:
                return listed + (await self._fetch_jobs_page(0, FINISHED_JOBS, are_finished=True))[0]

    async def fetch_job(self, job: str) -> JobInfo | None:
        """Return one job, or None if the server has no such job or refuses it."""
        try:
            return await self._api.get(f"/scheduler/jobs/{job}/info", JobInfo)
        except RestError:
            return None

    async def fetch_tasks(self, job: str) -> tuple[list[TaskInfo], int]:
        """Return a job's tasks, up to `MAX_TASKS`, and how many there are in all."""
        tasks: list[TaskInfo] = []
        path = f"/scheduler/jobs/{job}/taskstates/paginated"
        while True:
            page = await self._api.get(path, TasksPage, offset=len(tasks), limit=TASKS_PAGE)
            tasks += [task.task_info for task in page.tasks]
            # An offset past the end starts again from the first task, so no empty page marks the end.
            if not page.tasks or len(tasks) >= min(page.size, MAX_TASKS):
                return tasks, page.size

    async def _fetch_jobs_page(self, index: int, limit: int, *, are_finished: bool) -> tuple[list[JobInfo], int]:
        page = await self._api.get(
            "/scheduler/revisionjobsinfo",
            JobsPage,
            index=index,
            limit=limit,
            myjobs=False,
            pending=not are_finished,
            running=not are_finished,
            finished=are_finished,
            sortParams="ID_d",
        )
        return [job.info for jobs in page.map.values() for job in jobs], page.size
