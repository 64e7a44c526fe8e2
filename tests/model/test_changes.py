from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.model import changes
from jobtop.model.fleet import Fleet
from tests.events import T0, WALL, event, feed, fold, job, node, process, rows, synced, tick, values
from tests.model.jobs.test_reports import initial_events
from tests.strategies import NODE, streams


def seen(fleet, query=""):
    return [(row["id"], row["old_state"], row["new_state"]) for row in rows(fleet, "changes", query)]


def test_each_kind_of_change_has_its_time_place_and_reason():
    fleet = fold(
        *synced(node("n1", "busy", 0), job("7", state="running", nodes=["n1"]), process("7", "a", state="Running")),
        node("n1", "down", 30, reason="ECC errors", since=T0 + 20),
        job("7", 31, state="pending", reason="requeued", nodes=None),
        process("7", "a", 32, state="Killed", exit="9", node="n1", run_ended=T0 + 25),
    )
    assert [list(row.values()) for row in rows(fleet, "changes")] == [
        ["test", T0 + 20, "node", "n1", None, ("n1",), "busy", "down", "ECC errors"],
        ["test", T0 + 25, "process", "a", "7", ("n1",), "Running", "Killed", "exit 9"],
        ["test", T0 + 31, "job", "7", "7", ("n1",), "running", "pending", "requeued"],
    ]


def test_a_first_listing_is_no_change_and_nor_is_what_is_only_fetched_later():
    first = synced(node("n1", "down", 0), job("1", state="failed"), process("1", "a", exit="1"))
    later = [job("2", 900, state="failed", ended=T0 - 3600), process("2", "a", state="Running"), *first]
    assert seen(fold(*first, *later)) == []
    assert seen(fold(*first, job("3", 9, state="failed", ended=T0 + 5), node("n2", "free"))) == [
        ("3", None, "failed"),
        ("n2", None, "free"),
    ]
    assert seen(fold(job("1", 0, state="running"), node("n1", "busy"))) == []


@pytest.mark.parametrize(("task_state", "failures"), [("failed", 4), ("completed", 1)])
def test_an_array_counts_as_a_failure_only_if_none_of_its_tasks_does(task_state, failures):
    tasks = [f"7_{n}" for n in range(4)]
    running = synced(job("7", 0, state="running"), *(job(id, 0, state="running", parent="7") for id in tasks))
    fleet = fold(*running, *(job(id, 9, state=task_state) for id in tasks), job("7", 9, state="failed"))
    assert [count.jobs for count in fleet.clusters["test"].changes.failures_by_minute()] == [failures]
    assert ("7", "running", "failed") in seen(fleet, "is:failed")


def test_a_job_that_a_listing_leaves_out_has_changed():
    assert seen(fold(*synced(job("1", 0, state="running")), *synced())) == [("1", "running", "unknown")]


def test_a_restart_between_two_polls_is_a_change_on_the_node_that_was_left():
    before = job("1", 0, state="running", nodes=["n1"], started=T0, restarts=0)
    fleet = fold(before, job("1", 60, nodes=["n2"], started=T0 + 50, restarts=1), job("1", 70, restarts=2))
    assert [(row["time"], row["nodes"], row["reason"]) for row in rows(fleet, "changes")] == [
        (T0 + 50, ("n1",), "restarted")
    ]
    fleet = fold(process("1", "a", 0, state="Running", restarts=0), process("1", "a", 9, restarts=1, cause="OOMKilled"))
    assert values(fleet, "changes", "reason") == ["restarted: OOMKilled"]


def test_a_process_with_no_state_changes_by_its_end():
    started = [process("1", name, 0, run_started=T0) for name in "ab"]
    fleet = fold(*started, process("1", "a", 5, exit="0", run_ended=T0 + 5), process("1", "b", 6, exit="2"))
    assert seen(fleet) == [("a", "running", "ended"), ("b", "running", "failed")]


def test_changes_from_before_the_first_ts_move_to_the_sources_clock():
    assert values(fold(node("n1", "free"), node("n1", "busy"), tick(0)), "changes", "time") == [T0]


def test_ordinary_changes_cannot_push_a_failure_out(monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 20)
    flips = [node("n2", ("busy", "free")[n % 2], n) for n in range(101)]
    fleet = fold(node("n1", "busy", 0), node("n1", "lost", 0), *flips)
    assert (seen(fleet)[0], len(seen(fleet))) == (("n1", "busy", "lost"), 21)
    assert fleet.clusters["test"].evicted == {"changes": 80}


@given(streams([NODE]))
def test_a_nodes_changes_are_its_states_without_repeats(events):
    fleet = fold(*[{**each, "ts": T0 + n} for n, each in enumerate(events)])
    for name in "abc":
        states = [each["state"] for each in events if each["id"] == name]
        expected = [(name, old, new) for old, new in pairwise(states) if old != new]
        assert seen(fleet, f"node:{name}") == expected


def relayed(fleet, epoch):
    return [{**each, "at": fleet.clusters["test"].clock.now} for each in initial_events(fleet, epoch)]


@given(events=streams(), join=st.integers(1, 60))
def test_a_viewer_that_joins_at_any_point_has_the_relays_changes(events, join):
    relay, viewer = fold(*events[:join]), Fleet()
    feed(viewer.add_stream("test", is_live=False), *relayed(relay, "e"), *events[join:])
    feed(relay.streams[0], *events[join:])
    assert rows(viewer, "changes") == rows(relay, "changes")


def test_after_a_relay_restarts_its_viewer_keeps_its_own_changes_and_has_each_new_one_once():
    first = fold(*synced(node("a", "free", 0), node("b", "free")), node("a", "busy", 1))
    second = fold(*synced(node("a", "busy", 10), node("b", "down")), node("a", "lost", 11))
    viewer = fold(*relayed(first, "first"), *relayed(second, "second"))
    assert seen(viewer) == [("a", "free", "busy"), ("a", "busy", "lost"), ("b", "free", "down")]


def test_a_relay_that_sends_no_changes_leaves_a_returning_viewer_its_own():
    opening = [event("history", epoch="old"), *synced(node("a", "busy", 5))]
    viewer = fold(event("history", epoch="old"), *synced(node("a", "free", 0)), node("a", "busy", 1))
    feed(viewer.streams[0], *opening, wall=WALL)
    assert seen(viewer) == [("a", "free", "busy")]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("job:9", ["9_1"]),
        ("node:n1", ["n1", "9_1"]),
        ("is:failed", ["n1", "9_1"]),
        ("state:draining", ["n2"]),
        ("from:running kind:job", ["9_1", "8"]),
        ("fan", ["n1"]),
    ],
)
def test_they_filter(query, ids):
    fleet = fold(
        event("source", 0, state_names={"to_be_removed": "draining"}),
        *(node("n1", "busy"), node("n2", "busy"), job("9", state="running"), job("8", state="running")),
        job("9_1", state="running", parent="9", nodes=["n1"]),
        *(node("n1", "down", 1, reason="fan"), node("n2", "to_be_removed", 2)),
        *(job("9_1", 3, state="failed"), job("8", 4, state="completed")),
    )
    assert values(fleet, "changes", "id", query) == ids


def test_a_move_between_routine_states_is_no_change_here_or_for_a_viewer_that_joins_later():
    moves = [
        *[node("n1", state, 5) for state in ("busy", "free", "down", "free")],
        *[process("1", "a", 6, state=state) for state in ("sleeping", "running", "stopped")],
        process("1", "b", 7, state="sleeping", failed=True),
    ]
    first = synced(node("n1", "free", 0), process("1", "a", state="running"), process("1", "b", state="running"))
    fleet = fold(event("source", routine_states={"node": ["free", "busy"]}), *first)
    viewer = fold(*initial_events(fleet, "relay"))
    for each in (fleet, viewer):
        feed(each.streams[0], *moves)
        assert seen(each) == [
            ("n1", "free", "down"),
            ("n1", "down", "free"),
            ("a", "running", "stopped"),
            ("b", "running", "sleeping"),
        ]


def test_a_recording_that_goes_on_after_a_restart_has_the_changes_in_its_gap():
    def listing(at_s, a, one):
        return synced(node("a", a, at_s), node("b", "busy"), job("1", state=one), job("2", state="running"))

    def restart(epoch):
        return event("history", epoch=epoch, continues="first")

    events = [event("history", epoch="first"), *listing(0, "busy", "running"), restart("second")]
    expected = [("a", "busy", "down"), ("1", "running", "cancelled")]
    assert seen(fold(*events, *listing(60, "down", "cancelled"))) == expected
    assert seen(fold(*events, restart("third"), *listing(60, "down", "cancelled"))) == expected
    # An id that a listing has left out is a new thing when it next appears.
    assert seen(fold(*events, *synced(), job("1", 70, state="pending"))) == [("1", None, "pending")]
