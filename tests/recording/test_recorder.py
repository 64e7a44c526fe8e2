import gzip
import resource
import subprocess
import zlib
from pathlib import Path

import orjson
import pytest

from tests.events import DATA, T0, as_lines, exchange, job, node, small_cluster
from tests.servers import closed_port, eventually, exported, jobtop, started
from tests.terminal import JOBTOP, PATIENCE_S, Terminal


def written(path):
    """Return what a recording holds so far. For a moment of each rotation there is no file."""
    try:
        data = Path(path).read_bytes()
    except FileNotFoundError:
        return b""
    return zlib.decompressobj(31).decompress(data) if path.endswith(".gz") else data


@pytest.mark.parametrize("path", ["a.jsonl", "a.jsonl.gz"])
def test_a_recording_is_json_lines_that_give_the_same_views(server, path):
    server.greeting, server.close_code = [small_cluster()], 1000
    done = jobtop("record", server.url, "-o", path)
    assert (done.returncode, "recorded 23 events" in done.stderr) == (0, True), done.stderr
    first, *_ = map(orjson.loads, written(path).splitlines())
    assert first["protocol"] == 1
    assert exported(path, "--view", "jobs") == exported(server.url, "--view", "jobs")
    assert jobtop("export", path, "--view", "states").stderr == ""


@pytest.mark.parametrize("path", ["a.jsonl", "a.jsonl.gz"])
async def test_after_kill_9_the_file_opens_with_a_warning_and_holds_the_link_gap(server, path):
    server.greeting = [[node("a", "busy", 0)]]
    with subprocess.Popen([JOBTOP, "record", server.url, "-o", path], stderr=subprocess.DEVNULL) as process:
        try:
            await eventually(lambda: b'"busy"' in written(path))
            server.greeting = [[node("b", "down")]]
            server.drop_clients()
            await eventually(lambda: b'"id":"b"' in written(path))
        finally:
            process.kill()
    assert b'"link":"down"' in written(path)
    done = jobtop("export", path, "--view", "nodes", "--columns", "id", "--format", "csv")
    assert (done.returncode, done.stdout.split()) == (0, ["id", "a", "b"])
    assert done.stderr == f"jobtop: {path} is cut short, or is still being recorded; all that it holds is shown\n"


async def test_sigterm_ends_it_cleanly(server):
    server.greeting = [[node("a", "busy", 0)]]
    with subprocess.Popen([JOBTOP, "record", server.url, "-o", "a.gz"], stderr=subprocess.DEVNULL) as process:
        await eventually(lambda: b'"busy"' in written("a.gz"))
        process.terminate()
    assert process.returncode == 0
    assert orjson.loads(gzip.decompress(Path("a.gz").read_bytes()).splitlines()[-1])["stage"] == "end"


def test_it_overwrites_only_when_forced_and_never_its_source():
    Path("in").write_bytes(as_lines(small_cluster()))
    Path("out").write_text("precious")
    refused = jobtop("record", "in", "-o", "out")
    assert (refused.returncode, "--force" in refused.stderr, Path("out").read_text()) == (1, True, "precious")
    assert jobtop("record", "in", "-o", "./in", "--force").returncode == 2
    assert jobtop("record", "in", "-o", "out", "--force").returncode == 0
    assert len(exported("out", "--view", "nodes")) == 7


def test_a_source_that_never_answers_leaves_no_file():
    with closed_port() as port, started("record", f"ws://127.0.0.1:{port}", "-o", "a") as process:
        assert "connection refused" in process.stderr.readline()
        process.terminate()
        status = process.wait(PATIENCE_S)
        assert (status, "connection refused" in process.stderr.read(), Path("a").exists()) == (1, True, False)


def test_when_no_more_can_be_written_it_says_so_and_keeps_the_rest():
    Path("in").write_bytes(as_lines(exchange(n) for n in range(5000)))
    done = jobtop("record", "in", "-o", "a", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert (done.returncode, "File too large" in done.stderr) == (1, True)
    assert 50 < len(exported("a", "--view", "exchanges")) < 5000


def test_a_full_disk_does_not_stop_the_dashboard(server):
    server.greeting = [small_cluster()]
    with Terminal(JOBTOP, server.url, "--record", "/dev/full") as terminal:
        terminal.wait_for("recording stopped")
        server.send(job("77", name="afterwards"))
        terminal.wait_for("afterwards")
        terminal.type("i")
        terminal.wait_for("No space left")


def test_the_dashboard_records_until_it_is_left(server):
    server.greeting = [small_cluster()]
    with Terminal(JOBTOP, server.url, "--record", "a.gz") as terminal:
        terminal.wait_for("● rec", "train")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    done = jobtop("export", "a.gz", "--view", "jobs")
    assert ("train" in done.stdout, done.stderr) == (True, "")


async def test_it_rotates_within_the_total_and_each_part_opens_by_itself(server):
    def newest_part():
        return max(map(str, Path().glob("night.*.jsonl")), default="")

    async def send_more_than_a_part(number):
        before = newest_part()
        server.send(*[exchange(number, details="x" * 100)] * 3000, job(f"sent-{number}"))
        # It may fill several parts, and the first of those may be deleted before it is seen.
        await eventually(lambda: newest_part() > before and b"sent-%d" % number in written("night.jsonl"))

    server.greeting = [[node("a", "busy", 0), node("b", "busy"), node("b", "down"), exchange(id="hung", life="start")]]
    command = [JOBTOP, "record", server.url, "-o", "night.jsonl", "--rotate", "20K", "--max-total", "2M"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            await eventually(lambda: b"hung" in written("night.jsonl"))
            for number in range(1, 9):
                await send_more_than_a_part(number)
        finally:
            process.terminate()
    parts = sorted(Path.cwd().glob("night*"))
    assert sum(part.stat().st_size for part in parts) <= 2 * 2**20
    assert 1 < len(parts) < 8
    for part in parts[:2]:
        assert {"state": "busy", "count": 1, "peak": 2} in exported(part, "--view", "states")
        assert [row["id"] for row in exported(part, "--view", "exchanges", "--filter", "is:open")] == ["hung"]
    assert "exists" in jobtop(*command[1:]).stderr


def test_export_at_gives_the_state_up_to_and_including_that_moment():
    Path("in").write_bytes(as_lines([node("a", "free", 0), node("a", "busy", 60), node("a", "down", 120)]))
    for at, state in ((T0 + 59, "free"), ("22:14:20", "busy"), ("-1m", "busy"), ("2030-01-01", "down")):
        assert exported("in", "--view", "nodes", "--at", at)[0]["state"] == state
    early = jobtop("export", "in", "--view", "nodes", "--at", "-1h")
    assert (early.returncode, "starts, at 2023-11-14 22:13:20" in early.stderr) == (1, True)


@pytest.mark.parametrize("view", ["states", "activity", "nodes", "jobs", "processes", "phases", "exchanges"])
def test_a_recording_in_format_version_1_opens_whole(view):
    expected = orjson.loads((DATA / "recording-1.json").read_bytes())[view]
    rows = exported(DATA / "recording-1.jsonl.gz", "--view", view)
    assert [{column: row[column] for column in expected[0]} for row in rows] == expected


async def test_parts_that_are_named_together_are_one_recording():
    with started("record", "demo:rate=2000", "-o", "n.jsonl.gz", "--rotate", "20K", "--max-total", "1G") as process:
        await eventually(Path("n.000002.jsonl.gz").exists)
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
    parts = sorted(Path().glob("n.*gz"), reverse=True)
    seqs = [row["seq"] for row in exported(*parts, "--view", "exchanges")]
    assert len(parts) > 1
    assert seqs == list(range(1, exported("n.jsonl.gz", "--view", "exchanges")[-1]["seq"] + 1))
    assert exported(*parts, "--view", "states") == exported("n.jsonl.gz", "--view", "states")


def test_export_spares_its_source_gzips_by_name_and_says_when_at_is_past_the_end():
    Path("a").write_bytes(before := (DATA / "stream.jsonl").read_bytes())
    assert (jobtop("export", "a", "--view", "jobs", "-o", "./a").returncode, Path("a").read_bytes()) == (2, before)
    done = jobtop("export", "a", "--view", "states", "-o", "s.csv.gz", "--at", "2099-01-01T00:00Z")
    assert "--at is after the last event" in done.stderr
    assert gzip.decompress(Path("s.csv.gz").read_bytes()).startswith(b"state,count,peak\n")
