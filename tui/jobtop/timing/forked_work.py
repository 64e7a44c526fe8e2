"""Runs heavy work in a forked child of low priority, where it holds up nothing and sees the memory as it was."""

import fcntl
import gc
import os
import signal
import stat
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import NoReturn

from jobtop.timing.threads import run_in_daemon_thread

_NICENESS = 10
_SUCCESS = b"\0"


async def output_of_child(work: Callable[[], Iterable[bytes]], block_bytes: int) -> AsyncGenerator[bytes, None]:
    """Yield what `work` gives in a child process, in blocks of this size. Closing the generator ends the child.

    If the work raises, so does this: a `ChildProcessError` with the same message.
    """
    (output_end, output), (outcome_end, outcome) = os.pipe(), os.pipe()
    reader, outcome_reader = os.fdopen(output_end, "rb"), os.fdopen(outcome_end, "rb")
    try:
        if not (pid := os.fork()):
            _run_as_child(work, output, outcome)
    except OSError:
        reader.close()
        outcome_reader.close()
        raise
    finally:
        os.close(output)
        os.close(outcome)

    def clean_up() -> None:
        with reader, outcome_reader, suppress(ChildProcessError):
            os.waitpid(pid, 0)

    try:
        while block := await run_in_daemon_thread(partial(reader.read, block_bytes)):
            yield block
        if (message := await run_in_daemon_thread(outcome_reader.read)) != _SUCCESS:
            raise ChildProcessError(message.decode(errors="replace") or "a child process was killed")
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        Thread(target=clean_up, daemon=True).start()


def _run_as_child(work: Callable[[], Iterable[bytes]], output: int, outcome: int) -> NoReturn:
    try:
        # A collection would write to every object, and so copy all of the parent's memory.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.nice(_NICENESS)
        _release_descriptors(keep=(output, outcome))
        with os.fdopen(output, "wb") as pipe:
            pipe.writelines(work())
        os.write(outcome, _SUCCESS)
    except Exception as error:
        os.write(outcome, (str(error) or type(error).__name__).encode(errors="replace")[:4000])
    finally:
        os._exit(0)


def _release_descriptors(keep: tuple[int, ...]) -> None:
    """Let go of the parent's sockets, pipes, terminal and locks. Files that are only read stay open."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {nothing, *keep}:  # noqa: PTH208
        with suppress(OSError):
            is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            if not (is_read_only and stat.S_ISREG(os.fstat(descriptor).st_mode)):
                os.dup2(nothing, descriptor)
