"""Odd and sudden input to the installed command, in a real pty."""

import pytest

from tests.events import DATA
from tests.terminal import ESCAPE, JOBTOP, REPLIES, Terminal, click
from tests.ui.terminal.example_stream import wait_until_settled

CTRL_P, PAGE_UP, PAGE_DOWN = "\x10", "\x1b[5~", "\x1b[6~"


@pytest.fixture
def terminal():
    with Terminal(JOBTOP, DATA / "stream.jsonl") as terminal:
        terminal.wait_for("index[gpu]", "■ file")
        yield terminal


def test_stray_bytes_replies_and_pastes_press_no_keys(terminal):
    terminal.type(b"/caf\xe9")
    terminal.wait_for("filter caf\ufffd")
    terminal.type(ESCAPE.encode() + b"".join(REPLIES) + b"\x1b[M qq\x1b[200~" + b"q" * 1_000_000 + b"\x1b[201~")
    terminal.type(b"/" + b"".join(REPLIES) + b"\x1b[200~4\x1b]0;owned\x072\x1b[201~\r\r")
    terminal.wait_for("job 42", "8812")
    assert b"owned" not in terminal.output
    terminal.type("\x1b[200~never ends\x03")
    assert terminal.wait_for_exit() == 0


def test_old_mouse_reports_work_and_one_off_the_screen_leaves_the_keys_working(terminal):
    wait_until_settled(terminal)
    line = next(y for y, text in enumerate(terminal.text.splitlines(), 1) if "index[gpu]" in text) + 1
    place = bytes([32 + 150, 32 + line])
    terminal.type(b"\x1b[M " + place + b"\x1b[M#" + place)
    terminal.type(click(900, 900) + "\r")
    terminal.wait_for("job 420")


def test_the_palette_takes_input_that_comes_before_it_is_drawn(terminal):
    terminal.type(CTRL_P + click(1, 45) * 2 + "/first")
    terminal.wait_for("filter first")
    terminal.type(ESCAPE + CTRL_P + PAGE_UP + PAGE_DOWN + ESCAPE + "/second")
    terminal.wait_for("filter second")
    terminal.type(ESCAPE + CTRL_P + "choose the sort\r")
    terminal.wait_for("Sort jobs by")


def test_ctrl_c_does_not_wait_for_the_keys_before_it(terminal):
    terminal.type("/" + "x" * 2000 + ESCAPE + "\t" * 2000 + "elate.csv\r\x03")
    assert terminal.wait_for_exit() == 0
    assert b"Export" not in terminal.output


def test_text_past_what_the_filter_holds_is_dropped_and_the_keys_after_it_work(terminal):
    terminal.type("/42" + " " * 100_000 + "\r\r")
    terminal.wait_for("job 42", "8812")
