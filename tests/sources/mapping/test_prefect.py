"""The bundled map for Prefect, on messages that a real server sent."""

import jq
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.sources.mapping.program import load_map
from tests.events import DATA, fold, rows, values

PROGRAM = jq.compile(load_map("prefect").text)


def messages(name):
    return [orjson.loads(line) for line in (DATA / "streams" / f"{name}.jsonl").read_bytes().splitlines()]


FLOW, WORKER = messages("prefect"), messages("prefect-worker")


def named(kind):
    return next(each for each in WORKER if each["type"] == "event" and each["event"]["event"] == f"prefect.{kind}")


def watch(*received):
    fleet = fold(*(event for message in received for event in PROGRAM.input_value(message)))
    [stream] = fleet.streams
    assert (stream.rejections, stream.ignored, stream.skipped) == ({}, {}, 0)
    return fleet


def table(fleet, view, columns):
    return sorted(tuple(row[name] for name in columns.split()) for row in rows(fleet, view))


def outcome(fleet):
    return (
        table(fleet, "jobs", "id name state reason submitted started ended"),
        table(fleet, "processes", "id job name state reason run_s"),
        table(fleet, "exchanges", "id job name status elapsed_s warning"),
    )


def test_a_flow_run_is_a_job_and_its_task_runs_are_processes_and_exchanges():
    fleet = watch(*FLOW)
    assert table(fleet, "jobs", "name state reason progress errors") == [
        ("etl/functional-donkey", "failed", "ValueError: bad row", 3, 1)
    ]
    assert values(fleet, "jobs", "time_s") == [pytest.approx(0.248, abs=0.001)]
    assert table(fleet, "processes", "name state")[:2] == [("boom-ef1", "Failed"), ("load-390", "Completed")]
    boom, *loads = table(fleet, "exchanges", "name status warning")
    assert (boom, loads) == (("boom", "error", "ValueError: bad row"), [("load", "ok", None)] * 3)


@settings(max_examples=25)
@given(st.permutations(FLOW + WORKER))
def test_the_order_of_the_messages_makes_no_difference(shuffled):
    assert outcome(watch(*shuffled)) == outcome(watch(*FLOW, *WORKER))


def test_a_deployment_gives_its_pool_its_worker_and_its_labels():
    fleet = watch(*WORKER)
    assert table(fleet, "jobs", "name queue state") == [("nightly/intelligent-chowchow", "etl-pool", "completed")]
    assert values(fleet, "jobs", "state", "node:worker-1 job:intelligent-chowchow") == ["completed"]
    query = "label.deployment:every-night label.work_queue:default label.tags:prod label.flow:nightly"
    assert [len(rows(fleet, view, query)) for view in ("jobs", "processes", "exchanges")] == [1, 1, 1]


def test_a_heartbeat_names_a_run_that_began_earlier_and_changes_no_state():
    heartbeat = named("flow-run.heartbeat")
    assert table(watch(heartbeat), "jobs", "name state") == [("nightly/intelligent-chowchow", None)]
    assert values(watch(*WORKER, heartbeat), "jobs", "state") == ["completed"]


def test_a_task_run_that_began_earlier_keeps_its_whole_time():
    assert table(watch(named("task-run.Completed")), "exchanges", "name elapsed_s") == [("extract", 0.102887)]


def test_a_task_run_outside_any_flow_is_only_an_exchange():
    alone = {"type": "event", "event": named("task-run.Completed")["event"] | {"related": []}}
    fleet = watch(alone)
    assert (table(fleet, "exchanges", "name job"), rows(fleet, "jobs")) == ([("extract", None)], [])


@pytest.mark.parametrize(
    ("state_type", "name", "state"),
    [("SCHEDULED", "Late", "pending"), ("PAUSED", "Suspended", "paused"), ("CANCELLING", "Cancelling", "running")],
)
def test_a_state_goes_by_its_type_and_keeps_its_name(state_type, name, state):
    event = named("flow-run.Running")["event"]
    resource = event["resource"] | {"prefect.state-type": state_type, "prefect.state-name": name}
    message = {"type": "event", "event": event | {"event": f"prefect.flow-run.{name}", "resource": resource}}
    assert table(watch(message), "jobs", "state detail ended") == [(state, name, None)]


@pytest.mark.parametrize(
    ("state_type", "name", "is_failure"),
    [("CRASHED", "Crashed", True), ("FAILED", "TimedOut", True), ("CANCELLED", "Cancelled", False)],
)
def test_a_task_run_has_failed_by_its_states_type(state_type, name, is_failure):
    event = named("task-run.Completed")["event"]
    state = {"prefect.state-type": state_type, "prefect.state-name": name, "prefect.state-message": "it broke"}
    fleet = watch({"type": "event", "event": event | {"resource": event["resource"] | state}})
    assert values(fleet, "findings", "finding") == (["failed with it broke"] if is_failure else [])
