"""Efficiency, what to ask for next time, and why a job waits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.events import T0, event, exchange, fold, job, process, rows, tick, values

MIB, GIB, HOUR = 2**20, 2**30, 3600
SLURM = event("source", 0, system="slurm")
EFFICIENCIES = ("cpu_efficiency_percent", "memory_efficiency_percent", "time_efficiency_percent", "gpu_percent")


def run(id="7", *, elapsed_s=HOUR, cores=1.6, peak=2.2 * GIB, more=None, **fields):
    """Return a finished job that asked for 16G, 8 hours and 8 CPUs."""
    used = {"elapsed_s": elapsed_s, "cpu_s": cores and cores * elapsed_s, "memory_bytes": peak, "ranks": 1} | (
        more or {}
    )
    usual = {"state": "completed", "cpus": 8, "memory_limit_bytes": 16 * GIB, "time_limit_s": 8 * HOUR, "nodes": ["n1"]}
    used = {name: value for name, value in used.items() if value is not None}
    return job(id, started=T0 - elapsed_s, ended=T0, used=used, **usual | fields)


def array(*tasks, state="completed", total=None):
    return [job("7", state=state, work_total=total or len(tasks)), *(task | {"parent": "7"} for task in tasks)]


def advice(*events):
    return values(fold(SLURM, *events), "findings", "options", "kind:over_requested")


def efficiency(*events):
    [row] = rows(fold(*events), "jobs", "id==7")
    return [row[column] for column in EFFICIENCIES]


def test_efficiency_of_a_job_and_of_an_array():
    assert efficiency(run(peak=4 * GIB, more={"gpu_percent": 30})) == [20, 25, 12.5, 30]
    tasks = run("7_0", cores=8, peak=GIB), run("7_1", cores=0.8, peak=8 * GIB, elapsed_s=2 * HOUR)
    assert efficiency(*array(*tasks)) == [40, 50, 25, None]


def test_what_was_not_measured_has_no_efficiency():
    assert efficiency(run(cores=None, peak=None, time_limit_s=None)) == [None] * 4
    assert efficiency(run(state="running")) == [None] * 4


def test_advice_has_options_headroom_and_evidence():
    [finding] = rows(fold(SLURM, run()), "findings")
    assert finding["finding"] == (
        "next time ask for --mem=3G --time=1:30:00 -c 2: it used 2.2G of 16.0G, 1h00m of 8h00m, 1.6 of 8 CPUs"
    )
    assert finding["evidence"]["advised_memory_bytes"] == 3 * GIB


def test_a_source_of_no_known_system_gets_words():
    [finding] = rows(fold(run()), "findings")
    assert (finding["finding"].partition(":")[0], finding["options"]) == (
        "next time ask for 3.0G of memory, 1h30m, 2 CPUs",
        None,
    )


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"cores": 7, "elapsed_s": 6 * HOUR}, "--mem=3G"),
        ({"cores": 7, "peak": 14 * GIB, "elapsed_s": 30 * HOUR, "time_limit_s": 7 * 24 * HOUR}, "--time=1-21:00:00"),
        ({"peak": 14 * GIB, "elapsed_s": 6 * HOUR}, "--mem=16G -c 2"),
        ({"more": {"ranks": 4}, "elapsed_s": 6 * HOUR}, "--mem=3G -c 1"),
        ({"more": {"ranks": 8}, "elapsed_s": 6 * HOUR}, "--mem=3G"),
        ({"more": {"ranks": None}, "elapsed_s": 6 * HOUR}, "--mem=3G -c 2 -n 1"),
        ({"nodes": ["n1", "n2"], "cores": 7, "more": {"node_memory_bytes": 7 * GIB}}, "--time=1:30:00"),
    ],
)
def test_only_what_was_wasted_is_cut(fields, options):
    assert advice(run(**fields)) == [options]


@pytest.mark.parametrize(
    "fields",
    [
        {"state": "cancelled"},
        {"state": "failed", "exit": "1"},
        {"elapsed_s": 59},
        {"peak": None},
        {"cores": None},
        {"more": {"is_partial": True}},
        {"cores": 7, "peak": 12 * GIB, "elapsed_s": 6 * HOUR},
    ],
)
def test_no_advice_from_a_run_that_was_killed_short_unsampled_or_well_sized(fields):
    assert advice(run(**fields)) == []


def test_a_kill_at_a_limit_gets_more_of_that_and_less_of_nothing():
    assert advice(run(state="failed", exceeded="time")) == ["--time=16:00:00"]
    assert advice(run(state="failed", exceeded="memory")) == ["--mem=32G"]
    assert advice(job("7", state="failed", exceeded="time", time_limit_s=600)) == ["--time=0:20:00"]


def test_an_array_goes_by_its_most_demanding_task_and_only_when_it_is_whole():
    tasks = run("7_0", peak=GIB, cores=3), run("7_1", peak=7 * GIB), run("7_2", elapsed_s=2 * HOUR)
    assert advice(*array(*tasks)) == ["--mem=9G --time=3:00:00 -c 4"]
    assert advice(*array(*tasks, total=4)) == advice(*array(*tasks, state="running")) == []
    assert advice(*array(*tasks, run("7_3", peak=None))) == []
    assert advice(*array(*tasks, run("7_3", state="failed", exceeded="time"), state="failed")) == ["--time=16:00:00"]


@given(st.integers(1, 20 * GIB), st.integers(60, 9 * HOUR), st.floats(0.01, 9))
def test_advice_always_covers_the_use_and_never_raises_the_request(peak, elapsed_s, cores):
    for evidence in values(fold(SLURM, run(peak=peak, elapsed_s=elapsed_s, cores=cores)), "findings", "evidence"):
        assert 1.25 * peak <= evidence.get("advised_memory_bytes", 1.25 * peak) <= max(16 * GIB, 1.25 * peak)
        assert 1.5 * elapsed_s <= evidence.get("advised_time_s", 1.5 * elapsed_s) <= max(8 * HOUR, 1.5 * elapsed_s)
        assert cores / 1.05 <= evidence.get("advised_cpus", cores) <= max(8, cores)


def test_a_wait_is_a_finding_and_its_first_clause_the_note():
    wait = {"explanation": "about 3rd in line; others came first", "advice": "Wait"}
    fleet = fold(job("7", 0, state="pending", reason="Priority", submitted=T0, wait=wait), tick(90))
    [finding] = rows(fleet, "findings")
    assert (finding["kind"], finding["evidence"]) == ("waiting", {"waited_s": 90})
    assert finding["finding"] == "about 3rd in line; others came first. Wait"
    assert values(fleet, "jobs", "note") == ["about 3rd in line"]


def test_any_sources_reason_serves_and_a_job_that_has_ended_waits_no_more():
    assert values(fold(job("7", state="pending", reason="no GPU")), "findings", "finding") == ["waiting: no GPU"]
    futile = job("7", state="pending", wait={"explanation": "too big", "never_starts": True})
    assert values(fold(futile), "findings", "kind") == ["never_starts"]
    assert rows(fold(futile, job("7", state="cancelled")), "findings") == []


def test_a_bare_reason_gives_way_to_an_exchange_that_is_stuck():
    pull = exchange(0, id="a", life="start", job="7", name="Pull")
    fleet = fold(job("7", state="pending", reason="ContainerCreating"), pull, tick(900))
    assert values(fleet, "findings", "kind") == ["stuck"]


@pytest.mark.parametrize(("flags", "is_due"), [({}, True), ({"never_starts": True}, False), ({"is_held": True}, False)])
def test_a_job_that_cannot_start_is_not_due(flags, is_due):
    fleet = fold(job("7", state="pending", expected_start=T0 + 60, wait={"explanation": "why", **flags}))
    [row], [finding] = rows(fleet, "jobs"), values(fleet, "findings", "finding")
    assert ["starts about" in row["note"], "starts about" in finding, row["expected_start"] is not None] == [is_due] * 3


def test_a_bad_value_costs_only_its_field():
    fleet = fold(job("7", state="completed", used={"cpu_s": "much"}, wait="soon", account=["x"]))
    assert (values(fleet, "jobs", "state"), efficiency(job("7", used=3))) == (["completed"], [None] * 4)


def test_after_a_kill_the_advice_is_from_the_limit_of_the_process_that_was_killed():
    failure = {"state": "failed", "cause": "OOMKilled"}
    fleet = fold(
        job("7", exceeded="memory", memory_limit_bytes=20 * GIB, **failure),
        process("7", "worker", memory_limit_bytes=4 * GIB, failed=True, **failure),
        process("7", "other", memory_limit_bytes=16 * GIB),
    )
    [advice] = values(fleet, "findings", "finding", "kind:over_requested")
    assert advice.startswith("next time ask for 8.0G of memory: it ran out of memory at the limit of 4.0G")


@pytest.mark.parametrize(("last_error", "is_quoted"), [("no database", True), ("of another pod", False)])
def test_a_crash_loop_quotes_the_error_line_only_if_it_is_that_process_s_own(last_error, is_quoted):
    crashing = {"restarts": 7, "restarting": True, "cause": "exit 1", "reason": "CrashLoopBackOff: no database"}
    fleet = fold(job("7", state="running", last_error=last_error), process("7", "api", **crashing))
    [finding] = values(fleet, "findings", "finding", "kind:restarting")
    assert (f'"{last_error}"' in finding) == is_quoted
