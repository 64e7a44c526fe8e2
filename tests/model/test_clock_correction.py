"""Wrong times and silent servers on a live stream, second by second."""

import pytest

from jobtop.history.history import FleetHistory
from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch, parse_frame
from jobtop.relay.broadcast import Broadcast
from jobtop.relay.ingest import ProducerConnection
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.websocket import WebSocketSource
from jobtop.timing.steps import run_steps
from jobtop.views.health import clock_warnings, cluster_problem
from tests.events import WALL, event, exchange, feed, job, node, process, rows, values


class Live:
    """A relay on a live source, whose clock and the machine's can each be wrong."""

    def __init__(self, skew_s=0):
        self.true_time, self.skew_s, self.machine_skew_s = WALL, skew_s, 0
        never_read = WebSocketSource("ws://source.invalid", SourceOptions())
        self.session = Session(Fleet(), [("lab", never_read)], wall=lambda: self.true_time + self.machine_skew_s)
        self.fleet, self.stream = self.session.fleet, self.session.fleet.streams[0]
        self.history = FleetHistory(self.fleet)
        self.session.add_event_listener(self.history.append)
        self.send(node("n", "busy"))

    @property
    def cluster(self):
        return self.fleet.clusters["lab"]

    def send(self, *events, off_s=0):
        stamped = [each | {"ts": self.true_time + self.skew_s + off_s} for each in events]
        feed(self.stream, *stamped, wall=self.session.now())

    def wait(self, seconds, each_second=None):
        for _ in range(seconds):
            self.true_time += 1
            self.session.tick()
            (each_second or (lambda: self.send(event("source"))))()

    def ages(self, fleet=None):
        return {row["id"]: row["elapsed_s"] for row in rows(fleet or self.fleet, "exchanges", "is:open")}

    def warnings(self):
        return " ".join(clock_warnings(self.cluster))


def start(id):
    return exchange(id=id, life="start")


@pytest.mark.parametrize("skew_s", [0, -30, 30, -86400])
@pytest.mark.parametrize("ahead_s", [15, 299, 3600])
@pytest.mark.parametrize("settled_s", [0, 20])
def test_one_time_from_the_future_leaves_ages_true(skew_s, ahead_s, settled_s):
    live = Live(skew_s)
    live.send(start("old"))
    live.wait(settled_s)
    live.send(exchange(), off_s=ahead_s)
    live.wait(8)
    live.send(start("new"))
    live.wait(1)
    assert live.ages() == {"old": settled_s + 9, "new": 1}
    assert f" {ahead_s:,} s" in live.warnings()


def test_a_trusted_clock_is_not_moved_even_for_a_moment():
    live = Live()
    live.wait(1)
    live.send(start("a"))
    live.send(exchange(), off_s=15)
    assert live.ages() == {"a": 0}
    assert "an event's time was 15 s ahead of the others" in live.warnings()


@pytest.mark.parametrize("step_s", [-3600, -30, 30, 3600])
@pytest.mark.parametrize("whose", ["skew_s", "machine_skew_s"])
async def test_ages_are_true_within_ten_seconds_of_a_step_of_either_clock_here_and_for_a_viewer(whose, step_s):
    live, viewer = Live(), Fleet()
    stream, broadcast = viewer.add_stream("ws://relay"), Broadcast(live.session)
    with broadcast.add_viewer() as connection:
        live.wait(10)
        live.send(start("before"))
        live.wait(10)
        setattr(live, whose, step_s)
        live.wait(2)
        live.send(start("during"))
        live.wait(7)
        live.send(start("after"))
        live.wait(1)
        broadcast.flush()
        for frame in [*connection.initial_frames, *iter(connection.next_frame, None)]:
            stream.apply_batch(parse_frame(frame, 1), WALL)
    assert live.ages() == live.ages(viewer) == {"before": 20, "during": 8, "after": 1}
    live.send(exchange(id="before"))
    assert values(live.fleet, "exchanges", "elapsed_s")[0] == 20
    live.wait(5)
    is_ahead = (step_s > 0) == (whose == "skew_s")
    assert f"{'ahead' if is_ahead else 'behind'}, by this machine's" in live.warnings()
    assert live.cluster.activity.total.busy == pytest.approx(35, abs=2)


@pytest.mark.parametrize("step_s", [-3600, -30, 30, 3600])
def test_the_past_can_be_shown_after_a_step(step_s):
    live = Live()
    live.wait(60)
    live.send(start("a"))
    live.wait(10)
    live.skew_s = step_s
    live.wait(20)
    for back_s, ages in ((5, {"a": 25}), (25, {"a": 5}), (40, {})):
        assert live.ages(run_steps(live.history.seek(live.history.end - back_s)).fleet) == ages
    assert live.history.end - live.history.start == 90


def test_late_events_do_not_set_the_clock_back():
    live = Live()
    live.send(start("a"))
    for late_s in (40, 25, 60, 10, 90, 33, 70, 20):
        live.wait(1, lambda late_s=late_s: live.send(exchange(), off_s=-late_s))
    assert (live.ages(), live.warnings()) == ({"a": 8}, "")


def test_a_link_that_lags_and_catches_up_changes_no_elapsed_time():
    live = Live()
    live.wait(10)
    live.send(start("a"))
    live.wait(30, lambda: None)
    live.wait(10, lambda: live.send(event("source"), off_s=-30))
    for lag_s in range(27, -1, -3):
        live.wait(1, lambda lag_s=lag_s: live.send(event("source"), off_s=-lag_s))
    assert live.ages() == {"a": 50}


def test_a_replay_that_is_faster_than_life_moves_the_clock():
    live = Live()
    for second in range(1, 11):
        live.wait(1, lambda second=second: live.send(event("source"), off_s=10 * second))
    assert live.cluster.clock.now == WALL + 110


@pytest.mark.parametrize("skew_s", [-30, 30])
def test_a_producers_times_are_moved_to_the_sources_clock(skew_s):
    live = Live()
    producer = ProducerConnection(live.session)

    def push(*events):
        live.send(event("source"))
        producer.apply_batch(Batch([each | {"ts": live.true_time + skew_s} for each in events]))

    push(start("first"), process("1", "p", run_started=WALL + skew_s))
    live.wait(8, lambda: push(job("1", state="running")))
    push(start("later"))
    live.wait(1)
    assert live.ages() == {"first": 9, "later": 1}
    assert values(live.fleet, "processes", "run_s") == [9]
    assert f"a producer's clock is 30 s {'ahead' if skew_s > 0 else 'behind'}" in live.warnings()


def test_a_producers_backlog_is_not_mistaken_for_a_wrong_clock():
    live = Live()
    producer = ProducerConnection(live.session)
    producer.apply_batch(Batch([start("old") | {"ts": WALL - 30}]))
    live.wait(8, lambda: producer.apply_batch(Batch([job("1", ts=live.true_time)])))
    assert live.ages() == {"old": 38}
    assert live.warnings().startswith("a producer's first times were 30 s behind; its clock may be wrong")


@pytest.mark.parametrize("is_pushed", [False, True])
def test_ends_that_are_all_reported_equally_late_are_no_step(is_pushed):
    live = Live()
    producer = ProducerConnection(live.session)

    def send(event, off_s=0):
        event = event | {"ts": live.true_time + off_s}
        producer.apply_batch(Batch([event])) if is_pushed else feed(live.stream, event, wall=live.session.now())

    live.wait(1)
    send(start("a"))
    live.wait(20, lambda: send(exchange(elapsed_s=1), off_s=-30))
    assert (live.ages(), live.warnings()) == ({"a": 20}, "")


@pytest.mark.parametrize("greeting", [[], ["garbage"], [event("source", link="up"), event("sync", stage="begin")]])
def test_a_server_that_accepts_and_closes_has_one_age_which_grows(greeting):
    live, ages = Live(), []
    for _ in range(20):
        live.stream.set_link("down", "closed with 1011", live.session.now())
        live.wait(3, lambda: None)
        feed(live.stream, *greeting, wall=live.session.now())
        ages.append(cluster_problem(live.cluster, None).age_s)
    assert ages == list(range(3, 61, 3))
    live.wait(2, lambda: None)
    assert str(cluster_problem(live.cluster, "jobs")).endswith("connected, but no data has come yet")
    live.send(node("n", "free"))
    assert live.cluster.links["nodes"].state == "up"
