"""The working tree beside an earlier commit: `make bench ONLY=change AGAINST=COMMIT`. The two take turns."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.benchmarks.harness import (
    BIG,
    LoadGenerator,
    burst_cpu_s,
    dashboard,
    describe_latencies,
    key_latencies_ms,
    median_ratio,
    start_cpu_s,
)

ROOT = Path(__file__).parents[2]


def _install(project, target):
    """Install a jobtop without its dependencies, and return the command that runs it."""
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, project], check=True)
    return "env", f"PYTHONPATH={target}", str(target / "bin" / "jobtop")


def _take_turns(rounds, measure, before, after):
    """Return the figures of each, alternating which goes first."""
    figures = {before: [], after: []}
    for number in range(rounds):
        for each in (after, before) if number % 2 else (before, after):
            figures[each].append(measure(each))
    return figures[before], figures[after]


def _compare(before, after, unit):
    return f"{median(before):,.0f} to {median(after):,.0f} {unit}, {median_ratio(after, before, 3)}"


def _key_latencies_under_load(running):
    generator, pty = running
    generator.command("rate", 20_000)
    pty.run_for(2)
    times_ms = key_latencies_ms(pty, presses=100)
    generator.command("rate", 0)
    pty.wait_for(generator.mark())
    return times_ms


def change():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
        subprocess.run(
            ["git", "checkout", "--quiet", os.environ.get("AGAINST", "HEAD")], cwd=folder / "clone", check=True
        )
        old, new = _install(folder / "clone", folder / "old"), _install(ROOT, folder / "new")

        with LoadGenerator(200, 200) as generator:
            starts = _take_turns(151, lambda program: 1000 * start_cpu_s(*program, generator.url), old, new)
        yield "Start", _compare(*starts, "ms of CPU")

        with (
            dashboard(*BIG, "--keep", "1000000", program=old) as before,
            dashboard(*BIG, "--keep", "1000000", program=new) as after,
        ):
            for running in (before, after):
                burst_cpu_s(*running, 1_150_000)
            yield "Memory, big cluster, log full", f"{before[1].rss_mb:.0f} to {after[1].rss_mb:.0f} MB"
            rates = _take_turns(15, lambda running: 200_000 / burst_cpu_s(*running, 200_000), before, after)
            yield "Ingest", _compare(*rates, "events a CPU-second")

        with dashboard(*BIG, program=old) as before, dashboard(*BIG, program=new) as after:
            latencies = _take_turns(6, _key_latencies_under_load, before, after)
        for what, rounds in zip(("before", "after"), latencies, strict=True):
            yield f"Keys at 20k events/s, {what}", describe_latencies([each for times in rounds for each in times])


MEASURES = {"change": change}
