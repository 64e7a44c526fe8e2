"""The command must not be able to tell, and nor must its caller."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import closed_port, jobtop
from tests.terminal import JOBTOP, Terminal

RUN = [JOBTOP, "run", "-o", "out.jsonl", "--"]
TELLS_SIGNALS = """
import signal, sys
wanted = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print("got", signal.Signals(number).name, flush=True)
print("bye", flush=True)
"""


def test_streams_descriptors_arguments_and_the_exit_code_pass_through():
    reader, writer = os.pipe()
    script = f'cat; printf "$1" >&2; echo extra > /dev/fd/{writer}; exit 7'
    command = [*RUN, "sh", "-c", script, "sh", "x --help"]
    done = subprocess.run(command, input=b"\xff\0in", capture_output=True, pass_fds=[writer])
    assert (done.returncode, done.stdout, done.stderr) == (7, b"\xff\0in", b"x --help")
    assert os.read(reader, 99) == b"extra\n"


@pytest.mark.parametrize("name", ["TERM", "KILL", "PIPE"])
def test_it_dies_of_the_signal_that_the_command_died_of(name):
    done = subprocess.run([*RUN, "sh", "-c", f"kill -{name} $$"])
    assert done.returncode == -signal.Signals[f"SIG{name}"]


def test_a_signal_arrives_once_whether_it_went_to_jobtop_or_to_the_whole_group():
    command = [*RUN, sys.executable, "-c", TELLS_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as runner:
        assert runner.stdout.readline() == "ready\n"
        os.kill(runner.pid, signal.SIGUSR1)
        assert runner.stdout.readline() == "got SIGUSR1\n"
        os.killpg(runner.pid, signal.SIGINT)
        assert runner.stdout.readline() == "got SIGINT\n"
        os.kill(runner.pid, signal.SIGTERM)
        assert (runner.stdout.read(), runner.wait()) == ("bye\n", 0)


def test_in_a_terminal_the_command_reads_the_keyboard_and_gets_ctrl_c():
    with Terminal(*RUN, "sh", "-c", 'read word; echo "heard $word"; exec sleep 60') as terminal:
        terminal.type("hello\n")
        terminal.wait_for("heard hello")
        terminal.type("\x03")
        assert terminal.process.wait(30) == -signal.SIGINT


def test_under_nohup_a_hang_up_stays_ignored():
    done = subprocess.run(["nohup", *RUN, "sh", "-c", "kill -HUP $$; exit 4"], capture_output=True)
    assert done.returncode == 4


def test_a_command_that_closes_its_output_ends_the_pipe_at_once():
    with subprocess.Popen(
        [*RUN, "sh", "-c", "exec >&-; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as runner:
        assert (runner.stdout.read(), runner.poll()) == (b"", None)


def test_what_cannot_start_gets_a_shells_status_and_one_line():
    Path("plain").touch()
    for program, status in (("./missing", 127), ("./plain", 126)):
        done = jobtop("run", program)
        assert (done.returncode, done.stderr.count("\n"), program in done.stderr) == (status, 1, True)


@pytest.mark.parametrize("options", [("--to", "http://127.0.0.1"), ("-o", "no/folder"), ("--job", " ")])
def test_bad_usage_is_refused_before_anything_runs(options):
    done = jobtop("run", *options, "touch", "ran")
    assert (done.returncode, done.stderr.count("\n"), Path("ran").exists()) == (2, 1, False)


def test_a_dead_or_hung_relay_or_a_full_disk_fails_nothing_and_the_drops_are_counted():
    with closed_port() as dead, socket.create_server(("127.0.0.1", 0)) as hung:
        places = [("--to", f"ws://127.0.0.1:{port}") for port in (dead, hung.getsockname()[1])]
        for place in (*places, ("-o", "/dev/full")):
            done = jobtop("run", *place, "--", "sh", "-c", "echo out; exit 5")
            [line] = done.stderr.splitlines()
            assert (done.returncode, done.stdout, line.startswith("jobtop: dropped ")) == (5, "out\n", True)
