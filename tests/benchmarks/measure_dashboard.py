"""Each measure yields (what, figure) pairs. docs/performance.md explains the method."""

import asyncio
import gc
import shutil
import sys
import time
from itertools import count, pairwise
from pathlib import Path
from random import Random
from statistics import median

import orjson
from websockets.asyncio.client import connect

from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.benchmarks.generator import cluster_events, stream_events
from tests.benchmarks.harness import (
    BIG,
    SMALL,
    LoadGenerator,
    Pty,
    burst_cpu_s,
    cpu_s,
    dashboard,
    describe_latencies,
    key_latencies_ms,
    median_ratio,
    start_cpu_s,
)
from tests.servers import relay
from tests.terminal import JOBTOP

FLOORS = (sys.executable, str(Path(__file__).with_name("floors.py")))


def ingest():
    """The floor and each size take turns, and the log is full before any is measured."""
    with (
        LoadGenerator(*BIG) as floor_generator,
        Pty(*FLOORS, floor_generator.url) as floor,
        dashboard(*SMALL, "--keep", "100000") as small,
        dashboard(*BIG, "--keep", "1000000") as big,
    ):
        floor.wait_for(b"READY")
        burst_cpu_s(*small, 150_000)
        burst_cpu_s(*big, 1_150_000)
        rounds = [
            [400_000 / burst_cpu_s(*pair, 400_000) for pair in ((floor_generator, floor), small, big)]
            for _ in range(11)
        ]
    floors, *sizes = zip(*rounds, strict=True)
    yield "Floor: websockets receive and orjson.loads", f"{median(floors):,.0f} events a CPU-second"
    for what, rates in zip(("1k nodes, 10k jobs, 100k rows", "10k nodes, 100k jobs, 1M rows"), sizes, strict=True):
        yield what, f"{median(rates):,.0f}, over the floor {median_ratio(rates, floors, 3)}"


def start():
    with LoadGenerator(200, 200) as generator:
        rounds = [(start_cpu_s(*FLOORS, "textual"), start_cpu_s(JOBTOP, generator.url)) for _ in range(31)]
    floors_s, own_s = zip(*rounds, strict=True)
    yield "Floor: a one-line Textual app", f"{median(floors_s) * 1000:.0f} ms of CPU"
    yield "First frame with 200 nodes and 200 jobs", f"{median(own_s) * 1000:.0f} ms"
    yield "Over the floor", median_ratio(own_s, floors_s, 2)


def memory():
    with dashboard(*BIG, "--keep", "1000000") as (generator, pty):
        burst_cpu_s(generator, pty, 1_150_000)
        yield "1M rows, 100k jobs, 10k nodes", f"{pty.rss_mb:.0f} MB"
        sizes = []
        for _ in range(8):
            generator.command("churn", 50_000)
            burst_cpu_s(generator, pty, 600_000)
            sizes.append(f"{pty.rss_mb:.0f}")
        yield "Soak, after each further 600k events and 50k jobs", ", ".join(sizes) + " MB"


def keys():
    with dashboard(*BIG) as (generator, pty):
        for what, rate, bytes_per_s in (
            ("At 20k events/s", 20_000, None),
            ("With ingest saturated", "inf", None),
            ("At 20k events/s on a 32 kB/s link", 20_000, 32_000),
        ):
            generator.command("rate", rate)
            pty.bytes_per_s = bytes_per_s
            pty.run_for(4)
            yield what, describe_latencies(key_latencies_ms(pty))


def filters():
    """In this process, since the screen would add its own time to figures this small."""
    fleet, random = Fleet(keep=1_000_000), Random(1)
    stream = fleet.add_stream("bench", is_live=False)
    stream.apply_batch(Batch(list(cluster_events(*BIG))), 0)
    for serial in range(2300):
        stream.apply_batch(Batch(list(stream_events(random, 500, *BIG, ts=1e9 + serial, serial=f"{serial:07x}"))), 0)
    for what, text in (
        ("By job id", "1054321"),
        ("By a rare substring", '"completed:54321"'),
        ("By a substring in a fifth of the names", "heartbeat"),
        ("By a substring in every row's details", "threads"),
    ):
        runs = []
        for _ in range(5):
            listing = listing_of(VIEWS["exchanges"], parse_query(text), Sort())
            moments = [time.perf_counter(), *(time.perf_counter() for _ in listing.update(fleet)), time.perf_counter()]
            runs.append((moments[-1] - moments[0], max(b - a for a, b in pairwise(moments))))
        total_ms, step_ms = (1000 * median(figures) for figures in zip(*runs, strict=True))
        yield (
            what,
            f"{total_ms:.1f} ms for {len(listing.rows):,} of {len(fleet.log.rows):,}; longest step {step_ms:.1f} ms",
        )


def _steps_ms(listing, fleet):
    """Update, and read the first screen of rows. Return the CPU time of it all, and of the longest step."""
    moments = [time.process_time(), *(time.process_time() for _ in listing.update(fleet)), time.process_time()]
    for position in range(min(40, len(listing.rows))):
        listing.rows[position]
    moments.append(time.process_time())
    return 1000 * (moments[-1] - moments[0]), 1000 * max(b - a for a, b in pairwise(moments))


def sorts():
    """In this process. Each update follows 500 new events, with the log full."""
    gc.set_threshold(100_000, 20, 100)  # As the command does.
    fleet, random, serials = Fleet(), Random(1), count()
    stream = fleet.add_stream("bench", is_live=False)
    stream.apply_batch(Batch(list(cluster_events(*BIG))), 0)

    def ingest_batch():
        serial = next(serials)
        stream.apply_batch(Batch(list(stream_events(random, 500, *BIG, ts=1e9 + serial, serial=f"{serial:07x}"))), 0)

    while not fleet.log.dropped:
        ingest_batch()
    for view, column, text in (
        ("exchanges", "elapsed_s", ""),
        ("exchanges", "name", "-is:slow"),
        ("exchanges", "details", "threads"),
        ("latency", "p95_s", ""),
        ("nodes", "state", ""),
        ("jobs", "name", ""),
        ("jobs", "time_s", ""),
    ):
        listing = listing_of(VIEWS[view], parse_query(text), Sort(VIEWS[view].column(column), is_reversed=True))
        first_ms, first_step_ms = _steps_ms(listing, fleet)
        later = []
        for _ in range(5):
            ingest_batch()
            later.append(_steps_ms(listing, fleet))
        later_ms, later_step_ms = (median(figures) for figures in zip(*later, strict=True))
        yield (
            f"{len(listing.rows):,} {view} by {column} {text}".strip(),
            f"first {first_ms:.0f} ms, then {later_ms:.0f} ms; steps up to {max(first_step_ms, later_step_ms):.0f} ms",
        )


def _quiet_views():
    """The dashboard with each of its tabs, and then each view on a screen of its own."""
    with dashboard(100_000, 100_000) as (generator, pty):
        burst_cpu_s(generator, pty, 300_000)
        pty.run_for(12)
        tabs = {"the dashboard": b"", "Free, Usage and Changes": b"113344", "the Log tab": b"4"}
        for what, keys in (tabs | dict.fromkeys(VIEWS)).items():
            if keys is None:
                for typed in (b"\x10", f"View: {what}".encode(), b"\r"):
                    pty.type(typed)
                    pty.run_for(1)
            else:
                pty.type(keys)
            for _ in range(30):
                # Until the first rows have been worked out.
                if pty.run_for(1)[0] < 5:
                    break
            yield f"Quiet with 100k nodes and jobs: {what}", f"{pty.run_for(20)[0]:.2f}% of a core"
            if keys is None:
                pty.type(b"\x1b")
                pty.run_for(1)


def load():
    def figures(pty, warm_up_s=3):
        pty.run_for(warm_up_s)
        return "{:.2f}% of a core, {:,.0f} B/s".format(*pty.run_for(20))

    with LoadGenerator(*SMALL) as generator, Pty(*FLOORS, generator.url) as pty:
        pty.wait_for(b"READY")
        generator.command("rate", 5000)
        yield "Floor at 5k events/s: receive and orjson.loads", figures(pty)
    with dashboard(*SMALL) as (generator, pty):
        generator.command("burst", 1000)
        yield "Quiet", figures(pty, warm_up_s=12)
        generator.command("rate", 5000)
        yield "At 5k events/s", figures(pty)
    yield from _quiet_views()
    for program in ("btop", "top"):
        if shutil.which(program) is None:
            yield program, "not installed"
            continue
        with Pty(program) as pty:
            yield f"{program}, with its defaults", figures(pty)


def fan_out():
    async def view(url):
        seqs = []
        async with connect(url, compression=None, proxy=None) as connection:
            async for frame in connection:
                events = orjson.loads(frame)
                seqs += [event["seq"] for event in events if event["type"] == "exchange"]
                if any(event.get("status") == "END" for event in events):
                    break
        return seqs

    async def watch(generator, served):
        viewers = asyncio.gather(*(view(served.url) for _ in range(50)))
        await asyncio.sleep(3)
        before = cpu_s(served)
        generator.command("rate", 2000)
        await asyncio.sleep(20)
        generator.command("rate", 0)
        generator.command("mark", "END")
        return await viewers, 100 * (cpu_s(served) - before) / 20

    with LoadGenerator(200, 200) as generator, relay(generator.url, "--no-auth") as served:
        received, percent = asyncio.run(watch(generator, served))
        sent = generator.exchanges_sent_steadily()
    whole = sum(seqs == list(range(1, sent + 1)) for seqs in received)
    yield (
        "50 viewers at 2k events/s",
        f"{whole} of 50 got all {sent:,} exchanges in order; relay at {percent:.0f}% of a core",
    )


MEASURES = {measure.__name__: measure for measure in (ingest, start, memory, keys, filters, sorts, load, fan_out)}
