"""The installed command, in a real pty."""

import base64
import csv
import re
from pathlib import Path

import pytest

from jobtop.text.units import format_size
from tests.events import DATA, ODD_NAMES, as_lines, job
from tests.servers import jobtop, relay
from tests.terminal import JOBTOP, Terminal
from tests.workload import ps_rss_bytes, workload

STREAM = DATA / "stream.jsonl"


def test_from_a_relay_of_this_machine_to_a_saved_table_of_a_real_job():
    with workload() as group, relay("local") as served, Terminal(JOBTOP, served.url) as terminal:
        expected = ps_rss_bytes(group)
        terminal.wait_for("s ago", "running")
        # All at once, as keys arrive over a poor link.
        terminal.type(f"/{group}\r\r")
        terminal.wait_for("Processes", "4 processes")
        for pid, rss_bytes in expected.items():
            assert re.search(rf" {pid} .* {format_size(rss_bytes)} ", terminal.text)
        terminal.type("eprocesses.csv\r")
        terminal.wait_for("Saved 4 rows")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    saved = csv.DictReader(Path("processes.csv").read_text().splitlines())
    assert {int(row["pid"]): int(row["rss_bytes"]) for row in saved} == expected


def test_a_burst_of_keys_is_handled_in_order():
    with Terminal(JOBTOP, STREAM) as terminal:
        terminal.wait_for("index[gpu]")
        terminal.type("/429\x7f0\r\r4\r")
        terminal.wait_for("job 420", "slow after")


def test_escape_codes_in_data_never_reach_the_terminal_and_copy_does():
    Path("odd").write_bytes(as_lines(job(n, name=name) for n, name in enumerate(ODD_NAMES)))
    with Terminal(JOBTOP, "odd") as terminal:
        terminal.wait_for("[/scratch]", "train[gpu]", "two␊lines", "訓練")
        terminal.type("jy")
        copied = terminal.wait_until(lambda: re.search(rb"\x1b\]52;c;(.*?)\x07", terminal.output))
    assert base64.b64decode(copied[1]).startswith(b"1\ttrain[gpu]")
    assert b"\x1b]0;owned" not in terminal.output
    assert "\x9b".encode() not in terminal.output


def test_the_demo_has_its_history_on_the_first_screen():
    with Terminal(JOBTOP, "demo", "--job", "4160") as terminal:
        terminal.wait_for("q quit")
        assert all(text in terminal.text for text in ("simulated", "-15m", "index-corpus", "filter job:4160"))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [([STREAM], 2, "jobtop export"), (["-"], 2, "needs a terminal"), (["nope"], 1, "no such file")],
)
def test_without_a_terminal_or_a_source_it_says_what_to_do(arguments, status, message):
    done = jobtop(*arguments)
    assert (done.returncode, message in done.stderr) == (status, True)
