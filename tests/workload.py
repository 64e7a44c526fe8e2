"""A real process group: a parent and three children of different sizes."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

from tests.servers import PATIENCE_S, installed

_PROGRAM = """
import os, sys
for mib in (20, 40, 60, 0):
    if not mib or not os.fork():
        held = b"x" * (mib << 20)
        os.write(1, b".")
        sys.stdin.read()
        os._exit(0)
"""


@contextmanager
def workload():
    """Start the group, and give its id once its memory no longer changes."""
    command = [sys.executable, "-c", _PROGRAM, "--password=hunter2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as parent:
        assert parent.stdout.read(4) == b"...."
        _wait_until_asleep(psutil.Process(parent.pid))
        yield os.getpgid(parent.pid)


def _wait_until_asleep(parent):
    """Each process touches new pages between writing its dot and blocking in its read."""
    deadline = time.monotonic() + PATIENCE_S
    while any(process.status() != psutil.STATUS_SLEEPING for process in (parent, *parent.children())):
        assert time.monotonic() < deadline, "gave up waiting for the workload to block"
        time.sleep(0.01)


def ps_rss_bytes(group):
    table = subprocess.check_output([installed("ps"), "-A", "-o", "pgid=,pid=,rss="], text=True)
    numbers = (map(int, line.split()) for line in table.splitlines())
    return {pid: kib * 1024 for pgid, pid, kib in numbers if pgid == group}
