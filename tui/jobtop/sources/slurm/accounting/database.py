"""Asks sacct for finished jobs, in two stages: a listing of runs, and then the steps of those that are new, by id.

One query would give wrong figures: a listing has no usage, and a query with a window drops the steps that ended
before it.
"""

import asyncio
import time
from collections.abc import Collection, Iterator, Sequence
from math import ceil

from jobtop.errors import SourceError
from jobtop.sources.slurm import client
from jobtop.sources.slurm.accounting.jobs import RecordedJob, recorded_jobs
from jobtop.sources.slurm.accounting.records import (
    AccountingRecord,
    ListedRun,
    SacctRecord,
    has_ended,
    parse_sacct,
    supported_fields,
    unfinished_if_placeholder,
)
from jobtop.sources.slurm.accounting.store import RecordedJobs
from jobtop.sources.slurm.environment import chosen_cluster
from jobtop.sources.slurm.field_parsers import parse_int
from jobtop.sources.slurm.job_ids import job_number
from jobtop.sources.slurm.records import SEPARATOR
from jobtop.timing.pacing import Pacer

LOOKUP_TIMEOUT_S = 10
"""The timeout for a listing by id. Without one, a frozen slurmdbd would hold sacct for ever."""
QUERY_TIMEOUT_S = 30
RUNS_PER_S = 100
"""The least rate at which slurmdbd is expected to give runs with their steps, on top of that timeout."""
RUNS_PER_QUERY = 2000
_FINAL_STATES = "CD,F,CA,TO,OOM,NF,PR,DL,BF"
_DISABLED = "accounting storage is disabled"
_TOO_WIDE = "Too wide of a date range in query"


class NoAccounting(SourceError):
    """The cluster keeps no records, so there is no point in asking again."""


class WindowRefused(SourceError):
    """The site allows no window this wide."""


class Database:
    """Runs one sacct at a time, and puts what it gives in a `RecordedJobs`."""

    def __init__(self, store: RecordedJobs) -> None:
        self._store = store
        self._known_fields: set[str] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._pacer = Pacer()

    async def list_window(self, since: float, user: str | None) -> list[ListedRun]:
        """List the runs of one user or of all that ended since a time, the latest first."""
        # Not before 1971, since sacct takes the epoch itself for no time at all.
        age_s = ceil(time.time() - max(since, 365 * 86400)) + 1
        window = (f"--starttime=now-{age_s}", "--endtime=now", f"--state={_FINAL_STATES}")
        whose = f"--user={user}" if user else "--allusers"
        async with self._one_at_a_time:
            runs = await self._query(ListedRun, ("--allocations", *window, whose), QUERY_TIMEOUT_S)
        in_window = [run for run in runs if (parse_int(run.ended) or 0) >= int(since)]
        return sorted(in_window, key=lambda run: int(run.ended), reverse=True)

    async def list_jobs(self, numbers: Sequence[str]) -> list[ListedRun]:
        """List every run of some jobs, with all their tasks, and note which of the jobs have yet to end."""
        runs: list[ListedRun] = []
        for start in range(0, len(numbers), RUNS_PER_QUERY):
            ids = ",".join(numbers[start : start + RUNS_PER_QUERY])
            async with self._one_at_a_time:
                runs += await self._query(ListedRun, ("--allocations", f"--jobs={ids}"), LOOKUP_TIMEOUT_S)
        listed = {job_number(run.id) for run in runs}.intersection(numbers)
        self._store.unfinished -= listed
        self._store.unfinished |= {job_number(run.id) for run in runs if not has_ended(run)}
        for number in listed - {job_number(run.id) for run in runs if has_ended(run)}:
            self._store.add_number(number)
        return runs

    async def read_new(self, runs: Sequence[ListedRun]) -> list[RecordedJob]:
        """Read and store those of the runs that have ended and are not stored yet. Return their jobs."""
        async with self._one_at_a_time:
            new = [run for run in runs if has_ended(run) and not self._is_stored(run)]
            if not new:
                return []
            ids = set(map(self._id_to_ask_for, new))
            if len(ids) > 2 * RUNS_PER_QUERY:
                # So many tasks of one array would not fit on a command line.
                ids = set(map(job_number, ids))
            timeout_s = QUERY_TIMEOUT_S + len(new) // RUNS_PER_S
            rows = await self._query(AccountingRecord, (f"--jobs={','.join(sorted(ids))}",), timeout_s)
            jobs = await self._pacer.collect(recorded_jobs(rows, time.time()))
            self._store.unfinished |= {job_number(row.id) for row in rows if "." not in row.id and not has_ended(row)}
            for job in jobs:
                self._store.add(job)
            return jobs

    async def read_script(self, number: str) -> str | None:
        """Return a job's script, if the site stores scripts."""
        # By an array's number, sacct would print it once for each task.
        number = self._store.number_of(number)
        job_id = next((job.record.id for job in self._store.of(number) if not job.record.is_range), number)
        async with self._one_at_a_time:
            output = await _run(("--batch-script", f"--jobs={job_id}", *_cluster_option()), LOOKUP_TIMEOUT_S)
        script = output.partition("-\n")[2].partition("\nBatch Script for ")[0]
        return script if script.strip() not in ("", "NONE") else None

    def _is_stored(self, run: ListedRun) -> bool:
        job = self._store.get(run.id)
        if job is None:
            return False
        listed_at, stored_at = parse_int(run.submitted) or 0, parse_int(job.record.submitted) or 0
        return listed_at < stored_at or (listed_at == stored_at and job.is_final)

    def _id_to_ask_for(self, run: ListedRun) -> str:
        """Return a job's number the first time, which gives all of its tasks, and after that the one task's id."""
        number = job_number(run.id)
        return run.id if self._store.of(number) and "[" not in run.id else number

    async def _query(self, kind: type[SacctRecord], options: Sequence[str], timeout_s: float) -> list[SacctRecord]:
        if self._known_fields is None:
            self._known_fields = set((await _run(("--helpformat",), LOOKUP_TIMEOUT_S)).split())
        fields = supported_fields(kind, self._known_fields)
        layout: list[str] = ["--parsable", f"--delimiter={SEPARATOR}", "--noconvert", f"--format={','.join(fields)}"]
        output = await _run((*_cluster_option(), "--duplicates", *layout, *options), timeout_s)
        rows, now = parse_sacct(kind, len(fields), output), time.time()
        return await self._pacer.collect(unfinished_if_placeholder(row, now) for row in rows)


def split_into_queries(runs: Collection[ListedRun]) -> Iterator[list[ListedRun]]:
    """Divide runs into lists that each suit one query. The tasks of an array stay together."""
    by_number: dict[str, list[ListedRun]] = {}
    for run in runs:
        by_number.setdefault(job_number(run.id), []).append(run)
    some: list[ListedRun] = []
    for own in by_number.values():
        some += own
        if len(some) >= RUNS_PER_QUERY:
            yield some
            some = []
    if some:
        yield some


def _cluster_option() -> tuple[str]:
    cluster = chosen_cluster()
    return (f"--clusters={cluster}" if cluster else "--local",)


async def _run(options: Sequence[str], timeout_s: float) -> str:
    command = client.SlurmCommand(("sacct", *options), requests=0, purpose="", timeout_s=timeout_s, server="slurmdbd")
    try:
        output = await client.execute(command)
    except client.NotInstalled:
        raise NoAccounting("sacct is not on the PATH") from None
    if any(_DISABLED in line for line in output.stderr_lines):
        raise NoAccounting("this cluster keeps no accounting")
    if any(_TOO_WIDE in line for line in output.stderr_lines):
        raise WindowRefused(f"sacct: {_TOO_WIDE}; try a shorter --since")
    # It may print an error of slurmdbd's, and still exit with 0 after the header.
    if output.status or any("slurmdbd" in line.lower() for line in output.errors):
        cause = (output.errors or output.stderr_lines or [f"exit status {output.status}"])[-1]
        raise SourceError(f"sacct: {cause.removeprefix('error: ')}")
    return output.stdout
