import asyncio
import ssl
from pathlib import Path

import pytest
import trustme

from jobtop.sources import parts
from jobtop.sources.proactive import scheduler, source, subscription
from tests.ducc.standins import watching
from tests.proactive.server import PASSWORD, SECRET, Monitoring, ProActiveServer, ago_ms, job_info, task_info, url_of
from tests.servers import eventually, exported, jobtop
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
def pa(monkeypatch):
    monkeypatch.setattr(parts, "FIRST_RETRY_S", 0.01)
    monkeypatch.setattr(scheduler, "_WAKE_S", 0.01)
    monkeypatch.setattr(scheduler, "_GATHER_S", 0)
    with ProActiveServer() as server:
        yield fill(server)


def connected(pa, *jobs, **options):
    return watching(pa.url, *jobs, **{"password": PASSWORD} | options)


async def settled(seen):
    await seen.sees("processes", "id state", [("1", "RUNNING"), ("2", "PENDING")], "job:42")


def finish(pa, task, event="TASK_RUNNING_TO_FINISHED"):
    pa.task(pa.tasks[42][task] | {"taskStatus": "FINISHED", "finishedTime": ago_ms(0)}, event)


async def test_the_snapshot_then_the_news(pa):
    async with connected(pa) as seen:
        await settled(seen)
        assert seen.table("jobs", "id name user state nodes") == [("42", "etl-42", "ann", "running", (url_of("n3"),))]
        assert (seen.table("processes", "node"), seen.cluster.status) == ([url_of("n3"), None], "started")
        waits_and_runs = [("1", "TaskWait", "ok"), ("1", "TaskRun", "open"), ("2", "TaskWait", "open")]
        assert seen.table("exchanges", "process name status") == waits_and_runs

        pa.send("X")
        pa.notify("USERS_UPDATED", "USERS_UPDATE", {"username": "bo"})
        pa.jobs[42]["numberOfFinishedTasks"] = 1
        finish(pa, 1)
        await seen.sees("exchanges", "status", ["ok", "ok", "open"])
        await seen.sees("jobs", "progress work_total", [(1, 2)])

        pa.task(task_info(43, 1, "PENDING", ago_ms(1)))
        pa.job(job_info(43, "PENDING", "bo"), "JOB_SUBMITTED")
        await seen.sees("jobs", "user state", [("bo", "pending")], "job:43")
        await seen.sees("exchanges", "name status", [("TaskWait", "open")], "job:43")
        pa.job(pa.jobs[43] | {"status": "KILLED"}, "JOB_PENDING_TO_FINISHED")
        await seen.sees("exchanges", "status", ["lost"], "job:43")
        assert seen.table("jobs", "state", "job:43") == ["cancelled"]
        pa.notify("JOB_STATE_UPDATED", "JOB_REMOVE_FINISHED", pa.jobs.pop(43))
        await seen.sees("jobs", "id", ["42"])

        for event, status in (("FROZEN", "frozen"), ("RM_DOWN", "unlinked"), ("RM_UP", "started")):
            pa.notify("SCHEDULER_STATE_UPDATED", event)
            await eventually(lambda status=status: seen.cluster.status == status)
        assert seen.causes == []
    assert pa.frames == ['{"myEventsOnly":false,"events":[]}']


async def test_long_lists_are_read_whole_and_once_and_an_old_job_can_be_opened(pa):
    for number in range(250):
        pa.rm.node(f"m{number}")
    for id in range(100, 700):
        pa.job(job_info(id, "FINISHED" if id < 210 else "PENDING"))
    for id in range(512):
        pa.task(task_info(100, id, "SKIPPED"))
    async with connected(pa) as seen:
        await settled(seen)
        assert (len(seen.table("nodes", "id")), len(seen.table("jobs", "id"))) == (252, 591)
        seen.session.watch("screen", ["100", "../disconnect"])
        await eventually(lambda: len(seen.cluster.jobs.processes.of("100")) == 512)
        assert seen.table("jobs", "state", "job:100") == ["completed"]
    assert [request.query["offset"] for request in pa.asked("/100/taskstates/paginated")] == ["0", "256"]


async def test_news_that_comes_during_the_snapshot_is_not_lost(pa):
    def change_once(request):
        if request.path.endswith("paginated") and pa.tasks[42][1]["taskStatus"] == "RUNNING":
            finish(pa, 1)

    pa.on_request = change_once
    async with connected(pa, interval_s=60) as seen:
        await seen.sees("exchanges", "status", ["ok", "ok", "open"])


async def test_what_happened_while_the_socket_was_down_is_caught_up_without_repeats(pa):
    pa.job(job_info(44))
    async with connected(pa) as seen:
        await settled(seen)
        finish(pa, 1, event=None)
        del pa.jobs[44]
        pa.drop_listeners()
        await seen.sees("exchanges", "status", ["ok", "ok", "open"])
        assert seen.table("jobs", "id state") == [("42", "running"), ("44", "unknown")]


async def test_after_expiry_it_logs_in_once_and_starts_both_feeds_afresh(pa):
    async with connected(pa) as seen:
        await settled(seen)
        # A restarted server whose counter is already past ours gives no sign of the restart.
        restarted = Monitoring()
        for name in "abc":
            restarted.node(name)
        pa.sessions, pa.rm = set(), restarted
        await seen.sees("nodes", "id", list(map(url_of, "abc")))
        await eventually(lambda: "session-2" in pa.listeners.values())
        finish(pa, 1)
        await seen.sees("processes", "state", ["FINISHED", "PENDING"])
    assert (len(pa.asked("/login")), pa.sessions) == (2, set())


async def test_a_renumbering_that_cannot_be_seen_is_mended_in_time(pa, monkeypatch):
    monkeypatch.setattr(source, "RESYNC_S", 0.1)
    async with connected(pa) as seen:
        await settled(seen)
        renumbered = Monitoring()
        renumbered.node("a"), renumbered.node("b")
        pa.rm = renumbered
        await seen.sees("nodes", "id", list(map(url_of, "ab")))


async def test_the_login_is_kept_alive_however_rare_the_polls(pa, monkeypatch):
    monkeypatch.setattr(scheduler, "KEEP_ALIVE_S", 0.01)
    async with connected(pa, interval_s=7200):
        await eventually(lambda: len(pa.asked("/status")) > 5)


async def test_it_logs_out_even_when_cancelled_again_and_again(pa):
    async def follow():
        async with connected(pa):
            await asyncio.Event().wait()

    others = asyncio.all_tasks()
    follower = asyncio.create_task(follow())
    await eventually(lambda: pa.listeners)
    while not follower.done():
        for task in asyncio.all_tasks() - others:
            task.cancel()
        await asyncio.sleep(0)
    await eventually(lambda: not pa.sessions)


async def test_a_wrong_password_says_so_and_is_not_sent_again_until_its_file_changes(pa):
    Path("password").write_text("wrong\n")
    async with connected(pa, password=None, password_file=Path("password")) as seen:
        await eventually(lambda: seen.stream.link)
        first = seen.stream.link
        assert (first.state, "wrong password" in first.reason) == ("forbidden", True)
        await eventually(lambda: seen.stream.link.since > first.since)
        assert len(pa.asked("/login")) == 1
        Path("password").write_text(f"\ufeff{PASSWORD}\r\n")
        await settled(seen)


@pytest.mark.parametrize("refusal", ["silently", "with an error"])
async def test_a_user_who_may_see_only_their_own_jobs_gets_those_and_is_told(pa, refusal, monkeypatch):
    monkeypatch.setattr(subscription, "CONFIRM_TIMEOUT_S", 0.3)
    pa.refuses_others_jobs, pa.faults = refusal, {"/rm": 403}
    pa.job(job_info(43, owner="bo"))
    async with connected(pa) as seen:
        await settled(seen)
        assert (seen.table("jobs", "id"), seen.cluster.status) == (["42"], "started, own jobs only")
        assert "HTTP 403" in await seen.sees_link("nodes", "forbidden")


async def test_nodes_work_without_a_scheduler(pa):
    pa.faults = {"/scheduler": 500}
    async with connected(pa) as seen:
        await seen.sees("nodes", "state", ["free", "busy"])
        assert await seen.sees_link("jobs", "down") == "the scheduler answered HTTP 500"
    assert pa.sessions == set()


async def test_an_open_job_whose_tasks_are_forbidden_says_so_until_it_is_closed(pa):
    pa.job(job_info(43, owner="bo"))
    pa.faults = {"/scheduler/jobs/43/taskstates": 403}
    async with connected(pa) as seen:
        await settled(seen)
        assert seen.cluster.links["processes"].state == "up"
        seen.session.watch("screen", ["43"])
        assert "the tasks of job 43" in await seen.sees_link("processes", "forbidden")
        seen.session.watch("screen", [])
        await seen.sees_link("processes", "up")


async def test_no_event_holds_a_variable_a_password_or_a_session(pa):
    said = []
    async with connected(pa) as seen:
        seen.stream.echo = lambda cluster, event, seq: said.append(event)
        await settled(seen)
        pa.send(f"not JSON {SECRET}")
        pa.job(job_info(43), "JOB_SUBMITTED")
        await seen.sees("jobs", "id", ["42", "43"])
        pa.faults = {"/rm": 500}
        await seen.sees_link("nodes", "down")
    everything = repr([said, seen.causes, seen.session.feeds[0].source.options])
    assert ("etl-43" in everything, len(seen.causes)) == (True, 1)
    assert [secret for secret in (SECRET, PASSWORD, "session-") if secret in everything] == []


async def test_https_needs_a_certificate_that_is_trusted():
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")
    with ProActiveServer(tls) as secure:
        async with connected(fill(secure)) as seen:
            await eventually(lambda: seen.stream.link)
            assert ("--ca-file" in seen.stream.link.reason, secure.requests) == (True, [])
        async with connected(secure, ca_file=Path("ca.pem")) as seen:
            await settled(seen)
        assert secure.sessions == set()


def test_export_with_the_password_in_a_variable_logs_out(pa):
    assert [row["id"] for row in exported(pa.url, "--view", "processes", env=WITH_PASSWORD)] == ["1", "2"]
    assert pa.sessions == set()
    done = jobtop("export", pa.url, "--view", "nodes", env={"JOBTOP_PASSWORD": "wrong"})
    assert (done.returncode, done.stdout, "wrong password" in done.stderr) == (1, "", True)


def test_the_dashboard_asks_for_the_password_without_showing_it_and_logs_out(pa):
    pa.status = "FROZEN"
    with Terminal(JOBTOP, pa.url) as terminal:
        terminal.wait_for("Password for ann@127.0.0.1")
        terminal.type(PASSWORD + "\n")
        terminal.wait_for("etl-42", "TaskRun", "frozen")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    assert (pa.sessions, PASSWORD.encode() in terminal.output) == (set(), False)
