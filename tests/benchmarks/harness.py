"""The load generator's handle, the terminal and the clocks that the benchmarks share. Linux only."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from itertools import cycle
from random import Random
from statistics import median, quantiles

import psutil

from tests.terminal import JOBTOP, pty_environment

QUERY, ANSWER = b"\x1b[6n", b"\x1b[1;1R"
CURSOR_COLOUR = b"48;2;33;58;87"
FIRST_JOB_LINE = 15
BIG, SMALL = (10_000, 100_000), (1_000, 10_000)
"""Clusters, as their numbers of nodes and jobs."""


def cpu_s(process):
    """Read another process's CPU clock, which is exact where /proc counts in 10 ms ticks."""
    return time.clock_gettime((~process.pid << 3) | 2)


class LoadGenerator:
    """Starts generator.py, which serves a cluster of this size, and sends it commands."""

    def __init__(self, nodes, jobs):
        command = [sys.executable, "-m", "tests.benchmarks.generator", str(nodes), str(jobs)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.url = f"ws://127.0.0.1:{int(self._process.stdout.readline())}"
        # Only changed cells reach the terminal, so each mark differs from the last in every letter.
        self._marks = cycle(["wwwwww", "xxxxxx"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def command(self, name, argument):
        print(name, argument, file=self._process.stdin, flush=True)

    def exchanges_sent_steadily(self):
        self.command("report", "-")
        return int(self._process.stdout.readline())

    def mark(self):
        """Have a word shown once all that came before it has been applied."""
        self.command("mark", word := next(self._marks))
        return word.encode()


class Pty:
    """A 160x45 pty that counts bytes and answers cursor queries, but emulates nothing: that would be the bottleneck.

    With `bytes_per_s` set, output waits in an endless buffer and arrives at that rate, as behind an SSH connection.
    """

    def __init__(self, *command):
        self.received = 0
        self.bytes_per_s = None
        self._in_transit = self._recent = b""
        self._delivered_at = time.monotonic()
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 45, 160, 0, 0))
        self.process = subprocess.Popen(
            command, stdin=slave, stdout=slave, stderr=slave, env=pty_environment(), start_new_session=True
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def rss_mb(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def type(self, keys):
        os.write(self._master, keys)

    def read(self, timeout_s):
        if select.select([self._master], [], [], min(timeout_s, 0.002) if self._in_transit else timeout_s)[0]:
            if not self._in_transit:
                self._delivered_at = time.monotonic()
            self._in_transit += os.read(self._master, 2**16)
        size = len(self._in_transit)
        if self.bytes_per_s:
            size = min(size, int((time.monotonic() - self._delivered_at) * self.bytes_per_s))
            self._delivered_at += size / self.bytes_per_s
        data, self._in_transit = self._in_transit[:size], self._in_transit[size:]
        self.received += size
        self._recent = self._recent[-3:] + data
        self.type(ANSWER * self._recent.count(QUERY))
        return data

    def wait_for(self, pattern, timeout_s=300):
        seen, deadline = b"", time.monotonic() + timeout_s
        while not re.search(pattern, seen := seen[-200:] + self.read(0.1)):
            assert time.monotonic() < deadline, f"never saw {pattern}"

    def run_for(self, seconds):
        """Return the percent of a core, and the bytes a second, over this long."""
        began, cpu_before, received_before = time.monotonic(), cpu_s(self.process), self.received
        while (left_s := began + seconds - time.monotonic()) > 0:
            self.read(left_s)
        return 100 * (cpu_s(self.process) - cpu_before) / seconds, (self.received - received_before) / seconds


@contextmanager
def dashboard(nodes, jobs, *options, program=(JOBTOP,)):
    with LoadGenerator(nodes, jobs) as generator, Pty(*program, generator.url, *options) as pty:
        pty.wait_for(b"READY")
        yield generator, pty


def burst_cpu_s(generator, pty, events):
    """Return the CPU time that a dashboard takes to apply this many events."""
    before = cpu_s(pty.process)
    generator.command("burst", events)
    pty.wait_for(generator.mark())
    return cpu_s(pty.process) - before


def start_cpu_s(*command):
    """Return the CPU time that a command takes to draw its first data."""
    with Pty(*command) as pty:
        pty.wait_for(b"READY")
        return cpu_s(pty.process)


def median_ratio(figures, others, digits):
    """Divide round by round, because a shared machine's speed drifts within a run."""
    low, middle, high = quantiles([own / other for own, other in zip(figures, others, strict=True)], n=4)
    return f"{middle:.{digits}f}x (quartiles {low:.{digits}f} to {high:.{digits}f})"


def key_latencies_ms(pty, presses=300, first_line=FIRST_JOB_LINE):
    """Return the times from writing `j` or `k` to reading the cursor's colour on the line that it moves to."""
    random, times_ms = Random(1), []
    for press in range(presses):
        pty.run_for(random.uniform(0.02, 0.08))
        key, line = (b"j", first_line + 1) if press % 2 == 0 else (b"k", first_line)
        began = time.perf_counter()
        pty.type(key)
        pty.wait_for(rb"\x1b\[%d;3H\x1b\[[\d;]*%s" % (line, CURSOR_COLOUR), 10)
        times_ms.append(1000 * (time.perf_counter() - began))
    return times_ms


def describe_latencies(times_ms):
    return f"p50 {median(times_ms):.0f} ms, p99 {quantiles(times_ms, n=100)[98]:.0f} ms"
