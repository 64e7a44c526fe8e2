"""A long-running child process, which never outlives jobtop. For a command that soon ends, see `sources.command`."""

import asyncio
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from subprocess import DEVNULL, PIPE
from typing import TYPE_CHECKING, Self

from jobtop.text.sanitize import sanitize

if TYPE_CHECKING:
    import psutil

MAX_ERROR_LINE_CHARS = 300
_ERROR_TAIL_BYTES = 2**13
_READ_BYTES = 2**18
_TERM_GRACE_S = 0.5
_LAST_ERROR_WAIT_S = 0.2
"""How long to wait for the end of standard error after an exit. A descendant may be holding it open."""
_EXIT_WAIT_S = 5
_POLL_S = 0.005

_WATCHDOG_SCRIPT = (
    'read -r target grace; read -r _; [ "$grace" = 0 ] || sleep "$grace"; '
    'kill -s TERM -- "$target" && sleep 1 && kill -s KILL -- "$target"'
)
"""Reads what to end, and ends it once its input closes. That happens however jobtop dies, even by SIGKILL."""


class Child:
    """A running command. Use it with `async with`, which gives its pipes and afterwards ends it and its descendants.

    The constructor starts it, with no shell, and needs no event loop. It raises `OSError` or `ValueError` if the
    command cannot start. It gets a session of its own, where it cannot reach the terminal.

    With `shares_terminal` it may prompt, and is left to end its own descendants: ssh's may be meant to outlive it.
    `on_error_output` is called in a thread with each block of its standard error. A command that ends by itself
    when its input closes gets `exit_grace_s` to do so, before any signal.
    """

    stdout: asyncio.StreamReader
    stdin: asyncio.StreamWriter
    """Only with `has_stdin`. Otherwise the command reads /dev/null."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        has_stdin: bool = False,
        env: Mapping[str, str] | None = None,
        shares_terminal: bool = False,
        on_error_output: Callable[[bytes], None] | None = None,
        exit_grace_s: int = 0,
    ) -> None:
        self._exit_grace_s = exit_grace_s
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
            bufsize=0,
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            start_new_session=True,
        )
        try:
            self.process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=PIPE if has_stdin else DEVNULL,
                stdout=PIPE,
                stderr=PIPE,
                env=env,
                start_new_session=not shares_terminal,
            )
        except BaseException:
            self._stop_watchdog()
            raise
        self._target = self.process.pid if shares_terminal else -self.process.pid
        """As `kill` takes it: the process, or its group."""
        assert self._watchdog.stdin is not None
        self._watchdog.stdin.write(b"%d %d\n" % (self._target, exit_grace_s))
        self._error_tail = b""
        self._error_reader = threading.Thread(target=self._read_errors, args=[on_error_output], daemon=True)
        self._error_reader.start()
        self._pipes = ExitStack()

    async def __aenter__(self) -> Self:
        loop = asyncio.get_running_loop()
        try:
            self.stdout = asyncio.StreamReader(_READ_BYTES)
            reading, _ = await loop.connect_read_pipe(
                lambda: asyncio.StreamReaderProtocol(self.stdout), self.process.stdout
            )
            self._pipes.callback(reading.close)
            if self.process.stdin is not None:
                writing, protocol = await loop.connect_write_pipe(
                    lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), self.process.stdin
                )
                self._pipes.callback(lambda: writing.abort() if writing.get_write_buffer_size() else writing.close())
                self.stdin = asyncio.StreamWriter(writing, protocol, None, loop)
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Like `end`, without blocking the event loop."""
        self._pipes.close()
        # In a thread, which a second cancellation does not stop, and which Python waits for before it exits.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self.end))

    @property
    def error_lines(self) -> list[str]:
        """The last lines of its standard error that are not blank, safe to show."""
        text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", self._error_tail.decode(errors="replace"))
        return [sanitize(" ".join(line.split())[:MAX_ERROR_LINE_CHARS]) for line in text.splitlines() if line.strip()]

    @property
    def last_error_line(self) -> str:
        """The last of `error_lines`, or empty."""
        lines = self.error_lines
        return lines[-1] if lines else ""

    def forget_errors(self) -> None:
        """Drop the error lines so far, so that none is taken for the cause of a later failure."""
        self._error_tail = b""

    async def wait(self) -> int:
        """Wait for the exit and the last error line. Return the status, which is negative if a signal ended it."""
        delay_s = _POLL_S
        while (status := self.process.poll()) is None:
            await asyncio.sleep(delay_s := min(2 * delay_s, 0.25))
        await asyncio.to_thread(self._error_reader.join, _LAST_ERROR_WAIT_S)
        return status

    def wait_briefly(self) -> None:
        """Once its output has closed, give it a moment to exit and to finish its last error line. This blocks."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_WAIT_S)
        self._error_reader.join(_LAST_ERROR_WAIT_S)

    def describe_end(self) -> str:
        """Say how it ended, such as `exited with status 1: no such pod`. Call it after `wait`."""
        status = self.process.returncode
        names = {-each.value: each.name for each in signal.Signals}
        ending = f"exited with status {status}" if status >= 0 else f"was ended by {names.get(status, 'a signal')}"
        return f"{ending}: {self.last_error_line}" if self.last_error_line else ending

    def end(self) -> None:
        """End it and its descendants, with SIGTERM and then SIGKILL. This blocks, for a second past the grace."""
        import psutil

        if self._exit_grace_s:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(self._exit_grace_s)
        descendants = self._descendants() if self._target < 0 else set()

        def is_running(process: psutil.Process) -> bool:
            with suppress(psutil.Error):
                return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
            return False

        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(OSError):
                if self.process.returncode is None or descendants:
                    os.kill(self._target, number)
            for process in descendants:
                with suppress(psutil.Error, OSError):
                    if os.getpgid(process.pid) != -self._target:
                        process.send_signal(number)
            deadline = time.monotonic() + _TERM_GRACE_S
            while (self.process.poll() is None or any(map(is_running, descendants))) and time.monotonic() < deadline:
                time.sleep(_POLL_S)
        self._stop_watchdog()
        self._error_reader.join(_LAST_ERROR_WAIT_S)

    def _descendants(self) -> "set[psutil.Process]":
        import psutil

        descendants: set[psutil.Process] = set()
        with suppress(psutil.Error):
            if self.process.poll() is None:
                descendants.update(psutil.Process(self.process.pid).children(recursive=True))
        # An orphan has left the tree, and a command such as `timeout` leaves the group, but both stay in the session.
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == self.process.pid != pid:
                    descendants.add(psutil.Process(pid))
        return descendants

    def _stop_watchdog(self) -> None:
        self._watchdog.kill()
        self._watchdog.communicate()

    def _read_errors(self, on_output: Callable[[bytes], None] | None) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as pipe:
            while block := pipe.read(_READ_BYTES):
                # Blank lines must not push the last real one out.
                if block.strip() or not self._error_tail.endswith(b"\n"):
                    self._error_tail = (self._error_tail + block)[-_ERROR_TAIL_BYTES:]
                if on_output is not None:
                    on_output(block)
