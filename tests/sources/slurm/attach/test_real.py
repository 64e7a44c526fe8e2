"""Attaching to jobs that nobody instrumented, on a real Slurm, checked against ps and sacct."""

import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress

import psutil
import pytest

from jobtop.loading.attacher import attach
from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import Detach
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.sources.slurm import idle_task, steps
from jobtop.sources.slurm.attach import attachment, command
from jobtop.views.findings import idle_rules
from tests.events import rows, values
from tests.nvml_stub import uuid
from tests.servers import eventually, exported, jobtop, relay
from tests.sources.slurm.accounting_cluster import AccountingCluster
from tests.sources.slurm.cluster import NOBODY, needs_root
from tests.sshd import Sshd
from tests.terminal import ESCAPE, JOBTOP, Terminal

RANKS = """
import os, time
rank = int(os.environ["SLURM_PROCID"])
held = b"x" * (rank + 1) * 2**23
open(f"{os.environ['SLURM_JOB_ID']}.{rank}", "w").write(str(os.getpid()))
while rank == 2:
    time.sleep(900)
while True:
    until = time.process_time() + 0.02
    while time.process_time() < until:
        pass
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def cluster():
    with AccountingCluster() as cluster:
        yield cluster


@pytest.fixture
def slurm(slurm):
    yield slurm
    slurm.cancel_all()


def start_ranks(slurm):
    """Start a job of three nodes whose rank 2 sleeps. Return its id, and each rank's pid."""
    (slurm.work / "ranks.py").write_text(RANKS)
    job = slurm.submit(f"srun {sys.executable} ranks.py", "-w", "n[01-03]", "-n3")
    paths = [slurm.work / f"{job}.{rank}" for rank in range(3)]
    slurm.wait_until(lambda: all(path.exists() and path.read_text() for path in paths))
    return job, [int(path.read_text()) for path in paths]


def start_sleeping(slurm, *options, script="sleep 900"):
    job = slurm.submit(f"touch $SLURM_JOB_ID.started; {script}", *options)
    slurm.wait_until((slurm.work / f"{job}.started").exists)
    return job


def samplers(slurm, least_threads=2):
    """Return this cluster's samplers that have begun to sample, or with one thread, all of their step's processes."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            env = process.environ()
            is_sampler = env.get("SLURM_JOB_NAME") == "jobtop-sampler" and process.num_threads() >= least_threads
            if is_sampler and env.get("SLURM_CONF") == slurm.env["SLURM_CONF"]:
                found.append(process)
    return found


def sampler_steps(slurm, job):
    """Return the state and exit code of each of a job's sampler steps, once none is running."""

    def ended():
        lines = slurm.run("sacct", "-nP", "-j", job, "-o", "JobName,State,ExitCode").splitlines()
        own = [line.partition("|")[2] for line in lines if line.startswith("jobtop")]
        return own if not any("RUNNING" in each for each in own) else None

    return slurm.wait_until(ended)


@asynccontextmanager
async def watching(job):
    session = Session(Fleet(), [(None, open_source("slurm", SourceOptions(interval_s=0.5)))])
    session.watch("test", [job])
    async with session.running():
        await eventually(lambda: rows(session.fleet, "processes"))
        yield session, session.fleet.clusters["slurm"]


@contextmanager
def attached_recorder(slurm, job, count):
    command = [JOBTOP, "record", "slurm", "--job", job, "--attach", "-o", "job.jsonl"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            slurm.wait_until(lambda: len(samplers(slurm)) == count)
            yield recorder
        finally:
            recorder.kill()


def test_every_rank_agrees_with_ps_and_nothing_is_attached_unasked(slurm):
    job, pids = start_ranks(slurm)
    assert not any(row["parent"] for row in exported("slurm", "--job", job, "--view", "processes"))
    processes = exported("slurm", "--job", job, "--attach", "--view", "processes")
    ranks = [row for row in processes if row["rank"] is not None]
    assert [(row["id"], row["rank"], row["node"], row["pid"]) for row in ranks] == [
        (f"{job}.0:{rank}", rank, f"n0{rank + 1}", pid) for rank, pid in enumerate(pids)
    ]
    for row in ranks:
        name, rss_kib, threads = slurm.run("ps", "-o", "comm=,rss=,nlwp=", "-p", str(row["pid"])).split()
        assert (row["name"], row["threads"], row["written_bytes"] >= 0) == (name, int(threads), True)
        assert row["rss_bytes"] == pytest.approx(1024 * int(rss_kib), rel=0.1)
    assert (ranks[2]["state"], ranks[2]["cpu_percent"], ranks[0]["cpu_percent"] > 0) == ("sleeping", 0, True)
    assert {row["id"] for row in processes if not row["parent"]} == {f"{job}.0", f"{job}.batch"}
    assert {row["name"] for row in processes if row["id"].startswith(f"{job}.batch/")} == {"slurm_script", "srun"}
    assert (sampler_steps(slurm, job), samplers(slurm)) == (["COMPLETED|0:0"], [])


async def test_the_sleeping_rank_is_named_by_sstat_alone_and_then_by_the_samplers(slurm, monkeypatch):
    monkeypatch.setattr(idle_task, "_SHORTEST_IDLE_S", 5)
    monkeypatch.setattr(steps, "_WORKING_PERCENT", 5)
    for name, value in {"IDLE_RANK_AFTER_S": 5, "_WORKED_WITHIN_S": 5, "_WORKING_PERCENT": 5}.items():
        monkeypatch.setattr(idle_rules, name, value)
    job, pids = start_ranks(slurm)
    async with watching(job) as (session, cluster):

        def is_named():
            sentences = values(session.fleet, "findings", "finding", "kind:idle_rank")
            return any(each.startswith("rank 2 on n03 has used no CPU for ") for each in sentences)

        await eventually(is_named, lambda: rows(session.fleet, "processes"))
        assert await attach(session, cluster, job) is None
        synced_at = cluster.polled_at["processes"]
        await eventually(lambda: cluster.polled_at["processes"] > synced_at + 1 and is_named())
        assert values(session.fleet, "processes", "pid", "role:worker") == pids
        assert not any("jobtop" in name for name in values(session.fleet, "processes", "name"))
        await session.ask("slurm", Detach(job=job))
        await eventually(lambda: not cluster.attached and not rows(session.fleet, "time"))


def test_the_job_s_exit_codes_and_figures_are_its_own_however_the_samplers_end(slurm):
    job = start_sleeping(slurm, "-N2", script="until [ -e $SLURM_JOB_ID.go ]; do sleep 0.1; done")
    with attached_recorder(slurm, job, count=2):
        samplers(slurm)[0].kill()
        slurm.run("scancel", "--signal=USR1", job)
        (slurm.work / f"{job}.go").touch()
        slurm.wait_until_recorded(job)
        sampler_steps(slurm, job)
        # The database has the end while the controller still lists the job as COMPLETING.
        slurm.wait_for(job, "COMPLETED")
    assert slurm.run("sacct", "-nPX", "-j", job, "-o", "State,ExitCode,DerivedExitCode") == "COMPLETED|0:0|0:0"
    assert [row["id"] for row in exported("slurm", "--job", job, "--view", "processes")] == [f"{job}.batch"]
    assert [(row["state"], row["reason"]) for row in exported("slurm", "--job", job, "--view", "jobs")] == [
        ("completed", None)
    ]


@pytest.mark.parametrize("is_whole_tree", [False, True], ids=["jobtop", "srun too"])
def test_no_sampler_outlives_a_jobtop_that_is_killed(slurm, is_whole_tree):
    job = start_sleeping(slurm, "-N2")
    with attached_recorder(slurm, job, count=2) as recorder:
        victims = psutil.Process(recorder.pid).children(recursive=True) if is_whole_tree else []
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for victim in [recorder, *victims]:
                with suppress(psutil.NoSuchProcess):
                    victim.send_signal(number)
    slurm.wait_until(lambda: not samplers(slurm, least_threads=1))
    assert slurm.state_of(job) == "RUNNING"
    if not is_whole_tree:
        assert sampler_steps(slurm, job) == ["COMPLETED|0:0"]


def test_a_long_read_waits_for_a_pending_job_and_says_why_the_samplers_ended_while_it_was_stopped(slurm):
    job = slurm.submit("sleep 900", "--hold")
    with relay("slurm", "--job", job, "--attach", "--interval", "0.5s") as served:
        assert any(f"cannot attach to job {job}: it is pending" in line for line in served.stderr)
        slurm.run("scontrol", "release", job)
        slurm.wait_until(lambda: exported(served.url, "--view", "processes", "--filter", "name:sleep"))
        served.send_signal(signal.SIGSTOP)
        slurm.wait_until(lambda: not samplers(slurm, least_threads=1))
        served.send_signal(signal.SIGCONT)
        note = f"job {job}: the samplers ended, since jobtop was stopped"
        slurm.wait_until(lambda: note in jobtop("export", served.url, "--view", "processes").stderr)
    assert sampler_steps(slurm, job) == ["COMPLETED|0:0"]


def test_each_refusal_is_one_line_and_the_steps_still_show(slurm, tmp_path):
    def attempt(job, **env):
        done = jobtop("export", "slurm", "--job", job, "--attach", "--view", "processes", env=env)
        [line] = done.stderr.splitlines()
        return line.removeprefix(f"jobtop: cannot attach to job {job}: "), f"{job}.batch" in done.stdout

    assert attempt(slurm.submit("true", "--hold")) == ("it is pending, not running", False)
    assert attempt("999999") == ("Slurm lists no such job; it may have ended", False)
    job = start_sleeping(slurm)
    (tmp_path / "srun").write_text("#!/bin/sh\necho 'srun: error: Step limit reached for this job' >&2; exit 1")
    (tmp_path / "srun").chmod(0o755)
    assert attempt(job, PATH=f"{tmp_path}:{os.environ['PATH']}") == ("srun: Step limit reached for this job", True)
    with relay("slurm", "--job", job) as served:
        done = jobtop("export", served.url, "--job", job, "--attach", "--view", "processes")
    assert ("a relay attaches for no viewer" in done.stderr, f"{job}.batch" in done.stdout) == (True, True)
    assert "jobtop" not in slurm.run("sacct", "-nP", "-j", job, "-o", "JobName")
    assert "--attach needs --job" in jobtop("export", "slurm", "--attach", "--view", "jobs").stderr
    assert "no source can attach" in jobtop("export", "demo", "--job", "4160", "--attach", "--view", "jobs").stderr


@needs_root
def test_not_even_root_attaches_to_another_user_s_job(slurm):
    job = start_sleeping(slurm, f"--uid={NOBODY}")
    done = jobtop("export", "slurm", "--job", job, "--attach", "--view", "processes")
    assert (
        done.stderr
        == f"jobtop: cannot attach to job {job}: it is nobody's, and only your own jobs can be attached to\n"
    )


async def test_a_node_that_fails_costs_only_its_own_rows(slurm, monkeypatch, tmp_path):
    python = tmp_path / "python3"
    python.write_text(f'#!/bin/sh\n[ $SLURMD_NODENAME != n02 ] && exec {sys.executable} "$@"')
    python.chmod(0o755)
    monkeypatch.setattr(command, "PYTHONS", (str(python),))
    job, _ = start_ranks(slurm)
    async with watching(job) as (session, cluster):
        assert await attach(session, cluster, job) is None
        assert cluster.notes["processes"] == f"job {job}: no python3 of 3.6 or later on n02"
        assert values(session.fleet, "processes", "rank", "rank>=0") == [0, 2]
        monkeypatch.setattr(attachment, "LATE_S", 1)
        [frozen] = [each for each in samplers(slurm) if each.environ()["SLURMD_NODENAME"] == "n03"]
        frozen.suspend()
        await eventually(lambda: 2 in values(session.fleet, "processes", "rank", "is:stale"))
        slurm.run("scancel", f"{job}.1")
        await eventually(
            lambda: not cluster.attached and "cancelled" in cluster.notes.get("processes", ""), lambda: cluster.notes
        )
        assert f"{job}.0" in values(session.fleet, "processes", "id")


async def test_the_job_s_gpus_include_those_that_it_does_not_use(slurm, nvml, monkeypatch):
    job = start_sleeping(
        slurm, "-p", "gpu", "-n4", "--gpus-per-task=1", script="echo $$ > $SLURM_JOB_ID.pid; sleep 900"
    )
    path = slurm.work / f"{job}.pid"
    pid = slurm.wait_until(lambda: path.exists() and path.read_text().strip())
    nvml.set("gpu 0 80 9000 0", *(f"gpu {index} 0 0 0" for index in (1, 2, 3)), f"proc 0 {pid} 8000 75")
    for name, value in nvml.env.items():
        monkeypatch.setenv(name, value)
    async with watching(job) as (session, cluster):
        assert await attach(session, cluster, job) is None
        await eventually(lambda: values(session.fleet, "processes", "pid", "gpu_percent:75") == [int(pid)])
        gpus = rows(session.fleet, "gpus")
        assert values(session.fleet, "jobs", "gpu_percent", job) == [20]
    assert [(row["job"], row["node"], row["id"], row["busy_percent"]) for row in gpus] == [
        (job, "g01", uuid(index), percent) for index, percent in enumerate([80, 0, 0, 0])
    ]


def test_an_array_s_task_and_each_part_of_a_heterogeneous_job(slurm):
    array = start_sleeping(slurm, "--array=1-2", "-w", "n04")
    slurm.wait_until(lambda: len(slurm.run("squeue", "-hs", "-j", array).splitlines()) == 2)
    sampled = exported("slurm", "--job", f"{array}_2", "--attach", "--view", "time")
    assert {(row["job"], row["name"]) for row in sampled} == {(f"{array}_2", "slurm_script"), (f"{array}_2", "sleep")}
    script = "srun --het-group=0,1 sh -c 'touch $SLURM_JOB_ID.$SLURM_PROCID; exec sleep 900'"
    het = start_sleeping(slurm, "-w", "n01", ":", "-w", "n02", script=script)
    slurm.wait_until(lambda: all((slurm.work / f"{het}.{rank}").exists() for rank in (0, 1)))
    ranks = exported("slurm", "--job", het, "--attach", "--view", "processes", "--filter", "role:worker")
    assert [(row["job"], row["rank"], row["node"]) for row in ranks] == [(f"{het}+0", 0, "n01"), (f"{het}+1", 1, "n02")]


def test_the_key_asks_first_and_works_over_ssh(slurm, tmp_path):
    job, pids = start_ranks(slurm)
    with Sshd(tmp_path / "sshd") as sshd:
        sshd.add_to_profile(f"export SLURM_CONF={slurm.env['SLURM_CONF']}")
        with Terminal(JOBTOP, "ssh://login/slurm", "--job", job, env=sshd.env) as terminal:
            terminal.wait_for("╰ 1 job")
            terminal.type("\r")
            terminal.wait_for("A attach", f"{job}.batch")
            terminal.type("A")
            terminal.wait_for(f"Attach to job {job}", "step to the job, on its 3 nodes")
            terminal.type(ESCAPE)
            terminal.wait_until(lambda: "Attach to job" not in terminal.text)
            terminal.type("A\r")
            terminal.wait_for("Processes", *(f"{job}.0:{rank}" for rank in range(3)), str(pids[2]))
            terminal.type("A")
            terminal.wait_for(f"Detach from job {job}")
            terminal.type("\r")
            terminal.wait_until(lambda: f"{job}.0:0" not in terminal.text)
            assert sampler_steps(slurm, job) == ["COMPLETED|0:0"]
        ranks = exported("ssh://login/slurm", "--job", job, "--attach", "--view", "processes", env=sshd.env)
    assert [row["pid"] for row in ranks if row["role"] == "worker"] == pids
