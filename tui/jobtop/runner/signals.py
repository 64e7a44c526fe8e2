"""Forwards signals, so that the command gets those that it would get in jobtop's place, once each."""

import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from jobtop.sampling.procfs import shows_our_pids, signal_set

CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
"""The signals that jobtop blocks, and receives as they come. A crash of its own still ends it."""
STOP_SIGNALS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_GATHER_S = 0.02
"""How long to wait for more signals after one, since a sender may go through a job's processes one by one."""
_MAX_AT_ONCE = 1024


class _ReceivedSignal(NamedTuple):
    number: int
    sender: int | None
    """A pid, or None for the kernel and where the system does not say."""


class _GroupProbe:
    """An idle process beside the command, with signals blocked, which shows which of them went to the whole group.

    Ctrl-C, `timeout` and schedulers signal the whole group, and the command must not get that twice. Nothing in a
    signal says to whom else it went, but one that is pending here went to all.
    """

    def __init__(self) -> None:
        self.pid = 0
        """0 where there can be none."""
        program = next((path for path in ("/bin/cat", "/usr/bin/cat") if os.access(path, os.X_OK)), "cat")
        with suppress(OSError):
            reader, writer = os.pipe()
            streams = [(os.POSIX_SPAWN_DUP2, reader, stream) for stream in range(3)]
            if shows_our_pids():
                with suppress(OSError):
                    self.pid = os.posix_spawnp(program, ["cat"], {}, file_actions=streams, setsigmask=CATCHABLE)
            os.close(reader)
            # It ends when this closes, even if jobtop is killed.
            self._stdin = os.fdopen(writer, "wb")

    def pending_signals(self) -> set[int]:
        return signal_set(self.pid, "ShdPnd")

    def close(self) -> None:
        if self.pid:
            self._stdin.close()
            # It may have been killed, and waited for with the rest of jobtop's children.
            with suppress(ChildProcessError):
                if not os.waitpid(self.pid, os.WNOHANG)[0]:
                    os.kill(self.pid, signal.SIGKILL)
                    os.waitpid(self.pid, 0)


class SignalForwarder:
    """Receives jobtop's signals, all of which must be blocked, and forwards them to one command."""

    def __init__(self, command_pid: int) -> None:
        self.is_stop_requested = False
        """Whether jobtop itself has received a stop signal, and no SIGCONT since."""
        self._command_pid = command_pid
        self._caller_pid = os.getppid()
        self._probe = _GroupProbe()

    def forward_next(self) -> None:
        """Wait for a signal, and forward it with any that follow it closely."""
        first = _receive()
        if _is_child_status_change(first):
            return
        time.sleep(_GATHER_S)
        probe = self._probe
        seen = probe.pending_signals()
        if seen:
            # Its signals stay pending, so it can show each only once.
            self._probe = _GroupProbe()
        signals = [first]
        while signal.sigpending() and len(signals) < _MAX_AT_ONCE:
            signals.append(_receive())
        seen |= probe.pending_signals()
        if probe is not self._probe:
            probe.close()
        if any(later.number in seen and _discards(later.number, first.number) for later in signals):
            # The probe no longer shows the first. To forward it now would undo the later one, which the command has.
            signals.remove(first)
        for received in signals:
            if received.number in (*STOP_SIGNALS, signal.SIGCONT):
                self.is_stop_requested = received.number != signal.SIGCONT
            if not _is_child_status_change(received):
                with suppress(OSError):
                    self._forward(received, went_to_all=received.number in seen)

    def close(self) -> None:
        """End the probe process."""
        self._probe.close()

    def _forward(self, received: _ReceivedSignal, *, went_to_all: bool) -> None:
        if received.sender == self._command_pid:
            # It was meant for the command's parent, as when a server announces that it is ready.
            has_same_caller = self._caller_pid != 0 and os.getppid() == self._caller_pid
            if not went_to_all and self._probe.pid and has_same_caller:
                os.kill(self._caller_pid, received.number)
        elif not went_to_all or self._has_left_jobtops_group():
            os.kill(self._command_pid, received.number)

    def _has_left_jobtops_group(self) -> bool:
        """Whether the command has left a group that jobtop leads. As its leader, it could not have done so."""
        group = os.getpgrp()
        return os.getpid() == group and os.getpgid(self._command_pid) != group


def _receive() -> _ReceivedSignal:
    if not hasattr(signal, "sigwaitinfo"):  # macOS
        return _ReceivedSignal(signal.sigwait(CATCHABLE), None)
    info = signal.sigwaitinfo(CATCHABLE)
    return _ReceivedSignal(info.si_signo, info.si_pid if info.si_code <= 0 else None)


def _is_child_status_change(received: _ReceivedSignal) -> bool:
    return received == (signal.SIGCHLD, None)


def _discards(later: int, pending: int) -> bool:
    """Whether the kernel discards a pending signal when another comes, as a stop signal and SIGCONT do each other."""
    return any({later, pending} == {stop, signal.SIGCONT} for stop in STOP_SIGNALS)
