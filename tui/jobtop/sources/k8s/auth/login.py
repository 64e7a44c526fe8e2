"""Logs in, and again when the credentials expire or the server refuses them."""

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
"""The shortest time between two renewals. A plugin may be slow, or open a browser."""


class Access(NamedTuple):
    """All that a request needs: the server, the credentials, the CA certificates and the headers."""

    target: Target
    credentials: Credentials
    ca_pem: str
    headers: list[tuple[str, str]]

    def __repr__(self) -> str:
        return f"Access({self.target.context!r})"


class Login:
    """Gets and caches the `Access` for CONTEXT/NAMESPACE. All of a source's requests share one."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._target: Target | None = None
        self._result: Access | SourceError | None = None
        self._renew_at = 0.0
        self._lock = asyncio.Lock()
        self._oidc_renewer = oidc.OidcRenewer()

    def log_in_interactively(self) -> None:
        """Log in while a plugin can still use the terminal. Raise `SourceError` only for what no retry will fix."""
        target = self._read_target()
        access = _make_access(target, _stored_credentials_if_secure(target))
        if plugin := _plugin_for(target, access.credentials):
            with suppress(SourceError):
                self._result = _make_access(target, plugin.run_in_terminal())

    async def get_access(self, refused: Access | None = None) -> Access:
        """Return the current access, or raise `SourceError` if the last login failed.

        Credentials that have expired or were `refused` are renewed first, at most once in `RENEW_AFTER_S`.
        """
        async with self._lock:
            old = self._result
            is_valid = isinstance(old, Access) and old is not refused and time.time() < old.credentials.expires_at
            if not is_valid and time.monotonic() >= self._renew_at:
                try:
                    self._result = await self._log_in()
                except SourceError as error:
                    self._result = error
                if old is not None:
                    self._renew_at = time.monotonic() + RENEW_AFTER_S
        if not isinstance(self._result, Access):
            raise SourceError(str(self._result))
        return self._result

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
        """Read the kubeconfig again, for new credentials. The first context, namespace and server are kept."""
        if self._target is None:
            self._target = find_target(self._location)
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
    """Return the kubeconfig's own credentials. Like kubectl, give none for plain HTTP."""
    return read_stored_credentials(target) if _is_secure(target) else Credentials()


def _plugin_for(target: Target, stored: Credentials) -> ExecPlugin | None:
    """Return the exec plugin to run, if there is one and no stored credentials take precedence."""
    if target.user.exec is None or stored.authorization or stored.client_pem or not _is_secure(target):
        return None
    return ExecPlugin(target, target.user.exec)


def _make_access(target: Target, credentials: Credentials) -> Access:
    return Access(target, credentials, read_certificate_authority(target), request_headers(target, credentials))
