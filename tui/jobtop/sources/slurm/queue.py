"""Tracks the jobs that Slurm last listed. Only changes become events, which keeps a poll of a whole site cheap."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from jobtop.protocol.events import Event, Job
from jobtop.sources.slurm.arrays import JobArray
from jobtop.sources.slurm.job_timings import JobTimings
from jobtop.sources.slurm.jobs import LEFT_UNSEEN, is_finished, job_event
from jobtop.sources.slurm.records import JobRecord

ListingName = Literal["main", "named"]
"""`main` has the user's or everyone's jobs, and `named` the watched jobs that are not among those."""


def records_with_numbers(records: Iterable[JobRecord], numbers: Collection[str]) -> list[JobRecord]:
    """Return the records that `squeue --jobs` would list for these job numbers."""
    return [job for job in records if job.has_id_in(numbers)]


class JobQueue:
    """The current record of each listed job, from which it works out the events for each new listing."""

    def __init__(self) -> None:
        self.records: dict[str, JobRecord] = {}
        self.listings: dict[ListingName, dict[str, JobRecord]] = {"main": {}, "named": {}}
        self._arrays: dict[str, JobArray] = {}
        self._changed_arrays: set[str] = set()
        self._watched: Sequence[str] = ()
        self._timings = JobTimings()
        self._has_main_listing = False

    def replace_listing(self, listing: ListingName, records: Iterable[JobRecord], now: float) -> Iterator[list[Event]]:
        """Replace one listing, and yield the events for what changed.

        It yields after each record, if only an empty list, so that the caller can pace the work.
        """
        before, listed = self.listings[listing], {}
        for record in records:
            old = self.records.get(record.id)
            if old == record:
                # Keeping the old object lets the new one be freed.
                listed[record.id] = self.records[record.id]
                yield []
            else:
                listed[record.id] = record
                # A job that first appears in a later main listing is new. Any other may have finished long ago.
                is_recent = old is not None or (self._has_main_listing and listing == "main")
                yield self._update(old, record, now, include_finished=is_recent)
        self.listings[listing] = listed
        if listing == "main":
            self._has_main_listing = True
        for record_id in before.keys() - self.listings["main"].keys() - self.listings["named"].keys():
            yield self._drop(self.records.pop(record_id))
        for job in self._changed_array_events():
            yield [job]

    def set_watched(self, names: Sequence[str], kept: Collection[str]) -> list[Event]:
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
                    events.append(Job(id=array.id, removed=True))
        return [*events, *self._changed_array_events()]

    def _update(self, old: JobRecord | None, record: JobRecord, now: float, *, include_finished: bool) -> list[Event]:
        self.records[record.id] = record
        job = job_event(record)
        if record.is_in_array:
            if record.array_id not in self._arrays:
                self._arrays[record.array_id] = JobArray(record.array_id, job, now)
            self._arrays[record.array_id].update(record, job)
            self._changed_arrays.add(record.array_id)
        if record.is_range:
            return []
        return [job, *self._timings.update(old, record, now, include_finished=include_finished)]

    def _drop(self, record: JobRecord) -> list[Event]:
        if record.is_in_array:
            self._arrays[record.array_id].drop(record.id)
            self._changed_arrays.add(record.array_id)
        if record.is_range or is_finished(record):
            return []
        job = Job(
            id=record.id, state="unknown", detail=LEFT_UNSEEN, reason="ended, outcome unknown", expected_start=None
        )
        return [job, *self._timings.lose(record.id)]

    def _changed_array_events(self) -> Iterator[Job]:
        changed, self._changed_arrays = self._changed_arrays, set()
        for array_id in changed:
            if array := self._arrays.get(array_id):
                yield array.event(self._watched)
                if not array.listed_ids:
                    del self._arrays[array_id]
