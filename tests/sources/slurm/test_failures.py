"""Why jobs failed, were requeued or cannot start, and how soon a lost node is named."""

import time

import pytest

from tests.sources.slurm.replay import CAPTURED_AT, job_row, node_row, step_row

NOW = CAPTURED_AT


@pytest.fixture(params=["by scontrol", "by squeue"])
def site(site, request):
    site.is_queue_long = request.param == "by squeue"
    site.nodes = [node_row("n01", "mixed"), node_row("n02", "mixed")]
    return site


def set_down(site):
    """Set n01 down, and return the time."""
    moment = int(time.time())
    site.nodes[0] = node_row("n01", "down", Reason="ECC errors", TimeStamp=moment)
    return moment


def job_changes(site, job_id):
    rows = site.rows("changes")
    return [(row["time"], row["new_state"], row["nodes"], row["reason"]) for row in rows if row["id"] == job_id]


def findings(site):
    return {(row["job"], row["kind"]): row["finding"] for row in site.rows("findings")}


def test_the_source_describes_itself_and_says_when_it_polled(site):
    cluster = site.start().wait(100).cluster
    assert (cluster.opens_on, cluster.words) == ("changes", {"queue": "partition", "process": "step"})
    assert cluster.only_user
    polled_at = cluster.polled_at["jobs"]
    assert time.time() - 16 < polled_at < time.time()
    site.unknown_fields = {"HetJobID"}
    site.is_queue_long = True
    assert site.wait(100).cluster.polled_at["jobs"] == polled_at


def test_each_outcome_has_its_cause_and_says_whether_a_node_is_to_blame(site):
    outcomes = {
        ("FAILED", "1:0", 1): ("exit 1", False),
        ("FAILED", "0:9", 1): ("signal 9", False),
        ("FAILED", "0:15", 1): ("signal 15", None),
        ("FAILED", "1:0", 2): ("exit 1", None),
        ("TIMEOUT", "0:15", 2): ("TIMEOUT", False),
        ("OUT_OF_MEMORY", "0:125", 1): ("OUT_OF_MEMORY", False),
        ("NODE_FAIL", "1:0", 1): ("NODE_FAIL", True),
        ("CANCELLED", "0:15", 1): (None, None),
    }
    site.start().jobs = [
        job_row(id, state, exit_code=status, NumNodes=count, EndTime=NOW)
        for id, (state, status, count) in enumerate(outcomes, 1)
    ]
    jobs = site.wait(30).cluster.jobs.by_id
    assert [(job.cause, job.node_failed) for job in jobs.values()] == list(outcomes.values())
    site.jobs[6] = job_row(7, "PENDING", RestartCnt=1, Reason="BeginTime")
    job = site.wait(30).cluster.jobs.by_id["7"]
    assert (job.cause, job.node_failed, job.exit, job.ended) == (None,) * 4
    assert (job.restarts, job.reason) == (1, "requeued, BeginTime")


@pytest.mark.parametrize("address", ["slurm", "slurm:all"])
def test_a_job_that_runs_elsewhere_by_the_next_poll_was_requeued_from_its_node_which_is_read_next(site, address):
    site.jobs = [job_row(1)]
    moment = set_down(site.start(address).wait(130))
    site.jobs = [job_row(1, NodeList="n02", RestartCnt=1, SubmitTime=moment, StartTime=moment)]
    node = site.wait(35).by_id("nodes")["n01"]
    assert (node["state"], node["reason"], site.cluster.nodes.by_id["n01"].since) == ("down", "ECC errors", moment)
    assert job_changes(site, "1") == [
        (moment, "pending", ("n01",), "requeued from n01"),
        (moment, "running", ("n02",), None),
    ]
    assert site.wait(100).most_requests_in(60) <= 10


def test_a_requeued_job_that_is_still_being_cleaned_up_is_pending(site):
    site.jobs = [job_row(1, NodeList="n[01-02]")]
    moment = set_down(site.start().wait(100))
    site.jobs = [job_row(1, "COMPLETING", NodeList="n02", RestartCnt=1, EndTime=moment)]
    assert job_changes(site.wait(60), "1") == [(moment, "pending", ("n01", "n02"), "requeued from n[01-02]")]
    assert [row["name"] for row in site.rows("exchanges", "1") if row["job"]] == ["run", "requeue"]


def test_a_requeued_task_that_squeue_merges_into_the_pending_range_is_still_known(site):
    site.jobs = [job_row("5_0", raw=6), job_row("5_[1-3]", "PENDING")]
    site.start().jobs = [job_row("5_[0-3]", "PENDING")]
    jobs = site.wait(60).by_id("jobs")
    assert (jobs["5_0"]["state"], jobs["5"]["detail"], jobs["5"]["work_total"]) == ("pending", "4 PENDING", 4)
    assert [change[1:] for change in job_changes(site, "5_0")] == [("pending", ("n01",), "requeued from n01")]


def test_a_batch_step_takes_its_job_s_outcome_at_once_and_drops_it_when_run_again(site):
    def outcomes():
        steps = site.cluster.jobs.processes.of("1")
        return {step.id: (step.state, step.failed, step.cause, step.exit, step.node_failed) for step in steps}

    site.jobs, site.steps = [job_row(1)], [step_row(f"1.{name}", TimeUsed="1:00") for name in ("0", "batch")]
    site.start(watch=["1"]).wait(100)
    site.jobs, site.steps = [job_row(1, "COMPLETING")], []
    site.wait(16)
    assert {state for state, *_ in outcomes().values()} == {"ended"}
    site.jobs = [job_row(1, "FAILED", exit_code="3:0", EndTime=NOW + 100)]
    site.wait(16)
    assert outcomes() == {"1.0": ("ended", None, None, None, None), "1.batch": ("failed", True, "exit 3", "3", False)}
    assert findings(site) == {("1", "failed"): "failed with exit 3"}
    site.jobs = [job_row(1, RestartCnt=1, StartTime=NOW + 130)]
    site.steps = [step_row("1.batch", TimeUsed="0:01", StartTime=NOW + 130)]
    site.wait(16)
    assert outcomes()["1.batch"] == ("running", None, None, None, None)
    assert findings(site) == {("1", "failed"): "failed with exit 3"}


def test_a_failure_s_change_gives_its_cause_and_an_array_s_the_commonest(site):
    failure = {"Reason": "NonZeroExitCode", "EndTime": NOW + 5}
    site.start().jobs = [
        job_row(f"5_{task}", "FAILED", raw=6 + task, exit_code=status, **failure)
        for task, status in enumerate(["2:0", "1:0", "2:0"])
    ]
    site.wait(20)
    assert job_changes(site, "5_1") == [(NOW + 5, "failed", ("n01",), "exit 1 (NonZeroExitCode)")]
    assert job_changes(site, "5") == [(NOW + 5, "failed", None, "exit 2 and others")]


def test_requeues_without_end_leave_most_of_the_budget_to_the_jobs(site):
    site.start()
    for restarts in range(60):
        site.jobs = [job_row(1, RestartCnt=restarts)]
        site.wait(10)
    assert 10 < sum(words[0] == "sinfo" for _, words in site.calls) <= 21
    assert site.most_requests_in(60) <= 10


def test_ordinary_queueing_gives_its_reason_and_is_no_trouble(site):
    reasons = ["Priority", "Resources", "JobArrayTaskLimit", "QOSMaxJobsPerUserLimit", "InvalidAccount"]
    site.jobs = [job_row(id, "PENDING") for id in range(1, 6)]
    site.start()
    for job, reason in zip(site.jobs, reasons, strict=True):
        job["Reason"] = reason
    waits = [row for row in site.wait(30).rows("exchanges") if row["job"]]
    assert [(row["details"], row["warning"]) for row in waits] == [(f"job in cpu: {each}", None) for each in reasons]
    assert [kind for _, kind in findings(site)] == ["waiting"] * 5


@pytest.mark.parametrize(
    ("job_id", "reason", "kind", "words"),
    [
        ("1", "DependencyNeverSatisfied", "never_starts", "its dependency has failed"),
        ("1", "launch failed requeued held", "stuck", "held after it failed to start"),
        ("1_[0-9]", "PartitionTimeLimit", "never_starts", "more time than its partition allows"),
    ],
)
def test_an_obstacle_is_a_finding_at_once_and_until_it_is_gone(site, job_id, reason, kind, words):
    site.start().jobs = [job_row(job_id, "PENDING", Reason=reason, SubmitTime=NOW, EligibleTime="N/A")]
    assert words in findings(site.wait(20))["1", kind]
    site.jobs[0]["Reason"] = "JobHeldUser"
    assert site.wait(30).rows("exchanges", "status:open") == []
