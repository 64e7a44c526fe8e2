import json

import pytest

from jobtop.model.fleet import Fleet
from jobtop.model.stream import MAX_CAUSES, NewerProtocol
from jobtop.protocol.events import EVENT_TYPES, LATER_FIELDS
from jobtop.protocol.framing import parse_frame
from tests.events import T0, WALL, event, exchange, feed, fold, job, node, process, rows, states, values


def causes(fleet):
    return [str(rejection) for rejection in fleet.streams[0].rejections.values()]


@pytest.mark.parametrize("spelling", ["TO_BE_REMOVED", "to-be-removed", "To be removed"])
def test_enum_values_ignore_case_and_separators(spelling):
    assert states(fold({"type": "Node", "id": "a", "state": spelling}))["to_be_removed"] == (1, 1)


def test_an_integer_id_is_its_decimal_string_everywhere():
    fleet = fold(job(42, aliases=[7], nodes=[1], parent=3), job("42", name="x"), process(42, 1, exit=0))
    [row] = rows(fleet, "jobs")
    assert (row["id"], row["name"], row["aliases"], row["nodes"], row["parent"]) == ("42", "x", ("7",), ("1",), "3")
    assert values(fleet, "processes", "exit") == ["0"]


def test_a_whole_number_may_be_written_with_a_point():
    [row] = rows(fold(process(42.0, 1.0, pid=8812.0, exit=0.0)), "processes")
    assert (row["job"], row["id"], repr(row["pid"]), row["exit"]) == ("42", "1", "8812", "0")


@pytest.mark.parametrize("time", [T0, "2023-11-14T22:13:20Z", "2023-11-15t00:13:20.000000000+02:00"])
def test_times_are_epoch_seconds_or_rfc_3339(time):
    assert values(fold(job("1", started=time)), "jobs", "started") == [T0]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (job("1", started=T0 * 1000), "job.started: looks like milliseconds"),
        (job("1", started="2023-11-14T22:13:20"), "job.started: expected epoch seconds, or RFC 3339 with an offset"),
        (job(True), "job.id: expected an id"),
        (job("x" * 513), "job.id: expected an id"),
        ({"type": "job"}, "job: missing required field id"),
        (job("1", cpus="8"), "job.cpus: expected int | float | null, got '8'"),
        (job("1", cpus=-1), "job.cpus: expected int >= 0"),
        (job("1", nodes="n1"), "job.nodes: expected array | null"),
        (node("new"), "node.state: required for a new node"),
        (node("new", "melting"), "node.state: expected one of"),
        (exchange(life="start"), "exchange.id: required"),
        (event("sync", stage="begin", scope=["pods"]), "sync.scope: expected one of"),
        (event("phase", job="1", id="1", metrics={"a": "b"}), "phase.metrics: expected"),
        ({"id": "1"}, "type: expected"),
        (7, "expected an event object"),
    ],
)
def test_a_bad_event_is_rejected_alone_with_its_place_and_cause(bad, cause):
    fleet = fold(node("a", "busy"), bad, node("b", "busy"))
    assert states(fleet)["total"] == (2, 2)
    assert rows(fleet, "jobs") == []
    [reported] = causes(fleet)
    assert reported.startswith(f"line 2: {cause}")


def test_a_rejected_event_does_not_move_the_clock():
    assert fold(node("a", "busy", 0), node("b", at_s=50)).clusters["test"].clock.now == T0


def test_one_cause_is_reported_once_whatever_the_values():
    [reported] = causes(fold(*(node("a", f"state{n}") for n in range(MAX_CAUSES * 2))))
    assert reported.endswith(f"got 'state0' (and {MAX_CAUSES * 2 - 1} more like it)")


def test_unknown_fields_are_ignored_and_unknown_types_counted():
    stream = fold(node("a", "busy", colour="red"), event("weather")).streams[0]
    assert (stream.accepted, stream.skipped, stream.rejected) == (1, 1, 0)


def test_long_text_is_cut_with_a_mark():
    names = values(fold(job("1", name="x" * 4096), job("2", name="x" * 4097)), "jobs", "name")
    assert names == ["x" * 4096, "x" * 4095 + "…"]


def test_a_newer_protocol_is_refused():
    with pytest.raises(NewerProtocol, match="protocol 2"):
        feed(fold().streams[0], event("source", protocol=2, link="degraded"))


@pytest.mark.parametrize(
    ("frame", "count"),
    [
        (b'{"a":1}', 1),
        (b'[{"a":1},\n{"a":2}]', 2),
        (b'\xef\xbb\xbf{"a":1}\r\n\r\n{"a":2}\r\n', 2),
        (b'{"a":1}\nnot json\n{"a":2}', 3),
        (b" \n", 0),
        (b"[" * 100_000, 1),
    ],
    ids=["object", "array", "lines", "bad line", "blank", "deep nesting"],
)
def test_a_frame_holds_an_object_an_array_or_lines(frame, count):
    assert len(parse_frame(frame, 1).items) == count


def test_what_pythons_json_writes_that_is_not_json_costs_no_other_event():
    events = [job("1", cpus=float("nan")), job("2", name='caf\udce9 "NaN" \\ud800 😀'), job("3", cpus=-float("inf"))]
    fleet = fold(*parse_frame(json.dumps(events).encode(), 1).items)
    assert values(fleet, "jobs", "name") == ['caf\ufffd "NaN" \\ud800 😀']
    assert causes(fleet) == ["line 1: job.cpus: expected int | float | null, got 'NaN' (and 1 more like it)"]


def test_a_removal_may_null_the_state():
    assert rows(fold(node("a", "busy"), {**node("a", removed=True), "state": None}), "nodes") == []


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_deep_nesting_in_any_field_costs_only_its_own_event(opening):
    deep = opening * 1000 + b"1" + (b"]" if opening == b"[" else b"}") * 1000
    for tag, kind in EVENT_TYPES.items():
        state = b"free" if tag == "node" else b"running"
        for field in ("type", *kind.__struct_fields__):
            bad = b'{"type":"%s","id":"2","job":"1","epoch":"e","state":"%s","%s":%s}' % (
                tag.encode(),
                state,
                field.encode(),
                deep,
            )
            stream = Fleet().add_stream("test")
            stream.apply_batch(parse_frame(b'[%s,{"type":"job","id":"1"}]' % bad, 1), WALL)
            is_accepted = field in LATER_FIELDS.get(tag, ())
            assert (stream.accepted, stream.rejected) == ((2, 0) if is_accepted else (1, 1)), (tag, field)
