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

import pyte

JOBTOP = str(Path(sys.executable).with_name("jobtop"))
PATIENCE_S = 30


def pty_environment():
    inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
    return inherited | {
        "TERM": "xterm-256color",
        "COLORTERM": "truecolor",
        "LANG": "C.UTF-8",
        "LC_ALL": "",
        "LC_CTYPE": "",
    }


class _Screen(pyte.Screen):
    def __init__(self, terminal, columns, lines):
        super().__init__(columns, lines)
        self._terminal = terminal

    def write_process_input(self, data):
        if self._terminal.answers_queries:
            self._terminal.type(data)


class Terminal:
    def __init__(self, *command, size=(160, 45), env=None, cwd=None, answers_queries=True, is_controlling=True):
        self.answers_queries = answers_queries
        self.output = bytearray()
        self.screen = _Screen(self, *size)
        self._parser = pyte.ByteStream(self.screen)
        self.master, self.slave = os.openpty()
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
        os.write(self.master, keys.encode())

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def read(self, timeout_s=0.05):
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
