"""A map on each kind of source, from the installed command to its exports, relays and recordings."""

import gzip
import json
import signal
from pathlib import Path

import psutil
import pytest

from jobtop.sources.mapping.program import MapProgram
from tests.servers import eventually, exported, jobtop, relay
from tests.sources.harness import running_source
from tests.terminal import JOBTOP, Terminal, has_ended

MAP = """
select(.kind == "done")
| {type: "job", id: .run, state: "running"},
  {type: "exchange", ts: .when, job: .run, name: .taskId, elapsed_s: (.ms / 1000)}
"""
BIG_ID = 2**100 + 1
MESSAGES = [
    {"kind": "hello"},
    {"kind": "done", "run": BIG_ID, "taskId": "load", "ms": 500, "when": "2026-01-02T03:04:05.5+01:00"},
    {"kind": "done", "run": 2**53 + 1, "taskId": "solve", "ms": 2000, "when": 1767319450},
]
EXPECTED = [(str(BIG_ID), "load", 1767319445.0, 0.5), (str(2**53 + 1), "solve", 1767319448.0, 2.0)]
LINES = "".join(json.dumps(message) + "\n" for message in MESSAGES)


@pytest.fixture(autouse=True)
def files():
    Path("my.jq").write_text(MAP)
    Path("messages.jsonl").write_text(LINES)


def exchanges(*arguments, **options):
    rows = exported(*arguments, "--view", "exchanges", **options)
    return [(row["job"], row["name"], row["started"], row["elapsed_s"]) for row in rows]


def test_a_file_a_pipe_and_a_command_give_the_same():
    Path("messages.gz").write_bytes(gzip.compress(LINES.encode()))
    for source in ("messages.jsonl", "messages.gz", "exec:cat messages.jsonl", "-"):
        assert exchanges(source, "--map", "my.jq", input=LINES) == EXPECTED, source


@pytest.mark.parametrize("frames", [LINES.splitlines(), [LINES], [json.dumps(each, indent=0) for each in MESSAGES]])
def test_a_websocket_gives_the_same_in_any_framing(server, frames):
    server.greeting, server.close_code = ["", *frames], 1000
    assert exchanges(server.url, "--map", "my.jq") == EXPECTED


def test_the_map_in_the_config_is_beside_it_and_the_option_replaces_it(config_folder):
    (config_folder / "own.jq").write_text('{type: "job", id: "own"}')
    (config_folder / "config.toml").write_text('[sources.a]\naddress = "messages.jsonl"\nmap = "own.jq"\n')
    Path("other.jsonl").write_text(LINES)

    def job_ids(*arguments):
        return {row["id"] for row in exported(*arguments, "--view", "jobs")}

    mapped_ids = {row[0] for row in EXPECTED}
    assert job_ids("a") == {"own"}
    assert job_ids("a", "--map", "my.jq") == mapped_ids
    assert job_ids("a", "other.jsonl", "--map", "my.jq") == {"own", *mapped_ids}


def test_a_map_that_no_source_would_use_is_refused(config_folder):
    (config_folder / "config.toml").write_text('[sources.a]\naddress = "local"\nmap = "../../my.jq"\n')
    for arguments in (["export", "demo", "--view", "jobs", "--map", "my.jq"], ["config"]):
        done = jobtop(*arguments)
        assert (done.returncode, "a websocket, exec:COMMAND, a pipe or a file" in done.stderr) == (2, True)


def test_recordings_and_relays_need_no_map():
    assert jobtop("record", "messages.jsonl", "--map", "my.jq", "-o", "saved.jsonl").returncode == 0
    assert exchanges("saved.jsonl") == EXPECTED
    with relay("messages.jsonl", "--map", "my.jq") as process:
        assert exchanges(process.url, "--for", "2s") == EXPECTED


def test_failures_and_rejections_name_their_line_and_spare_the_rest():
    bad = '\n{"kind": "done", "run": 1, "ms": "x"}\nnot json\n{"kind": "done", "run": 1, "ms": 1, "when": "soon"}\n'
    done = jobtop("export", "-", "--map", "my.jq", "--view", "exchanges", "--format", "csv", input=bad + LINES)
    assert (done.returncode, done.stdout.count("\n")) == (0, 3)
    for text in (
        "line 2: the map failed: string and number cannot be divided",
        "line 3: expected JSON",
        "line 4: exch",
    ):
        assert text in done.stderr


def test_many_messages_stay_in_order(server):
    server.greeting, server.close_code = [{"n": number} for number in range(5000)], 1000
    Path("n.jq").write_text('{type: "exchange", name: .n}')
    assert [row[1] for row in exchanges(server.url, "--map", "n.jq", "--for", "60s")] == list(map(str, range(5000)))


async def test_what_came_before_a_failure_is_applied(server):
    server.greeting, server.close_code = LINES.splitlines(), 1011
    async with running_source(server.url, map=MapProgram("my", MAP)) as harness:
        await eventually(lambda: harness.stream.link and "1011" in (harness.stream.link.reason or ""))
        assert harness.table("exchanges", "name") == ["load", "solve"]


@pytest.mark.parametrize("ending", ["q", signal.SIGTERM, signal.SIGKILL])
def test_a_map_that_never_ends_freezes_neither_the_keys_nor_the_exit(ending):
    Path("stuck.jq").write_text("select(.stuck) | last(repeat(1))")
    Path("many.jsonl").write_text("{}\n" + '{"stuck": true}\n' * 10_000)
    with Terminal(JOBTOP, "many.jsonl", "--map", "stuck.jq") as terminal:
        terminal.wait_for("rejected")
        terminal.type("i")
        terminal.wait_for("limit of 1 s of CPU")
        workers = terminal.wait_until(psutil.Process(terminal.process.pid).children)
        if ending == "q":
            terminal.type("\x03")
        else:
            terminal.process.send_signal(ending)
        terminal.wait_for_exit()
        terminal.wait_until(lambda: all(map(has_ended, workers)))
        assert b"Traceback" not in terminal.output


def test_a_map_that_ends_on_no_message_fails_the_source():
    Path("stuck.jq").write_text("last(repeat(1))")
    done = jobtop("export", "-", "--map", "stuck.jq", "--view", "jobs", input="{}\n" * 10_000)
    assert (done.returncode, "failed on each of the first 5 messages" in done.stderr) == (1, True), done.stderr
