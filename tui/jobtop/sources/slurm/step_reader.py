"""Reads the steps of the watched jobs and their usage, which is costly, within a budget of its own."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf

from jobtop.errors import SourceError
from jobtop.protocol.events import Phase, Process
from jobtop.sources.polling import Budget
from jobtop.sources.slurm import commands
from jobtop.sources.slurm.client import SlurmClient, SlurmCommand
from jobtop.sources.slurm.environment import chosen_cluster
from jobtop.sources.slurm.jobs import is_finished, job_event, job_state, node_count
from jobtop.sources.slurm.records import (
    JobRecord,
    PidsRecord,
    StepRecord,
    UsageRecord,
    parse_listing,
    parse_scontrol_steps,
    parse_sstat,
)
from jobtop.sources.slurm.site_config import SiteConfig, parse_config
from jobtop.sources.slurm.steps import ANOTHER_CLUSTER, NO_ACCESS, NO_USAGE, Step

TASKS_SAMPLED = 4
"""How many tasks have their usage read, of an array that is watched as a whole."""
RESERVED_REQUESTS = 5
"""Requests that sstat leaves, so that the next job to be opened can still be listed, with its GPUs and steps."""
RETRY_CONFIG_AFTER_S = 300
KEEP_UNWATCHED_S = 300
"""How long the steps of a job that is no longer watched are kept, with their peaks, in case it is opened again."""
_SLOW_SSTAT_S = 5
"""Past this, a poll reads no more usage. A node that does not answer holds up sstat, and every poll behind it."""


class StepReader:
    """Keeps the steps of the watched jobs up to date, with squeue, sstat and scontrol.

    Each poll lists all their steps, and reads the usage of as many jobs as the budget allows, the stalest first.
    """

    def __init__(self, client: SlurmClient, budget: Budget, interval_s: float) -> None:
        self._attached: Collection[str] = ()
        """The jobs whose processes a sampler reports."""
        self._client = client
        self._budget = budget
        self._interval_s = interval_s
        self._steps: dict[str, dict[str, Step]] = {}
        """By job, then by the step's name."""
        self._sampled_at: dict[str, float] = {}
        self._end_events: list[Process] = []
        self._awaiting_outcome: dict[str, tuple[Step, str]] = {}
        """By job: its batch step, which has ended, and its count of restarts then."""
        self.config = SiteConfig()
        self._config_due_at = -inf

    async def read(self, names: Collection[str], records: Sequence[JobRecord]) -> Iterator[Process | Phase]:
        """Return the events of every step of the records that the watched names select."""
        jobs = {job.id: job for job in records if not job.is_range and job.has_id_in(names)}
        await self._list_steps(jobs, names)
        self._add_outcomes(jobs)
        running = [job for job in jobs.values() if self._steps.get(job.id)]
        chosen = _jobs_to_sample(running, names)
        if chosen:
            await self.read_config()
        for job in sorted(chosen.values(), key=lambda job: self._sampled_at.get(job.id, 0)):
            if not await self._read_usage(job):
                break
        end_events, self._end_events = self._end_events, []
        return self._events(end_events, running, chosen)

    def forget(self, job_id: str) -> None:
        """Stop reporting a finished job's steps, since the database has given better figures for them."""
        self._steps.pop(job_id, None)
        self._awaiting_outcome.pop(job_id, None)

    def set_attached(self, job_ids: Collection[str]) -> list[Process]:
        """Say which jobs have samplers. Return the removal of the rows for each node, which theirs replace."""
        new, self._attached = [job_id for job_id in job_ids if job_id not in self._attached], job_ids
        steps = [step for job_id in new for step in self._steps.get(job_id, {}).values()]
        return [Process(job=row.job, id=row.id, removed=True) for step in steps for row in step.node_events()]

    def idle_ranks(self, job_id: str) -> dict[str, float]:
        """Return for how long sstat has seen any of a job's ranks idle, by process id."""
        events = (step.idle_rank_event() for step in self._steps.get(job_id, {}).values())
        return {event.id: event.idle_s or 0 for event in events if event}

    def _events(
        self, end_events: list[Process], jobs: list[JobRecord], chosen: Collection[str]
    ) -> Iterator[Process | Phase]:
        yield from end_events
        now, stale_after_s = time.time(), max(3 * self._interval_s, 10)
        for job in jobs:
            why_unread = "usage not read yet" if job.id in chosen else "open this task for its usage"
            for step in self._steps[job.id].values():
                if not step.is_sampler:
                    yield from step.events(now, stale_after_s, why_unread)
                    if job.id not in self._attached:
                        yield from filter(None, [step.idle_rank_event(), *step.node_events()])

    async def _list_steps(self, jobs: dict[str, JobRecord], names: Collection[str]) -> None:
        """Bring the steps that squeue lists up to date."""
        live = [job for job in jobs.values() if not is_finished(job)]
        found: list[StepRecord] = []
        if numbers := {job.array_id if job.array_id in names else job.raw_id for job in live}:
            found += parse_listing(StepRecord, (await self._client.run(commands.steps(numbers), self._budget)).stdout)
        now = time.time()
        before = {job_id: self._steps.pop(job_id) for job_id in jobs if job_id in self._steps}
        # squeue calls a step's job by either of its ids.
        ids = {name: job.id for job in live for name in (job.raw_id, job.id)}
        for record in found:
            job_name, _, name = record.id.partition(".")
            if job_id := ids.get(job_name):
                step = before.get(job_id, {}).pop(name, None)
                self._steps.setdefault(job_id, {})[name] = _updated_step(step, job_id, record, now)
        # What is left was not in this listing. A step that squeue never lists lasts while its job has others.
        for job_id, steps in before.items():
            for name, step in steps.items():
                if step.is_listed or job_id not in self._steps:
                    self._end(step)
                    if name == "batch" and job_state(jobs[job_id]) != "pending":
                        self._awaiting_outcome[job_id] = step, jobs[job_id].restarts
                else:
                    self._steps[job_id][name] = step
        self._evict_unwatched(now)

    def _end(self, *steps: Step) -> None:
        self._end_events += [step.end_event() for step in steps if not step.is_sampler]

    def _add_outcomes(self, jobs: dict[str, JobRecord]) -> None:
        """Say how each batch step ended, once its job's record does. Slurm keeps no outcome for other steps."""
        for job_id, (step, restarts) in list(self._awaiting_outcome.items()):
            job = jobs.get(job_id)
            if job is None or job.restarts != restarts:
                del self._awaiting_outcome[job_id]
            elif is_finished(job):
                del self._awaiting_outcome[job_id]
                self._end_events.append(step.outcome_event(job_event(job)))

    def _evict_unwatched(self, now: float) -> None:
        for job_id, steps in list(self._steps.items()):
            if all(now - step.updated_at > KEEP_UNWATCHED_S for step in steps.values()):
                del self._steps[job_id]
        self._sampled_at = {job_id: at for job_id, at in self._sampled_at.items() if job_id in self._steps}

    def _can_afford(self, command: SlurmCommand) -> bool:
        """Return whether the budget covers a command and still leaves `RESERVED_REQUESTS`."""
        return self._budget.spare >= command.requests + RESERVED_REQUESTS

    async def read_config(self, *, is_urgent: bool = False) -> None:
        """Read the cluster's configuration, until that has succeeded once. An urgent read may use the reserve."""
        if is_urgent and not self.config.version:
            is_due = self._budget.spare >= commands.CONFIG.requests
        else:
            is_due = time.monotonic() >= self._config_due_at and self._can_afford(commands.CONFIG)
        if is_due:
            self._config_due_at = time.monotonic() + RETRY_CONFIG_AFTER_S
            with suppress(SourceError):
                self.config = parse_config((await self._client.run(commands.CONFIG, self._budget)).stdout)
                self._config_due_at = inf

    async def _read_usage(self, job: JobRecord) -> bool:
        """Read a job's usage, if the budget allows. Return whether to go on to another's."""
        steps = self._steps[job.id]
        if (cluster := chosen_cluster()) and cluster.lower() != self.config.cluster_name:
            # sstat would answer for the local job that has the same number.
            _set_usage_problem(steps.values(), ANOTHER_CLUSTER)
            return True
        if any(step.usage_problem == NO_ACCESS for step in steps.values()):
            # Each refusal is an error in the log of every node.
            _set_usage_problem(steps.values(), NO_ACCESS)
            return True
        if not self._can_afford(commands.usage(job, steps)):
            return False
        began = time.time()
        # sstat is asked for this task's steps by name, so it cannot find new ones. A step manager needs `extern`.
        if job.is_last_task and self.config.may_have_step_manager and "extern" in steps:
            await self._read_unlisted_steps(job)
        command = commands.usage(job, steps)
        if self._budget.spare < command.requests:
            return False
        self._sampled_at[job.id] = began
        try:
            output = await self._client.run(command, self._budget)
        except SourceError as error:
            _set_usage_problem(steps.values(), str(error))
            return False
        now = time.time()
        rows = {name: row for row in parse_sstat(UsageRecord, output.stdout) if (name := _step_name(job, row.step))}
        if not job.is_last_task:
            await self._sync_unlisted_steps(job, rows, is_complete=not output.errors)
        is_refused = any("Invalid user id" in line for line in output.stderr_lines)
        problem = f"sstat: {output.errors[0]}" if output.errors else NO_USAGE
        # Each step that has a row then clears this.
        _set_usage_problem(steps.values(), NO_ACCESS if is_refused else problem)
        gpus = job_event(job).gpus or 0
        has_gpu_use = gpus > 0 and (self.config.counts_every_gpu or gpus <= node_count(job))
        for name in rows.keys() & steps.keys():
            steps[name].apply_usage(
                rows[name], now, may_count_file_cache=self.config.may_count_file_cache, has_gpu_use=has_gpu_use
            )
        if job.id not in self._attached:
            await self._read_pids_by_node(job, {name: step for name, step in steps.items() if not step.is_sampler})
        return time.time() - began < _SLOW_SSTAT_S

    async def _sync_unlisted_steps(self, job: JobRecord, rows: dict[str, UsageRecord], *, is_complete: bool) -> None:
        """Keep a step for each of sstat's rows. When they change, scontrol is asked for names and times."""
        steps = self._steps[job.id]
        new = [name for name in rows if name not in steps]
        gone = [name for name, step in steps.items() if not step.is_listed and name not in rows]
        is_unnamed = any(not step.record.started for step in steps.values())
        if (new or gone or is_unnamed) and await self._read_unlisted_steps(job):
            return
        for name in new:
            row = rows[name]
            record = StepRecord(
                id=row.step, state="RUNNING", started="", time_used="", tasks=row.tasks, nodes=row.nodes, name=name
            )
            steps[name] = Step(job.id, record, time.time())
        if is_complete:
            self._end(*map(steps.pop, gone))

    async def _read_unlisted_steps(self, job: JobRecord) -> bool:
        """Bring the steps that squeue does not list up to date. Return whether scontrol gave them."""
        command, steps = commands.managed_steps(job), self._steps[job.id]
        if not self._can_afford(command):
            return False
        try:
            found = parse_scontrol_steps((await self._client.run(command, self._budget)).stdout)
        except SourceError:
            return False
        records = {name: record for record in found if (name := _step_name(job, record.id))}
        if not records:
            return False
        gone = [name for name, step in steps.items() if not step.is_listed and name not in records]
        self._end(*map(steps.pop, gone))
        for name, record in records.items():
            if name not in steps or not steps[name].is_listed:
                steps[name] = _updated_step(steps.get(name), job.id, record, time.time())
        return True

    async def _read_pids_by_node(self, job: JobRecord, steps: dict[str, Step]) -> None:
        """Find which node each pid is on, for the steps that span several."""
        lacking = {name: step for name, step in steps.items() if step.lacks_pids_by_node and step.usage_problem is None}
        command = commands.pids(job, lacking)
        if lacking and self._can_afford(command):
            with suppress(SourceError):
                for row in parse_sstat(PidsRecord, (await self._client.run(command, self._budget)).stdout):
                    if step := lacking.get(_step_name(job, row.step) or ""):
                        step.pids_by_node[row.node] = row.pids


def _jobs_to_sample(jobs: Iterable[JobRecord], names: Collection[str]) -> dict[str, JobRecord]:
    """Return, by id, the jobs whose usage is read: those watched by their own id, and each array's first tasks."""
    chosen = {}
    tasks_of: Counter[str] = Counter()
    for job in sorted(jobs, key=lambda job: (len(job.id), job.id)):
        tasks_of[job.array_id] += 1
        is_named_alone = job.id in names or (job.raw_id in names and job.raw_id != job.array_id)
        if is_named_alone or tasks_of[job.array_id] <= TASKS_SAMPLED:
            chosen[job.id] = job
    return chosen


def _updated_step(step: Step | None, job_id: str, record: StepRecord, now: float) -> Step:
    """Return the step that a record describes, which is a new one if it started at another time."""
    if step is None or step.record.started != record.started:
        return Step(job_id, record, now)
    step.update(record, now)
    return step


def _step_name(job: JobRecord, label: str) -> str | None:
    """Return the step's name from a label such as `7.batch`, or None if it is another job's."""
    job_name, _, name = label.partition(".")
    return name if job_name in (job.raw_id, job.id) else None


def _set_usage_problem(steps: Iterable[Step], problem: str) -> None:
    for step in steps:
        step.usage_problem = problem
