"""Chains of relays, with their links cut and their relays restarted at any point. No sockets, so that it is exact."""

from contextlib import ExitStack
from random import Random

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import SCOPES
from jobtop.protocol.framing import Batch
from jobtop.relay.broadcast import Broadcast
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.websocket import WebSocketSource
from tests.events import WALL, comparable, every_view, exchange, feed, rows, values
from tests.strategies import streams


class Hop:
    """A relay or a viewer, and its link to the relay before it."""

    def __init__(self):
        never_read = WebSocketSource("ws://relay.invalid", SourceOptions())
        self.session = Session(Fleet(), [(None, never_read)], wall=lambda: WALL)
        self.fleet, self.stream = self.session.fleet, self.session.fleet.streams[0]
        self.broadcast = Broadcast(self.session)
        self._connection, self._upstream, self._unread = ExitStack(), None, []

    def read(self, upstream, count=None):
        """Connect if need be, and apply so many events, or all that there are."""
        if self._upstream is None:
            self._upstream, self._queue = upstream, self._connection.enter_context(upstream.broadcast.add_viewer())
            self._unread = [event for frame in self._queue.initial_frames for event in orjson.loads(frame)]
        upstream.broadcast.flush()
        self._unread += [event for frame in iter(self._queue.next_frame, None) for event in orjson.loads(frame)]
        events = self._unread[:count]
        del self._unread[:count]
        self.stream.apply_batch(Batch(events), WALL)
        assert (self.stream.rejections, self.stream.ignored) == ({}, {})

    def cut(self):
        self._connection.close()
        self._upstream = None
        self.stream.set_link("down", "cut", WALL)


class Chain:
    def __init__(self, length):
        self.hops = [Hop() for _ in range(length)]
        self.hops[0].stream.given_name = "lab"

    def apply(self, *events):
        feed(self.hops[0].stream, *events)

    def read(self, index, count=None):
        self.hops[index].read(self.hops[index - 1], count)

    def restart(self, index):
        self.hops[index].cut()
        self.hops[index + 1].cut()
        self.hops[index] = Hop()
        self.hops[index].stream.given_name = "lab" if index == 0 else None

    def settle(self):
        """Let everything arrive, and return the viewer's model."""
        for index in range(1, len(self.hops)):
            self.read(index)
        return self.hops[-1].fleet

    def disturb(self, random):
        for _ in range(random.randrange(6)):
            index, chance = random.randrange(1, len(self.hops)), random.random()
            if chance < 0.7:
                self.read(index, random.choice([1, 2, 3, 5, 8, 13, None]))
            elif chance < 0.9 or index == len(self.hops) - 1:
                self.hops[index].cut()
            else:
                self.restart(index)


def without_source(views):
    """A viewer that first connects while all is down knows the source only by its relay's address."""
    for row in (row for table in views.values() for row in table if isinstance(row, dict)):
        row.pop("source", None)
    return views


def health(fleet):
    [cluster] = fleet.clusters.values()
    return [(cluster.links[scope].state, scope in cluster.partial - cluster.syncing) for scope in SCOPES]


@settings(max_examples=150)
@given(events=streams(), length=st.integers(2, 5), seed=st.integers(0, 2**32))
async def test_whatever_is_cut_or_restarted_the_viewer_ends_with_what_the_first_relay_holds(events, length, seed):
    chain, random = Chain(length), Random(seed)
    for event in events:
        chain.apply(event)
        chain.disturb(random)
    viewer, first = chain.settle(), chain.hops[0].fleet
    assert without_source(every_view(viewer)) == without_source(comparable(first))
    assert health(viewer) == health(first)
    assert [cluster.exchanges.missed for cluster in viewer.clusters.values()] == [0]


@settings(max_examples=50)
@given(before=streams(), length=st.integers(2, 4), seed=st.integers(0, 2**32), count=st.integers(1, 20))
async def test_after_the_first_relay_restarts_the_viewer_has_its_rows_once_below_its_own(before, length, seed, count):
    chain, random = Chain(length), Random(seed)
    chain.apply(*before)
    kept = values(chain.settle(), "exchanges", "id")
    chain.restart(0)
    for number in range(count):
        chain.apply(exchange(9000 + number, id=f"new{number}", life="start"), exchange(9001, id=f"new{number - 1}"))
        chain.disturb(random)
    seen = [(row["id"], row["status"]) for row in rows(chain.settle(), "exchanges")]
    assert [id for id, _ in seen[: len(kept)]] == kept
    assert seen[len(kept) :] == [(row["id"], row["status"]) for row in rows(chain.hops[0].fleet, "exchanges")]


async def test_an_end_is_not_lost_when_the_link_drops_again_during_the_catch_up():
    chain = Chain(2)
    chain.apply(exchange(0, id="a", life="start"))
    chain.settle()
    chain.hops[1].cut()
    chain.apply(exchange(3, id="a"))
    chain.read(1, 2)
    chain.hops[1].cut()
    assert [(row["status"], row["elapsed_s"]) for row in rows(chain.settle(), "exchanges")] == [("ok", 3)]


async def test_an_exchange_that_outlives_the_first_relay_closes_its_old_row():
    chain = Chain(3)
    chain.apply(exchange(0, id="a", life="start"))
    chain.settle()
    chain.restart(0)
    chain.apply(exchange(0, id="a", life="start"))
    chain.settle()
    chain.apply(exchange(7, id="a"), exchange(8, elapsed_s=1))
    viewer = chain.settle()
    assert [(row["status"], row["elapsed_s"]) for row in rows(viewer, "exchanges")] == [("ok", 7), ("ok", 1)]
    assert [cluster.exchanges.missed for cluster in viewer.clusters.values()] == [0]


async def test_a_source_that_numbers_its_rows_is_not_repeated_when_the_first_relay_restarts():
    chain, numbered = Chain(3), [exchange(seq, epoch="scheduler", seq=seq) for seq in (1, 2, 3)]
    chain.apply(*numbered[:2])
    chain.settle()
    chain.restart(0)
    chain.settle()
    chain.apply(*numbered)
    assert values(chain.settle(), "exchanges", "seq") == [1, 2, 3]
