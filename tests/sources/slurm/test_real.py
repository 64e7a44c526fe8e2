"""Against a real Slurm, checked against its own commands."""

import os
import shutil
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.sources.slurm import client, commands
from jobtop.sources.slurm.field_parsers import parse_tres
from jobtop.sources.slurm.jobs import job_event
from jobtop.sources.slurm.records import JobRecord, parse_listing
from jobtop.sources.slurm.scontrol_jobs import ScontrolJobs
from tests.events import rows
from tests.servers import eventually, exported, installed, jobtop, relay, started
from tests.sources.slurm.cluster import NOBODY, SlurmCluster, needs_root
from tests.terminal import JOBTOP, Terminal

ODD_NAME = "a|b\n9|RUNNING \x1b[31m[/x] 解析"


@pytest.fixture(scope="module")
def cluster():
    """With work on it that lasts as long as the tests."""
    with SlurmCluster() as cluster:
        hold = "dd if=/dev/zero bs=30M count=1 | sleep 900"
        cluster.steps = cluster.submit(f"srun -J solve sh -c '{hold}'", "-w", "n[01-02]", "-n2", "-t9", "-J", ODD_NAME)
        cluster.array = cluster.submit("sleep 900", "-a", "0-39:3%2", "-w", "n01", "-J", "sweep")
        cluster.gpu = cluster.submit("sleep 900", "-p", "gpu", "--gres=gpu:a100:3")
        cluster.wait_until(lambda: len(cluster.run("squeue", "-hs").splitlines()) == 5)
        yield cluster


@asynccontextmanager
async def running_slurm(address="slurm", watch=()):
    """Yield a function that waits for a view's rows, by id, to meet a condition."""
    session = Session(Fleet(), [(None, open_source(address, SourceOptions(interval_s=0.2)))])
    session.watch("test", watch)

    async def until(view, condition, query=""):
        def current():
            return {row["id"]: row for row in rows(session.fleet, view, query)}

        await eventually(lambda: condition(current()), lambda: str(current()))
        return current()

    async with session.running():
        yield until


def epoch_of(text):
    return datetime.fromisoformat(text).timestamp()


def test_nodes_agree_with_sinfo(slurm):
    nodes = exported("--view", "nodes")
    theirs = dict(line.split() for line in slurm.run("sinfo", "-hN", "-o", "%N %C").splitlines())
    assert {node["id"]: f"{node['cpus_used']}/{8 - node['cpus_used']}/0/{node['cpus']}" for node in nodes} == theirs
    assert (len(nodes), nodes[0]["gpus_used"], nodes[0]["gpus"], nodes[0]["groups"]) == (5, 3, 4, ["all", "gpu"])


def test_jobs_agree_with_squeue_whatever_the_user_s_variables_say(slurm):
    variables = {"SQUEUE_PARTITION": "gpu", "SQUEUE_NAMES": "x", "SQUEUE_FORMAT2": "Name", "SQUEUE_ARRAY": "1"}
    variables |= {"SLURM_TIME_FORMAT": "relative", "SLURM_BITSTR_LEN": "3"}
    jobs = {job["id"]: job for job in exported("--view", "jobs", "--filter", "state:running", env=variables)}
    assert jobs.keys() == {*slurm.run("squeue", "-h", "-tR", "-o", "%i").split(), slurm.array}
    job = jobs[slurm.steps]
    assert (job["name"], job["nodes"], job["cpus"], job["time_limit_s"]) == (ODD_NAME, ["n01", "n02"], 2, 540)
    assert job["started"] >= job["submitted"] > 1e9
    assert (jobs[slurm.gpu]["gpus"], jobs[slurm.array]["work_total"]) == (3, 14)
    assert Path(jobs[f"{slurm.array}_3"]["log_files"][0]).is_file()


def test_an_export_waits_for_a_job_s_steps(slurm):
    def resident_bytes():
        totals = slurm.run("sstat", "-nP", "--noconvert", "-j", f"{slurm.steps}.0", "-o", "TRESUsageInTot")
        return int(parse_tres(totals).get("mem", 0))

    slurm.wait_until(lambda: resident_bytes() > 60 * 2**20)
    steps = {row["id"].partition(".")[2]: row for row in exported("--view", "processes", "--job", slurm.steps)}
    assert steps.keys() == {"0", "0@n01", "0@n02", "batch"}
    pids = slurm.run("sstat", "-nPi", "-j", f"{slurm.steps}.0").splitlines()
    for _, node, listed_pids in (line.split("|") for line in pids):
        assert steps[f"0@{node}"]["pids"] == sorted(map(int, listed_pids.split(",")))
    assert 60 * 2**20 < steps["0"]["rss_bytes"] < 100 * 2**20
    [task] = exported("--view", "processes", "--job", f"{slurm.array}_3")
    assert (task["id"], task["rss_bytes"] > 0) == (f"{slurm.array}_3.batch", True)


async def test_a_job_s_life_from_submission_to_failure_or_cancellation(slurm):
    async with running_slurm() as until:
        await until("jobs", bool)
        patterns = ("-o", "%x-%j-%4t-%s-%J-%A-%a-%u.%%", "-e", "%5j.err")
        fails = slurm.submit("echo out; echo err >&2; exit 3", "-H", "-w", "n03", *patterns)
        sleeps = slurm.submit("sleep 900", "-w", "n03")
        jobs = await until("jobs", lambda jobs: sleeps in jobs and jobs[sleeps]["state"] == "running")
        assert (jobs[fails]["state"], jobs[fails]["reason"]) == ("pending", "JobHeldUser")
        slurm.run("scontrol", "release", fails)
        slurm.run("scancel", sleeps)
        jobs = await until(
            "jobs", lambda jobs: (jobs[fails]["state"], jobs[sleeps]["state"]) == ("failed", "cancelled")
        )
        assert jobs[fails]["exit"] == "3"
        assert [Path(path).read_text() for path in jobs[fails]["log_files"]] == ["out\n", "err\n"]
        exchanges = await until("exchanges", lambda exchanges: len(exchanges) == 2, fails)
        assert [(row["name"], row["status"]) for row in exchanges.values()] == [("queue wait", "ok"), ("run", "error")]


async def test_draining_a_node(slurm):
    async with running_slurm() as until:
        await until("nodes", bool)
        slurm.run("scontrol", "update", "nodename=n02,n04", "state=drain", "reason=disk|fan")
        try:
            nodes = await until("nodes", lambda nodes: nodes["n04"]["state"] == "down")
            assert nodes["n02"]["detail"].split()[0] == slurm.run("sinfo", "-h", "-nn02", "-pcpu", "-o%T") == "draining"
            assert (nodes["n02"]["state"], nodes["n02"]["reason"]) == ("to_be_removed", "disk|fan")
            await until("exchanges", bool, "node:n04")
            lately = exported("--view", "nodes", "--filter", "for<5m", "--columns", "id")
            assert lately == [{"id": "n02"}, {"id": "n04"}]
        finally:
            slurm.run("scontrol", "update", "nodename=n02,n04", "state=resume")


async def test_each_command_costs_no_more_than_its_budget_is_charged(slurm):
    own = (await client.execute(commands.OWN_JOBS)).stdout
    job = next(job for job in parse_listing(JobRecord, own) if job.id == slurm.steps)
    last_task = job._replace(id=f"{job.id}_1")
    for command in [
        *(commands.NODES, commands.OWN_JOBS, commands.ALL_JOBS, commands.jobs([job.id])),
        *(commands.jobs([job.id, slurm.gpu]), commands.steps([job.id, slurm.array])),
        *(commands.usage(job, []), commands.pids(job, []), commands.usage(last_task, ["0", "batch"])),
        *(commands.CONFIG, commands.ALL_ALLOCATIONS, commands.allocations([job]), commands.managed_steps(job)),
        *(commands.SHORT_QUEUE, commands.SHORT_QUEUE_WITH_GPUS),
    ]:
        before = slurm.requests_served()
        assert (await client.execute(command)).stdout
        assert 0 < slurm.requests_served() - before <= command.requests, command.purpose


async def test_scontrol_lists_the_same_jobs_as_squeue(slurm):
    patterns = ("-o", "%x-%j-%4t-%s-%J-%A-%a-%u.%%", "-e", "%5j.err")
    held = [
        slurm.submit("true", "-H", "-J", "two words", "-N2-3", "--mem=1G", *patterns),
        slurm.submit("true", "-H", "-p", "gpu,all", "-n2", "--gpus-per-task=1", "-a", "4"),
        slurm.run("sbatch", "--parsable", "-H", "-n1", "--wrap", "true", ":", "-n2"),
    ]
    slurm.wait_for(slurm.submit("kill -SEGV $$", "-w", "n03"), "FAILED")

    async def jobs(command, parse):
        return {job.id: job_event(job) for job in parse((await client.execute(command)).stdout)}

    by_squeue = await jobs(commands.OWN_JOBS, partial(parse_listing, JobRecord))
    for command in (commands.SHORT_QUEUE, commands.SHORT_QUEUE_WITH_GPUS):
        assert await jobs(command, ScontrolJobs(os.getuid()).parse) == by_squeue
    assert {slurm.steps, f"{slurm.array}_3", f"{held[1]}_[4]", f"{held[2]}+1"} <= by_squeue.keys()
    slurm.run("scancel", *held)


async def test_a_cancelled_job_that_lingers_is_completing_and_its_time_has_stopped(slurm):
    job_id = slurm.submit("touch began; sleep 900", "-w", "n03", "-t9")
    slurm.wait_until((slurm.work / "began").exists)
    # The node's silence holds the job where one that ignores TERM stays for KillWait.
    with slurm.frozen("n03"):
        slurm.run("scancel", job_id)
        async with running_slurm() as until:
            job = (await until("jobs", bool, job_id))[job_id]
        started, ended = (epoch_of(slurm.run("squeue", "-h", "-j", job_id, "-o", field)) for field in ("%S", "%e"))
    assert (job["detail"], job["time_s"], job["time_left_s"]) == ("COMPLETING", ended - started, None)
    slurm.wait_for(job_id, "CANCELLED")


def test_an_idle_node_in_a_reservation_is_locked(slurm):
    slurm.run("scontrol", "create", "res", "ReservationName=r", "Start=now", "Duration=9", "Nodes=n04", "Users=root")
    try:
        slurm.wait_until(lambda: slurm.run("sinfo", "-h", "-nn04", "-pcpu", "-o%T") == "reserved")
        locked = exported("--view", "nodes", "--filter", "is:locked", "--columns", "id,state")
        assert locked == [{"id": "n04", "state": "free"}]
    finally:
        slurm.run("scontrol", "delete", "ReservationName=r")


@pytest.mark.parametrize(("option", "has_jobs"), [("", True), ("--name=none", False)])
def test_a_wrapper_s_notices_are_ignored(slurm, tmp_path, option, has_jobs):
    notice = "echo Maintenance on Friday; echo 'Report errors to the help desk' >&2"
    (tmp_path / "squeue").write_text(f'#!/bin/sh\n{notice}\n{shutil.which("squeue")} {option} "$@"\n{notice}\n')
    (tmp_path / "squeue").chmod(0o755)
    jobs = exported("--view", "jobs", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert (slurm.gpu in [job["id"] for job in jobs], bool(jobs)) == (has_jobs, has_jobs)


def test_slurm_clusters_reaches_squeue(slurm):
    """Without an accounting database, squeue refuses it. jobtop must not show another cluster in its place."""
    done = jobtop("export", "--view", "jobs", env={"SLURM_CLUSTERS": "other"})
    assert (done.returncode, done.stdout, "SLURM_CLUSTERS" in done.stderr) == (1, "", True)


def impatient(slurm):
    """Return the variables with which Slurm's commands soon give up on a frozen controller."""
    path = Path("impatient.conf").resolve()
    path.write_text(Path(slurm.env["SLURM_CONF"]).read_text() + "MessageTimeout=1\n")
    return {"SLURM_CONF": str(path)}


def test_the_dashboard_keeps_its_jobs_while_the_controller_is_frozen(slurm):
    env = impatient(slurm)
    with Terminal(JOBTOP, "--interval", "500ms", env=env) as terminal:
        terminal.wait_for("slurm ● ", "5 nodes", "sweep")
        with slurm.frozen("slurmctld"):
            done = jobtop("export", "--view", "jobs", env=env)
            terminal.wait_for("stale", "Socket timed out", "sweep")
        assert (done.returncode, done.stdout, "Socket timed out" in done.stderr) == (1, "", True)
        terminal.wait_until(lambda: "slurm ● " in terminal.text and "stale" not in terminal.text)


@needs_root
def test_another_user_s_job_needs_its_id_or_slurm_all(slurm):
    theirs = slurm.submit("true", "-H", user=NOBODY, group=NOBODY)
    assert theirs not in [job["id"] for job in exported("--view", "jobs")]
    assert [job["user"] for job in exported("--view", "jobs", "--job", theirs)] == ["nobody"]
    assert theirs in [job["id"] for job in exported("slurm:all", "--view", "jobs")]


@needs_root
async def test_a_viewer_s_job_reaches_the_relay_which_may_not_read_its_usage(slurm, tmp_path):
    demotion = f"{installed('setpriv')} --reuid={NOBODY} --regid={NOBODY} --clear-groups"
    (tmp_path / "sstat").write_text(f'#!/bin/sh\nexec {demotion} {shutil.which("sstat")} "$@"\n')
    (tmp_path / "sstat").chmod(0o755)
    with relay("slurm:all", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}) as process:
        async with running_slurm(process.url, watch=[slurm.gpu]) as until:
            [step] = (await until("processes", bool)).values()
            assert (step["node"], step["rss_bytes"], step["reason"][:9]) == ("g01", None, "no access")
            await until("exchanges", bool, "average")


def test_with_no_accounting_all_else_works_and_one_line_says_so(slurm):
    done = jobtop("export", "slurm", "--view", "jobs", "--since", "1d", "--format", "csv")
    assert (done.returncode, done.stderr) == (0, "jobtop: no history or efficiency: this cluster keeps no accounting\n")
    assert f"slurm,{slurm.gpu}," in done.stdout
    assert "as many of its tasks run as it allows" in jobtop("why", slurm.array).stdout


def test_wait_ends_with_the_last_task_of_an_array_though_the_controller_froze(slurm):
    done = slurm.submit("true")
    array = slurm.submit("test $SLURM_ARRAY_TASK_ID != 2", "-a", "1-3", "--hold")
    with started(
        "wait", "--interval", "0.5", "--job", done, "--job", array, env=os.environ | impatient(slurm)
    ) as process:
        assert process.stdout.readline() == f"{done} completed\n"
        with slurm.frozen("slurmctld"):
            assert "slurm" in process.stderr.readline()
        slurm.run("scontrol", "release", array)
        assert (process.wait(), process.stdout.read()) == (3, f"{array} failed: exit 1; 2 of 3 tasks completed\n")
    assert jobtop("wait", "--job", "999999").stderr.startswith("jobtop: no job 999999 is known to slurm")
