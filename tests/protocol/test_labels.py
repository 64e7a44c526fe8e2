"""How labels are read, combined and bounded."""

from itertools import permutations

import pytest
from msgspec import to_builtins

from jobtop.model.serialize import to_events
from jobtop.protocol.framing import parse_frame
from jobtop.protocol.labels import MAX_LABELS, TRUNCATED
from jobtop.views.health import ignored_field_warnings
from tests.events import T0, exchange, feed, fold, job, node, process, values

UPSERTS = {
    "nodes": lambda **fields: node("n", "free", **fields),
    "jobs": lambda **fields: job("1", **fields),
    "processes": lambda **fields: process("1", "p", **fields),
}


def labels_after(view, *given):
    [labels] = values(fold(*(UPSERTS[view](labels=each) for each in given)), view, "labels")
    return labels


def test_any_value_becomes_text_and_null_is_left_out():
    frame = b"""{"type": "job", "id": "1", "labels":
        {"a": 18446744073709551615, "b": 2.5, "c": 3.0, "d": true, "e": null, "f": "", "g": [1, "x"], "h": {"i": 0}}}"""
    assert values(fold(*parse_frame(frame, 1).items), "jobs", "labels") == [
        {"a": "18446744073709551615", "b": "2.5", "c": "3", "d": "true", "f": "", "g": '[1,"x"]', "h": '{"i":0}'}
    ]
    assert labels_after("jobs", {"big": 10**30 + 1}) == {"big": str(10**30 + 1)}


def test_labels_that_are_no_object_are_explained():
    fleet = fold(job("1", labels=["a"]))
    [warning] = ignored_field_warnings(fleet.streams[0])
    assert warning == "job.labels in 1 event: its value is of the wrong type; see `jobtop schema`"
    assert list(fleet.clusters["test"].jobs.by_id) == ["1"]


@pytest.mark.parametrize("view", UPSERTS)
def test_labels_add_up_until_they_are_replaced_or_cleared(view):
    first = {"a": "1", "b": "1"}
    assert labels_after(view, first, {"a": None, "b": "2", "c": "2"}, {}) == {"a": "1", "b": "2", "c": "2"}
    assert labels_after(view, first, {"c": "2", "*": None}) == {"c": "2"}
    assert labels_after(view, first, None) is labels_after(view, first, {"*": None}) is None
    assert values(fold(UPSERTS[view](labels=first), UPSERTS[view]()), view, "labels") == [first]


@pytest.mark.parametrize("view", UPSERTS)
@pytest.mark.parametrize("removal", [None, {"*": None}])
def test_a_viewer_that_was_away_loses_the_labels_that_were_removed(view, removal):
    labelled = UPSERTS[view](labels={"a": "1"})
    relay, viewer = fold(labelled, UPSERTS[view](labels=removal)), fold(labelled)
    feed(viewer.streams[0], *(to_builtins(event) for _, event in to_events(relay, "epoch")))
    assert values(viewer, view, "labels") == [None]


@pytest.mark.parametrize("view", UPSERTS)
@pytest.mark.parametrize("nothing", [None, {}, {"*": None}])
def test_a_relay_says_nothing_of_labels_that_were_never_given(view, nothing):
    events = to_events(fold(UPSERTS[view](labels=nothing)), "epoch")
    assert [event for _, event in events if "labels" in to_builtins(event)] == []


def test_a_late_event_gives_only_the_labels_that_are_unknown():
    late = {"step": "first", "tenant": "acme", "*": None}
    fleet = fold(
        job("1", 9, state="completed", labels={"step": "last", "exit": "ok"}),
        process("1", "p", 9, state="done", run_ended=T0 + 9, labels={"step": "last", "exit": "ok"}),
        job("1", 1, state="running", labels=late),
        process("1", "p", 1, state="running", labels=late),
    )
    for view in ("jobs", "processes"):
        assert values(fleet, view, "labels") == [{"step": "last", "exit": "ok", "tenant": "acme"}]


def test_a_producers_labels_join_the_sources_which_win():
    for events in permutations([job("1", labels={"a": "own"}), job("1", origin="p", labels={"a": "x", "b": "x"})]):
        assert values(fold(*events), "jobs", "labels") == [{"a": "own", "b": "x"}]


def test_an_exchange_has_the_labels_of_its_start_and_end_in_either_order():
    start = exchange(1, id="x", life="start", labels={"a": "start", "b": "start"})
    end = exchange(2, id="x", labels={"a": None, "b": "end", "c": "end"})
    for events in permutations([start, end]):
        assert values(fold(*events), "exchanges", "labels") == [{"a": "start", "b": "end", "c": "end"}]
    amended = fold(start, start | {"amends": True, "labels": {"b": "later"}})
    assert values(amended, "exchanges", "labels") == [{"a": "start", "b": "later"}]


def test_a_long_name_or_value_is_cut_and_says_so():
    assert labels_after("jobs", {"n" * 400: "v" * 2000}) == {"n" * 319 + "…": "v" * 1023 + "…"}
    assert labels_after("jobs", {"n" * 400: "1", "n" * 401: "1"}) == {"n" * 319 + "…": "1", **TRUNCATED}


def test_past_the_count_the_known_labels_stay_and_the_loss_is_marked():
    many = {f"{number:03}": "x" for number in range(MAX_LABELS)}
    assert labels_after("nodes", many) == many
    labels = labels_after("nodes", {"tenant": "acme"}, many, {"tenant": "globex"})
    assert (len(labels), labels["tenant"], labels["jobtop.truncated"]) == (MAX_LABELS + 1, "globex", "true")


def test_past_the_total_size_the_longest_labels_go():
    given = {**{f"big{number}": "x" * 1000 for number in range(20)}, "small": "1"}
    [of_exchange] = values(fold(exchange(labels=given)), "exchanges", "labels")
    assert list(of_exchange) == ["big0", "big1", "big2", "big3", "small", "jobtop.truncated"]
    assert len(labels_after("jobs", given)) == 16 + 2
