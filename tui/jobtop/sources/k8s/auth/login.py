"""The current credentials: got once, and again when they expire or the server refuses them."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from jobtop.errors import SourceError
from jobtop.sources.k8s.auth import oidc
from jobtop.sources.k8s.auth.credentials import (
    Credentials,
    read_certificate_authority,
    read_stored_credentials,
    request_headers,
)
from jobtop.sources.k8s.auth.exec_plugin import ExecPlugin
from jobtop.sources.k8s.auth.kubeconfig import KubeconfigError, Target, find_target

RENEW_AFTER_S = 5.0
"""A plugin may be slow, or open a browser, so it is never run more often than this."""


class Access(NamedTuple):
    """All that a request needs."""

    target: Target
    credentials: Credentials
    ca_pem: str
    headers: list[tuple[str, str]]

    def __repr__(self) -> str:
        return f"Access({self.target.context!r})"


class Login:
    def __init__(self, place: str) -> None:
        self._place = place
        self._target: Target | None = None
        self._outcome: Access | SourceError | None = None
        self._renew_at = 0.0
        self._lock = asyncio.Lock()
        self._oidc_renewer = oidc.OidcRenewer()

    def log_in_interactively(self) -> None:
        """Log in while a plugin can still ask the user. Raise `SourceError` only for what no retry will mend."""
        target = self._read_target()
        access = _make_access(target, _stored_credentials_if_secure(target))
        if plugin := _plugin_for(target, access.credentials):
            with suppress(SourceError):
                self._outcome = _make_access(target, plugin.run_in_terminal())

    async def get_access(self, refused: Access | None = None) -> Access:
        """Return the credentials: new ones in place of those that expired or were `refused`, if that is allowed yet."""
        async with self._lock:
            old = self._outcome
            is_good = isinstance(old, Access) and old is not refused and time.time() < old.credentials.expires_at
            if not is_good and time.monotonic() >= self._renew_at:
                try:
                    self._outcome = await self._log_in()
                except SourceError as error:
                    self._outcome = error
                if old is not None:
                    self._renew_at = time.monotonic() + RENEW_AFTER_S
        if not isinstance(self._outcome, Access):
            raise SourceError(str(self._outcome))
        return self._outcome

    async def _log_in(self) -> Access:
        target = self._read_target()
        credentials = _stored_credentials_if_secure(target)
        if plugin := _plugin_for(target, credentials):
            credentials = await plugin.run_in_background()
        elif target.user.auth_provider and _is_secure(target) and not credentials.authorization:
            if oidc.read_id_token(target) is None:
                await self._oidc_renewer.renew(target)
                target = self._read_target()
            if (token := oidc.read_id_token(target)) is None:
                raise oidc.expired_error("kubectl could not renew it, so log in again")
            credentials = token._replace(client_pem=credentials.client_pem)
        return _make_access(target, credentials)

    def _read_target(self) -> Target:
        """Read the kubeconfig again, for new credentials. No change to it makes this another cluster."""
        if self._target is None:
            self._target = find_target(self._place)
            return self._target
        # It may be in the middle of being written, or have been a pipe.
        with suppress(KubeconfigError):
            target = find_target(f"{self._target.context or ''}/{self._target.namespace}")
            if target.server == self._target.server:
                self._target = target
        return self._target


def _is_secure(target: Target) -> bool:
    return target.server.startswith("https:")


def _stored_credentials_if_secure(target: Target) -> Credentials:
    """Like kubectl, send no credentials over plain HTTP."""
    return read_stored_credentials(target) if _is_secure(target) else Credentials()


def _plugin_for(target: Target, stored: Credentials) -> ExecPlugin | None:
    if target.user.exec is None or stored.authorization or stored.client_pem or not _is_secure(target):
        return None
    return ExecPlugin(target, target.user.exec)


def _make_access(target: Target, credentials: Credentials) -> Access:
    return Access(target, credentials, read_certificate_authority(target), request_headers(target, credentials))
