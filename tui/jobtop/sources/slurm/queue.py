"""Tracks the jobs that Slurm last listed. Only changes become events, which keeps a poll of a whole site cheap."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

from jobtop.protocol.events import Event, Job, Wait
from jobtop.sources.slurm import requeues
from jobtop.sources.slurm.accounting.jobs import RecordedJob
from jobtop.sources.slurm.accounting.store import RecordedJobs
from jobtop.sources.slurm.arrays import JobArray
from jobtop.sources.slurm.field_parsers import parse_int, parse_task_ranges
from jobtop.sources.slurm.job_ids import records_with_numbers
from jobtop.sources.slurm.job_timings import JobTimings
from jobtop.sources.slurm.jobs import LEFT_UNSEEN, is_finished, job_event, job_state, plain_wait
from jobtop.sources.slurm.records import JobRecord

ListingName = Literal["main", "named"]
"""`main` has the user's or everyone's jobs, and `named` the watched jobs that are not among those."""


class JobQueue:
    """The current record of each listed job, from which it works out the events for each new listing."""

    def __init__(self) -> None:
        self.records: dict[str, JobRecord] = {}
        self.listings: dict[ListingName, dict[str, JobRecord]] = {"main": {}, "named": {}}
        self.suspect_nodes: set[str] = set()
        """Nodes that jobs seem to have lost. Whoever reads them clears it."""
        self.recorded = RecordedJobs()
        """What the database has given. It adds to a listed job, and stands in for one that is no longer listed."""
        self._waits: dict[str, Wait] = {}
        """By record: what look-ups have found, in place of the plain meaning of its reason."""
        self._arrays: dict[str, JobArray] = {}
        self._changed_arrays: set[str] = set()
        self._watched: Sequence[str] = ()
        self._timings = JobTimings()
        self._listed_at: dict[ListingName, float] = {}

    def replace_listing(
        self, listing: ListingName, records: Sequence[JobRecord], now: float, *, is_partial: bool = False
    ) -> Iterator[list[Event]]:
        """Replace one listing, or with `is_partial` its jobs of the records' users, and yield what changed.

        It yields after each record, if only an empty list, so that the caller can pace the work.
        """
        before, listed = self.listings[listing], {}
        if is_partial:
            users = {record.user for record in records}
            listed = {record_id: record for record_id, record in before.items() if record.user not in users}
        for record in records:
            yield self._update(listing, record, now)
            listed[record.id] = self.records[record.id]
        for record in _merged_tasks([before[record_id] for record_id in before.keys() - listed.keys()], records):
            yield self._update(listing, record, now)
            listed[record.id] = self.records[record.id]
        self.listings[listing], self._listed_at[listing] = listed, now
        for record_id in before.keys() - self.listings["main"].keys() - self.listings["named"].keys():
            yield self._drop(self.records.pop(record_id))
        yield from self._changed_array_events(now)

    def set_watched(self, names: Sequence[str], kept: Collection[str], now: float) -> list[Event]:
        """Set the watched names, and remove the jobs of the named listing whose numbers are not in `kept`.

        Those are no longer polled, so left in place they would look current.
        """
        self._changed_arrays.update(name.partition("_")[0] for name in set(names).symmetric_difference(self._watched))
        self._watched = names
        before = self.listings["named"]
        self.listings["named"] = {record.id: record for record in records_with_numbers(before.values(), kept)}
        events: list[Event] = []
        for record_id in before.keys() - self.listings["named"].keys() - self.listings["main"].keys():
            record = self.records.pop(record_id)
            events += [Job(id=record_id, removed=True), *self._timings.lose(record_id)]
            if array := self._arrays.get(record.array_id):
                array.drop(record_id)
                if not array.listed_ids:
                    del self._arrays[array.id]
                    events += [Job(id=array.id, removed=True), *self._timings.lose(array.id)]
                    events += [Job(id=job.record.id, removed=True) for job in self.recorded.of(array.id)]
        return [*events, *chain.from_iterable(self._changed_array_events(now))]

    def add_recorded(self, jobs: Iterable[RecordedJob], now: float) -> Iterator[list[Event]]:
        """Yield the events of jobs that are now in `recorded`, and of their arrays, as `replace_listing` does."""
        for job in jobs:
            record, listed = job.record, self.records.get(job.record.id)
            if not is_finished(record) or (listed is not None and not job.is_run_of(listed)):
                if listed is not None and job.event.earlier_runs:
                    yield [Job(id=record.id, earlier_runs=job.event.earlier_runs)]
                continue
            event = job.event if listed is None else self._job_event(listed)
            if record.is_in_array:
                array = self._array_of(record, event, now)
                self._changed_arrays.add(array.id)
                if listed is not None:
                    array.update(listed, event)
                elif not array.add_recorded(record, event):
                    continue
            yield [] if record.is_range else [event]
        yield from self._changed_array_events(now)

    def mark_arrays_changed(self, numbers: Iterable[str]) -> None:
        """Have some arrays summarized again with the next events, since the database has been asked about them."""
        self._changed_arrays.update(numbers)

    def set_waits(self, waits: dict[str, Wait], now: float) -> list[Event]:
        """Replace what look-ups have found of pending jobs, and return what changed."""
        before, self._waits = self._waits, waits
        events: list[Event] = []
        for record in filter(None, map(self.records.get, before.keys() | waits.keys())):
            plain = plain_wait(record) if job_state(record) == "pending" else None
            if plain is not None and (wait := waits.get(record.id, plain)) != before.get(record.id, plain):
                if not record.is_range:
                    events.append(Job(id=record.id, wait=wait))
                self._changed_arrays.add(record.array_id)
        return [*events, *chain.from_iterable(self._changed_array_events(now))]

    def _job_event(self, record: JobRecord) -> Job:
        job = job_event(record)
        if job.ended is not None and (recorded := self.recorded.get(record.id)) and recorded.is_run_of(record):
            return recorded.added_to(job, record)
        return job

    def _array_of(self, record: JobRecord, job: Job, now: float) -> JobArray:
        """Return a task's array. A new one starts with the tasks that the database has given."""
        if record.array_id not in self._arrays:
            array = self._arrays[record.array_id] = JobArray(record.array_id, job, now)
            for each in self.recorded.of(array.id):
                if is_finished(each.record):
                    array.add_recorded(each.record, each.event)
        return self._arrays[record.array_id]

    def _update(self, listing: ListingName, record: JobRecord, now: float) -> list[Event]:
        old = self.records.get(record.id)
        if old is not None and record.state == "COMPLETING":
            record = requeues.resolve_completing(old, record)
        if old == record:
            # Keeping the old object lets the new one be freed.
            return []
        self.records[record.id] = record
        self._waits.pop(record.id, None)
        job = self._job_event(record)
        if record.is_in_array:
            self._array_of(record, job, now).update(record, job)
            self._changed_arrays.add(record.array_id)
        if record.is_range:
            return []
        # A job that first appears in a later main listing is new. Any other may have finished long ago.
        is_recent = old is not None or (listing == "main" and listing in self._listed_at)
        events: list[Event] = [job, *self._timings.update(old, record, now, include_finished=is_recent)]
        if is_recent:
            self.suspect_nodes |= requeues.suspect_nodes(old, record)
        if old is not None and requeues.is_requeue(old, record):
            requeued, exchange = requeues.requeue_events(old, record, self._listed_at.get(listing, 0), now)
            return [requeued, *events, exchange]
        return events

    def _drop(self, record: JobRecord) -> list[Event]:
        if record.is_in_array:
            self._arrays[record.array_id].drop(record.id)
            self._changed_arrays.add(record.array_id)
        if record.is_range or is_finished(record):
            return []
        reason = "ended, outcome unknown"
        job = Job(id=record.id, state="unknown", detail=LEFT_UNSEEN, reason=reason, expected_start=None, wait=None)
        return [job, *self._timings.lose(record.id)]

    def _changed_array_events(self, now: float) -> Iterator[list[Event]]:
        changed, self._changed_arrays = self._changed_arrays, set()
        for array_id in changed:
            if array := self._arrays.get(array_id):
                if array_id in self.recorded:
                    array.may_have_missed_tasks = not array.listed_ids and array_id in self.recorded.unfinished
                event = array.event(self._watched, self._waits)
                yield [event, *self._timings.update_obstacle(array_id, array.pending_range, now)]
                if not array.listed_ids:
                    del self._arrays[array_id]


def _merged_tasks(gone: Sequence[JobRecord], records: Iterable[JobRecord]) -> Iterator[JobRecord]:
    """Yield a record for each task that is no longer listed singly because it is in its array's pending range."""
    tasks = [record for record in gone if record.is_in_array and not record.is_range]
    ranges = (record for record in records if record.is_range and job_state(record) == "pending") if tasks else ()
    pending = {record.array_id: (record, parse_task_ranges(record.tasks) or []) for record in ranges}
    for task in tasks:
        if task.array_id in pending and (number := parse_int(task.tasks)) is not None:
            record, numbers = pending[task.array_id]
            if any(number in each for each in numbers):
                yield requeues.task_from_range(task, record)
