"""What viewers are sent, without sockets."""

from contextlib import ExitStack

from hypothesis import given
from hypothesis import strategies as st

from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import parse_frame
from jobtop.relay.broadcast import Broadcast
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.files.events import EventFileSource
from tests.events import WALL, comparable, event, every_view, exchange, feed, fold, job, node, states, tick, values
from tests.strategies import streams


class Relay:
    def __init__(self, *names, **options):
        sources = [(name, EventFileSource("test", SourceOptions())) for name in names or [None]]
        self.session = Session(Fleet(**options), sources, wall=lambda: WALL)
        self.fleet = self.session.fleet
        self.broadcast = Broadcast(self.session)

    def apply(self, *events, stream=0):
        feed(self.fleet.streams[stream], *events)


class Viewer:
    def __init__(self, name=None):
        self.fleet = Fleet()
        self.stream = self.fleet.add_stream("ws://relay", name)
        self._connection = ExitStack()

    def connect(self, relay):
        self._relay, self._queue = relay, self._connection.enter_context(relay.broadcast.add_viewer())
        self._apply(self._queue.initial_frames)
        return self

    def disconnect(self):
        self.catch_up()
        self._connection.close()
        self.stream.set_link("down", "cut", WALL)

    def catch_up(self):
        self._relay.broadcast.flush()
        self._apply(iter(self._queue.next_frame, None))
        assert not self.stream.rejections
        return self.fleet

    def _apply(self, frames):
        for frame in frames:
            self.stream.apply_batch(parse_frame(frame, 1), WALL)


@given(events=streams(), join=st.integers(0, 60))
async def test_a_late_viewer_shows_what_one_that_was_there_all_along_shows(events, join):
    relay = Relay()
    early = Viewer().connect(relay)
    relay.apply(*events[:join])
    late = Viewer().connect(relay)
    relay.apply(*events[join:])
    assert every_view(early.catch_up()) == comparable(fold(*events))
    assert every_view(late.catch_up()) == comparable(fold(*events))


@given(events=streams(), leave=st.integers(0, 30), away=st.integers(0, 30))
async def test_reconnecting_neither_loses_nor_repeats_anything(events, leave, away):
    relay = Relay()
    viewer = Viewer().connect(relay)
    relay.apply(*events[:leave])
    viewer.disconnect()
    relay.apply(*events[leave : leave + away])
    viewer.connect(relay)
    relay.apply(*events[leave + away :])
    assert every_view(viewer.catch_up()) == comparable(relay.fleet)


async def test_a_node_removed_meanwhile_is_gone_even_while_the_source_syncs():
    relay = Relay()
    viewer = Viewer().connect(relay)
    relay.apply(event("sync", 0, stage="begin"), node("a", "busy"))
    viewer.disconnect()
    relay.apply(node("a", removed=True))
    assert values(viewer.connect(relay).catch_up(), "nodes", "id") == []


async def test_rows_that_the_relay_dropped_meanwhile_show_as_a_gap():
    relay = Relay(keep=2)
    viewer = Viewer().connect(relay)
    relay.apply(exchange(0, id="a", life="start"))
    viewer.disconnect()
    relay.apply(exchange(1, id="a"), *[exchange(2)] * 9)
    fleet = viewer.connect(relay).catch_up()
    assert [(row.seq, row.status, row.missed_before) for row in fleet.log.rows] == [
        (1, "lost", 0),
        (9, "ok", 7),
        (10, "ok", 0),
    ]


async def test_a_viewer_keeps_its_own_past_when_the_relay_restarts():
    first, second = Relay(), Relay()
    viewer = Viewer().connect(first)
    first.apply(node("a", "busy", 0), node("b", "busy"), exchange(10))
    viewer.disconnect()
    viewer.stream.tick(WALL + 30)
    second.apply(node("a", "free", 40), exchange(40))
    viewer.connect(second)
    second.apply(tick(60))
    fleet = viewer.catch_up()
    assert states(fleet)["busy"] == (0, 2)
    assert values(fleet, "exchanges", "seq") == [1, 2]
    assert fleet.clusters["test"].activity.total[:2] == (20, 20)
    assert fleet.clusters["test"].activity.total.unseen == 30


async def test_several_sources_keep_their_names_and_their_combined_peaks():
    relay = Relay("a", "b")
    relay.apply(node("n", "busy", 0), stream=0)
    relay.apply(node("n", "busy", 0), node("n", "free"), stream=1)
    assert every_view(Viewer().connect(relay).catch_up()) == every_view(relay.fleet)
    assert list(Viewer("site").connect(relay).catch_up().clusters) == ["site/a", "site/b"]


async def test_a_lone_source_gets_the_viewers_name_and_stays_labelled_as_simulated():
    relay = Relay()
    relay.apply(event("source", name="demo", simulated=True))
    assert Viewer("prod").connect(relay).catch_up().clusters["prod"].is_simulated


async def test_a_source_without_times_leaves_the_viewers_clock_to_its_first_ts():
    relay = Relay()
    relay.apply(node("a", "busy"), job("1", state="failed"), exchange(id="x", life="start"))
    viewer = Viewer().connect(relay)
    assert not viewer.catch_up().clusters["test"].clock.is_set
    relay.apply(tick(0), tick(5))
    assert every_view(viewer.catch_up()) == every_view(relay.fleet)
