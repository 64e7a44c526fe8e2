"""The installed command on this machine, with nvidia-ml-py on the stand-in library."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.nvml_stub import MIB, uuid
from tests.servers import exported, jobtop


@pytest.fixture
def start():
    """A function that starts a process in a group of its own, and returns its pid."""
    with ExitStack() as stack:

        def start(**variables):
            options = {"stdin": subprocess.PIPE, "env": os.environ | variables, "start_new_session": True}
            return stack.enter_context(subprocess.Popen(["cat"], **options)).pid

        yield start


def test_a_group_has_the_gpus_that_it_uses_or_holds_and_the_rest_have_no_job(nvml, start):
    trainer, _shell = start(CUDA_VISIBLE_DEVICES="0,1"), start(CUDA_VISIBLE_DEVICES="2")
    lines = ["gpu 0 90 9000 0x40", "gpu 1 0 0 0", "gpu 2 50 100 0", f"proc 0 {trainer} 8000 80"]
    # No process has this pid, as when it is another container's.
    nvml.set(*lines, "proc 2 99999999 100 50")

    def export(view, *options):
        return exported("local", "--view", view, *options, env=nvml.env)

    gpus = export("gpus")
    assert list(gpus[0])[:10] == [
        *("source", "job", "node", "id", "model", "busy_percent", "memory_used_bytes", "memory_bytes", "power_w"),
        "warning",
    ]
    assert [(row["job"], row["id"], row["busy_percent"], row["warning"]) for row in gpus] == [
        (str(trainer), uuid(0), 90, "slowed by heat"),
        (str(trainer), uuid(1), 0, None),
        (None, uuid(2), 50, None),
    ]
    [process], [job], [finding] = (export(view, "--job", trainer) for view in ("processes", "jobs", "findings"))
    assert (process["gpu_percent"], process["gpu_memory_bytes"]) == (80, 8000 * MIB)
    assert (job["gpus"], job["gpu_percent"], job["gpu_memory_bytes"]) == (2, 45, 8000 * MIB)
    assert (finding["kind"], finding["finding"].endswith(": slowed by heat")) == ("gpu_fault", True)


def test_a_job_that_shares_a_gpu_is_given_only_its_own_work(nvml, start):
    trainer, notebook = start(), start()
    nvml.set("gpu 0 90 9000 0", f"proc 0 {trainer} 8000 85", f"proc 0 {notebook} 500 0")
    jobs = exported("local", "--view", "jobs", "--filter", "gpus>0", env=nvml.env)
    assert {row["id"]: row["gpu_percent"] for row in jobs} == {str(trainer): 85, str(notebook): 0}


def test_a_hung_driver_stalls_nothing(nvml, start):
    pid = start()
    nvml.set("gpu 0 90 9000 0", "hang nvmlDeviceGetUtilizationRates 600")
    assert [row["pid"] for row in exported("local", "--view", "processes", "--job", pid, env=nvml.env)] == [pid]
    assert jobtop("run", "--", "sh", "-c", "sleep 0.3; exit 3", env=nvml.env).returncode == 3


def test_no_driver_means_no_columns_and_no_noise():
    for view in ("processes", "jobs", "nodes"):
        done = jobtop("export", "local", "--view", view)
        assert ("GPU" in done.stdout.splitlines()[0], done.stderr) == (False, "")
    assert exported("local", "--view", "gpus") == []
    assert "GPU" not in jobtop("run", "--", "sleep", "0.3").stderr


def test_a_run_ends_with_the_means_of_the_gpus_that_it_used_or_was_given(nvml):
    nvml.set("gpu 0 80 9000 0", "gpu 1 0 0 0", "gpu 2 50 100 0")
    script = """
        echo "proc 0 $$ 8000 70" >> $NVML_STUB
        until [ -n "$(grep -s gpu_memory_bytes run.jsonl | grep 8388608000)" ]; do sleep 0.2; done"""
    env = nvml.env | {"CUDA_VISIBLE_DEVICES": "1"}
    assert jobtop("run", "-o", "run.jsonl", "--", "sh", "-c", script, env=env).stderr == ""
    gpus, [job] = (exported("run.jsonl", "--view", view) for view in ("gpus", "jobs"))
    assert [(row["id"], row["busy_percent"], row["memory_used_bytes"], row["ended"]) for row in gpus] == [
        (uuid(0), 80, 9000 * MIB, True),
        (uuid(1), 0, 0, True),
    ]
    [process] = exported("run.jsonl", "--view", "processes", "--filter", "gpu_percent>0")
    assert (job["gpu_percent"], process["gpu_percent"], process["gpu_memory_bytes"]) == (40, 70, 8000 * MIB)
