"""Runs one release of jobtop: the installed one, or a stored wheel."""

import fcntl
import json
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pyte

FOLDERS = sorted(wheel.parent for wheel in Path(__file__).parent.glob("*/*.whl"))
"""One for each stored release."""
PATIENCE_S = 60


class Release:
    """A `jobtop` command and its Python package. Its settings and tokens are under the current folder."""

    def __init__(self, command, python_path=()):
        self._command = command
        self._python_path = list(python_path)

    @classmethod
    def installed(cls):
        return cls([Path(sys.executable).with_name("jobtop")])

    @classmethod
    def unpack(cls, folder, site):
        """Unpack the wheel in `folder` into `site`. It uses this environment's dependencies."""
        [wheel] = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
        release = cls([sys.executable, "-m", "jobtop"], [site])
        assert Path(release.python("-c", "import jobtop; print(jobtop.__file__)")).is_relative_to(site)
        return release

    def with_packages(self, site):
        return Release(self._command, [*self._python_path, site])

    def environment(self, extra=None):
        here = Path.cwd()
        return {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join(map(str, self._python_path)),
            "HOME": str(here),
            "XDG_CONFIG_HOME": str(here / "config"),
            "XDG_CONFIG_DIRS": str(here / "no-site-config"),
            "XDG_STATE_HOME": str(here / "state"),
            "SLURM_CONF": str(here / "no-slurm"),
            "KUBECONFIG": str(here / "no-kubernetes"),
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
        } | {name: str(value) for name, value in (extra or {}).items()}

    def run(self, *arguments, status=0, env=None, cwd=None):
        """Run the command to its end, and check its exit status."""
        return self._finish([*self._command, *arguments], status, env, cwd)

    def python(self, *arguments, env=None):
        """Run Python with this release's package, and return what it prints."""
        return self._finish([sys.executable, *arguments], 0, env, None).stdout.strip()

    def rows(self, *arguments, **options):
        """Export as JSON. Nothing may have been rejected, skipped or found damaged."""
        done = self.run("export", *arguments, "--format", "json", **options)
        assert not re.search("rejected|skipped|ignored|damaged|cut short", done.stderr), done.stderr
        return parse_rows(done.stdout)

    @contextmanager
    def start(self, *arguments, env=None, **options):
        command = list(map(str, [*self._command, *arguments]))
        with subprocess.Popen(command, env=self.environment(env), **options) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def relay(self, *arguments, env=None):
        """Run `jobtop serve` on a free loopback port, and give its address."""
        env = {"JOBTOP_LISTEN": "127.0.0.1:0"} | (env or {})
        with self.start("serve", *arguments, env=env, stderr=subprocess.PIPE, text=True) as process:
            said = ""
            while not (found := re.search(r"serving on (\S+)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield found[1]

    @contextmanager
    def dashboard(self, *arguments, env=None):
        with Terminal() as terminal:
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.device)
            with self.start(*arguments, env=env, start_new_session=True, **streams) as terminal.process:
                yield terminal

    def _finish(self, command, status, env, cwd):
        done = subprocess.run(
            list(map(str, command)),
            env=self.environment(env),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE_S,
        )
        assert done.returncode == status, done.stderr
        return done


class Terminal:
    """A pty of 160x45, read through a terminal emulator."""

    def __enter__(self):
        self._master, self.device = os.openpty()
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", 45, 160, 0, 0))
        self.screen = pyte.Screen(160, 45)
        self.screen.write_process_input = self.type
        self._parser = pyte.ByteStream(self.screen)
        return self

    def __exit__(self, *_):
        os.close(self._master)
        os.close(self.device)

    @property
    def text(self):
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)) for row in rows)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait_until(self, condition):
        def read_and_check():
            while select.select([self._master], [], [], 0)[0]:
                self._parser.feed(os.read(self._master, 2**16))
            return condition()

        wait_until(read_and_check, lambda: self.text)

    def wait_for(self, *texts):
        self.wait_until(lambda: all(text in self.text for text in texts))


def wait_until(condition, describe=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        time.sleep(0.05)
    return result


def parse_rows(text):
    """Parse JSON, with fractions rounded so that the order of a sum does not matter."""
    return json.loads(text, parse_float=lambda digits: round(float(digits), 6))


def stored_exports(folder):
    """Return the rows that a release exported, by the arguments of `jobtop export` in its folder."""
    return parse_rows((folder / "exports.json").read_text())


def assert_same_rows(rows, expected):
    """Check the rows of two releases on the columns that both have. Later columns may only follow earlier ones."""
    assert len(rows) == len(expected) > 0
    for row, other in zip(rows, expected, strict=True):
        shared = min(len(row), len(other))
        assert list(row)[:shared] == list(other)[:shared]
        # The manual leaves a finding's wording free, and promises its `kind` and `evidence`.
        columns = [column for column in list(row)[:shared] if column != "finding"]
        assert {column: row[column] for column in columns} == {column: other[column] for column in columns}
