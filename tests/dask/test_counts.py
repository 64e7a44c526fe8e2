"""Each task counts once, by its last outcome, however often a real scheduler runs it."""

import os
import re
import time

import dask
import pytest
from distributed import span, wait

from jobtop.dask import jobs, tracker
from jobtop.text.units import format_size
from tests.dask.cluster import DaskCluster
from tests.dask.test_plugin import job_named, processes_of, until, waiter, watching
from tests.events import rows, values
from tests.servers import eventually, exported


@pytest.fixture(scope="module")
def shared():
    with DaskCluster(workers=2, processes=False) as cluster:
        yield cluster


def counts(fleet, name):
    [job] = rows(fleet, "jobs", f"job:{name}")
    return job["work_done"], job["work_total"], job["work_error"]


def metrics(fleet, name, key):
    return {row["name"]: row["metrics"].get(key) for row in rows(fleet, "phases", f"job:{name}")}


def times(fleet, name):
    [job] = rows(fleet, "jobs", f"job:{name}")
    return job["started"], job["ended"], [row["duration_s"] for row in rows(fleet, "phases", f"job:{name}")]


async def test_results_that_die_with_a_worker_are_recomputed_and_the_finished_job_keeps_its_counts_and_time(tmp_path):
    def gated(number, gate):
        while not gate.exists():
            time.sleep(0.01)
        return bytes(1024)

    gate = tmp_path / "gate"
    gate.touch()
    cost = "killed at its memory limit; 28 results (28.0K) lost, 1 cannot be recomputed"
    with DaskCluster(workers=2) as cluster:
        nanny, other = cluster.cluster.workers.values()
        victim, survivor = nanny.worker_address, other.worker_address
        async with watching(cluster.url) as fleet:
            with span("held"):
                futures = cluster.client.map(gated, range(27), gate=gate, workers=victim)
                futures += cluster.client.map(gated, range(27, 60), gate=gate, workers=survivor)
            wait(futures)
            await until(fleet, "jobs", "work_done", "job:held state:completed", [60])
            before = times(fleet, "held")
            with span("released"):
                cluster.client.submit(abs, -1, key="released", workers=victim).result()
            await eventually(lambda: "released" not in cluster.cluster.scheduler.tasks)
            scattered = cluster.client.scatter(bytes(1024), workers=victim)
            for future in futures:
                cluster.cluster.scheduler.tasks[future.key].loose_restrictions = True
            gate.unlink()
            nanny.memory_manager.memory_terminate_fraction = 1e-6
            try:
                await until(fleet, "nodes", "reason", "state:lost", [cost])
                nanny.memory_manager.memory_terminate_fraction = 1
                await until(fleet, "jobs", "reason", "job:held state:completed", ["recomputing 27"])
                await eventually(lambda: rows(fleet, "exchanges", "job:held is:open"))
                assert (counts(fleet, "held"), times(fleet, "held")) == ((60, 60, 0), before)
            finally:
                gate.touch()
            await until(fleet, "jobs", "reason", "job:held state:completed", ["27 recomputed"])
            await until(fleet, "exchanges", "status", "job:held", ["ok"] * 87)
    assert (counts(fleet, "held"), times(fleet, "held")) == ((60, 60, 0), before)
    assert [metrics(fleet, "held", key) for key in ("tasks", "recomputed")] == [{"gated": 60}, {"gated": 27}]
    assert sorted(row["work_done"] for row in rows(fleet, "processes", "job:held")) == [27, 33]
    node = victim.removeprefix("tcp://")
    # The survivor was held at the gate, so it may truly be a straggler too.
    assert values(fleet, "findings", "finding", "job:held,released -kind:straggler") == [f"{node} is lost: {cost}"]
    assert scattered.status != "finished"
    held, released = processes_of(fleet, "held")[node], processes_of(fleet, "released")[node]
    assert (held.node_failed, held.failed, bool(released.node_failed)) == (True, None, False)


async def test_a_released_result_that_is_asked_for_again_is_recomputed_while_the_job_runs_on(shared, tmp_path):
    parts = [dask.delayed(abs)(number, dask_key_name=f"part-{number}") for number in range(5)]
    scheduler = shared.cluster.scheduler
    busy, free = scheduler.workers
    async with watching(shared.url) as fleet:
        with span("again"):
            last = shared.client.submit(waiter(), tmp_path / "go", workers=busy)
            try:
                total = shared.client.compute(dask.delayed(sum)(parts), optimize_graph=False, workers=free)
                wait(total)
                await eventually(lambda: {scheduler.tasks[part.key].state for part in parts} == {"released"})
                again = shared.client.compute(parts, optimize_graph=False, workers=free)
                await until(fleet, "jobs", "reason", "job:again state:running", ["5 recomputed"])
                assert counts(fleet, "again") == (6, 7, 0)
            finally:
                (tmp_path / "go").touch()
        wait([last, *again])
        await until(fleet, "jobs", "state", "job:again", ["completed"])
    assert counts(fleet, "again") == (7, 7, 0)
    assert metrics(fleet, "again", "tasks")["part"] == 5


async def test_a_recomputation_that_fails_fails_the_job_even_if_it_was_dropped_as_old(shared, tmp_path, monkeypatch):
    def read_input(path):
        return path.read_text()

    (tmp_path / "input").touch()
    text = dask.delayed(read_input)(tmp_path / "input")
    monkeypatch.setattr(tracker, "MAX_FINISHED_JOBS", 0)
    async with watching(shared.url) as fleet:
        await until(fleet, "nodes", "state", "", ["free"] * 2)
        with span("gone"):
            length = shared.client.compute(dask.delayed(len)(text), optimize_graph=False)
        await until(fleet, "jobs", "work_done", "job:gone state:completed", [2])
        monkeypatch.setattr(tracker, "MAX_FINISHED_JOBS", 200)
        (tmp_path / "input").unlink()
        wait([length, shared.client.compute(text, optimize_graph=False)])
        await until(fleet, "jobs", "state", "job:gone", ["failed"])
    assert counts(fleet, "gone") == (1, 2, 1)
    assert [job["work_total"] for job in exported(shared.url, "--view", "jobs", "--job", "gone")] == [2]


async def test_failed_tasks_that_queue_to_be_retried_count_once_in_job_prefix_and_worker(shared, tmp_path, monkeypatch):
    def needs_input(number, folder):
        (folder / "input").read_text()
        while not (folder / "go").exists():
            time.sleep(0.01)

    monkeypatch.setattr(jobs, "MAX_FAILED_KEYS", 3)
    async with watching(shared.url) as fleet:
        with span("retried"):
            futures = shared.client.map(needs_input, range(20), folder=tmp_path)
            gathered = shared.client.submit(list, futures)
        await until(fleet, "jobs", "work_error", "job:retried state:failed", [20])
        assert counts(fleet, "retried") == (0, 21, 20)
        (tmp_path / "input").touch()
        shared.client.retry(gathered)
        try:
            await until(fleet, "jobs", "state", "job:retried", ["running"])
            assert counts(fleet, "retried") == (0, 21, 0)
        finally:
            (tmp_path / "go").touch()
        await until(fleet, "jobs", "state", "job:retried", ["completed"])
    assert counts(fleet, "retried") == (21, 21, 0)
    assert metrics(fleet, "retried", "errors") == {"needs_input": 0, "list": 0}
    processes = rows(fleet, "processes", "job:retried")
    assert [sum(each[f"work_{count}"] for each in processes) for count in ("done", "error", "retry")] == [21, 0, 20]


async def test_a_job_whose_input_fails_in_another_job_is_failed(shared, tmp_path):
    def fail_late(gate):
        while not gate.exists():
            time.sleep(0.01)
        raise OSError

    async with watching(shared.url) as fleet:
        with span("producer"):
            product = shared.client.submit(fail_late, tmp_path / "go")
        with span("consumer"):
            futures = [shared.client.submit(max, product, number) for number in range(3)]
        try:
            await until(fleet, "jobs", "state", "job:consumer", ["pending"])
        finally:
            (tmp_path / "go").touch()
        wait(futures)
        reason = "3 of its tasks needed a task that failed: OSError()"
        await until(fleet, "jobs", "reason", "job:consumer state:failed", [reason])
    assert counts(fleet, "consumer") == (0, 3, 0)


async def test_a_task_that_times_out_for_want_of_a_worker_fails_its_job(shared, monkeypatch):
    monkeypatch.setattr(shared.cluster.scheduler, "no_workers_timeout", 0.01)
    async with watching(shared.url) as fleet:
        with span("unwanted"):
            future = shared.client.submit(oct, 1, resources={"GPU": 1})
        await eventually(lambda: future.status == "error")
        await until(fleet, "jobs", "state", "job:unwanted", ["failed"])
    assert counts(fleet, "unwanted") == (0, 1, 1)
    assert job_named(fleet, "unwanted").cause == "timed out waiting for a worker"


async def test_a_jobs_cause_is_an_exception_of_its_commonest_type_without_secrets(shared):
    def connect_to(number):
        raise OSError(f"postgres://ann:s3cret@db/{number} refused") if number else KeyError("first")

    async with watching(shared.url) as fleet:
        with span("refused"):
            for number in range(3):
                wait(shared.client.submit(connect_to, number))
        await until(fleet, "jobs", "work_error", "job:refused", [3])
    assert job_named(fleet, "refused").cause == "OSError('postgres://(not shown)@db/1 refused') and others"
    assert values(fleet, "exchanges", "warning", "job:refused")[2] == "OSError('postgres://(not shown)@db/2 refused')"


async def test_a_worker_that_spills_and_then_pauses_gives_its_figures(shared, tmp_path, monkeypatch):
    worker = shared.cluster.workers[0]
    node = worker.address.removeprefix("tcp://")
    async with watching(shared.url) as fleet:
        with span("hungry"):
            held = shared.client.submit(os.urandom, 2**20, workers=worker.address)
            wait(held)
            running = shared.client.submit(waiter(), tmp_path / "go", workers=worker.address)
        try:
            shared.client.run(lambda dask_worker: dask_worker.data.fast.evict(held.key), workers=[worker.address])
            await until(fleet, "nodes", "detail", f"node:{node}", ["running, 1.0M spilled"])
            await until(fleet, "findings", "kind", "job:hungry kind:spilling,node_down", ["spilling"])
            monkeypatch.setattr(worker.memory_manager, "memory_pause_fraction", 1e-6)
            await until(fleet, "nodes", "id", "state:down", [node])
            [reason] = values(fleet, "nodes", "reason", "state:down")
            assert re.fullmatch(
                rf"paused with memory at [\d.]+[MG] of {format_size(worker.memory_manager.memory_limit)}", reason
            )
            assert values(fleet, "findings", "finding", "job:hungry rank:1")[0].startswith(f"{node} is down: paused")
            process = processes_of(fleet, "hungry")[node]
            assert (process.spilled_bytes // 2**20, process.memory_limit_bytes) == (
                1,
                worker.memory_manager.memory_limit,
            )
        finally:
            monkeypatch.undo()
            (tmp_path / "go").touch()
        wait(running)
        await until(fleet, "nodes", "state", "", ["free"] * 2)
    assert values(fleet, "findings", "kind", "job:hungry past:no") == []
    assert [row["old_state"] for row in rows(fleet, "changes", "kind:node")] == ["busy", "down"]


async def test_workers_that_are_retired_closed_or_restarted_on_request_are_no_trouble():
    with DaskCluster(workers=3, processes=False) as cluster:
        async with watching(cluster.url) as fleet:
            with span("healthy"):
                held = cluster.client.map(abs, range(6))
            await until(fleet, "jobs", "work_done", "state:completed", [len(held)])
            retired, closed, restarted = cluster.cluster.scheduler.workers
            cluster.client.retire_workers([retired])
            cluster.cluster.loop.add_callback(cluster.cluster.scheduler.close_worker, closed)
            await until(fleet, "nodes", "id", "", [restarted.removeprefix("tcp://")])
            cluster.client.restart(wait_for_workers=False)
            await until(fleet, "nodes", "id", "", [])
    assert rows(fleet, "findings") == rows(fleet, "changes", "new_state:lost") == []


async def test_nothing_is_kept_of_tasks_that_the_scheduler_has_forgotten(shared):
    with span("brief"):
        wait([*shared.client.map(bin, range(5)), shared.client.submit(bin, "text")])
    kept = shared.cluster.scheduler.plugins["jobtop"]._tracker
    await eventually(lambda: not [key for key in [*kept._done, *kept._failed] if str(key).startswith("bin")])
    [job] = exported(shared.url, "--view", "jobs", "--job", "brief")
    assert (job["work_done"], job["work_error"]) == (5, 1)
