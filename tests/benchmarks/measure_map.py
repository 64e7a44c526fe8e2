"""Mapped ingest with the screen live, beside bare jq on the same messages."""

import tempfile
import threading
import time
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import median

import jq
import orjson
import psutil
from websockets.frames import Frame, Opcode

from jobtop.sources.mapping.program import load_map
from tests.benchmarks.harness import Pty, cpu_s, median_ratio
from tests.events import DATA
from tests.servers import EventServer
from tests.terminal import JOBTOP

SMALL_MAP = """
if .kind == "host" then {type: "node", ts: .time, id: .host, state: {up: "busy", idle: "free"}[.status]}
else {type: "exchange", ts: .time, name: .step, job: .run, node: .host, elapsed_s: (.ms / 1000),
      life: (if .status == "ok" then "end" else "error" end)}
end
"""
WITH_MARKS = 'if .mark then {type: "source", status: .mark} else %s\nend'


def small_messages(how_many, *, is_canonical):
    """Nine calls to one host's change. Unless canonical, they have ISO times and integer ids, which cost more."""
    random, now = Random(1), time.time()
    for index in range(how_many):
        run = 2**60 + random.randrange(1000)
        common = {
            "time": now if is_canonical else time.strftime("%FT%TZ", time.gmtime(now)),
            "host": f"n{random.randrange(1000):04}",
        }
        if index % 10 == 9:
            yield orjson.dumps({"kind": "host", **common, "status": random.choice(("up", "idle"))})
        else:
            call = {"run": str(run) if is_canonical else run, "step": random.choice(("load", "solve", "write"))}
            yield orjson.dumps({"kind": "call", **common, **call, "status": "ok", "ms": random.randrange(100)})


def prefect_messages(how_many):
    return islice(cycle((DATA / "streams" / "prefect.jsonl").read_bytes().splitlines()), how_many)


def bare_jq_s(program, messages):
    texts = [message.decode() for message in messages]
    began = time.perf_counter()
    for text in texts:
        program.input_text(text).all()
    return time.perf_counter() - began


def as_frames(messages):
    """Return blocks of frames. They are made beforehand, so that sending takes next to nothing from the two cores."""
    frames = [Frame(Opcode.TEXT, message).serialize(mask=False) for message in messages]
    return [b"".join(frames[start : start + 1000]) for start in range(0, len(frames), 1000)]


def compare(text, messages):
    """Yield each round's seconds: bare jq's, the dashboard's, and the CPU of the dashboard and its children."""
    program, frames = jq.compile(text), as_frames(messages)
    with tempfile.NamedTemporaryFile("w") as file, EventServer(ping_interval=None) as server:
        Path(file.name).write_text(WITH_MARKS % text)
        server.greeting = [{"mark": "READY"}]
        with Pty(JOBTOP, server.url, "--map", file.name) as pty:
            pty.wait_for(b"READY")
            [client] = server.clients

            def total_cpu_s():
                return sum(map(cpu_s, [pty.process, *psutil.Process(pty.process.pid).children()]))

            def send(blocks):
                for block in blocks:
                    with client.send_context():
                        client.socket.sendall(block)
                    # Lets the server's other thread answer a ping, without which jobtop would give the link up.
                    time.sleep(0.001)

            for mark in islice(cycle(["wwwwww", "xxxxxx"]), 7):
                bare_s = bare_jq_s(program, messages)
                began, cpu_before = time.perf_counter(), total_cpu_s()
                threading.Thread(target=send, args=[frames + as_frames([orjson.dumps({"mark": mark})])]).start()
                pty.wait_for(mark.encode())
                yield bare_s, time.perf_counter() - began, total_cpu_s() - cpu_before


def mapped():
    cases = {
        "Small messages": (SMALL_MAP, list(small_messages(200_000, is_canonical=True))),
        "With ISO times and integer ids": (SMALL_MAP, list(small_messages(200_000, is_canonical=False))),
        "Prefect's, with its bundled map": (load_map("prefect").text, list(prefect_messages(20_000))),
    }
    for what, (text, messages) in cases.items():
        bare_s, own_s, own_cpu_s = zip(*compare(text, messages), strict=True)
        yield what, f"{len(messages) / median(own_s):,.0f} a second, over bare jq {median_ratio(bare_s, own_s, 2)}"
        yield "  For each CPU-second of all its processes", median_ratio(bare_s, own_cpu_s, 2)


MEASURES = {"map": mapped}
