"""Runs a child command with a timeout and a bound on its output."""

import asyncio
import os
import signal
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

_READ_BYTES = 2**18
_REAP_TIMEOUT_S = 1
"""How long to wait for a killed command. One that is stuck on a dead mount cannot be killed."""


class CommandOutput(NamedTuple):
    """What a finished command printed, and its exit status, which is negative if a signal ended it."""

    status: int
    stdout: bytes
    stderr: bytes


class OutputTooLarge(Exception):
    """A command printed more than its caller allows."""


async def run_command(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout_s: float,
    max_output_bytes: int,
    detached: bool = False,
    stdin: IO[bytes] | None = None,
) -> CommandOutput:
    """Run a command to its end, with a file or nothing as its standard input.

    On a timeout, a cancellation or too much output, its whole process group is killed, since commands are often wrapper
    scripts. `max_output_bytes` bounds standard output and standard error each.

    `detached` is for a command that may start a program meant to outlive it, such as a browser. It runs in a session of
    its own, where it cannot reach the terminal, and nothing is killed once it has exited.

    Raises `TimeoutError`, `OutputTooLarge`, or another `OSError` or a `ValueError` if the command cannot start.
    """
    start = partial(asyncio.create_subprocess_exec, *argv, stdin=stdin or DEVNULL, stdout=PIPE, env=env)
    if not detached:
        return await _collect_output(start(stderr=PIPE, process_group=0), timeout_s, max_output_bytes, detached=False)
    # Not a pipe, which would stay open for as long as the program that the command starts.
    with tempfile.TemporaryFile() as stderr_file:
        starting = start(stderr=stderr_file, start_new_session=True)
        output = await _collect_output(starting, timeout_s, max_output_bytes, detached=True)
        stderr = os.pread(stderr_file.fileno(), max_output_bytes + 1, 0)
    if len(stderr) > max_output_bytes:
        raise OutputTooLarge
    return output._replace(stderr=stderr)


async def _collect_output(
    start: Awaitable[Process], timeout_s: float, max_bytes: int, *, detached: bool
) -> CommandOutput:
    def kill_group() -> None:
        if not detached or process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    async def read(pipe: asyncio.StreamReader | None) -> bytes:
        """Read to the end even past the bound, or the pipe would never close."""
        blocks, size = [], 0
        while pipe and (block := await pipe.read(_READ_BYTES)):
            if size > max_bytes:
                kill_group()
            else:
                blocks.append(block)
                size += len(block)
        return b"".join(blocks)

    # Cancelled as it starts, asyncio would kill the command but not its children.
    starting = asyncio.ensure_future(start)
    try:
        process = await asyncio.shield(starting)
        async with asyncio.timeout(timeout_s):
            stdout, stderr = await asyncio.gather(read(process.stdout), read(process.stderr))
            status = await process.wait()
    except (TimeoutError, asyncio.CancelledError):
        with suppress(OSError, ValueError):
            process = await starting
            kill_group()
            async with asyncio.timeout(_REAP_TIMEOUT_S):
                await process.communicate()
        raise
    if max(len(stdout), len(stderr)) > max_bytes:
        raise OutputTooLarge
    return CommandOutput(status, stdout, stderr)
