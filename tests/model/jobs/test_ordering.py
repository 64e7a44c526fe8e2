"""Events that come out of order, and ranks that disagree."""

from itertools import permutations

import pytest

from tests.events import T0, fold, job, process, rows, synced, tick, values

LIFE = [
    job("1", 0, state="pending", user="ann", reason="Priority", submitted=T0),
    job("1", 10, state="running", reason=None, started=T0 + 10, work_done=4),
    job("1", 30, state="completed", ended=T0 + 30, exit="0", work_done=9),
]


@pytest.mark.parametrize("events", list(permutations(LIFE)))
def test_a_job_ends_the_same_in_any_order(events):
    [row] = rows(fold(*events), "jobs")
    assert (row["state"], row["user"], row["time_s"], row["work_done"]) == ("completed", "ann", 20, 9)


def test_a_late_pending_does_not_stop_a_running_job():
    [row] = rows(fold(LIFE[1], LIFE[0]), "jobs")
    assert (row["state"], row["reason"], row["submitted"]) == ("running", None, T0)


@pytest.mark.parametrize(
    "events",
    [
        [*LIFE, job("1", 31, state="running")],
        [*LIFE, job("1", state="running")],
        [LIFE[0], tick(50), *synced(), LIFE[1]],
    ],
)
def test_a_job_can_run_again_or_be_found_again(events):
    assert values(fold(*events), "jobs", "state") == ["running"]


def test_a_wrong_time_does_not_keep_a_job_from_finishing():
    assert values(fold(job("1", 100, state="running"), LIFE[2]), "jobs", "state") == ["completed"]


def test_a_late_state_does_not_revive_a_process():
    end = process("1", "a", 30, state="exited", run_ended=T0 + 30)
    [row] = rows(fold(end, process("1", "a", 10, state="running", run_started=T0 + 10, run_ended=None)), "processes")
    assert (row["state"], row["run_s"]) == ("exited", 20)


def starts(rank, at_s):
    running = job("m", at_s, state="running", ended=None, exit=None, reporter=f"r{rank}")
    return [running, process("m", f"r{rank}", at_s, rank=rank, run_started=T0 + at_s, run_ended=None)]


def ends(rank, at_s, state, exit):
    outcome = job("m", at_s, state=state, ended=T0 + at_s, exit=exit, reporter=f"r{rank}")
    return [process("m", f"r{rank}", at_s, run_ended=T0 + at_s, exit=exit), outcome]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([starts(1, 0), ends(0, 1, "failed", "3"), ends(1, 5, "completed", "0")], ("failed", "3", T0 + 5)),
        ([ends(0, 1, "failed", "3"), starts(1, 2), ends(1, 5, "completed", "0")], ("failed", "3", T0 + 5)),
        ([starts(1, 0), ends(0, 1, "cancelled", "TERM"), ends(1, 5, "failed", "3")], ("failed", "3", T0 + 5)),
        ([starts(1, 0), ends(0, 1, "completed", "0")], ("running", None, None)),
        ([starts(1, 0), ends(0, 1, "completed", "0"), ends(1, 5, "completed", "0")], ("completed", "0", T0 + 5)),
        ([ends(0, 1, "failed", "3"), starts(0, 2), ends(0, 5, "completed", "0")], ("completed", "0", T0 + 5)),
        (
            [
                starts(1, 0),
                ends(0, 1, "failed", "3"),
                ends(1, 2, "failed", "5"),
                starts(0, 3),
                ends(0, 5, "completed", "0"),
            ],
            ("failed", "5", T0 + 5),
        ),
        ([starts(1, 0), [process("m", "r1", stale=True)], ends(0, 5, "completed", "0")], ("unknown", None, T0 + 5)),
    ],
)
def test_a_job_of_ranks_completes_only_if_all_of_them_do(steps, expected):
    [row] = rows(fold(*starts(0, 0), *(event for step in steps for event in step)), "jobs")
    assert (row["state"], row["exit"], row["ended"]) == expected


def test_a_completing_job_says_so_and_its_time_has_stopped():
    running = job("1", 0, state="running", started=T0, time_limit_s=600)
    [row] = rows(fold(running, job("1", 40, completing_since=T0 + 40), tick(100)), "jobs")
    assert (row["time_s"], row["time_left_s"]) == (40, None)
