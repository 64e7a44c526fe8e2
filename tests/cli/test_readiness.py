"""What an export says when it has less than the whole, directly and through a relay."""

import re
import time
from pathlib import Path

import orjson
import pytest

from tests.events import as_lines, event, exchange, job, link, node, synced
from tests.servers import jobtop, relay


def directly_and_through_a_relay(source, *arguments):
    with relay(source, "--no-auth") as process:
        return [jobtop("export", address, *arguments) for address in (source, process.url)]


def test_a_first_sync_that_a_normal_close_cuts_short_is_a_failure(server):
    server.greeting, server.close_code = [[event("sync", 0, stage="begin"), node("n1", "busy")]], 1000
    done = jobtop("export", server.url, "--view", "nodes")
    assert (done.returncode, "n1" in done.stdout) == (1, True)
    assert "partial: the source broke off before it had listed everything" in done.stderr


@pytest.mark.parametrize(
    ("events", "status", "words"),
    [
        ([*synced(node("n1", "busy", 0)), link("down", 9, reason="timeout")], 0, "stale 0s: timeout"),
        ([event("sync", 0, stage="begin"), node("n1", "busy")], 1, "partial"),
        ([event("sync", 0, stage="begin"), node("n1", "busy"), link("down", 9)], 1, "partial"),
        ([*synced(node("n1", "busy", 0)), event("sync", 5, stage="begin")], 0, ""),
    ],
)
def test_a_file_gives_the_same_status_through_a_relay(events, status, words):
    Path("events.jsonl").write_bytes(as_lines(events))
    for done in directly_and_through_a_relay("events.jsonl", "--view", "nodes"):
        assert (done.returncode, "n1" in done.stdout, words in done.stderr) == (status, True, True), done.stderr


def test_a_relay_says_that_its_recording_is_cut_short():
    Path("cut.jsonl").write_bytes(as_lines([event("recording", stage="begin"), node("n1", "busy", 0)]))
    for done in directly_and_through_a_relay("cut.jsonl", "--view", "nodes"):
        assert (done.returncode, "is cut short" in done.stderr) == (0, True)


def test_a_relay_does_not_hide_a_source_that_is_silent(server):
    Path("events.jsonl").write_bytes(as_lines(synced(node("n1", "busy", 0))))
    with relay("events.jsonl", f"quiet={server.url}", "--no-auth") as process:
        done = jobtop("export", process.url, "--view", "nodes")
    assert (done.returncode, "n1" in done.stdout) == (1, True)
    assert "quiet: unreachable: connected, but no data has come yet" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "has_note"),
    [
        (["--view", "exchanges", "--filter", "is:slow"], True),
        (["--view", "findings"], True),
        (["--view", "findings", "--for", "1s"], False),
        (["--view", "nodes"], False),
    ],
)
def test_an_export_says_how_briefly_it_listened(server, arguments, has_note):
    server.greeting = [synced(node("n1", "busy", ts=time.time()))]
    done = jobtop("export", server.url, *arguments)
    assert (done.returncode, bool(re.search(r"listened for only \d.*--for", done.stderr))) == (0, has_note)


def test_ignored_fields_are_named_with_the_nearest_right_ones():
    events = [exchange(status="error", elapsed_ms=15000), exchange(status="ok"), job("1", Status="failed", zzz=1)]
    done = jobtop("export", "-", "--view", "exchanges", input=as_lines(events).decode())
    assert done.stderr.splitlines() == [
        "jobtop: stdin: ignored exchange.elapsed_ms in 1 event: no such field; did you mean elapsed_s?",
        "jobtop: stdin: ignored exchange.status in 2 events: no such field; did you mean life?",
        "jobtop: stdin: ignored job.Status in 1 event: no such field; did you mean state?",
        "jobtop: stdin: ignored job.zzz in 1 event: no such field",
    ]


def test_a_recording_leaves_out_ignored_fields_and_so_says_them_at_once():
    done = jobtop("record", "-", "-o", "out.jsonl", input=as_lines([exchange(status="error")]).decode())
    assert "ignored exchange.status: no such field" in done.stderr


def test_a_filter_that_does_not_apply_to_the_view_says_so():
    done = jobtop("export", "-", "--view", "jobs", "--filter", "is:slow", input=orjson.dumps(job("1")).decode())
    assert (done.returncode, "the filter is:slow does not apply to jobs" in done.stderr) == (0, True)
