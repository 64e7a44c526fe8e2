"""Executes the command with what jobtop was given, before Python changed it.

It imports only the standard library and `procfs`, so the command can still run where the rest of jobtop cannot load.
"""

import errno
import os
import signal
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

from jobtop.sampling.procfs import read_proc_file, shows_our_pids, signal_set

_SHELLS = ("sh", "dash", "bash", "ksh", "ksh93", "mksh", "zsh", "csh", "tcsh", "busybox")
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_TRY_NEXT_FOLDER = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ESTALE, errno.ENODEV, errno.ETIMEDOUT)

_has_forked = False


class CannotStart(Exception):
    """The command could not be executed."""

    def __init__(self, program: str, error_number: int) -> None:
        super().__init__(f"cannot run {program}: {os.strerror(error_number)}")
        self.error_number = error_number
        self.status = 127 if error_number == errno.ENOENT else 126
        """The exit status that `env` would give."""


class InheritedState(NamedTuple):
    """What the command must get from jobtop's caller, of the things that Python or jobtop changes."""

    environment: Mapping[bytes, bytes]
    blocked: Iterable[int]
    """The signal mask."""
    handlers: Mapping[int, signal.Handlers]

    @classmethod
    def capture(cls) -> "InheritedState":
        """Return the state that jobtop was started with. Call it before anything changes a signal's handling."""
        ignored = _ignored_by_calling_shell()
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            ignored.add(signal.SIGCHLD)
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            ignored.add(signal.SIGINT)
        changed = (*_IGNORED_BY_PYTHON, signal.SIGCHLD, signal.SIGINT)
        handlers = {int(number): signal.SIG_IGN if number in ignored else signal.SIG_DFL for number in changed}
        return cls(_initial_environment(), signal.pthread_sigmask(signal.SIG_BLOCK, ()), handlers)

    def with_variable(self, name: str, value: str) -> "InheritedState":
        """Return a copy with one more environment variable."""
        return self._replace(environment={**self.environment, os.fsencode(name): os.fsencode(value)})


def _initial_environment() -> dict[bytes, bytes]:
    """Return the environment as it was at the exec. In the C locale, Python adds LC_CTYPE to its own."""
    environment: dict[bytes, bytes] = {}
    for entry in read_proc_file("self", "environ").split(b"\0"):
        name, equals, value = entry.partition(b"=")
        if name and equals:
            environment.setdefault(name, value)
    return environment if os.access("/proc/self/environ", os.R_OK) else dict(os.environb)


def _ignored_by_calling_shell() -> set[int]:
    """Return which of the signals that Python ignores were ignored already, as far as that can be known.

    Python keeps no record of it. A shell passes on what it ignores, while most other programs reset these two.
    """
    with suppress(OSError):
        program = os.readlink(f"/proc/{os.getppid()}/exe")
        if shows_our_pids() and program.rpartition("/")[2] in _SHELLS:
            return signal_set(os.getppid(), "SigIgn").intersection(_IGNORED_BY_PYTHON)
    return set()


def fork() -> int:
    """Fork the command's process, and remember that, so that `execute_unmonitored` cannot run it twice."""
    global _has_forked
    pid = os.fork()
    _has_forked = True
    return pid


def execute(command: Sequence[str], inherited: InheritedState) -> NoReturn:
    """Execute the command as execvp(3) does, or raise `CannotStart`. Python's own refuses a script with no `#!`."""
    for number, handler in inherited.handlers.items():
        signal.signal(number, handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, inherited.blocked)
    program, environment = command[0], inherited.environment
    if not program:
        raise CannotStart(program, errno.ENOENT)
    folders = [""] if "/" in program else os.get_exec_path(environment)  # type: ignore[arg-type]
    errors = []
    for folder in folders:
        path = os.path.join(folder, program)
        try:
            os.execve(path, list(command), environment)
        except OSError as error:
            errors.append(error.errno or 0)
        if errors[-1] == errno.ENOEXEC:
            with suppress(OSError):
                os.execve("/bin/sh", ["/bin/sh", path, *command[1:]], environment)
        if errors[-1] not in _TRY_NEXT_FOLDER:
            raise CannotStart(program, errors[-1])
    if errno.EACCES in errors:
        raise CannotStart(program, errno.EACCES)
    raise CannotStart(program, errors[-1] if errors else errno.ENOENT)


def execute_unmonitored(arguments: Sequence[str], inherited: InheritedState, cause: Exception) -> None:
    """Execute the command in `jobtop run`'s arguments, since jobtop has failed. Return if it was started already."""
    command = list(arguments)
    # Every option takes a value.
    while command and command[0].startswith("-") and command[0] != "--":
        is_joined = "=" in command[0] if command[0].startswith("--") else len(command[0]) > 2
        del command[: 1 if is_joined else 2]
    if command[:1] == ["--"]:
        del command[0]
    if _has_forked or not command:
        return
    _write_error(f"cannot watch the command, which runs without jobtop: {type(cause).__name__}: {cause}")
    if b"JOBTOP_EVENTS" not in inherited.environment:
        inherited = inherited.with_variable("JOBTOP_EVENTS", os.devnull)
    try:
        execute(command, inherited)
    except CannotStart as error:
        _write_error(error)
        os._exit(error.status)


def _write_error(message: object) -> None:
    with suppress(OSError):
        escaped = ascii(str(message))[1:-1]
        print(f"jobtop: {escaped}", file=sys.stderr, flush=True)
