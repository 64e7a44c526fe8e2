"""Which processes of a node are the job's, and their ranks."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from jobtop.sampling import slurm_job
from jobtop.sampling.node_sampler import NodeSampler
from jobtop.sampling.slurm_job import SAMPLER_VARIABLE, JobProcesses, ranks_of

PATH = {"PATH": os.environ["PATH"]}


@pytest.fixture
def start(monkeypatch):
    """A function that starts a shell of the job, or with other variables of no job, and returns the pid it prints."""
    job = {"SLURM_JOB_ID": f"9{os.getpid()}", "SLURMD_NODENAME": "n01", "SLURM_CONF": "/none/a.conf"}
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    with ExitStack() as stack:

        def start(script="echo $$; read _", **variables):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            shell = stack.enter_context(subprocess.Popen(["sh", "-c", script], env=PATH | job | variables, **pipes))
            return int(shell.stdout.readline())

        yield start


def steps_and_ranks():
    members = JobProcesses().sample()
    return {pid: (members[pid].step, rank) for pid, rank in ranks_of(members).items()}


def test_only_this_job_on_this_node_and_no_sampler(start):
    batch, task = start(SLURM_PROCID="0"), start(SLURM_STEP_ID="3", SLURM_PROCID="2", TOKEN="secret")
    start(SLURM_JOB_ID="1"), start(SLURMD_NODENAME="n02"), start(**{SAMPLER_VARIABLE: "1"})
    start(SLURM_CONF="/none/b.conf")
    assert steps_and_ranks() == {batch: ("batch", None), task: ("3", 2)}
    assert "TOKEN" not in JobProcesses().sample()[task].environment


def test_a_child_that_has_dropped_its_variables_is_its_parent_s(start):
    child = start("env -i /bin/sh -c 'echo $$; read _'; true", SLURM_STEP_ID="0", SLURM_PROCID="1")
    assert steps_and_ranks()[child] == ("0", 1)


def test_a_launcher_s_ranks_replace_slurm_s_in_its_own_step(start):
    helper, other = start(SLURM_STEP_ID="0", SLURM_PROCID="1"), start(SLURM_STEP_ID="1", SLURM_PROCID="1")
    worker = start(SLURM_STEP_ID="0", SLURM_PROCID="1", RANK="5")
    assert steps_and_ranks() == {helper: ("0", None), worker: ("0", 5), other: ("1", 1)}


@pytest.mark.parametrize(
    "cgroup",
    [
        "0::/system.slice/slurmstepd.scope/job_{job}/step_{step}/user/task_0\n",
        "5:cpu,cpuacct:/\n3:freezer:/slurm/uid_1000/job_{job}/step_{step}\n",
    ],
)
def test_a_process_in_the_job_s_cgroup_needs_no_variables(start, monkeypatch, cgroup):
    login, stranger = start(SLURM_JOB_ID=""), start(SLURM_JOB_ID="")
    places = {"self": (7, 4), login: (7, "extern"), stranger: (71, 0)}

    def read_cgroup(pid, _):
        job, step = places.get(pid, (0, 0))
        return cgroup.format(job=job, step=step).encode()

    monkeypatch.setattr(slurm_job, "read_proc_file", read_cgroup)
    assert steps_and_ranks() == {login: ("extern", None)}


def test_past_the_limit_ranks_are_kept_and_the_rest_are_counted(start):
    start(), start()
    rank = start(SLURM_STEP_ID="0", SLURM_PROCID="0")
    process, end = NodeSampler(max_processes=1).sample([])
    assert (process["pid"], end) == (rank, {"type": "end", "count": 1, "left_out": 2})
