"""Help, completion, the log file, `config` and `schema`."""

import gzip
import os
import re
import subprocess
from pathlib import Path

import orjson
import pytest
from jsonschema import Draft202012Validator

from jobtop.cli.registry import COMMANDS
from tests.events import DATA, node, process, synced
from tests.servers import eventually, installed, jobtop
from tests.terminal import JOBTOP, Terminal


@pytest.mark.parametrize("words", [(), *zip(COMMANDS)])
def test_help_has_an_example_and_fits_80_columns(words):
    lines = jobtop(*words, "--help").stdout.splitlines()
    assert any(" ".join(["jobtop", *words]) in line for line in lines[1:])
    assert max(map(len, lines)) <= 80


def test_the_main_help_names_every_command():
    assert set(re.findall(r"^    jobtop (\w+)", jobtop("--help").stdout, re.MULTILINE)) == set(COMMANDS)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", "slurm site schema serve"),
        ("demo s", "slurm site"),
        ("--theme l", "light"),
        ("export --view p", "processes phases"),
        ("export --view jobs --columns id,na", "id,name"),
        ("export --view processes --sort rss_m", "rss_max_bytes"),
        ("serve --no", "--no-auth"),
    ],
)
def test_bash_completes(config_folder, typed, offered):
    (config_folder / "config.toml").write_text('[sources]\nsite = "demo"')
    script = f"""eval "$(jobtop completion bash)"; COMP_WORDS=(jobtop {typed}); COMP_CWORD={len(typed.split())}
        _jobtop_completion jobtop; echo "${{COMPREPLY[@]}}" """
    env = os.environ | {"PATH": f"{Path(JOBTOP).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output([installed("bash"), "-c", script], env=env, text=True).strip() == offered


def test_config_says_where_each_setting_came_from_and_shows_no_secret(config_folder):
    (config_folder / "config.toml").write_text(
        'keep = 5\nslow = "1m"\nhistory = "64M"\ntheme = "light"\n'
        '[sources]\na = "ws://host:1/?key=sesame"\nb = "ws://ann:sesame@host"'
    )
    done = jobtop("config", "--keep", "7", env={"JOBTOP_SLOW": "250ms", "JOBTOP_KEEP": "6", "JOBTOP_TOKEN": "sesame"})
    rows = {name: tuple(rest) for name, *rest in (re.split("  +", line) for line in done.stdout.splitlines())}
    assert [rows[name] for name in ("keep", "slow", "history", "timezone", "token", "sources.a.address")] == [
        ("7", "--keep"),
        ("0.25s", "JOBTOP_SLOW"),
        ("64.0M", "config.toml"),
        ("this machine's", "default"),
        ("set", "JOBTOP_TOKEN"),
        ("ws://host:1/", "config.toml"),
    ]
    assert "sesame" not in done.stdout + done.stderr


def test_the_schema_admits_a_recording_and_refuses_what_jobtop_does():
    schema = orjson.loads(jobtop("schema").stdout)
    Draft202012Validator.check_schema(schema)
    is_valid = Draft202012Validator(schema).is_valid
    recorded = gzip.decompress((DATA / "recording-1.jsonl.gz").read_bytes()).splitlines()[:300]
    assert all(is_valid(orjson.loads(line)) for line in recorded)
    assert is_valid({"type": "job", "id": 42, "ts": "2026-03-01T14:05:00Z", "novel": 1})
    wrong = [{"type": "job"}, node("n", "idle"), {"type": "exchange", "elapsed_s": -1}, {"type": "tick", "at": 2e12}]
    assert not any(map(is_valid, wrong))


async def test_the_log_file_is_private_and_has_the_troubles_but_no_token(server):
    server.greeting, log = [[*synced(node("n", "busy")), node("m", "\x1b[31m")]], Path("log")
    with Terminal(JOBTOP, server.url, "--log-file", log, env={"JOBTOP_TOKEN": "sesame"}) as terminal:
        terminal.wait_for("1 rejected")
        server.close_code = 1011
        server.drop_clients()
        await eventually(lambda: terminal.read() or re.search("connection was lost|closed the", log.read_text()))
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    text = log.read_text()
    assert all(part in text for part in ("jobtop started", "node.state: expected one of", "ended with status 0"))
    assert ("sesame" in text, "\x1b" in text, log.stat().st_mode & 0o777) == (False, False, 0o600)


def test_a_log_file_that_cannot_be_written_is_refused():
    done = jobtop("export", "demo", "--view", "jobs", "--log-file", "no/such/log")
    assert (done.returncode, "cannot write no/such/log" in done.stderr) == (2, True)


@pytest.mark.parametrize("format_name", ["csv", "text", "md"])
def test_a_list_of_numbers_exports(format_name):
    events = orjson.dumps([process("1", "a", pids=[7, 8])]).decode()
    done = jobtop("export", "-", "--view", "processes", "--columns", "pids", "--format", format_name, input=events)
    assert "7,8" in done.stdout


@pytest.mark.parametrize(("source", "hint"), [("slrum", "did you mean slurm?"), ("x.jsonl", "jobtop --help")])
def test_a_mistyped_source_gets_a_way_out(source, hint):
    assert hint in jobtop("export", source, "--view", "jobs").stderr


def redirected(words, redirection):
    script = f'exec "$0" {words} {redirection}'
    return subprocess.run(["sh", "-c", script, JOBTOP], stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize("words", ["export events --view nodes", "schema", "config", "themes", "completion bash", "-h"])
def test_closed_output_is_quiet_and_a_full_disk_is_one_line(words):
    Path("events").write_bytes(orjson.dumps(node("n", "busy")))
    closed, full = redirected(words, "<&- >&-"), redirected(words, "> /dev/full")
    assert (closed.returncode, closed.stderr) == (0, "")
    assert (full.returncode, full.stderr) == (1, "jobtop: cannot write the output: No space left on device\n")


@pytest.mark.parametrize("redirection", ["2>&-", "2> /dev/full"])
def test_a_message_that_cannot_be_written_changes_no_result(redirection):
    Path("events").write_bytes(orjson.dumps([node("n", "busy"), node("m", "nonsense")]))
    done = redirected("export events --view nodes --columns id --format csv", redirection)
    assert (done.returncode, done.stdout.split()) == (0, ["id", "n"])
    assert redirected("export --view nonsense", redirection).returncode == 2


@pytest.mark.parametrize(("words", "status"), [("demo", 2), ("export - --view nodes", 1), ("record - -o out", 1)])
def test_closed_input_gets_one_line(words, status):
    done = redirected(words, "<&-")
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:8]) == (status, 1, "jobtop: ")
