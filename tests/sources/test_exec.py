"""`exec:COMMAND`, with real commands."""

import signal
from pathlib import Path

import psutil
import pytest

from tests.servers import exported, jobtop
from tests.sources.harness import running_source
from tests.terminal import JOBTOP, Terminal, has_ended

JOB = '{"type": "job", "id": "first", "state": "running"}'


def script(text):
    Path("feed").write_text(f"#!/bin/sh\n{text}\n")
    Path("feed").chmod(0o755)
    return "exec:./feed"


def test_words_are_split_as_a_shell_would_but_no_shell_runs():
    command = """exec:printf '{"type": "job", "id": "%s"}\\n' "two words" $HOME ';touch x' *"""
    assert {row["id"] for row in exported(command, "--view", "jobs")} == {"two words", "$HOME", ";touch x", "*"}
    assert not Path("x").exists()


def test_a_last_line_needs_no_line_end_and_a_message_may_be_indented():
    source = script(f"""printf '{{\\r\\n  "type": "job",\\r\\n  "id": "second"\\r\\n}}\\r\\n{JOB}'""")
    assert {row["id"] for row in exported(source, "--view", "jobs")} == {"first", "second"}


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("exec:", 2, "expected a command"),
        ("exec:echo 'open", 2, "no closing quotation"),
        ("exec:no-such-program", 1, "no such program"),
        ("exec:sh -c 'echo early >&2; echo no such pod >&2; echo >&2; exit 3'", 1, "status 3: no such pod"),
    ],
)
def test_a_command_that_fails_says_why(address, status, message):
    done = jobtop("export", address, "--view", "jobs")
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_arguments_reach_no_export_recording_log_or_config(config_folder):
    address = script(f"echo '{JOB}'") + " --key hunter2hunter2"
    (config_folder / "config.toml").write_text(f'[sources]\nfeed = "{address}"\n')
    outputs = [
        jobtop("export", address, "--view", "jobs", "--format", "json", "--log-file", "log"),
        jobtop("record", address, "-o", "saved.jsonl"),
        jobtop("config"),
    ]
    texts = [*(done.stdout + done.stderr for done in outputs), Path("log").read_text(), Path("saved.jsonl").read_text()]
    assert "exec:feed" in texts[0]
    assert [text for text in texts if "hunter2" in text] == []


@pytest.mark.parametrize("status", [0, 1])
async def test_it_is_started_again_and_what_it_repeats_counts_once(status):
    Path("lines").write_text('{"type": "exchange", "name": "a", "ts": 100}\n')
    async with running_source(script(f"cat lines; exit {status}")) as harness:
        await harness.wait_for_rows("exchanges", "name", ["a"])
        with Path("lines").open("a") as file:
            file.write('{"type": "exchange", "name": "b", "ts": 101}\n')
        await harness.wait_for_rows("exchanges", "name", ["a", "b"])


@pytest.mark.parametrize("ending", ["q", signal.SIGHUP])
def test_the_dashboard_leaves_no_child_behind(ending):
    source = script(f"trap '' TERM; sleep 1000 &\necho '{JOB}'; wait")
    with Terminal(JOBTOP, source) as terminal:
        terminal.wait_for("first", "running")
        children = psutil.Process(terminal.process.pid).children(recursive=True)
        assert len(children) >= 2
        if ending == "q":
            terminal.type("q")
        else:
            terminal.process.send_signal(ending)
        terminal.wait_for_exit()
        terminal.wait_until(lambda: all(map(has_ended, children)))
