"""Rewind and replay."""

import re
import tempfile
import time
from random import Random
from statistics import median

import orjson

from jobtop.history.history import FleetHistory
from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch
from tests.benchmarks.generator import cluster_events, stream_events
from tests.benchmarks.harness import Pty, cpu_s
from tests.terminal import JOBTOP

NODES, JOBS, RATE = 10_000, 2_000, 200
START = 1_700_000_000


def _seconds(count, random):
    for second in range(count):
        yield list(stream_events(random, RATE, NODES, JOBS, ts=START + second, serial=f"{second:07x}"))


def _write(path, seconds):
    """Each second has a status of its own, which the header shows, so that the screen tells which moment it is at."""
    with open(path, "wb") as file:  # noqa: PTH123
        file.writelines(orjson.dumps(event) + b"\n" for event in cluster_events(NODES, JOBS))
        for second, events in enumerate(_seconds(seconds, Random(1))):
            events.append({"type": "source", "status": _word(second)})
            file.writelines(orjson.dumps(event) + b"\n" for event in events)
        file.write(orjson.dumps({"type": "source", "status": "LOADED"}))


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


def replay():
    """From the key to the screen, in the installed command."""
    seconds, random = 5_000_000 // RATE, Random(2)
    with tempfile.NamedTemporaryFile() as file:
        _write(file.name, seconds)
        with Pty(JOBTOP, file.name) as pty:
            pty.wait_for(b"LOADED", 600)
            yield "Loading 5M events", f"{cpu_s(pty.process):.0f} s of CPU, {pty.rss_mb:.0f} MB"
            second, seeks_ms = seconds - 1, []
            while len(seeks_ms) < 30:
                pty.run_for(1)
                if _word(target := random.randrange(2000, seconds - 1)) != _word(second):
                    pty.type(b"t%d" % (START + target))
                    pty.run_for(0.5)
                    seeks_ms.append(_timed(pty, b"\r", second := target))
            yield "A seek", f"median {median(seeks_ms):.0f} ms, longest {max(seeks_ms):.0f} ms"
            steps_ms = []
            for _ in range(100):
                pty.run_for(0.5)
                steps_ms.append(_timed(pty, b"[", second := second - 10))
            yield "A step back, with 10k nodes", f"median {median(steps_ms):.0f} ms, longest {max(steps_ms):.0f} ms"
            yield "Afterwards", f"{pty.rss_mb:.0f} MB"


MEASURES = {"reach": reach, "replay": replay}
