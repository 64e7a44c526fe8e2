"""A real Prefect server and a real Jupyter server, on loopback and with their telemetry off."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.servers import closed_port, installed

PROGRAMS = Path(__file__).parents[3] / ".venv" / "servers" / "bin"
START_PATIENCE_S = 100


def program(name):
    """Find what `.ci/install-servers` installed, or else look on PATH."""
    return shutil.which(name, path=PROGRAMS) or installed(name)


class _RealServer:
    """A server with a token, and a folder as its home. It gets nothing of the user's environment but PATH."""

    health_path = ""

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jobtop-")))
            with closed_port() as self.port:
                self.url = f"ws://127.0.0.1:{self.port}"
            self.token_file = self.folder / "token"
            self.token_file.write_text(f"{self.token}\n")
            self.env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "DO_NOT_TRACK": "1"} | self.settings()
            self.http = stack.enter_context(
                httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)
            )
            log = stack.enter_context((self.folder / "log").open("w"))
            self._process = subprocess.Popen(
                self.command(), env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            stack.callback(self._kill)
            self._wait_until(lambda: self.http.get(self.health_path).is_success)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def drop_our_connections(self):
        """Break this process's connections to the server, as a poor network would."""
        for connection in psutil.Process().net_connections("tcp4"):
            if connection.raddr == ("127.0.0.1", self.port):
                with socket.fromfd(connection.fd, socket.AF_INET, socket.SOCK_STREAM) as copy:
                    copy.shutdown(socket.SHUT_RDWR)

    def _wait_until(self, condition):
        deadline = time.monotonic() + START_PATIENCE_S
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if condition():
                    return
            time.sleep(0.1)
        raise AssertionError(
            f"gave up waiting for the server, whose log ends:\n{(self.folder / 'log').read_text()[-2000:]}"
        )

    def _kill(self):
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        self._process.kill()
        self._process.wait()


class PrefectServer(_RealServer):
    """Prefect's server, with an auth string."""

    health_path = "/api/health"
    token = f"admin:{secrets.token_hex(16)}"

    def command(self):
        return [program("prefect"), "server", "start", "--host", "127.0.0.1", "--port", str(self.port)]

    def settings(self):
        return {
            "PREFECT_API_URL": f"http://127.0.0.1:{self.port}/api",
            "PREFECT_API_AUTH_STRING": self.token,
            "PREFECT_SERVER_API_AUTH_STRING": self.token,
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_LOGGING_LEVEL": "CRITICAL",
            # An event is in the backfill only once it is stored, which by default takes up to 5 s.
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.1",
        }

    @contextmanager
    def running_script(self, path):
        """Run a Python script as a client of this server, and give its process, whose input is a pipe."""
        python = Path(program("prefect")).with_name("python")
        with subprocess.Popen([python, path], env=self.env, cwd=self.folder, stdin=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    def store_event(self, event):
        """Send an event, and wait until it is stored, and so is in the backfill."""
        auth, wanted = tuple(self.token.split(":")), {"filter": {"id": {"id": [event["id"]]}}}
        self.http.post("/api/events", json=[event], auth=auth).raise_for_status()
        self._wait_until(lambda: self.http.post("/api/events/filter", json=wanted, auth=auth).json()["total"])


class JupyterServer(_RealServer):
    """Jupyter Server, whose kernels use no ports."""

    health_path = "/api"
    token = secrets.token_hex(16)

    def command(self):
        address = ["--ip=127.0.0.1", f"--port={self.port}", "--ServerApp.port_retries=0"]
        kernels = ["--KernelManager.transport=ipc", "--KernelManager.shutdown_wait_time=1"]
        return [program("jupyter-server"), *address, *kernels, "--allow-root"]

    def settings(self):
        return {"JUPYTER_TOKEN": self.token}

    def ask(self, method, path, body=None):
        """Make a request of the REST API, as a notebook's page would, and return the response."""
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.http.request(method, f"/api/{path}", json=body, headers=headers).raise_for_status()
