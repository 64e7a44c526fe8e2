"""The jobs that Slurm last listed. Only changes become events, which keeps a poll of a whole site cheap."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from jobtop.model.framing import RawEvent
from jobtop.sources.slurm.arrays import Array
from jobtop.sources.slurm.jobs import GONE, is_finished, job_event
from jobtop.sources.slurm.records import JobRecord
from jobtop.sources.slurm.timings import Timings

Listing = Literal["main", "named"]
"""The user's or everyone's jobs, and the watched jobs that are not among those."""


def numbered(records: Iterable[JobRecord], numbers: Collection[str]) -> list[JobRecord]:
    """Return the records that `squeue --jobs` would."""
    return [job for job in records if job.answers_to(numbers)]


class Queue:
    def __init__(self) -> None:
        self.records: dict[str, JobRecord] = {}
        self.listings: dict[Listing, dict[str, JobRecord]] = {"main": {}, "named": {}}
        self._arrays: dict[str, Array] = {}
        self._changed_arrays: set[str] = set()
        self._watched: Sequence[str] = ()
        self._timings = Timings()
        self._has_listed = False

    def take(self, listing: Listing, records: Iterable[JobRecord], now: float) -> Iterator[list[RawEvent]]:
        """Replace one listing. Yields after each record, so that the caller can rest."""
        before, listed = self.listings[listing], {}
        for record in records:
            old = self.records.get(record.id)
            listed[record.id] = old if old == record else record
            yield [] if old == record else self._update(old, record, now, self._has_listed and listing == "main")
        self.listings[listing] = listed
        self._has_listed |= listing == "main"
        for record_id in before.keys() - self.listings["main"].keys() - self.listings["named"].keys():
            yield self._drop(self.records.pop(record_id))
        yield from ([row] for row in self._array_rows())

    def watch(self, names: Sequence[str], kept: Collection[str]) -> list[RawEvent]:
        """Note what is watched, and remove the jobs of the named listing that `kept` no longer numbers.

        Left in place they would pass for current.
        """
        self._changed_arrays.update(name.partition("_")[0] for name in set(names).symmetric_difference(self._watched))
        self._watched = names
        before = self.listings["named"]
        self.listings["named"] = {record.id: record for record in numbered(before.values(), kept)}
        events: list[RawEvent] = []
        for record_id in before.keys() - self.listings["named"].keys() - self.listings["main"].keys():
            record = self.records.pop(record_id)
            events += [{"type": "job", "id": record_id, "removed": True}, *self._timings.lose(record_id)]
            if array := self._arrays.get(record.array_id):
                array.drop(record_id)
                if not array.listed:
                    events.append({"type": "job", "id": self._arrays.pop(array.id).id, "removed": True})
        return [*events, *self._array_rows()]

    def _update(self, old: JobRecord | None, record: JobRecord, now: float, is_news: bool) -> list[RawEvent]:
        self.records[record.id] = record
        job = job_event(record)
        if record.is_of_array:
            if record.array_id not in self._arrays:
                self._arrays[record.array_id] = Array(record.array_id, job, now)
            self._arrays[record.array_id].take(record, job)
            self._changed_arrays.add(record.array_id)
        if record.is_range:
            return []
        return [job, *self._timings.follow(old, record, now, tells_past=is_news or old is not None)]

    def _drop(self, record: JobRecord) -> list[RawEvent]:
        if record.is_of_array:
            self._arrays[record.array_id].drop(record.id)
            self._changed_arrays.add(record.array_id)
        if record.is_range or is_finished(record):
            return []
        gone = {"type": "job", "id": record.id, "state": "unknown", "detail": GONE, "reason": "ended, outcome unknown"}
        return [{**gone, "expected_start": None}, *self._timings.lose(record.id)]

    def _array_rows(self) -> Iterator[RawEvent]:
        changed, self._changed_arrays = self._changed_arrays, set()
        for array in filter(None, map(self._arrays.get, changed)):
            yield array.event(self._watched)
            if not array.listed:
                del self._arrays[array.id]
