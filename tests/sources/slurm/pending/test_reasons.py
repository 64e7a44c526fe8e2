"""The reasons that the test cluster cannot produce, as Slurm's job_reason_codes page spells them."""

import pytest

from jobtop.sources.slurm.pending_reasons import meaning_of
from tests.sources.slurm.replay import job_row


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
        ("PartitionConfig", "does not fit its partition", True),
        ("BadConstraints", "no nodes match", True),
        ("PartitionInactive", "closed", False),
        (
            "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
            "out of",
            False,
        ),
        ("ReservationDeleted", "deleted", True),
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
    monkeypatch.setattr("jobtop.sources.slurm.source.own_user_name", lambda: "user01")
    reasons = ["Priority", "QOSMaxJobsPerUserLimit", "ReqNodeNotAvail, Reserved for maintenance", "Dependency"]
    site.jobs = [
        job_row(id, "PENDING", Reason=reasons[id % 4], Partition=f"p{id}", QOS="q", Dependency=f"afterok:{900 + id}")
        for id in range(1, 40)
    ]
    site.start(watch=[str(id) for id in range(1, watched + 1)]).wait(900)
    assert any("assoc_mgr" in words for _, words in site.calls)
    assert site.most_requests_in(60) <= most
