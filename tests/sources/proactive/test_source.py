"""The ProActive source, against the fake server."""

import asyncio
import ssl
import threading
import time
from pathlib import Path

import pytest
import trustme

from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.proactive import scheduler, source
from jobtop.sources.proactive.client import subscription
from jobtop.sources.registry import open_source
from tests.servers import eventually, exported, jobtop
from tests.sources.harness import running_source
from tests.sources.proactive.server import (
    PASSWORD,
    SECRET,
    Monitoring,
    ProActiveServer,
    ago_ms,
    counters_of,
    job_info,
    task_info,
    url_of,
)
from tests.terminal import JOBTOP, Terminal

WITH_PASSWORD = {"JOBTOP_PASSWORD": PASSWORD}


def fill(server):
    server.rm.node("n1")
    server.rm.node("n3", "BUSY", usageInfo={"JOB_ID": "42", "TASK_ID": "1"})
    server.job(job_info(42))
    server.task(task_info(42, 1, "RUNNING", ago_ms(52), ago_ms(50)))
    server.task(task_info(42, 2, "PENDING", ago_ms(40)))
    return server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("jobtop.timing.backoff.FIRST_RETRY_S", 0.01)
    monkeypatch.setattr(scheduler, "_WAKE_S", 0.01)
    monkeypatch.setattr(scheduler, "_COALESCE_S", 0)
    with ProActiveServer() as empty:
        yield fill(empty)


def connected(server, *jobs, **options):
    return running_source(server.url, *jobs, **{"password": PASSWORD} | options)


async def wait_until_loaded(harness):
    await harness.wait_for_rows("processes", "id state", [("1", "RUNNING"), ("2", "PENDING")], "job:42")


def finish(server, task, event="TASK_RUNNING_TO_FINISHED"):
    server.task(server.tasks[42][task] | {"taskStatus": "FINISHED", "finishedTime": ago_ms(0)}, event)


async def test_the_first_lists_and_then_notifications(server):
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        assert harness.table("jobs", "id name user state nodes") == [
            ("42", "etl-42", "ann", "running", (url_of("n3"),))
        ]
        assert (harness.table("processes", "node"), harness.cluster.status) == ([url_of("n3"), None], "started")
        assert set(harness.cluster.polled_at) == {"nodes"}
        waits_and_runs = [("1", "TaskWait", "ok"), ("1", "TaskRun", "open"), ("2", "TaskWait", "open")]
        assert harness.table("exchanges", "process name status") == waits_and_runs

        server.send("X")
        server.notify("USERS_UPDATED", "USERS_UPDATE", {"username": "bo"})
        server.jobs[42] |= counters_of(["FINISHED", "PENDING"])
        finish(server, 1)
        await harness.wait_for_rows("exchanges", "status", ["ok", "ok", "open"])
        await harness.wait_for_rows("jobs", "progress work_total", [(1, 2)])

        server.task(task_info(43, 1, "PENDING", ago_ms(1)))
        server.job(job_info(43, "PENDING", "bo"), "JOB_SUBMITTED")
        await harness.wait_for_rows("jobs", "user state", [("bo", "pending")], "job:43")
        await harness.wait_for_rows("exchanges", "name status", [("TaskWait", "open")], "job:43")
        server.job(server.jobs[43] | {"status": "KILLED"}, "JOB_PENDING_TO_FINISHED")
        await harness.wait_for_rows("exchanges", "status", ["lost"], "job:43")
        assert harness.table("jobs", "state", "job:43") == ["cancelled"]
        server.notify("JOB_STATE_UPDATED", "JOB_REMOVE_FINISHED", server.jobs.pop(43))
        await harness.wait_for_rows("jobs", "id", ["42"])

        assert harness.causes == []
    assert server.frames == ['{"myEventsOnly":false,"events":[]}']


async def test_long_lists_are_read_whole_and_once_and_an_old_job_can_be_opened(server):
    for number in range(250):
        server.rm.node(f"m{number}")
    for id in range(100, 700):
        server.job(job_info(id, "FINISHED" if id < 210 else "PENDING"))
    for id in range(512):
        server.task(task_info(100, id, "SKIPPED"))
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        assert (len(harness.table("nodes", "id")), len(harness.table("jobs", "id"))) == (252, 591)
        harness.session.watch("screen", ["100", "../disconnect"])
        await eventually(lambda: len(harness.cluster.jobs.processes.of("100")) == 512)
        assert harness.table("jobs", "state", "job:100") == ["completed"]
    assert [request.query["offset"] for request in server.requests_to("/100/taskstates/paginated")] == ["0", "256"]


async def test_a_notification_that_comes_during_the_first_lists_is_not_lost(server):
    def change_once(request):
        if request.path.endswith("paginated") and server.tasks[42][1]["taskStatus"] == "RUNNING":
            finish(server, 1)

    server.on_request = change_once
    async with connected(server, interval_s=60) as harness:
        await harness.wait_for_rows("exchanges", "status", ["ok", "ok", "open"])


async def test_what_happened_while_the_socket_was_down_is_caught_up_without_repeats(server):
    server.job(job_info(44))
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        finish(server, 1, event=None)
        del server.jobs[44]
        server.drop_listeners()
        await harness.wait_for_rows("exchanges", "status", ["ok", "ok", "open"])
        assert harness.table("jobs", "id state") == [("42", "running"), ("44", "unknown")]


async def test_after_expiry_it_logs_in_once_and_reads_both_services_afresh(server):
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        # A restarted server whose counter is already past ours gives no sign of the restart.
        restarted = Monitoring()
        for name in "abc":
            restarted.node(name)
        server.sessions, server.rm = set(), restarted
        await harness.wait_for_rows("nodes", "id", list(map(url_of, "abc")))
        await eventually(lambda: "session-2" in server.listeners)
        finish(server, 1)
        await harness.wait_for_rows("processes", "state", ["FINISHED", "PENDING"])
    assert (len(server.requests_to("/login")), server.sessions) == (2, set())


async def test_a_renumbering_that_cannot_be_seen_is_corrected_in_time(server, monkeypatch):
    monkeypatch.setattr(source, "RESYNC_S", 0.1)
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        renumbered = Monitoring()
        renumbered.node("a")
        renumbered.node("b")
        server.rm = renumbered
        await harness.wait_for_rows("nodes", "id", list(map(url_of, "ab")))


async def test_the_login_is_kept_alive_however_rare_the_polls(server, monkeypatch):
    monkeypatch.setattr(scheduler, "KEEP_ALIVE_S", 0.01)
    async with connected(server, interval_s=7200):
        await eventually(lambda: len(server.requests_to("/status")) > 5)


async def test_it_logs_out_even_when_cancelled_again_and_again(server):
    async def follow():
        async with connected(server):
            await asyncio.Event().wait()

    others = asyncio.all_tasks()
    follower = asyncio.create_task(follow())
    await eventually(lambda: server.listeners)
    while not follower.done():
        for task in asyncio.all_tasks() - others:
            task.cancel()
        await asyncio.sleep(0)
    await eventually(lambda: not server.sessions)


async def test_a_wrong_password_says_so_and_is_not_sent_again_until_its_file_changes(server):
    Path("password").write_text("wrong\n")
    async with connected(server, password=None, password_file=Path("password")) as harness:
        await eventually(lambda: harness.stream.link)
        first = harness.stream.link
        assert (first.state, "wrong password" in first.reason) == ("forbidden", True)
        await eventually(lambda: harness.stream.link.since > first.since)
        assert len(server.requests_to("/login")) == 1
        Path("password").write_text(f"\ufeff{PASSWORD}\r\n")
        await wait_until_loaded(harness)


@pytest.mark.parametrize("refusal", ["silently", "with an error"])
async def test_an_ordinary_user_sees_all_jobs_as_they_are_with_a_note_on_whose_tasks(server, refusal, monkeypatch):
    monkeypatch.setattr(subscription, "CONFIRM_TIMEOUT_S", 0.3)
    monkeypatch.setattr(scheduler, "POLL_JOBS_S", 0.05)
    monkeypatch.setattr(scheduler, "INITIAL_TASK_JOBS", 1)
    server.refuses_subscription = refusal
    server.job(job_info(43, owner="bo"))
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        assert harness.table("jobs", "id state") == [("42", "running"), ("43", "running")]
        assert (harness.cluster.status, harness.cluster.notes["processes"]) == (
            "started",
            "tasks of your own jobs only",
        )
        server.job(server.jobs[43] | {"status": "FINISHED"}, "JOB_RUNNING_TO_FINISHED")
        server.job(job_info(44, "PENDING", "bo"), "JOB_SUBMITTED")
        await harness.wait_for_rows("jobs", "id state", [("42", "running"), ("44", "pending"), ("43", "completed")])
        assert "jobs" in harness.cluster.polled_at


async def test_jobs_work_for_a_user_who_may_not_see_the_nodes(server):
    server.faults = {"/rm": 403}
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        assert "HTTP 403" in await harness.wait_for_link("nodes", "forbidden")
        assert harness.cluster.status == "scheduler started"


@pytest.mark.parametrize("names_exceptions", [True, False])
async def test_a_scheduler_that_is_down_is_no_wrong_password_and_the_nodes_are_shown(server, names_exceptions):
    server.down, server.names_exceptions = {"scheduler"}, names_exceptions
    async with connected(server) as harness:
        await harness.wait_for_rows("nodes", "state", ["free", "busy"])
        assert "the scheduler is down" in await harness.wait_for_link("jobs", "down")
        server.down = set()
        await wait_until_loaded(harness)
    assert (len(server.requests_to("/login")), server.sessions) == (2, set())


async def test_a_scheduler_that_goes_down_says_so_and_its_jobs_keep_their_state(server, monkeypatch):
    monkeypatch.setattr(scheduler, "KEEP_ALIVE_S", 0.01)
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        server.down = {"scheduler"}
        assert "the scheduler is down" in await harness.wait_for_link("jobs", "down")
        assert harness.table("jobs", "state") == ["running"]


async def test_it_stops_at_whatever_step_of_connecting_it_is_cancelled(server):
    for steps in range(200):
        session = Session(Fleet(), [(None, open_source(server.url, SourceOptions(password=PASSWORD)))])
        running = asyncio.create_task(session.run())
        for _ in range(steps):
            await asyncio.sleep(0)
        running.cancel()
        await asyncio.wait([running], timeout=30)
        assert running.cancelled(), f"still running after a cancellation at step {steps}"


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"down": {"scheduler", "rm"}}, "the scheduler and the resource manager are down"),
        ({"login_failure": "Authentication active object is not activated."}, "are down or still starting"),
    ],
)
async def test_a_server_that_is_starting_is_tried_again(server, facts, cause):
    vars(server).update(facts)
    async with connected(server) as harness:
        await eventually(lambda: harness.stream.link)
        assert (harness.stream.link.state, cause in harness.stream.link.reason) == ("down", True)
        server.down, server.login_failure = set(), None
        await wait_until_loaded(harness)


async def wait_for_status(harness, status):
    await eventually(lambda: harness.cluster.status == status, lambda: harness.cluster.status)
    assert harness.cluster.status_ok is (status == "started")


async def test_the_scheduler_is_unlinked_until_the_resource_manager_is_back(server, monkeypatch):
    async def status_is_asked_again():
        count = len(server.requests_to("/status"))
        await eventually(lambda: len(server.requests_to("/status")) > count + 2)

    monkeypatch.setattr(scheduler, "KEEP_ALIVE_S", 0.01)
    unlinked = "scheduler unlinked, RM started"
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        server.scheduler_event("FROZEN")
        await wait_for_status(harness, "scheduler frozen, RM started")
        server.scheduler_event("RM_DOWN")
        await status_is_asked_again()
        await wait_for_status(harness, unlinked)

        server.drop_listeners()
        await eventually(lambda: "session-2" in server.listeners)
        await status_is_asked_again()
        assert harness.cluster.status == unlinked

        server.scheduler_event("RM_UP")
        server.scheduler_event("STARTED")
        await wait_for_status(harness, "started")


async def test_a_link_that_was_restored_while_the_socket_was_down_is_noticed(server):
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        server.scheduler_event("FROZEN")
        server.scheduler_event("RM_DOWN")
        await wait_for_status(harness, "scheduler unlinked, RM started")
        server.status = "STARTED"
        server.drop_listeners()
        await wait_for_status(harness, "started")


async def test_the_resource_managers_own_status_is_shown_while_it_is_known(server):
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        server.is_rm_active = False
        await wait_for_status(harness, "RM shutting down, scheduler started")
        server.down = {"rm"}
        assert "the resource manager is down" in await harness.wait_for_link("nodes", "down")
        await wait_for_status(harness, "scheduler started")


async def test_an_old_socket_that_closes_late_does_not_silence_the_new_one(server):
    may_close, has_closed = threading.Event(), threading.Event()

    def close_late():
        may_close.wait(60)
        server.on_close = lambda: None
        has_closed.set()

    async with connected(server) as harness:
        await wait_until_loaded(harness)
        [old] = server.listeners.values()
        server.on_close = close_late
        server.drop_listeners()
        await eventually(lambda: set(server.listeners.values()) - {old})
        may_close.set()
        await eventually(lambda: has_closed.is_set() and "session-1" not in server.listeners)
        assert server.sessions == set(server.listeners) == {"session-2"}
        server.job(job_info(43), "JOB_SUBMITTED")
        await harness.wait_for_rows("jobs", "id", ["42", "43"])


async def test_a_task_that_is_to_start_later_gives_an_expected_start_and_leaves_the_clock_alone(server):
    start_at = ago_ms(-240)
    server.job(job_info(43, "PENDING"))
    server.task(task_info(43, 1, "SUBMITTED", start_at))
    server.job(job_info(44, "PENDING", startAt=start_at + 1000))
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        await harness.wait_for_rows("jobs", "expected_start", [None, start_at / 1000, start_at / 1000 + 1])
        assert harness.table("exchanges", "name", "job:43") == []
        assert harness.cluster.clock.now < time.time() + 60


async def test_the_wait_opens_when_its_time_comes_although_no_event_says_so(server):
    def make_eligible(request):
        if request.path.endswith("/43/taskstates/paginated"):
            server.tasks[43][1] = server.tasks[43][1] | {"taskStatus": "PENDING"}

    server.job(job_info(43, "PENDING"))
    server.task(task_info(43, 1, "SUBMITTED", ago_ms(-0.5)))
    server.on_request = make_eligible
    async with connected(server) as harness:
        await harness.wait_for_rows("exchanges", "name status", [("TaskWait", "open")], "job:43")
        assert harness.table("jobs", "expected_start", "job:43") == [None]


def add_job(server, id, status, task_statuses, **fields):
    server.job(job_info(id, status, **counters_of(task_statuses), **fields))
    for number, task_status in enumerate(task_statuses):
        server.task(task_info(id, number, task_status))


def test_done_counts_only_what_succeeded_and_errors_only_what_will_not_be_retried(server):
    add_job(server, 50, "FINISHED", ["FAULTY"] * 4)
    add_job(server, 51, "RUNNING", ["FINISHED", "FINISHED", "FAULTY", "WAITING_ON_ERROR", "IN_ERROR"])
    add_job(server, 52, "CANCELED", ["FINISHED", "FINISHED", "FAULTY", "NOT_RESTARTED"])
    add_job(server, 53, "FAILED", ["FINISHED", "FAILED", "NOT_STARTED"])
    jobs = exported(server.url, "--view", "jobs", env=WITH_PASSWORD)
    counts = {job["id"]: (job["work_done"], job["work_error"]) for job in jobs}
    assert counts == {"42": (0, 0), "50": (0, 4), "51": (2, 2), "52": (2, 1), "53": (1, 1)}


async def test_a_large_job_is_counted_from_its_events_once_its_tasks_have_been_read(server):
    statuses = ["FINISHED", *["RUNNING"] * 299]

    def change(number, status):
        statuses[number] = status
        server.jobs[50] = server.jobs[50] | counters_of(statuses)
        server.task(task_info(50, number, status), "TASK_RUNNING_TO_FINISHED")

    async with connected(server) as harness:
        await wait_until_loaded(harness)
        add_job(server, 50, "RUNNING", statuses)
        change(1, "FAULTY")
        await harness.wait_for_rows("jobs", "work_done work_error", [(1, 1)], "job:50")
        change(2, "WAITING_ON_ERROR")
        change(3, "ABORTED")
        change(4, "FINISHED")
        await harness.wait_for_rows("jobs", "work_done work_error", [(2, 1)], "job:50")
    assert len(server.requests_to("/50/taskstates/paginated")) == 2


async def test_counts_that_only_forbidden_tasks_could_settle_are_unknown(server):
    server.refuses_subscription = "with an error"
    add_job(server, 50, "RUNNING", ["FINISHED", "WAITING_ON_ERROR"], owner="bo")
    async with connected(server) as harness:
        expected = [(None, None, "1 task had an error, and may be retried")]
        await harness.wait_for_rows("jobs", "progress errors reason", expected, "job:50")


async def test_an_open_job_whose_tasks_are_forbidden_says_so_until_it_is_closed(server):
    server.job(job_info(43, owner="bo"))
    server.faults = {"/scheduler/jobs/43/taskstates": 403}
    async with connected(server) as harness:
        await wait_until_loaded(harness)
        assert harness.cluster.links["processes"].state == "up"
        harness.session.watch("screen", ["43"])
        assert "the tasks of job 43" in await harness.wait_for_link("processes", "forbidden")
        harness.session.watch("screen", [])
        await harness.wait_for_link("processes", "up")


async def test_no_event_holds_a_variable_a_password_or_a_session(server):
    events = []
    async with connected(server) as harness:
        harness.stream.listener = lambda cluster, event, seq: events.append(event)
        await wait_until_loaded(harness)
        server.send(f"not JSON {SECRET}")
        server.job(job_info(43), "JOB_SUBMITTED")
        await harness.wait_for_rows("jobs", "id", ["42", "43"])
        server.faults = {"/rm": 500}
        await harness.wait_for_link("nodes", "down")
    everything = repr([events, harness.causes, harness.session.readers[0].source.options])
    assert ("etl-43" in everything, len(harness.causes)) == (True, 1)
    assert [secret for secret in (SECRET, PASSWORD, "session-") if secret in everything] == []


async def test_https_needs_a_certificate_that_is_trusted():
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")
    with ProActiveServer(tls) as secure:
        async with connected(fill(secure)) as harness:
            await eventually(lambda: harness.stream.link)
            assert ("--ca-file" in harness.stream.link.reason, secure.requests) == (True, [])
        async with connected(secure, ca_file=Path("ca.pem")) as harness:
            await wait_until_loaded(harness)
        assert secure.sessions == set()


def test_export_with_the_password_in_a_variable_logs_out(server):
    assert [row["id"] for row in exported(server.url, "--view", "processes", env=WITH_PASSWORD)] == ["1", "2"]
    assert server.sessions == set()
    done = jobtop("export", server.url, "--view", "nodes", env={"JOBTOP_PASSWORD": "wrong"})
    assert (done.returncode, done.stdout, "wrong password" in done.stderr) == (1, "", True)


def test_the_dashboard_asks_for_the_password_without_showing_it_and_logs_out(server):
    server.status = "FROZEN"
    with Terminal(JOBTOP, server.url) as terminal:
        terminal.wait_for("Password for ann@127.0.0.1")
        terminal.type(PASSWORD + "\n")
        terminal.wait_for("etl-42", "TaskRun", "scheduler frozen, RM started")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    assert (server.sessions, PASSWORD.encode() in terminal.output) == (set(), False)
