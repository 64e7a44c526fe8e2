"""A cluster's jobs, with their processes and phases."""

from collections.abc import Collection, Iterator
from typing import Self

from jobtop.bounded_dict import oldest_to_evict
from jobtop.model.changes import ChangeLog
from jobtop.model.jobs.ordering import reconcile_job, reconcile_process
from jobtop.model.jobs.per_job import PerJobTable
from jobtop.model.jobs.reports import JobReports, merge_job
from jobtop.model.records import as_update, with_seen_times_shifted
from jobtop.model.tables import RecordTable, values_not_in
from jobtop.model.usage import UsageTable, has_figures
from jobtop.protocol.events import FINISHED_JOB_STATES, Job, JobUsage, Phase, Process, replace

MAX_JOBS = 120_000
MAX_PROCESSES_OR_PHASES = 200_000
"""The most processes that a cluster keeps, and the most phases."""


class JobTable(RecordTable):
    """One cluster's jobs by id, parent and alias. Past the limit, finished jobs are evicted first."""

    COPY_DEPTHS = (
        ("by_id", 1),
        ("seen_in_sync", 1),
        ("_finished", 1),
        ("_by_parent", 2),
        ("_by_alias", 2),
        ("_reports", 1),
    )

    def __init__(self, changes: ChangeLog) -> None:
        super().__init__()
        self._changes = changes
        self.by_id: dict[str, Job] = {}
        self.processes: PerJobTable[Process] = PerJobTable(MAX_PROCESSES_OR_PHASES)
        self.phases: PerJobTable[Phase] = PerJobTable(MAX_PROCESSES_OR_PHASES)
        self.usage = UsageTable()
        self.seen_in_sync: set[str] | None = None
        self._finished: dict[str, None] = {}
        """Ids in the order in which they finished, which is the order of eviction."""
        self._by_parent: dict[str, set[str]] = {}
        self._by_alias: dict[str, set[str]] = {}
        self._reports: dict[str, JobReports] = {}
        """The separate reports, only of the jobs that a producer has reported."""

    def __len__(self) -> int:
        return len(self.by_id)

    @property
    def task_count(self) -> int:
        """How many jobs belong to another, such as the tasks of an array."""
        return sum(len(tasks) for parent, tasks in self._by_parent.items() if parent in self.by_id)

    @property
    def parent_ids(self) -> Collection[str]:
        """The ids that any job has as its parent."""
        return self._by_parent.keys()

    def has_tasks(self, job_id: str) -> bool:
        """Return whether any job has this one as its parent."""
        return job_id in self._by_parent

    def tasks_of(self, job_id: str) -> list[Job]:
        """Return the jobs whose parent is this one, in no order."""
        return [self.by_id[task] for task in self._by_parent.get(job_id, ()) if task != job_id]

    def ids_named(self, name: str) -> set[str]:
        """Return the ids of the jobs whose id, parent or alias is `name`."""
        return ({name} & self.by_id.keys()).union(self._by_parent.get(name, ()), self._by_alias.get(name, ()))

    def resolve_alias(self, name: str) -> str:
        """Return the id of the job that a name stands for: the name itself, unless it is an alias."""
        if name not in self._by_alias or self.reports_of(name).has_own_fields:
            return name
        return min(self._by_alias[name] - {name}, default=name)

    def reports_of(self, job_id: str) -> JobReports:
        """Return what the source and producers have each reported of a job."""
        return self._reports.get(job_id) or JobReports(self.by_id.get(job_id))

    def records(self) -> Iterator[Job]:
        """Yield every report. The source's come first, since they decide which names are aliases."""
        yield from filter(None, (self.reports_of(job_id).own for job_id in self.by_id))
        yield from filter(None, (pushed for _, pushed in self._reports.values()))

    def records_not_in(self, newer: Self) -> list[Job]:
        return [] if newer.version == self.version else values_not_in(self.by_id, newer.by_id)

    def nodes_of(self, job: Job) -> Collection[str]:
        """Return where a job runs: the nodes that it lists, else those of its processes."""
        return job.nodes or {process.node for process in self.processes.of(job.id) if process.node}

    def upsert(self, event: Job, now: float) -> None:
        """Apply a job event."""
        if event.origin is not None:
            self._upsert_pushed(replace(event, id=self.resolve_alias(event.id)), now)
        elif event.removed:
            self._remove(event.id)
        else:
            old, pushed = self.reports_of(event.id)
            if self.seen_in_sync is not None:
                self.seen_in_sync.add(event.id)
            if (own := self._merge_report(old, event, now)) != old:
                self._store(JobReports(own, pushed), event.ts, now)

    def upsert_process_or_phase(self, event: Process | Phase, now: float) -> None:
        """Apply a process or phase event, and create its job if that is not known."""
        if (job_id := self.resolve_alias(event.job)) != event.job:
            event = replace(event, job=job_id)
        if not event.removed:
            own, pushed = self.reports_of(job_id)
            # A job known only through the source's processes or phases lives as long as syncs list them.
            is_implied_by_source = event.origin is None and (own is None or own.state is None)
            if is_implied_by_source or (own is None and pushed is None):
                self.upsert(Job(id=job_id, origin=event.origin), now)
        if isinstance(event, Process):
            old = self.processes.get(job_id, event.id)
            self.processes.upsert(event if old is None else reconcile_process(old, event), now)
            if (new := self.processes.get(job_id, event.id)) is not old:
                self._note_usage(job_id, old, new, now)
                if new is not None:
                    self._changes.note_process(old, new, event.ts, now)
        else:
            self.phases.upsert(event, now)

    def set_processes_seen(self, now: float, *, is_seen: bool) -> None:
        """Record whether the link for processes is up. Their figures count as usage only while it is."""
        if is_seen != self.usage.is_seen:
            for job_id in list(self.usage.running):
                self._sample_usage(job_id, now)
            self.usage.is_seen = is_seen

    def add_resent_usage(self, usage: JobUsage) -> None:
        """Add the past usage that a relay has sent of a known job."""
        if usage.job in self.by_id:
            self.usage.add_resent(usage, is_finished=usage.job in self._finished)

    def shift_seen_times(self, shift_s: float) -> None:
        """Move the times that came from the cluster's clock."""
        for job_id, job in self.by_id.items():
            self.by_id[job_id] = with_seen_times_shifted(job, shift_s)
        for job_id, reports in self._reports.items():
            self._reports[job_id] = JobReports(
                *(report and with_seen_times_shifted(report, shift_s) for report in reports)
            )
        for process in [process for process in self.processes if process.seen_progress is not None]:
            self.processes.put(with_seen_times_shifted(process, shift_s))
        self.usage.shift_times(shift_s)
        if self.by_id:
            self.version += 1

    def clear(self) -> None:
        for job_id in list(self.by_id):
            self._remove(job_id)

    def mark_producers_stale(self, now: float) -> None:
        """Treat every producer as gone, until it reports again."""
        for process in [process for process in self.processes if process.origin and process.run_ended is None]:
            self._sample_usage(process.job, now)
            self.processes.put(replace(process, stale=True))
        for _, pushed in list(self._reports.values()):
            if pushed and pushed.state and pushed.state not in FINISHED_JOB_STATES:
                self.upsert(Job(id=pushed.id, state="unknown", origin=pushed.origin), now)

    def end_job_sync(self, now: float) -> None:
        """Mark as unknown the source's unfinished jobs that the sync did not list."""
        listed, self.seen_in_sync = self.seen_in_sync, None
        if listed is not None:
            for job_id in sorted(self.by_id.keys() - self._finished.keys() - listed):
                if self.reports_of(job_id).own is not None:
                    self.upsert(Job(id=job_id, state="unknown"), now)

    def end_process_sync(self, now: float) -> None:
        """Remove the source's unfinished processes that the sync did not list."""
        listed, self.processes.seen_in_sync = self.processes.seen_in_sync, None
        if listed is not None:
            for process in [p for p in self.processes if p.run_ended is None and p.origin is None]:
                if (process.job, process.id) not in listed:
                    self._sample_usage(process.job, now)
                    self.processes.remove(process.job, process.id)

    def _sample_usage(self, job_id: str, now: float) -> None:
        """Keep a job's usage so far, if that is due. It must precede any change to the job's processes."""
        processes = self.processes.of(job_id)
        if self.usage.is_due(job_id, len(processes), now):
            self.usage.take_sample(job_id, processes, now)

    def _note_usage(self, job_id: str, old: Process | None, new: Process | None, now: float) -> None:
        """Do as `_sample_usage` for a process that has just been replaced, or begin to sample its job."""
        if job_id in self.usage.running:
            processes = self.processes.of(job_id)
            if self.usage.is_due(job_id, len(processes), now):
                others = [process for process in processes if process is not new]
                self.usage.take_sample(job_id, others if old is None else [*others, old], now)
        elif new is not None and has_figures(new) and job_id not in self._finished:
            self.usage.start(job_id, now)

    def _merge_report(self, old: Job | None, event: Job, now: float) -> Job:
        if old is not None:
            event = reconcile_job(old, event, self.processes.of(event.id))
        return merge_job(old, event, now)

    def _upsert_pushed(self, event: Job, now: float) -> None:
        own, old = self.reports_of(event.id)
        if not event.removed:
            if (pushed := self._merge_report(old, event, now)) != old:
                self._store(JobReports(own, pushed), event.ts, now)
        elif own is None:
            self._remove(event.id)
        else:
            self._sample_usage(event.id, now)
            self.processes.remove_job(event.id, only_pushed=True)
            self.phases.remove_job(event.id, only_pushed=True)
            self._store(JobReports(own), event.ts, now)

    def _failed_through_tasks(self, job: Job) -> bool:
        """Return whether a failed job only sums up tasks, of which some have failed."""
        if job.state != "failed" or job.parent == job.id:
            return False
        return any(task.state == "failed" for task in self.tasks_of(job.id))

    def _store(self, reports: JobReports, ts: float | None, now: float) -> None:
        job = reports.job
        if (old := self.by_id.get(job.id)) is not None:
            self._unindex_names(old)
        elif len(self.by_id) >= MAX_JOBS:
            for job_id in oldest_to_evict(self._finished or self.by_id, MAX_JOBS):
                self._remove(job_id)
                self.evicted += 1
        self._changes.note_job(old, job, ts, now, has_failed_task=self._failed_through_tasks(job))
        self.by_id[job.id] = job
        self.version += 1
        if reports.pushed is None:
            self._reports.pop(job.id, None)
        else:
            self._reports[job.id] = reports
        for index, name in self._names(job):
            index.setdefault(name, set()).add(job.id)
        if job.seen_finished is None:
            self._finished.pop(job.id, None)
        else:
            self._finished[job.id] = None
            self.usage.finish(job.id, self.processes.of(job.id), now)
        if self._by_alias:
            for name in (job.id, *(job.aliases or ())):
                if name in self.by_id and (owner := self.resolve_alias(name)) != name:
                    self._move(name, owner, now)

    def _move(self, alias: str, job_id: str, now: float) -> None:
        """Move what was reported under an alias, before it was known to be one, to its job."""
        pushed = self.reports_of(alias).pushed
        records: list[Process | Phase] = [*self.processes.of(alias), *self.phases.of(alias)]
        self._remove(alias)
        if pushed is not None:
            self.upsert(as_update(pushed, id=job_id), now)
        for record in records:
            self.upsert_process_or_phase(as_update(record, job=job_id), now)

    def _remove(self, job_id: str) -> None:
        if job := self.by_id.pop(job_id, None):
            self.version += 1
            self._unindex_names(job)
            self._finished.pop(job_id, None)
            self._reports.pop(job_id, None)
            self.processes.remove_job(job_id)
            self.phases.remove_job(job_id)
            self.usage.remove(job_id)
            if self.seen_in_sync is not None:
                self.seen_in_sync.discard(job_id)

    def _names(self, job: Job) -> Iterator[tuple[dict[str, set[str]], str]]:
        if job.parent:
            yield self._by_parent, job.parent
        for alias in set(job.aliases or ()):
            yield self._by_alias, alias

    def _unindex_names(self, job: Job) -> None:
        for index, name in self._names(job):
            index[name].discard(job.id)
            if not index[name]:
                del index[name]


def end_of(job: Job) -> float | None:
    """Return when a job's time stopped, or None while it still counts."""
    if job.ended is not None and (job.state is None or job.state in FINISHED_JOB_STATES):
        return job.ended
    return job.completing_since or job.seen_finished


def is_running(job: Job) -> bool:
    """Return whether a job runs. One whose state was never reported counts as running."""
    return job.state in ("running", None) and end_of(job) is None
