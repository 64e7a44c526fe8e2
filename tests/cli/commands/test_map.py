"""`jobtop map`, and the advice that leads to it."""

import json
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.servers import closed_port, exported, jobtop
from tests.terminal import JOBTOP

MESSAGES = [{"event": "job.started", "job_id": 7, "name": "train"}, {"event": "job.failed", "job_id": 7}]
LINES = "".join(json.dumps(message) + "\n" for message in MESSAGES)


@pytest.fixture(autouse=True)
def messages_file(home):
    Path("in.jsonl").write_text(LINES)


@pytest.mark.parametrize("source", ["in.jsonl", "-", "exec:cat in.jsonl", "named"])
def test_the_saved_output_is_a_map(source, config_folder):
    (config_folder / "config.toml").write_text('[sources]\nnamed = "in.jsonl"')
    done = jobtop("map", source, input=LINES)
    assert (done.returncode, "2 messages, with 1 shape" in done.stdout, "GUESS" in done.stdout) == (0, True, True)
    Path("my.jq").write_text(done.stdout)
    [job] = exported("in.jsonl", "--map", "my.jq", "--view", "jobs")
    assert (job["id"], job["name"], job["state"]) == ("7", "train", "failed")


def test_each_message_is_shown_beside_what_became_of_its_events():
    events = [
        {"type": "job", "id": 1, "status": "x\x9b"},
        {"type": "job", "id": 1, "state": "hot"},
        {"type": "node", "id": "new"},
        {"type": "jobs"},
        "fail",
        None,
    ]
    Path("in.jsonl").write_text("\n".join(json.dumps({"e": event}) for event in events))
    Path("my.jq").write_text('.e | values | if . == "fail" then error("boom") end')
    done = jobtop("map", "in.jsonl", "--map", "my.jq")
    parts = done.stdout.split("\nline ")
    assert done.returncode == 0
    assert "accepted" in parts[0]
    assert "ignored job.status: no such field; did you mean state?" in parts[0]
    assert "rejected" in parts[1]
    assert "job.state: expected one of" in parts[1]
    assert "^ node.state" in parts[2]
    assert "did you mean job?" in parts[3]
    assert "the map failed: boom" in parts[4]
    assert "no events" in parts[5]
    assert "6 messages: 1 event accepted (1 job), 3 rejected, 1 skipped" in parts[5]
    assert "\x9b" not in done.stdout


def test_the_map_of_a_configured_source_is_tried_unless_shapes_are_asked_for(config_folder):
    (config_folder / "config.toml").write_text('[sources.named]\naddress = "in.jsonl"\nmap = "my.jq"')
    (config_folder / "my.jq").write_text('{type: "job", id: .job_id}')
    assert "2 events accepted" in jobtop("map", "named").stdout
    assert "Shape 1" in jobtop("map", "named", "--shapes").stdout


@pytest.mark.parametrize(("limit", "seen"), [(["--count", "1"], "1 message,"), (["--for", "2s"], "2 messages,")])
def test_a_live_stream_is_left_at_a_limit(server, limit, seen):
    server.greeting = MESSAGES
    done = jobtop("map", server.url, *limit)
    assert (done.returncode, seen in done.stdout, "listening for" in done.stderr) == (0, True, True)


def test_events_show_as_they_come_and_ctrl_c_prints_the_summary(server):
    server.greeting = MESSAGES[:1]
    Path("my.jq").write_text('{type: "job", id: .job_id}')
    command = [JOBTOP, "map", server.url, "--map", "my.jq", "--for", "1m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("frame 1: ")
        process.send_signal(signal.SIGINT)
        assert "1 message: 1 event accepted" in process.stdout.read()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["demo"], 2, "takes no map"),
        (["in.jsonl", "--job", "1"], 2, "No such option"),
        (["in.jsonl", "--map", "empty.jq"], 1, "the map gave no valid event"),
        (["-"], 1, "no message came"),
        (["empty.jq"], 1, "not JSON: empty"),
    ],
)
def test_failures(arguments, status, message):
    Path("empty.jq").write_text("empty")
    done = jobtop("map", *arguments)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_a_source_that_fails_is_status_1_and_what_came_is_still_shown():
    done = jobtop("map", "exec:cat in.jsonl missing")
    assert (done.returncode, "Shape 1" in done.stdout, "missing" in done.stderr) == (1, True, True)
    with closed_port() as port:
        done = jobtop("map", f"ws://127.0.0.1:{port}")
    assert (done.returncode, done.stdout, "refused" in done.stderr) == (1, "", True)


@pytest.mark.parametrize("key", ["job_id", "taskId"], ids=["plain", "like a DCWoRMS profile"])
def test_an_export_of_foreign_messages_shows_one_and_names_the_command(key):
    Path("in.jsonl").write_text(LINES.replace("job_id", key))
    done = jobtop("export", "in.jsonl", "--view", "jobs")
    assert (done.returncode, '"job.started"' in done.stderr, "jobtop map in.jsonl" in done.stderr) == (1, True, True)


def test_it_ends_with_a_block_for_the_config_that_works_from_another_folder(invoke, config_folder, monkeypatch):
    done = invoke("map", "in.jsonl")
    Path("my.jq").write_text(done.stdout)
    (config_folder / "config.toml").write_text(done.stderr[done.stderr.index("[sources.mine]") :])
    monkeypatch.chdir(config_folder)
    assert "train" in invoke("export", "mine", "--view", "jobs").stdout
    assert "[sources" not in invoke("map", "mine").stderr


def test_the_block_for_the_config_has_the_options_and_no_secret(invoke, server, monkeypatch):
    server.greeting = MESSAGES
    monkeypatch.setenv("KEY", "sesame-1")
    headers = ["--header", "X-Team: ml", "--header", "X-Own: env:KEY", "--header", "X-Api-Key: sesame-2"]
    messages = ["--send", '{"op": "subscribe"}', "--send", '{"token": "sesame-3"}']
    done = invoke("map", f"forge={server.url}/events?key=sesame-4", "--count", "1", *headers, *messages)
    assert tomllib.loads(done.stderr[done.stderr.index("[sources.") :])["sources"]["forge"] == {
        "address": f"{server.url}/events",
        "map": str(Path("my.jq").absolute()),
        "headers": {"X-Team": "ml", "X-Own": {"env": "KEY"}, "X-Api-Key": {"file": "FILE"}},
        "send": ['{"op": "subscribe"}', {"file": "FILE"}],
    }
    assert "sesame" not in done.stderr
