"""The sampler as a node gets it, and the rows that its lines become."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jobtop.sources.slurm.attach import command
from jobtop.sources.slurm.attach.messages import NodeSample, SampledProcess, SampleReader
from jobtop.sources.slurm.attach.program import module_sources, program_line
from jobtop.sources.slurm.attach.translator import SampleTranslator
from jobtop.sources.slurm.records import JobRecord
from jobtop.sources.slurm.site_config import SiteConfig
from tests.events import T0, fold, rows, values
from tests.nvml_stub import MIB, uuid
from tests.servers import installed

OLD_PYTHON = Path(__file__).parents[4] / ".venv" / "old-python" / "bin" / "python3"
JOB = JobRecord(*[""] * (len(JobRecord._fields) - 1))._replace(raw_id="7", id="7", node_count="1", state="RUNNING")


def on_a_node(env):
    """Start what srun would start."""
    argv = command.srun_command(JOB, SiteConfig(version=(22, 5)))
    env = command.srun_environment() | env
    return subprocess.Popen(argv[argv.index("/bin/sh") :], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)


def test_the_modules_have_the_syntax_of_python_3_6():
    assert len([ast.parse(source, feature_version=(3, 6)) for source in module_sources().values()]) > 5


@pytest.mark.parametrize("python", [str(OLD_PYTHON), sys.executable], ids=["3.6", "own"])
def test_a_bare_python_samples_processes_and_gpus_and_exits_0_at_the_end_of_input(python, nvml, monkeypatch):
    monkeypatch.setattr(command, "PYTHONS", ("/no/such/python3", installed(python)))
    job = {"SLURM_JOB_ID": f"8{os.getpid()}", "SLURMD_NODENAME": "g01", "SLURM_CONF": os.environ["SLURM_CONF"]}
    program = Path("prögram").absolute()
    program.symlink_to(installed("cat"))
    with subprocess.Popen(
        [program], stdin=subprocess.PIPE, env=job | {"SLURM_STEP_ID": "0", "SLURM_PROCID": "3"}
    ) as task:
        nvml.set("gpu 0 87 9000 0", "gpu 1 0 0 0", "gpu 2 0 0 0", f"proc 0 {task.pid} 8000 80")
        with on_a_node(job | nvml.env | {"CUDA_VISIBLE_DEVICES": "1", "LC_ALL": "C"}) as sampler:
            sampler.stdin.write(program_line(0.1, 100))
            reader, sample = SampleReader(), None
            while not (sample and sample.gpus and "busy_percent" in sample.gpus[0]):
                sampler.stdin.write(b"\n")
                sampler.stdin.flush()
                line = sampler.stdout.readline()
                assert 0 < len(line) < 1024
                sample = reader.add_line(line)
                assert sample is None or isinstance(sample, NodeSample), sample
            sampler.stdin.close()
            assert sampler.wait() == 0
    [process] = sample.processes
    assert (process.pid, process.name, process.rank, process.step) == (task.pid, "prögram", 3, "0")
    assert (process.gpu_percent, process.gpu_memory_bytes) == (80, 8000 * MIB)
    assert [(gpu["id"], gpu["busy_percent"]) for gpu in sample.gpus] == [(uuid(0), 87), (uuid(1), 0)]


@pytest.mark.parametrize(
    ("pythons", "reason"),
    [
        (("/no/such/python3", "false"), "no python3 of 3.6 or later"),
        ((sys.executable,), "the sampler ended with status 1"),
    ],
)
def test_a_sampler_that_cannot_run_says_why_and_exits_0(monkeypatch, pythons, reason):
    monkeypatch.setattr(command, "PYTHONS", pythons)
    with on_a_node({"SLURMD_NODENAME": "n01"}) as sampler:
        output, _ = sampler.communicate(program_line(1, 1)[:100])
    assert (sampler.returncode, json.loads(output)) == (0, {"type": "failure", "node": "n01", "reason": reason})


def test_srun_gets_none_of_the_user_s_settings_or_tokens(monkeypatch):
    names = ["SLURM_JOB_ID", "SLURM_NTASKS", "SRUN_CPUS_PER_TASK", "SLURM_CLUSTERS", "JOBTOP_TOKEN", "RANK"]
    for name in names:
        monkeypatch.setenv(name, "1")
    assert command.srun_environment().keys() & {*names, "SLURM_CONF", "PATH"} == {"SLURM_CONF", "PATH"}


def test_an_old_slurm_s_step_takes_no_gpus_which_the_job_s_own_would_wait_for():
    assert "--gres=none" in command.srun_command(JOB, SiteConfig(version=(21, 8, 5)))
    assert "--gres=none" not in command.srun_command(JOB, SiteConfig(version=(22, 5, 0)))


def line(kind, node="n01", **fields):
    return json.dumps({"type": kind, "node": node, **fields}).encode()


def fields(pid, **more):
    required = {"parent_pid": 1, "start_clock": 5, "age_s": 9, "name": "a", "state": "running", "step": "0"}
    return {"pid": pid, **required, **more}


def test_mixed_lines_and_noise_give_whole_samples_and_a_lost_line_gives_none():
    end = {"count": 1, "left_out": 0, "next_in_s": 2}
    lines = [b"Welcome", b"\xff", b"[]", line("process", **fields(5)), line("process", "n02", **fields(6))[:-9]]
    lines += [line("end", "n02", **end), line("end", **end)]
    [sample] = filter(None, map(SampleReader().add_line, lines))
    assert (sample.node, [each.pid for each in sample.processes]) == ("n01", [5])


def sample(node, *processes, gpus=()):
    return NodeSample(node, [SampledProcess(node=node, **each) for each in processes], gpus, 0, 2)


def folded(*samples, known_idle_s=None):
    translator = SampleTranslator("7", known_idle_s or {}, T0)
    return fold(*(row for at, each in enumerate(samples, 1) for row in translator.events(each, T0 + 10 * at)))


def test_ids_are_unique_where_pids_and_ranks_repeat():
    own = fields(5, rank=0, idle_s=0), fields(6, rank=0, parent_pid=5), fields(7, step="batch")
    fleet = folded(sample("n01", *own), sample("n02", *own))
    assert [(row["id"], row["parent"]) for row in rows(fleet, "processes")] == [
        ("7.0:0", "7.0"),
        ("7.0:0/5", "7.0"),
        ("7.0:0/6", "7.0:0"),
        ("7.0:0/6@n02", "7.0:0/5"),
        ("7.batch/7", "7.batch"),
        ("7.batch/7@n02", "7.batch"),
    ]


def test_a_rank_that_ends_stays_and_a_node_with_no_process_still_has_its_gpus():
    gpus = ({"id": "GPU-a"},)
    busy = sample("g01", fields(5, rank=0, idle_s=0, rss_bytes=9), fields(6, rank=0), gpus=gpus)
    fleet = folded(busy, sample("g01", gpus=gpus))
    assert [(row["id"], row["state"], row["rss_bytes"], row["reason"]) for row in rows(fleet, "processes")] == [
        ("7.0:0", "exited", None, None),
        ("7@g01", "idle", None, "the job has no process here"),
    ]
    assert [(row["id"], row["ended"]) for row in rows(fleet, "gpus")] == [("GPU-a", None)]


@pytest.mark.parametrize(("counts", "idle_s"), [((5, 15), 260), ((5, 15, 0), 0)])
def test_the_idle_time_that_sstat_saw_carries_on_until_the_rank_works(counts, idle_s):
    samples = [sample("n01", fields(5, rank=2, idle_s=count)) for count in counts]
    assert values(folded(*samples, known_idle_s={"7.0:2": 240}), "processes", "idle_s") == [idle_s]
