"""`auth-provider: oidc`, whose id token is in the kubeconfig.

A refresh token may work only once, so whoever spends it must store the next one, or the user is logged out. jobtop
never writes a kubeconfig. It has kubectl renew the tokens, and then reads them again.
"""

import asyncio
import base64
import os
import shutil
import subprocess
import time

from msgspec import Struct, json

from jobtop.errors import SourceError
from jobtop.sources.k8s.auth.credentials import Credentials, bearer_header
from jobtop.sources.k8s.auth.kubeconfig import AuthProvider, Target

EXPIRY_MARGIN_S = 10
"""kubectl renews an id token this long before it expires."""
KUBECTL_WAIT_S = 30
RETRY_S = 60
"""Before kubectl is asked again with a refresh token that did not work."""


class _Claims(Struct):
    exp: float


class OidcRenewer:
    """Renews the id token by running kubectl. Only one runs at a time, since two would spend the same refresh token."""

    def __init__(self) -> None:
        self._kubectl: subprocess.Popen[bytes] | None = None
        self._tried: AuthProvider | None = None
        self._tried_at = 0.0

    async def renew(self, target: Target) -> None:
        """Have kubectl make one request that changes nothing, for which it renews and stores the tokens."""
        now, provider = time.monotonic(), target.user.auth_provider
        if not self._is_running() and (provider != self._tried or now - self._tried_at >= RETRY_S):
            self._kubectl, self._tried, self._tried_at = _start_kubectl(target), provider, now
        while self._is_running():
            if time.monotonic() - self._tried_at > KUBECTL_WAIT_S:
                raise expired_error(f"kubectl has not renewed it in {KUBECTL_WAIT_S} s")
            await asyncio.sleep(0.05)

    def _is_running(self) -> bool:
        return self._kubectl is not None and self._kubectl.poll() is None


def read_id_token(target: Target) -> Credentials | None:
    """Return the stored id token, unless it is due for renewal."""
    provider = target.user.auth_provider
    token = provider.config.get("id-token", "") if provider else ""
    try:
        _, payload, _ = token.split(".")
        expires_at = json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims).exp - EXPIRY_MARGIN_S
    except ValueError:
        return None
    return Credentials(bearer_header(token), expires_at=expires_at) if expires_at > time.time() else None


def expired_error(remedy: str) -> SourceError:
    """Return the error for an expired id token, ending in `remedy`."""
    return SourceError(f"the id token of the kubeconfig's auth-provider oidc has expired; {remedy}")


def _start_kubectl(target: Target) -> subprocess.Popen[bytes]:
    if (kubectl := shutil.which("kubectl")) is None:
        raise expired_error("kubectl renews it, but is not on PATH")
    if not all(os.access(path, os.W_OK) for path in (target.user_file, target.user_file.parent)):
        raise expired_error(f"a new one could not be stored in {target.user_file}")
    command = [kubectl, f"--context={target.context}", f"--request-timeout={KUBECTL_WAIT_S}s", "get", "--raw=/version"]
    devnull = subprocess.DEVNULL
    try:
        # It is never killed, not even by Ctrl-C, since that could fall between spending a token and storing the next.
        return subprocess.Popen(command, stdin=devnull, stdout=devnull, stderr=devnull, start_new_session=True)
    except OSError as error:
        raise expired_error(f"kubectl renews it, but cannot be run: {error.strerror}") from None
