import pytest

from jobtop.live.outcomes import OutcomeFinder
from tests.events import feed, fold, job, process, synced


def outcome(name, *events):
    return tuple(OutcomeFinder(name).outcome_in(fold(*events).clusters.values()))


def tasks(*states):
    return [job(f"7_{number}", parent="7", state=state) for number, state in enumerate(states)]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([job("7", state="completed")], ("completed", "completed")),
        ([job("7", state="failed", exit="3")], ("unsuccessful", "failed: exit 3")),
        ([job("ml/7", aliases=["7"], state="cancelled")], ("unsuccessful", "was cancelled")),
        ([job("7", state="unknown")], ("unknown", "has ended, and its source does not say how")),
        ([job("7", state="paused")], ("unfinished", "is still paused")),
        ([process("7", "1")], ("unfinished", "is still running")),
        ([job("70", state="completed")], ("missing", "is not known")),
        (tasks("completed", "completed"), ("completed", "completed; 2 of 2 tasks completed")),
        (tasks("failed", "running"), ("unfinished", "is still running")),
        (tasks("completed", "unknown", "failed"), ("unsuccessful", "failed; 1 of 3 tasks completed")),
        ([job("7", state="pending"), *tasks("completed")], ("unfinished", "is still pending")),
        (
            [job("7", state="cancelled", work_total=9), *tasks("completed")],
            ("unsuccessful", "was cancelled; 1 of 9 tasks completed"),
        ),
    ],
)
def test_a_name_has_ended_when_all_its_jobs_have_and_the_worst_decides(events, expected):
    assert outcome("7", *events) == expected


@pytest.mark.parametrize(
    ("last_state", "kind"), [("completed", "completed"), ("failed", "unsuccessful"), ("running", "unknown")]
)
def test_a_job_that_is_removed_before_anyone_looks_has_the_outcome_of_its_last_change(last_state, kind):
    fleet, finder = fold(*synced(job("ml/train", aliases=["train"], state="pending"))), OutcomeFinder("train")
    assert finder.outcome_in(fleet.clusters.values()).kind == "unfinished"
    feed(fleet.streams[0], job("ml/train", state=last_state), job("ml/train", removed=True))
    assert finder.outcome_in(fleet.clusters.values()).kind == kind
    assert OutcomeFinder("ml/train").outcome_in(fleet.clusters.values()).kind == kind


def test_a_task_is_followed_by_itself_once_it_has_started():
    fleet, finder = fold(job("7", aliases=["7_3"], state="running")), OutcomeFinder("7_3")
    assert finder.outcome_in(fleet.clusters.values()).kind == "unfinished"
    feed(fleet.streams[0], job("7_3", parent="7", state="completed"), job("7", aliases=None))
    assert finder.outcome_in(fleet.clusters.values()).kind == "completed"
