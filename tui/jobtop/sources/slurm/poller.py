"""Polls Slurm within strict request budgets, since a whole site shares its controller."""

import time
from collections.abc import AsyncGenerator, Collection, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from math import inf

from jobtop.errors import SourceError
from jobtop.protocol.events import Event, Exchange, Job, SourceEvent
from jobtop.protocol.framing import Batch
from jobtop.sampling.users import own_user_name
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.polling import Budget, Poll, to_plain_data
from jobtop.sources.slurm import commands
from jobtop.sources.slurm.attach.manager import AttachmentManager
from jobtop.sources.slurm.client import EarlyCommand, SlurmClient, SlurmCommand
from jobtop.sources.slurm.environment import cluster_note
from jobtop.sources.slurm.gpu_allocations import GpuAllocations
from jobtop.sources.slurm.job_ids import numbers_by_name, numbers_of, records_with_numbers
from jobtop.sources.slurm.job_lister import JobLister, JobListing
from jobtop.sources.slurm.job_loader import SlurmJobLoader
from jobtop.sources.slurm.nodes import NodeTracker
from jobtop.sources.slurm.pending.explainer import Explainer
from jobtop.sources.slurm.pending.lookups import Allowance, Lookups
from jobtop.sources.slurm.queue import JobQueue, ListingName
from jobtop.sources.slurm.records import JobRecord, ListingRecord, NodeRecord, parse_listing
from jobtop.sources.slurm.scontrol_jobs import parse_pending_jobs
from jobtop.sources.slurm.sdiag import SdiagTracker
from jobtop.sources.slurm.step_reader import RESERVED_REQUESTS, StepReader
from jobtop.sources.sync_events import full_sync
from jobtop.timing.pacing import Pacer

WATCH_INTERVAL_S = 30.0
SITE_INTERVAL_S = 60.0
"""The interval for what covers the whole site: the nodes, everyone's jobs, and the controller's statistics."""
REQUESTS_PER_MINUTE = 10
WATCH_REQUESTS_PER_MINUTE = 20
"""A second budget, for the watched jobs, so that no number of them can hold up the listings."""
WATCH_FLOOR_S = 1.0
EARLY_NODES_FLOOR_S = 30.0
"""The least time between two early reads of the nodes, each of which puts off a listing of the jobs."""


class SlurmPoller:
    """The polls of one connection, and the state that they share."""

    def __init__(
        self, requests: PollRequests, interval_s: float | None, early: EarlyCommand | None, *, lists_all_users: bool
    ) -> None:
        watch_s, site_s = interval_s or WATCH_INTERVAL_S, interval_s or SITE_INTERVAL_S
        # Whoever asks for quicker polls gets a minute's requests in each interval.
        self._budget = Budget(REQUESTS_PER_MINUTE, min(site_s, 60))
        self._watch_budget = Budget(WATCH_REQUESTS_PER_MINUTE, min(site_s, 60))
        self._requests = requests
        self._client = SlurmClient(early)
        self._nodes, self._queue, self._statistics = NodeTracker(), JobQueue(), SdiagTracker()
        self._steps = StepReader(self._client, self._watch_budget, watch_s)
        self._gpus: dict[ListingName, GpuAllocations] = {
            "main": GpuAllocations(self._client, self._budget),
            "named": GpuAllocations(self._client, self._watch_budget),
        }
        self._lister = JobLister(
            self._client,
            self._budget,
            self._gpus["main"],
            requests,
            lists_all_users=lists_all_users,
            interval_s=interval_s,
        )
        self._lookups = Lookups(self._client)
        self._explainer = Explainer(self._lookups, self._queue.recorded)
        self._whole_queue: str | None = None
        self.loader = SlurmJobLoader(
            requests, self._queue, self._steps, self._explainer, self._explain_named, lists_all_users=lists_all_users
        )
        self.attachments = AttachmentManager(requests, self._queue, self._steps)
        self._read_nodes_early_at = -inf
        self._jobs_note = cluster_note()
        self._pacer = Pacer()
        self._lists_all_users = lists_all_users
        self._are_others_hidden = False
        self._has_listed_nodes = self._has_synced_jobs = False
        self._jobs_failure: SourceError | None = None
        self._named_jobs: list[Event] = []
        self._just_listed: set[str] = set()
        """Numbers that the first sync has listed, so that the next poll of the watched jobs need not."""
        self._absent: set[str] = set()
        """Watched numbers that Slurm has said it does not know."""
        self._states_at_steps: dict[str, tuple[str, str]] = {}
        """The state and restarts of each watched job when its steps were last read."""
        self._jobs_poll = Poll(
            ["jobs"],
            self._read_jobs,
            self._lister.interval_s,
            ready_at=self._lister.ready_at,
            budget=self._budget,
            is_punctual=interval_s is None,
        )
        nodes_poll = Poll(
            ["nodes"],
            self._read_nodes,
            site_s,
            ready_at=partial(self._budget.ready_at, commands.NODES.requests),
            budget=self._budget,
            wanted_at=self._nodes_wanted_at,
        )
        statistics_poll = Poll(
            [],
            self._read_statistics,
            site_s,
            floor_s=site_s,
            ready_at=partial(self._budget.ready_at, commands.STATISTICS.requests),
            budget=self._budget,
        )
        watch_poll = Poll(
            ["processes"],
            self._read_watched,
            watch_s,
            reads_watched_jobs=True,
            floor_s=WATCH_FLOOR_S,
            ready_at=partial(self._watch_budget.ready_at, RESERVED_REQUESTS),
            wanted_at=self._steps_wanted_at,
        )
        if lists_all_users:
            self.polls = [nodes_poll, self._jobs_poll, statistics_poll, watch_poll]
        else:
            self.polls = [nodes_poll, self._jobs_poll, watch_poll]

    def _nodes_wanted_at(self) -> float:
        """Return when to read the nodes early, because a job seems to have lost one."""
        return self._read_nodes_early_at + EARLY_NODES_FLOOR_S if self._queue.suspect_nodes else inf

    def _steps_wanted_at(self) -> float:
        """Return when to read the steps early, which is at once if a watched job has started or ended since."""
        states = self._watched_states()
        return -inf if any(states.get(name, old) != old for name, old in self._states_at_steps.items()) else inf

    def _watched_states(self) -> dict[str, tuple[str, str]]:
        jobs = filter(None, map(self._queue.records.get, self._requests.watched_jobs))
        return {job.id: (job.state, job.restarts) for job in jobs}

    def drain_side_events(self) -> list[Event]:
        """Return the events that the last poll made on its way, which are valid even if it then failed."""
        jobs, self._named_jobs = self._named_jobs, []
        return [*self._client.drain_exchanges(), *jobs, *self._note_change(), *self.attachments.status_change()]

    def _note_change(self) -> list[Event]:
        """Return an event with the note on the jobs, if that has changed."""
        failure = self._gpus["main"].failure or self._gpus["named"].failure
        notes = (cluster_note(), f"some jobs' GPUs are as requested: {failure}" if failure else None, self.loader.note)
        before, self._jobs_note = self._jobs_note, "; ".join(filter(None, notes)) or None
        return [] if self._jobs_note == before else [SourceEvent(scope=("jobs",), note=self._jobs_note)]

    async def preview_jobs(self, early: EarlyCommand) -> AsyncGenerator[Batch, None]:
        """Yield the jobs of the early listing, if it comes before the nodes, which on a large cluster take longer.

        The jobs' own poll needs the nodes, to tell which jobs hold GPUs. Until it has run they show as loading.
        """
        # That poll reports any failure.
        with suppress(SourceError):
            output = await early.task.result()
            if output.status or output.errors or early.is_outdated or self._has_listed_nodes:
                return
            records = await self._pacer.collect(parse_listing(JobRecord, output.stdout))
            events = await self._pacer.collect(JobQueue().replace_listing("main", records, time.time()))
            jobs = await to_plain_data([event for event in chain.from_iterable(events) if isinstance(event, Job)])
            if not self._has_synced_jobs:
                yield Batch(jobs, "poll")

    async def _read_nodes(self) -> list[Event]:
        if self._queue.suspect_nodes:
            self._queue.suspect_nodes, self._read_nodes_early_at = set(), time.monotonic()
        records = await self._list(NodeRecord, commands.NODES, self._budget)
        self._has_listed_nodes = True
        return full_sync(["nodes"], await self._pacer.collect(self._nodes.events(records, time.time())))

    async def _read_statistics(self) -> list[Exchange]:
        output = await self._client.run(commands.STATISTICS, self._budget)
        return self._statistics.events(output.stdout, time.time())

    async def _read_jobs(self) -> list[Event]:
        try:
            listing = await self._lister.read()
            self._whole_queue = listing.whole_queue
            if self._has_synced_jobs:
                events = await self._replace_listing("main", listing)
                events += await self._explain_waits()
            else:
                events = await self._first_job_sync(listing)
        except SourceError as error:
            self._jobs_failure = error
            raise
        self._jobs_failure, self._jobs_poll.interval_s = None, self._lister.interval_s
        return [*await self._only_user_change(), *events]

    async def _only_user_change(self) -> list[Event]:
        """Return an event if `slurm:all` turns out to list only the user's jobs, as under PrivateData, or no longer."""
        user = own_user_name()
        if not self._lists_all_users or user == "root":
            return []
        has_only_own = all(job.user == user for job in self._queue.listings["main"].values())
        before = self._are_others_hidden
        self._are_others_hidden = has_only_own and (
            before or (await self._explainer.site_config(Allowance(self._budget))).hides_jobs
        )
        return [] if self._are_others_hidden == before else [SourceEvent(only_user=None if before else user)]

    async def _first_job_sync(self, listing: JobListing) -> list[Event]:
        """Return the first full sync of the jobs.

        An export ends with it, so it must also hold another user's job, if that is watched.
        """
        numbers = numbers_by_name(self._requests.watched_jobs)
        others = self._missing_from(listing.records, set(numbers.values()))
        named = await self._list_named(others)
        self._has_synced_jobs, self._just_listed = True, others
        self._queue.set_watched(list(numbers), others, time.time())
        events = await self._replace_listing("main", listing)
        events += await self._replace_listing("named", JobListing(named))
        events += await self._explain_waits(may_look_up=False)
        return full_sync(["jobs"], events)

    async def _read_watched(self) -> list[Event]:
        """Return the steps of the watched jobs. Those that the main listing lacks are listed first, as side events."""
        self._states_at_steps = {}
        if self._jobs_failure is not None or not self._has_synced_jobs:
            # Which steps to ask for is not known, and a failing controller needs no more requests.
            raise self._jobs_failure or SourceError("the jobs have not been listed yet")
        names = numbers_by_name(self._requests.watched_jobs)
        self._named_jobs += await self._update_named_listing(names)
        if names:
            self._named_jobs += await self._explain_waits()
        steps = await self._steps.read(names, records_with_numbers(self._queue.records.values(), set(names.values())))
        self._states_at_steps = self._watched_states()
        return full_sync(["processes"], await self._pacer.collect(steps))

    async def _update_named_listing(self, names: dict[str, str]) -> list[Event]:
        """List the watched jobs that the main listing lacks, unless that has just been done."""
        numbers = set(names.values())
        self._absent &= numbers
        others = self._missing_from(self._queue.listings["main"].values(), numbers)
        just_listed, self._just_listed = self._just_listed, set()
        is_up_to_date = bool(others) and others == just_listed
        named = None if is_up_to_date else await self._list_named(others)
        events = self._queue.set_watched(list(names), others, time.time())
        if named is not None:
            events += await self._replace_listing("named", JobListing(named))
        return events

    async def _explain_named(self, names: Collection[str]) -> list[Event]:
        """Explain the waits now. A named job is listed first if the poll of the watched jobs has yet to see it."""
        if self._jobs_failure is not None:
            return []
        watched = numbers_by_name(self._requests.watched_jobs)
        numbers = {watched[name] for name in names if name in watched}
        events: list[Event] = []
        unlisted = self._missing_from(self._queue.records.values(), numbers) - self._absent
        if unlisted and self._watch_budget.spare >= commands.OWN_JOBS.requests:
            with suppress(SourceError):
                events = await self._update_named_listing(watched)
        return events + await self._explain_waits()

    async def _explain_waits(self, *, may_look_up: bool = True) -> list[Event]:
        waits = await self._explainer.explain(
            self._queue.records.values(),
            self._requests.watched_jobs,
            own_user_name(),
            partial(parse_pending_jobs, self._whole_queue) if self._whole_queue else None,
            for_watched=Allowance(self._watch_budget, RESERVED_REQUESTS) if may_look_up else None,
            for_own=Allowance(self._budget) if may_look_up else None,
        )
        return self._queue.set_waits(waits, time.time())

    async def read_script(self, name: str) -> str:
        """Return the script of a job that is listed or recorded, or raise `SourceError`."""
        if (number := numbers_by_name([name]).get(name)) is None:
            raise SourceError("that is not a Slurm job id")
        script = None
        if listed := records_with_numbers(self._queue.records.values(), [name]):
            if self._watch_budget.spare <= RESERVED_REQUESTS:
                raise SourceError("jobtop has reached its limit on requests to the controller; try again in a minute")
            with suppress(SourceError):
                command = commands.script(number if listed[0].is_heterogeneous else listed[0].raw_id)
                script = (await self._client.run(command, self._watch_budget)).stdout
        if script := script or await self.loader.database.read_script(number):
            return script
        raise SourceError("Slurm has not kept it, or shows it only to the job's owner")

    @staticmethod
    def _missing_from(records: Iterable[JobRecord], numbers: set[str]) -> set[str]:
        """Return the job numbers that no record has."""
        found = records_with_numbers(records, numbers) if numbers else ()
        return numbers - numbers_of(found)

    async def _list_named(self, numbers: set[str]) -> list[JobRecord]:
        """List jobs by number, other than those that Slurm has said it does not know."""
        if not numbers - self._absent:
            return []
        records = await self._list(JobRecord, commands.jobs(numbers - self._absent), self._watch_budget)
        self._absent |= self._missing_from(records, numbers)
        return records

    async def _list(self, kind: type[ListingRecord], command: SlurmCommand, budget: Budget) -> list[ListingRecord]:
        return await self._pacer.collect(parse_listing(kind, (await self._client.run(command, budget)).stdout))

    async def _replace_listing(self, name: ListingName, listing: JobListing) -> list[Event]:
        records = await self._gpus[name].fill_in(
            listing.records, self._nodes.gres_by_node, is_partial=listing.is_partial, allocations=listing.allocations
        )
        changes = self._queue.replace_listing(name, records, time.time(), is_partial=listing.is_partial)
        events_by_record = await self._pacer.collect(changes)
        self._queue.suspect_nodes = {node for node in self._queue.suspect_nodes if not self._nodes.is_down(node)}
        return list(chain.from_iterable(events_by_record))
