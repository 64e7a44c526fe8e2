"""The command, run so that it behaves as it would without jobtop."""

import os
import re
import resource
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from jobtop.report.usage import Reading, read_proc, read_process

_FORWARDED = tuple(
    signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "WINCH")
)
_PENDING = re.compile(rb"\nShdPnd:\s+(\w+)")
_BLOCK_BYTES = 512
_ROUND_S = 0.02
"""Long enough for a sender that goes through a job's processes one by one."""


class CannotStart(Exception):
    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"cannot run {program}: {error.strerror}")
        self.status = 127 if isinstance(error, FileNotFoundError) else 126
        """As a shell would give."""


class Ending(NamedTuple):
    code: int
    """Negative for a signal."""
    moment: float
    usage: resource.struct_rusage
    """Includes the descendants that were waited for."""
    remains: Reading | None
    """The last that could be read of it."""

    @property
    def exit(self) -> str:
        return str(self.code) if self.code >= 0 else f"signal {-self.code}"

    @property
    def state(self) -> str:
        return "failed" if self.code else "completed"

    @property
    def cpu_s(self) -> float:
        return self.usage.ru_utime + self.usage.ru_stime

    @property
    def read_bytes(self) -> int:
        return self.usage.ru_inblock * _BLOCK_BYTES

    @property
    def written_bytes(self) -> int:
        return self.usage.ru_oublock * _BLOCK_BYTES

    @property
    def largest_rss_bytes(self) -> int | None:
        """The peak of the largest process. The kernel starts that count at jobtop's own size, before the exec."""
        peak_bytes, jobtop = self.usage.ru_maxrss * 1024, read_process(os.getpid())
        return peak_bytes if jobtop and jobtop.rss_max_bytes and peak_bytes > jobtop.rss_max_bytes else None


class _Witness:
    """An idle process beside the command, with signals blocked.

    Ctrl-C, `timeout` and schedulers signal the whole group, and the command must not get that twice. Nothing in a
    signal says to whom else it went, but one that is pending here went to all.
    """

    def __init__(self) -> None:
        self._pid = 0
        reader, self._lifeline = os.pipe()
        streams = [(os.POSIX_SPAWN_DUP2, reader, stream) for stream in range(3)]
        with suppress(OSError):
            self._pid = os.posix_spawnp("cat", ["cat"], {}, file_actions=streams, setsigmask=_FORWARDED)
        os.close(reader)

    def signals_seen(self) -> set[int]:
        pending = _PENDING.search(read_proc(self._pid, "status"))
        return {number for number in _FORWARDED if pending and int(pending[1], 16) >> (number - 1) & 1}

    def dismiss(self) -> None:
        os.close(self._lifeline)
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


class Child:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._signals, writer = os.pipe()
        for end in (self._signals, writer):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # One that is ignored, as under nohup, stays so for the command.
        for number in (signal.SIGCHLD, *(n for n in _FORWARDED if signal.getsignal(n) != signal.SIG_IGN)):
            signal.signal(number, lambda *_: None)
        self.started = time.time()
        # Launchers pass MPI's channels as open descriptors.
        try:
            self._process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise CannotStart(command[0], error) from None
        self.pid = self._process.pid
        self._witness = _Witness()
        # If the command closes these, the other ends must learn of it.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1):
            if stream not in (self._signals, writer):
                os.dup2(nowhere, stream)

    def wait(self, timeout_s: float) -> Ending | None:
        """Pass on any signals, and return early if there were some."""
        remains = None
        if select.select([self._signals], [], [], timeout_s)[0]:
            self._forward()
            remains = read_process(self.pid)
        pid, status, usage = os.wait4(self.pid, os.WNOHANG)
        if not pid:
            return None
        self._process.returncode = os.waitstatus_to_exitcode(status)
        self._witness.dismiss()
        return Ending(self._process.returncode, time.time(), usage, remains)

    def _forward(self) -> None:
        received = self._received()
        if not received:
            return
        time.sleep(_ROUND_S)
        if seen := self._witness.signals_seen():
            witness, self._witness = self._witness, _Witness()
            witness.dismiss()
            received += self._received()
        for number in received:
            if number not in seen or os.getpgid(self.pid) != os.getpgrp():
                with suppress(OSError):
                    os.kill(self.pid, number)

    def _received(self) -> list[int]:
        try:
            return [number for number in os.read(self._signals, 4096) if number != signal.SIGCHLD]
        except BlockingIOError:
            return []


def leave_as(code: int) -> int:
    """Die of the same signal as the command, since a shell tells that from an exit code. Else return the code."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    return code if code >= 0 else 128 - code
