"""Plain events, and the model that they make."""

from pathlib import Path

import orjson
import pytest

from jobtop.model.fleet import Fleet
from jobtop.protocol.framing import Batch
from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query

DATA = Path(__file__).parent / "data"
T0 = 1_700_000_000
WALL = 1_800_000_000
ODD_NAMES = ["[/scratch]", "train[gpu]", "=SUM(1,2)", "\x1b]0;owned\x07\x1b[31mred\x9b", "two\nlines", "訓練|ジョブ"]


def event(kind, at_s=None, **fields):
    """Return a plain event, with a `ts` of `at_s` seconds after `T0` if that is given."""
    return {"type": kind, **({} if at_s is None else {"ts": T0 + at_s}), **fields}


def node(id, state=None, at_s=None, **fields):
    return event("node", at_s, id=id, **({"state": state} if state else {}), **fields)


def job(id, at_s=None, **fields):
    return event("job", at_s, id=id, **fields)


def process(job, id, at_s=None, **fields):
    return event("process", at_s, job=job, id=id, **fields)


def exchange(at_s=None, **fields):
    return event("exchange", at_s, **fields)


def link(state, at_s=None, **fields):
    return event("source", at_s, link=state, **fields)


def tick(at_s):
    """Return an event that only moves the clock."""
    return event("source", at_s)


def synced(*events, **fields):
    """Put events between the beginning and end of a sync."""
    return [event("sync", stage="begin", **fields), *events, event("sync", stage="end", **fields)]


def feed(stream, *events, wall=WALL):
    """Apply events, plain or typed, to a stream as one batch."""
    stream.apply_batch(Batch.of(events, "line", range(1, len(events) + 1)), wall)


def fold(*events, **options):
    """Return the fleet that results from reading these events as a file."""
    fleet = Fleet(**options)
    feed(fleet.add_stream("test", is_live=False), *events)
    return fleet


def rows(fleet, view_name, query="", sort=Sort()):  # noqa: B008 (immutable)
    """Return a view's rows, each as a dict of its columns' values."""
    view = VIEWS[view_name]
    listing = listing_of(view, parse_query(query), sort)
    run_steps(listing.update(fleet))
    return [{column.id: column.value(row) for column in view.columns} for row in listing.rows]


def values(fleet, view_name, column, query=""):
    """Return one column of a view."""
    return [row[column] for row in rows(fleet, view_name, query)]


def states(fleet, query=""):
    return {row["state"]: (row["count"], row["peak"]) for row in rows(fleet, "states", query)}


def every_view(fleet):
    return {name: rows(fleet, name) for name in VIEWS}


def comparable(fleet):
    """Every view, allowing for the order in which activity was summed."""
    views = every_view(fleet)
    return views | {"activity": [pytest.approx(row) for row in views["activity"]]}


def as_lines(events):
    return b"".join(orjson.dumps(each) + b"\n" for each in events)


def sampled_process():
    """A process of `small_cluster`'s job 42, with a GPU and the shares of its time."""
    gpus = [{"id": "GPU-a", "index": 0, "model": "A100", "busy_percent": 80}]
    return process("42", "3", node="gpu01", gpu_devices=gpus, time_spent={"on_cpu_percent": 90})


def small_cluster():
    """Enough of everything for the filter and the screen."""
    return [
        event("source", 0, name="lab", status="started"),
        *(node(f"gpu{n:02}", "busy", cpus=8, cpus_used=6, gpus=2, gpus_used=1, groups=["gpu"]) for n in range(1, 5)),
        node("n1", "free", cpus=8, cpus_used=0),
        node("n2", "down", reason="disk timeout"),
        node("n3", "down", reason="fan", locked=True),
        job("42", name="train", user="ann", state="running", nodes=["gpu01", "gpu02"], started=T0, work_total=100),
        job("420", name="index", user="anna", state="running", nodes=["gpu03"], started=T0),
        job("43", name="sweep", user="bo", state="failed", parent="7", aliases=["7_1"], reason="Timeout"),
        process("42", "0", role="driver", node="gpu01", pid=100, state="Running", work_done=30, rss_bytes=2**20),
        process("42", "1", role="worker", node="gpu01", pid=101, state="Running", work_done=10, rss_bytes=5 * 2**30),
        process("42", "2", role="worker", node="gpu02", pid=102, state="Failed", work_done=20, log_dir="/logs/42"),
        process("420", "1", node="gpu03", pid=200, run_started=T0, run_ended=T0 + 5),
        event("phase", job="42", id="a", name="load", started=T0, duration_s=20, rss_bytes=2**30),
        event("phase", job="42", id="b", name="solve", started=T0 + 20, duration_s=60, cpu_percent=750),
        exchange(10, name="Submit", job="42", node="gpu01", elapsed_s=0.04, details="accepted"),
        exchange(20, name="Fetch", job="420", node="gpu03", elapsed_s=12),
        exchange(30, name="Store", job="7_1", life="error", elapsed_s=3, details="TIMEOUT on disk"),
        exchange(40, name="Probe", id="p", life="start", node="n2"),
        exchange(50, name="Report", job="42", node="gpu02", elapsed_s=1),
        tick(100),
    ]
