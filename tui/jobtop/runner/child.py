"""The command, run so that it behaves as it would without jobtop."""

import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, NoReturn

from jobtop.runner.launch import CannotStart, InheritedState, execute, fork
from jobtop.runner.signals import CATCHABLE, SignalForwarder
from jobtop.sources.local.procfs import ProcessReading, read_process, shows_our_pids

_BLOCK_BYTES = 512
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4


class CommandExit(NamedTuple):
    code: int
    """Negative for a signal."""
    ended: float
    rusage: resource.struct_rusage
    """Includes the descendants that were waited for."""
    last_reading: ProcessReading | None
    """The last that could be read of it."""

    @property
    def exit(self) -> str:
        return str(self.code) if self.code >= 0 else f"signal {-self.code}"

    @property
    def state(self) -> str:
        return "failed" if self.code else "completed"

    @property
    def cpu_s(self) -> float:
        return self.rusage.ru_utime + self.rusage.ru_stime

    @property
    def read_bytes(self) -> int:
        return self.rusage.ru_inblock * _BLOCK_BYTES

    @property
    def written_bytes(self) -> int:
        return self.rusage.ru_oublock * _BLOCK_BYTES

    @property
    def largest_rss_bytes(self) -> int | None:
        """The peak of the largest process. The kernel starts that count at jobtop's own size, before the exec."""
        peak_bytes, jobtop = self.rusage.ru_maxrss * 1024, read_process()
        return peak_bytes if jobtop and jobtop.rss_max_bytes and peak_bytes > jobtop.rss_max_bytes else None


class Child:
    """The running command. jobtop stands in for it: it passes on signals, stops with it and is killed with it."""

    def __init__(self, command: Sequence[str], inheritance: InheritedState) -> None:
        """Start it. Raise `CannotStart` if it cannot be executed, or OSError if there can be no process for it."""
        # After the fork, the time that this takes would count as the command's.
        _load_prctl()
        signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        # Where SIGCHLD is ignored, nobody learns how a child ended.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        (gate, gate_writer), (failure, failure_writer) = os.pipe(), os.pipe()
        jobtop_pid, self.pid = os.getpid(), fork()
        if not self.pid:
            os.close(gate_writer)
            _exec_command(command, inheritance, jobtop_pid, gate, failure_writer)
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
        """Stand in for the command until it ends. Only the main thread may call this."""
        while self._exit is None:
            self._forwarder.forward_next()
            self._reap_children()
            if self._must_stop():
                self._stop()
            if self._exit is not None:
                self._forwarder.close()
        return self._exit

    def _reap_children(self) -> None:
        """Take the news of every child. As a container's first process, jobtop also inherits orphans."""
        remains = read_process(self.pid) if shows_our_pids() else None
        while self._exit is None:
            pid, status, usage = os.wait4(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if not pid:
                return
            if pid == self.pid:
                self._stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else None
                if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                    self._exit = CommandExit(os.waitstatus_to_exitcode(status), time.time(), usage, remains)

    def _must_stop(self) -> bool:
        """Whether the caller waits to see the stop. Whoever stops only the command's pid will not continue jobtop."""
        if self._stopped_by is None or signal.SIGCONT in signal.sigpending():
            return False
        return self._forwarder.is_stop_requested or (self._stopped_by != signal.SIGSTOP and _is_in_foreground())

    def _stop(self) -> None:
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
    command: Sequence[str], inheritance: InheritedState, jobtop_pid: int, gate: int, failure: int
) -> NoReturn:
    """Run in the forked process. Wait until `gate` closes, and write to `failure` why the exec failed, if it does."""
    try:
        # SIGKILL cannot be passed on, and whoever sends it to jobtop means the command.
        _load_prctl()(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.read(gate, 1)
        if os.getppid() == jobtop_pid:
            execute(command, inheritance)
    except CannotStart as error:
        os.write(failure, b"%d" % error.error_number)
    finally:
        os._exit(126)


def _close_inherited_descriptors() -> None:
    """If the command closes a pipe or a lock, the other side must learn of it. Only standard error is kept."""
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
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
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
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
    """End as the command did: with its exit code, or of its signal, since a shell tells the two apart."""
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
