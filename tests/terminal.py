"""The installed command in a real pty, read through a terminal emulator."""

import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import psutil
import pyte

JOBTOP = str(Path(sys.executable).with_name("jobtop"))
PATIENCE_S = 30
ESCAPE = "\x1b[27u"
"""The Esc key as kitty spells it, which cannot be mistaken for Alt or for the start of a sequence."""
REPLIES = [
    *(b"\x1b[I", b"\x1b[O"),  # The focus came, and went.
    *(b"\x1b[?64;1;2;6;9;15;16;17;18;21;22;28c", b"\x1b[>41;379;0c", b"\x1bP!|00000000\x1b\\"),  # DA1, DA2, DA3
    *(b"\x1b[0n", b"\x1b[?12;40;1R", b"\x1b[?997;1n", b"\x1b[?25u", b"\x1b[>4;2m"),  # Status and keyboard modes
    *(b"\x1b[?2026;2$y", b"\x1b[?2048;2$y", b"\x1b[4;2$y"),  # DECRQM
    *(b"\x1b[8;45;160t", b"\x1b[48;0;0;0;0t", b"\x1b[48;99999;99999;1;1t"),  # Sizes, asked for and in-band
    *(b"\x1b]11;rgb:1e1e/1e1e/1e1e\x07", b"\x1b]52;c;cQq=\x1b\\", b"\x1b]lsqueue\x1b\\", b"\x9d10;q\x9c"),  # OSC
    *(b"\x1bP1$r2 q\x1b\\", b"\x1bP>|XTerm(379)\x1b\\", b"\x90>|q\x9c", b"\x1b_Gi=1;EINVAL:q\x1b\\"),  # DCS and APC
]


def click(x, y, button=0):
    """Return a press and a release as SGR reports, which count cells from 1."""
    return f"\x1b[<{button};{x};{y}M\x1b[<{button};{x};{y}m"


def has_ended(process):
    """Return whether a psutil process has exited, even if nothing has collected its status."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def pty_environment():
    """Return this process's environment, as a capable UTF-8 terminal would have it."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
    return inherited | {
        "TERM": "xterm-256color",
        "COLORTERM": "truecolor",
        "LANG": "C.UTF-8",
        "LC_ALL": "",
        "LC_CTYPE": "",
    }


class _Screen(pyte.Screen):
    """An emulated screen that answers queries, such as for the cursor's position, if its terminal should."""

    def __init__(self, terminal, columns, lines):
        super().__init__(columns, lines)
        self._terminal = terminal

    def write_process_input(self, data):
        if self._terminal.answers_queries:
            self._terminal.type(data)


class Terminal:
    """Runs a command in a pty. `text` is what the screen shows, and `output` is every byte that was sent to it."""

    def __init__(self, *command, size=(160, 45), env=None, cwd=None, answers_queries=True, is_controlling=True):
        self.answers_queries = answers_queries
        self.output = bytearray()
        self.screen = _Screen(self, *size)
        self._parser = pyte.ByteStream(self.screen)
        self.master, self.slave = os.openpty()
        os.set_blocking(self.master, False)
        self.resize(*size)
        self.settings_before = termios.tcgetattr(self.slave)
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            cwd=cwd,
            env=pty_environment() | (env or {}),
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if is_controlling else None,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.slave)

    @property
    def text(self):
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)) for row in rows)

    def type(self, keys):
        """Send text, or raw bytes."""
        data = keys if isinstance(keys, bytes) else keys.encode()
        while data:
            assert select.select([], [self.master], [], PATIENCE_S)[1], "nothing reads the terminal"
            data = data[os.write(self.master, data) :]

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def read(self, timeout_s=0.05):
        """Pass the command's output to the emulator, until it pauses. Waiting methods call this."""
        while select.select([self.master], [], [], timeout_s)[0]:
            data = os.read(self.master, 2**16)
            self.output += data
            # pyte prints the tail of the keyboard-protocol requests that it does not know.
            self._parser.feed(data.replace(b"\x1b[>25u", b"").replace(b"\x1b[<u", b""))
            timeout_s = 0.005

    def wait_until(self, condition, timeout_s=PATIENCE_S):
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up waiting; the screen shows:\n{self.text}"
            self.read()
        return result

    def wait_for(self, *texts):
        self.wait_until(lambda: all(text in self.text for text in texts))

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None)
        self.read(0)
        return self.process.returncode
