"""Which of this machine's process groups holds each GPU."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jobtop.protocol.events import Gpu
from jobtop.sampling.gpu_device import GpuReading
from jobtop.sampling.gpus import gpus_of_job
from jobtop.sampling.procfs import read_environment
from jobtop.sources.local.sampling import ProcessSample


class GpuOwners(NamedTuple):
    """The GPUs of one sample."""

    by_pid: dict[int, tuple[Gpu, ...]]
    """Each group's, under the first of its processes that uses any."""
    unowned: tuple[Gpu, ...]
    """Free, or in use by a process that cannot be seen, as one in another container."""


def find_owners(readings: Sequence[GpuReading], live: Mapping[int, ProcessSample]) -> GpuOwners:
    """Give each group the GPUs that it uses, and those that CUDA_VISIBLE_DEVICES names for a process that uses any.

    The variable alone means nothing here, since a shell passes it on to every program.
    """
    users: dict[int, list[int]] = {}
    for pid in sorted({pid for reading in readings for pid in reading.processes if pid in live}):
        users.setdefault(live[pid].group, []).append(pid)
    held = {
        pids[0]: gpus_of_job(readings, pids, [read_environment(pid, ["CUDA_VISIBLE_DEVICES"]) for pid in pids])
        for pids in users.values()
    }
    holders = Counter(gpu["id"] for gpus in held.values() for gpu in gpus)
    by_pid = {
        pid: tuple(gpu | {"is_shared": True} if holders[gpu["id"]] > 1 else gpu for gpu in gpus)
        for pid, gpus in held.items()
    }
    return GpuOwners(by_pid, tuple(reading.gpu for reading in readings if reading.gpu["id"] not in holders))
