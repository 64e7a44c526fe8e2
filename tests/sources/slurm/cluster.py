"""A real Slurm on loopback, owned by whoever runs the tests: nodes n01 to n04, and g01 with four pretend GPUs.

with SlurmCluster() as slurm:
    job_id = slurm.submit("sleep 60", "-J", "nap")
    subprocess.run(["srun", "true"], env=os.environ | slurm.env)
"""

import getpass
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.servers import installed, reserved_port
from tests.terminal import PATIENCE_S

NOBODY = 65534
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="acting as another user needs root")
NODES = ("n01", "n02", "n03", "n04", "g01")
GRES = {"g01": ("gpu:a100:4", "Name=gpu Type=a100 File={folder}/gpu[0-3]")}
"""By node: its `Gres` in slurm.conf, and then its lines in gres.conf."""
_CONFIG = """\
ClusterName=demo
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
ReturnToService=1
KillWait=2
MaxArraySize=100001
MaxJobCount=200000
GresTypes=gpu,mps,shard
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=4000
{nodes}
PartitionName=cpu Nodes=n[01-04] Default=YES
PartitionName=gpu Nodes=g01
PartitionName=all Nodes=n[01-04],g01
"""
# Cloud nodes that are powered down have no daemon, and are never contacted.
_FAKE_CONFIG = """\
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=3600
ResumeTimeout=3600
ResumeRate=0
SuspendExcNodes=n[01-04],g01
PrivateData=cloud
PartitionName=fake Nodes=c[00001-{count:05}]
"""


def _host_address():
    try:
        return socket.gethostbyname(socket.gethostname())
    except socket.gaierror:
        return None


class SlurmCluster:
    """Starts munged, slurmctld and five slurmd in a temporary folder, and runs Slurm's commands against them."""

    def __init__(self, *settings, fake_nodes=0, gres=GRES):
        """`settings` are more lines for slurm.conf."""
        self._settings = settings
        self._fake_nodes = fake_nodes
        self._gres = gres
        self._daemons = {}
        self._ports = ExitStack()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        programs = {name: installed(name) for name in ("munged", "slurmctld", "slurmd", "sbatch")}
        # The daemons, and srun, listen on the host name's address.
        if _host_address() != "127.0.0.1":
            (pytest.fail if os.environ.get("CI") else pytest.skip)("this host's name must resolve to 127.0.0.1")
        # A short path, since it holds sockets.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
        self.work = folder / "work"
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        try:
            self._write_files()
            munge = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
            self._spawn("munged", programs["munged"], "-F", *(f"--{k}={folder}/munge.{v}" for k, v in munge.items()))
            self.wait_until((folder / "munge.sock").exists)
            self._before_controller()
            self._spawn("slurmctld", programs["slurmctld"], "-D", "-c", "-i")
            self.wait_until((folder / "state" / "clustername").exists)
            for node in NODES:
                self._spawn(node, programs["slurmd"], "-D", "-c", "-N", node)
            self.wait_until(lambda: self.run("sinfo", "-h", "-p", "all", "-o", "%T %D", check=False) == "idle 5")
        except BaseException:
            self._end_daemons()
            raise
        return self

    def stop(self):
        try:
            self.cancel_all()
        finally:
            self._end_daemons()

    def run(self, *command, check=True, **options):
        """Run a Slurm command in the `work` folder, and return what it prints."""
        env = {"PATH": os.environ["PATH"], "TZ": "UTC", **self.env}
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=env, cwd=self.work, timeout=90, **options
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.decode(errors="replace").strip()

    def submit(self, script, *options, **run_options):
        return self.run("sbatch", "--parsable", *options, "--wrap", script, **run_options)

    def state_of(self, job_id):
        return self.run("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%T")

    def wait_for(self, job_id, state):
        self.wait_until(lambda: self.state_of(job_id) == state)

    def wait_until(self, condition, patience_s=PATIENCE_S):
        deadline = time.monotonic() + patience_s
        while not (result := condition()):
            logs = (f"{path.name}: {path.read_text(errors='replace')[-600:]}" for path in self.folder.glob("*.log"))
            assert time.monotonic() < deadline, "timed out waiting\n" + "\n".join(logs)
            time.sleep(0.05)
        return result

    def cancel_all(self):
        """Cancel the jobs on the real nodes. Their steps are not the daemons' children, and would outlive them."""
        listing = ("squeue", "-h", "-p", "cpu,gpu,all", "-o", "%F")
        if job_ids := set(self.run(*listing).split()):
            self.run("scancel", "--quiet", *job_ids, check=False)
            self.wait_until(lambda: not self.run(*listing))

    def requests_served(self):
        """Count the controller's requests for information, apart from sdiag's own."""
        counts = re.findall(r"(REQUEST_\w*(?:INFO|LAYOUT|PRIORITY_FACTORS)\w*) .*count:(\d+)", self.run("sdiag"))
        return sum(int(count) for name, count in counts if name != "REQUEST_STATS_INFO")

    @contextmanager
    def frozen(self, daemon):
        """Stop a daemon, such as `slurmctld` or a node's, for a while."""
        self._daemons[daemon].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._daemons[daemon].send_signal(signal.SIGCONT)

    def _before_controller(self):
        """Start what the controller needs, apart from munged."""

    def _reserve_port(self):
        return self._ports.enter_context(reserved_port())

    def _write_files(self):
        folder = self.folder
        folder.chmod(0o755)
        for name in ("state", "work", *(f"spool/{node}" for node in NODES)):
            (folder / name).mkdir(parents=True)
        self.work.chmod(0o1777)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        for number in range(6):
            (folder / f"gpu{number}").touch()
        lines = [f"NodeName={node} {line}\n" for node, (_, *lines) in self._gres.items() for line in lines]
        (folder / "gres.conf").write_text("".join(lines).format(folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        port, *ports, unused_port = (self._reserve_port() for _ in range(len(NODES) + 2))
        nodes = [
            f"NodeName={node} NodeAddr=127.0.0.1 Port={own_port}"
            + (f" Gres={self._gres[node][0]}" if node in self._gres else "")
            for node, own_port in zip(NODES, ports, strict=True)
        ]
        nodes += [
            f"NodeName=c{number:05} NodeAddr=127.0.0.1 Port={unused_port} State=CLOUD"
            for number in range(1, self._fake_nodes + 1)
        ]
        host = socket.gethostname().partition(".")[0]
        config = _CONFIG.format(host=host, port=port, user=getpass.getuser(), folder=folder, nodes="\n".join(nodes))
        fake = _FAKE_CONFIG.format(count=self._fake_nodes) if self._fake_nodes else ""
        (folder / "slurm.conf").write_text(config + fake + "".join(f"{line}\n" for line in self._settings))

    def _spawn(self, name, *command, **env):
        with (self.folder / f"{name}.log").open("wb") as log:
            env = {"PATH": os.environ["PATH"], **self.env, **env}
            self._daemons[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)

    def _end_daemons(self):
        for daemon in reversed(self._daemons.values()):
            with suppress(psutil.NoSuchProcess):
                for process in [*psutil.Process(daemon.pid).children(recursive=True), daemon]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            daemon.wait()
        self._daemons.clear()
        self._ports.close()
        shutil.rmtree(self.folder, ignore_errors=True)
