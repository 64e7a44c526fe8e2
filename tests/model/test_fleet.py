"""Several clusters together: their names, identities and combined figures."""

from jobtop.model.fleet import Fleet
from jobtop.model.stream import MAX_SOURCES
from tests.events import (
    event,
    exchange,
    feed,
    fold,
    job,
    node,
    states,
    tick,
    values,
)


def test_a_source_is_named_by_the_user_else_its_opening_event_else_its_address():
    fleet = Fleet()
    feed(fleet.add_stream("ws://a", "mine"), event("source", name="theirs"))
    feed(fleet.add_stream("ws://b"), event("source", name="theirs"), event("source", name="renamed"))
    feed(fleet.add_stream("ws://c"), node("a", "free"), event("source", name="too late"))
    feed(fleet.add_stream("ws://d"), event("source", name="theirs"))
    feed(fleet.add_stream("ws://e", "site"), node("a", "free", source="east"))
    assert list(fleet.clusters) == ["mine", "theirs", "ws://c", "theirs#2", "site/east"]


def test_the_source_is_part_of_every_identity():
    fleet = fold(
        *(job("1", source=name, state="running") for name in "ab"),
        exchange(0, id="x", life="start", source="a"),
        exchange(1, id="x", source="b"),
        job("1", source="a", removed=True),
    )
    assert values(fleet, "jobs", "source") == ["b"]
    assert values(fleet, "exchanges", "status") == ["open", "ok"]


def test_combined_peaks_are_those_of_the_combined_table():
    fleet = fold(node("n", "busy", source="a"), node("n", "free", source="a"), node("n", "busy", source="b"))
    assert states(fleet)["busy"] == (1, 1)
    assert states(fleet, "source:a")["busy"] == (0, 1)
    assert states(fleet)["total"] == (2, 2)


def test_node_seconds_add_up_each_on_its_own_clock():
    fleet = Fleet()
    feed(fleet.add_stream("a", is_live=False), node("n", "busy", 0), tick(30))
    feed(fleet.add_stream("b", is_live=False), node("n", "free", 90_000), tick(90_010))
    assert values(fleet, "activity", "active_percent") == [75] * 4


def test_endless_new_sources_are_refused():
    fleet = fold(*(node("n", "busy", source=str(n)) for n in range(MAX_SOURCES + 5)))
    assert (len(fleet.clusters), fleet.streams[0].rejected) == (MAX_SOURCES, 5)
