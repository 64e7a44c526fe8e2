"""Every way that a job comes to hold a GPU, on a real Slurm that does not account for them."""

import re

import pytest

from tests.servers import exported
from tests.sources.slurm.cluster import GRES, SlurmCluster

MIXED_GRES = GRES | {
    "n01": (
        "gpu:a100:2,gpu:1g.5gb:2",
        "Name=gpu Type=a100 File={folder}/gpu[0-1]",
        "Name=gpu Type=1g.5gb MultipleFiles={folder}/gpu2,{folder}/gpu3",
        "Name=gpu Type=1g.5gb MultipleFiles={folder}/gpu4,{folder}/gpu5",
    ),
    "n02": ("gpu:l4:3,shard:12", "Name=gpu Type=l4 File={folder}/gpu[0-2]", "Name=shard Count=12"),
    "n03": ("gpu:t4:2,mps:200", "Name=gpu Type=t4 File={folder}/gpu[0-1]", "Name=mps Count=200"),
    "n04": ("gpu:viz:no_consume:2", "Name=gpu Type=viz File={folder}/gpu[0-1]"),
}
ROUNDS = {
    "by task, type and share": {
        "-w g01 -n2 --gpus-per-task=1": 2,
        "-w g01 -n4 --ntasks-per-gpu=2": 2,
        "-w n01 --gres=gpu:1g.5gb:1,gpu:a100:1": 2,
        "-w n01": None,
        "-w n02 --gres=shard:3": 0.75,
        "-w n02 --gres=shard:2": 0.5,
        "-w n02 --gres=gpu:1": 1,
        "-w n03 --gres=mps:50": 0.5,
        "-w n04 --gres=gpu:viz:1": 0,
    },
    "by job, node and socket": {
        "-w g01 -n2 --gpus-per-socket=1 --sockets-per-node=2": 2,
        "-w g01,n01 -N2 --gpus-per-node=a100:1": 2,
        "-w n01 --gpus=3": 3,
        "-w n02,n03 -N2 --ntasks-per-node=2 --gpus-per-task=1": 4,
    },
    "exclusive": {"-w g01 --exclusive": 4, "-w n01 --exclusive --gres=gpu:1": 4, "-w n02,n03 --exclusive": 5},
}


@pytest.fixture(scope="module")
def cluster():
    with SlurmCluster(gres=MIXED_GRES) as cluster:
        yield cluster


@pytest.fixture
def slurm(cluster, home, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    yield cluster
    cluster.cancel_all()


def gpus_by_job():
    return {job["id"]: job["gpus"] for job in exported("--view", "jobs")}


def whole_gpus(slurm, job_id):
    gres = re.search(r"JOB_GRES=(\S+)", slurm.run("scontrol", "-d", "show", "job", job_id))[1]
    return sum(int(entry.rpartition(":")[2]) for entry in gres.split(",") if entry.startswith("gpu"))


def devices_in_use(slurm):
    """Return each node's GPUs that some running job has, whole or in part, by the indexes in `scontrol -d`."""
    used = {node: set() for node in MIXED_GRES}
    for nodes, gres in re.findall(r" Nodes=(\S+) CPU_IDs.* GRES=(\S+)", slurm.run("scontrol", "-d", "show", "job")):
        indexes = set()
        for devices in re.findall(r":[1-9]\d*\((.*?)\)", gres):
            for position, entry in enumerate(devices.removeprefix("IDX:").split(",")):
                if devices.startswith("IDX:"):
                    indexes.update(range(int(entry.partition("-")[0]), int(entry.rpartition("-")[2]) + 1))
                elif not entry.startswith("0/"):
                    indexes.add(position)
        for node in slurm.run("scontrol", "show", "hostnames", nodes).split():
            used[node] |= indexes
    return {node: len(indexes) for node, indexes in used.items()}


@pytest.mark.parametrize("cases", ROUNDS.values(), ids=ROUNDS)
def test_jobs_and_nodes_count_gpus_as_scontrol_does(slurm, cases):
    ids = {options: slurm.submit("sleep 900", "-p", "all", *options.split()) for options in cases}
    for job_id in ids.values():
        slurm.wait_for(job_id, "RUNNING")
    jobs, nodes = gpus_by_job(), exported("--view", "nodes")
    assert {options: jobs[job_id] for options, job_id in ids.items()} == cases
    for job_id in ids.values():
        assert int(jobs[job_id] or 0) == whole_gpus(slurm, job_id)
    assert {node["id"]: node["gpus_used"] for node in nodes} == devices_in_use(slurm)
    assert {node["id"]: node["gpus"] for node in nodes} == {"g01": 4, "n01": 4, "n02": 3, "n03": 2, "n04": 2}


def test_heterogeneous_jobs_arrays_and_jobs_that_wait_or_have_ended(slurm):
    ended = slurm.submit("true", "-p", "gpu", "--exclusive")
    slurm.wait_for(ended, "COMPLETED")
    components = ("-p", "gpu", "-n3", "--gpus-per-task=1", ":", "-w", "n01", "--exclusive")
    script = slurm.work / "nap.sh"
    script.write_text("#!/bin/sh\nsleep 900\n")
    both = slurm.run("sbatch", "--parsable", *components, script)
    array = slurm.submit("sleep 900", "-a", "1-5%2", "-w", "n02", "--gres=shard:1")
    by_task = slurm.submit("true", "-H", "-p", "gpu", "-n3", "--gpus-per-task=1")
    by_socket = slurm.submit("true", "-H", "-p", "gpu", "--gpus-per-socket=2", "--sockets-per-node=2")
    slurm.wait_until(lambda: len(slurm.run("squeue", "-h", "-tR").splitlines()) == 4)
    expected = {ended: 4, f"{both}+0": 3, f"{both}+1": 4, array: 0.5, by_task: 3, by_socket: 4}
    jobs = gpus_by_job()
    assert {job_id: jobs[job_id] for job_id in expected} == expected
