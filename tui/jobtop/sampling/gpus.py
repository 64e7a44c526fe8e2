"""Reads this machine's GPUs in a thread, and works out which of them a job holds and a process uses."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jobtop.sampling.gpu_device import GpuDevice, GpuReading, ProcessUse

if TYPE_CHECKING:
    from jobtop.protocol.events import Gpu

INTERVAL_S = 1
HUNG_AFTER_S = 10
_REST_PER_WORK = 300
"""Reading takes 0.3% of a core at most."""
_LONGEST_REST_S = 30


def load_pynvml() -> Any:
    """Return the module of nvidia-ml-py, or raise OSError if there is no driver. It is imported only if there is."""
    from jobtop.sampling.nvml import Nvml

    Nvml()
    import pynvml

    return pynvml


class GpuMonitor:
    """The latest readings of every GPU, which are none without a driver. A call that hangs holds up only the thread."""

    def __init__(self, load_nvml: Callable[[], Any]) -> None:
        """Start the thread."""
        self.has_read = threading.Event()
        """Set after the first readings, or once it is clear that there will be none."""
        self._readings: list[GpuReading] = []
        self._due_at = time.monotonic()
        self._is_stopped = threading.Event()
        threading.Thread(target=self._run, args=[load_nvml], name="jobtop.gpus", daemon=True).start()

    def latest(self) -> list[GpuReading]:
        """Return the last readings, without their figures if the next ones are overdue."""
        if time.monotonic() - self._due_at < HUNG_AFTER_S:
            return self._readings
        return [_without_figures(reading, "the driver does not answer") for reading in self._readings]

    def stop(self) -> None:
        """End the thread."""
        self._is_stopped.set()

    def _run(self, load_nvml: Callable[[], Any]) -> None:
        try:
            devices = _find_devices(load_nvml())
            self._readings = [GpuReading(device.identity, {}) for device in devices]
            while devices and not self._is_stopped.wait(max(0, self._due_at - time.monotonic())):
                began_s = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
                self._readings = [device.read() for device in devices]
                work_s = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) - began_s
                self._due_at = time.monotonic() + min(_LONGEST_REST_S, max(INTERVAL_S, _REST_PER_WORK * work_s))
                self.has_read.set()
        except Exception:
            # Most machines have no driver, and this thread may share a terminal with someone's job.
            self._readings = []
        self.has_read.set()


def _find_devices(nvml: Any) -> list[GpuDevice]:
    nvml.nvmlInit()
    devices = [GpuDevice(nvml, index) for index in range(nvml.nvmlDeviceGetCount())]
    return [each for device in devices if device.exists for each in device.instances() or [device]]


def _without_figures(reading: GpuReading, warning: str) -> GpuReading:
    gpu: Any = {name: value for name, value in reading.gpu.items() if name in ("id", "index", "model")}
    gpu["warning"] = warning
    return GpuReading(gpu, dict.fromkeys(reading.processes, ProcessUse(None, None)))


def use_of(readings: Iterable[GpuReading], pid: int) -> ProcessUse:
    """Return what a process uses, summed over the GPUs. A figure that any of them lacks is unknown."""
    uses = [reading.processes[pid] for reading in readings if pid in reading.processes]
    percents, sizes = [use.busy_percent for use in uses], [use.memory_bytes for use in uses]
    return ProcessUse(_sum_if_known(percents), _sum_if_known(sizes))


def _sum_if_known(values: Sequence[int | None]) -> int | None:
    return None if not values or None in values else sum(filter(None, values))


def gpus_of_job(
    readings: Sequence[GpuReading], pids: Collection[int], environments: Iterable[Mapping[str, str]]
) -> "list[Gpu]":
    """Return the GPUs that any of a job's pids use, or that were given to it by one of its environments."""
    given = {(each.get("CUDA_VISIBLE_DEVICES"), each.get("SLURM_GPUS_ON_NODE")) for each in environments}
    if (None, str(len(readings))) in given:
        # Slurm has given it as many as it can see, and the site sets no variable for CUDA.
        return [reading.gpu for reading in readings]
    named = {gpu_id for visible, _ in given for gpu_id in _named_ids(readings, visible or "")}
    return [each.gpu for each in readings if each.gpu["id"] in named or any(pid in pids for pid in each.processes)]


def _named_ids(readings: Sequence[GpuReading], text: str) -> list[str]:
    """Resolve numbers, and UUIDs or their beginnings. As in CUDA, the list ends at the first that names no one GPU."""
    every_id = [reading.gpu["id"] for reading in readings]
    ids = []
    for name in map(str.strip, text.split(",")):
        if name.isdecimal():
            # A job's device cgroup hides the other GPUs, and CUDA then counts only those that are left.
            index = int(name[:9])
            found = every_id[index : index + 1]
        else:
            found = [each for each in every_id if name and each.startswith(name)]
        if len(found) != 1:
            break
        ids += found
    return ids
