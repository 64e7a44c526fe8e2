"""The credentials that a kubeconfig holds or points to, and the headers that carry them."""

import base64
import time
from math import inf
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jobtop.sources.k8s.auth.kubeconfig import KubeconfigError, Target

REREAD_FILES_S = 60
"""How often a token or a certificate is read from its file again, as kubectl does, since it may be rotated."""


class Credentials(NamedTuple):
    """What proves the user's identity: an Authorization header, a client certificate, or both."""

    authorization: str = ""
    client_pem: str = ""
    """The certificate and its key."""
    expires_at: float = inf
    """In epoch seconds."""

    def __repr__(self) -> str:
        return "Credentials(…)"


def read_stored_credentials(target: Target) -> Credentials:
    """Return the token, password or certificate that needs no program to be run."""
    user, file = target.user, target.user_file
    authorization = client_pem = ""
    if user.token_file or user.token:
        authorization = bearer_header(_read_token(target))
    elif user.username or user.password:
        authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if certificate := _read_pem("client-certificate", file, user.client_certificate, user.client_certificate_data):
        client_pem = f"{certificate}\n{_read_pem('client-key', file, user.client_key, user.client_key_data)}"
    is_in_files = user.token_file or user.client_certificate
    return Credentials(authorization, client_pem, time.time() + REREAD_FILES_S if is_in_files else inf)


def read_certificate_authority(target: Target) -> str:
    """Return the cluster's CA certificates as PEM, or "" if the kubeconfig gives none."""
    path, data = target.cluster.certificate_authority, target.cluster.certificate_authority_data
    return _read_pem("certificate-authority", target.cluster_file, path, data)


def bearer_header(token: str) -> str:
    """Return the Authorization header's value for a token, or "" for an empty token."""
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise KubeconfigError("the kubeconfig's token must be printable ASCII")
    return f"Bearer {token}" if token else ""


def request_headers(target: Target, credentials: Credentials) -> list[tuple[str, str]]:
    """Return the authorization and impersonation headers that each request carries."""
    user = target.user
    headers = [
        ("Authorization", credentials.authorization),
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
    ]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise KubeconfigError("the kubeconfig's as, as-uid, as-groups and as-user-extra must be printable")
    return [(name, value.strip()) for name, value in headers if value]


def _read_token(target: Target) -> str:
    """Return the user's token. A token file that can be read wins over the token beside it."""
    user = target.user
    if not user.token_file:
        return user.token
    try:
        return _read_text("tokenFile", target.user_file, user.token_file).strip() or user.token
    except KubeconfigError:
        if not user.token:
            raise
        return user.token


def _read_pem(field: str, kubeconfig: Path, path: str, data: str) -> str:
    try:
        text = _read_text(field, kubeconfig, path) if path else base64.b64decode(data).decode(errors="replace")
    except ValueError:
        raise KubeconfigError(f"the kubeconfig's {field}-data is not base64") from None
    if (path or data) and "-----BEGIN" not in text:
        raise KubeconfigError(f"the kubeconfig's {field}{'' if path else '-data'} is not in PEM format")
    # Comments between the blocks may be in any script, but `ssl` accepts only ASCII.
    return text.encode("ascii", "ignore").decode()


def _read_text(field: str, kubeconfig: Path, path: str) -> str:
    try:
        return (kubeconfig.parent / path).read_text("utf-8-sig", "replace")
    except (OSError, ValueError) as error:
        raise KubeconfigError(f"cannot read the kubeconfig's {field}: {error}") from None
