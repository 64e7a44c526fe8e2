"""The costly detail of the watched jobs, read within a budget of its own."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from jobtop.model.framing import RawEvent
from jobtop.sources.base import SourceError
from jobtop.sources.polling import Budget
from jobtop.sources.slurm import questions
from jobtop.sources.slurm.commands import Commands
from jobtop.sources.slurm.jobs import is_finished
from jobtop.sources.slurm.records import JobRecord, PidsRecord, StepRecord, UsageRecord, listed, sampled
from jobtop.sources.slurm.steps import NO_ACCESS, NO_USAGE, Step

TASKS_SAMPLED = 4
"""Of an array that is watched as a whole."""
RESERVE = 4
"""Requests that sstat leaves, so that the next job to be opened can still list its steps."""
KEEP_UNWATCHED_S = 300
_NAME = re.compile(r"([1-9][0-9]{0,9})(?:[_+][0-9]{1,10})?")
_LARGEST_NUMBER = 2**31 - 1


def job_numbers(names: Iterable[str]) -> dict[str, str]:
    """Return, for each name that could be a Slurm job's, the number to ask for. Only these reach a command line."""
    found = filter(None, map(_NAME.fullmatch, names))
    return {name[0]: name[1] for name in found if int(name[1]) <= _LARGEST_NUMBER}


class StepReader:
    def __init__(self, commands: Commands, budget: Budget, interval_s: float) -> None:
        self._commands = commands
        self._budget = budget
        self._interval_s = interval_s
        self._steps: dict[str, dict[str, Step]] = {}
        """By job, then by the step's name."""
        self._sampled_at: dict[str, float] = {}

    async def read(self, names: Collection[str], records: Sequence[JobRecord]) -> Iterator[RawEvent]:
        """Restate the steps of those records that the names mean."""
        jobs = {job.id: job for job in records if not job.is_range and job.answers_to(names)}
        endings = await self._list(jobs, names)
        running = [job for job in jobs.values() if self._steps.get(job.id)]
        chosen = _worth_sampling(running, names)
        for job in sorted(chosen.values(), key=lambda job: self._sampled_at.get(job.id, 0)):
            if not await self._sample(job):
                break
        return self._events(endings, running, chosen)

    def _events(self, endings: list[RawEvent], jobs: list[JobRecord], chosen: Collection[str]) -> Iterator[RawEvent]:
        yield from endings
        now = time.time()
        for job in jobs:
            why_unread = "usage not read yet" if job.id in chosen else "open this task for its usage"
            for step in self._steps[job.id].values():
                yield from step.events(now, max(3 * self._interval_s, 10), why_unread)

    async def _list(self, jobs: dict[str, JobRecord], names: Collection[str]) -> list[RawEvent]:
        """Bring the steps up to date, and return the endings of those that have gone."""
        live = [job for job in jobs.values() if not is_finished(job)]
        found: list[StepRecord] = []
        if numbers := {job.array_id if job.array_id in names else job.raw_id for job in live}:
            found += listed(StepRecord, (await self._commands.run(questions.steps(numbers), self._budget)).output)
        now = time.time()
        before = {job_id: self._steps.pop(job_id) for job_id in jobs if job_id in self._steps}
        # squeue calls a step's job by either of its ids.
        ids = {name: job.id for job in live for name in (job.raw_id, job.id)}
        for record in found:
            job_name, _, name = record.id.partition(".")
            if job_id := ids.get(job_name):
                step = before.get(job_id, {}).pop(name, None)
                if step is None or step.record.started != record.started:
                    step = Step(job_id, record, now)
                step.see(record, now)
                self._steps.setdefault(job_id, {})[name] = step
        for job_id, steps in list(self._steps.items()):
            if all(now - step.seen > KEEP_UNWATCHED_S for step in steps.values()):
                del self._steps[job_id]
        self._sampled_at = {job_id: at for job_id, at in self._sampled_at.items() if job_id in self._steps}
        return [step.ending() for steps in before.values() for step in steps.values()]

    async def _sample(self, job: JobRecord) -> bool:
        """Read a job's usage, if the budget allows. Return whether to go on to another's."""
        steps = self._steps[job.id]
        question = questions.usage(job, steps)
        if self._budget.spare < question.requests + RESERVE:
            return False
        if any(step.trouble == NO_ACCESS for step in steps.values()):
            # Each refusal is an error in the log of every node.
            _blame(steps.values(), NO_ACCESS)
            return True
        began = self._sampled_at[job.id] = time.time()
        try:
            answer = await self._commands.run(question, self._budget)
            is_refused = any("Invalid user id" in line for line in answer.complaints)
            complaint = f"sstat: {answer.complaints[0]}" if answer.complaints else NO_USAGE
            _blame(steps.values(), NO_ACCESS if is_refused else complaint)
            for usage in sampled(UsageRecord, answer.output):
                if step := _step_of(job, steps, usage.step):
                    step.measure(usage, time.time())
        except SourceError as error:
            _blame(steps.values(), str(error))
            return False
        await self._place_pids(job, steps)
        # A node that does not answer holds sstat up, and every other poll behind it.
        return time.time() - began < 5

    async def _place_pids(self, job: JobRecord, steps: dict[str, Step]) -> None:
        unplaced = {name: step for name, step in steps.items() if step.lacks_pids and step.trouble is None}
        question = questions.pids(job, unplaced)
        if unplaced and self._budget.spare >= question.requests + RESERVE:
            with suppress(SourceError):
                for row in sampled(PidsRecord, (await self._commands.run(question, self._budget)).output):
                    if step := _step_of(job, unplaced, row.step):
                        step.pids_by_node[row.node] = row.pids


def _worth_sampling(jobs: Iterable[JobRecord], names: Collection[str]) -> dict[str, JobRecord]:
    chosen, tasks_of = {}, Counter[str]()
    for job in sorted(jobs, key=lambda job: (len(job.id), job.id)):
        tasks_of[job.array_id] += 1
        is_named_alone = job.id in names or (job.raw_id in names and job.raw_id != job.array_id)
        if is_named_alone or tasks_of[job.array_id] <= TASKS_SAMPLED:
            chosen[job.id] = job
    return chosen


def _step_of(job: JobRecord, steps: dict[str, Step], label: str) -> Step | None:
    job_name, _, name = label.partition(".")
    return steps.get(name) if job_name in (job.raw_id, job.id) else None


def _blame(steps: Iterable[Step], trouble: str) -> None:
    for step in steps:
        step.trouble = trouble
