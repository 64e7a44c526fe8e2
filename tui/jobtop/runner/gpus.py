"""The GPUs of one run: those that its processes use, and those that it was given."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from jobtop.sampling.gpu_device import GpuReading, ProcessUse
from jobtop.sampling.gpus import GpuMonitor, gpus_of_job, load_pynvml, use_of

if TYPE_CHECKING:
    from jobtop.protocol.events import Gpu


class Mean:
    """A mean over time, of a figure that is sampled at uneven intervals."""

    def __init__(self) -> None:
        self.total = self.seconds = 0.0

    def add(self, value: float | None, seconds: float) -> None:
        """Count a value for some time, unless it is unknown."""
        if value is not None:
            self.total, self.seconds = self.total + value * seconds, self.seconds + seconds

    @property
    def value(self) -> float | None:
        """The mean, or None if no value has been added."""
        return round(self.total / self.seconds, 1) if self.seconds else None


class RunGpus:
    """Follows the GPUs of a run. One that it has used stays its own, as the memory of a finished process would."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._monitor: GpuMonitor | None = None
        self._readings: list[GpuReading] = []
        self._sampled_at: float | None = None
        self._own: dict[str, Gpu] = {}
        """The latest figures, by id."""
        self._means: dict[tuple[str, str], Mean] = {}
        self._peak_bytes: dict[str, float] = {}

    def sample(self, pids: Collection[int], now: float) -> None:
        """Take the latest readings. The first call starts them, so that the command does not wait for the driver."""
        self._monitor = self._monitor or GpuMonitor(load_pynvml)
        self._readings = self._monitor.latest()
        seconds, self._sampled_at = now - (self._sampled_at or now), now
        self._own |= {gpu["id"]: gpu for gpu in gpus_of_job(self._readings, pids, [self._environment])}
        self._own = {each.gpu["id"]: each.gpu for each in self._readings if each.gpu["id"] in self._own}
        for gpu_id, gpu in self._own.items():
            self._means.setdefault((gpu_id, "busy_percent"), Mean()).add(gpu.get("busy_percent"), seconds)
            self._means.setdefault((gpu_id, "power_w"), Mean()).add(gpu.get("power_w"), seconds)
            if "memory_used_bytes" in gpu:
                self._peak_bytes[gpu_id] = max(gpu["memory_used_bytes"], self._peak_bytes.get(gpu_id, 0))

    def use_of(self, pid: int) -> ProcessUse:
        """Return what a process uses now."""
        return use_of(self._readings, pid)

    def current(self) -> "tuple[Gpu, ...] | None":
        """Return the GPUs as they are now, or None if there are none."""
        return tuple(self._own.values()) or None

    def summary(self) -> "tuple[Gpu, ...] | None":
        """Return the GPUs with their mean use and power over the run, and their peak memory."""
        gpus = [gpu.copy() for gpu in self._own.values()]
        for gpu in gpus:
            if (busy_percent := self._means[gpu["id"], "busy_percent"].value) is not None:
                gpu["busy_percent"] = busy_percent
            if (power_w := self._means[gpu["id"], "power_w"].value) is not None:
                gpu["power_w"] = power_w
            if gpu["id"] in self._peak_bytes:
                gpu["memory_used_bytes"] = self._peak_bytes[gpu["id"]]
        return tuple(gpus) or None
