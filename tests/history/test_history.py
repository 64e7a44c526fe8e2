"""Going back gives what was on screen then: from the history, from a recording, and from an incident file."""

import gc
import tracemalloc
import weakref
from random import Random
from unittest.mock import patch

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.history import event_store, seek
from jobtop.history import history as history_module
from jobtop.history.history import FleetHistory
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.fleet import Fleet
from jobtop.model.snapshot import snapshot_of
from jobtop.protocol.events import Recording
from jobtop.protocol.framing import Batch, parse_frame
from jobtop.recording.encoder import RecordingEncoder, encode_lines
from jobtop.recording.incident import encode_incident
from jobtop.timing.steps import run_steps
from tests.benchmarks.generator import cluster_events, stream_events
from tests.events import (
    T0,
    WALL,
    comparable,
    every_view,
    exchange,
    feed,
    job,
    node,
    process,
    small_cluster,
    states,
    tick,
    values,
)
from tests.strategies import streams


@pytest.fixture
def tiny_blocks():
    """Make a few dozen events cross blocks, keyframes and cached positions."""
    with (
        patch.object(event_store, "BLOCK_EVENTS", 3),
        patch.object(history_module, "KEYFRAME_EVENTS", 15),
        patch.object(seek, "CACHE_EVENTS", 3),
    ):
        yield


class Watched:
    """A model with its history, and its recording."""

    def __init__(self, *names, is_live=True, budget_bytes=None, **options):
        self.fleet = Fleet(**options)
        self.streams = [self.fleet.add_stream("test", name, is_live=is_live) for name in names or [None]]
        self.history = FleetHistory(self.fleet, budget_bytes)
        self.encoder, self.recorded = RecordingEncoder(self.fleet), []
        for stream in self.streams:
            stream.listener = self._on_event

    def _on_event(self, *applied):
        self.history.append(*applied)
        self.recorded += self.encoder.events_for(*applied)

    def apply(self, *events, stream=0, wall=WALL):
        feed(self.streams[stream], *events, wall=wall)

    def at(self, moment):
        return run_steps(self.history.seek(moment)).fleet

    def replayed(self):
        return opened(b"".join(encode_lines([*self.recorded, *self.encoder.closing_events()])))


def opened(data):
    replay = Watched(is_live=False)
    replay.streams[0].apply_batch(parse_frame(data, 1), WALL + 9999)
    assert not replay.streams[0].rejections
    return replay


def watch(events, **options):
    """Return the watcher, and the model as the dashboard last showed it at each moment, quiet ones included."""
    watched, wall, shown = Watched(**options), WALL, {}
    for event in events:
        if watched.fleet.clusters and (gap_s := event["ts"] - watched.history.end) > 1:
            wall += gap_s // 2
            watched.fleet.tick(wall)
            shown[watched.history.end] = snapshot_of(watched.fleet)
        watched.apply(event, wall=wall)
        shown[watched.history.end] = snapshot_of(watched.fleet)
    return watched, shown


@given(events=streams(), order=st.randoms())
@settings(max_examples=40)
def test_rewinding_in_any_order_shows_what_was_shown(tiny_blocks, events, order):
    watched, shown = watch(events)
    for moment in order.sample(list(shown), len(shown)):
        assert every_view(watched.at(moment)) == comparable(shown[moment])


@given(events=streams())
@settings(max_examples=40)
def test_a_replay_shows_what_the_live_dashboard_showed(tiny_blocks, events):
    watched, shown = watch(events)
    replay = watched.replayed()
    for moment, fleet in shown.items():
        assert every_view(replay.at(moment)) == comparable(fleet)


@given(events=streams(), back_s=st.integers(0, 2000))
@settings(max_examples=40)
def test_an_incident_file_shows_what_was_shown_with_the_senders_slow_rules(tiny_blocks, events, back_s):
    watched, shown = watch(events, slow_rules=SlowRules(2))
    start = watched.history.end - back_s
    pieces = encode_incident(watched.history.snapshot(), start, watched.history.end, Recording(stage="end"))
    watched.apply(node("later", "down", 10**6))
    replay = opened(b"".join(pieces))
    for moment in [moment for moment in shown if moment >= start]:
        assert every_view(replay.at(moment)) == comparable(shown[moment])


def test_the_moment_includes_its_own_events_and_ages_what_is_open():
    watched = Watched()
    watched.apply(node("a", "busy", 0), exchange(0, id="x", life="start"), node("a", "down", 20), exchange(30, id="x"))
    assert [values(watched.at(T0 + s), "nodes", "state") for s in (19.999, 20)] == [["busy"], ["down"]]
    assert values(watched.at(T0 + 15), "exchanges", "elapsed_s") == [15]
    assert states(watched.at(T0 + 15))["down"] == (0, 0)


def test_running_clocks_that_disagree_step_back_together(tiny_blocks):
    watched = Watched("a", "b")
    for second in range(60):
        watched.apply(job("1", second, work_done=second), stream=0)
        watched.apply(job("1", 5000 + second, work_done=second), stream=1)
    history = watched.history
    incident = encode_incident(history.snapshot(), history.start, history.end, Recording(stage="end"))
    for each in (watched, watched.replayed(), opened(b"".join(incident)), watched.replayed().replayed()):
        assert each.history.end - each.history.start == 59
        assert values(each.at(each.history.end - 10), "jobs", "work_done") == [49, 49]


def test_files_keep_to_their_own_times_in_whatever_order_they_were_read(tiny_blocks):
    watched = Watched("late", "early", "untimed", is_live=False)
    watched.apply(*[job("1", second, work_done=second) for second in range(30, 90)], stream=0)
    watched.apply(*[job("1", second, work_done=second) for second in range(60)], stream=1)
    watched.apply(job("1", work_done=0), stream=2)
    assert (watched.history.start, watched.history.end) == (T0, T0 + 89)
    seen = [sorted(values(watched.at(T0 + second), "jobs", "work_done")) for second in (70, 10, 40)]
    assert seen == [[0, 59, 70], [0, 10], [0, 40, 40]]
    assert values(watched.replayed().at(T0 + 70), "jobs", "work_done", "source:early") == [59]


def test_a_source_that_sends_no_times_is_rewound_and_replayed_on_this_machines_clock():
    watched = Watched()
    watched.apply(node("a", "busy"))
    watched.apply(node("a", "free"), wall=WALL + 30)
    watched.fleet.tick(WALL + 40)
    for each in (watched, watched.replayed()):
        assert values(each.at(WALL + 20), "nodes", "state") == ["busy"]
        assert values(each.fleet, "activity", "active_percent")[-1] == 75


def test_what_came_before_a_first_ts_in_the_past_is_part_of_every_moment():
    watched = Watched()
    watched.apply(node("a", "busy"), exchange(id="x", life="start"))
    watched.apply(tick(0), node("a", "free", 10), tick(20))
    for each in (watched, watched.replayed()):
        assert (each.history.start, each.history.end) == (T0, T0 + 20)
        assert values(each.at(T0 + 5), "nodes", "state") == ["busy"]
        assert every_view(each.fleet) == comparable(watched.fleet)


def test_past_the_budget_the_oldest_is_dropped_and_the_rest_is_complete(monkeypatch):
    monkeypatch.setattr(history_module, "KEYFRAME_EVENTS", 4000)
    watched = Watched(budget_bytes=900_000, keep=3000)
    for second in range(100):
        watched.apply(*[exchange(second, name=f"op{n % 7}", details=f"{second}/{n}") for n in range(500)])
        assert watched.history.size_bytes <= 900_000
    start = watched.history.start
    assert T0 < start < T0 + 80
    assert values(watched.at(start + 1), "exchanges", "details", "/499") == [
        f"{second}/499" for second in range(int(start - T0) - 4, int(start - T0) + 2)
    ]
    assert watched.at(T0).clusters["test"].clock.now == start


def test_the_size_that_the_budget_counts_is_near_the_memory_that_is_held(monkeypatch):
    monkeypatch.setattr(history_module, "KEYFRAME_EVENTS", 4000)
    random, fleet = Random(1), Fleet(keep=3000)
    stream = fleet.add_stream("test", is_live=False)
    tracemalloc.start()
    try:
        history = FleetHistory(fleet)
        stream.listener = history.append
        stream.apply_batch(Batch(list(cluster_events(1000, 200))), WALL)
        for second in range(200):
            events = [*stream_events(random, 200, 1000, 200, ts=T0 + second, serial=second)]
            events += [process(1_000_000 + n, "p", rss_bytes=random.randrange(2**30)) for n in range(0, 200, 4)]
            stream.apply_batch(Batch(orjson.loads(orjson.dumps(events))), WALL)
        counted_bytes, before_bytes = history.size_bytes, tracemalloc.get_traced_memory()[0]
        history = stream.listener = None
        gc.collect()
        held_bytes = before_bytes - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.75 < counted_bytes / held_bytes < 1.35


def test_a_dropped_moment_is_freed_without_the_collector():
    watched = Watched()
    watched.apply(*small_cluster())
    gc.disable()
    try:
        moment = watched.at(T0)
        references = [weakref.ref(each) for each in (moment, moment.log, *moment.clusters.values())]
        del moment
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_a_recording_keeps_the_users_slow_rules_though_a_closing_event_has_no_name():
    watched = Watched(slow_rules=SlowRules(100, {"db": 1}))
    watched.apply(exchange(0, id="x", life="start", name="db"), exchange(5, id="x"), exchange(60, elapsed_s=50))
    assert values(watched.replayed().fleet, "exchanges", "slow") == [True, False]


def test_an_incident_may_end_before_the_history_does():
    watched = Watched()
    watched.apply(*[job("1", second, work_done=second) for second in range(100)])
    replay = opened(b"".join(encode_incident(watched.history.snapshot(), T0 + 20, T0 + 50, Recording(stage="end"))))
    assert (replay.history.start, replay.history.end) == (T0 + 20, T0 + 50)
    assert values(replay.fleet, "jobs", "work_done") == [50]
