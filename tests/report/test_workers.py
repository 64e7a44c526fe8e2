"""Processes that end without warning, and ranks that end differently: under `jobtop run`, and straight to a relay."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import orjson
import pytest
from websockets.sync.client import connect

from tests.events import fold, rows, values
from tests.report.test_reporter import NEVER_BATCHES
from tests.servers import eventually, relay
from tests.terminal import JOBTOP

PREAMBLE = """
import concurrent.futures, multiprocessing, os, signal, sys, threading, time, warnings
from jobtop import report
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
def item(name):
    with report.work_item(), report.exchange(name): pass
def items(name, count):
    for _ in range(count): item(name)
"""
WORKERS = """
def until_terminated(done):
    threads = [threading.Thread(target=items, args=["terminated", 250]) for _ in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    done.send(0), signal.pause()

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(3) as pool:
            pool.map(item, [method] * 3000)
    with concurrent.futures.ProcessPoolExecutor(2) as executor:
        list(executor.map(item, ["executor"] * 1000, chunksize=100))
    if not os.fork():
        items("os._exit", 1000), os._exit(0)
    os.wait()
    done, done_writer = multiprocessing.Pipe()
    (process := multiprocessing.Process(target=until_terminated, args=[done_writer])).start()
    done.recv(), process.terminate(), process.join()
    multiprocessing.Process(target=items, args=["never joined", 1000]).start()
"""


@pytest.fixture(scope="module")
def served():
    with relay("--ingest", "--no-auth") as served:
        yield served


def relayed(served):
    events = []
    with connect(served.url, max_size=None) as viewer:
        while not any(event.get("stage") == "end" for event in events[-500:]):
            events += orjson.loads(viewer.recv(30))
    return fold(*events)


def saved():
    return fold(*map(orjson.loads, Path("out.jsonl").read_bytes().split(b"\n")[:-1]))


@contextmanager
def running(way, served, job, program, **variables):
    """Start a program that reports in one of three ways."""
    Path("program.py").write_text(PREAMBLE + dedent(program))
    before = {"file": [JOBTOP, "run", "-o", "out.jsonl"], "relay": [JOBTOP, "run"], "direct": []}[way]
    env = os.environ | variables | {"JOBTOP_JOB": job} | ({} if way == "file" else {"JOBTOP_TO": served.url})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*before, sys.executable, "program.py"], env=env, text=True, **pipes) as process:
        yield process


def rows_of(way, served, job, view):
    fleet = saved() if way == "file" else relayed(served)
    return [row for row in rows(fleet, view) if row["id" if view == "jobs" else "job"] == job]


@pytest.mark.parametrize("way", ["file", "direct"])
def test_every_span_of_a_worker_arrives_however_it_ends(way, served):
    with running(way, served, "workers", WORKERS) as program:
        assert (program.communicate(), program.returncode) == (("", ""), 0)
    expected = dict.fromkeys(("fork", "spawn", "forkserver"), 3000)
    expected |= dict.fromkeys(("executor", "os._exit", "terminated", "never joined"), 1000)
    assert Counter(row["name"] for row in rows_of(way, served, "workers", "exchanges")) == expected
    workers = [row for row in rows_of(way, served, "workers", "processes") if row["work_done"]]
    assert sum(row["work_done"] for row in workers) == 13_000
    assert {row["state"] for row in workers} == {"exited"}


async def test_a_killed_workers_exchange_is_lost_while_its_program_goes_on(served):
    def statuses():
        return [row["status"] for row in rows_of("direct", served, "killed", "exchanges")]

    program = """
        if not (child := os.fork()):
            with report.exchange("hangs"): signal.pause()
        input(), os.kill(child, signal.SIGKILL), sys.stdin.read()
    """
    with running("direct", served, "killed", program) as process:
        await eventually(lambda: statuses() == ["open"])
        print(file=process.stdin, flush=True)
        await eventually(lambda: statuses() == ["lost"])


def test_a_worker_that_outlives_its_program_connects_by_itself(served):
    program = """
        (reader, writer), parent = os.pipe(), os.getpid()
        if os.fork(): sys.exit(not os.read(reader, 1))
        item("before"), os.write(writer, b".")
        while os.getppid() == parent: time.sleep(0.01)
        item("after")
    """
    with running("direct", served, "orphan", program) as process:
        assert process.communicate() == ("", "")
    assert [row["name"] for row in rows_of("direct", served, "orphan", "exchanges")] == ["before", "after"]
    processes = rows_of("direct", served, "orphan", "processes")
    # In any order: the rows are sorted by pid, and pids wrap around.
    assert Counter((row["state"], row["work_done"]) for row in processes) == {("exited", None): 1, ("exited", 2): 1}


def test_a_file_that_takes_the_spools_descriptor_is_left_alone(served):
    program = """
        path = os.environ["_JOBTOP_SPOOL"].split()[0]
        os.dup2(os.open("own", os.O_RDWR | os.O_CREAT), int(os.path.basename(path)))
        if not os.fork(): sys.exit(item("get"))
        os.wait()
    """
    with running("direct", served, "closer", program) as process:
        assert process.communicate() == ("", "")
    assert (Path("own").read_text(), len(rows_of("direct", served, "closer", "exchanges"))) == ("", 1)


@pytest.mark.parametrize("count", [1, 30_000])
def test_a_main_process_that_is_killed_has_written_its_spans_or_the_loss_is_stated(count):
    setup = NEVER_BATCHES if count == 1 else ""
    with running("file", None, "main", f"{setup}items('get', {count}), os._exit(0)") as program:
        stderr = program.communicate()[1]
    names = Counter(values(saved(), "exchanges", "name"))
    assert names == {"get": count} or (count > 1 and names["jobtop.dropped"] == 1 and "may be missing" in stderr)


def test_a_busy_main_process_that_ends_properly_has_no_loss_stated():
    with running("file", None, "main", "items('get', 10_000)") as program:
        assert program.communicate() == ("", "")
    assert Counter(values(saved(), "exchanges", "name")) == {"get": 10_000}


@pytest.mark.parametrize("way", ["file", "relay", "direct"])
async def test_one_ranks_failure_stands_until_that_rank_runs_again(way, served):
    def rank(number):
        program = "print(flush=True)\nif input() == 'fail': sys.exit(3) if 'JOBTOP_EVENTS' in os.environ else 1 / 0"
        return running(way, served, way, program, RANK=str(number))

    def outcome():
        return [(row["state"], row["exit"]) for row in rows_of(way, served, way, "jobs")]

    def live():
        return [row["id"] for row in rows_of(way, served, way, "processes") if row["run_ended"] is None]

    failed, good = (("failed", None), ("unknown", None)) if way == "direct" else (("failed", "3"), ("completed", "0"))
    with rank(1) as second:
        second.stdout.readline()
        await eventually(lambda: live() == ["1"])
        with rank(0) as first:
            first.communicate("fail\n")
        assert outcome() == [failed]
        second.communicate("pass\n")
    assert outcome() == [failed]

    with rank(0) as first:
        first.stdout.readline()
        await eventually(lambda: live() == ["0"] and outcome() == [("running", None)], outcome)
        with rank(1) as second:
            second.communicate("pass\n")
        assert outcome() == [("running", None)]
        first.communicate("pass\n")
    assert outcome() == [good]
