"""Jobs with their processes and phases: syncs, times and bounds."""

from jobtop.model.jobs import table
from tests.events import T0, event, fold, job, process, rows, synced, tick, values


def test_a_process_may_come_before_its_job():
    assert [(row["id"], row["state"]) for row in rows(fold(process("9", "1")), "jobs")] == [("9", None)]


def test_removing_a_job_removes_its_processes_and_phases():
    fleet = fold(process("1", "a"), event("phase", job="1", id="p"), process("2", "a"), job("1", removed=True))
    assert (values(fleet, "processes", "job"), rows(fleet, "phases")) == (["2"], [])


def test_phases_of_different_processes_are_distinct():
    phases = [event("phase", job="1", id="p", **owner) for owner in ({}, {"process": "a"}, {"process": None})]
    assert values(fold(*phases), "phases", "process") == [None, "a"]


def test_a_sync_keeps_what_is_finished_and_marks_the_rest_unknown():
    fleet = fold(
        job("done", state="completed"),
        job("gone", state="running"),
        job("here", state="running"),
        process("here", "ended", run_ended=T0),
        process("here", "vanished"),
        *synced(job("here"), process("here", "new")),
    )
    by_id = {row["id"]: row["state"] for row in rows(fleet, "jobs")}
    assert by_id == {"done": "completed", "gone": "unknown", "here": "running"}
    assert values(fleet, "processes", "id") == ["ended", "new"]


def test_a_job_known_only_by_its_processes_outlives_a_sync_that_lists_them():
    assert values(fold(*synced(process("1", "a")), *synced(process("1", "a"))), "jobs", "state") == [None]


def test_a_process_stops_with_its_job_and_runs_again_with_it():
    events = [
        process("1", "a", 0, run_started=T0),
        job("1", 30, state="failed"),
        job("1", 40, state="failed"),
        tick(99),
    ]
    assert values(fold(*events), "processes", "run_s") == [30]
    assert values(fold(*events, job("1", ended=T0 + 25)), "processes", "run_s") == [25]
    assert values(fold(*events, job("1", state="running")), "processes", "run_s") == [99]


def test_init_runs_to_the_clock_and_unknown_stays_unknown():
    initialising, bare = rows(
        fold(process("1", "a", 0, init_started=T0, gc_s=1), process("1", "b"), tick(20)), "processes"
    )
    assert (initialising["init_s"], initialising["run_s"], initialising["gc_percent"]) == (20, None, 5)
    assert (bare["init_s"], bare["run_s"], bare["gc_percent"]) == (None, None, None)


def test_a_drivers_work_is_not_added_to_its_workers():
    workers = [process("1", "a", role="worker", work_done=10), process("1", "b", work_done=20)]
    assert values(fold(*workers), "jobs", "progress") == [30]
    assert values(fold(*workers, process("1", "d", role="driver", work_done=31)), "jobs", "progress") == [31]
    assert values(fold(*workers, job("1", work_done=0)), "jobs", "progress") == [0]


def test_finished_jobs_are_evicted_before_running_ones(monkeypatch):
    monkeypatch.setattr(table, "MAX_JOBS", 3)
    fleet = fold(job("old", state="running"), *(job(n, state="completed", aliases=[f"a{n}"]) for n in range(10)))
    assert values(fleet, "jobs", "id") == ["old", "8", "9"]
    assert values(fleet, "jobs", "id", "job:a0") == []
    assert fleet.clusters["test"].evicted == {"jobs": 8}


def test_endless_processes_are_evicted_and_counted(monkeypatch):
    monkeypatch.setattr(table, "MAX_PROCESSES_OR_PHASES", 3)
    fleet = fold(*(process("1", n) for n in range(10)))
    assert values(fleet, "processes", "id") == ["7", "8", "9"]
    assert fleet.clusters["test"].evicted == {"processes": 7}
