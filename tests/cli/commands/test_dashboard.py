"""The dashboard on standard input, in a real pty."""

import os
import termios
from contextlib import contextmanager
from pathlib import Path

from tests.terminal import JOBTOP, Terminal


@contextmanager
def piped(*options, **details):
    """Give a dashboard, and the pipe that it reads."""
    os.mkfifo("pipe")
    with (
        Terminal("sh", "-c", 'exec "$@" < pipe', "sh", JOBTOP, "-", *options, **details) as terminal,
        Path("pipe").open("w", buffering=1) as pipe,
    ):
        yield terminal, pipe


def test_it_shows_each_line_as_it_comes_and_takes_keys_from_the_terminal():
    Path("my.jq").write_text('{type: "job", id: .run, state: "running"}')
    with piped("--map", "my.jq") as (terminal, pipe):
        pipe.write('{"run": "first"}\n')
        terminal.wait_for("first", "live")
        pipe.write('{"run": "second"}\n')
        terminal.wait_for("second")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
        assert termios.tcgetattr(terminal.slave) == terminal.settings_before


def test_it_stays_open_after_the_pipe_ends():
    with piped(is_controlling=False) as (terminal, pipe):
        pipe.write('{"type": "job", "id": "first", "state": "running"}\n')
        pipe.close()
        terminal.wait_for("first", "ended")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0


def test_one_foreign_line_is_enough_to_be_told_about_maps():
    with piped() as (terminal, pipe):
        pipe.write('{"run": "first"}\n')
        terminal.wait_for("jobtop map")


def test_with_nothing_piped_it_says_so():
    with Terminal(JOBTOP, "-") as terminal:
        assert terminal.wait_for_exit() == 2
        assert "COMMAND | jobtop -" in terminal.text
