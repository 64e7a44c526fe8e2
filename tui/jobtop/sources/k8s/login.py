"""Credentials: got once, and again whenever the server refuses them."""

import asyncio
import os
import shlex
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import orjson
from msgspec import convert

from jobtop.sources.base import SourceError
from jobtop.sources.k8s.kubeconfig import Access, Refusal
from jobtop.sources.network import tls_context

CLIENT_PACKAGE = "kubernetes>=31"
LOGIN_TIMEOUT_S = 30
RENEW_AFTER_S = 5.0
"""A plugin may be slow, or open a browser, so it is never run more often than this."""


class Login:
    def __init__(self, place: str) -> None:
        self._place = place
        self._outcome: Access | SourceError | None = None
        self._renew_at = 0.0
        self._lock = asyncio.Lock()

    def with_terminal(self) -> None:
        """Log in while a plugin can still ask the user. Raise `SourceError` only for what no retry will mend."""
        try:
            self._keep(subprocess.run(self._command(), stdout=subprocess.PIPE).stdout)
        except Refusal as refusal:
            if refusal.is_lasting:
                raise SourceError(str(refusal)) from None

    async def access(self, refused: Access | None = None) -> Access:
        """Return the credentials: new ones in place of those that were `refused`, if that is allowed yet."""
        async with self._lock:
            is_good = isinstance(self._outcome, Access) and self._outcome is not refused
            if not is_good and time.monotonic() >= self._renew_at:
                is_renewal = self._outcome is not None
                try:
                    self._keep(await self._ask_unattended())
                except Refusal as refusal:
                    self._outcome = SourceError(str(refusal))
                self._renew_at = time.monotonic() + RENEW_AFTER_S * is_renewal
        if not isinstance(self._outcome, Access):
            raise SourceError(str(self._outcome))
        return self._outcome

    def _command(self) -> list[str]:
        if find_spec("kubernetes") is None:
            raise Refusal(f"Kubernetes credentials need the official client; install it with: {install_command()}")
        # With -P, no file in the working folder can stand in for a module.
        return [sys.executable, "-P", "-m", "jobtop.sources.k8s.kubeconfig", self._place]

    async def _ask_unattended(self) -> bytes:
        # In a session of its own, a plugin cannot reach the terminal, and can be ended along with what it starts.
        process = await asyncio.create_subprocess_exec(
            *self._command(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(LOGIN_TIMEOUT_S):
                return (await process.communicate())[0]
        except TimeoutError:
            raise Refusal(f"the credential plugin gave nothing in {LOGIN_TIMEOUT_S} s; log in with kubectl") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()

    def _keep(self, printed: bytes) -> None:
        if not printed:
            raise Refusal(f"the official client gave no credentials; try reinstalling it: {install_command()}")
        answer = orjson.loads(printed)
        if "refusal" in answer:
            raise Refusal(answer["refusal"], answer["is_lasting"])
        self._outcome = access = convert(answer, Access)
        # `kubectl config use-context` in another window must not change which cluster this is.
        self._place = f"{access.context or ''}/{access.namespace}"


def install_command() -> str:
    """Return a command that puts the client in the environment that this program runs in."""
    python, package = shlex.quote(sys.executable), shlex.quote(CLIENT_PACKAGE)
    with_pip = f"{python} -m pip install {package}"
    if find_spec("pip"):
        return with_pip
    if shutil.which("uv"):
        return f"uv pip install --python {python} {package}"
    return f"{python} -m ensurepip && {with_pip}"


def tls_for(access: Access, ca_file: Path | None) -> ssl.SSLContext | None:
    if not access.server.startswith("https:"):
        return None
    try:
        tls = ssl.create_default_context(cadata=access.ca_pem) if access.ca_pem else tls_context(ca_file)
        if access.ca_pem and ca_file:
            tls.load_verify_locations(ca_file)
        if access.client_pem:
            # Python loads a key from nothing but a file. Without a password, OpenSSL would prompt over the dashboard.
            with tempfile.NamedTemporaryFile("w") as file:
                print(access.client_pem, file=file, flush=True)
                tls.load_cert_chain(file.name, password="")
    except OSError as error:
        raise SourceError(f"cannot use the kubeconfig's certificates: {error.strerror or error}") from None
    # Python 3.13 asks for extensions that older clusters' CAs lack, and kubectl does not.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not access.verifies:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls
