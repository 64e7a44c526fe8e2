"""Typed events become plain data, and pass the same validation as any other."""

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Exchange, Job, Node, Sync
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.protocol.validation import validate_events
from tests.events import WALL, job, values


def fleet_after(batch):
    fleet = Fleet()
    fleet.add_stream("test", is_live=False).apply_batch(batch, WALL)
    return fleet


def test_a_typed_event_keeps_its_nulls_and_leaves_out_what_is_absent():
    events = [Node(id="a", state="free", reason=None), Exchange(name="Ask", job=None), Sync(stage="end", scope=())]
    batch = Batch.of(iter(events), "poll", 3)
    assert batch.items[:2] == [
        {"type": "node", "id": "a", "state": "free", "reason": None},
        {"type": "exchange", "name": "Ask"},
    ]
    assert batch.location(1) == "poll 3"
    assert validate_events(batch.items) == events


def test_the_items_of_a_tuple_are_normalized_as_a_lists_are():
    fleet = fleet_after(Batch.of([Job(id="1", nodes=(7, "n"), log_files=("x" * 5000,))]))
    assert values(fleet, "jobs", "nodes") == [("7", "n")]
    assert values(fleet, "jobs", "log_files") == [("x" * 4095 + "…",)]


def test_a_value_that_is_nested_too_deep_costs_only_its_own_event():
    nested = []
    for _ in range(20_000):
        nested = [nested]
    fleet = fleet_after(Batch.of([Job(id="1", name=nested), Job(id="2")]))
    assert (values(fleet, "jobs", "id"), list(fleet.streams[0].rejections)) == (["2"], ["job.name: expected text"])


def test_a_bad_value_or_unreadable_input_costs_only_its_own_event():
    events = [Job(id="1", cpus=-1), Job(id="2", name=object()), Unreadable("torn"), job("3"), Job(id="4")]
    fleet = fleet_after(Batch.of(events))
    assert values(fleet, "jobs", "id") == ["3", "4"]
    assert list(fleet.streams[0].rejections) == ["job.cpus: expected int >= 0", "job.name: expected text", "torn"]
