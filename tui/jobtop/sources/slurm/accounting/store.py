"""Keeps the jobs that were read from the database, so that none is asked for twice."""

from collections.abc import Collection

from jobtop.sources.slurm.accounting.jobs import RecordedJob
from jobtop.sources.slurm.job_ids import job_number

MAX_JOBS = 100_000


class RecordedJobs:
    """Recorded jobs by id, grouped by job number. Past the limit, the numbers that were read first are evicted."""

    def __init__(self) -> None:
        self.unfinished: set[str] = set()
        """The numbers of which the database had a part still to end, when it was last asked."""
        self._by_number: dict[str, dict[str, RecordedJob]] = {}
        self._by_raw_id: dict[str, str] = {}
        self._count = 0

    def __contains__(self, number: str) -> bool:
        """Return whether the database has given all that had ended of a number, which may be nothing."""
        return number in self._by_number

    def number_of(self, raw_id: str) -> str:
        """Return the number of the array or heterogeneous job that a raw id is known to be part of, or else that id."""
        return self._by_raw_id.get(raw_id, raw_id)

    def get(self, job_id: str) -> RecordedJob | None:
        """Return one job, task or component."""
        jobs = self._by_number.get(job_number(job_id))
        return jobs.get(job_id) if jobs else None

    def of(self, number: str) -> Collection[RecordedJob]:
        """Return a job, or all of its tasks or components."""
        return self._by_number.get(number, {}).values()

    def add_number(self, number: str) -> None:
        """Note that the database knows a number."""
        self._by_number.setdefault(number, {})

    def add(self, job: RecordedJob) -> None:
        """Add or replace a job."""
        record, number = job.record, job_number(job.record.id)
        jobs = self._by_number.setdefault(number, {})
        self._count += record.id not in jobs
        jobs[record.id] = job
        if record.raw_id != number:
            self._by_raw_id[record.raw_id] = number
        while self._count > MAX_JOBS and (oldest := next(iter(self._by_number))) != number:
            self.unfinished.discard(oldest)
            for evicted in self._by_number.pop(oldest).values():
                self._count -= 1
                self._by_raw_id.pop(evicted.record.raw_id, None)
