import signal

import orjson
import pytest

from jobtop.report import backlog
from jobtop.report.backlog import Backlog
from jobtop.report.identity import identify
from jobtop.report.uplink import Uplink
from tests.events import exchange, job, process
from tests.servers import closed_port, eventually, exported, relay

SRUN = {"SLURM_JOB_ID": "28", "SLURM_STEP_ID": "1", "SLURM_PROCID": "3", "SLURMD_NODENAME": "n2"}
ARRAY = {"SLURM_ARRAY_JOB_ID": "28", "SLURM_ARRAY_TASK_ID": "9"}


def pop_events(waiting):
    return [event for frame, _ in waiting.pop_frames() for event in orjson.loads(frame)]


@pytest.mark.parametrize(
    ("environment", "given", "expected"),
    [
        (SRUN, None, ("28", "1:3", "1:3/6", 3, True)),
        (SRUN, "mine", ("mine", "1:3", "1:3/6", 3, False)),
        (SRUN | ARRAY, None, ("28_9", "1:3", "1:3/6", 3, True)),
        (SRUN | {"OMPI_COMM_WORLD_RANK": "7"}, None, ("28", "1:7", "1:7/6", 7, True)),
        (SRUN | {"SLURM_STEP_ID": ""}, None, ("28", "n2/5", "n2/6", None, True)),
        ({"SLURMD_NODENAME": "n2", "RANK": "captain"}, None, ("n2-5", "5", "6", None, False)),
    ],
)
def test_a_process_is_identified_from_its_environment(environment, given, expected):
    identity = identify(environment, 5, given)
    assert (
        identity.job,
        identity.process_id(5),
        identity.process_id(6),
        identity.rank,
        identity.is_scheduled,
    ) == expected


def test_upserts_merge_while_they_wait_and_a_new_connection_gets_them_whole():
    waiting = Backlog()
    waiting.add([process("1", "a", pid=5, threads=1), process("1", "a", threads=2)])
    assert pop_events(waiting) == [process("1", "a", pid=5, threads=2)]
    waiting.add([process("1", "a", threads=3)])
    assert pop_events(waiting) == [process("1", "a", threads=3)]
    waiting.requeue_upserts()
    assert pop_events(waiting) == [process("1", "a", pid=5, threads=3)]


def test_a_full_backlog_drops_the_oldest_and_counts_them(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 1000)
    monkeypatch.setattr(backlog, "MAX_RECORDS", 10)
    waiting = Backlog()
    for number in range(100):
        waiting.add([exchange(id=number), job(number)])
    kept = pop_events(waiting)
    assert len(kept) + waiting.dropped == 200
    assert (len(kept) < 50, kept[9]["id"], kept[-1]["id"]) == (True, 99, 99)


def test_a_relay_that_comes_late_gets_what_waited_and_a_row_for_what_did_not(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 1000)
    with closed_port() as port:
        uplink = Uplink(f"ws://127.0.0.1:{port}", None, None)
        uplink.start({"job": "1"})
        uplink.send([exchange(name="old")] * 100)
        uplink.send([exchange(name="new"), job("1", state="running")])
    with relay("--ingest", listen=f"127.0.0.1:{port}") as served:
        assert uplink.close().startswith("dropped 100 events")
        seen = [(row["name"], row["details"]) for row in exported(served.url, "--view", "exchanges")]
    assert seen == [("new", None), ("jobtop.dropped", "100 events dropped")]


async def test_events_that_were_sent_but_never_confirmed_are_not_called_lost():
    with relay("--ingest") as served:
        uplink = Uplink(served.url, None, None)
        uplink.start({"job": "1"})
        uplink.send([exchange(name="first")])
        await eventually(lambda: exported(served.url, "--view", "exchanges"))
        served.send_signal(signal.SIGSTOP)
        uplink.send([exchange(name="second")])
        assert uplink.close().startswith("may have dropped ")


def test_a_new_connection_gets_a_ranks_end_before_its_outcome():
    waiting = Backlog()
    waiting.add([job("1", state="running"), process("1", "0", state="failed")])
    pop_events(waiting)
    waiting.add([job("1", state="failed", reporter="0")])
    waiting.requeue_upserts()
    assert [event["type"] for event in pop_events(waiting)] == ["process", "job"]
