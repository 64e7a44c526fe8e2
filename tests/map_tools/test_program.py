"""The shapes of foreign messages, and the starting program that is guessed from them."""

import json

import jq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.map_tools.fields import MAX_FIELDS, MAX_VALUES
from jobtop.map_tools.program import describe_shapes, starting_program
from jobtop.map_tools.shapes import MAX_SHAPES, Survey
from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch
from jobtop.text.sanitize import sanitize

BIG_ID = 9007199254740993123
NOON = "2026-01-01T12:00:00Z"


def survey_of(messages):
    survey = Survey()
    for message in messages:
        survey.add(message if isinstance(message, bytes) else json.dumps(message).encode())
    return survey


def output_for(messages):
    survey = survey_of(messages)
    return "\n".join([*describe_shapes(survey), starting_program(survey)])


def mapped(messages, later=()):
    """Return the events that the whole output gives as a map, having checked that the model takes each as it is."""
    program = jq.compile(output_for(messages) + "\n| tojson")
    texts = [text for message in [*messages, *later] for text in program.input_text(json.dumps(message))]
    events = [json.loads(text) for text in texts]
    stream = Fleet().add_stream("test", is_live=False)
    stream.apply_batch(Batch(events), 0)
    assert (stream.rejections, stream.skipped, stream.ignored) == ({}, 0, {})
    return events


def picked(events, *fields):
    return [tuple(event.get(field) for field in fields) for event in events]


def test_shapes_have_a_count_an_example_and_the_values_that_tell_them_apart():
    messages = [{"type": f"task.{state}", "n": 1} for state in ("started", "started", "failed")]
    messages += [{"a": 1, "b": 2}, {"a": 1, "b": 2, "optional": 3}, b"plain text"]
    shown = "\n".join(describe_shapes(survey_of(messages)))
    assert "6 messages, with 2 shapes" in shown
    assert 'Shape 1, 3 messages: .type begins with "task."' in shown
    assert ".type: task.started (2), task.failed (1)" in shown
    assert 'Shape 2, 2 messages: objects with a, b\n#   Example: {"a": 1, "b": 2}' in shown
    assert "not JSON: plain text" in shown


def test_a_kind_that_only_says_event_is_not_listed_as_distinguishing():
    assert ".type: event" not in output_for([{"type": "event", "event": {"kind": "job.started"}}])


def test_a_list_of_events_with_milliseconds_and_large_ids():
    job = {"id": BIG_ID, "name": "train", "team": "ml"}
    events = [
        {"kind": "JobStarted", "at": 1766000000500, "job": job, "host": "n1"},
        {"kind": "node.down", "at": 1766000001000, "host": "n1"},
        {"kind": "rpc", "at": 1766000002000, "method": "Get", "latency_ms": 250, "status": "error"},
    ]
    for messages in ([{"seq": 1, "events": events}, {"seq": 2, "events": []}], [events, []]):
        started, down, call = mapped(messages)
        assert picked([started], "type", "id", "ts", "state", "nodes", "labels") == [
            ("job", str(BIG_ID), 1766000000.5, "running", ["n1"], {"team": "ml"})
        ]
        assert picked([down], "type", "id", "state") == [("node", "n1", "down")]
        assert picked([call], "type", "name", "elapsed_s", "life") == [("exchange", "Get", 0.25, "error")]


def test_tasks_with_dotted_keys_find_their_job_in_a_list():
    def task(number, state):
        related = [{"x.role": "flow", "x.id": "f"}, {"x.role": "flow-run", "x.id": "r1"}]
        resource = {"x.id": "t1", "x.name": "load", "x.state-type": state.upper()}
        event = {"id": number, "occurred": NOON, "event": f"x.task-run.{state}", "resource": resource}
        return {"type": "event", "event": event | {"related": related}}

    events = mapped([{"type": "auth_success"}, task(1, "Pending"), task(2, "Running"), task(3, "Failed")])
    assert {(event["id"], event["job"], event["name"]) for event in events} == {("t1", "r1", "load")}
    assert [event["life"] for event in events if event["type"] == "exchange"] == ["start", "error"]
    assert picked(events[-1:], "type", "state", "run_ended") == [("process", "FAILED", NOON)]


def test_a_kubernetes_watch():
    def change(verb, kind, name, **status):
        return {"type": verb, "object": {"kind": kind, "metadata": {"name": name, "uid": name}, "status": status}}

    messages = [
        change("ADDED", "Node", "n1", conditions=[{"type": "Ready", "status": "True"}], nodeInfo={"machineID": ""}),
        change("ADDED", "Job", "j", startTime=NOON, conditions=[]),
        change("DELETED", "Pod", "p1", phase="Running"),
        change("DELETED", "Pod", "p2", phase="Failed"),
    ]
    later = [
        change("MODIFIED", "Node", "n1", conditions=[{"type": "Ready", "status": "False"}]),
        change("MODIFIED", "Job", "j", conditions=[{"type": "Failed", "status": "True"}]),
    ]
    assert picked(mapped(messages, later), "id", "state", "removed") == [
        ("n1", "free", False),
        ("j", "running", False),
        ("p1", "running", True),
        ("p2", "failed", None),
        ("n1", "down", False),
        ("j", "failed", None),
    ]


def test_states_and_shapes_that_the_sample_lacked_still_show():
    later = [{"job_id": 7, "status": "FAILED"}, {"job_id": 7, "status": "odd"}, {"new": 1}]
    assert picked(mapped([{"job_id": 7, "status": "running"}], later), "state", "detail", "details") == [
        ("running", "running", None),
        ("failed", "FAILED", None),
        (None, "odd", None),
        (None, None, '{"new":1}'),
    ]


def test_the_field_that_tells_of_a_start_is_the_state():
    message = {"schema_id": "kernel_actions", "kernel_id": "k", "status": "success", "action": "start"}
    assert picked(mapped([message], [message | {"action": "shutdown"}]), "state") == [("running",), ("completed",)]


@pytest.mark.parametrize(("status", "kind"), [("idle", "node"), ("ok", "exchange")])
def test_a_host_is_the_subject_only_beside_a_word_for_nodes(status, kind):
    assert picked(mapped([{"host": "n1", "status": status, "a": 1, "b": 2}]), "type") == [(kind,)]


def test_a_heartbeat_that_names_a_host_is_a_node_unless_other_messages_give_its_state():
    beat = {"event": "worker.heartbeat", "data": {"worker": {"host": "w1"}}}
    assert picked(mapped([beat, {"event": "ping"}, {"a": 1}]), "type", "id") == [("node", "w1"), ("exchange", None)]
    assert picked(mapped([beat | {"status": "busy"}]), "id", "state") == [("w1", "busy")]
    assert picked(mapped([{"event": "worker.busy", "host": "w1"}, beat]), "id", "state") == [("w1", "busy")]


@pytest.mark.parametrize(("kind", "key"), [("job", "id"), ("task", "job"), ("task", "task_id")])
def test_a_job_starts_and_ends_with_the_messages_that_say_so(kind, key):
    verbs = ("started", "running", "finished")
    messages = [{"event": f"{kind}.{verb}", key: "a", "ts": 1766000000 + at} for at, verb in enumerate(verbs)]
    jobs = [event for event in mapped(messages) if event["type"] == "job"]
    assert picked(jobs, "id", "state", "started", "ended") == [
        ("a", "running", 1766000000, None),
        ("a", "running", None, None),
        ("a", "completed", None, 1766000002),
    ]


def test_a_task_is_a_job_with_its_calls_only_in_a_stream_that_has_no_other_jobs():
    messages = [{"event": "task.started", "task": {"id": "t"}}, {"event": "rpc", "task": {"id": "t"}}]
    assert picked(mapped(messages), "type", "job") == [("exchange", "t"), ("job", None), ("exchange", "t")]
    with_job = mapped([*messages, {"event": "job.started", "id": "j"}])
    assert picked(with_job, "type", "job") == [("exchange", None), ("exchange", None), ("job", None)]


def test_json_inside_text_is_looked_into():
    message = {"event": "build", "data": json.dumps({"id": 3, "status": "queued"})}
    assert picked(mapped([message]), "type", "id", "state") == [("job", "3", "pending")]


def test_our_own_events_need_no_map():
    assert "need no map" in output_for([[{"type": "node", "id": "n1", "state": "free"}]])


@pytest.mark.parametrize(
    "text", ['\\(1+1)"', "end\\", "a\nb\r", "\x1b[31m\x7f\x9b", "\u202e\U000e0041", "\ud800", "é😀"]
)
def test_outside_text_stays_text(text):
    messages = [{"type": f"job.{text}.done", "id": 1, text: "v", "status": text}, {text: 1}, {"x": {text: text}}]
    assert all(sanitize(line) == line for line in output_for(messages).split("\n"))
    if text != "\ud800":  # jq itself refuses half of a pair.
        assert picked(mapped(messages), "type", "name") == [("job", None), *[("exchange", "message")] * 2]


def test_memory_is_bounded():
    messages = [{"type": "wide", "n": number, f"key{number}": 1} for number in range(2 * MAX_FIELDS)]
    survey = survey_of(messages + [{"type": f"kind{number}"} for number in range(2 * MAX_SHAPES)])
    wide = survey.shapes[0]
    assert (len(survey.shapes), len(wide.fields), len(wide.fields[".n"].values)) == (MAX_SHAPES, MAX_FIELDS, MAX_VALUES)
    assert survey.other_count == MAX_SHAPES + 1


NAMES = "type kind event id job job_id task_id node name status ts started duration_ms data events conditions role"
KEYS = st.sampled_from([*NAMES.split(), "a.b", "if", "1", "", "total", "ready", "error"])
WORDS = ["job", "job.started", "task.started", "task.failed", "node.up", "ping", "running", "up", "ADDED", "True"]
SCALARS = st.sampled_from(
    [*WORDS, "", "x" * 600, NOON, NOON[:-1], '{"id": 1}', None, True, 0, -1, 2.5, 1766000000, 1766000000000, BIG_ID]
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=4
)
OBJECTS = st.builds(
    lambda kind, rest: rest | kind,
    st.sampled_from([{}, {"type": "job.started"}, {"type": "task.started"}, {"type": "node.up"}]),
    st.dictionaries(KEYS, SCALARS | VALUES, max_size=8),
)


@settings(max_examples=100)
@given(st.lists(OBJECTS | VALUES, min_size=1, max_size=6))
def test_the_program_gives_only_valid_events_for_the_messages_seen(messages):
    messages.append({"always": "an exchange"})
    assert mapped(messages)
