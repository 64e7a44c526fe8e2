"""What producers push in, beside what the source reports."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.model.fleet import Fleet
from jobtop.model.serialize import to_events
from jobtop.protocol.events import JOB_STATES, replace
from jobtop.protocol.framing import encode_frames, parse_frame
from tests.events import T0, WALL, event, exchange, feed, fold, job, node, process, rows, synced, tick, values
from tests.strategies import ANY, IDS, streams

ALIASES = [None, ["a"], ["b"], ["c"], ["a", "b"]]
WHO = {"origin": ["p", "q"]}
PUSHED_TOO = [
    *ANY,
    *[("job", {"id": IDS}, {"state": [None, *JOB_STATES], "aliases": ALIASES, "exit": [None, "1"], **WHO})] * 6,
    *[("process", {"job": IDS, "id": IDS}, {"run_ended": [None, T0], "work_done": [1, 2], **WHO})] * 4,
    ("phase", {"job": IDS, "id": IDS}, WHO),
    ("node", {"id": IDS, "state": ["busy"], **WHO}, {}),
    ("job", {"id": IDS, "removed": [True], **WHO}, {}),
    ("process", {"job": IDS, "id": IDS, "removed": [True]}, WHO),
]


def pushed(*events):
    return [{**each, "origin": "p"} for each in events]


def picked(fleet, view, *columns):
    return [tuple(row[column] for column in columns) for row in rows(fleet, view)]


def initial_events(fleet, epoch):
    frames = encode_frames(each for _, each in to_events(fleet, epoch))
    return [each for frame in frames for each in parse_frame(frame, 1).items]


@pytest.mark.parametrize("order", [1, -1])
def test_the_schedulers_values_win_and_a_producer_fills_the_gaps(order):
    theirs = job("1", name="mine", state="failed", exit="3", ended=T0, work_total=9)
    fleet = fold(*[job("1", name="train", state="running"), *pushed(theirs)][::order])
    assert picked(fleet, "jobs", "name", "state", "exit", "ended", "work_total") == [
        ("train", "running", None, None, 9)
    ]


def test_a_sync_leaves_what_was_pushed_alone():
    both = [job("2", state="running"), process("2", "step"), node("n1", "free")]
    mine = [job("1", state="running"), process("1", "a"), job("2", state="running"), process("2", "b")]
    fleet = fold(*both, *pushed(*mine, node("n2", "busy")), *synced())
    assert picked(fleet, "jobs", "id", "state") == [("1", "running"), ("2", "unknown")]
    assert (values(fleet, "processes", "id"), values(fleet, "nodes", "id")) == (["a", "b"], ["n2"])


def test_a_producer_cannot_undo_what_the_scheduler_reported():
    own = [node("n", "down"), job("1", state="running"), process("1", "step")]
    mine = [node("n", "free"), node("n", removed=True), job("1", user="ann"), process("1", "a")]
    fleet = fold(*own, *pushed(*mine, process("1", "step", removed=True), job("1", removed=True)))
    assert picked(fleet, "jobs", "state", "user") == [("running", None)]
    assert (values(fleet, "processes", "id"), values(fleet, "nodes", "state")) == (["step"], ["down"])


def test_a_producers_time_neither_sets_nor_moves_the_clock():
    fleet = fold(*pushed(exchange(50)))
    clock = fleet.clusters["test"].clock
    assert (clock.is_set, clock.now) == (False, WALL)
    feed(fleet.streams[0], tick(0), *pushed(exchange(100), job("1", 200)))
    assert (clock.now, values(fleet, "exchanges", "started")) == (T0, [T0 + 50, T0 + 100])


@pytest.mark.parametrize("mark", [pushed, lambda *events: events])
def test_what_is_reported_under_an_alias_belongs_to_the_job_in_any_order(mark):
    reported = mark(process("28", "a"), event("phase", job="28", id="load"), exchange(job="28", elapsed_s=99))
    for events in permutations([job("2_3", state="running", aliases=["28"]), *pushed(job("28", user="bo")), *reported]):
        fleet = fold(*events)
        assert picked(fleet, "jobs", "id", "user", "slow_exchanges") == [("2_3", "bo", 1)]
        assert [len(rows(fleet, view, "job:2_3")) for view in ("processes", "phases", "exchanges")] == [1, 1, 1]


def test_a_job_keeps_its_own_id_though_another_lists_it_as_an_alias():
    fleet = fold(job("2", state="running"), job("2_9", parent="2", aliases=["2"]), *pushed(process("2", "a")))
    assert values(fleet, "processes", "job") == ["2"]


def test_progress_is_timed_on_the_sources_clock():
    fleet = fold(process("1", "a", work_done=1), tick(0))
    [record] = fleet.clusters["test"].jobs.processes
    assert record.seen_progress == T0
    feed(fleet.streams[0], process("1", "a", 5, work_done=2), job("1", 6, work_done=2), process("1", "a", 9, pid=1))
    [record] = fleet.clusters["test"].jobs.processes
    assert (record.seen_progress, fleet.clusters["test"].jobs.by_id["1"].seen_progress) == (T0 + 5, T0 + 6)


def test_what_a_restarted_relay_no_longer_knows_does_not_stay_live():
    mine = pushed(job("1", state="running"), process("1", "a"), node("n", "busy"))
    viewer = fold(*initial_events(fold(tick(0), *mine), "first"), *initial_events(fold(tick(9)), "second"))
    assert (values(viewer, "jobs", "state"), values(viewer, "processes", "stale")) == (["unknown"], [True])
    assert rows(viewer, "nodes") == []


def without_empty_labels(value):
    """Labels that were all removed show as those that were never given do."""
    if isinstance(value, dict):
        return {key: without_empty_labels(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return [without_empty_labels(each) for each in value]
    return replace(value, labels=None) if getattr(value, "labels", None) == {} else value


def records(fleet):
    [cluster] = fleet.clusters.values()
    jobs = cluster.jobs
    reports = {job_id: jobs.reports_of(job_id) for job_id in jobs.by_id}
    return without_empty_labels((cluster.nodes.by_id, jobs.by_id, reports, jobs.processes.by_job, jobs.phases.by_job))


@given(events=streams(PUSHED_TOO), join=st.integers(0, 60))
def test_a_model_rebuilt_from_to_events_at_any_point_ends_up_the_same(events, join):
    first = fold(tick(0), *events[:join])
    late = Fleet()
    stamped = [{**each, "at": first.clusters["test"].clock.now} for each in initial_events(first, "epoch")]
    feed(late.add_stream("test", is_live=False), *stamped, *events[join:])
    feed(first.streams[0], *events[join:])
    assert records(late) == records(first)
