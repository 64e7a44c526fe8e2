"""How much a finished job used of what it was given. For an array, it is that of its finished tasks."""

from collections.abc import Sequence

from msgspec import Struct

from jobtop.protocol.events import FINISHED_JOB_STATES, Job
from jobtop.views.base.columns import Entry
from jobtop.views.job_cache import JobCache


class Efficiency(Struct, frozen=True):
    """Percentages, each None unless it was measured."""

    cpu: float | None = None
    memory: float | None = None
    time: float | None = None
    gpu: float | None = None
    is_gpu_peak: bool = False


_UNKNOWN = Efficiency()


def efficiency_of(entry: Entry[Job]) -> Efficiency:
    """Return a job's efficiency. Of tasks, CPU and GPU use are means over their time, and the others the largest."""
    job = entry.record
    if entry.cluster.jobs.has_tasks(job.id):
        return _of_array(entry.cluster, job)
    return _of_runs([job]) if job.state in FINISHED_JOB_STATES else _UNKNOWN


def elapsed_s(job: Job) -> float | None:
    """Return how long a finished job's last run took. The source's own figure leaves out any time spent suspended."""
    if job.state not in FINISHED_JOB_STATES:
        return None
    if job.used and "elapsed_s" in job.used:
        return job.used["elapsed_s"]
    return None if job.started is None or job.ended is None else max(0, job.ended - job.started)


def _of_runs(jobs: Sequence[Job]) -> Efficiency:
    cpu_used_s = cpu_held_s = gpu_used = gpu_held_s = 0.0
    memory, time, is_gpu_peak = [], [], False
    for job in jobs:
        if (took_s := elapsed_s(job)) is None:
            continue
        if job.time_limit_s:
            time.append(100 * took_s / job.time_limit_s)
        if not (used := job.used):
            continue
        if "cpu_s" in used and job.cpus and took_s:
            cpu_used_s, cpu_held_s = cpu_used_s + used["cpu_s"], cpu_held_s + job.cpus * took_s
        if "memory_bytes" in used and (given := job.memory_request_bytes or job.memory_limit_bytes):
            memory.append(100 * used["memory_bytes"] / given)
        if "gpu_percent" in used:
            held_s = (job.gpus or 1) * max(1, took_s)
            gpu_used, gpu_held_s = gpu_used + used["gpu_percent"] * held_s, gpu_held_s + held_s
            is_gpu_peak = is_gpu_peak or used.get("is_gpu_peak", False)
    return Efficiency(
        cpu=round(100 * cpu_used_s / cpu_held_s, 2) if cpu_held_s else None,
        memory=round(max(memory), 2) if memory else None,
        time=round(max(time), 2) if time else None,
        gpu=round(gpu_used / gpu_held_s, 2) if gpu_held_s else None,
        is_gpu_peak=is_gpu_peak,
    )


_of_array = JobCache(lambda cluster, job: _of_runs(cluster.jobs.tasks_of(job.id)))
