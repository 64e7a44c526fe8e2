"""The few calls of NVIDIA's management library (NVML) that `gpus` makes, for a node that has nothing installed.

`Nvml` has the same methods as the `pynvml` module of nvidia-ml-py, which is used everywhere else.
"""

import ctypes
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from types import SimpleNamespace
from typing import Any

LIBRARY = "libnvidia-ml.so.1"
_INSUFFICIENT_SIZE, _FUNCTION_NOT_FOUND = 7, 13
_NOT_AVAILABLE = 2**64 - 1
_TEXT_BYTES = 96


def _structure(**fields: Any) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


_Utilization = _structure(gpu=c_uint, memory=c_uint)
_Memory = _structure(total=c_ulonglong, free=c_ulonglong, used=c_ulonglong)
_MemoryV2 = _structure(version=c_uint, total=c_ulonglong, reserved=c_ulonglong, free=c_ulonglong, used=c_ulonglong)
_Process = _structure(pid=c_uint, usedGpuMemory=c_ulonglong, gpuInstanceId=c_uint, computeInstanceId=c_uint)
_Sample = _structure(pid=c_uint, timeStamp=c_ulonglong, smUtil=c_uint, memUtil=c_uint, encUtil=c_uint, decUtil=c_uint)
_Event = _structure(device=c_void_p, eventType=c_ulonglong, eventData=c_ulonglong, gpuInstance=c_uint, instance=c_uint)


class NVMLError(Exception):
    """A call failed, with the code in `value`."""

    def __init__(self, value: int) -> None:
        super().__init__(value)
        self.value = value


class Nvml:
    """The loaded library. The constructor raises OSError if there is none."""

    NVMLError = NVMLError
    nvmlMemory_v2 = ctypes.sizeof(_MemoryV2) | 2 << 24

    def __init__(self) -> None:
        self._library = ctypes.CDLL(LIBRARY)

    def nvmlInit(self) -> None:
        self._call("nvmlInitWithFlags", c_uint(0))

    def nvmlDeviceGetCount(self) -> Any:
        return self._get(c_uint(), "nvmlDeviceGetCount_v2").value

    def nvmlDeviceGetHandleByIndex(self, index: int) -> Any:
        return self._get(c_void_p(), "nvmlDeviceGetHandleByIndex_v2", c_uint(index))

    def nvmlDeviceGetUUID(self, handle: Any) -> str:
        return self._get_text("nvmlDeviceGetUUID", handle)

    def nvmlDeviceGetName(self, handle: Any) -> str:
        return self._get_text("nvmlDeviceGetName", handle)

    def nvmlDeviceGetMigMode(self, handle: Any) -> list[int]:
        current, pending = c_uint(), c_uint()
        self._call("nvmlDeviceGetMigMode", handle, byref(current), byref(pending))
        return [current.value, pending.value]

    def nvmlDeviceGetMaxMigDeviceCount(self, handle: Any) -> Any:
        return self._get(c_uint(), "nvmlDeviceGetMaxMigDeviceCount", handle).value

    def nvmlDeviceGetMigDeviceHandleByIndex(self, handle: Any, index: int) -> Any:
        return self._get(c_void_p(), "nvmlDeviceGetMigDeviceHandleByIndex", handle, c_uint(index))

    def nvmlDeviceGetUtilizationRates(self, handle: Any) -> Any:
        return self._get(_Utilization(), "nvmlDeviceGetUtilizationRates", handle)

    def nvmlDeviceGetMemoryInfo(self, handle: Any, version: int | None = None) -> Any:
        if version:
            return self._get(_MemoryV2(version=version), "nvmlDeviceGetMemoryInfo_v2", handle)
        return self._get(_Memory(), "nvmlDeviceGetMemoryInfo", handle)

    def nvmlDeviceGetPowerUsage(self, handle: Any) -> Any:
        return self._get(c_uint(), "nvmlDeviceGetPowerUsage", handle).value

    def nvmlDeviceGetCurrentClocksEventReasons(self, handle: Any) -> Any:
        return self._get(c_ulonglong(), "nvmlDeviceGetCurrentClocksEventReasons", handle).value

    def nvmlDeviceGetCurrentClocksThrottleReasons(self, handle: Any) -> Any:
        return self._get(c_ulonglong(), "nvmlDeviceGetCurrentClocksThrottleReasons", handle).value

    def nvmlDeviceGetTotalEccErrors(self, handle: Any, error_type: int, counter_type: int) -> Any:
        arguments = handle, c_uint(error_type), c_uint(counter_type)
        return self._get(c_ulonglong(), "nvmlDeviceGetTotalEccErrors", *arguments).value

    def nvmlDeviceGetComputeRunningProcesses_v3(self, handle: Any) -> list[Any]:
        return self._get_processes("nvmlDeviceGetComputeRunningProcesses_v3", handle)

    def nvmlDeviceGetComputeRunningProcesses_v2(self, handle: Any) -> list[Any]:
        return self._get_processes("nvmlDeviceGetComputeRunningProcesses_v2", handle)

    def nvmlDeviceGetProcessUtilization(self, handle: Any, since_us: int) -> list[Any]:
        name, since = "nvmlDeviceGetProcessUtilization", c_ulonglong(since_us)
        return _get_array(_Sample, lambda items, count: self._call(name, handle, items, count, since))

    def nvmlEventSetCreate(self) -> Any:
        return self._get(c_void_p(), "nvmlEventSetCreate")

    def nvmlDeviceRegisterEvents(self, handle: Any, event_types: int, event_set: Any) -> None:
        self._call("nvmlDeviceRegisterEvents", handle, c_ulonglong(event_types), event_set)

    def nvmlEventSetWait_v2(self, event_set: Any, timeout_ms: int) -> Any:
        event = _Event()
        self._call("nvmlEventSetWait_v2", event_set, byref(event), c_uint(timeout_ms))
        return event

    def _call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, name, None)
        code = _FUNCTION_NOT_FOUND if function is None else function(*arguments)
        if code:
            raise NVMLError(code)

    def _get(self, result: Any, name: str, *arguments: Any) -> Any:
        self._call(name, *arguments, byref(result))
        return result

    def _get_text(self, name: str, handle: Any) -> str:
        text = ctypes.create_string_buffer(_TEXT_BYTES)
        self._call(name, handle, text, c_uint(_TEXT_BYTES))
        return text.value.decode(errors="replace")

    def _get_processes(self, name: str, handle: Any) -> list[Any]:
        processes = []
        for each in _get_array(_Process, lambda items, count: self._call(name, handle, count, items)):
            memory_bytes = None if each.usedGpuMemory == _NOT_AVAILABLE else each.usedGpuMemory
            processes.append(SimpleNamespace(pid=each.pid, usedGpuMemory=memory_bytes))
        return processes


def _get_array(item_type: Any, call: Any) -> list[Any]:
    """Make a call once for the number of items, and again for the items."""
    count = c_uint(0)
    try:
        call(None, byref(count))
    except NVMLError as error:
        if error.value != _INSUFFICIENT_SIZE:
            raise
    if not count.value:
        return []
    # There may be more by the second call.
    count.value = 2 * count.value + 5
    items = (item_type * count.value)()
    call(items, byref(count))
    return list(items[: count.value])
