"""Which GPUs a job has, and how busy they are."""

from collections.abc import Iterable

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import Gpu, Job, Process
from jobtop.views.job_cache import JobCache

IDLE_AFTER_S = 120


class GpuRow(Struct, frozen=True):
    """One GPU, with the job that holds it and the process that reported it, if any."""

    cluster: Cluster
    job: str | None
    node: str | None
    gpu: Gpu
    process: Process | None = None
    has_ended: bool = False
    """Whether the process or its job has, so that these are no longer the present figures."""

    @property
    def is_stale(self) -> bool:
        """Whether its process has stopped reporting."""
        return bool(self.process and self.process.stale and not self.has_ended)

    @property
    def is_current(self) -> bool:
        """Whether these are the present figures."""
        return not (self.has_ended or self.is_stale)

    @property
    def is_idle(self) -> bool:
        """Whether it has been idle for minutes."""
        return self.is_current and self.gpu.get("idle_s", 0) >= IDLE_AFTER_S


class GpuUse(Struct, frozen=True):
    """A job's mean use of its GPUs."""

    percent: float
    is_partial: bool
    """Whether only some of them were measured."""


def may_idle(job: Job) -> bool:
    """Return whether it is normal for a job to hold resources and do nothing, as a service or a reservation does."""
    return job.kind in ("service", "reservation")


def gpus_of(cluster: Cluster, job: Job) -> list[GpuRow]:
    """Return a job's GPUs, each once. Where several processes report one, a current report wins."""
    rows: dict[tuple[str | None, str], GpuRow] = {}
    for process in cluster.jobs.processes.of(job.id):
        for gpu in process.gpu_devices or ():
            row = GpuRow(cluster, job.id, process.node, gpu, process, (process.run_ended or end_of(job)) is not None)
            known = rows.get((row.node, gpu["id"]))
            if known is None or not known.is_current:
                rows[row.node, gpu["id"]] = row
    return list(rows.values())


def measured_gpu_use(cluster: Cluster, job: Job) -> GpuUse | None:
    """Return a job's use as its processes report it: the present one, or for a finished job that of its run."""
    return _gpu_use(cluster, job) if job.id in cluster.jobs.processes.by_job else None


@JobCache
def _gpu_use(cluster: Cluster, job: Job) -> GpuUse | None:
    rows = gpus_of(cluster, job)
    live = [each for each in cluster.jobs.processes.of(job.id) if each.run_ended is None and not each.stale]
    if end_of(job) is not None:
        rows, live = [row for row in rows if row.process and row.process.run_ended is not None], []
    else:
        rows = [row for row in rows if row.is_current]
    if any(row.gpu.get("is_shared") for row in rows):
        # The devices' figures hold other jobs' work too.
        return _share_of(live, len(rows))
    if percents := [row.gpu["busy_percent"] for row in rows if "busy_percent" in row.gpu]:
        return GpuUse(round(sum(percents) / len(percents), 1), len(percents) < max(len(rows), job.gpus or 0))
    steps = [each for each in live if each.role == "step" and each.gpu_percent is not None]
    return _share_of(steps or live, job.gpus) if job.gpus else None


def _share_of(processes: Iterable[Process], gpu_count: float) -> GpuUse | None:
    percents = [each.gpu_percent for each in processes if each.gpu_percent is not None]
    return GpuUse(round(min(100, sum(percents) / gpu_count), 1), is_partial=False) if percents else None
