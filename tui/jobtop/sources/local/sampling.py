"""Reads this machine through psutil."""

import os
import socket
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class ProcessSample(NamedTuple):
    pid: int
    group: int
    name: str
    """Never the command line, which may hold secrets."""
    user: str
    status: str
    started: float
    cpu_s: float
    threads: int
    rss_bytes: int
    read_bytes: int | None
    written_bytes: int | None


class HostSample(NamedTuple):
    taken: float
    name: str
    cpus: int
    cpu_busy_s: float
    cpu_total_s: float
    memory_bytes: int
    memory_used_bytes: int
    processes: list[ProcessSample]


def sample_host() -> HostSample:
    processes = []
    for process in psutil.process_iter():
        # It may end, or turn out to be hidden from this user, at any moment.
        with suppress(psutil.Error, OSError), process.oneshot():
            # Group 0 is the kernel's own threads.
            if (group := os.getpgid(process.pid)) and process.status() != psutil.STATUS_ZOMBIE:
                processes.append(_sample_process(process, group))
    times, memory = psutil.cpu_times()._asdict(), psutil.virtual_memory()
    # Linux counts guest time in user time as well.
    total_s = sum(seconds for kind, seconds in times.items() if not kind.startswith("guest"))
    busy_s = total_s - times["idle"] - times.get("iowait", 0)
    used_bytes = memory.total - memory.available
    name, cpus = socket.gethostname(), psutil.cpu_count() or 1
    return HostSample(time.time(), name, cpus, busy_s, total_s, memory.total, used_bytes, processes)


def _sample_process(process: psutil.Process, group: int) -> ProcessSample:
    read_bytes = written_bytes = None
    if hasattr(process, "io_counters"):
        with suppress(psutil.AccessDenied):
            counters = process.io_counters()
            read_bytes, written_bytes = counters.read_bytes, counters.write_bytes
    times = process.cpu_times()
    return ProcessSample(
        process.pid,
        group,
        os.fsencode(process.name()).decode(errors="replace"),
        process.username(),
        process.status(),
        process.create_time(),
        times.user + times.system,
        process.num_threads(),
        process.memory_info().rss,
        read_bytes,
        written_bytes,
    )
