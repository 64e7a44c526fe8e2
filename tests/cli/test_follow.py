import csv
import subprocess
from pathlib import Path

import orjson
import pytest

from tests.events import T0, as_lines, exchange, job, node, synced, tick
from tests.servers import jobtop, relay, started


def following(source, view, *options, **how):
    return started("export", source, "--view", view, "--follow", *options, **how)


def next_row(process, *columns):
    row = orjson.loads(process.stdout.readline())
    return tuple(row[column] for column in columns)


def test_a_row_is_printed_when_it_appears_or_changes_and_not_as_time_passes(server):
    server.greeting = [synced(job("1", 0, state="running", started=T0), job("2", state="pending"))]
    with following(server.url, "jobs", "--columns", "id,state,time_s", "--format", "json") as process:
        assert [next_row(process, "id", "state") for _ in range(2)] == [("1", "running"), ("2", "pending")]
        server.send(tick(100), job("3", state="pending"))
        assert next_row(process, "id") == ("3",)
        server.send(job("2", state="cancelled"))
        assert next_row(process, "id", "state") == ("2", "cancelled")
        process.terminate()
        assert (process.wait(), process.stdout.read(), process.stderr.read()) == (0, "", "")


def test_an_exchange_is_printed_as_it_opens_and_as_it_ends(server):
    server.greeting = [[exchange(0, id="a", life="start", name="Fetch")]]
    with following(server.url, "exchanges", "--format", "jsonl") as process:
        assert next_row(process, "name", "status") == ("Fetch", "open")
        server.send(exchange(5, name="Ping"))
        assert next_row(process, "name", "status") == ("Ping", "ok")
        server.send(exchange(7, id="a"))
        assert next_row(process, "name", "status", "elapsed_s") == ("Fetch", "ok", 7)


def test_a_reconnection_repeats_nothing(server):
    server.greeting = [synced(node("a", "free")), [node("a", "down")]]
    with following(server.url, "nodes", "--filter", "state:down", "--format", "jsonl") as process:
        assert next_row(process, "id") == ("a",)
        server.greeting = [synced(node("a", "down"), node("b", "down"))]
        server.drop_clients()
        assert next_row(process, "id") == ("b",)


@pytest.mark.parametrize(("format_name", "header_lines"), [("text", 1), ("csv", 1), ("md", 2)])
def test_a_header_comes_once_and_a_pipe_is_followed_to_its_end(format_name, header_lines):
    with following("-", "nodes", "--format", format_name, stdin=subprocess.PIPE) as process:
        for count, name in ((header_lines + 1, "first"), (1, "second")):
            print(orjson.dumps(node(name, "free")).decode(), file=process.stdin, flush=True)
            assert name in [process.stdout.readline() for _ in range(count)][-1]
        process.stdin.close()
        assert (process.wait(), process.stdout.read()) == (0, "")


def test_a_closed_pipe_ends_it_quietly_even_if_there_is_nothing_to_write(server):
    server.greeting = [synced(node("a", "free"))]
    with following(server.url, "nodes", "--format", "jsonl") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_a_slow_reader_gets_the_newest_rows_and_is_told_how_many_it_missed(server):
    server.greeting = [[exchange(name="first", details="x" * 1000) for _ in range(500)]]
    with (
        relay(server.url) as served,
        following(served.url, "exchanges", "--keep", "1024", "--format", "jsonl") as process,
    ):
        process.stdout.readline()
        # The pipe is now full. Only a reader that goes on with its source lets the relay send it all of this.
        for _ in range(20):
            server.send(*(exchange(name="flood") for _ in range(1000)))
        server.send(exchange(name="last"), job("done", state="completed"))
        assert jobtop("wait", served.url, "--view", "jobs").returncode == 0
        count = 1
        while next_row(process, "name") != ("last",):
            count += 1
        process.terminate()
        skipped = [int(line.split()[5].replace(",", "")) for line in process.stderr if "fell behind" in line]
    assert skipped
    assert count + 1 + sum(skipped) == 20_501


@pytest.mark.parametrize("source", ["-", "long.jsonl"])
def test_a_file_or_pipe_is_read_no_faster_than_it_is_printed(source):
    Path("long.jsonl").write_bytes(data := as_lines(exchange(name="x") for _ in range(6000)))
    done = jobtop("export", source, "--view", "exchanges", "--follow", "--keep", "2000", input=data.decode())
    assert (done.returncode, len(done.stdout.splitlines()), done.stderr) == (0, 6001, "")


def test_a_blocked_reader_does_not_keep_it_from_stopping(server):
    server.greeting = [[exchange(details="x" * 1000) for _ in range(500)]]
    with following(server.url, "exchanges", "--format", "jsonl") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 0


def test_it_ends_after_a_time_and_can_write_a_file_with_iso_times():
    Path("events.jsonl").write_bytes(as_lines([job("1", state="running", started=T0 + 0.5)]))
    options = ("--view", "jobs", "--follow", "--for", "0.2", "--iso-times", "-o", "out.csv")
    assert jobtop("export", "events.jsonl", *options, env={"TZ": "Asia/Kolkata"}).returncode == 0
    assert [row["started"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())] == [
        "2023-11-15T03:43:20.500+05:30"
    ]


@pytest.mark.parametrize("options", ["--at -1m", "--sort id", "-o x.csv.gz"])
def test_what_cannot_be_followed_is_refused(options):
    assert jobtop("export", "demo", "--view", "jobs", "--follow", *options.split()).returncode == 2
