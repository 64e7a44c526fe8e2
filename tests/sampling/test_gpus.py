"""Both bindings, nvidia-ml-py and the sampler's own, on the stand-in library."""

import ctypes
import json
import os
import subprocess
import sys

import pytest

from jobtop.sampling import gpu_device, gpus
from jobtop.sampling.gpu_device import GpuReading
from jobtop.sampling.gpus import GpuMonitor, gpus_of_job, load_pynvml, use_of
from jobtop.sampling.nvml import Nvml
from tests.nvml_stub import MIB, NvmlStub, uuid
from tests.servers import eventually

BUSY = ("gpu 0 87 9000 0x4", "gpu 1 0 0 0x1", "proc 0 11 8000 80", "proc 0 12 500 0", "proc 1 11 100 0")
FIRST = {
    "id": uuid(0),
    "index": 0,
    "model": "Stub GPU 40GB",
    "busy_percent": 87,
    "memory_used_bytes": 9000 * MIB,
    "memory_bytes": 40960 * MIB,
    "power_w": 311,
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    stub = NvmlStub(tmp_path_factory.mktemp("nvml"))
    ctypes.CDLL(stub.library)
    return stub


@pytest.fixture(params=[load_pynvml, Nvml], ids=["pynvml", "own"])
def watch(request, library, monkeypatch):
    """A function that sets the state, and returns a monitor that has read it."""
    monkeypatch.setenv("NVML_STUB", library.env["NVML_STUB"])
    monkeypatch.setattr(gpus, "INTERVAL_S", 0.01)
    monkeypatch.setattr(gpus, "_REST_PER_WORK", 1)
    monitors = []

    def start(*lines):
        library.set(*lines)
        monitors.append(GpuMonitor(request.param))
        assert monitors[-1].has_read.wait(30)
        return monitors[-1]

    yield start
    for monitor in monitors:
        monitor.stop()


def first_warning(monitor):
    return monitor.latest()[0].gpu.get("warning")


def test_devices_and_processes(watch):
    first, second = readings = watch(*BUSY).latest()
    assert first == (FIRST, {11: (80, 8000 * MIB), 12: (0, 500 * MIB)})
    assert (second.gpu["busy_percent"], second.gpu["memory_used_bytes"], "idle_s" in second.gpu) == (0, 0, True)
    assert [use_of(readings, pid) for pid in (11, 12, 13)] == [(80, 8100 * MIB), (0, 500 * MIB), (None, None)]


@pytest.mark.parametrize(
    ("call", "lost"),
    [
        ("nvmlDeviceGetUtilizationRates", "busy_percent"),
        ("nvmlDeviceGetPowerUsage", "power_w"),
        ("nvmlDeviceGetName", "model"),
    ],
)
@pytest.mark.parametrize("code", [3, 4, 999, 12345])
def test_a_failing_call_costs_only_its_own_figure(watch, call, lost, code):
    first = watch(*BUSY, f"fail {call} {code}").latest()[0]
    assert first.gpu == {name: value for name, value in FIRST.items() if name != lost}
    assert first.processes.keys() == {11, 12}


def test_a_process_s_unknown_figures_are_not_zero(watch):
    readings = watch("gpu 0 87 9000 0", "proc 0 11 -1 80", "fail nvmlDeviceGetProcessUtilization 3").latest()
    assert readings[0].processes == {11: (None, None)}


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ("gpu 0 87 9000 0x48", "slowed by heat"),
        ("gpu 0 87 9000 0x88", "slowed by the power brake"),
        ("gpu 0 87 9000 0x8", "slowed by its hardware"),
        ("ecc 0 6", "uncorrected ECC errors"),
        ("xid 0 79", "Xid error 79"),
        ("fail nvmlDeviceGetUtilizationRates 15", "the driver has lost it"),
    ],
)
async def test_faults(watch, library, change, warning):
    healthy = ("gpu 0 87 9000 0x4", "ecc 0 5", "xid 0 13")
    monitor = watch(*healthy)
    assert first_warning(monitor) is None
    library.set(*healthy, change)
    await eventually(lambda: first_warning(monitor) == warning, monitor.latest)


async def test_a_slowdown_goes_with_its_cause_and_an_error_later(watch, library, monkeypatch):
    monitor = watch("gpu 0 87 9000 0x40")
    library.set("gpu 0 87 9000 0", "xid 0 31")
    await eventually(lambda: first_warning(monitor) == "Xid error 31", monitor.latest)
    monkeypatch.setattr(gpu_device, "FAULT_KEPT_S", 0)
    await eventually(lambda: first_warning(monitor) is None, monitor.latest)


async def test_idle_time_grows_and_ends_with_any_work(watch, library):
    monitor = watch("gpu 0 4 0 0")
    await eventually(lambda: monitor.latest()[0].gpu["idle_s"] >= 1)
    library.set("gpu 0 5 0 0")
    await eventually(lambda: "idle_s" not in monitor.latest()[0].gpu)


async def test_a_hung_call_leaves_no_old_figure_and_says_so(watch, library, monkeypatch):
    monitor = watch(*BUSY)
    monkeypatch.setattr(gpus, "HUNG_AFTER_S", 0.1)
    library.set(*BUSY, "hang nvmlDeviceGetPowerUsage 1")
    hung = {"id": uuid(0), "index": 0, "model": "Stub GPU 40GB", "warning": "the driver does not answer"}
    await eventually(lambda: monitor.latest()[0] == (hung, {11: (None, None), 12: (None, None)}), monitor.latest)
    library.set(*BUSY)
    await eventually(lambda: monitor.latest()[0].gpu == FIRST, monitor.latest)


def test_mig_instances_have_memory_and_processes_and_are_never_idle(watch):
    lines = ("gpu 0 0 0 0", "mig 0 2", "gpu 100 0 700 0", "proc 100 11 600 0", "fail nvmlDeviceGetProcessUtilization 3")
    first, second = watch(*lines).latest()
    assert (first.gpu["id"], second.gpu["id"], first.gpu["memory_used_bytes"]) == (uuid(100), uuid(101), 700 * MIB)
    assert first.processes == {11: (None, 600 * MIB)}
    assert not {"busy_percent", "idle_s"} & first.gpu.keys()


def test_another_job_s_gpus_are_left_out_and_cuda_counts_the_rest(watch):
    readings = watch("gpu 0 0 0 0", "gpu 1 0 0 0", "gpu 2 0 0 0", "deny 0").latest()
    assert [each.gpu["id"] for each in readings] == [uuid(1), uuid(2)]
    assert [gpu["id"] for gpu in gpus_of_job(readings, [], [{"CUDA_VISIBLE_DEVICES": "0"}])] == [uuid(1)]


@pytest.mark.parametrize("code", [9, 18])
def test_a_driver_that_does_not_load_gives_no_gpus(watch, code):
    assert watch(*BUSY, f"fail nvmlInitWithFlags {code}").latest() == []


@pytest.mark.parametrize("binding", ["load_pynvml", "Nvml"])
def test_an_old_driver_gives_the_same_figures_with_its_reserve(tmp_path, binding):
    stub = NvmlStub(tmp_path / "old", "-DOLD_DRIVER")
    stub.set("gpu 0 87 9000 0x40", "proc 0 11 8000 80")
    program = (
        "import json; from jobtop.sampling.gpus import *; from jobtop.sampling.nvml import Nvml\n"
        f"monitor = GpuMonitor({binding}); monitor.has_read.wait(); print(json.dumps(monitor.latest()))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | stub.env)
    gpu = FIRST | {"memory_used_bytes": 9512 * MIB, "warning": "slowed by heat"}
    assert json.loads(output) == [[gpu, {"11": [80, 8000 * MIB]}]]


@pytest.mark.parametrize(
    ("environment", "held"),
    [
        ({}, "c"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "c"),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, "c"),
        ({"CUDA_VISIBLE_DEVICES": "1, 0"}, "abc"),
        ({"CUDA_VISIBLE_DEVICES": "0,-1,1"}, "ac"),
        ({"CUDA_VISIBLE_DEVICES": "7,1"}, "c"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-b"}, "bc"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-"}, "c"),
        ({"SLURM_GPUS_ON_NODE": "3"}, "abc"),
        ({"SLURM_GPUS_ON_NODE": "2"}, "c"),
    ],
)
def test_a_job_has_the_gpus_that_it_uses_and_those_that_it_was_given(environment, held):
    readings = [GpuReading({"id": f"GPU-{name}123"}, {11: (0, 0)} if name == "c" else {99: (0, 0)}) for name in "abc"]
    assert "".join(gpu["id"][4] for gpu in gpus_of_job(readings, [11], [environment])) == held
