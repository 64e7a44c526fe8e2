"""What one update of the findings and latency views costs."""

import time
from itertools import pairwise
from random import Random

from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import T0, exchange, feed, fold, job, process

ROWS, PROCESSES = 1_000_000, 10_000


def _fleet():
    random = Random(1)
    figures = {"run_started": T0, "work_done": 50, "work_avg_s": 1, "cpu_percent": 99, "rss_bytes": 2**30, "gc_s": 2}
    fleet = fold(
        *(job(str(n), 0, state="running", started=T0, cpus=PROCESSES, memory_limit_bytes=2**50) for n in range(100)),
        *(process("0", str(n), rank=n, node=f"n{n // 8}", **figures) for n in range(PROCESSES)),
        *(process("1", str(n), rank=n, node=f"n{n // 8}", **figures) for n in range(16)),
        keep=ROWS,
    )
    for second in range(ROWS // 1000):
        batch = [
            exchange(second, name=f"call{n % 7}", job=str(n % 100 * (n % 2)), process=str(n), elapsed_s=random.random())
            for n in range(1000)
        ]
        feed(fleet.streams[0], *batch)
    return fleet


def _steps_ms(fleet, view, query):
    marks = [time.process_time()]
    for _ in listing_of(VIEWS[view], parse_query(query), Sort()).update(fleet):
        marks.append(time.process_time())
    marks.append(time.process_time())
    return [1000 * (end - start) for start, end in pairwise(marks)]


def findings():
    fleet = _fleet()
    floor_ms = None
    for what, view, query in [
        ("Floor: list the 10,000 processes", "processes", "0"),
        ("Findings, a job of 10,000 processes", "findings", "0"),
        ("Findings, a job of 16 processes", "findings", "1"),
        ("Latency, one job's 10,000 rows of 1M", "latency", "1"),
        ("Latency, 1M rows", "latency", ""),
    ]:
        steps = sorted((_steps_ms(fleet, view, query) for _ in range(5)), key=sum)[2]
        floor_ms = floor_ms or sum(steps)
        yield what, f"{sum(steps):.0f} ms, {sum(steps) / floor_ms:.1f}x the floor; longest step {max(steps):.1f} ms"


MEASURES = {"findings": findings}
