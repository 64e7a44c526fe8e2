"""Calls a function in a child process, so that this one never holds the modules that it imports."""

import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def call_in_child(function: Callable[[], Any]) -> Any:
    """Return the function's result, which must be plain data. If it fails, raise `ChildProcessError`."""
    reader, writer = os.pipe()
    try:
        pid = os.fork()
    except OSError:
        os.close(reader)
        os.close(writer)
        raise
    if not pid:
        try:
            os.close(reader)
            _send_outcome(function, writer)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        outcome = pipe.read()
    # Where SIGCHLD is ignored, there is no child left to wait for.
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)
    failure, result = marshal.loads(outcome) if outcome else ("a child process was killed", None)
    if failure is not None:
        raise ChildProcessError(failure)
    return result


def _send_outcome(function: Callable[[], Any], writer: int) -> None:
    outcome: tuple[str | None, Any]
    try:
        outcome = None, function()
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}", None
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(marshal.dumps(outcome))
