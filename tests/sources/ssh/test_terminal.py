"""Prompts, logs and exits of `ssh://`, with the installed command in a real pty."""

import signal
import subprocess

import psutil
import pytest

from tests.events import DATA, event, job, process, synced
from tests.terminal import JOBTOP, Terminal, has_ended

ENTER_ALTERNATE_SCREEN = b"\x1b[?1049h"


def answer(terminal, prompt, text, times=1):
    terminal.wait_until(lambda: terminal.output.count(prompt.encode()) == times)
    assert ENTER_ALTERNATE_SCREEN not in terminal.output
    terminal.type(f"{text}\r")


def test_prompts_come_in_turn_before_the_screen_and_never_over_it(sshd):
    sshd.protect_key("sesame")
    (sshd.folder / "known_hosts").write_text("")
    with Terminal(JOBTOP, "a=ssh://login/demo", f"b=ssh://login/{DATA}/stream.jsonl") as terminal:
        answer(terminal, "continue connecting", "yes")
        answer(terminal, "Enter passphrase", "sesame")
        answer(terminal, "Enter passphrase", "sesame", times=2)
        terminal.wait_for("index-corpus")
        terminal.type("/source:b\r")
        terminal.wait_for("index[gpu]")
        sshd.signal_connections(signal.SIGKILL)
        terminal.type("i")
        terminal.wait_for("login needs you to log in")
        terminal.type("\x03")
        assert terminal.wait_for_exit() == 0
    assert (terminal.output.count(b"Enter passphrase"), b"sesame" in terminal.output) == (2, False)


@pytest.mark.parametrize(
    ("command", "success"),
    [
        ("export --view jobs", "index[gpu]"),
        ("record -o copy.jsonl", "recorded"),
        ("serve --listen 127.0.0.1:0", "serving on"),
    ],
)
def test_the_other_commands_prompt_too(sshd, command, success):
    sshd.protect_key("sesame")
    with Terminal(JOBTOP, *command.split(), f"ssh://login/{DATA}/stream.jsonl") as terminal:
        answer(terminal, "Enter passphrase", "sesame")
        terminal.wait_for(success)


def test_an_opened_job_shows_its_processes_and_its_log(sshd, server):
    # Only a process that runs in the host's home folder finds this path.
    running = job("42", name="train", state="running", log_files=["/proc/self/cwd/train.log"])
    server.greeting = [[event("source", accepts=["watch"]), *synced(running)]]
    (sshd.home / "train.log").write_text("epoch 1\n")
    with Terminal(JOBTOP, f"ssh://login/{server.url}") as terminal:
        terminal.wait_for("train")
        terminal.type("\r")
        terminal.wait_until(lambda: {"type": "watch", "jobs": ["42"]} in server.received)
        server.send(process("42", "0", pid=8812))
        terminal.wait_for("8812")
        terminal.type("l")
        terminal.wait_for("epoch 1")
        with (sshd.home / "train.log").open("a") as log:
            log.write("epoch 2\n")
        terminal.wait_for("epoch 1", "epoch 2")


def test_ctrl_c_at_a_prompt_ends_it(sshd):
    sshd.protect_key("sesame")
    with Terminal(JOBTOP, "ssh://login") as terminal:
        terminal.wait_for("Enter passphrase")
        started = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.type("\x03")
        assert terminal.wait_for_exit() == 130
        terminal.wait_until(lambda: all(map(has_ended, started)))
        assert b"Traceback" not in terminal.output


@pytest.mark.parametrize("ending", ["q", "SIGKILL"])
def test_nothing_stays_on_either_machine(sshd, ending):
    sshd.configure("Host login", "ProxyJump gate")
    with Terminal(JOBTOP, f"ssh://login/exec:tail -n 99 -F {DATA}/stream.jsonl") as terminal:
        terminal.wait_for("index[gpu]")
        started = psutil.Process(terminal.process.pid).children(recursive=True) + sshd.sessions()
        assert {"ssh", "tail"} <= {each.name() for each in started}
        if ending == "q":
            terminal.type("q")
        else:
            terminal.process.kill()
        terminal.wait_until(lambda: all(map(has_ended, started)))


def test_a_persistent_shared_connection_spares_the_next_run_its_prompts(sshd):
    sshd.configure("Host login", "ProxyJump gate", "ControlMaster auto", "ControlPath master", "ControlPersist 60")
    try:
        for _ in range(2):
            # With no shell around it, its exit would hang up the terminal, and so end the jump.
            with Terminal("nohup", JOBTOP, "export", f"ssh://login/{DATA}/stream.jsonl", "--view", "jobs") as terminal:
                assert terminal.wait_for_exit() == 0
        assert sshd.log.count("Accepted") == 2
    finally:
        subprocess.run(["ssh", "-O", "exit", "login"], capture_output=True)
