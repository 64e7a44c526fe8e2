"""What it costs a job to report itself."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from tests.benchmarks.harness import cpu_s
from tests.servers import exported, relay
from tests.terminal import JOBTOP

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
EXCHANGES, ROUNDS = 20_000, 5
TIMED_PROGRAM = f"""
import contextlib, statistics, time
from jobtop import report

@contextlib.contextmanager
def floor(name):
    began = time.perf_counter()
    yield
    time.perf_counter() - began

def microseconds(span):
    thread, process = time.thread_time(), time.process_time()
    for _ in range({EXCHANGES}):
        with span("db.query"):
            pass
    thread = time.thread_time() - thread
    time.sleep(0.5)  # The flush is part of the cost.
    return thread * 1e6 / {EXCHANGES}, (time.process_time() - process) * 1e6 / {EXCHANGES}

rounds = [(microseconds(floor)[0], *microseconds(report.exchange)) for _ in range({ROUNDS})]
print(*map(statistics.median, zip(*rounds)))
"""
WAKEFUL_TREE = """
import os, select
for _ in range(49):
    if not os.fork(): break
else:
    print(flush=True)
held = []
while not select.select([0], [], [], 0.5)[0]:
    held.append(b"x" * 8192)
"""
PRODUCER = """
import os, sys, time
from jobtop import report
os.environ.pop("_JOBTOP_SPOOL", None)  # Each makes a connection of its own, as on 200 machines.
children = []
for _ in range(200):
    if not (child := os.fork()):
        with report.exchange("connect"):
            pass
        os.write(1, b".")
        os.read(0, 1)
        for _ in range(100):
            with report.work_item():
                for _ in range(5):
                    with report.exchange("get"):
                        pass
                time.sleep(0.1)
        sys.exit()
    children.append(child)
for child in children:
    os.waitpid(child, 0)
"""


def reporter():
    program = [sys.executable, "-c", TIMED_PROGRAM]
    with relay("--ingest") as served:
        ways = {
            "with nowhere to report": (program, {}),
            "under jobtop run": ([JOBTOP, "run", "-o", os.devnull, "--", *program], {}),
            "straight to a relay": (program, {"JOBTOP_TO": served.url}),
        }
        for way, (command, variables) in ways.items():
            floor, own, whole = map(float, subprocess.check_output(command, env=os.environ | variables).split())
            figure = f"{own:.1f} µs in the caller, {whole:.1f} µs with the flush; {whole / floor:.1f}x the floor"
            yield f"An exchange, {way}", figure


def sampling():
    """The floor is psutil reading the same tree once a second, without swap."""
    import psutil

    with relay("--ingest") as served:
        command = [JOBTOP, "run", "--to", served.url, "--", sys.executable, "-c", WAKEFUL_TREE]
        with subprocess.Popen(command, **PIPES) as runner:
            runner.stdout.readline()
            time.sleep(8)
            runner_before, floor_before = cpu_s(runner), time.process_time()
            began = time.monotonic()
            for _ in range(20):
                for process in psutil.Process(runner.pid).children(recursive=True):
                    process.as_dict(["cpu_times", "memory_info", "num_threads", "io_counters", "status"])
                time.sleep(1)
            seconds = time.monotonic() - began
            percent, floor = (
                100 * s / seconds for s in (cpu_s(runner) - runner_before, time.process_time() - floor_before)
            )
            rss_mb = psutil.Process(runner.pid).memory_info().rss / 1e6
        with subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], **PIPES) as empty:
            empty.stdout.readline()
            empty_mb = psutil.Process(empty.pid).memory_info().rss / 1e6
            empty.stdin.write(b"\n")
        count = len(exported(served.url, "--view", "processes"))
    yield (
        f"jobtop run with {count} processes",
        f"{percent:.2f}% of a core, {percent / floor:.2f} of the floor",
    )
    yield "its memory", f"{rss_mb:.1f} MB, {rss_mb / empty_mb:.1f}x an empty Python"

    def seconds_for(*command):
        began = time.monotonic()
        subprocess.run(command, check=True)
        return time.monotonic() - began

    with tempfile.NamedTemporaryFile() as output:
        commands = ([JOBTOP, "run", "-o", output.name, "true"], [sys.executable, "-c", ""])
        own, floor = map(median, zip(*([seconds_for(*each) for each in commands] for _ in range(9)), strict=True))
    yield "jobtop run -o FILE true", f"{own * 1000:.0f} ms, {own / floor:.1f}x an empty Python"


def producers():
    with relay("--ingest") as served:
        command, env = [sys.executable, "-c", PRODUCER], os.environ | {"JOBTOP_TO": served.url}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as parent:
            parent.stdout.read(200)
            began, before = time.monotonic(), cpu_s(served)
        seconds, used_s = time.monotonic() - began, cpu_s(served) - before
        [row] = exported(served.url, "--view", "latency", "--filter", "get")
        whole = sum(
            each["work_done"] == 100 and not each["stale"] for each in exported(served.url, "--view", "processes")
        )
    yield (
        "200 producers at once",
        f"{row['count']:,} of 100,000 exchanges in {seconds:.0f} s, {whole} of 200 final counts; "
        f"relay at {100 * used_s / seconds:.0f}% of a core",
    )


MEASURES = {measure.__name__: measure for measure in (reporter, sampling, producers)}
