"""Answers `Attach` and `Detach`, and sends the samples of every attached job."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from jobtop.errors import SourceError
from jobtop.protocol.events import Event, Process, SourceEvent
from jobtop.protocol.framing import Batch
from jobtop.protocol.requests import Loaded
from jobtop.sampling.users import own_user_name
from jobtop.sources.base import Batches
from jobtop.sources.poll_requests import PollRequests
from jobtop.sources.slurm.environment import chosen_cluster
from jobtop.sources.slurm.job_ids import numbers_by_name, records_with_numbers
from jobtop.sources.slurm.jobs import is_finished, job_state
from jobtop.sources.slurm.queue import JobQueue
from jobtop.sources.slurm.records import JobRecord
from jobtop.sources.slurm.site_config import SiteConfig
from jobtop.sources.slurm.step_reader import TASKS_SAMPLED, StepReader
from jobtop.text.sorting import natural_key

if TYPE_CHECKING:
    from jobtop.sources.slurm.attach.attachment import Attachment

MAX_ATTACHED = 16
_GATHER_S = 0.1
"""Samples that arrive this close together make one batch."""


class _Note(NamedTuple):
    """A message for the user about one attach."""

    text: str
    states: list[str]
    """Those of the job's records when it was made. It goes when they change."""


class AttachmentManager:
    """The steps that jobtop has added to the user's jobs. None outlives `batches`."""

    def __init__(self, requests: PollRequests, queue: JobQueue, steps: StepReader) -> None:
        self._requests = requests
        self._queue = queue
        self._steps = steps
        self._attachments: dict[str, Attachment] = {}
        self._notes: dict[str, _Note] = {}
        """By the name that was asked for."""
        self._has_changed = asyncio.Event()
        self._sent_status = SourceEvent(scope=("processes",), attached=(), note=None)

    async def attach(self, name: str) -> Loaded:
        """Start the samplers in a job that has none, and wait for their first samples; or raise `SourceError`."""
        self._notes.pop(name, None)
        try:
            jobs = self._jobs_to_attach(name)
            config = await self._read_config()
            # A step that is being cancelled must have ended first.
            await self._wait_for_end([each for each in self._attachments_of(name) if each.task.cancelling()])
            await self._requests.add_to_stream(self._drain_as_data)
            attachments = [self._attachments.get(job.id) or self._start(job, config) for job in jobs]
            for attachment in attachments:
                await attachment.has_started.wait()
            if all(attachment.failure for attachment in attachments):
                raise SourceError(attachments[0].failure or "")
        except SourceError as error:
            text = f"cannot attach to job {name}: {error}"
            self._add_note(name, text)
            raise SourceError(text) from None
        finally:
            self._has_changed.set()
        return Loaded(loaded_at=await self._requests.add_to_stream(self._drain_as_data))

    async def detach(self, name: str) -> None:
        """End the samplers in a job."""
        self._notes.pop(name, None)
        await self._end(self._attachments_of(name))

    async def batches(self) -> Batches:
        """Yield the samples as they come."""
        try:
            while True:
                await self._has_changed.wait()
                await asyncio.sleep(_GATHER_S)
                self._has_changed.clear()
                if events := await self._drain_as_data():
                    yield Batch(events, "sampled event")
        finally:
            await self._end(list(self._attachments.values()))

    def live_rows(self) -> Iterator[Process]:
        """Yield the sampled processes, which every sync of the processes must list."""
        for attachment in self._attachments.values():
            yield from attachment.translator.live_rows()

    def status_change(self) -> list[Event]:
        """Return the events that say which jobs are attached and what has gone wrong, if that has changed."""
        self._notes = {name: note for name, note in self._notes.items() if note.states == self._states_of(name)}
        watched = self._requests.watched_jobs
        notes = [
            note.text
            for name, note in self._notes.items()
            if name in watched or any(job.has_id_in(watched) for job in self._records(name))
        ]
        attached = tuple(job_id for job_id, each in self._attachments.items() if each.is_sampling)
        notes += [f"job {job_id}: {text}" for job_id in attached if (text := self._attachments[job_id].coverage_note)]
        status = SourceEvent(scope=("processes",), attached=attached, note="; ".join(notes)[:1000] or None)
        before, self._sent_status = self._sent_status, status
        return [] if status == before else [*self._steps.set_attached(attached), status]

    def _records(self, name: str) -> list[JobRecord]:
        listed = records_with_numbers(self._queue.records.values(), numbers_by_name([name]))
        return sorted(listed, key=lambda job: natural_key(job.id))

    def _states_of(self, name: str) -> list[str]:
        return sorted({job.state for job in self._records(name)})

    def _add_note(self, name: str, text: str) -> None:
        self._notes[name] = _Note(text, self._states_of(name))

    def _attachments_of(self, name: str) -> "list[Attachment]":
        return [each for each in self._attachments.values() if each.job.has_id_in([name])]

    def _jobs_to_attach(self, name: str) -> list[JobRecord]:
        """Return the running jobs that a name stands for, or raise `SourceError`."""
        if not (jobs := self._records(name)):
            raise SourceError("Slurm lists no such job; it may have ended")
        if jobs[0].user != own_user_name():
            raise SourceError(f"it is {jobs[0].user}'s, and only your own jobs can be attached to")
        if not (running := [job for job in jobs if job.state == "RUNNING"]):
            if (waiting := next((job for job in jobs if not is_finished(job)), None)) is None:
                raise SourceError("it has ended")
            state = "pending" if job_state(waiting) == "pending" else waiting.state.lower()
            raise SourceError(f"it is {state}, not running")
        if running[0].is_in_array and len(running) > TASKS_SAMPLED:
            self._add_note(name, f"job {name}: only {TASKS_SAMPLED} tasks are sampled; open another to attach to it")
            running = running[:TASKS_SAMPLED]
        if len(self._attachments.keys() | {job.id for job in running}) > MAX_ATTACHED:
            raise SourceError(f"the limit is {MAX_ATTACHED} jobs or tasks at once")
        return running

    async def _read_config(self) -> SiteConfig:
        async def read() -> list[object]:
            await self._steps.read_config(is_urgent=True)
            return []

        # Between two polls, since one command runs at a time.
        await self._requests.add_to_stream(read)
        if not (config := self._steps.config).version:
            raise SourceError("scontrol did not give the cluster's configuration")
        if (cluster := chosen_cluster()) and cluster.lower() != config.cluster_name:
            raise SourceError("SLURM_CLUSTERS names another cluster; run jobtop on that one's login node")
        return config

    def _start(self, job: JobRecord, config: SiteConfig) -> "Attachment":
        from jobtop.sources.slurm.attach.attachment import Attachment

        self._attachments[job.id] = Attachment(job, config, self._steps.idle_ranks(job.id), self._has_changed.set)
        return self._attachments[job.id]

    async def _end(self, attachments: "list[Attachment]") -> None:
        for attachment in attachments:
            attachment.task.cancel()
        await self._wait_for_end(attachments)

    async def _wait_for_end(self, attachments: "list[Attachment]") -> None:
        if attachments:
            await asyncio.wait([attachment.task for attachment in attachments])
        self._has_changed.set()

    async def _drain_as_data(self) -> list[object]:
        events: list[Event] = []
        for job_id, attachment in list(self._attachments.items()):
            if not attachment.task.done():
                events += attachment.drain()
                continue
            del self._attachments[job_id]
            events += attachment.translator.removal_events()
            is_reported = any(note.text.endswith(attachment.failure or "") for note in self._notes.values())
            if attachment.failure and not is_reported and self._states_of(job_id) == ["RUNNING"]:
                self._add_note(job_id, f"job {job_id}: {attachment.failure}")
        return list(Batch.of([*events, *self.status_change()]).items)
