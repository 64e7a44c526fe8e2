"""Terminals that hang up, stall, shrink, or have few colours, with the installed command in a real pty."""

import gzip
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import psutil
import pytest

from tests.events import DATA, exchange, job, small_cluster
from tests.servers import EventServer, installed, relay
from tests.sshd import Sshd
from tests.terminal import JOBTOP, Terminal, has_ended
from tests.ui.terminal.example_stream import wait_until_settled

STREAM = DATA / "stream.jsonl"
LEAVE_ALTERNATE_SCREEN, ENTER_ALTERNATE_SCREEN = b"\x1b[?1049l", b"\x1b[?1049h"
PLANTED = """
from jobtop.cli.main import main
def fail(*_):
    raise RuntimeError("a planted fault")
{}
main()
"""


def assert_restored(terminal):
    assert termios.tcgetattr(terminal.slave) == terminal.settings_before
    ending = terminal.output[terminal.output.rindex(ENTER_ALTERNATE_SCREEN) :]
    assert LEAVE_ALTERNATE_SCREEN in ending
    assert ending.rindex(b"\x1b[?25h") > ending.rindex(b"\x1b[?25l")
    assert ending.rindex(b"\x1b[?1000l") > ending.rindex(b"\x1b[?1000h")


@pytest.mark.parametrize("sighup", ["delivered", "ignored", "never sent"])
def test_it_exits_when_the_terminal_hangs_up(sighup):
    prefix = ["sh", "-c", 'trap "" HUP; exec "$@"', "sh"] if sighup == "ignored" else []
    with Terminal(*prefix, JOBTOP, "demo", is_controlling=sighup != "never sent") as terminal:
        terminal.wait_for("index-corpus")
        terminal.hang_up()
        assert terminal.process.wait(30) in (-signal.SIGHUP, 128 + signal.SIGHUP)


@pytest.mark.parametrize(
    ("keys", "number", "status"), [("q", 0, 0), ("q/", 0, 0), ("e\x03", 0, 0), ("", signal.SIGTERM, 143)]
)
def test_every_kind_of_exit_restores_the_terminal(keys, number, status):
    with Terminal(JOBTOP, "demo") as terminal:
        terminal.wait_for("index-corpus")
        terminal.type(keys)
        terminal.process.send_signal(number)
        assert terminal.wait_for_exit() == status
        assert_restored(terminal)
        assert b"Traceback" not in terminal.output


def test_a_crash_restores_the_terminal_and_shows_no_token(server):
    program = PLANTED.format("from jobtop.model.jobs.table import JobTable; JobTable.upsert = fail")
    with Terminal(sys.executable, "-c", program, server.url, env={"JOBTOP_TOKEN": "sesame"}) as terminal:
        terminal.wait_for("no events yet")
        server.send(job("1"))
        assert terminal.wait_for_exit() == 1
        assert_restored(terminal)
        assert (b"a planted fault" in terminal.output, b"sesame" in terminal.output) == (True, False)


@pytest.mark.parametrize(
    "fault",
    [
        "from jobtop.ui.terminal.input_parser import InputParser; InputParser._keys = fail",
        # The user's `q` comes just after the crash.
        "from jobtop.ui.app import JobtopApp; JobtopApp.action_repaint = lambda app: (app._handle_exception("
        "RuntimeError('a planted fault')), app.exit())",
    ],
    ids=["in the input thread", "followed by quit"],
)
def test_a_crash_never_exits_with_0(fault):
    with Terminal(sys.executable, "-c", PLANTED.format(fault), STREAM) as terminal:
        terminal.wait_for("index[gpu]")
        terminal.type("\x0c")
        assert terminal.wait_for_exit() == 1
        assert_restored(terminal)
        assert b"a planted fault" in terminal.output


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("hang-up", 129),
        ("hang-up with no signal", 129),
        ("SIGHUP", 129),
        ("SIGTERM", 143),
        ("SIGTERM on a stalled terminal", 143),
        ("Ctrl-C", 0),
        ("crash", 1),
    ],
)
def test_every_kind_of_exit_closes_the_recording(server, ending, status):
    server.greeting = [small_cluster()]
    program = PLANTED.format("from jobtop.ui.app import JobtopApp; JobtopApp.action_repaint = fail")
    command = [sys.executable, "-c", program] if ending == "crash" else [JOBTOP]
    is_controlling = ending != "hang-up with no signal"
    with Terminal(*command, server.url, "--record", "run.jsonl.gz", is_controlling=is_controlling) as terminal:
        terminal.wait_for("train")
        if "stalled" in ending:
            termios.tcflow(terminal.slave, termios.TCOOFF)
        if ending.startswith("hang-up"):
            terminal.hang_up()
        elif ending.startswith("SIG"):
            terminal.process.send_signal(getattr(signal, ending.split()[0]))
        else:
            terminal.type("\x0c" if ending == "crash" else "\x03")
        ended_with = terminal.process.wait(30) if terminal.master is None else terminal.wait_for_exit()
    events = [json.loads(line) for line in gzip.decompress(Path("run.jsonl.gz").read_bytes()).splitlines()]
    assert (events[-1]["type"], events[-1]["stage"], ended_with) == ("recording", "end", status)
    assert {each["id"] for each in events if each["type"] == "job"} == {"42", "420", "43"}


def test_the_recording_is_closed_when_the_terminal_and_the_source_have_both_stalled():
    with relay("demo") as served, Terminal(JOBTOP, served.url, "--record", "run.jsonl.gz") as terminal:
        terminal.wait_for("index-corpus")
        served.send_signal(signal.SIGSTOP)
        termios.tcflow(terminal.slave, termios.TCOOFF)
        terminal.process.terminate()
        assert terminal.wait_for_exit() == 143
    last = json.loads(gzip.decompress(Path("run.jsonl.gz").read_bytes()).splitlines()[-1])
    assert (last["type"], last["stage"]) == ("recording", "end")


@pytest.mark.parametrize(
    ("interrupt", "status"),
    [("await handle(app, Key('ctrl+c', None))", 0), ("os.kill(os.getpid(), signal.SIGTERM)", 143)],
    ids=["Ctrl-C", "SIGTERM"],
)
def test_an_exit_in_the_middle_of_a_key_lets_the_key_finish(interrupt, status):
    program = f"""
import asyncio, os, signal
from textual.events import Key
from jobtop.cli.main import main
from jobtop.ui.app import JobtopApp
handle = JobtopApp.on_event
async def interrupted(app, event):
    if isinstance(event, Key) and event.is_forwarded and event.key == "slash":
        {interrupt}
        for _ in range(1000):
            await asyncio.sleep(0)
    await handle(app, event)
JobtopApp.on_event = interrupted
main()
"""
    with Terminal(sys.executable, "-c", program, STREAM) as terminal:
        terminal.wait_for("index[gpu]")
        terminal.type("/")
        assert terminal.wait_for_exit() == status, terminal.text
        assert_restored(terminal)


def test_ctrl_z_gives_the_terminal_back_until_it_is_continued():
    with Terminal(JOBTOP, STREAM) as terminal:
        terminal.wait_for("index[gpu]")
        terminal.type("\x1a")
        terminal.wait_until(lambda: psutil.Process(terminal.process.pid).status() == psutil.STATUS_STOPPED)
        terminal.read()
        assert_restored(terminal)
        terminal.screen.reset()
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("index[gpu]", "1 Nodes")
        terminal.type("\r")
        terminal.wait_for("8812")


def test_resizing_down_to_20x5_and_back():
    with Terminal(JOBTOP, STREAM) as terminal:
        terminal.wait_for("index[gpu]")
        terminal.resize(20, 5)
        terminal.wait_until(lambda: "3 Jobs" in terminal.text and " 42 " in terminal.text)
        terminal.resize(80, 24)
        terminal.wait_for("1 Nodes", "2 Activity", "4 Exchanges", "q quit")


GROW_BACK_WHILE_THE_SIZE_IS_READ = """
import pathlib, shutil, termios
read_size = shutil.get_terminal_size

def read_then_grow(*arguments):
    size = read_size(*arguments)
    if size == (20, 5):
        termios.tcsetwinsize(0, (45, 160))
        pathlib.Path("grown").touch()
    return size

shutil.get_terminal_size = read_then_grow
"""


def test_a_resize_during_the_handling_of_another_is_not_overtaken_by_it():
    Path("sitecustomize.py").write_text(GROW_BACK_WHILE_THE_SIZE_IS_READ)
    with Terminal(JOBTOP, STREAM, env={"PYTHONPATH": "."}) as terminal:
        terminal.wait_for("index[gpu]")
        terminal.resize(20, 5)
        terminal.screen.resize(45, 160)
        terminal.wait_until(Path("grown").exists)
        terminal.type("?")
        terminal.wait_for("1 Nodes", "─ Keys")


def test_it_repaints_after_shrinking_and_growing_back_between_two_redraws():
    with Terminal(JOBTOP, STREAM) as terminal:
        terminal.wait_for("index[gpu]", "1 Nodes", "q quit")
        terminal.screen.resize(5, 20)
        terminal.screen.resize(45, 160)
        terminal.process.send_signal(signal.SIGWINCH)
        terminal.wait_for("index[gpu]", "1 Nodes", "q quit")


@pytest.mark.parametrize("answers_queries", [True, False])
def test_while_the_terminal_stalls_ingest_and_pings_go_on(answers_queries):
    """The stall lasts for 300 ping round trips at ten a second: 30 s, far past what the pty can buffer."""
    rounds = 300 if answers_queries else 100
    with EventServer() as server, Terminal(JOBTOP, server.url, answers_queries=answers_queries) as terminal:
        terminal.wait_until(lambda: server.clients)
        server.send(*small_cluster())
        terminal.wait_for("train")
        [client], began = server.clients, time.monotonic()
        for count in range(rounds):
            server.send(*(exchange(name=f"round{count}", details=str(n) * 40) for n in range(50)))
            terminal.type("\t")
            assert client.ping().wait(30)
            time.sleep(max(0, began + count / 10 - time.monotonic()))
        before = len(terminal.output)
        terminal.wait_for(f"round{rounds - 1}", f"{rounds * 50 + 5:,} exchanges")
        assert len(server.requests) == 1
        assert len(terminal.output) - before < 200_000


@pytest.mark.parametrize(
    ("env", "options", "is_ascii", "colours"),
    [
        ({"TERM": "screen", "COLORTERM": ""}, [], False, "16"),
        ({"TERM": "linux", "COLORTERM": ""}, [], True, "16"),
        ({"NO_COLOR": "1"}, [], False, "none"),
        ({"LANG": "C"}, [], True, "many"),
        ({"LC_ALL": "C"}, [], True, "many"),
        ({"PYTHONIOENCODING": "latin-1"}, [], True, "many"),
        ({}, ["--ascii"], True, "many"),
    ],
    ids=str,
)
def test_terminals_with_few_colours_or_no_unicode(env, options, is_ascii, colours):
    with Terminal(JOBTOP, STREAM, *options, env=env, size=(80, 24)) as terminal:
        terminal.wait_for("index[gpu]", "SLOW", "q quit")
        used = {
            colour for y in range(24) for cell in terminal.screen.buffer[y].values() for colour in (cell.fg, cell.bg)
        }
    assert terminal.output.isascii() == is_ascii
    assert colours == (
        "none" if used == {"default"} else "many" if re.search(rb"[34]8;[25];", terminal.output) else "16"
    )


def test_inside_tmux():
    command = [installed("tmux"), "-u", "-S", "tmux.sock", "-f", "/dev/null"]
    with Terminal(*command, "new-session", shlex.join([JOBTOP, str(STREAM)]), env={"TMUX": ""}) as terminal:
        try:
            terminal.wait_for("index[gpu]")
            terminal.type("/42\r\r")
            terminal.wait_for("8812", "2.0G")
            terminal.type("q")
            assert terminal.wait_for_exit() == 0
        finally:
            subprocess.run([*command, "kill-server"], capture_output=True)


def test_over_ssh_and_gone_when_the_link_is():
    remote = f"echo $$ > pid; exec {shlex.join([JOBTOP, str(STREAM)])}"
    with Sshd("sshd") as sshd, Terminal("ssh", "-t", "login", remote, env=sshd.env) as terminal:
        terminal.wait_for("index[gpu]")
        terminal.type("/42\r\r")
        terminal.wait_for("8812", "2.0G")
        dashboard = psutil.Process(int((sshd.home / "pid").read_text()))
        terminal.process.kill()
        terminal.wait_until(lambda: has_ended(dashboard))


def test_ctrl_l_repaints_over_what_another_program_wrote():
    with Terminal(JOBTOP, STREAM) as terminal:
        # Writing in the middle of a frame would wait for ever, behind the rest of it, which nothing then reads.
        wait_until_settled(terminal)
        os.write(terminal.slave, b"\x1b[20;20HBroadcast message")
        terminal.wait_for("Broadcast")
        terminal.type("\x0c")
        terminal.wait_until(lambda: "Broadcast" not in terminal.text and "index[gpu]" in terminal.text)
