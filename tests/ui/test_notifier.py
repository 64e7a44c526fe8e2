"""Being told, by the installed command in a real terminal."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from jobtop.ui.terminal.desktop_notice import desktop_notice
from tests.events import ODD_NAMES, T0, job, node, synced, tick
from tests.servers import installed
from tests.sshd import Sshd
from tests.terminal import JOBTOP, Terminal

RULE = '[[alerts]]\nname = "lost a node"\nview = "nodes"\nfilter = "state:down"\n'
RULE += 'run = ["sh", "-c", "cat >> fired; exit 4"]'


def notices(terminal):
    return [each.decode() for each in re.findall(rb"\x1b\]9;jobtop: ([^\a]*)\a", terminal.output)]


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"TERM": "xterm-256color"}, "\a\x1b]9;jobtop: a,␛\a"),
        ({"TERM": "foot"}, "\a\x1b]777;notify;jobtop;a,␛\a"),
        ({"TERM": "tmux-256color"}, "\a\x1bPtmux;\x1b\x1b]9;jobtop: a,␛\a\x1b\\"),
        ({"TERM": "screen", "STY": "1.pts"}, "\a\x1bP\x1b]9;jobtop: a,␛\a\x1b\\"),
        ({"TERM": "linux"}, "\a"),
    ],
)
def test_the_notice_suits_the_terminal(environ, expected):
    assert desktop_notice("a;\x1b", environ) == expected


def test_one_key_rings_and_sends_a_safe_notice_when_a_job_starts_and_ends(server):
    server.greeting = [synced(job("1", name=ODD_NAMES[3], state="pending"), job("2", state="pending"))]
    with Terminal(JOBTOP, server.url, size=(80, 24)) as terminal:
        terminal.wait_for("pending")
        terminal.type("m")
        terminal.wait_for("You will be told when job 1 starts or ends")
        terminal.type("jmm")
        terminal.wait_for("You will no longer be told of job 2")
        server.send(job("1", state="running"), job("2", state="running"))
        terminal.wait_for("has started")
        server.greeting = [synced(job("1", state="failed", exit="3"), job("2", state="completed"))]
        server.drop_clients()
        terminal.wait_until(lambda: len(notices(terminal)) == 2)
        assert [text.rpartition(") ")[2] for text in notices(terminal)] == ["has started", "failed: exit 3"]
        assert terminal.output.count(b"\a\x1b]9;") == 2
        assert b"\x1b]0;owned" not in terminal.output
        assert "\x9b".encode() not in terminal.output


def test_the_notice_comes_out_of_tmux_behind_ssh(server):
    server.greeting = [synced(job("1", name="train", state="running"))]
    Path("tmux.conf").write_text("set -g allow-passthrough on\n")
    tmux = [installed("tmux"), "-u", "-S", "tmux.sock", "-f", "tmux.conf"]
    with Sshd("sshd") as sshd:
        inside = shlex.join(["ssh", "-t", "login", shlex.join([JOBTOP, server.url])])
        with Terminal(*tmux, "new-session", inside, env=sshd.env | {"TMUX": ""}) as terminal:
            try:
                terminal.wait_for("train")
                terminal.type("m")
                terminal.wait_for("You will be told")
                server.send(job("1", state="completed"))
                terminal.wait_until(lambda: notices(terminal) == ["Job 1 (train) completed"])
                terminal.wait_until(lambda: b"\a" in re.sub(rb"\x1b\][^\a]*\a", b"", terminal.output))
            finally:
                subprocess.run([*tmux, "kill-server"], capture_output=True)


def test_an_alert_is_about_the_present_whatever_the_screen_shows(server, config_folder):
    (config_folder / "config.toml").write_text(RULE)
    server.greeting = [[*synced(node("old", "down", 0), node("new", "free")), node("old", "free", 20), tick(22)]]
    with Terminal(JOBTOP, server.url, "--at", T0 + 10) as terminal:
        terminal.wait_for("✕ down  1")
        server.send(node("new", "down", 25, reason="fan"))
        terminal.wait_for("alert lost a node: sh failed with exit 4")
        assert notices(terminal) == ["Alert lost a node: new, down, fan"]
    assert len(Path("fired").read_text().splitlines()) == 1
