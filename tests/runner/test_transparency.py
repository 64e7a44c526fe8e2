"""Neither the command nor its caller can notice that jobtop runs between them."""

import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import closed_port, eventually, exported, installed, jobtop, relay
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
    with Terminal(*RUN, "sh", "-c", 'read word; echo "read $word"; exec sleep 60') as terminal:
        terminal.type("hello\n")
        terminal.wait_for("read hello")
        terminal.type("\x03")
        assert terminal.process.wait(30) == -signal.SIGINT


def test_ctrl_z_stops_the_job_once_the_command_has_stopped_and_fg_continues_it():
    # No handler: Python would not run one for a signal that came just before `input` began to read.
    Path("stops.py").write_text(
        "import signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP]); print('ready'); signal.sigwait([signal.SIGTSTP])\n"
        "print('tidied', flush=True); signal.raise_signal(signal.SIGSTOP); print('read', input())\n"
        "signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP]); signal.raise_signal(signal.SIGTSTP); exit(7)\n"
    )
    script = 'set -m; "$@"; echo first stop; fg > /dev/null; echo second stop; fg > /dev/null; echo status $?; read'
    with Terminal(installed("bash"), "-c", script, "bash", *RUN, sys.executable, "stops.py") as terminal:
        terminal.wait_for("ready")
        terminal.type("\x1a")
        terminal.wait_for("tidied", "first stop")
        terminal.type("hello\n")
        terminal.wait_for("read hello", "second stop", "status 7")


async def test_a_command_that_is_stopped_and_continued_by_its_pid_leaves_jobtop_running():
    with subprocess.Popen([*RUN, "sh", "-c", "echo $$; kill -STOP $$; exit 7"], stdout=subprocess.PIPE) as runner:
        pid = int(runner.stdout.readline())
        await eventually(lambda: '"stopped"' in Path("out.jsonl").read_text())
        os.kill(pid, signal.SIGCONT)
        assert runner.wait(30) == 7


def test_killing_jobtop_kills_the_command():
    with subprocess.Popen([*RUN, "sh", "-c", "echo; exec sleep 60"], stdout=subprocess.PIPE) as runner:
        runner.stdout.readline()
        runner.kill()
        assert select.select([runner.stdout], [], [], 30)[0]


def test_a_signal_for_the_commands_parent_reaches_the_caller():
    script = """trap 'echo signalled' USR1; "$@" sh -c 'kill -USR1 $PPID; until test -e done; do sleep 0.02; done' &
        wait; touch done; wait $!; echo $?"""
    assert subprocess.check_output(["sh", "-c", script, "sh", *RUN], timeout=60) == b"signalled\n0\n"


@pytest.mark.parametrize("descriptor", [1, 5])
def test_a_command_that_closes_a_pipe_ends_it_at_once(descriptor):
    redirected = ["sh", "-c", 'exec "$@" 5>&1 > /dev/null', "sh"] if descriptor == 5 else []
    command = [*redirected, *RUN, "sh", "-c", f"exec {descriptor}>&-; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:
        assert (select.select([runner.stdout], [], [], 30)[0], runner.poll()) == ([runner.stdout], None)


def test_what_cannot_start_gets_one_line_and_leaves_the_file_as_it_was():
    Path("earlier").write_text("kept")
    for output in ("earlier", "new"):
        done = jobtop("run", "-o", output, "--", "typo")
        assert (done.returncode, done.stderr) == (127, "jobtop: cannot run typo: No such file or directory\n")
    assert (Path("earlier").read_text(), Path("new").exists()) == ("kept", False)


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


@pytest.mark.parametrize("act", ["rm out.jsonl", "rm out.jsonl; touch out.jsonl", ": > out.jsonl"])
def test_a_file_that_is_lost_meanwhile_is_reported(act):
    done = jobtop(*RUN[1:], "sh", "-c", f"until test -s out.jsonl; do sleep 0.02; done; {act}; exit 5")
    assert (done.returncode, done.stderr.count("\n"), "jobtop: out.jsonl was " in done.stderr) == (5, 1, True)


@pytest.mark.parametrize("variables", [{}, {"RANK": "0"}])
async def test_a_second_run_is_kept_out_of_a_file_in_use_and_still_runs(variables):
    with subprocess.Popen([*RUN, "cat"], stdin=subprocess.PIPE):
        await eventually(lambda: Path("out.jsonl").exists() and Path("out.jsonl").read_text())
        done = jobtop(*RUN[1:], "sh", "-c", "exit 5", env=variables)
    assert (done.returncode, "another jobtop is writing out.jsonl" in done.stderr) == (5, True)
    assert [(row["name"], row["state"]) for row in exported("out.jsonl", "--view", "jobs")] == [("cat", "completed")]


def test_a_token_and_an_output_may_be_inherited_descriptors():
    with relay("--ingest", env={"JOBTOP_INGEST_TOKEN": "write"}) as served:
        script = f"{JOBTOP} run --to {served.url} --token-file <(echo write) -o >(cat) true"
        done = subprocess.run([installed("bash"), "-c", script], capture_output=True, text=True)
    assert (done.stderr, '"completed"' in done.stdout) == ("", True)
