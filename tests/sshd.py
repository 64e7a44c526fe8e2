"""A real sshd on loopback, and an `ssh` on the PATH whose config knows it as `login`."""

import getpass
import os
import shlex
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.servers import installed, reserved_port
from tests.terminal import JOBTOP, PATIENCE_S


class Sshd:
    """The server, with its files in `folder`. A login starts in `home`, and first runs `home/profile`.

    Nothing of the user's own ssh setup is read. `env` has the PATH that finds the right `ssh`.
    """

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.home = self.folder / "home"
        self.jobtop = self.home / ".local/bin/jobtop"
        self.env = {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"}

    def __enter__(self):
        folder = self.folder
        for path in (self.jobtop.parent, folder / "bin"):
            path.mkdir(parents=True)
        self.jobtop.symlink_to(JOBTOP)
        (self.home / "profile").write_text(
            f"export HOME={self.home} PATH=/usr/bin:/bin TZ=UTC SLURM_CONF=/nonexistent KUBECONFIG=/nonexistent\n"
        )
        if os.geteuid() == 0:
            # Debian's sshd, run by root, refuses to start without the folder that its service would make.
            Path("/run/sshd").mkdir(exist_ok=True)
        for name in ("host", "user"):
            subprocess.run([installed("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        self._ports = ExitStack()
        self.port = self._ports.enter_context(reserved_port())
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            f"StrictModes no\nUsePAM no\nPidFile none\nPermitUserRC no\nPermitOpen 127.0.0.1:{self.port}\n"
            f'ForceCommand cd {self.home} && . ./profile && exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {installed("ssh")} -F {folder}/config "$@"\n')
        (folder / "bin/ssh").chmod(0o755)
        self.configure()
        (folder / "log").touch()
        self._process = subprocess.Popen([installed("sshd"), "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
        deadline = time.monotonic() + PATIENCE_S
        while "listening" not in self.log:
            assert self._process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.01)
        return self

    def __exit__(self, *_):
        for process in self.sessions():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.kill()
        self._process.wait()
        self._ports.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def configure(self, *lines):
        """Write the client's config. These lines come first, and so win."""
        (self.folder / "config").write_text(
            "".join(f"{line}\n" for line in lines)
            + f"Host *\nHostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\nIdentityAgent none\n"
            f"IdentityFile {self.folder}/user\nUserKnownHostsFile {self.folder}/known_hosts\n"
            "GlobalKnownHostsFile /dev/null\n"
        )

    def add_to_profile(self, line):
        with (self.home / "profile").open("a") as profile:
            profile.write(f"{line}\n")

    def install_jobtop(self, *command):
        """Make this command the host's `jobtop`."""
        self.jobtop.unlink()
        self.jobtop.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        self.jobtop.chmod(0o755)

    def protect_key(self, passphrase):
        """From now on, a login needs this passphrase."""
        command = [installed("ssh-keygen"), "-p", "-a", "1", "-P", "", "-N", passphrase, "-f", self.folder / "user"]
        subprocess.run(command, check=True, capture_output=True)

    def sessions(self):
        """Return the processes of every login."""
        return psutil.Process(self._process.pid).children(recursive=True)

    def signal_connections(self, number):
        """Signal the server's end of each connection: SIGKILL breaks them, and SIGSTOP makes them silent."""
        for process in self.sessions():
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith("sshd"):
                    process.send_signal(number)
