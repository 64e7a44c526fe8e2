"""Samples this machine: its processes through /proc on Linux, and all else through psutil."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from jobtop.sampling import procfs
from jobtop.sampling.users import user_name

_LONGEST_NAME = 15
"""Linux cuts a process's name at this many bytes."""


class ProcessSample(NamedTuple):
    """One live process."""

    pid: int
    group: int
    name: str
    """The program's name. Never the command line, which may hold secrets."""
    user: str | None
    status: str
    start_clock: float
    """When it started, on the clock of `HostSample.clock`. With the pid, it identifies the process."""
    cpu_s: float
    threads: int | None
    rss_bytes: int | None
    read_bytes: int | None
    written_bytes: int | None
    reading: procfs.ProcessReading | None = None
    """Only on Linux."""


class HostSample(NamedTuple):
    """The machine at one moment."""

    sampled_at: float
    clock: float
    """The same moment in seconds since boot, which no setting of the time moves. Off Linux, `sampled_at`."""
    name: str
    cpus: int
    cpu_busy_s: float
    cpu_total_s: float
    memory_bytes: int
    memory_used_bytes: int
    processes: list[ProcessSample]
    hides_processes: bool = False


HIDDEN = "hidden"
"""The status of a process that was seen, still exists, and can no longer be read."""


def sample_host(previous: HostSample | None = None) -> HostSample:
    """Sample the machine and its processes. With `previous`, a process that has since become hidden is kept."""
    if psutil.LINUX:
        processes, hides_processes = list(_read_procfs()), procfs.is_hidden(1)
        if hides_processes and previous:
            processes += _newly_hidden(previous.processes, processes)
    else:
        processes, hides_processes = list(_read_psutil()), False
    now = time.time()
    times, memory = psutil.cpu_times()._asdict(), psutil.virtual_memory()
    # Linux counts guest time in user time as well.
    total_s = sum(seconds for kind, seconds in times.items() if not kind.startswith("guest"))
    return HostSample(
        sampled_at=now,
        clock=procfs.seconds_since_boot() if psutil.LINUX else now,
        name=socket.gethostname(),
        cpus=psutil.cpu_count() or 1,
        cpu_busy_s=total_s - times["idle"] - times.get("iowait", 0),
        cpu_total_s=total_s,
        memory_bytes=memory.total,
        memory_used_bytes=memory.total - memory.available,
        processes=processes,
        hides_processes=hides_processes,
    )


def _read_procfs() -> Iterator[ProcessSample]:
    for pid in procfs.list_pids():
        reading = procfs.read_process(pid)
        if reading and reading.state != "exited" and not reading.is_kernel_thread:
            yield ProcessSample(
                pid=pid,
                group=reading.group,
                name=_full_name(pid, reading.name),
                user=None if reading.uid is None else _user_name(reading.uid),
                status=procfs.overall_state(reading),
                start_clock=reading.started_after_boot_s,
                cpu_s=reading.cpu_s,
                threads=reading.threads,
                rss_bytes=reading.rss_bytes,
                read_bytes=reading.read_bytes,
                written_bytes=reading.written_bytes,
                reading=reading,
            )


def _newly_hidden(before: list[ProcessSample], visible: list[ProcessSample]) -> list[ProcessSample]:
    """Return the processes that were visible, and still exist but are now hidden."""
    pids = {process.pid for process in visible}
    return [
        process._replace(status=HIDDEN, threads=None, rss_bytes=None, reading=None)
        for process in before
        if process.pid not in pids and procfs.is_hidden(process.pid)
    ]


def _full_name(pid: int, name: str) -> str:
    """Complete a name that was cut, from the program's file. psutil would take it from the command line."""
    if len(name.encode()) >= _LONGEST_NAME:
        with suppress(OSError):
            program = _as_text(Path(f"/proc/{pid}/exe").readlink().name.removesuffix(" (deleted)"))
            # The cut may fall inside a character.
            if program.startswith(name.rstrip("\ufffd")):
                return program
    return name


@cache
def _user_name(uid: int) -> str:
    return user_name(uid) or str(uid)


def _read_psutil() -> Iterator[ProcessSample]:
    # Pid 0 is the kernel. `process_iter` would keep the start time of a pid that has been reused.
    for pid in filter(None, psutil.pids()):
        # It may end, or turn out to be hidden from this user, at any moment.
        with suppress(psutil.Error, OSError), (process := psutil.Process(pid)).oneshot():
            if process.status() != psutil.STATUS_ZOMBIE:
                yield _sample_process(process)


def _sample_process(process: psutil.Process) -> ProcessSample:
    read_bytes = written_bytes = None
    if hasattr(process, "io_counters"):
        with suppress(psutil.AccessDenied):
            counters = process.io_counters()
            read_bytes, written_bytes = counters.read_bytes, counters.write_bytes
    times = process.cpu_times()
    return ProcessSample(
        pid=process.pid,
        group=os.getpgid(process.pid),
        name=_as_text(process.name()),
        user=process.username(),
        status=process.status(),
        start_clock=process.create_time(),
        cpu_s=times.user + times.system,
        threads=process.num_threads(),
        rss_bytes=process.memory_info().rss,
        read_bytes=read_bytes,
        written_bytes=written_bytes,
    )


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
