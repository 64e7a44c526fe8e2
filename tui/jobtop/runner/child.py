"""Runs the command as a child process, so that it behaves as it would without jobtop."""

import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from jobtop.runner.launch import CannotStart, InheritedState, execute, fork
from jobtop.runner.signals import CATCHABLE, SignalForwarder
from jobtop.sampling.procfs import ProcessReading, read_process, shows_our_pids

if TYPE_CHECKING:
    from jobtop.protocol.events import JobState

_BLOCK_BYTES = 512
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4


class CommandExit(NamedTuple):
    """How and when the command ended, and what it used."""

    code: int
    """The exit code, or minus the number of the signal that killed it."""
    ended: float
    rusage: resource.struct_rusage
    """Includes the descendants that were waited for."""
    last_reading: ProcessReading | None
    """The last that /proc showed of it."""

    @property
    def text(self) -> str:
        """The code or the signal, as an event's `exit`."""
        return str(self.code) if self.code >= 0 else f"signal {-self.code}"

    @property
    def state(self) -> "JobState":
        """The state in which this leaves the job."""
        return "failed" if self.code else "completed"

    @property
    def cpu_s(self) -> float:
        """User and system time."""
        return self.rusage.ru_utime + self.rusage.ru_stime

    @property
    def read_bytes(self) -> int:
        """The bytes read from storage, and not from the page cache."""
        return self.rusage.ru_inblock * _BLOCK_BYTES

    @property
    def written_bytes(self) -> int:
        """The bytes written to storage."""
        return self.rusage.ru_oublock * _BLOCK_BYTES

    @property
    def largest_rss_bytes(self) -> int | None:
        """The peak of the largest process. The kernel starts that count at jobtop's own size, before the exec."""
        peak_bytes, jobtop = self.rusage.ru_maxrss * 1024, read_process()
        return peak_bytes if jobtop and jobtop.rss_max_bytes and peak_bytes > jobtop.rss_max_bytes else None


class Child:
    """The running command. jobtop is its proxy: it forwards signals, stops with it and is killed with it."""

    def __init__(self, command: Sequence[str], inherited: InheritedState) -> None:
        """Start it. Raise `CannotStart` if it cannot be executed, or OSError if there can be no process for it."""
        # After the fork, the time that this takes would count as the command's.
        _load_prctl()
        signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        # Where SIGCHLD is ignored, nobody learns how a child ended.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        gate, gate_writer = os.pipe()
        failure, failure_writer = os.pipe()
        jobtop_pid = os.getpid()
        self.pid = fork()
        if not self.pid:
            os.close(gate_writer)
            _exec_command(command, inherited, jobtop_pid, gate, failure_writer)
        os.close(gate)
        os.close(failure_writer)
        _close_inherited_descriptors()
        self._forwarder = SignalForwarder(self.pid)
        self._stopped_by: int | None = None
        self._exit: CommandExit | None = None
        self.started = time.time()
        os.close(gate_writer)
        error_number = os.read(failure, 16)
        os.close(failure)
        if error_number:
            self.wait()
            raise CannotStart(command[0], int(error_number))

    def wait(self) -> CommandExit:
        """Forward signals until the command ends, and return how it did. Only the main thread may call this."""
        while self._exit is None:
            self._forwarder.forward_next()
            self._reap_children()
            if self._must_stop():
                self._stop()
            if self._exit is not None:
                self._forwarder.close()
        return self._exit

    def _reap_children(self) -> None:
        """Collect every child's change of status. As a container's first process, jobtop also inherits orphans."""
        last_reading = read_process(self.pid) if shows_our_pids() else None
        while self._exit is None:
            pid, status, rusage = os.wait4(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if not pid:
                return
            if pid == self.pid:
                self._stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else None
                if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                    self._exit = CommandExit(os.waitstatus_to_exitcode(status), time.time(), rusage, last_reading)

    def _must_stop(self) -> bool:
        """Whether jobtop must stop too. Whoever stops only the command's pid will not continue jobtop."""
        if self._stopped_by is None or signal.SIGCONT in signal.sigpending():
            return False
        return self._forwarder.is_stop_requested or (self._stopped_by != signal.SIGSTOP and _is_in_foreground())

    def _stop(self) -> None:
        """Stop jobtop with the signal that stopped the command, until it is continued."""
        number = signal.SIGTSTP if self._stopped_by in (None, signal.SIGSTOP) else self._stopped_by
        signal.signal(number, signal.SIG_DFL)
        # It is still blocked. From here on a SIGCONT cancels it, and an earlier one shows in the command.
        signal.raise_signal(number)
        self._reap_children()
        if self._stopped_by is None:
            signal.signal(number, signal.SIG_IGN)
        self._stopped_by = None
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])


def _exec_command(
    command: Sequence[str], inherited: InheritedState, jobtop_pid: int, gate: int, failure: int
) -> NoReturn:
    """Execute the command in the forked process, once `gate` closes. If that fails, write the errno to `failure`."""
    try:
        # SIGKILL cannot be passed on, and whoever sends it to jobtop means the command.
        _load_prctl()(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.read(gate, 1)
        if os.getppid() == jobtop_pid:
            execute(command, inherited)
    except CannotStart as error:
        os.write(failure, b"%d" % error.error_number)
    finally:
        os._exit(126)


def _close_inherited_descriptors() -> None:
    """Close all but standard error, so that if the command closes a pipe or a lock, the other side learns of it."""
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            # jobtop's own are not inheritable.
            with suppress(OSError):
                if descriptor > 2 and os.get_inheritable(descriptor):
                    os.close(descriptor)
    with suppress(OSError):
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(nowhere, 1)
        os.close(nowhere)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@cache
def _load_prctl() -> Callable[[int, int], object]:
    """Return Linux's prctl(2), or elsewhere a function that does nothing. Not every build of Python has ctypes."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError):
            import ctypes

            prctl = ctypes.CDLL(None).prctl
            prctl.argtypes = (ctypes.c_int, ctypes.c_ulong)
            return prctl
    return lambda _option, _value: None


def exit_like_command(code: int) -> NoReturn:
    """End as the command did: with its exit code, or of its signal, since a shell distinguishes the two."""
    if code < 0:
        # jobtop's core would replace the command's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _load_prctl()(_PR_SET_DUMPABLE, 0)
        with suppress(OSError, ValueError):
            signal.signal(-code, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    # Python's own exit can change the status, as when standard error is full or PYTHONINSPECT is set.
    os._exit(code if code >= 0 else 128 - code)
