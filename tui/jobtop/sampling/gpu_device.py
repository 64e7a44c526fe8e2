"""Reads one NVIDIA GPU. Each call is guarded alone, so one that fails costs only its own figure."""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jobtop.protocol.events import Gpu

IDLE_PERCENT = 5
"""A GPU that is less busy than this is idle."""
FAULT_KEPT_S = 1800
"""How long an error stays a GPU's warning."""
_NOT_SUPPORTED, _NO_PERMISSION, _NOT_FOUND, _FUNCTION_NOT_FOUND, _GPU_IS_LOST = 3, 4, 6, 13, 15
_UNCORRECTED, _SINCE_DRIVER_LOAD = 1, 0
_XID_EVENT = 0x8
_MAX_EVENTS_AT_ONCE = 16
_SLOWDOWNS = {0x20: "heat", 0x40: "heat", 0x80: "the power brake", 0x8: "its hardware"}
"""What has slowed a GPU, by NVML's bit for it. A power cap is usual under load, and so is left out."""


class ProcessUse(NamedTuple):
    """What one process uses of one GPU."""

    busy_percent: int | None
    memory_bytes: int | None


class GpuReading(NamedTuple):
    """One GPU at one moment."""

    gpu: "Gpu"
    processes: dict[int, ProcessUse]
    """By pid, as the driver numbers them. In a container those may be the host's."""


class GpuDevice:
    """A GPU, or a MIG instance of one. `nvml` is the `pynvml` module, or a `sampling.nvml.Nvml`."""

    def __init__(self, nvml: Any, index: int, parent: "GpuDevice | None" = None) -> None:
        self._nvml = nvml
        self._unsupported: set[str] = set()
        self._error: int | None = None
        """The code of the last call, if that failed."""
        self._is_lost = False
        self._is_instance = parent is not None
        if parent is None:
            self._handle = self._call("nvmlDeviceGetHandleByIndex", index)
        else:
            self._handle = self._call("nvmlDeviceGetMigDeviceHandleByIndex", parent._handle, index)
        self.exists = self._handle is not None or self._is_lost
        """False for one that belongs to another job, and for a place that no instance fills."""
        self.identity: Gpu = {"id": self._get("UUID") or f"GPU-{index}"}
        if parent is None:
            self.identity["index"] = index
        model = self._get("Name")
        if model:
            self.identity["model"] = model
        self._events = None if self._handle is None else self._call("nvmlEventSetCreate")
        if self._events is not None:
            self._call("nvmlDeviceRegisterEvents", self._handle, _XID_EVENT, self._events)
            self._events = None if self._error else self._events
        self._ecc_errors: int | None = None
        self._faults: dict[str, float] = {}
        """When each was last seen."""
        self._idle_since: float | None = None
        self._processes_read_at = time.time() - 1

    def instances(self) -> "list[GpuDevice]":
        """Return the MIG instances that it is divided into, if any."""
        is_divided = (self._get("MigMode") or [0])[0] == 1
        count = (self._get("MaxMigDeviceCount") or 0) if is_divided else 0
        return [each for each in (GpuDevice(self._nvml, index, self) for index in range(count)) if each.exists]

    def read(self) -> GpuReading:
        """Read its figures and its processes. A call may hang, so this belongs in a thread of its own."""
        self._is_lost = self._handle is None
        gpu, now = self.identity.copy(), time.monotonic()
        rates = None if self._is_instance else self._get("UtilizationRates")
        if rates is None or rates.gpu >= IDLE_PERCENT:
            self._idle_since = None
        elif self._idle_since is None:
            self._idle_since = now
        if rates is not None:
            gpu["busy_percent"] = rates.gpu
        if self._idle_since is not None:
            gpu["idle_s"] = int(now - self._idle_since)
        # The older call counts the driver's own reserve as used.
        memory = self._get("MemoryInfo", self._nvml.nvmlMemory_v2) or self._get("MemoryInfo")
        if memory is not None:
            gpu["memory_used_bytes"], gpu["memory_bytes"] = memory.used, memory.total
        power_mw = self._get("PowerUsage")
        if power_mw is not None:
            gpu["power_w"] = round(power_mw / 1000)
        processes = self._read_processes()
        warnings = self._read_errors(now) + self._read_slowdown()
        if self._is_lost:
            warnings = ["the driver has lost it"]
        if warnings:
            gpu["warning"] = "; ".join(warnings)
        return GpuReading(gpu, processes)

    def _read_processes(self) -> dict[int, ProcessUse]:
        listed = self._get("ComputeRunningProcesses_v3")
        if listed is None:
            listed = self._get("ComputeRunningProcesses_v2")
        since, self._processes_read_at = self._processes_read_at, time.time()
        if not listed:
            return {}
        samples = self._get("ProcessUtilization", int(1e6 * since))
        # An idle process has no sample, and when none has one, the call fails.
        idle = 0 if samples is not None or self._error == _NOT_FOUND else None
        newest = {each.pid: min(100, each.smUtil) for each in sorted(samples or (), key=lambda each: each.timeStamp)}
        return {each.pid: ProcessUse(newest.get(each.pid, idle), each.usedGpuMemory) for each in listed}

    def _read_slowdown(self) -> list[str]:
        mask = self._get("CurrentClocksEventReasons")
        if mask is None:
            mask = self._get("CurrentClocksThrottleReasons") or 0
        return ["slowed by " + cause for bit, cause in _SLOWDOWNS.items() if mask & bit][:1]

    def _read_errors(self, now: float) -> list[str]:
        """Return the newest errors that have happened since it was first read."""
        count = self._get("TotalEccErrors", _UNCORRECTED, _SINCE_DRIVER_LOAD)
        if count is not None:
            if self._ecc_errors is not None and count > self._ecc_errors:
                self._faults["uncorrected ECC errors"] = now
            self._ecc_errors = count
        for _ in range(0 if self._events is None else _MAX_EVENTS_AT_ONCE):
            event = self._call("nvmlEventSetWait_v2", self._events, 0)
            if event is None:
                break
            self._faults[f"Xid error {event.eventData}"] = now
        recent = [text for text, seen_at in self._faults.items() if now - seen_at < FAULT_KEPT_S]
        return sorted(recent, key=lambda text: -self._faults[text])[:3]

    def _get(self, what: str, *arguments: Any) -> Any:
        return None if self._handle is None else self._call("nvmlDeviceGet" + what, self._handle, *arguments)

    def _call(self, name: str, *arguments: Any) -> Any:
        """Return a call's result, or None if it fails. One that this device or driver lacks is not made again."""
        variant = f"{name}/{len(arguments)}"
        self._error = _NOT_SUPPORTED
        if variant in self._unsupported:
            return None
        try:
            result = getattr(self._nvml, name)(*arguments)
        except self._nvml.NVMLError as error:
            self._error = error.value
            self._is_lost |= error.value == _GPU_IS_LOST
            if error.value in (_NOT_SUPPORTED, _NO_PERMISSION, _FUNCTION_NOT_FOUND):
                self._unsupported.add(variant)
            return None
        self._error = None
        return result
