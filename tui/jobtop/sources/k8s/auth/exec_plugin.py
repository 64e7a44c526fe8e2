"""A kubeconfig's `exec` plugin: a program that prints credentials."""

import base64
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from math import inf

import orjson
from msgspec import DecodeError, json

from jobtop.errors import SourceError
from jobtop.sources.command import OutputTooLarge, run_command
from jobtop.sources.k8s.auth.credentials import Credentials, bearer_header, read_certificate_authority
from jobtop.sources.k8s.auth.kubeconfig import ExecConfig, Target
from jobtop.sources.k8s.parsing.common import ApiStruct

TIMEOUT_S = 30
MAX_OUTPUT_BYTES = 16 * 2**20
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class _ExecCredentialStatus(ApiStruct, frozen=True):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(ApiStruct, frozen=True):
    api_version: str
    status: _ExecCredentialStatus


class ExecPlugin:
    """Runs the user's credential plugin, and parses the ExecCredential that it prints."""

    def __init__(self, target: Target, settings: ExecConfig) -> None:
        self._target = target
        self._settings = settings
        command = settings.command
        self._command = [str(target.user_file.parent / command) if "/" in command else command, *settings.args]

    def run_in_terminal(self) -> Credentials:
        """Run the plugin where it can prompt the user, with no timeout."""
        is_interactive = self._settings.interactive_mode != "Never" and os.isatty(0)
        stdin = None if is_interactive else subprocess.DEVNULL
        environment = self._environment(is_interactive)
        with self._convert_start_errors():
            completed = subprocess.run(self._command, stdin=stdin, stdout=subprocess.PIPE, env=environment)
        return self._parse_output(completed.returncode, completed.stdout, stderr=b"")

    async def run_in_background(self) -> Credentials:
        """Run the plugin with no terminal, for at most `TIMEOUT_S`. A browser that it starts may outlive it."""
        environment = self._environment(is_interactive=False)
        with self._convert_start_errors():
            try:
                output = await run_command(
                    self._command,
                    env=environment,
                    timeout_s=TIMEOUT_S,
                    max_output_bytes=MAX_OUTPUT_BYTES,
                    detached=True,
                )
            except TimeoutError:
                raise SourceError(f"the credential plugin gave nothing in {TIMEOUT_S} s; log in with kubectl") from None
            except OutputTooLarge:
                raise _plugin_error(f"it printed more than the limit of {MAX_OUTPUT_BYTES // 2**20} MiB") from None
        return self._parse_output(output.status, output.stdout, output.stderr)

    def _environment(self, is_interactive: bool) -> dict[str, str]:
        settings = self._settings
        if settings.interactive_mode == "Always" and not is_interactive:
            raise _plugin_error(
                "its interactiveMode is Always, and it can have the terminal only as a dashboard starts"
            )
        spec: dict[str, object] = {"interactive": is_interactive}
        if settings.provide_cluster_info:
            spec["cluster"] = self._cluster_info()
        request = {"kind": "ExecCredential", "apiVersion": settings.api_version, "spec": spec}
        return {
            **os.environ,
            **{variable.name: variable.value for variable in settings.env},
            "KUBERNETES_EXEC_INFO": orjson.dumps(request, str, orjson.OPT_NON_STR_KEYS).decode(),
        }

    def _cluster_info(self) -> dict[str, object]:
        cluster = self._target.cluster
        info = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(read_certificate_authority(self._target).encode()).decode(),
            "proxy-url": cluster.proxy_url,
            "disable-compression": cluster.disable_compression,
        }
        config = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
        return {name: value for name, value in info.items() if value} | {"config": config}

    @contextmanager
    def _convert_start_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise _plugin_error(f"{self._command[0]} is not installed. {self._settings.install_hint}") from None
        except (OSError, ValueError) as error:
            raise _plugin_error(f"cannot run {self._command[0]}: {error}") from None

    def _parse_output(self, exit_status: int, output: bytes, stderr: bytes) -> Credentials:
        if exit_status:
            raise _plugin_error(
                f"{self._command[0]} exited with {exit_status}. {stderr[-500:].decode(errors='replace')}"
            )
        try:
            credential = json.decode(output, type=_ExecCredential)
        except (DecodeError, UnicodeError) as error:
            raise _plugin_error(f"it printed no ExecCredential: {error}") from None
        status = credential.status
        if credential.api_version != self._settings.api_version:
            raise _plugin_error(
                f"it answered in {credential.api_version}, and its apiVersion is {self._settings.api_version}"
            )
        certificate, key, expiry = status.client_certificate_data, status.client_key_data, status.expiration_timestamp
        if bool(certificate) != bool(key) or not (status.token or certificate):
            raise _plugin_error("it must give a token, or both a certificate and its key")
        return Credentials(
            authorization=bearer_header(status.token or ""),
            client_pem=f"{certificate}\n{key}" if certificate else "",
            # Go writes a time that was never set as the year 1.
            expires_at=expiry.timestamp() if expiry and expiry.year > 1 else inf,
        )


def _plugin_error(cause: str) -> SourceError:
    return SourceError(f"the kubeconfig's credential plugin failed: {' '.join(cause.split())}")
