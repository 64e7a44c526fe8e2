"""The table for a cluster's processes, and for its phases."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import chain
from typing import Generic, Self, TypeVar

from jobtop.bounded_dict import oldest_to_evict
from jobtop.model.records import merge_upsert, with_progress
from jobtop.model.tables import RecordTable, values_not_in
from jobtop.protocol.events import Phase, Process

P = TypeVar("P", Process, Phase)


def key_of(record: Process | Phase) -> Hashable:
    """Return what identifies a process or phase within its job."""
    return record.id if isinstance(record, Process) else (record.process or None, record.id)


class PerJobTable(RecordTable, Generic[P]):
    """Processes or phases, grouped by job. Past the limit, the oldest are evicted."""

    COPY_DEPTHS = (("by_job", 2), ("seen_in_sync", 1))

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.by_job: dict[str, dict[Hashable, P]] = {}
        self.count = 0
        self.seen_in_sync: set[tuple[str, Hashable]] | None = None
        self._limit = limit

    def __iter__(self) -> Iterator[P]:
        return chain.from_iterable(records.values() for records in self.by_job.values())

    def __len__(self) -> int:
        return self.count

    def records(self) -> Iterable[P]:
        return self

    def records_not_in(self, newer: Self) -> list[P]:
        if newer.version == self.version:
            return []
        return [
            record
            for job_id, records in self.by_job.items()
            for record in values_not_in(records, newer.by_job.get(job_id, {}))
        ]

    def clear(self) -> None:
        for job_id in list(self.by_job):
            self.remove_job(job_id)

    def of(self, job_id: str) -> Collection[P]:
        """Return one job's records."""
        return self.by_job[job_id].values() if job_id in self.by_job else ()

    def get(self, job_id: str, key: Hashable) -> P | None:
        """Return the record with this `key_of`, if there is one."""
        return self.by_job[job_id].get(key) if job_id in self.by_job else None

    def upsert(self, event: P, now: float) -> None:
        """Apply an event."""
        key = key_of(event)
        old = self.get(event.job, key)
        if event.removed:
            # A producer cannot remove what only the scheduler has reported.
            if old is not None and (event.origin is None or old.origin is not None):
                self.remove(event.job, key)
            return
        record = with_progress(old, merge_upsert(old, event), event, now)
        if self.seen_in_sync is not None:
            self.seen_in_sync.add((event.job, key))
        if record != old:
            self.put(record)

    def put(self, record: P) -> None:
        """Store a whole record."""
        records, key = self.by_job.setdefault(record.job, {}), key_of(record)
        if key not in records:
            self.count += 1
        self.version += 1
        records[key] = record
        if self.count > self._limit:
            self._evict()

    def remove(self, job_id: str, key: Hashable) -> None:
        """Remove the record with this `key_of`, if there is one."""
        records = self.by_job.get(job_id)
        if records and records.pop(key, None):
            self.count -= 1
            self.version += 1
            if not records:
                del self.by_job[job_id]
            if self.seen_in_sync is not None:
                self.seen_in_sync.discard((job_id, key))

    def remove_job(self, job_id: str, *, only_pushed: bool = False) -> None:
        """Remove one job's records, or only those that producers pushed."""
        for record in list(self.of(job_id)):
            if record.origin is not None or not only_pushed:
                self.remove(job_id, key_of(record))

    def _evict(self) -> None:
        for record in oldest_to_evict(self, self._limit):
            self.remove(record.job, key_of(record))
            self.evicted += 1
