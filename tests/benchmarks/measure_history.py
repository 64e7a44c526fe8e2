"""Rewind and replay."""

import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

import orjson
import psutil

from jobtop.history.history import FleetHistory
from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch
from jobtop.timing.steps import in_slices
from tests.benchmarks.generator import cluster_events, stream_events
from tests.benchmarks.harness import LoadGenerator, Pty, cpu_s
from tests.servers import EventServer, relay
from tests.terminal import JOBTOP

NODES, JOBS, RATE = 10_000, 2_000, 200
START = 1_700_000_000
DAY_S, NIGHT_RATE = 86_400, 58


def _seconds(count, random):
    for second in range(count):
        yield list(stream_events(random, RATE, NODES, JOBS, ts=START + second, serial=f"{second:07x}"))


def _night(seconds):
    """Each second has a status of its own, which the header shows, so that the screen tells which moment it is at."""
    random = Random(1)
    yield {"type": "source", "name": "bench", "ts": START}
    yield from cluster_events(NODES, JOBS)
    for second in range(seconds):
        yield from stream_events(random, NIGHT_RATE - 1, NODES, JOBS, ts=START + second, serial=f"{second:07x}")
        yield {"type": "source", "status": _word(second)}
    yield {"type": "source", "status": "LOADED"}


def _record(folder, seconds):
    """Record a night with the installed command, and return its files."""
    Path(folder).mkdir(exist_ok=True)
    command = [JOBTOP, "record", "-", "-o", f"{folder}/night.jsonl.gz", "--rotate", "50M", "--max-total", "100G"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
        recorder.stdin.writelines(orjson.dumps(event) + b"\n" for event in _night(seconds))
    return sorted(Path(folder).glob("*.gz"))


def _word(second):
    """Only changed cells reach the terminal, so the words of moments 10 s apart differ in every letter."""
    return "vwxyz"[second // 10 % 5] * 6


def _timed(pty, keys, second):
    began = time.perf_counter()
    pty.type(keys)
    pty.wait_for(re.escape(_word(second).encode()))
    return 1000 * (time.perf_counter() - began)


def reach():
    fleet = Fleet()
    stream, history = fleet.add_stream("bench"), FleetHistory(fleet)
    stream.listener = history.append
    stream.apply_batch(Batch(list(cluster_events(NODES, JOBS))), START)
    reaches_s = []
    for events in _seconds(7200, Random(1)):
        stream.apply_batch(Batch(events), events[0]["ts"])
        if not history.is_complete:
            reaches_s.append(history.end - history.start)
    yield "Default budget, 200 events/s, 10k nodes", f"{min(reaches_s) / 60:.0f} to {max(reaches_s) / 60:.0f} minutes"


def _spread(figures, unit, digits=0):
    return f"median {median(figures):.{digits}f} {unit}, longest {max(figures):.{digits}f} {unit}"


def _launches(files, seconds):
    """Return the seconds from the launch to a random moment on screen, and the most memory that any took."""
    times_s, sizes_mb = [], []
    for second in Random(3).sample(range(100, seconds - 100), 9):
        began = time.perf_counter()
        with Pty(JOBTOP, *files, "--at", str(START + second)) as pty:
            pty.wait_for(re.escape(_word(second).encode()))
            times_s.append(time.perf_counter() - began)
            pty.run_for(1)
            sizes_mb.append(pty.rss_mb)
    return f"{_spread(times_s, 's', 2)}; up to {max(sizes_mb):.0f} MB"


def _seeks_and_steps(pty, what, step_count):
    random, second, seeks_ms, steps_ms = Random(2), DAY_S - 1, [], []
    while len(seeks_ms) < 20:
        if _word(target := random.randrange(2000, DAY_S - 1)) != _word(second):
            pty.run_for(1)
            pty.type(b"t%d" % (START + target))
            pty.run_for(0.5)
            seeks_ms.append(_timed(pty, b"\r", second := target))
    yield f"{what}: a seek", _spread(seeks_ms, "ms")
    for _ in range(step_count):
        pty.run_for(0.5)
        steps_ms.append(_timed(pty, b"[", second := second - 10))
    yield f"{what}: a step back", _spread(steps_ms, "ms")
    yield f"{what}: afterwards", f"{pty.rss_mb:.0f} MB"


def _size_mb(files):
    return sum(file.stat().st_size for file in files) / 1e6


def night():
    """A day of 10,000 nodes and 5,000,000 events, from the launch or the key to the screen."""
    with tempfile.TemporaryDirectory() as folder:
        yield "A tenth of the day, from launch", _launches(_record(f"{folder}/short", DAY_S // 10), DAY_S // 10)
        files = _record(folder, DAY_S)
        index = Path(folder, "night.jsonl.gz.idx")
        yield "The recording; its index", f"{_size_mb(files):.0f} MB; {_size_mb(index.iterdir()):.0f} MB"
        yield "Any moment, from launch", _launches(files, DAY_S)
        shutil.rmtree(index)
        with Pty(JOBTOP, *files) as pty:
            pty.wait_for(b"LOADED", 900)
            yield "With no index, the first time", f"{cpu_s(pty.process):.0f} s of CPU, {pty.rss_mb:.0f} MB"
            pty.run_for(2)
        with Pty(JOBTOP, *files) as pty:
            pty.wait_for(b"LOADED")
            yield from _seeks_and_steps(pty, "In the file", 100)
        with (
            LoadGenerator(NODES, JOBS) as generator,
            relay(generator.url, "--record", f"{folder}/night.jsonl.gz", "--no-auth") as served,
            Pty(JOBTOP, served.url) as pty,
        ):
            pty.wait_for(b"READY")
            pty.run_for(3)
            yield from _seeks_and_steps(pty, "Through a relay that has restarted", 30)
            yield "The relay's own memory", f"{psutil.Process(served.pid).memory_info().rss / 1e6:.0f} MB"
            yield from _relay_under_seeks(generator, served, pty)


def _relay_under_seeks(generator, served, seeker):
    """Time words on their way to one viewer at 2,000 events/s, while another does nothing, and then seeks."""
    random = Random(4)
    with Pty(JOBTOP, served.url) as watcher:
        watcher.wait_for(b"READY")
        generator.command("rate", 2000)
        for what, is_seeking in (("is still", False), ("seeks", True)):
            before_s, began, lags_ms = cpu_s(served), time.perf_counter(), []
            for _ in range(20):
                if is_seeking:
                    seeker.type(b"t%d\r" % (START + random.randrange(DAY_S)))
                for _ in range(10):
                    seeker.run_for(0.05)
                    watcher.run_for(random.uniform(0, 0.1))
                sent = time.perf_counter()
                watcher.wait_for(generator.mark())
                lags_ms.append(1000 * (time.perf_counter() - sent))
            percent = 100 * (cpu_s(served) - before_s) / (time.perf_counter() - began)
            yield f"Event to screen, while another viewer {what}", f"{_spread(lags_ms, 'ms')}; relay {percent:.0f}%"


def rewind():
    """Steps back in a live dashboard's own history, from the key to the screen."""
    for what, jobs, earlier_events in (("10k nodes", JOBS, 0), ("With 100k jobs and a full log", 100_000, 300_000)):
        with EventServer() as server, Pty(JOBTOP, server.url) as pty:
            random, seconds = Random(1), 1300

            def send(events, server=server, pty=pty):
                while not server.clients:
                    pty.run_for(0.05)
                for some in in_slices(events):
                    server.send(*some)
                    pty.read(0)

            send([{"type": "source", "name": "bench", "ts": START}, *cluster_events(NODES, jobs)])
            send(stream_events(random, earlier_events, NODES, jobs, ts=START))
            for second in range(seconds):
                events = stream_events(random, RATE, NODES, jobs, ts=START + second, serial=f"{second:07x}")
                send([*events, {"type": "source", "status": _word(second)}])
            send([{"type": "source", "status": "LOADED"}])
            pty.wait_for(b"LOADED")
            pty.type(b"t%d" % (START + (second := seconds - 5)))
            pty.run_for(0.5)
            steps_ms = [_timed(pty, b"\r", second)]
            for _ in range(60):
                pty.run_for(0.5)
                steps_ms.append(_timed(pty, b"[", second := second - 10))
            yield what, f"the first {steps_ms[0]:.0f} ms, then {_spread(steps_ms[1:], 'ms')}"


MEASURES = {"reach": reach, "night": night, "rewind": rewind}
