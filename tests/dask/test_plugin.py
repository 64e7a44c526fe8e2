"""The plugin and its source, on real clusters."""

import asyncio
import os
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import dask.bag
import pytest
import trustme
from distributed import Client, KilledWorker, Worker, fire_and_forget, get_worker, span, wait
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from jobtop.dask import JobtopPlugin, tracker, viewers, workers
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.fleet import Fleet
from jobtop.session import Session
from jobtop.sources.base import SourceOptions
from jobtop.sources.registry import open_source
from jobtop.views.health import source_problems
from tests.dask.cluster import DaskCluster
from tests.events import ODD_NAMES, rows, values
from tests.servers import eventually, exported, jobtop
from tests.terminal import JOBTOP, Terminal

NO_FILE = "FileNotFoundError(2, 'No such file or directory')"


def waiter():
    """Workers cannot import a test module, so tasks are made inside functions, which travel by value."""

    def wait_for_file(path):
        while not path.exists():
            time.sleep(0.01)

    return wait_for_file


@pytest.fixture(scope="module")
def shared():
    with DaskCluster(workers=3) as cluster:
        yield cluster


@asynccontextmanager
async def watching(url, slow_s=None, **options):
    session = Session(Fleet(slow_rules=SlowRules(slow_s)), [("dask", open_source(url, SourceOptions(**options)))])
    async with session.running():
        yield session.fleet
    assert not session.fleet.streams[0].rejections


async def until(fleet, view, column, query, expected):
    def found():
        return values(fleet, view, column, query)

    await eventually(lambda: found() == expected, lambda: f"{found()} in {rows(fleet, view)[-9:]}")


def job_named(fleet, name):
    [job_id] = values(fleet, "jobs", "id", f"job:{name}")
    return fleet.clusters["dask"].jobs.by_id[job_id]


def processes_of(fleet, name):
    """The job's processes by node."""
    return {each.node: each for each in fleet.clusters["dask"].jobs.processes.of(job_named(fleet, name).id)}


async def until_problem(fleet, text):
    def problem():
        return " ".join(map(str, source_problems(fleet, list(fleet.clusters.values()), "nodes")))

    await eventually(lambda: text in problem() if text else fleet.clusters and not problem(), problem)


async def test_two_viewers_and_a_late_one_see_the_same_failures_and_retries(shared, tmp_path):
    def divide(number):
        return 1 / number

    def flaky(marker):
        if not marker.exists():
            marker.touch()
            raise OSError

    async with watching(shared.url) as first, watching(shared.url) as second:
        for fleet in (first, second):
            await until(fleet, "nodes", "state", "", ["free"] * 3)
        with span("etl"), span("inner"):
            futures = [*shared.client.map(divide, range(20)), shared.client.submit(flaky, tmp_path / "m", retries=1)]
        wait(futures)
        for fleet in (first, second):
            await until(fleet, "jobs", "state", "job:etl", ["failed"])
            await eventually(lambda fleet=fleet: len(rows(fleet, "exchanges", "job:etl")) == 22)
    [job] = rows(first, "jobs", "job:etl")
    assert (job["work_total"], job["work_done"], job["work_error"]) == (21, 20, 1)
    processes = rows(first, "processes", "job:etl")
    assert [sum(each[f"work_{count}"] for each in processes) for count in ("done", "error", "retry")] == [20, 1, 1]
    assert {each["pid"] for each in processes} <= set(shared.client.run(os.getpid).values())
    phases = {
        row["name"]: (row["metrics"]["tasks"], row["metrics"]["errors"]) for row in rows(first, "phases", "job:etl")
    }
    assert phases == {"divide": (19, 1), "flaky": (1, 0)}
    failures = {row["name"]: row["warning"] for row in rows(first, "exchanges", "job:etl is:failed")}
    assert failures == {"divide": "ZeroDivisionError('division by zero')", "flaky": "failed; will be retried"}
    for view in ("processes", "phases", "exchanges"):
        late = exported(f"dask={shared.url}", "--view", view, "--job", "etl")
        assert rows(first, view, "job:etl") == rows(second, view, "job:etl")
        assert [{column: row[column] for column in late[0]} for row in rows(first, view, "job:etl")] == late


async def test_a_failed_task_that_is_run_again_counts_once_and_by_its_last_outcome(shared, tmp_path):
    def needs_file(path):
        return path.read_text()

    async with watching(shared.url) as fleet:
        with span("mended"):
            future = shared.client.submit(needs_file, tmp_path / "input")
        await until(fleet, "jobs", "state", "job:mended", ["failed"])
        future.retry()
        await until(fleet, "exchanges", "status", "job:mended", ["error", "error"])
        await until(fleet, "jobs", "reason", "job:mended", [f"1 of its tasks failed: {NO_FILE}"])
        (tmp_path / "input").touch()
        future.retry()
        await until(fleet, "jobs", "state", "job:mended", ["completed"])
    [job] = rows(fleet, "jobs", "job:mended")
    assert (job["work_total"], job["work_done"], job["work_error"]) == (1, 1, 0)
    assert fleet.clusters["dask"].jobs.by_id[job["id"]].cause is None


async def test_a_stuck_task_turns_slow_while_it_runs_and_one_that_waits_does_not(shared, tmp_path):
    async with watching(shared.url, slow_s=0.2) as fleet:
        worker = next(iter(shared.cluster.scheduler.workers))
        with span("stuck"):
            futures = [shared.client.submit(waiter(), tmp_path / "go", pure=False, workers=worker) for _ in range(2)]
        await until(fleet, "exchanges", "name", "job:stuck is:open is:slow", ["wait_for_file"])
        await until(fleet, "nodes", "id", "state:busy", [worker.removeprefix("tcp://")])
        assert values(fleet, "findings", "kind", "job:stuck") == ["stuck"]
        assert values(fleet, "processes", "rss_bytes", "job:stuck")[0] > 10 * 2**20
        (tmp_path / "go").touch()
        wait(futures)
        await until(fleet, "exchanges", "status", "job:stuck", ["ok", "ok"])
        await until(fleet, "jobs", "state", "job:stuck", ["completed"])


async def test_a_transfer_is_an_exchange(shared):
    giver, taker, _ = shared.cluster.scheduler.workers
    with span("move"):
        shared.client.submit(len, shared.client.submit(bytes, 10**6, workers=giver), workers=taker).result()
    async with watching(shared.url) as fleet:
        await until(fleet, "exchanges", "name", "job:move", ["bytes", "transfer", "len"])
    [transfer] = rows(fleet, "exchanges", "job:move name:transfer")
    assert taker.endswith(transfer["node"])
    assert transfer["details"].startswith(f"from {giver.removeprefix('tcp://')} for len-")


async def test_the_slow_worker_is_the_top_finding_and_a_healthy_job_has_none(shared):
    def crunch(slow_worker):
        time.sleep(0.4 if get_worker().address == slow_worker else 0.05)

    addresses = list(shared.cluster.scheduler.workers)
    for name, slow in (("even", None), ("uneven", addresses[1])):
        with span(name):
            tasks = [(f"{name}-{n}", address) for n, address in enumerate(addresses * 4)]
            wait([shared.client.submit(crunch, slow, key=key, workers=address) for key, address in tasks])
    async with watching(shared.url) as fleet:
        await until(fleet, "jobs", "state", "job:even,uneven", ["completed"] * 2)
    assert rows(fleet, "findings", "job:even") == []
    [finding] = rows(fleet, "findings", "job:uneven")
    assert (finding["kind"], f"tcp://{finding['node']}") == ("straggler", addresses[1])


async def test_collections_repeated_spans_and_odd_names(shared):
    for size in (100, 200):
        with span("bag"):
            shared.client.compute(dask.bag.range(size, 5).map(abs).sum(), sync=True)
    for number, name in enumerate([*ODD_NAMES, "x" * 5000]):
        with span(name):
            shared.client.submit(int, key=(name + "\0", number)).result()
    async with watching(shared.url) as fleet:
        await eventually(lambda: {*ODD_NAMES, "x" * 256} <= set(values(fleet, "jobs", "name", "state:completed")))
    jobs = rows(fleet, "jobs", "job:bag")
    assert [job["state"] for job in jobs] == ["completed"] * 2
    for job in jobs:
        assert len(rows(fleet, "exchanges", f"job:{job['id']} -name:transfer")) == job["work_done"] == job["work_total"]


async def test_a_job_that_no_worker_can_run_is_pending_until_it_is_cancelled(shared):
    async with watching(shared.url) as fleet:
        with span("gpu"):
            future = shared.client.submit(abs, -1, resources={"GPU": 1})
        await until(fleet, "jobs", "reason", "job:gpu state:pending", ["no worker can run some of its tasks"])
        future.cancel()
        await until(fleet, "jobs", "state", "job:gpu", ["cancelled"])


def test_the_dashboard_opens_a_span(shared):
    with span("on-screen"):
        wait(shared.client.map(hex, range(6)))
    with Terminal(JOBTOP, shared.url, "--filter", "job:on-screen") as terminal:
        terminal.wait_for("completed", "6/6")
        terminal.type("\r")
        terminal.wait_for("2 Workers", "Phases", "finished", "hex")


def test_a_small_screen_names_a_killed_worker_and_an_exception_and_leads_to_each(tmp_path):
    def parse_row(number):
        if number == 1:
            raise ValueError("bad row")

    with DaskCluster(workers=2) as cluster, Terminal(JOBTOP, cluster.url, size=(80, 24)) as terminal:
        with span("etl"):
            futures = cluster.client.map(waiter(), [tmp_path / "a", tmp_path / "b"])
        try:
            terminal.wait_for("etl", "running", "wait_for_file")
            assert "✕" not in terminal.text
            address, pid = next(iter(cluster.client.run(os.getpid).items()))
            os.kill(pid, signal.SIGKILL)
            node = address.removeprefix("tcp://")
            terminal.wait_for(f"{node} is lost: died; 1 task requeued", "Workers", "Activity", "Jobs", "Exchanges")
            terminal.type("f\r")
            terminal.wait_for(f"changes on {node}", "busy → lost")
        finally:
            (tmp_path / "a").touch()
            (tmp_path / "b").touch()
        wait(futures)
        with span("parse"):
            wait(cluster.client.map(parse_row, range(3)))
        terminal.type("\x1b")
        terminal.wait_for("1 of 3 work items failed with ValueError('bad row')")
        terminal.type("j\r")
        terminal.wait_for("status:error", "parse_row")


async def test_a_frozen_worker_is_lost_until_it_answers(shared, monkeypatch):
    address, pid = next(iter(shared.client.run(os.getpid).items()))
    query = f"node:{address.removeprefix('tcp://')}"
    async with watching(shared.url) as fleet:
        monkeypatch.setattr(workers, "SILENT_AFTER_S", 1)
        os.kill(pid, signal.SIGSTOP)
        try:
            await until(fleet, "nodes", "state", query, ["lost"])
        finally:
            os.kill(pid, signal.SIGCONT)
        await until(fleet, "nodes", "state", query, ["free"])


async def test_a_killed_worker_is_lost_and_its_task_runs_again_but_a_retired_one_just_goes(shared, tmp_path):
    async with watching(shared.url) as fleet:
        with span("survivor"):
            future = shared.client.submit(waiter(), tmp_path / "go", key="survive")
        await until(fleet, "exchanges", "status", "job:survivor", ["open"])
        [victim] = rows(fleet, "processes", "job:survivor")
        assert victim["pid"] in shared.client.run(os.getpid).values()
        os.kill(victim["pid"], signal.SIGKILL)
        await until(fleet, "exchanges", "status", "job:survivor", ["lost", "open"])
        (tmp_path / "go").touch()
        future.result()
        await until(fleet, "processes", "work_done", "job:survivor state:finished", [1])
        assert values(fleet, "processes", "work_retry", "job:survivor state:gone") == [1]
        await until(fleet, "nodes", "state", "-state:lost", ["free"] * 3)
        shared.client.retire_workers(list(shared.cluster.scheduler.workers)[:1])
        await until(fleet, "nodes", "state", "-state:lost", ["free"] * 2)
        assert values(fleet, "nodes", "id", "state:lost") == [victim["node"]]


async def test_a_task_that_kills_its_workers_fails_its_job(shared, monkeypatch):
    monkeypatch.setattr(shared.cluster.scheduler, "allowed_failures", 0)
    with span("fatal"), pytest.raises(KilledWorker):
        shared.client.submit(lambda: os._exit(1), key="crash").result()
    async with watching(shared.url) as fleet:
        await until(fleet, "jobs", "state", "job:fatal", ["failed"])
    assert values(fleet, "exchanges", "warning", "job:fatal") == ["KilledWorker: too many workers died running it"]
    assert job_named(fleet, "fatal").cause.startswith("KilledWorker")
    [node] = values(fleet, "processes", "node", "job:fatal")
    assert values(fleet, "nodes", "reason", f"node:{node}")[0].startswith("died; 1 task failed")


async def test_without_the_plugin_it_says_how_to_add_it_and_then_finds_the_running_work(tmp_path):
    with DaskCluster(workers=1, processes=False, plugin=False) as cluster:
        with connect(f"ws://127.0.0.1:{cluster.port}/eventstream", proxy=None) as other_watcher:
            for path in ("", "/eventstream"):
                done = jobtop("export", cluster.url + path, "--view", "jobs")
                assert (done.returncode, "--preload jobtop.dask" in done.stderr) == (1, True)
            cluster.client.submit(abs, -1).result()
            while "transition" not in other_watcher.recv(timeout=30):
                pass
        future = cluster.client.submit(waiter(), tmp_path / "go")
        await eventually(lambda: future.key in sum(cluster.client.processing().values(), ()))
        async with watching(cluster.url) as fleet:
            await until_problem(fleet, "no jobtop plugin")
            cluster.client.register_plugin(JobtopPlugin())
            try:
                await until(fleet, "exchanges", "status", "", ["open"])
            finally:
                (tmp_path / "go").touch()
            await until(fleet, "jobs", "state", "job:default", ["completed"])
            cluster.client.unregister_scheduler_plugin("jobtop")
            await until_problem(fleet, "no jobtop plugin")


async def test_a_token_guards_it_and_registering_again_keeps_the_token_and_repeats_nothing(monkeypatch):
    with DaskCluster(workers=1, processes=False, token="sesame") as cluster:
        async with watching(cluster.url, token="sesame") as fleet:
            wait(cluster.client.map(abs, range(5)))
            await until(fleet, "exchanges", "name", "", ["abs"] * 5)
            cluster.client.register_plugin(JobtopPlugin())
            cluster.client.submit(hex, 1).result()
            await until(fleet, "exchanges", "name", "", ["abs"] * 5 + ["hex"])
            for token, reason in ((None, "refused without a token"), ("wrong", "token refused")):
                async with watching(cluster.url, token=token) as stranger:
                    await until_problem(stranger, reason)
            monkeypatch.setattr(viewers, "MAX_VIEWERS", 1)
            async with watching(cluster.url, token="sesame") as one_too_many:
                await until_problem(one_too_many, "share one with jobtop serve")
        monkeypatch.setattr(viewers, "MAX_VIEWERS", 9)
        headers = {"Authorization": "Bearer sesame", "Origin": f"http://127.0.0.1:{cluster.port}"}
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://127.0.0.1:{cluster.port}/jobtop", additional_headers=headers, proxy=None)


def test_a_plugin_that_a_client_of_the_first_release_pickled_starts():
    plugin = JobtopPlugin.__new__(JobtopPlugin)
    vars(plugin).update(_token=None, audience=None, _ledger=None)
    with DaskCluster(workers=1, processes=False, plugin=False) as cluster:
        cluster.client.register_plugin(plugin)
        assert [row["state"] for row in exported(cluster.url, "--view", "nodes")] == ["free"]


def test_over_tls(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(cert := str(tmp_path / "cert.pem"))
    settings = {"distributed.scheduler.dashboard.tls.cert": cert}
    with dask.config.set(settings), DaskCluster(workers=1, processes=False) as cluster:
        [node] = exported(cluster.url.replace("ws:", "wss:"), "--ca-file", ca_file, "--view", "nodes")
    assert node["state"] == "free"


def test_the_schedulers_own_port_is_distinguished_from_the_dashboards(shared):
    done = jobtop("export", shared.cluster.scheduler_address.replace("tcp:", "dask+ws:"), "--view", "jobs")
    assert (done.returncode, "usually 8787" in done.stderr) == (1, True)


def test_a_retry_counts_against_the_worker_that_stole_the_task(tmp_path):
    def fail_once(number):
        time.sleep(0.1)
        if not (marker := tmp_path / f"failed-{number}").exists():
            marker.write_text(get_worker().address.removeprefix("tcp://"))
            raise OSError

    with DaskCluster(workers=2, processes=False) as cluster:
        victim = next(iter(cluster.cluster.scheduler.workers))
        wait(cluster.client.map(fail_once, range(16), retries=1, workers=victim, allow_other_workers=True))
        assert "confirm" in [entry[0] for _, entry in cluster.client.get_events("stealing")]
        retries = {row["node"]: row["work_retry"] for row in exported(cluster.url, "--view", "processes")}
    assert Counter(retries) == Counter(path.read_text() for path in tmp_path.glob("failed-*"))


async def test_a_viewer_that_stops_reading_is_cut_off_and_the_others_lose_nothing(monkeypatch):
    monkeypatch.setattr(viewers, "MAX_UNSENT_BYTES", 50_000)
    with DaskCluster(workers=1, processes=False) as cluster, socket.socket() as narrow:
        viewer_set = cluster.cluster.scheduler.plugins["jobtop"].viewer_set
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        narrow.connect(("127.0.0.1", cluster.port))
        with connect(f"ws://127.0.0.1:{cluster.port}/jobtop", sock=narrow, max_queue=1, close_timeout=0):
            await eventually(lambda: viewer_set.viewers)
            [stalled] = viewer_set.viewers
            stalled.ws_connection.stream.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024)
            async with watching(cluster.url) as fleet:
                sent = 0
                while stalled in viewer_set.viewers:
                    assert sent < 5000
                    await asyncio.to_thread(wait, cluster.client.map(abs, range(50), key="k" * 300, pure=False))
                    sent += 50
                await eventually(lambda: len(rows(fleet, "exchanges")) == sent)


async def test_an_error_in_the_plugin_stops_only_the_plugin(monkeypatch):
    with DaskCluster(workers=1, processes=False) as cluster:
        async with watching(cluster.url) as fleet:
            await until(fleet, "nodes", "state", "", ["free"])
            monkeypatch.setattr(tracker.SchedulerTracker, "_assign", None)
            assert cluster.client.submit(abs, -3).result() == 3
            await until_problem(fleet, "the jobtop plugin has stopped")


async def test_old_jobs_are_evicted(monkeypatch):
    monkeypatch.setattr(tracker, "MAX_FINISHED_JOBS", 2)
    with DaskCluster(workers=1, processes=False) as cluster:
        async with watching(cluster.url) as fleet:
            await until(fleet, "nodes", "state", "", ["free"])
            for name in "abc":
                with span(name):
                    cluster.client.submit(int, key=name).result()
            await until(fleet, "jobs", "name", "state:completed", ["a", "b", "c"])
        assert [job["name"] for job in exported(cluster.url, "--view", "jobs")] == ["b", "c"]


@contextmanager
def scheduler_command(port, **env):
    command = [Path(JOBTOP).with_name("dask"), "scheduler", "--preload", "jobtop.dask", "--host", "127.0.0.1"]
    command += ["--port", "0", "--dashboard-address", f"127.0.0.1:{port}", "--scheduler-file", "scheduler.json"]
    with subprocess.Popen(command, env=os.environ | env, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


async def test_a_preloaded_scheduler_that_dies_and_comes_back(tmp_path, free_port):
    contact = tmp_path / "scheduler.json"
    async with watching(f"dask+ws://127.0.0.1:{free_port}", token="sesame") as fleet:
        with scheduler_command(free_port, JOBTOP_TOKEN="sesame") as scheduler:
            await eventually(lambda: contact.exists() and contact.read_text().endswith("}"))
            assert jobtop("export", f"dask+ws://127.0.0.1:{free_port}", "--view", "jobs").returncode == 1
            place = {"scheduler_file": str(contact)}
            async with (
                Worker(**place, host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=tmp_path),
                Client(**place, asynchronous=True, set_as_default=False) as client,
            ):
                fire_and_forget(client.submit(waiter(), tmp_path / "go"))
                try:
                    await until(fleet, "exchanges", "status", "", ["open"])
                    scheduler.kill()
                    await until_problem(fleet, "stale")
                finally:
                    (tmp_path / "go").touch()
        with scheduler_command(free_port):
            await until(fleet, "exchanges", "status", "", ["lost"])
    assert (values(fleet, "jobs", "state"), rows(fleet, "nodes")) == (["unknown"], [])
