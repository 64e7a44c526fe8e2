import time

import orjson
import pytest
from msgspec import convert

from jobtop.protocol.events import Exchange
from jobtop.protocol.framing import Unreadable
from jobtop.sources.proactive.client.messages import JobInfo, TaskInfo, parse_notification
from jobtop.sources.proactive.translation.jobs import JobTranslator
from jobtop.sources.proactive.translation.nodes import NodeMirror
from tests.events import T0, fold, rows, tick
from tests.sources.proactive.server import SECRET, job_info, task_info


def task(status, *times_s, received_s=None):
    info = task_info(42, 3, status, *(-1 if each is None else (T0 + each) * 1000 for each in times_s))
    return convert(info, TaskInfo), None if received_s is None else T0 + received_s


def translated(*tasks):
    jobs = JobTranslator(NodeMirror().node_at)
    fleet = fold(*(event for info, received_at in tasks for event in jobs.translate_task(info, received_at)), tick(100))
    assert not fleet.streams[0].rejections
    return fleet


WAITED = ("TaskWait", "ok", 2)


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        pytest.param([task("SUBMITTED")], [], id="not yet eligible"),
        pytest.param([task("SUBMITTED", 0)], [], id="past its start time, but behind another task"),
        pytest.param([task("NOT_STARTED", 50, received_s=4)], [], id="killed before its start time"),
        pytest.param(
            [task("PENDING", 0), task("PENDING", round(time.time()) - T0 + 86400)],
            [("TaskWait", "lost", None)],
            id="put off while it waited",
        ),
        pytest.param([task("PENDING", 0)], [("TaskWait", "open", 100)], id="waiting"),
        pytest.param(
            [task("PENDING", 0), task("RUNNING", 0, 2), task("RUNNING", 0, 2), task("FINISHED", 0, 2, 9)],
            [WAITED, ("TaskRun", "ok", 7)],
            id="seen throughout",
        ),
        pytest.param([task("FAULTY", 0, 2, 9)] * 2, [WAITED, ("TaskRun", "error", 7)], id="seen only when over"),
        pytest.param(
            [task("FINISHED", 0, 2, 9), task("RUNNING", 0, 2), task("FINISHED", 0, 2, 9)],
            [WAITED, ("TaskRun", "ok", 7)],
            id="a notification older than the fetch",
        ),
        pytest.param(
            [task("RUNNING", 0, 2), task("WAITING_ON_ERROR", 0, 2, received_s=5), task("RUNNING", 0, 20)],
            [WAITED, ("TaskRun", "error", 3), ("TaskRun", "open", 80)],
            id="restarted",
        ),
        pytest.param(
            [task("RUNNING", 0, 2), task("RUNNING", 0, 20)],
            [WAITED, ("TaskRun", "lost", None), ("TaskRun", "open", 80)],
            id="restarted unseen",
        ),
        pytest.param([task("RUNNING", 0, 2), task("ABORTED", 0, 2)], [WAITED, ("TaskRun", "lost", None)], id="no end"),
        pytest.param(
            [task("PENDING", 0), task("NOT_STARTED", 0, received_s=4)], [("TaskWait", "error", 4)], id="never started"
        ),
    ],
)
def test_waits_and_runs_are_exchanges(tasks, expected):
    assert [(row["name"], row["status"], row["elapsed_s"]) for row in rows(translated(*tasks), "exchanges")] == expected


def test_a_long_wait_is_slow_and_a_long_run_is_not():
    assert [row["slow"] for row in rows(translated(task("FINISHED", 0, 20, 90)), "exchanges")] == [True, False]


def test_a_task_is_a_process_whose_time_stops_between_attempts():
    failed = task("RUNNING", 0, 2), task("WAITING_ON_ERROR", 0, 2, received_s=5), task("WAITING_ON_ERROR", 0, 2)
    [process] = rows(translated(*failed), "processes")
    assert [process[field] for field in ("job", "id", "name", "node", "run_s")] == ["42", "3", "load-3", "n3", 3]
    assert rows(translated(*failed, task("RUNNING", 0, 20)), "processes")[0]["run_s"] == 80


def test_a_task_that_waits_for_its_next_attempt_is_not_running():
    [process] = rows(translated(task("PENDING", 0, 2)), "processes")
    assert process["run_s"] is None


def test_a_wait_begins_no_earlier_than_its_job():
    jobs = JobTranslator(str)
    jobs.translate_job(convert(job_info(42, submittedTime=(T0 + 30) * 1000), JobInfo))
    [wait] = [event for event in jobs.translate_task(*task("RUNNING", 0, 32)) if event.name == "TaskWait"]
    assert wait.elapsed_s == 2


def test_a_server_whose_clock_is_ahead_gives_no_future_ts():
    ahead_s = round(time.time()) - T0 + 30
    events = JobTranslator(str).translate_task(*task("FINISHED", ahead_s, ahead_s + 2, ahead_s + 9))
    exchanges = [event for event in events if isinstance(event, Exchange)]
    assert [(event.elapsed_s, event.ts <= time.time()) for event in exchanges] == [(2, True), (7, True)]


def test_every_status_of_a_job():
    statuses = "PENDING RUNNING STALLED PAUSED IN_ERROR FINISHED CANCELED FAILED KILLED NOVEL"
    jobs = [JobTranslator(str).translate_job(convert(job_info(1, status), JobInfo)) for status in statuses.split()]
    expected = "pending running running paused paused completed cancelled failed cancelled"
    assert [job.state for job in jobs] == [*expected.split(), None]


@pytest.mark.parametrize(
    "message",
    [
        SECRET,
        [1, 2],
        {"action": "JOB_SUBMITTED", "data": None},
        {"action": "TASK_STATE_UPDATED", "data": {"jobId": SECRET}},
    ],
)
def test_a_bad_notification_is_described_and_not_quoted(message):
    notice = parse_notification(orjson.dumps(message))
    assert isinstance(notice, Unreadable)
    assert SECRET not in notice.cause


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["FAULTY"], (True, False, "faulty", False)),
        (["FAILED"], (True, False, "resource down", True)),
        (["WAITING_ON_FAILURE"], (False, True, "resource down", True)),
        (["WAITING_ON_ERROR", "FINISHED"], (False, False, None, False)),
        (["ABORTED"], (False, False, None, False)),
    ],
)
def test_a_task_has_failed_only_if_its_last_attempt_did_and_no_other_is_due(statuses, expected):
    [cluster] = translated(*(task(status, 0, 2, 9) for status in statuses)).clusters.values()
    [found] = cluster.jobs.processes.of("42")
    assert (bool(found.failed), bool(found.restarting), found.cause, bool(found.node_failed)) == expected
