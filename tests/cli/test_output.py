"""Standard streams that are closed or full."""

import subprocess
from pathlib import Path

import orjson
import pytest

from tests.events import node
from tests.terminal import JOBTOP


def redirected(words, redirection):
    script = f'exec "$0" {words} {redirection}'
    return subprocess.run(["sh", "-c", script, JOBTOP], stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize("words", ["export events --view nodes", "schema", "config", "themes", "completion bash", "-h"])
def test_closed_output_is_quiet_and_a_full_disk_is_one_line(words, config_folder):
    (config_folder / "config.toml").write_text('default_sources = "events"')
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
