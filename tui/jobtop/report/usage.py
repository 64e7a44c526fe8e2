"""What a process uses, from Linux's /proc. Elsewhere nothing is read, and the figures stay unknown.

psutil has no cheap way to swap, page-ins or the kernel's own peak, and the reporter must not import it.
"""

import os
import re
import time
from typing import Any, NamedTuple

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_MEMORY = re.compile(rb"\nVmHWM:\s+(\d+) kB\nVmRSS:\s+(\d+).*?\nVmSwap:\s+(\d+)", re.DOTALL)
_DISK = re.compile(rb"\nread_bytes: (\d+)\nwrite_bytes: (\d+)")
_STATES = {b"R": "running", b"D": "disk-sleep", b"T": "stopped", b"t": "stopped", b"Z": "exited", b"X": "exited"}


class Reading(NamedTuple):
    pid: int
    parent: int
    name: str
    """Never the command line, which may hold secrets."""
    state: str
    started_after_boot_s: float
    cpu_s: float
    reaped_cpu_s: float
    """Of the children that it has waited for. The kernel adds their disk use to its own."""
    has_reaped: bool
    threads: int
    page_ins: int
    rss_max_bytes: int | None
    rss_bytes: int | None
    swap_bytes: int | None
    read_bytes: int | None
    written_bytes: int | None

    @property
    def started(self) -> float:
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + self.started_after_boot_s

    @property
    def disk_bytes(self) -> int | None:
        return None if self.read_bytes is None or self.written_bytes is None else self.read_bytes + self.written_bytes

    def figures(self) -> dict[str, Any]:
        """Return the fields of a process event that one reading fills."""
        fields = ("threads", "page_ins", "rss_max_bytes", "rss_bytes", "swap_bytes", "read_bytes", "written_bytes")
        return {field: getattr(self, field) for field in fields}


class Usage(NamedTuple):
    """Of one or more processes at a moment. CPU and disk are sums so far; 0 memory or threads means unknown."""

    taken: float
    cpu_s: float
    disk_bytes: int | None = None
    rss_bytes: int = 0
    threads: int = 0
    children_cpu_s: float = 0
    children: int = 0

    def with_peaks_of(self, other: "Usage") -> "Usage":
        return self._replace(
            rss_bytes=max(self.rss_bytes, other.rss_bytes),
            threads=max(self.threads, other.threads),
            children=max(self.children, other.children),
        )


def profile(first: Usage, last: Usage) -> dict[str, Any]:
    """Return a phase's figures. `last` holds its peaks."""
    figures: dict[str, Any] = {"rss_bytes": last.rss_bytes, "threads": last.threads}
    figures = {field: peak for field, peak in figures.items() if peak}
    if (elapsed_s := last.taken - first.taken) > 0:
        figures["cpu_percent"] = round(100 * max(0, last.cpu_s - first.cpu_s) / elapsed_s, 1)
        if first.disk_bytes is not None and last.disk_bytes is not None:
            figures["disk_bytes_per_s"] = round(max(0, last.disk_bytes - first.disk_bytes) / elapsed_s)
    return figures


def read_proc(pid: int, name: str) -> bytes:
    """Return nothing if the process has gone or is hidden. File objects would cost as much again as the reading."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 16384)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def parent_of(pid: int) -> int | None:
    fields = read_proc(pid, "stat").rpartition(b")")[2].split(maxsplit=2)
    return int(fields[1]) if fields else None


def read_process(pid: int) -> Reading | None:
    head, _, tail = read_proc(pid, "stat").rpartition(b")")
    if not tail:
        return None
    # proc(5) numbers these from 3.
    stat = tail.split(maxsplit=20)
    memory, disk = _MEMORY.search(read_proc(pid, "status")), _DISK.search(read_proc(pid, "io"))
    threads, state = int(stat[17]), _STATES.get(stat[0], "sleeping")
    return Reading(
        pid,
        int(stat[1]),
        head.partition(b"(")[2].decode(errors="replace"),
        # A main thread can end before the others.
        "running" if state == "exited" and threads > 1 else state,
        int(stat[19]) / _TICKS_PER_S,
        (int(stat[11]) + int(stat[12])) / _TICKS_PER_S,
        (int(stat[13]) + int(stat[14])) / _TICKS_PER_S,
        stat[8] != b"0",
        threads,
        int(stat[9]),
        memory and int(memory[1]) * 1024,
        memory and int(memory[2]) * 1024,
        memory and int(memory[3]) * 1024,
        disk and int(disk[1]),
        disk and int(disk[2]),
    )
