"""Jobs, steps and nodes as they change between polls."""

import pytest

from jobtop.sources.slurm.client import SlurmOutput
from jobtop.sources.slurm.steps import NO_USAGE, NOT_GATHERED
from jobtop.views.base.columns import Entry
from jobtop.views.log_files import log_files_of
from tests.sources.slurm.replay import CAPTURED_AT, captured, job_row, step_row

NOW, MIB = CAPTURED_AT, 2**20


def spans(site, query=""):
    rows = site.rows("exchanges", query)
    return [(row["name"], row["status"], row["elapsed_s"], row["slow"]) for row in rows if row["job"]]


def usage(step, cpu="00:00:00", mem="1M", **fields):
    return {"JobID": step, "TRESUsageInTot": f"cpu={cpu},fs/disk=6000,mem={mem},pages=2", **fields}


def test_a_wait_and_a_run_are_timed_by_slurm_and_reported_once(site):
    times = {"EligibleTime": NOW - 4000, "TimeLimit": "1:00"}
    site.jobs = [job_row(1, "PENDING", **times), job_row(2, "COMPLETED", EndTime=NOW - 9)]
    assert spans(site.start()) == [("queue wait", "open", pytest.approx(4002, abs=2), True)]
    site.jobs[0] = job_row(1, StartTime=NOW + 10, **times)
    assert [span[:2] for span in spans(site.next_poll())] == [("queue wait", "ok"), ("run", "open")]
    site.jobs[0] = job_row(1, "TIMEOUT", StartTime=NOW + 10, EndTime=NOW + 70, **times)
    assert spans(site.wait(200)) == [("queue wait", "ok", 4010, True), ("run", "error", 60, True)]


def test_a_job_that_came_and_went_between_polls_is_reported_and_a_held_one_is_not_waiting(site):
    site.start().jobs += [job_row(1, "COMPLETED", EndTime=NOW), job_row(2, "PENDING", EligibleTime="N/A")]
    assert spans(site.next_poll()) == [("queue wait", "ok", 40, False), ("run", "ok", 60, False)]


def test_a_run_s_details_name_its_exit_or_signal_if_that_is_known(site):
    statuses = ["3:0", "0:11", "N/A"]
    site.start().jobs += [job_row(id, "FAILED", EndTime=NOW, exit_code=text) for id, text in enumerate(statuses, 1)]
    details = [row["details"] for row in site.next_poll().rows("exchanges", "name:run")]
    assert details == ["job on n01: FAILED, exit 3", "job on n01: FAILED, signal 11", "job on n01: FAILED"]


def test_a_job_cancelled_in_the_queue_never_ran(site):
    site.start().jobs.append(job_row(1, "CANCELLED", NodeList="", StartTime=NOW, EndTime=NOW))
    [job] = site.next_poll().rows("jobs")
    assert (job["state"], job["started"], job["exit"], job["ended"]) == ("cancelled", None, None, NOW)
    assert [name for name, *_ in spans(site)] == ["queue wait"]


def test_a_requeued_job_waits_again(site):
    site.jobs = [job_row(1)]
    site.start().jobs = [job_row(1, "PENDING", RestartCnt=1, EligibleTime=NOW + 5)]
    assert [span[:2] for span in spans(site.next_poll())] == [
        ("run", "lost"),
        ("queue wait", "open"),
        ("requeue", "ok"),
    ]
    assert [(job["state"], job["started"], job["nodes"]) for job in site.rows("jobs")] == [("pending", None, None)]


def test_finished_jobs_stay_and_one_that_vanishes_has_no_invented_outcome(site):
    site.jobs = [job_row(1), job_row(2, "FAILED", EndTime=NOW, exit_code="768")]
    site.start().jobs = []
    jobs = site.next_poll().rows("jobs")
    assert {job["id"]: (job["state"], job["exit"]) for job in jobs} == {"1": ("unknown", None), "2": ("failed", "3")}
    assert spans(site) == [("run", "lost", None, False)]


def test_a_throttled_array_that_has_not_started_is_one_row_and_has_its_watched_tasks_as_aliases(site):
    site.jobs = [job_row("700_[4-20:4,31%2]", "PENDING", Reason="Priority")]
    [row] = site.start(watch=["700_8", "700_9"]).rows("jobs")
    assert (row["id"], row["work_total"], row["detail"]) == ("700", 6, "6 PENDING, 2 at a time")
    assert (row["reason"], row["aliases"]) == ("Priority", ("700_8",))


def test_an_array_s_progress_outlasts_slurm_s_memory(site):
    def progress():
        row = site.by_id("jobs")["5"]
        return row["state"], row["work_done"], row["work_error"], row["work_total"]

    site.jobs = [job_row("5_0", "COMPLETED", 6, EndTime=NOW), job_row("5_1", raw=7), job_row("5_[2]", "PENDING")]
    site.start()
    assert progress() == ("running", 1, 0, 3)
    site.jobs = [job_row("5_1", "FAILED", 7, EndTime=NOW), job_row("5_2", raw=5)]
    site.next_poll()
    assert progress() == ("running", 1, 1, 3)
    site.jobs = [job_row("5_2", "COMPLETED", 5, EndTime=NOW + 50)]
    site.next_poll().jobs = []
    assert site.next_poll().by_id("jobs")["5"]["ended"] == NOW + 50
    assert progress() == ("failed", 2, 1, 3)


def test_an_array_says_which_tasks_it_cannot_account_for(site):
    site.jobs = [job_row("5_[7-9]", "PENDING", SubmitTime=NOW - 9000)]
    site.start().jobs = [job_row("5_9", "COMPLETED", 5, EndTime=NOW)]
    row = site.next_poll().by_id("jobs")["5"]
    assert (row["state"], row["detail"]) == (
        "unknown",
        "2 left the queue unseen, 1 COMPLETED, not counting any that Slurm had forgotten",
    )


def test_another_s_job_is_shown_only_while_it_is_watched(site):
    site.jobs = [job_row(1), job_row(2, UserName="other"), job_row("3_1", raw=4, UserName="other")]
    assert list(site.start(watch=["2"]).by_id("jobs")) == ["1", "2"]
    assert site.job_ids_given_to("squeue") == ["2", "2"]
    site.session.watch("test", ["3_1"])
    assert list(site.wait(2).by_id("jobs")) == ["1", "3", "3_1"]
    site.session.watch("test", [])
    assert list(site.next_poll().by_id("jobs")) == ["1"]


def test_jobs_that_are_not_in_the_queue_are_no_outage_and_are_asked_for_once(site):
    site.start(watch=["55"]).session.watch("test", ["55", "56", "57"])
    assert site.wait(200).job_ids_given_to("squeue") == ["55", "56,57"]
    assert ({link.state for link in site.cluster.links.values()}, site.rows("jobs")) == ({"up"}, [])


def test_usage_is_asked_only_for_a_watched_job_and_by_its_raw_id(site):
    site.jobs = [job_row(1), job_row("2_0", raw=3), job_row("2_1", raw=2)]
    site.steps = [step_row("1.batch"), step_row("2_0.batch"), step_row("2_1.batch")]
    site.usage = [usage("3.batch", mem="3M"), usage("2.batch", mem="2M")]
    assert site.start().wait(100).job_ids_given_to("sstat") == []
    site.session.watch("test", ["2"])
    sizes = {row["job"]: row["rss_bytes"] for row in site.wait(2).rows("processes")}
    assert (sizes, site.job_ids_given_to("sstat")) == ({"2_0": 3 * MIB, "2_1": 2 * MIB}, ["3", "2.batch"])


def test_a_step_s_memory_is_the_sum_of_its_tasks_and_its_cpu_is_the_recent_rate(site):
    site.jobs, site.steps = [job_row(1)], [step_row("1.0", TimeUsed="1:00", NumTasks=3)]
    site.usage = [usage("1.0", "00:03:00", "1500M", MaxRSS="900M")]
    [step] = site.start(watch=["1"], interval_s=10).rows("processes")
    assert (step["rss_bytes"], step["rss_max_bytes"], round(step["cpu_percent"])) == (1500 * MIB, 1500 * MIB, 300)
    site.steps[0]["TimeUsed"], site.usage = "1:10", [usage("1.0", "00:03:05", "100M", MaxRSS="900M")]
    [step] = site.wait(10).rows("processes")
    assert (step["rss_bytes"], step["rss_max_bytes"], round(step["cpu_percent"])) == (100 * MIB, 1500 * MIB, 50)
    site.steps = []
    [step], [phase] = site.wait(30).rows("processes"), site.rows("phases")
    assert (step["state"], step["run_s"], step["rss_bytes"]) == ("ended", 70, None)
    assert (round(phase["cpu_percent"]), phase["metrics"]["largest_task_rss_bytes"]) == (264, 900 * MIB)


def test_usage_that_cannot_be_read_says_why(site):
    site.jobs, site.steps = [job_row(1)], [step_row("1.0"), step_row("1.1")]
    site.usage = [usage("1.0"), {"JobID": "1.1"}]
    assert [row["reason"] for row in site.start(watch=["1"]).rows("processes")] == [None, NOT_GATHERED]
    site.overrides["sstat"] = SlurmOutput(0, "", ["error: Socket timed out"])
    step = site.next_poll().by_id("processes")["1.0"]
    assert (step["stale"], step["rss_bytes"], step["reason"]) == (True, MIB, "sstat: error: Socket timed out")


def test_a_node_s_change_is_reported_unless_it_is_only_work_coming_and_going(site):
    site.nodes = captured("22.05/nodes.txt")
    site.start()
    for node in site.nodes:
        node.update({"n03": {"StateComplete": "idle+drain", "Reason": "a|b"}}.get(node["NodeList"], {}))
        node.update({"n04": {"StateComplete": "idle", "Reason": "left over"}}.get(node["NodeList"], {}))
    [change] = [row for row in site.wait(70).rows("exchanges") if row["node"]]
    assert (change["node"], change["warning"], change["details"]) == ("n03", "a|b", "drained (idle+drain), was idle")
    assert site.by_id("nodes")["n04"]["reason"] is None


def test_a_step_that_sstat_passes_over_is_stale_but_no_finding(site):
    site.jobs, site.steps, site.usage = [job_row(1)], [step_row("1.0")], [usage("1.0")]
    site.start(watch=["1"]).usage = []
    [step] = site.next_poll().rows("processes")
    assert (step["stale"], step["reason"], site.rows("findings")) == (True, NO_USAGE, [])


def test_a_job_near_its_time_limit_is_warned_of_once_and_a_suspension_puts_that_off(site):
    site.jobs = [job_row(1, StartTime=NOW - 3300, EndTime=NOW + 300, TimeLimit="1:00:00")]
    assert [row["finding"] for row in site.start().rows("findings")] == ["near its time limit: 4m left of 1h00m"]
    site.jobs[0]["EndTime"] = NOW + 3000
    assert (site.next_poll().rows("findings"), site.by_id("jobs")["1"]["time_limit_s"]) == ([], 6300)


def test_every_component_of_a_heterogeneous_job_has_the_first_one_s_log(site):
    shared = {"HetJobID": 7, "WorkDir": "/w", "STDOUT": "%j.out", "STDERR": ""}
    site.jobs = [job_row(f"7+{offset}", raw=7 + offset, ArrayJobID=7 + offset, **shared) for offset in (0, 1)]
    logs = [log_files_of(Entry(site.cluster, job)) for job in site.start().cluster.jobs.by_id.values()]
    assert [(each.owner, each.paths) for each in logs] == [("job 7+0", ["/w/7.out"])] * 2


def test_a_completing_job_s_time_stops_and_so_does_its_array_s(site):
    times = {"StartTime": NOW - 3500, "EndTime": NOW - 10, "TimeLimit": "1:00:00"}
    site.jobs = [job_row(1, "COMPLETING", **times), job_row("2_0", "COMPLETING", 3, **times)]
    jobs = site.start().wait(100).by_id("jobs")
    assert [(jobs[id]["time_s"], jobs[id]["time_left_s"]) for id in ("1", "2")] == [(3490, None)] * 2
    assert site.rows("findings") == []
    site.jobs[0] = job_row(1, RestartCnt=1, StartTime=NOW + 100, EndTime=NOW + 3700, TimeLimit="1:00:00")
    assert site.next_poll().by_id("jobs")["1"]["time_left_s"] > 3500


def test_a_job_s_own_run_is_slow_near_its_limit_and_never_stuck(site):
    times = {"StartTime": NOW - 3300, "EndTime": NOW + 300, "TimeLimit": "1:00:00"}
    site.jobs = [job_row(1, RestartCnt=2, **times), job_row("2_0", raw=3, **times)]
    assert [(name, slow) for name, _, _, slow in spans(site.start())] == [("run", True)] * 2
    assert [row["finding"][:19] for row in site.rows("findings")] == ["near its time limit"] * 2


@pytest.mark.parametrize("count", [0, 1])
def test_a_wrapper_s_notice_is_ignored_with_rows_or_with_none(site, count):
    def wrapped(words):
        answer = squeue(words)
        return SlurmOutput(answer.status, f"Hello\n{answer.stdout}Bye\n", [*answer.stderr_lines, "Report errors to us"])

    site.jobs, squeue = [job_row(1)] * count, site._squeue
    site._squeue = wrapped
    assert len(site.start(watch=["55"]).rows("jobs")) == count
    assert {link.state for link in site.cluster.links.values()} == {"up"}


@pytest.mark.parametrize(("private_data", "only_user"), [("jobs,usage", "user01"), ("none", None)])
def test_everyones_jobs_say_so_where_the_site_shows_only_the_users_own(site, monkeypatch, private_data, only_user):
    monkeypatch.setattr("jobtop.sources.slurm.poller.own_user_name", lambda: "user01")
    site.config["PrivateData"] = private_data
    site.jobs = [job_row(1)]
    assert site.start("slurm:all").cluster.only_user == only_user
    site.jobs.append(job_row(2, UserName="user02"))
    assert site.wait(130).cluster.only_user is None
