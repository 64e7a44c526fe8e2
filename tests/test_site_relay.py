"""The commands of the admin's page, run in order against a real Slurm, with its paths under a temporary folder."""

import grp
import os
import pwd
import re
import subprocess
import sys
import time
import zlib
from configparser import ConfigParser
from pathlib import Path

import orjson

from tests.docs import blocks
from tests.servers import exported
from tests.sources.slurm.cluster import SlurmCluster
from tests.terminal import JOBTOP


def last_recorded_time(path):
    """Read a file that is still being written. A recording's clock moves on a second at a time."""
    lines = zlib.decompressobj(wbits=31).decompress(path.read_bytes()).split(b"\n")[:-1]
    return orjson.loads(lines[-1])["at"] if lines else 0


def test_the_page_sets_up_a_relay_whose_past_outlasts_an_upgrade(free_port, tmp_path, monkeypatch):
    here = {
        # A test installs nothing on this machine, and adds no user to it.
        "/opt/jobtop/bin/pip install --upgrade .": "true",
        "-o jobtop -g jobtop-viewers": f"-o {pwd.getpwuid(os.getuid())[0]} -g {grp.getgrgid(os.getgid())[0]}",
        "/opt/jobtop/bin/jobtop": JOBTOP,
        "/etc/jobtop": f"{tmp_path}/etc",
        "/var/lib/jobtop": f"{tmp_path}/state",
        "8765": str(free_port),
        "python3": sys.executable,
        "\\\n": " ",
    }

    def page_blocks(language):
        return [
            re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], each)
            for each in blocks("how-to/run-a-relay-for-a-site", language)
        ]

    (unit := ConfigParser()).read_string(*page_blocks("ini"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", f"{tmp_path}/xdg")
    Path("xdg/jobtop").mkdir(parents=True)
    Path("xdg/jobtop/config.toml").write_text(*page_blocks("toml"))
    Path("state").mkdir()
    services = []

    def run(script):
        """Run each line. For systemctl, stop the service and start its ExecStart, as systemd would."""
        for line in script.splitlines():
            if not line.startswith("systemctl"):
                done = subprocess.run(["sh", "-c", line], env=os.environ | slurm.env, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                continue
            for service in services:
                service.terminate()
                assert service.wait() == 0
            command, env = unit["Service"]["ExecStart"].split(), os.environ | slurm.env
            services.append(subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True))
            assert "serving on" in services[-1].stderr.readline()

    token, start, cut, upgrade = page_blocks("sh")
    with SlurmCluster() as slurm:
        try:
            job = slurm.submit("sleep 900", "--hold")
            run(token + start)
            assert [row["state"] for row in exported("--view", "jobs")] == ["pending"]
            before = time.time()
            run(cut)
            slurm.wait_until(lambda: last_recorded_time(Path("state/site.jsonl.gz")) >= before)
            slurm.run("scancel", job)
            Path("etc/config.toml").write_text('[[alerts]]\nname = "a node"\nview = "nodes"\nrun = ["touch", "fired"]')
            run(upgrade)
            slurm.wait_until(Path("fired").exists)
            slurm.wait_until(lambda: [row["state"] for row in exported("site", "--view", "jobs")] != ["pending"])
            assert [row["state"] for row in exported("site", "--view", "jobs", "--at", before)] == ["pending"]
        finally:
            for service in services:
                service.kill()
                service.communicate()
    assert [row["id"] for row in exported("incident.jsonl.gz", "--view", "jobs")] == [job]
    assert {path.stat().st_mode & 0o777 for path in Path("state").iterdir()} == {0o600}
    assert Path("etc/token").stat().st_mode & 0o777 == 0o640
