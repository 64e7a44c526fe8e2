"""Each release and today's jobtop work together, whichever of them serves."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.releases.producer import Producer
from tests.releases.release import assert_same_rows, stored_exports

DASK_SCHEDULER = """
import asyncio, sys
from distributed import Client, Scheduler, Worker
from jobtop.dask import JobtopPlugin

async def main():
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with (
        Scheduler(port=0, preload=["jobtop.dask"], dashboard=False, **places) as scheduler,
        Worker(scheduler.address, nthreads=3, **places),
        Client(scheduler.address, asynchronous=True) as client,
    ):
        await client.register_plugin(JobtopPlugin(token="secret"))
        print(scheduler.http_server.port, flush=True)
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


@pytest.fixture(params=["today serves", "the release serves"])
def pair(request, today, released):
    """The one that serves, and the one that connects to it."""
    return (today, released) if request.param == "today serves" else (released, today)


def test_a_viewer_gets_all_that_a_relay_holds_with_the_token_that_it_finds(pair, folder):
    server, client = pair
    exports = stored_exports(folder)
    with server.relay("recording.jsonl.gz") as url:
        for view in ("states", "activity", "nodes", "jobs", "processes", "phases", "exchanges"):
            assert_same_rows(client.rows(url, "--view", view), exports[f"recording.jsonl.gz --view {view}"])


def test_a_viewer_accepts_every_event_of_a_busy_relay(pair):
    server, client = pair
    with server.relay("demo:nodes=16,rate=200", "--listen", "unix:socket", "--no-auth") as url:
        assert len(client.rows(url, "--view", "nodes", "--for", "2s")) == 16


def test_a_mixed_chain_carries_events_down_and_requests_up(pair):
    outer, middle = pair
    Path("token").write_text("secret\n")
    greeting = [
        {"type": "source", "protocol": 1, "name": "prod", "accepts": ["watch", "refresh"]},
        {"type": "sync", "stage": "begin", "ts": time.time()},
        {"type": "job", "id": "42", "name": "train", "state": "running"},
        {"type": "exchange", "id": "a", "life": "start", "name": "Pull", "job": "42"},
        {"type": "sync", "stage": "end"},
    ]
    with (
        Producer(*greeting) as producer,
        outer.relay(producer.url, env={"JOBTOP_TOKEN": "secret"}) as first,
        middle.relay(first, "--token-file", "token") as second,
        outer.dashboard(second, env={"JOBTOP_TOKEN_FILE": "token"}) as terminal,
    ):
        terminal.wait_for("train", "Pull")
        terminal.type("\r")
        terminal.wait_until(lambda: {"type": "watch", "jobs": ["42"]} in producer.requests)
        terminal.type("r")
        terminal.wait_until(lambda: {"type": "refresh"} in producer.requests)
        producer.send(
            {"type": "exchange", "id": "a", "life": "error", "elapsed_s": 12.5},
            {"type": "exchange", "name": "Store", "job": "42", "elapsed_s": 1},
        )
        terminal.wait_for("Store")
        columns = ("--view", "exchanges", "--columns", "source,seq,name,status,elapsed_s,slow")
        assert [list(row.values()) for row in outer.rows(second, *columns, "--token-file", "token")] == [
            ["prod", 1, "Pull", "error", 12.5, True],
            ["prod", 2, "Store", "ok", 1, False],
        ]
        refused = outer.run("export", second, *columns, env={"JOBTOP_TOKEN": "wrong"}, status=1)
        assert (refused.stdout, "token" in refused.stderr) == ("", True)


def test_a_job_reports_to_a_relay(pair):
    server, client = pair
    Path("token").write_text("for-producers\n")
    with server.relay("--ingest", env={"JOBTOP_INGEST_TOKEN_FILE": "token"}) as url:
        command = ("run", "--job", "run", "--to", url, "--", sys.executable, "program.py")
        assert client.run(*command, env={"JOBTOP_INGEST_TOKEN": "for-producers"}, status=3).stderr == ""
        env = {"JOBTOP_TO": url, "JOBTOP_JOB": "alone", "JOBTOP_INGEST_TOKEN_FILE": "token"}
        assert subprocess.run([sys.executable, "program.py"], env=client.environment(env)).returncode == 3

        def rows(view, columns):
            return sorted(tuple(row.values()) for row in server.rows(url, "--view", view, "--columns", columns))

        assert rows("jobs", "id,state,exit") == [("alone", "unknown", None), ("run", "failed", "3")]
        assert rows("phases", "job,name") == [(job, name) for job in ("alone", "run") for name in ("load", "solve")]
        exchanges = [*[("db.query", "ok")] * 3, ("lookup", "error"), ("upload", "ok")]
        expected = [(job, *row) for job in ("alone", "run") for row in exchanges] + [("run", "download", "ok")]
        assert rows("exchanges", "job,name,status") == sorted(expected)


def test_run_takes_its_job_and_relay_from_variables(today, released):
    with released.relay("--ingest") as url:
        today.run("run", "--", "true", env={"JOBTOP_TO": url, "JOBTOP_JOB": "42"})
        assert released.rows(url, "--view", "jobs", "--columns", "id,exit") == [{"id": "42", "exit": "0"}]


def test_a_viewer_reads_the_dask_plugin(pair):
    server, client = pair
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = server.environment({"TMPDIR": Path.cwd()})
    with subprocess.Popen([sys.executable, "-c", DASK_SCHEDULER], env=env, **streams) as scheduler:
        try:
            url = f"dask+ws://127.0.0.1:{int(scheduler.stdout.readline())}"
            [node] = client.rows(url, "--view", "nodes", env={"JOBTOP_TOKEN": "secret"})
        finally:
            scheduler.kill()
    assert (node["state"], node["cpus"]) == ("free", 3)


def test_the_release_opens_a_recording_of_today(today, released, folder):
    today.run("record", "recording.jsonl.gz", "--output", "copy.jsonl.gz")
    arguments = "recording.jsonl.gz --view exchanges"
    assert_same_rows(released.rows("copy.jsonl.gz", "--view", "exchanges"), stored_exports(folder)[arguments])
