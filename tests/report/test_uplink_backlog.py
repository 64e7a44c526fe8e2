"""The events that wait for a relay."""

import orjson

from jobtop.report import uplink_backlog
from jobtop.report.uplink_backlog import Backlog
from tests.events import exchange, job, process


def pop_events(waiting):
    return [event for frame, _ in waiting.pop_frames() for event in orjson.loads(frame)]


def test_upserts_merge_while_they_wait_and_a_new_connection_gets_them_whole():
    waiting = Backlog()
    waiting.add([process("1", "a", pid=5, threads=1), process("1", "a", threads=2)])
    assert pop_events(waiting) == [process("1", "a", pid=5, threads=2)]
    waiting.add([process("1", "a", threads=3)])
    assert pop_events(waiting) == [process("1", "a", threads=3)]
    waiting.requeue_upserts()
    assert pop_events(waiting) == [process("1", "a", pid=5, threads=3)]


def test_a_full_backlog_drops_the_oldest_and_counts_them(monkeypatch):
    monkeypatch.setattr(uplink_backlog, "MAX_BYTES", 1000)
    monkeypatch.setattr(uplink_backlog, "MAX_RECORDS", 10)
    waiting = Backlog()
    for number in range(100):
        waiting.add([exchange(id=number), job(number)])
    kept = pop_events(waiting)
    assert len(kept) + waiting.dropped == 200
    assert (len(kept) < 50, kept[9]["id"], kept[-1]["id"]) == (True, 99, 99)


def test_a_new_connection_gets_a_ranks_end_before_its_outcome():
    waiting = Backlog()
    waiting.add([job("1", state="running"), process("1", "0", state="failed")])
    pop_events(waiting)
    waiting.add([job("1", state="failed", reporter="0")])
    waiting.requeue_upserts()
    assert [event["type"] for event in pop_events(waiting)] == ["process", "job"]
