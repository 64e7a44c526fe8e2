"""Typed events become plain data, and pass the same validation as any other."""

import orjson
import pytest

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Exchange, Job, Node, Sync
from jobtop.protocol.framing import Batch, Unreadable, ValidItems, parse_frame, parse_line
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


@pytest.mark.parametrize(
    "frame",
    [
        b'[{"ts":5,"id":"a","type":"node","state":"free","cpus":2.0,"reason":null},{"type":"exchange"}]',
        b'{"type":"job","id":"1","name":"first","name":"\\ud83d\\ude00","used":{"other":[1],"cpu_s":3}}',
        b'{"type":"job","id":"1","name":"\\udc00"}',
        b'{"type":"job","id":"1","name":"\xff"}',
        b'{"type":"job","id":"1","cpus":99999999999999999999999}',
        b'{"type":"job","id":"1","used":{"other":%s}}' % (b"[" * 50_000),
        b'{"type":"phase","id":"1","job":"1","metrics":{"n":99999999999999999999999}}',
        b"[]",
    ],
    ids=lambda frame: repr(frame[:60]),
)
def test_a_frame_gives_the_same_events_as_its_plain_data(frame):
    assert repr(validate_events(parse_frame(frame, 1).items)) == repr(validate_events(parse_line(frame)))


def test_a_frame_of_valid_events_can_be_sliced_and_still_read_as_plain_data():
    plain = [{"type": "job", "id": str(number)} for number in range(700)]
    _, last = parse_frame(orjson.dumps(plain), 1).slices()
    assert isinstance(last.items, ValidItems)
    assert (list(last.items), last.items[-1]) == (plain[500:], plain[-1])
    assert validate_events(last.items) == validate_events(plain[500:])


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
