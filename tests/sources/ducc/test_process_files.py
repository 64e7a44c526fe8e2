"""DUCC's process files: reading, following and writing them."""

import gzip
import json
import os
import time
from pathlib import Path

import orjson
import pytest

from jobtop.export.build import build_table
from jobtop.export.catalog import FORMATS, format_of
from jobtop.protocol.framing import BOM
from jobtop.sources.ducc.process_files import source
from jobtop.views.base.sorting import Sort
from jobtop.views.catalog import VIEWS
from jobtop.views.vocabulary import parse_query
from tests.events import ODD_NAMES, T0, fold, process, rows, small_cluster
from tests.servers import eventually, exported, jobtop
from tests.sources.harness import read_to_end, running_source

NAME = "job-processes-data.json.gz"
TEXT = Path(__file__).with_name("processes.json").read_bytes()
DOCUMENT = orjson.loads(TEXT)
WRITTEN_AT = 1394011000


def java_gzip(text):
    return gzip.compress(text, mtime=0)


def save_file(content=None, path=f"logs/42/{NAME}", written_at=WRITTEN_AT):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(java_gzip(TEXT) if content is None else content)
    os.utime(path, (written_at, written_at))
    return path


def processes(fleet, query=""):
    return [row | {"source": None} for row in rows(fleet, "processes", query)]


def export_ducc(fleet, query=""):
    return b"".join(FORMATS["ducc"](build_table(fleet, VIEWS["processes"], parse_query(query), Sort(), "ducc")))


@pytest.fixture(autouse=True)
def short_rewrite(monkeypatch):
    monkeypatch.setattr(source, "REWRITE_S", 0.1)


async def test_every_field_is_read_in_the_right_unit():
    harness = await read_to_end(save_file())
    worker = {name: value for name, value in processes(harness.fleet)[1].items() if value is not None}
    assert worker == {
        "failed": False,
        "job": "42",
        "id": "17",
        "role": "worker",
        "node": "n3",
        "pid": 8812,
        "state": "Running",
        "scheduler_state": "Allocated",
        "init_started": 1394010900,
        "init_ended": 1394010931,
        "run_started": 1394010931,
        "init_s": 31,
        "run_s": 69,
        "gc_s": 1.84,
        "gc_percent": 1.84,
        "page_ins": 3,
        "swap_bytes": 4096,
        "swap_max_bytes": 8192,
        "rss_bytes": 2**31,
        "rss_max_bytes": 2362232012,
        "work_avg_s": 4,
        "work_max_s": 19,
        "work_min_s": 1,
        "work_done": 212,
        "work_error": 1,
        "work_retry": 5,
        "work_preempt": 0,
        "log_dir": "/home/ann/ducc/logs/42/",
        "debug_url": "service:jmx:rmi:///jndi/rmi://n3:2101/jmxrmi?a=b",
    }
    assert harness.table("processes", "role pid scheduler_reason reason run_s rss_bytes log_files")[2:] == [
        ("worker", 91, "Forced", "Deallocated", 59.5, None, ("42-UIMA-n4-91.log",)),
        ("worker", None, "FailedInitialization", None, None, 0, None),
    ]


async def test_the_drivers_totals_are_not_doubled_and_a_process_that_never_ran_is_not_alive():
    harness = await read_to_end(save_file(written_at=time.time()))
    assert harness.table("jobs", "id state progress errors") == [("42", None, 300, 1)]
    assert harness.table("processes", "id role", "-is:finished") == [("0", "driver"), ("17", "worker")]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT, id="not gzipped"),
        pytest.param(BOM + b"\r\n" + json.dumps(DOCUMENT, indent="\t").encode().replace(b"\n", b"\r\n"), id="Notepad"),
        pytest.param(java_gzip(BOM + json.dumps(DOCUMENT, indent=4).encode()), id="indented, gzipped"),
        pytest.param(
            orjson.dumps({id: {key.upper(): v for key, v in each.items()} for id, each in DOCUMENT.items()}), id="case"
        ),
        pytest.param(TEXT.replace(b":1840", b':"1840"').replace(b":8812", b":8812.0"), id="numbers"),
        pytest.param(TEXT.replace(b'"FailedInitialization"', b'" FailedInitialization "'), id="padded words"),
    ],
)
async def test_variants_under_any_name_read_the_same(content):
    expected = processes((await read_to_end(save_file())).fleet)
    assert processes((await read_to_end(save_file(content, "downloads/copy.txt"))).fleet) == expected


async def test_a_folder_names_each_job_and_stops_the_clock_of_one_that_fell_silent():
    save_file(path=f"logs/7/{NAME}")
    save_file(path=f"logs/8/{NAME}", written_at=time.time())
    Path("logs/9").mkdir()
    harness = await read_to_end("logs")
    assert harness.table("jobs", "id state") == [("8", None), ("7", "unknown")]
    assert harness.table("processes", "run_s", "job:7 id:17") == [69]
    assert (await read_to_end("logs/7")).table("jobs", "id") == ["7"]


async def test_a_bad_process_or_a_bad_file_loses_nothing_else():
    save_file(java_gzip(orjson.dumps(DOCUMENT | {"5": None, "6": {"rss": "lots"}})))
    save_file(java_gzip(TEXT)[:200], f"logs/43/{NAME}")
    harness = await read_to_end("logs")
    assert harness.table("processes", "id") == ["0", "17", "23", "31"]
    assert [cause.partition("/")[0] for cause in harness.causes] == ["42", "42", "43"]


async def test_a_deeply_nested_value_costs_only_its_own_process():
    nested = b"[" * 1020 + b"]" * 1020
    harness = await read_to_end(save_file(java_gzip(b'{"1": {"hostName": %s}, "2": {"hostName": "n1"}}' % nested)))
    assert harness.table("processes", "id") == ["2"]
    assert len(harness.causes) == 1


@pytest.mark.parametrize("size", [0, 5, 200])
async def test_a_file_with_no_good_copy_is_a_failure(size):
    harness = await read_to_end(save_file(java_gzip(TEXT)[:size]))
    assert "half-written or damaged" in harness.stream.link.reason


async def test_a_followed_file_that_is_dated_in_the_future_does_not_move_the_clock():
    save_file(written_at=time.time() + 240)
    async with running_source("logs", follows_files=True) as harness:
        await harness.wait_for_rows("processes", "work_done", [300, 212, 88, 0])
        assert harness.cluster.polled_at["jobs"] <= harness.cluster.clock.now < time.time() + 60
        assert harness.cluster.words["node"] == "machine"


async def test_it_is_reloaded_and_a_half_written_file_keeps_the_last_good_copy():
    path = save_file(written_at=time.time())
    async with running_source("logs", follows_files=True) as harness:
        await harness.wait_for_rows("processes", "work_done", [300, 212, 88, 0])
        Path(path).write_bytes(java_gzip(TEXT)[:200])
        await eventually(lambda: harness.causes)
        assert "last good copy" in harness.causes[0]
        assert harness.table("processes", "work_done") == [300, 212, 88, 0]
        Path(path).write_bytes(java_gzip(orjson.dumps({"17": DOCUMENT["17"] | {"wiDone": 250}})))
        save_file(path=f"logs/43/{NAME}")
        await harness.wait_for_rows("processes", "work_done", [250], "job:42")
        await harness.wait_for_rows("jobs", "id", ["42", "43"])


async def test_a_file_of_duccs_own_is_written_back_field_for_field():
    assert orjson.loads(gzip.decompress(export_ducc((await read_to_end(save_file())).fleet))) == DOCUMENT


async def test_any_jobs_processes_read_back_equal_under_ids_that_ducc_can_hold():
    fleet = fold(
        *small_cluster(),
        process("a/b", "0", role="worker", name=ODD_NAMES[3], cpu_percent=12.5, run_started=T0 + 0.12345, gc_s=0.0004),
        process("a/b", "batch", role="driver", node="n1", work_avg_s=0.25, exit="0", run_ended=T0),
        process("a/b", "007", state="Undefined", rss_bytes=0, log_dir="/logs/42"),
        process("a/b", "3", role="driver"),
    )
    content = export_ducc(fleet, "job:a/b")
    document = orjson.loads(gzip.decompress(content))
    assert {key: each["id"] for key, each in document.items()} == {"0": 0, "1": 1, "2": 2, "3": 3}
    assert processes((await read_to_end(save_file(content, "out/copy.gz"))).fleet) == processes(fleet, "job:a/b")


@pytest.mark.parametrize(
    ("view", "query", "message"),
    [
        ("jobs", "job:42", "holds processes, not jobs"),
        ("processes", "", "holds one job, and these are 2; choose with --job"),
        ("processes", "job:9", "no processes to write"),
    ],
)
def test_the_format_refuses_what_it_cannot_hold(view, query, message):
    with pytest.raises(ValueError, match=message):
        build_table(fold(*small_cluster()), VIEWS[view], parse_query(query), Sort(), "ducc")


def test_the_files_own_name_picks_the_format():
    assert [format_of(Path(name)) for name in (f"x/{NAME}", "a.DUCC", "a.dcworms")] == ["ducc", "ducc", "dcworms"]


def test_the_command_writes_it_and_reads_it_from_a_file_or_a_pipe():
    before = exported("x=" + save_file(), "--view", "processes")
    done = jobtop("export", "logs", "--view", "processes", "--job", "42", "--format", "ducc", "-o", "copy.json.gz")
    assert done.returncode == 0, done.stderr
    assert exported("x=copy.json.gz", "--view", "processes") == before
    with Path("copy.json.gz").open("rb") as pipe:
        assert exported("x=-", "--view", "processes", stdin=pipe)[2] == before[2]
    done = jobtop("export", "logs", "--view", "jobs", "--format", "ducc")
    assert (done.returncode, "holds processes, not jobs" in done.stderr) == (2, True)
