"""Reads the ends of failed jobs' logs, and adds each one's last error line to the model.

The viewer does this, by the same request as shows a log, so a relay gives away no more than it serves.
"""

import asyncio
from collections.abc import Iterator

from jobtop.bounded_dict import put_bounded
from jobtop.joblogs.error_line import MAX_CHARS, last_error_line
from jobtop.model.cluster import Cluster
from jobtop.model.failures import may_have_error_line
from jobtop.protocol.events import Job
from jobtop.protocol.requests import ReadLog, RequestError
from jobtop.session import Session

MAX_LOGS = 500
"""The most failed tasks of one array whose logs are read."""
ROWS = 60
"""How many rows are read from the end of each log."""
READ_TIMEOUT_S = 5
_READS_AT_ONCE = 8
_MAX_REMEMBERED = 20_000


class ErrorLineReader:
    """Reads each failed run's logs once."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lines: dict[tuple[str, str, float | None], str | None] = {}
        """Each run's error line, by source, job and end: empty if there is none, and None if a log is unreadable."""

    async def read(self, cluster: Cluster, job_ids: set[str]) -> None:
        """Give some failed jobs their `last_error`. It gives up once the logs prove to be out of reach."""
        jobs = self._unread_jobs(cluster, job_ids)

        async def read_each() -> None:
            for job in jobs:
                key = cluster.name, job.id, job.ended
                if key not in self._lines:
                    put_bounded(self._lines, key, await self._read_line(cluster, job), _MAX_REMEMBERED)
                current = cluster.jobs.by_id.get(job.id)
                if (line := self._lines[key]) is not None and current is not None and current.ended == job.ended:
                    self._session.add_event(cluster.name, Job(id=job.id, last_error=line))

        try:
            async with asyncio.TaskGroup() as readers:
                for _ in range(_READS_AT_ONCE):
                    readers.create_task(read_each())
        except* RequestError:
            pass  # The failures view says which logs were not read.

    @staticmethod
    def _unread_jobs(cluster: Cluster, job_ids: set[str]) -> Iterator[Job]:
        """Yield the jobs whose logs are worth reading and have not been, up to the limit for each array."""
        by_parent: dict[str, list[Job]] = {}
        for job in filter(None, map(cluster.jobs.by_id.get, job_ids)):
            if may_have_error_line(job) and job.log_files and not job.origin:
                by_parent.setdefault(job.parent or job.id, []).append(job)
        for jobs in by_parent.values():
            yield from (job for job in sorted(jobs, key=_by_end)[:MAX_LOGS] if job.last_error is None)

    async def _read_line(self, cluster: Cluster, job: Job) -> str | None:
        line = None
        # A job lists its standard error last.
        for path in reversed((job.log_files or ())[-2:]):
            request = ReadLog(job=job.id, log=path, rows=ROWS, columns=2 * MAX_CHARS)
            try:
                page = await self._session.ask(cluster.name, request, timeout_s=READ_TIMEOUT_S)
            except RequestError as error:
                if error.code != "failed":
                    raise
                continue
            if line := last_error_line([row for row in page.rows if isinstance(row, str)]) or "":
                break
        return line


def _by_end(job: Job) -> tuple[float, int, str]:
    return job.ended or 0, len(job.id), job.id
