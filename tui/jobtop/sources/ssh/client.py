"""Runs the user's ssh with the user's config, overriding only the options that would break a stream of events."""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jobtop.errors import SourceError
from jobtop.sources.child import Child
from jobtop.sources.ssh.address import SshAddress

PROMPT_REFUSED = "a prompt needs an answer"
"""What `refuse_prompt.sh` prints."""

_QUERY_TIMEOUT_S = 5
_OPTIONS = {
    "RequestTTY": "no",
    "ClearAllForwardings": "yes",
    "ForwardX11": "no",
    "PermitLocalCommand": "no",
    "Compression": "yes",
    # Without this, a shared connection that has died would hold up every later login.
    "ServerAliveInterval": "15",
    # A quieter level would hide a second factor's instructions, and why a login failed.
    "LogLevel": "INFO",
}
_NEWER_OPTIONS = {"RemoteCommand": "none", "SessionType": "default", "StdinNull": "no", "ForkAfterAuthentication": "no"}
"""An older ssh refuses these, so each is given only if this one lists it."""


class SshClient:
    """The ssh commands for one host. All but `start` block."""

    def __init__(self, address: SshAddress) -> None:
        self._address = address
        self._config: dict[str, str] = {}

    def read_config(self) -> None:
        """Ask ssh what its config says of the host. This connects nowhere, and a fault is left for `start` to show."""
        lines = self._query("-G").stdout.splitlines()
        self._config = {name: value for name, _, value in (line.partition(" ") for line in lines)}

    def shared_connection(self) -> str | None:
        """Return an id of the user's ControlMaster connection to the host, or None if there is none."""
        if "controlpath" not in self._config:
            return None
        answer = self._query("-O", "check")
        return answer.stderr if answer.returncode == 0 else None

    def start(self, command: str, show_message: Callable[[bytes], None] | None) -> Child:
        """Start a command on the host. ssh may prompt only with `show_message`, which gets its standard error."""
        options = _OPTIONS | {name: value for name, value in _NEWER_OPTIONS.items() if name.lower() in self._config}
        env = dict(os.environ)
        if show_message is None:
            options["BatchMode"] = "yes"
            env |= {"SSH_ASKPASS": str(Path(__file__).with_name("refuse_prompt.sh")), "SSH_ASKPASS_REQUIRE": "force"}
            # Before OpenSSH 8.4, askpass needs a display.
            env["DISPLAY"] = env.get("DISPLAY") or "none"
        if show_message is None or self._config.get("controlpersist") == "no":
            # Use a shared connection, but become none that would take the user's other sessions along as jobtop ends.
            options["ControlMaster"] = "no"
        flags = [word for name, value in options.items() for word in ("-o", f"{name}={value}")]
        try:
            return Child(
                ["ssh", *flags, *self._address.arguments, command],
                has_stdin=True,
                env=env,
                shares_terminal=show_message is not None,
                on_error_output=show_message,
            )
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise SourceError(f"cannot run ssh: {reason}; it needs OpenSSH's client on the PATH") from None

    def _query(self, *flags: str) -> subprocess.CompletedProcess[str]:
        argv = ["ssh", *flags, *self._address.arguments]
        with suppress(OSError, subprocess.TimeoutExpired):
            return subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_QUERY_TIMEOUT_S,
                start_new_session=True,
            )
        return subprocess.CompletedProcess(argv, 1, "", "")
