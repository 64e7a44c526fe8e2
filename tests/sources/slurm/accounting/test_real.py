"""Finished jobs, from a real slurmdbd, after the controller has forgotten them."""

import os
import sys
import time
from types import SimpleNamespace

import orjson
import pytest

from jobtop.loading import loader
from jobtop.loading.loader import JobLoader
from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import LoadJobs, ReadScript, RequestError
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.sources.slurm import client
from jobtop.sources.slurm import job_loader as slurm_loader
from jobtop.sources.slurm.accounting import database
from tests.events import rows, values
from tests.servers import eventually, exported, installed, jobtop, relay
from tests.sources.slurm.accounting_cluster import AccountingCluster
from tests.sources.slurm.cluster import NOBODY, needs_root
from tests.sshd import Sshd
from tests.terminal import ESCAPE, JOBTOP, Terminal

MIB = 2**20
DAY_S = 86400
SECRET = "hunter2"
WORKER = """\
import os, sys, time
mib, cpu_s = (float(each.split(",")[int(os.environ["SLURM_PROCID"])]) for each in sys.argv[1:])
held = b"x" * int(mib * 2**20)
while time.process_time() < cpu_s:
    pass
time.sleep(3)
"""
"""Each rank holds some memory and uses some CPU time, for long enough to be sampled."""
SWEEP = """\
#!/bin/sh
#SBATCH --output=logs/%x-%A_%a.out
case $SLURM_ARRAY_TASK_ID in
3|7|12|13) echo "RuntimeError: CUDA out of memory. Tried to allocate ${SLURM_ARRAY_TASK_ID}0 MiB"; echo bye; exit 1;;
5) echo "FileNotFoundError: no data"; exit 1;;
9) exit 2;;
esac
"""


@pytest.fixture(scope="module")
def cluster():
    """With `jobs`: one for each way in which a job can end."""
    with AccountingCluster("MinJobAge=2", "JobAcctGatherParams=OverMemoryKill") as cluster:
        submit, run = cluster.submit, cluster.run
        (cluster.work / "logs").mkdir()
        (cluster.work / "worker.py").write_text(WORKER)
        (cluster.work / "sweep.sh").write_text(SWEEP)
        worker = f"{sys.executable} -S worker.py"
        jobs = cluster.jobs = SimpleNamespace(
            timed_out=submit("exec sleep 900", "-t1", "-w", "n01"),
            lost=submit("exec sleep 900", "--no-requeue", "-w", "n04"),
            cancelled=submit("touch began; exec sleep 900", "-w", "n01"),
            requeued=submit('test -n "$SLURM_RESTART_COUNT" || sleep 900', "-w", "n01"),
        )
        for job in vars(jobs).values():
            cluster.wait_until(lambda job=job: cluster.recorded(job) == ["RUNNING"] * 2)
        # A batch step is recorded as running before its node has started the script, which the signal must reach.
        cluster.wait_until((cluster.work / "began").exists)
        run("scontrol", "update", f"job={jobs.timed_out}", "endtime=now+1")
        run("scontrol", "update", "node=n04", "state=down", "reason=test")
        run("scancel", jobs.cancelled)
        run("scontrol", "requeue", jobs.requeued)
        cluster.wait_for(jobs.requeued, "PENDING")
        # The node of its first run would refuse it so soon.
        run("scontrol", "update", f"job={jobs.requeued}", "reqnodelist=n02", "starttime=now")
        jobs.exited = submit(f"export KEY={SECRET}; echo 'ValueError: bad'; exit 3", "-J", "a|b\n\x1b[31m")
        jobs.crashed = submit("kill -SEGV $$")
        jobs.step_failed = submit("srun false; true")
        jobs.over_memory = submit(f"{worker} 200 0", "--mem=50M")
        jobs.measured = submit(f"{worker} 200 2", "--mem=1000M", "-c4", "-t", "2:00:00")
        jobs.uneven = submit(f"srun {worker} 200,20,20,20 0,0,0,0", "--mem=1000M", "-n4", "-N1")
        jobs.het = submit("srun sleep 1 : sleep 1", "-n1", ":", "-n2")
        jobs.sweep = run("sbatch", "--parsable", "-J", "sweep", "--array=0-15", "--hold", "sweep.sh")
        # Slurm stores the script only of a job that it still has when it next writes to the database.
        cluster.wait_until(lambda: "CUDA" in run("sacct", "--batch-script", "-j", jobs.sweep))
        run("scontrol", "release", jobs.sweep)
        jobs.old = submit("true", "-J", "old")
        jobs.unstarted = submit("true", "--hold", "--array=1-5")
        run("scancel", jobs.unstarted)
        jobs.half_done = submit('test "$SLURM_ARRAY_TASK_ID" -lt 4 || sleep 900', "--array=0-7%1")
        for name, job in vars(jobs).items():
            if name != "half_done":
                # Slurm looks for jobs that are over their time only twice a minute.
                cluster.wait_until_recorded(job, patience_s=120)
                cluster.wait_until_forgotten(job)
        cluster.wait_until(lambda: len(cluster.recorded(jobs.sweep)) == 32)
        cluster.wait_until(lambda: cluster.recorded(jobs.half_done).count("COMPLETED") == 8)
        cluster.wait_until_forgotten(f"{jobs.half_done}_3")
        cluster.wait_for(f"{jobs.half_done}_4", "RUNNING")
        cluster.move_back(jobs.old, 400 * DAY_S)
        yield cluster


@pytest.fixture
def jobs(slurm):
    return slurm.jobs


def history(*options, source="slurm"):
    return {row["id"]: row for row in exported(source, "--view", "jobs", *options)}


def why(job, *options):
    done = jobtop("why", job, *options, "--format", "json")
    assert done.returncode == 0, done.stderr
    return orjson.loads(done.stdout)


def sentences(page):
    return {finding["kind"]: finding["finding"] for finding in page["findings"]}


@pytest.mark.parametrize(
    ("name", "outcome", "steps"),
    [
        ("exited", ("failed", "3", "exit 3"), [("batch", "failed", "3")]),
        ("crashed", ("failed", "signal 11", "signal 11"), [("batch", "failed", "signal 11")]),
        ("cancelled", ("cancelled", "signal 15", None), [("batch", "cancelled", "signal 15")]),
        ("lost", ("failed", None, "NODE_FAIL"), [("batch", "failed", None)]),
        ("step_failed", ("completed", "0", None), [("0", "failed", "1"), ("batch", "completed", "0")]),
        ("over_memory", ("failed", "signal 9", "killed at its memory limit"), [("batch", "failed", "signal 9")]),
        ("requeued", ("completed", "0", None), [("attempt1", "requeued", None), ("batch", "completed", "0")]),
    ],
)
def test_each_outcome(jobs, name, outcome, steps):
    page = why(getattr(jobs, name))
    assert (page["job"]["state"], page["job"]["exit"], page["job"]["cause"]) == outcome
    assert sorted((step["id"].partition(".")[2], step["state"], step["exit"]) for step in page["processes"]) == steps
    assert page["job"]["restarts"] == (name == "requeued")


def test_a_kill_at_a_limit_brings_advice_to_ask_for_more(jobs):
    timed_out, over_memory = why(jobs.timed_out), why(jobs.over_memory)
    assert (timed_out["job"]["cause"], timed_out["job"]["exit"] == "0") == ("TIMEOUT", False)
    assert timed_out["findings"][-1]["options"] == "--time=0:05:00"
    assert over_memory["findings"][-1]["evidence"]["advised_memory_bytes"] >= 100 * MIB


def test_what_was_not_measured_is_a_dash(jobs):
    job = why(jobs.exited)["job"]
    assert (job["memory_efficiency_percent"], job["time_efficiency_percent"], job["gpu_percent"]) == (None, None, None)
    # A run of under a second has no CPU efficiency either, and then the line is left out.
    page = jobtop("why", jobs.exited).stdout
    assert ("memory –, time –" in page) == (job["cpu_efficiency_percent"] is not None) == ("efficiency" in page)


def test_efficiency_is_that_of_the_true_use(slurm, jobs):
    job, [elapsed_s, *_] = why(jobs.measured)["job"], map(int, slurm.recorded(jobs.measured, "ElapsedRaw"))
    assert job["cpu_time_s"] == pytest.approx(2, abs=0.4)
    assert job["cpu_efficiency_percent"] == pytest.approx(100 * 2 / (4 * elapsed_s), rel=0.2)
    assert job["memory_efficiency_percent"] == pytest.approx(21, abs=2)
    assert job["time_efficiency_percent"] == pytest.approx(100 * elapsed_s / 7200, abs=0.01)
    # The largest task times their number would be over 80%.
    assert why(jobs.uneven)["job"]["memory_efficiency_percent"] == pytest.approx(29, abs=4)


def test_less_is_advised_only_from_a_run_that_lasted_and_the_advice_can_be_submitted(slurm, jobs):
    [elapsed_s, *_] = map(int, slurm.recorded(jobs.measured, "ElapsedRaw"))
    assert elapsed_s >= 60 or "over_requested" not in sentences(why(jobs.measured))
    slurm.copy_recorded(jobs.measured, 1, first_id=900_000)
    slurm.move_back(900_000, 1100 - elapsed_s, columns=("time_submit", "time_eligible", "time_start"))
    [finding] = why(900_000)["findings"]
    assert finding["options"] == "--mem=300M --time=0:30:00 -c 1"
    assert "of 1.0G, 18m of 2h00m, 0.0 of 4 CPUs" in finding["finding"]
    slurm.run("sbatch", "--test-only", *finding["options"].split(), "--wrap", "true")


def test_since_sets_the_window_and_a_job_of_any_age_is_found(jobs):
    recent = history("--since", "1h")
    assert recent[jobs.exited]["name"] == "a|b\n\x1b[31m"
    assert recent[jobs.cancelled]["reason"].startswith("cancelled by ")
    assert recent[jobs.exited]["account"] == "physics"
    # This script runs srun. A bare shell may use under the millisecond that sacct can show.
    assert recent[jobs.step_failed]["cpu_time_s"] > 0
    assert jobs.old not in recent
    assert jobs.old in history("--since", "401d")
    assert list(history("--job", jobs.old)) == [jobs.old]
    assert jobs.exited not in history()


def test_an_array_is_whole_whatever_the_controller_has_forgotten(jobs):
    half_done = history()[jobs.half_done]
    assert (half_done["work_done"], half_done["work_total"]) == (4, 8)
    assert half_done["detail"] == "1 RUNNING, 3 PENDING, 4 COMPLETED, 1 at a time"
    recent = history("--since", "1h")
    assert recent[jobs.half_done]["detail"] == half_done["detail"]
    assert (recent[jobs.sweep]["detail"], recent[jobs.unstarted]["detail"]) == ("6 FAILED, 10 COMPLETED", "5 CANCELLED")


def test_an_array_is_whole_when_only_one_task_is_in_the_window(slurm):
    array = slurm.submit("true", "--array=0-2")
    slurm.wait_until(lambda: slurm.recorded(array) == ["COMPLETED"] * 6)
    slurm.wait_until_recorded(array)
    slurm.wait_until_forgotten(array)
    for raw_id in set(slurm.recorded(array, "JobIDRaw", "-X")) - {array}:
        slurm.move_back(raw_id, 3 * DAY_S)
    assert history("--since", "1h")[array]["detail"] == "3 COMPLETED"


def test_the_parts_of_a_heterogeneous_job_have_their_own_figures(jobs):
    page = why(jobs.het)
    parts = [(each["job"]["id"], each["job"]["cpus"], len(each["processes"])) for each in (page, *page["others"])]
    assert parts == [(f"{jobs.het}+0", 1, 2), (f"{jobs.het}+1", 2, 1)]
    assert why(int(jobs.het) + 1)["job"]["id"] == f"{jobs.het}+1"


def test_a_sweeps_failures_are_grouped_with_their_tasks(jobs):
    groups = exported("slurm", "--view", "failures", "--job", jobs.sweep)
    assert [(group["cause"], group["error"], group["options"]) for group in groups] == [
        ("exit 1", "RuntimeError: CUDA out of memory. Tried to allocate 30 MiB", "--array=3,7,12-13"),
        ("exit 1", "FileNotFoundError: no data", "--array=5"),
        ("exit 2", "", "--array=9"),
    ]
    assert why(jobs.sweep)["failures"] == groups


@pytest.mark.parametrize("format_name", ["text", "markdown", "json"])
def test_a_page_has_the_error_and_neither_a_secret_nor_a_control_code(jobs, format_name):
    text = jobtop("why", jobs.exited, "--format", format_name).stdout
    assert ("ValueError: bad" in text, SECRET in text, "\x1b" in text) == (True, False, False)


def test_no_such_job(slurm):
    for name in ("424242", "no; such", "--", "0"):
        done = jobtop("why", "--", name)
        assert (done.returncode, done.stdout, done.stderr) == (1, "", f"jobtop: no job {name} is known to slurm\n")


@needs_root
def test_history_is_the_users_own_unless_everyones_is_asked_for(slurm):
    theirs = slurm.submit("true", user=NOBODY)
    slurm.wait_until_recorded(theirs)
    slurm.wait_until_forgotten(theirs)
    assert theirs not in history("--since", "1h")
    assert theirs in history("--since", "1h", source="slurm:all")
    assert why(theirs)["job"]["state"] == "completed"


async def test_it_all_works_through_a_relay_which_keeps_scripts_to_itself(jobs):
    with relay("slurm", "--logs") as first, relay(first.url, "--logs") as second:
        assert why(jobs.sweep, second.url)["failures"][0]["options"] == "--array=3,7,12-13"
        assert history("--since", "1h", source=second.url).keys() == history("--since", "1h").keys()
        assert jobtop("why", "424242", second.url).returncode == 1
        session = Session(Fleet(), [(None, open_source(first.url, SourceOptions()))])
        async with session.running():
            await session.until(session.has_result_from_all, None)
            with pytest.raises(RequestError, match="serves no scripts"):
                await session.ask("slurm", ReadScript(job=jobs.exited))


def test_it_works_over_ssh_with_the_script(slurm, jobs, tmp_path):
    with Sshd(tmp_path / "sshd") as sshd:
        sshd.add_to_profile(f"export SLURM_CONF={slurm.env['SLURM_CONF']}")
        assert "--array=3,7,12-13" in jobtop("why", jobs.sweep, "ssh://login/slurm", env=sshd.env).stdout
        with Terminal(
            JOBTOP, "ssh://login/slurm", "--job", f"{jobs.sweep}_5", size=(160, 70), env=sshd.env
        ) as terminal:
            terminal.wait_for("╰ 1 job")
            terminal.type("d")
            terminal.wait_for("#SBATCH --output")


@pytest.fixture
def sacct_calls(monkeypatch):
    calls, execute = [], client.execute

    async def spy(command):
        if command.argv[0] == "sacct":
            calls.append(" ".join(command.argv))
        return await execute(command)

    monkeypatch.setattr(client, "execute", spy)
    return calls


def live_session():
    return Session(Fleet(), [(None, open_source("slurm", SourceOptions(interval_s=0.3)))])


async def test_slurmdbd_is_asked_only_on_demand_and_once_for_a_finished_job(slurm, jobs, sacct_calls, monkeypatch):
    monkeypatch.setattr(loader, "WINDOW_REST_S", 0.1)
    session = live_session()
    async with session.running():
        await eventually(lambda: rows(session.fleet, "jobs"))
        assert sacct_calls == []
        async with JobLoader(session, None, default_window_s=DAY_S).running():
            await eventually(lambda: any(values(session.fleet, "jobs", "cpu_time_s", f"job:{jobs.measured}")))
            new = slurm.submit("sleep 4")
            await eventually(lambda: any(values(session.fleet, "jobs", "memory_peak_bytes", f"job:{new}")))
            session.watch("test", [jobs.measured, new])
            await eventually(lambda: values(session.fleet, "processes", "state") == ["completed"] * 2)
            session.watch("test", [])
    asked = [call.rpartition("--jobs=")[2].split(",") for call in sacct_calls if "TotalCPU" in call]
    assert sum(jobs.measured in ids for ids in asked) == 1


async def test_a_short_job_is_not_kept_as_the_placeholder_that_slurmdbd_first_has(slurm, jobs):
    slurm.copy_recorded(jobs.step_failed, 1, first_id=950_000)
    # It must have ended lately, but safely in the past: sacct leaves out a job that is submitted after this second.
    ended = why(jobs.step_failed)["job"]["ended"]
    slurm.move_back(950_000, round(ended - time.time()) + 3)
    session = live_session()
    async with session.running():
        await eventually(lambda: rows(session.fleet, "jobs"))
        with slurm.as_placeholder(950_000):
            assert (await session.ask("slurm", LoadJobs(jobs=("950000",)))).is_incomplete
        assert not (await session.ask("slurm", LoadJobs(jobs=("950000",)))).is_incomplete
        await eventually(lambda: values(session.fleet, "jobs", "name", "job:950000") == ["wrap"])


def test_a_placeholder_that_was_never_replaced_is_shown_as_it_is(slurm, jobs):
    with slurm.as_placeholder(jobs.old):
        job = why(jobs.old)["job"]
    assert (job["name"], job["state"]) == ("allocation", "completed")


async def test_a_script_comes_from_the_controller_or_the_database(jobs):
    session = live_session()
    async with session.running():
        await eventually(lambda: rows(session.fleet, "jobs"))
        assert (await session.ask("slurm", ReadScript(job=f"{jobs.sweep}_3"))).strip() == SWEEP.strip()
        assert "sleep 900" in await session.ask("slurm", ReadScript(job=jobs.half_done))
        with pytest.raises(RequestError, match="has not kept it"):
            await session.ask("slurm", ReadScript(job="424242"))


def test_the_dashboard_opens_on_the_last_day_and_leads_to_what_to_resubmit(slurm, jobs):
    with Terminal(JOBTOP, "--filter", "name:sweep,old -is:task", size=(80, 24), env=slurm.env) as terminal:
        terminal.wait_for("10/16")
        assert " old " not in terminal.text
        terminal.type("\r")
        terminal.wait_for("--array=3,7,12-13", "efficiency")
        terminal.type("4y")
        terminal.wait_for("clipboard: --array=3,7,12-13")
        terminal.type(ESCAPE)
        terminal.wait_for("1 Nodes")
        terminal.type("d")
        terminal.wait_for("work_dir")
        # The script comes a moment after the dialog.
        terminal.wait_until(lambda: "FileNotFoundError: no data" in terminal.text or terminal.type("G"))


def test_hours_within_a_window_agree_with_sacct(slurm, jobs):
    def sacct_hours(since):
        window = (f"--starttime={time.strftime('%FT%T', time.localtime(since))}", "--endtime=now", "--truncate")
        ids = f"--jobs={','.join(chosen)}"
        lines = slurm.run("sacct", "-nPXD", ids, *window, "-o", "ElapsedRaw,AllocTRES").splitlines()
        runs = [
            (int(elapsed_s), dict(each.split("=") for each in tres.split(",") if each))
            for elapsed_s, tres in (line.split("|") for line in lines)
        ]
        return [sum(seconds * int(tres.get(name, 0)) for seconds, tres in runs) / 3600 for name in ("cpu", "gres/gpu")]

    def hours(since):
        rows = exported(
            "slurm:all", "--view", "usage", "--by", "account", "--since", since, "--filter", ",".join(chosen)
        )
        return [sum(row[name] for row in rows) for name in ("cpu_hours", "gpu_hours")]

    with_gpus = slurm.submit("true", "-p", "gpu", "--gres=gpu:3", "-c2")
    waits_again = slurm.submit("exec sleep 900", "-w", "n03")
    slurm.wait_until(lambda: slurm.recorded(waits_again, "ElapsedRaw", "-X") not in ([], ["0"]))
    slurm.run("scontrol", "requeue", waits_again)
    slurm.wait_until(lambda: slurm.recorded(waits_again, "State", "-XD")[:1] == ["REQUEUED"])
    slurm.wait_for(waits_again, "PENDING")
    slurm.wait_until_recorded(with_gpus)
    slurm.wait_until_forgotten(with_gpus)
    slurm.move_back(with_gpus, 3 * 3600, columns=("time_submit", "time_eligible", "time_start"))
    chosen = [jobs.requeued, jobs.measured, jobs.het, jobs.sweep, jobs.old, with_gpus, waits_again]
    for since in (int(time.time()) - 3600, int(time.time()) - 5 * 3600):
        expected = sacct_hours(since)
        assert min(expected) > 1
        assert hours(since) == pytest.approx(expected, abs=1e-5)
    slurm.run("scancel", waits_again)


@pytest.mark.parametrize(("name", "status"), [("old", 0), ("het", 0), ("requeued", 0), ("sweep", 3), ("cancelled", 3)])
def test_wait_knows_how_a_forgotten_job_ended(jobs, name, status):
    assert jobtop("wait", "--job", getattr(jobs, name)).returncode == status


def test_a_dead_slurmdbd_costs_only_the_history_and_one_line_says_so(slurm, jobs):
    with slurm.without_slurmdbd():
        done = jobtop("export", "slurm", "--view", "jobs", "--since", "1h", "--format", "json")
        assert (done.returncode, done.stderr.count("\n"), "no history" in done.stderr) == (1, 1, True)
        assert "Connection refused" in done.stderr
        assert jobs.half_done in [row["id"] for row in orjson.loads(done.stdout)]
        [note] = why(jobs.half_done)["notes"]
        assert note.startswith("no history or efficiency: sacct: ")
        assert "Connection refused" in jobtop("why", jobs.exited).stderr


async def test_a_frozen_slurmdbd_holds_up_no_poll_and_the_history_comes_after_it(slurm, jobs, monkeypatch):
    monkeypatch.setattr(database, "QUERY_TIMEOUT_S", 3)
    monkeypatch.setattr(slurm_loader, "RETRY_AFTER_S", 0)
    session = live_session()
    async with session.running(), JobLoader(session, time.time() - 3600).running():
        with slurm.frozen("slurmdbd"):
            held = slurm.submit("true", "--hold")
            await eventually(lambda: rows(session.fleet, "jobs", f"job:{held}"))
            cluster = session.fleet.clusters["slurm"]
            await eventually(lambda: "slurmdbd may be hung" in cluster.notes.get("jobs", ""))
        await eventually(lambda: rows(session.fleet, "jobs", f"job:{jobs.exited}") and not cluster.notes)
    slurm.run("scancel", held)


@needs_root
def test_a_refused_window_says_so_and_a_named_job_still_works(slurm, jobs):
    with slurm.with_slurmdbd_settings("MaxQueryTimeRange=01:00:00"):
        # The limit does not hold for root.
        (wrapper := slurm.folder / "as-nobody").mkdir(exist_ok=True)
        (wrapper / "sacct").write_text(f'#!/bin/sh\nexec setpriv --reuid={NOBODY} {installed("sacct")} "$@"\n')
        (wrapper / "sacct").chmod(0o755)
        env = {"PATH": f"{wrapper}:{os.environ['PATH']}"}
        done = jobtop("export", "slurm", "--view", "jobs", "--since", "2d", env=env)
        assert (done.returncode, "Too wide of a date range" in done.stderr) == (1, True)
        assert "exit 3" in jobtop("why", jobs.exited, env=env).stdout
