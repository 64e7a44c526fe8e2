"""Reasons as Slurm's job_reason_codes page and its source spell them, and the findings of replayed pending jobs."""

import pytest

from jobtop.sources.slurm.pending_reasons import meaning_of
from tests.sources.slurm.replay import CAPTURED_AT, job_row
from tests.views.test_failure_findings import headlines


@pytest.mark.parametrize(
    ("reason", "words", "never_starts"),
    [
        ("JobHoldMaxRequeue", "held after it failed to start", False),
        ("launch failed requeued held", "held after it failed to start", False),
        ("AssocMaxWallDurationPerJobLimit", "more than its account allows", True),
        ("QOSMaxCpuMinutesPerJobLimit", "more than its QOS allows", True),
        ("QOSMinGRES", "less than its QOS requires", True),
        ("AssocGrpCPUMinutesLimit", "budget of time is spent", False),
        ("AssocGrpCPURunMinutesLimit", "booked all the time", False),
        ("MaxCpuPerAccount", "group's limit is full", False),
        ("QOSGrpGRES", "group's limit is full", False),
        ("job requeued in special exit state", "requeued and held", False),
        ("Job's QOS not known, so it can't use this partition (p allows a)", "its QOS may not use", True),
        ("Job's account not known, so it can't use this partition (p allows a)", "its account may not use", True),
        ("Job's account not permitted to use this partition (p denies a including a)", "its account may not", True),
        ("uid 7 not in group permitted to use this partition (p). groups allowed: g", "in no group", True),
        ("QOSNotAllowed", "may not use its QOS", True),
        ("AccountNotAllowed", "may not use its partition", True),
        ("InvalidAccount", "not accepted its account", False),
        ("Prolog", "being prepared", False),
        ("Some{New}Reason", "Slurm's reason is Some{New}Reason", False),
    ],
)
def test_each_meaning(reason, words, never_starts):
    wait = meaning_of(reason, "7", "cpu")
    assert (words in wait["explanation"], wait.get("never_starts", False)) == (True, never_starts)
    assert "never_starts" not in meaning_of(reason, "7", "cpu,gpu")


@pytest.mark.parametrize(
    "reason", ["ReservationDeleted", "Reservation r was deleted", "Reservation r is invalid", "InvalidQOS"]
)
def test_some_obstacles_hold_in_every_partition(reason):
    assert meaning_of(reason, "7", "cpu,gpu")["never_starts"]


BARRED = "Job's QOS not permitted to use this partition (cpu allows small not normal)"


@pytest.mark.parametrize(
    ("job_id", "reason", "partition", "kind", "words"),
    [
        ("1", "Priority", "cpu", "waiting", "other jobs are ahead of it"),
        ("1", "PartitionDown", "cpu", "stuck", "its partition is closed. Use another"),
        ("1_[0-9]", "PartitionInactive", "cpu", "stuck", "its partition is closed. Use another"),
        ("1", "launch failed requeued held", "cpu", "stuck", "held after it failed to start. Release it"),
        ("1", BARRED, "cpu", "never_starts", "will never start: its QOS may not use"),
        ("1", BARRED, "cpu,gpu", "waiting", "its QOS may not use"),
    ],
)
def test_a_long_wait_is_one_finding_and_only_an_obstacle_a_headline(site, job_id, reason, partition, kind, words):
    times = {"SubmitTime": CAPTURED_AT - 7200, "EligibleTime": CAPTURED_AT - 7200, "StartTime": CAPTURED_AT + 60}
    site.jobs = [job_row(job_id, "PENDING", Reason=reason, Partition=partition, **times)]
    [finding] = site.start().wait(30).rows("findings")
    assert (finding["kind"], finding["finding"][: len(words)]) == (kind, words)
    assert headlines(site.session.fleet) == ([] if kind == "waiting" else [("1", kind)])


@pytest.mark.parametrize(
    ("reason", "dependency", "kind", "words"),
    [
        ("JobHeldUser", "afterok:45(failed)", "never_starts", "waits for 45, which did not succeed"),
        ("JobHeldAdmin", "afterok:45(failed),afterok:4(unfulfilled)", "never_starts", "waits for 45"),
        ("BeginTime", "afterok:1(unfulfilled)", "never_starts", "waits for 1, which will never start"),
        ("JobHeldUser", "afterok:45(failed)?afterok:4(unfulfilled)", "waiting", "held by its owner"),
        ("Dependency", "afterok:45(failed)?singleton(unfulfilled)", "waiting", "an earlier job of the same name"),
        ("Dependency", "afterok:1(unfulfilled)", "never_starts", "which will never start. See why: jobtop why 1"),
        ("Dependency", "afterok:2(unfulfilled)", "never_starts", "waits for 2, which waits for 45"),
        ("Dependency", "afterany:1(unfulfilled)", "waiting", "which will never start. Cancel 1"),
        ("Dependency", "afternotok:2(unfulfilled)", "waiting", "which did not succeed. Cancel 2"),
        ("Dependency", "afterok:3(unfulfilled)", "waiting", "waits for 3, which waits for 1, which will never start"),
    ],
)
def test_a_dependency_is_never_met_if_it_has_failed_or_needs_a_run_that_never_comes(
    site, reason, dependency, kind, words
):
    site.jobs = [
        job_row(1, "PENDING", Reason="PartitionTimeLimit"),
        job_row(2, "PENDING", Reason="JobHeldUser", Dependency="afterok:45(failed)"),
        job_row(3, "PENDING", Reason="Dependency", Dependency="afterany:1(unfulfilled)"),
        job_row(4, "RUNNING"),
        job_row(9, "PENDING", Reason=reason, Dependency=dependency),
    ]
    [finding] = site.start(watch=["9"]).rows("findings", "job:9")
    assert (finding["kind"], words in finding["finding"]) == (kind, True), finding
    assert [each["kind"] for each in site.rows("findings", "job:2")] == ["never_starts"]


def test_a_circle_of_dependencies_ends_and_a_long_chain_is_shortened(site):
    def after(job_id, other):
        return job_row(job_id, "PENDING", Reason="Dependency", Dependency=f"afterok:{other}(unfulfilled)")

    held = job_row(10, "PENDING", Reason="JobHeldUser")
    site.jobs = [after(1, 2), after(2, 1), held, *(after(number, number - 1) for number in range(11, 60))]
    notes = {job_id: row["note"] for job_id, row in site.start(watch=["1", "59"]).by_id("jobs").items()}
    assert notes["1"].startswith("waits for 2, which waits for 1")
    assert notes["59"] == "waits for 58, and through 47 more for 10, which is held"


@pytest.mark.parametrize(("watched", "most"), [(0, 10), (16, 30)])
def test_look_ups_stay_within_the_budgets(site, monkeypatch, watched, most):
    monkeypatch.setattr("jobtop.sources.slurm.poller.own_user_name", lambda: "user01")
    reasons = ["Priority", "QOSMaxJobsPerUserLimit", "ReqNodeNotAvail, Reserved for maintenance", "Dependency"]
    site.jobs = [
        job_row(id, "PENDING", Reason=reasons[id % 4], Partition=f"p{id}", QOS="q", Dependency=f"afterok:{900 + id}")
        for id in range(1, 40)
    ]
    site.start(watch=[str(id) for id in range(1, watched + 1)]).wait(900)
    assert any("assoc_mgr" in words for _, words in site.calls)
    assert site.most_requests_in(60) <= most
