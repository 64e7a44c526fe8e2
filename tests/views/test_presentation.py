import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.protocol.events import EVENT_TYPES
from jobtop.text import units
from jobtop.text.noderange import expand_range, fold_names
from jobtop.text.sanitize import sanitize
from jobtop.views.catalog import VIEWS
from jobtop.views.nodemap import NodeMap
from jobtop.views.phases import PhaseAxis
from jobtop.views.vocabulary import parse_query
from tests.events import event, fold, job, node, process, rows


@pytest.mark.parametrize(
    ("view", "kind"), [("nodes", "node"), ("jobs", "job"), ("processes", "process"), ("phases", "phase")]
)
def test_a_view_has_the_source_and_every_field_of_its_event(view, kind):
    fields = set(EVENT_TYPES[kind].__struct_fields__) - {
        "ts",
        "at",
        "origin",
        "removed",
        "seen_changed",
        "seen_finished",
        "seen_progress",
        "completing_since",
        "run_exchange",
        "reporter",
        "rss_includes_cache",
        "detected",
    }
    fields |= {"init_s", "run_s", "gc_percent"} if view == "processes" else set()
    assert {column.id for column in VIEWS[view].columns if not column.is_derived} == fields


@given(st.text())
def test_visible_text_has_nothing_that_a_terminal_obeys(text):
    assert not {unicodedata.category(char) for char in sanitize(text)} & {"Cc", "Cf", "Zl", "Zp"}


def test_control_codes_get_stand_ins_and_other_text_is_left_alone():
    assert sanitize("a\x1b[31m\n訓練 é") == "a␛[31m␊訓練 é"


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        ([f"gpu{n:03}" for n in range(1, 65)], "gpu[001-064]"),
        (["n10", "n8", "n9", "n12", "login"], "login,n[8-10,12]"),
        (["n09", "n10", "n1"], "n[1,09-10]"),
        (["r1n1-ib", "r1n2-ib", "a!b"], "a!b,r1n[1-2]-ib"),
    ],
)
def test_names_fold_into_ranges(names, folded):
    assert fold_names(names) == folded


@given(st.sets(st.tuples(st.integers(0, 120), st.integers(1, 3)), min_size=1))
def test_clustershell_reads_a_folded_range_back(numbers):
    names = {f"n{number:0{width}}" for number, width in numbers}
    assert expand_range(fold_names(names)) == names


@pytest.mark.parametrize(
    ("format", "value", "text"),
    [
        (units.format_duration, 0.041, "41 ms"),
        (units.format_duration, 0.9996, "1.0 s"),
        (units.format_duration, 59.97, "1m00s"),
        (units.format_duration, 4360, "1h12m"),
        (units.format_age, 273_906, "3d04h"),
        (units.format_size, 2**31, "2.0G"),
        (units.format_size, 1023 * 1024, "1.0M"),
        (units.format_number, 6512, "6,512"),
        (units.format_number, 0.0004, "0.0004"),
        (units.format_time, -1e18, "-1e+18"),
    ],
)
def test_quantities_read_well_at_their_edges(format, value, text):
    assert format(value) == text


@pytest.mark.parametrize(("text", "seconds"), [("250ms", 0.25), ("10S", 10), ("5m", 300), (" 1.5 ", 1.5)])
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1e9", "5 parsecs"])
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match="expected a duration"):
        units.parse_duration(text)


@given(st.integers(0, 1999), st.integers(1, 400), st.sampled_from(["down", "lost", "to_be_removed"]))
def test_the_map_never_hides_a_bad_node(bad, capacity, state):
    fleet = fold(*(node(f"n{n}", state if n == bad else "busy") for n in range(2000)))
    cells, size, _ = NodeMap().cells(fleet, parse_query(""), capacity)
    assert len(cells) <= capacity
    assert [index for index, cell in enumerate(cells) if cell.state == state] == [bad // size]


def test_a_jobs_nodes_light_up_on_the_map():
    fleet = fold(*(node(f"n{n}", "busy") for n in (10, 2, 1)), job("42", nodes=["n2"]))
    assert [cell.is_matched for cell in NodeMap().cells(fleet, parse_query("42"), 9).cells] == [False, True, False]


def test_phases_without_a_start_follow_one_another():
    fleet = fold(*(event("phase", job="1", id=n, duration_s=n) for n in (10, 30)))
    phases = fleet.clusters["test"].jobs.phases.of("1")
    assert list(map(PhaseAxis(phases).share, phases)) == [(0, 0.25), (0.25, 1)]


def test_a_jobs_use_counts_a_step_or_the_processes_in_it_but_not_both():
    ranks = [process("1", rank, cpu_percent=100, rss_bytes=10) for rank in range(2)]
    for step, expected in (({"cpu_percent": 250, "rss_bytes": 30}, (2.5, 30)), ({"reason": "no access"}, (2, 20))):
        [row] = rows(fold(job("1", state="running"), process("1", "s", role="step", **step), *ranks), "jobs")
        assert (row["cores"], row["total_rss_bytes"]) == expected


@pytest.mark.parametrize("seconds", [90, 5400, 90_000])
def test_a_duration_reads_back_as_the_screen_shows_it(seconds):
    assert units.parse_duration(units.format_duration(seconds)) == seconds


def test_some_of_a_jobs_steps_do_not_pass_for_all_of_it():
    steps = [process("1", "batch", role="step", rss_bytes=10), process("1", "0", role="step")]
    assert rows(fold(job("1", state="running"), *steps), "jobs")[0]["total_rss_bytes"] is None
