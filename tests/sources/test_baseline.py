from pathlib import Path

import orjson
import pytest

from jobtop.export.build import build_table
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.sources.baseline import read_baseline
from jobtop.timing.steps import run_steps
from jobtop.views.base.grouping import MAX_GROUPS
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import as_lines, event, exchange, fold, job, rows, small_cluster
from tests.servers import exported, jobtop
from tests.terminal import JOBTOP, Terminal

PHASES = VIEWS["phases"]


def run(job_id, *phases, name=None, process=None):
    return [
        job(job_id, name=name),
        *(
            event("phase", job=job_id, process=process, id=n, name=phase_name, duration_s=duration_s)
            for n, (phase_name, duration_s) in enumerate(phases)
        ),
    ]


def saved(events, name="before"):
    Path(name).write_bytes(as_lines(events))
    return Path(name)


def compared(now, before):
    return fold(*now, baseline=read_baseline(saved(before))[0])


def table(fleet, columns="name duration_s baseline_duration_s delta_duration_s", query=""):
    return [tuple(row[column] for column in columns.split()) for row in rows(fleet, "phases", query)]


def test_phases_pair_by_name_and_occurrence_and_none_of_either_run_is_left_out():
    now = run("2", ("load", 12), ("check", 1), ("step", 5), ("step", 4))
    fleet = compared(now, run("1", ("Load", 10), ("step", 5), ("step", 8), ("save", 3)))
    assert table(fleet, "name baseline_duration_s delta_duration_s delta_duration_percent baseline_match") == [
        ("load", 10, 2, 20, "matched"),
        ("check", None, None, None, "new"),
        ("step", 5, 0, 0, "matched"),
        ("step", 8, -4, -50, "matched"),
        ("save", 3, None, None, "missing"),
    ]
    assert table(fleet, "name", "delta_duration>1s") == [("load",)]
    assert table(fleet, "name", "delta_duration<-1s") == [("step",)]
    assert len(build_table(fleet, PHASES, parse_query(""), Sort(), "dcworms").rows) == 4


def test_a_profile_without_names_pairs_by_position_and_figures_of_unknown_unit_are_not_compared_with_ours():
    profile = {"taskId": "old", "phases": [{"Duration": 25, "PM_CPU_Usage": 0.5}, {"Duration": 50, "PM_CPU_Usage": 1}]}
    fleet = compared(small_cluster(), [profile])
    assert table(fleet, "name delta_duration_s delta_cpu_percent") == [("load", -5, None), ("solve", 10, None)]


def test_a_change_too_small_to_show_has_no_sign():
    seconds, percent = (PHASES.column(f"delta_duration_{unit}").unit.format for unit in ("s", "percent"))
    assert [seconds(-1e-6), seconds(0), seconds(-2), percent(0.01), percent(5)] == [
        "<0.1 ms",
        "0 s",
        "-2.0 s",
        "0.0%",
        "+5.0%",
    ]


def test_metrics_are_compared_by_name():
    def with_metrics(**metrics):
        return [event("phase", job="1", id="a", metrics=metrics)]

    assert table(compared(with_metrics(a=3, b=1), with_metrics(a=1, c=1)), "delta_metrics") == [({"a": 2},)]


def test_among_several_earlier_jobs_the_name_decides():
    before = [*run("1", ("a", 1), name="train"), *run("2", ("a", 2), name="index")]
    fleet = compared([*run("1", ("a", 9), name="index"), *run("2", ("a", 9), name="other")], before)
    assert table(fleet, "job baseline_duration_s baseline_match") == [("1", 2, "matched"), ("2", None, None)]


@pytest.mark.parametrize(("processes", "expected"), [("ba", [2, 1]), ("xy", [1, 2]), ("xa", [2, 1])])
def test_processes_pair_by_id_and_then_in_order(processes, expected):
    before = [*run("1", ("a", 1), process="a"), *run("1", ("a", 2), process="b")]
    now = [each for process in processes for each in run("2", ("a", 9), process=process)]
    assert [was for (was,) in table(compared(now, before), "baseline_duration_s")] == expected


def test_export_has_the_differences_only_with_a_baseline():
    now, before = saved(small_cluster(), "now"), saved(run("1", ("load", 25), ("solve", 50)))
    assert [row["delta_duration_s"] for row in exported(now, "--view", "phases", "--baseline", before)] == [-5, 10]
    assert "delta_duration_s" not in exported(now, "--view", "phases")[0]


def calls(name, *seconds, **fields):
    return [exchange(n, name=name, elapsed_s=elapsed_s, **fields) for n, elapsed_s in enumerate(seconds)]


def latency(fleet, columns, query=""):
    return [tuple(row[column] for column in columns.split()) for row in rows(fleet, "latency", query)]


def test_latency_pairs_by_name_and_no_name_of_either_run_is_left_out():
    fleet = compared([*calls("db", 1, 3), *calls("get", 1)], [*calls("db", 1, 1, 2), *calls("put", 5)])
    assert latency(fleet, "name count delta_count baseline_p95_s delta_p95_s delta_p95_percent baseline_match") == [
        ("db", 2, -1, 2, 1, 50, "matched"),
        ("get", 1, None, None, None, None, "new"),
        ("put", 0, -1, 5, None, None, "missing"),
    ]
    assert latency(fleet, "name", "delta_p95>0.5") == [("db",)]


def test_the_filter_chooses_the_baselines_exchanges_too_and_a_job_is_found_there_by_name():
    before = [job("1", name="train"), job("2", name="index"), *calls("db", 1, job="1"), *calls("db", 7, job="2")]
    now = [job("1", name="index"), job("9", name="new"), *calls("db", 8, job="1", node="a"), *calls("db", 2, job="9")]
    fleet = compared(now, before)
    assert latency(fleet, "max_s baseline_max_s", "job:1") == [(8, 7)]
    assert latency(fleet, "max_s baseline_max_s", "job:9") == [(2, None)]
    assert latency(fleet, "max_s baseline_max_s", "elapsed<5") == [(2, 1)]


def test_among_several_earlier_sources_the_name_decides():
    before = [*calls("db", 1, source="a"), *calls("db", 2, source="b")]
    fleet = compared([*calls("db", 9, source="b"), *calls("db", 9, source="c")], before)
    assert latency(fleet, "source baseline_max_s baseline_match") == [("b", 2, "matched"), ("c", None, None)]
    assert latency(fleet, "source", "source:c") == [("c",)]


def test_a_name_past_the_limit_is_neither_new_nor_missing():
    many = [exchange(name=f"n{n}") for n in range(MAX_GROUPS + 1)]
    assert ("missing",) not in latency(compared(many, calls("n0", 1)), "baseline_match")
    assert ("n0", None) in latency(compared(calls("n0", 1), many), "name baseline_match")


def test_the_baseline_is_judged_by_the_same_thresholds():
    rules = SlowRules(2)
    fleet = fold(*calls("db", 3), slow_rules=rules, baseline=read_baseline(saved(calls("db", 3)), slow_rules=rules)[0])
    assert latency(fleet, "slow baseline_slow") == [(1, 1)]


@pytest.mark.parametrize(
    ("view", "before", "notes"),
    [
        ("latency", run("1", ("load", 25)), ["the baseline has no exchanges to compare with"]),
        ("latency", calls("Submit", 1), []),
        ("phases", calls("Submit", 1), ["the baseline has no phases to compare with"]),
        (
            "phases",
            run("1", ("a", 1)) + run("2", ("a", 1)),
            ["the baseline has no job of the same name to compare with"],
        ),
        ("phases", run("1", ("load", 25)), []),
    ],
)
def test_a_baseline_with_nothing_to_compare_says_so(view, before, notes):
    listing = listing_of(VIEWS[view], parse_query(""), Sort())
    run_steps(listing.update(compared(small_cluster(), before)))
    assert listing.notes == notes


def test_the_latency_export_gains_its_comparison_after_the_other_columns():
    now, before = saved(calls("db", 3), "now"), saved(calls("db", 1))
    [plain], [row] = (exported(now, "--view", "latency", *options) for options in ((), ("--baseline", before)))
    assert (list(plain)[-1], list(row)[: len(plain)], row["delta_p95_s"]) == ("since", list(plain), 2)


def test_a_baseline_without_phases_is_bad_usage():
    done = jobtop("export", saved(small_cluster(), "now"), "--view", "phases", "--baseline", saved([job(1)]))
    assert (done.returncode, "--baseline before: holds no phases" in done.stderr) == (2, True)


def test_the_job_screen_shows_the_differences_at_80_columns_and_saves_a_profile():
    now, before = saved(small_cluster(), "now"), saved(run("1", ("load", 25), ("solve", 50)))
    with Terminal(JOBTOP, now, "--baseline", before, "--job", "42", size=(80, 24)) as terminal:
        terminal.wait_for("train")
        terminal.type("\r")
        terminal.wait_for("BASE TIME", "-20.0%", "+20.0%")
        terminal.type("emine.dcworms\r")
        terminal.wait_for("Cannot write")
        terminal.type("\x1b")
        terminal.wait_until(lambda: "Cannot write" not in terminal.text)
        terminal.type("\temine.dcworms\r")
        terminal.wait_for("Saved 2 rows")
    assert [phase["Duration"] for phase in orjson.loads(Path("mine.dcworms").read_bytes())["phases"]] == [20, 60]
