"""Every way that a job comes to hold a GPU, on a real Slurm that does not account for them."""

import getpass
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
def slurm(slurm):
    yield slurm
    slurm.cancel_all()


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


def test_usage_and_capacity_agree_with_squeue_and_sinfo(slurm):
    running = ["-p gpu --gres=gpu:3 -c2", "-w n01 --gres=gpu:a100:1", "-w n02 --gres=shard:1", "-w n03 -a 1-6%2 -c2"]
    for options in running:
        slurm.submit("exec sleep 900", *options.split())
    slurm.wait_until(lambda: len(slurm.run("squeue", "-h", "-t", "R").splitlines()) == 5)
    slurm.submit("true", "-p", "gpu", "--gres=gpu:a100:4", "--hold")
    slurm.submit("true", "-p", "cpu", "-a", "0-9", "-c3", "--hold")
    # An earlier heterogeneous job leaves its nodes planned, and so not free, until the next backfill cycle.
    slurm.wait_until(lambda: "planned" not in slurm.run("sinfo", "-hn", "g01,n01,n02", "-O", "StateComplete:50"))

    listed = [line.split() for line in slurm.run("squeue", "-hr", "-o", "%P %T %C").splitlines()]
    usage = {row["group"]: row for row in exported("slurm:all", "--view", "usage", "--by", "partition")}
    for partition in ("cpu", "gpu"):
        for state, amount in (("running", "cpus"), ("pending", "cpus_pending")):
            cpus = [int(each[2]) for each in listed if each[:2] == [partition, state.upper()]]
            assert (usage[partition][state], usage[partition][amount]) == (len(cpus), sum(cpus))
    assert (usage["gpu"]["gpus"], usage["gpu"]["gpus_pending"], usage["cpu"]["pending"]) == (3, 4, 14)
    by_type = exported("slurm", "--view", "usage", "--by", "gpu_type", "--filter", "a100")
    assert [(row["group"], row["gpus"], row["gpus_pending"]) for row in by_type] == [("a100", 4, 4)]

    def capacity(*columns):
        rows = exported("slurm", "--view", "capacity")
        return {(row["queue"], row["gpu_type"]): tuple(row[column] for column in columns) for row in rows}

    idle = {
        name: int(cpus.split("/")[1]) for name, cpus in map(str.split, slurm.run("sinfo", "-hNo", "%N %C").splitlines())
    }
    found = capacity("cpus_free", "gpus", "gpus_free", "gpus_free_max", "pending")
    assert found["gpu", "a100"] == (idle["g01"], 4, 1, 1, 1)
    assert found["all", "a100"] == (idle["g01"] + idle["n01"], 6, 2, 1, 0)
    assert (found["cpu", "1g.5gb"][1:3], found["cpu", "l4"][1:3]) == ((2, 2), (3, 2))
    try:
        slurm.run("scontrol", "update", "node=n01", "state=drain", "reason=test")
        slurm.run("scontrol", "update", "partition=gpu", "state=down")
        reservation = "create reservation reservationname=r starttime=now duration=9 nodes=n02 flags=ignore_jobs"
        slurm.run("scontrol", *reservation.split(), f"users={getpass.getuser()}")
        slurm.wait_until(lambda: "reserved" in slurm.run("sinfo", "-hn", "n02", "-O", "StateComplete:50"))
        found = capacity("cpus_free", "gpus_free")
        assert [found[place] for place in (("gpu", "a100"), ("cpu", "a100"), ("cpu", "l4"))] == [(0, 0)] * 3
        assert found["all", "a100"] == (idle["g01"], 1)
    finally:
        slurm.run("scontrol", "update", "node=n01", "state=resume", check=False)
        slurm.run("scontrol", "update", "partition=gpu", "state=up")
        slurm.run("scontrol", "delete", "reservationname=r", check=False)
