"""Turns a job's steps into processes and phases. Slurm measures a step as a whole, and nothing for one pid."""

from collections.abc import Iterator
from typing import NamedTuple

from jobtop.protocol.events import MAX_ID_CHARS, Job, Phase, Process
from jobtop.sampling.gpu_device import IDLE_PERCENT
from jobtop.sources.slurm.field_parsers import parse_duration_s, parse_int, parse_node_list, parse_size, parse_tres
from jobtop.sources.slurm.idle_task import IdleTaskTracker
from jobtop.sources.slurm.records import SAMPLER_STEP_NAME, StepRecord, UsageRecord

SHORTEST_CPU_SPAN_S = 5
"""The least time over which a rate is worked out. CPU time comes in whole seconds, so less would be mostly rounding."""
MAX_PIDS = 256
NO_ACCESS = "no access: only the job's owner may read its usage"
NO_USAGE = "sstat gave no usage, as happens once the step has finished on any of its nodes"
NOT_GATHERED = "this cluster gathers no usage"
ANOTHER_CLUSTER = "sstat reads only the local cluster, and SLURM_CLUSTERS names another"
ENDED = "times are as last seen; Slurm does not keep how a step ended"
_WORKING_PERCENT = 20
"""The CPU use, as a percent of one core, below which a whole step is idle, so that no one task is named."""
_NEGLIGIBLE_CACHE_SHARE = 0.05
_BYTES_PER_PAGE_IN = 2**20
"""A generous allowance for what the kernel reads ahead of a page of a mapped file."""


class _UsageSample(NamedTuple):
    """A step's totals in one row of sstat."""

    sampled_at: float
    age_s: float
    """How long the step had run."""
    cpu_s: int | None
    rss_bytes: int | None = None
    page_ins: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    gpu_percent: int | None = None
    gpu_memory_bytes: int | None = None


def rank_id(step_id: str, rank: int) -> str:
    """Return the id of the process that is a step's rank."""
    return f"{step_id}:{rank}"


def _may_be_file_cache(sample: _UsageSample) -> bool:
    """Return whether the step has moved enough data for file cache to be a real part of its memory."""
    if sample.read_bytes is None or sample.rss_bytes is None:
        return True
    moved = sample.read_bytes + (sample.written_bytes or 0) + (sample.page_ins or 0) * _BYTES_PER_PAGE_IN
    return moved >= _NEGLIGIBLE_CACHE_SHARE * sample.rss_bytes


def _parse_pids(text: str) -> tuple[int, ...]:
    pids = filter(None, map(parse_int, text.split(",")))
    return tuple(sorted(pids)[:MAX_PIDS])


class Step:
    """One step of a job: its last record and usage, and the figures worked out from them."""

    def __init__(self, job_id: str, record: StepRecord, now: float) -> None:
        self.job_id = job_id
        self.name = record.id.partition(".")[2]
        """Its number, or a word such as batch."""
        self.id = f"{job_id}.{self.name}"
        self.usage_problem: str | None = None
        """Why its usage could not be read the last time."""
        self.pids_by_node: dict[str, str] = {}
        self._pids: tuple[int, ...] = ()
        self._sample: _UsageSample | None = None
        self._started = parse_int(record.started)
        self._origin = now if self._started is None else self._started
        """What its age counts from where Slurm gives no time used."""
        self._cpu_baseline = _UsageSample(now, age_s=0, cpu_s=None if self._started is None else 0)
        self._includes_cache = False
        self._cpu_percent: float | None = None
        self._peak_rss_bytes: int | None = None
        self._largest_task_bytes: int | None = None
        self._idle_task = IdleTaskTracker()
        self._gpus_idle_from_s: float | None = None
        self.update(record, now)

    @property
    def is_sampler(self) -> bool:
        """Whether it is the step of some jobtop's `--attach`."""
        return self.record.name == SAMPLER_STEP_NAME

    @property
    def lacks_pids_by_node(self) -> bool:
        """Whether it has pids whose nodes are not known."""
        return bool(self._pids) and not self.pids_by_node and self._is_multi_node

    @property
    def _is_multi_node(self) -> bool:
        return len(parse_node_list(self.record.nodes) or ()) > 1

    @property
    def is_listed(self) -> bool:
        """Whether squeue lists it. It does not list the steps that a job's own step manager keeps."""
        return bool(self.record.time_used)

    def update(self, record: StepRecord, now: float) -> None:
        """Replace the step's record with a newer one."""
        self.record, self.updated_at = record, now
        if self.is_listed:
            self._age_s = parse_duration_s(record.time_used) or 0
        else:
            self._age_s = max(0, round(now - self._origin))

    def apply_usage(self, usage: UsageRecord, now: float, *, may_count_file_cache: bool, has_gpu_use: bool) -> None:
        """Add a row of sstat, and update the peak memory and the recent CPU use.

        `has_gpu_use` is whether any GPU figures in it are true of the job.
        """
        if not self.is_listed:
            self.update(self.record, now)
        totals = parse_tres(usage.totals_in)
        if (pids := _parse_pids(usage.pids)) != self._pids:
            self._pids, self.pids_by_node = pids, {}
        sample = _UsageSample(
            sampled_at=now,
            age_s=self._age_s + now - self.updated_at,
            cpu_s=parse_duration_s(totals.get("cpu", "")),
            rss_bytes=parse_size(totals.get("mem", "")),
            page_ins=parse_size(totals.get("pages", "")),
            read_bytes=parse_size(totals.get("fs/disk", "")),
            written_bytes=parse_size(parse_tres(usage.totals_out).get("fs/disk", "")),
            gpu_percent=parse_size(totals.get("gres/gpuutil", "")) if has_gpu_use else None,
            gpu_memory_bytes=parse_size(totals.get("gres/gpumem", "")) if has_gpu_use else None,
        )
        if sample.cpu_s is None and sample.rss_bytes is None:
            if self.name != "extern" or pids:
                self.usage_problem = NOT_GATHERED
                return
            # Newer releases keep no process in this step until someone logs in to the node.
            sample = sample._replace(cpu_s=0, rss_bytes=0)
        self.usage_problem, self._sample = None, sample
        self._includes_cache = may_count_file_cache and _may_be_file_cache(self._sample)
        self._largest_task_bytes = parse_size(usage.largest_task_rss)
        # The step's own peak is not kept by Slurm, but is at least each of these.
        peaks = (self._peak_rss_bytes, sample.rss_bytes, self._largest_task_bytes)
        self._peak_rss_bytes = max(filter(None, peaks), default=None)
        self._update_cpu_percent(sample)
        self._idle_task.update(usage, sample.age_s)
        if sample.gpu_percent is None or sample.gpu_percent >= IDLE_PERCENT:
            self._gpus_idle_from_s = None
        elif self._gpus_idle_from_s is None:
            self._gpus_idle_from_s = sample.age_s

    def idle_rank_event(self) -> Process | None:
        """Return a process for the least busy task, if that is idle while the step works."""
        task = self._idle_task.idle
        if task is None or self.usage_problem or (self._cpu_percent or 0) < _WORKING_PERCENT:
            return None
        return Process(
            job=self.job_id,
            id=rank_id(self.id, task.rank),
            parent=self.id,
            name=self.record.name,
            role="worker",
            rank=task.rank,
            node=task.node[:MAX_ID_CHARS],
            state="idle",
            idle_s=task.idle_s,
        )

    def _update_cpu_percent(self, sample: _UsageSample) -> None:
        """Measure CPU use since the baseline, once that is old enough, and make this sample the next baseline."""
        baseline = self._cpu_baseline
        if sample.cpu_s is None or baseline.cpu_s is None or sample.cpu_s < baseline.cpu_s:
            # The total no longer includes the CPU time of a task that has ended.
            self._cpu_baseline, self._cpu_percent = sample, None
        elif (span_s := sample.age_s - baseline.age_s) >= SHORTEST_CPU_SPAN_S:
            self._cpu_baseline, self._cpu_percent = sample, round(100 * (sample.cpu_s - baseline.cpu_s) / span_s, 1)

    def events(self, now: float, stale_after_s: float, why_unread: str) -> Iterator[Process | Phase]:
        """Yield the step as a process and as a phase.

        `why_unread` is the reason shown while no usage has been read.
        """
        sample, reason = self._sample or _UsageSample(now, age_s=0, cpu_s=None), self.usage_problem
        if reason is None and self._sample is None:
            reason = why_unread
        elif reason is None and now - sample.sampled_at > stale_after_s:
            reason = f"usage is {now - sample.sampled_at:.0f} s old"
        own_pids = () if self._is_multi_node else self._pids
        yield Process(
            job=self.job_id,
            id=self.id,
            name=self.record.name,
            role="step",
            node=self.record.nodes[:MAX_ID_CHARS] or None,
            pid=min(own_pids, default=None),
            pids=own_pids or None,
            state=self.record.state.lower(),
            reason=reason,
            stale=True if reason and self._sample else None,
            run_started=self._started,
            run_ended=None,
            # A requeued job's steps have the ids of its earlier ones.
            exit=None,
            failed=None,
            cause=None,
            node_failed=None,
            cpu_percent=self._cpu_percent,
            rss_bytes=sample.rss_bytes,
            rss_includes_cache=self._includes_cache or None,
            rss_max_bytes=self._peak_rss_bytes,
            page_ins=sample.page_ins,
            read_bytes=sample.read_bytes,
            written_bytes=sample.written_bytes,
            gpu_percent=sample.gpu_percent,
            gpu_memory_bytes=sample.gpu_memory_bytes,
            gpu_idle_s=None if self._gpus_idle_from_s is None else int(sample.age_s - self._gpus_idle_from_s),
        )
        yield self._phase_event(sample)

    def node_events(self) -> Iterator[Process]:
        """Yield a process for each node whose pids are known."""
        for node, text in self.pids_by_node.items():
            pids = _parse_pids(text)
            yield Process(
                job=self.job_id,
                id=f"{self.id}@{node}",
                name=self.record.name,
                role="worker",
                node=node,
                pid=min(pids, default=None),
                pids=pids,
                state=self.record.state.lower(),
                run_started=self._started,
                run_ended=None,
            )

    def end_event(self) -> Process:
        """Return the event for a step that Slurm no longer shows."""
        return Process(
            job=self.job_id,
            id=self.id,
            state="ended",
            reason=ENDED,
            stale=None,
            run_ended=self._origin + self._age_s,
            cpu_percent=None,
            rss_bytes=None,
            gpu_percent=None,
            gpu_memory_bytes=None,
            gpu_idle_s=None,
        )

    def outcome_event(self, job: Job) -> Process:
        """Return the event that gives a batch step the outcome of its job, which ends when the script does."""
        return Process(
            job=self.job_id,
            id=self.id,
            state=job.state,
            reason=None,
            run_ended=job.ended,
            exit=job.exit,
            failed=job.state == "failed",
            cause=job.cause,
            node_failed=job.node_failed,
        )

    def _phase_event(self, sample: _UsageSample) -> Phase:
        def per_second(total: float | None) -> float | None:
            if total is None or self._started is None or sample.age_s < SHORTEST_CPU_SPAN_S:
                return None
            return round(total / sample.age_s, 1)

        disk_bytes = [count for count in (sample.read_bytes, sample.written_bytes) if count is not None]
        metrics = {"tasks": parse_int(self.record.tasks), "largest_task_rss_bytes": self._largest_task_bytes}
        return Phase(
            job=self.job_id,
            id=self.id,
            name=self.record.name,
            started=self._started,
            duration_s=None if self._started is None else self._age_s,
            cpu_percent=per_second(None if sample.cpu_s is None else 100 * sample.cpu_s),
            rss_bytes=self._peak_rss_bytes,
            disk_bytes_per_s=per_second(sum(disk_bytes) if disk_bytes else None),
            metrics={name: value for name, value in metrics.items() if value is not None},
        )
