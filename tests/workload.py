"""A real process group: a parent and three children of different sizes."""

import os
import subprocess
import sys
from contextlib import contextmanager

from tests.servers import installed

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
    command = [sys.executable, "-c", _PROGRAM, "--password=hunter2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as parent:
        assert parent.stdout.read(4) == b"...."
        yield os.getpgid(parent.pid)


def ps_rss_bytes(group):
    table = subprocess.check_output([installed("ps"), "-A", "-o", "pgid=,pid=,rss="], text=True)
    numbers = (map(int, line.split()) for line in table.splitlines())
    return {pid: kib * 1024 for pgid, pid, kib in numbers if pgid == group}
