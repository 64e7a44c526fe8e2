"""Chooses the command that lists the jobs, so that they are as fresh as the request budget allows.

squeue costs two requests, since it also fetches the partitions. `scontrol show job` costs one, which leaves room for a
listing every 10 s, but it fetches everyone's jobs, so it is used only while the whole queue is short.
"""

import asyncio
import os
import time
from math import inf
from typing import NamedTuple

from jobtop.errors import SourceError
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.polling import Budget
from jobtop.sources.slurm import commands
from jobtop.sources.slurm.client import SlurmClient, TooMuchOutput
from jobtop.sources.slurm.gpu_allocations import GpuAllocations
from jobtop.sources.slurm.records import JobRecord, parse_listing
from jobtop.sources.slurm.scontrol_jobs import ScontrolJobs, UnreadableListing
from jobtop.timing.backoff import Backoff
from jobtop.timing.pacing import Pacer

SHORT_QUEUE_INTERVAL_S = 9.0
"""The time between two listings by scontrol. It leaves one second of the 10 for the command and the screen."""
SHORT_QUEUE_JOBS = 1000
"""A listing of more jobs than this shows, with no further request, that the queue is not short."""
RETRY_LONG_QUEUE_AFTER_S = 3600
_FIRST_RETRY_S = 60


class JobListing(NamedTuple):
    """The jobs that one command listed."""

    records: list[JobRecord]
    is_partial: bool = False
    """Whether it has only the user's own jobs, where the source shows everyone's."""
    allocations: str | None = None
    """What it says of the jobs' GPUs, which may be nothing. None if the budget leaves room to ask."""
    whole_queue: str | None = None
    """What scontrol printed, which has other users' jobs too."""


class JobLister:
    """Lists the user's or everyone's jobs, and says when it can next do so."""

    def __init__(
        self,
        client: SlurmClient,
        budget: Budget,
        gpus: GpuAllocations,
        requests: PollRequests,
        *,
        lists_all_users: bool,
        interval_s: float | None,
    ) -> None:
        """With `interval_s`, which is the user's own choice, every listing is a whole one by squeue."""
        self._client = client
        self._budget = budget
        self._gpus = gpus
        self._requests = requests
        self._lists_all_users = lists_all_users
        self._chosen_interval_s = interval_s
        self._scontrol = ScontrolJobs(None if lists_all_users else os.getuid())
        self._backoff = Backoff(_FIRST_RETRY_S, RETRY_LONG_QUEUE_AFTER_S)
        self._pacer = Pacer()
        self._scontrol_from = inf
        """When scontrol may next be used, on the monotonic clock. The first listing is squeue's."""
        self._listed_at = self._listed_all_at = self._listed_gpus_at = -inf
        self._refresh_count = requests.refresh_count

    @property
    def interval_s(self) -> float:
        """The time from one listing to the next."""
        if self._chosen_interval_s:
            return self._chosen_interval_s
        if self._uses_scontrol:
            return SHORT_QUEUE_INTERVAL_S
        others = commands.NODES.requests + self._lookup_requests
        if self._lists_all_users:
            others += commands.STATISTICS.requests
        return self._budget.window_s / ((self._budget.limit - others) // commands.OWN_JOBS.requests)

    def ready_at(self) -> float:
        """Return when the budget allows the next listing."""
        if self._uses_scontrol:
            usual = commands.SHORT_QUEUE.requests
            most = commands.SHORT_QUEUE_WITH_GPUS.requests if self._needs_gpus else usual
        else:
            usual = commands.OWN_JOBS.requests
            most = usual + self._lookup_requests
        if self._is_refreshed or self._chosen_interval_s:
            return self._budget.ready_at(most)
        return max(self._budget.ready_at(most), self._budget.evenly_spaced_after(self._listed_at, usual))

    async def read(self) -> JobListing:
        """List the jobs, or raise `SourceError`."""
        is_refreshed, self._refresh_count = self._is_refreshed, self._requests.refresh_count
        self._listed_at = time.monotonic()
        if self._uses_scontrol:
            if listing := await self._read_by_scontrol():
                return listing
            await asyncio.sleep(max(0, self._budget.ready_at(commands.OWN_JOBS.requests) - time.monotonic()))
        return await self._read_by_squeue(is_refreshed=is_refreshed)

    @property
    def _is_refreshed(self) -> bool:
        return self._refresh_count != self._requests.refresh_count

    @property
    def _uses_scontrol(self) -> bool:
        # Not by the present time, so that the choice cannot change between `ready_at` and `read`.
        return self._scontrol_from <= self._listed_all_at

    @property
    def _lookup_requests(self) -> int:
        return commands.ALL_ALLOCATIONS.requests if self._gpus.has_been_needed else 0

    @property
    def _needs_gpus(self) -> bool:
        """Whether some jobs' GPUs are unknown, and the one extra request a minute that they cost is to spare."""
        return self._gpus.failure is not None and self._listed_all_at - self._listed_gpus_at > self._budget.window_s

    async def _read_by_scontrol(self) -> JobListing | None:
        """Return the listing, or None if squeue must be used, now and for a while."""
        with_gpus = self._needs_gpus
        command = commands.SHORT_QUEUE_WITH_GPUS if with_gpus else commands.SHORT_QUEUE
        try:
            output = (await self._client.run(command, self._budget)).stdout
            records = await self._pacer.collect(self._scontrol.parse(output))
        except (SourceError, UnreadableListing) as error:
            wait_s = RETRY_LONG_QUEUE_AFTER_S if isinstance(error, TooMuchOutput) else self._backoff.next_delay_s()
            self._scontrol_from = time.monotonic() + wait_s
            return None
        self._backoff.reset()
        self._listed_all_at = self._listed_at
        if with_gpus:
            self._listed_gpus_at = self._listed_at
        return JobListing(records, allocations=output if with_gpus else "", whole_queue=output)

    async def _read_by_squeue(self, *, is_refreshed: bool) -> JobListing:
        is_whole_due = self._listed_at - self._listed_all_at > self._budget.window_s - 1
        is_partial = self._lists_all_users and not (self._chosen_interval_s or is_refreshed or is_whole_due)
        command = commands.ALL_JOBS if self._lists_all_users and not is_partial else commands.OWN_JOBS
        output = await self._client.run(command, self._budget)
        records = await self._pacer.collect(parse_listing(JobRecord, output.stdout))
        if not is_partial:
            self._listed_all_at = self._listed_at
            if len(records) > SHORT_QUEUE_JOBS or self._chosen_interval_s:
                self._scontrol_from = inf
            elif self._scontrol_from == inf:
                self._scontrol_from = self._listed_at
        return JobListing(records, is_partial)
