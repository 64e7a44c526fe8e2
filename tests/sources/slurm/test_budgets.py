"""How often the controller is polled, and which of its output counts as a failure."""

import os
import random
from collections import Counter
from itertools import pairwise

import pytest

from jobtop.sources.slurm.client import SlurmOutput
from jobtop.views.health import cluster_problem
from tests.sources.slurm.replay import captured, job_row, step_row

HUNG = SlurmOutput(1, "", ["slurm_load_jobs error: Socket timed out on send/recv operation"])


def links(site):
    return {scope: link.state for scope, link in site.cluster.links.items()}


def fill(site, count):
    site.jobs = [job_row(id, UserName="user01" if id % 2 else "other") for id in range(1, count + 1)]
    site.steps = [step_row(f"{id}.0", Nodes="n[01-02]") for id in range(1, count + 1)]
    site.usage = [{"JobID": f"{id}.0", "TRESUsageInTot": "mem=1M", "Pids": "7"} for id in range(1, count + 1)]
    site.pids = [{"JobID": f"{id}.0", "Nodelist": "n01", "Pids": "7"} for id in range(1, count + 1)]


def longest_wait_for_own_jobs(site):
    times = [at for at, words in site.calls if words[0] in ("squeue", "scontrol")]
    return max(later - earlier for earlier, later in pairwise(times) if earlier > 60)


@pytest.mark.parametrize(
    ("address", "is_queue_long", "longest_s"),
    [("slurm", False, 9.1), ("slurm:all", False, 9.1), ("slurm", True, 15.2), ("slurm:all", True, 20.2)],
)
def test_own_jobs_are_listed_as_often_as_ten_requests_a_minute_allow(site, address, is_queue_long, longest_s):
    site.is_queue_long = is_queue_long
    fill(site, 2)
    site.start(address).wait(900)
    assert (site.most_requests_in(60), longest_wait_for_own_jobs(site) < longest_s) == (10, True)
    programs = Counter(words[0] for _, words in site.calls)
    assert programs["sinfo"] >= 14
    assert programs["scontrol" if is_queue_long else "squeue"] == 1
    assert site.by_id("jobs").keys() == ({"1", "2"} if address == "slurm:all" else {"1"})
    assert {row["status"] for row in site.rows("exchanges") if not row["job"]} == {"ok"}


def test_own_commands_are_logged_only_if_slow_or_failed_or_now_and_then_and_give_no_finding(site):
    def logged():
        return [(row["status"], row["slow"]) for row in site.rows("exchanges", "sinfo")]

    assert len(site.start().wait(500).rows("exchanges")) == 3
    site.delays_s["sinfo"] = 3
    site.until_called("sinfo").wait(4).delays_s.clear()
    assert logged() == [("ok", False), ("ok", True)]
    site.overrides["sinfo"] = HUNG
    site.until_called("sinfo").wait(1).overrides.clear()
    site.wait(300)
    assert (logged()[2:], site.rows("findings")) == ([("error", False), ("ok", False)], [])


def test_in_a_long_queue_own_jobs_come_between_the_listings_of_everyone_s(site):
    site.is_queue_long = True
    fill(site, 2)
    site.start("slurm:all").wait(20).jobs = [job_row(3), job_row(4, UserName="other")]
    states = {id: row["state"] for id, row in site.wait(20).by_id("jobs").items()}
    assert states == {"1": "unknown", "2": "running", "3": "running"}
    assert site.wait(30).by_id("jobs", "state:running").keys() == {"3", "4"}


def test_a_slow_listing_of_the_nodes_does_not_put_off_the_jobs(site):
    site.delays_s["sinfo"] = 3
    assert longest_wait_for_own_jobs(site.start().wait(900)) < 9.1


@pytest.mark.parametrize("address", ["slurm", "slurm:all"])
def test_ten_requests_a_minute_however_often_it_is_refreshed(site, address):
    site.start(address).wait(100)
    for _ in range(600):
        site.session.refresh()
        site.wait(0.5)
    assert site.most_requests_in(60) == 10
    assert sum(words[0] == "sinfo" for _, words in site.calls[-10:]) >= 2


@pytest.mark.parametrize("address", ["slurm", "slurm:all"])
def test_thirty_requests_a_minute_however_many_jobs_are_watched_and_however_they_change(site, address):
    fill(site, 40)
    site.start(address, watch=map(str, range(1, 17)))
    chance = random.Random(1)
    for _ in range(400):
        site.session.watch("test", map(str, chance.sample(range(1, 60), chance.choice([0, 1, 16]))))
        site.session.refresh()
        site.wait(chance.choice([0.1, 1, 5]))
    assert 20 < site.most_requests_in(60) <= 30


def test_sixteen_jobs_have_their_steps_at_once_and_their_usage_in_turn(site):
    fill(site, 16)
    steps = site.start(watch=map(str, range(1, 17))).rows("processes", "step")
    assert (len(steps), steps[-1]["reason"]) == (16, "usage not read yet")
    steps = site.wait(600).rows("processes", "step")
    assert [step["rss_bytes"] for step in steps] == [2**20] * 16
    assert {bool(step["stale"]) for step in steps} == {True, False}


def test_a_refresh_polls_now_and_an_opened_job_is_read_now(site):
    site.start().wait(5)
    fill(site, 1)
    site.session.refresh()
    assert list(site.wait(0.5).by_id("jobs")) == ["1"]
    site.session.watch("test", ["1"])
    assert site.wait(1.5).by_id("processes")["1.0"]["rss_bytes"] == 2**20


def test_a_hung_controller_leaves_stale_data_is_asked_less_and_is_found_again(site):
    fill(site, 1)
    site.nodes = captured("22.05/nodes.txt")
    site.start(watch=["1"]).calls.clear()
    site.overrides, site.delay_s = {"squeue": HUNG, "sinfo": HUNG, "scontrol": HUNG}, 10
    problem = cluster_problem(site.wait(3600).cluster, "jobs")
    assert (problem.kind, problem.reason) == ("stale", f"squeue: {HUNG.stderr_lines[0]}")
    assert problem.age_s > 3600
    assert set(links(site).values()) == {"down"}
    assert (site.by_id("jobs")["1"]["state"], len(site.rows("nodes"))) == ("running", 5)
    assert len(site.calls) < 70
    site.overrides, site.delay_s = {}, 0.05
    site.session.refresh()
    assert set(links(site.wait(20)).values()) == {"up"}


@pytest.mark.parametrize(
    "answer",
    [
        SlurmOutput(0, "", ["error: Invalid user: ann"]),
        SlurmOutput(0, "Slurm is down for maintenance\n", []),
        SlurmOutput(-9, "", []),
        SlurmOutput(1, "", ["slurm_load_jobs error: Access/permission denied"]),
    ],
)
def test_a_failure_never_reads_as_no_jobs(site, answer):
    fill(site, 1)
    site.start().overrides = {"squeue": answer, "scontrol": answer}
    assert site.next_poll().by_id("jobs")["1"]["state"] == "running"
    assert links(site)["nodes"] == "up" != links(site)["jobs"]


@pytest.mark.parametrize(
    "forged",
    [
        {"Comment": "\n\nJobId=9 JobName=x\n   UserId=user01(0) GroupId=g(0)"},
        {"Name": f"x\n   UserId=user01({os.getuid()}) GroupId=g(0)"},
    ],
)
def test_squeue_takes_over_while_a_job_s_text_could_pass_for_another_job(site, forged):
    site.start().jobs = [job_row(1), job_row(2, UserName="other", **forged)]
    assert (list(site.wait(10).by_id("jobs")), site.calls[-1][1][0]) == (["1"], "squeue")
    assert set(links(site).values()) == {"up"}
    del site.jobs[1]
    site.wait(200).calls.clear()
    assert longest_wait_for_own_jobs(site.wait(100)) < 9.1


def test_private_partitions_forbid_only_the_nodes(site):
    denied = ["slurm_load_partitions: Access/permission denied"]
    site.overrides = {"sinfo": SlurmOutput(1, "", denied), "squeue": SlurmOutput(0, "", denied), "sdiag": HUNG}
    assert links(site.start("slurm:all")) == {"nodes": "forbidden", "jobs": "up", "processes": "up"}


def test_a_remark_on_the_config_that_every_command_repeats_is_no_failure(site):
    remark = ["error: Ignoring obsolete FastSchedule option"]
    site.nodes, sinfo = captured("22.05/nodes.txt"), site._sinfo
    site._sinfo = lambda words: sinfo(words)._replace(stderr_lines=remark)
    site.overrides["squeue"] = SlurmOutput(0, "", remark)
    assert set(links(site.start()).values()) == {"up"}
    assert [row["warning"] for row in site.rows("exchanges")] == remark * 2
