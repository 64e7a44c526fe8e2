"""Logs in: the handshake with the host's jobtop, and what to tell the user when it fails."""

import os
import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec import json

from jobtop.errors import SourceError
from jobtop.net.stdio import GREETING, Open, Opened, as_line
from jobtop.protocol.requests import UNDECODABLE
from jobtop.sources.child import Child
from jobtop.sources.ssh.client import PROMPT_REFUSED
from jobtop.text.sanitize import sanitize

LOGIN_TIMEOUT_S = 60
"""For a login that cannot prompt. One that can takes as long as the user does."""
MAX_NOISE_BYTES = 2**20

_SSH_FAILED = 255
_NOT_FOUND = 127
_REFUSED = re.compile(rf"Permission denied \(|Too many authentication failures|Authentication failed|{PROMPT_REFUSED}")
_PATH_ADVICE = 'give its path in the config, as settings = { command = "~/venv/bin/jobtop" } under [sources.NAME]'


class LoginFailed(SourceError):
    """The host was reached, and a person must act before another login can do better."""


def perform_handshake(ssh: Child, host: str, wanted: Open, *, may_prompt: bool) -> Opened:
    """Wait for the host's jobtop to open a source, or raise `SourceError`. This blocks."""
    assert ssh.process.stdin is not None
    for line in _lines(ssh, host, None if may_prompt else LOGIN_TIMEOUT_S):
        if line == GREETING:
            with suppress(ConnectionError):
                ssh.process.stdin.write(as_line(json.encode(wanted)))
        elif b'"opened"' in line:
            with suppress(*UNDECODABLE):
                opened = json.decode(line, type=Opened)
                if opened.error is not None:
                    raise LoginFailed(f"on {host}: {opened.error}")
                ssh.forget_errors()
                return opened
    ssh.wait_briefly()
    raise _explain_failure(ssh, host, may_prompt=may_prompt)


def _lines(ssh: Child, host: str, timeout_s: float | None) -> Iterator[bytes]:
    """Yield the lines of ssh's output. It is read unbuffered, so that nothing after the handshake is lost."""
    assert ssh.process.stdout is not None
    began, size, rest = time.monotonic(), 0, b""
    poller = select.poll()
    poller.register(ssh.process.stdout, select.POLLIN)
    while size <= MAX_NOISE_BYTES:
        if not poller.poll(None if timeout_s is None else max(0, began + timeout_s - time.monotonic()) * 1000):
            raise SourceError(f"no answer from {host} in {timeout_s:g} s")
        if not (block := ssh.process.stdout.read(2**16)):
            return
        size += len(block)
        *lines, rest = (rest + block).split(b"\n")
        yield from map(bytes.strip, lines)
    raise LoginFailed(f"{host} printed over {MAX_NOISE_BYTES:,} bytes before jobtop started; check its start-up files")


def _explain_failure(ssh: Child, host: str, *, may_prompt: bool) -> SourceError:
    status, errors = ssh.process.returncode, "\n".join(ssh.error_lines)
    if status is None or status < 0 or status == _SSH_FAILED:
        if "Host key verification failed" in errors:
            return LoginFailed(f"ssh does not trust the key of {host}; run ssh {host} to see why", "forbidden")
        if not _REFUSED.search(errors):
            return SourceError(describe_lost_link(ssh))
        if may_prompt:
            return LoginFailed(f"the login to {host} was refused", "forbidden")
        return LoginFailed(f"{host} needs you to log in; start jobtop again, from a terminal", "forbidden")
    if re.search("No such option.*--stdio", errors):
        return LoginFailed(f"the jobtop on {host} is too old for ssh://; upgrade it there")
    if status == _NOT_FOUND or re.search("jobtop: Command not found", errors):
        return LoginFailed(f"{host} has no jobtop; install it there, or {_PATH_ADVICE} ({ssh.last_error_line})")
    return LoginFailed(f"jobtop did not start on {host}; the command {ssh.describe_end()}")


def describe_lost_link(ssh: Child) -> str:
    """Say why ssh ended, in its own words if it gave any."""
    if ssh.process.returncode != _SSH_FAILED:
        return "ssh closed its output" if ssh.process.returncode is None else f"ssh {ssh.describe_end()}"
    # After a jump host's failure, the last lines only say that the connection closed.
    lines = [line for line in ssh.error_lines if not re.search("UNKNOWN port|kex_exchange|stdio forwarding", line)]
    return f"ssh: {lines[-1].removeprefix('ssh: ')}" if lines else "ssh lost the connection"


@contextmanager
def terminal_messages() -> Iterator[Callable[[bytes], None] | None]:
    """Give a function that shows ssh's messages until the block ends; or None if no user is there to be prompted."""
    try:
        terminal = open("/dev/tty", "wb", buffering=0)  # noqa: PTH123, SIM115
    except OSError:
        yield None
        return

    def show(block: bytes) -> None:
        text = "\n".join(map(sanitize, re.split(r"\r*\n", block.decode(errors="replace").expandtabs())))
        with suppress(OSError, ValueError):  # The latter once it is closed.
            terminal.write(text.encode())

    with terminal:
        yield show if os.tcgetpgrp(terminal.fileno()) == os.getpgrp() else None
