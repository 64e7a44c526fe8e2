"""Reads processes from Linux's /proc. Elsewhere nothing is read.

psutil has no cheap way to swap, page-ins or the kernel's own peak, and the reporter must not import it.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_CLOCK_BOOTTIME = 7
"""`time.CLOCK_BOOTTIME`, which Python has only from 3.7."""
_SHORTEST_CPU_SPAN_S = 0.1
"""The least time over which CPU use is worked out, since CPU time is counted in hundredths of a second."""
_READ_BYTES = 16384
_MEMORY = re.compile(rb"\nVmHWM:\s+(\d+) kB\nVmRSS:\s+(\d+).*?\nVmSwap:\s+(\d+)", re.DOTALL)
_USER = re.compile(rb"\nUid:\s+(\d+)")
_SWITCHES = re.compile(rb"\nvoluntary_ctxt_switches:\s+(\d+)")
_DISK = re.compile(rb"\nread_bytes: (\d+)\nwrite_bytes: (\d+)")
_PF_KTHREAD = 0x00200000
_STATES = {
    b"R": "running",
    b"S": "sleeping",
    b"D": "disk-sleep",
    b"T": "stopped",
    b"t": "tracing-stop",
    b"Z": "exited",
    b"X": "exited",
    b"P": "parked",
    b"I": "idle",
    # Only kernels before 3.14 have these.
    b"x": "exited",
    b"K": "wake-kill",
    b"W": "waking",
}


class ProcessReading(NamedTuple):
    """What /proc shows of one process at one moment."""

    pid: int
    parent: int
    group: int
    """0 where the group's leader is outside this pid namespace."""
    uid: int | None
    is_kernel_thread: bool
    name: str
    """The program's name. Never the command line, which may hold secrets."""
    state: str
    """The state of the first thread that is still alive. `overall_state` asks them all."""
    started_after_boot_s: float
    cpu_s: float
    reaped_cpu_s: float
    """The CPU time of the children that it has waited for. The kernel adds their disk use to its own."""
    has_reaped: bool
    threads: int
    page_ins: int
    rss_max_bytes: int | None
    rss_bytes: int | None
    swap_bytes: int | None
    read_bytes: int | None
    written_bytes: int | None
    switches: int | None
    """How often its main thread has gone to sleep."""

    @property
    def started(self) -> float:
        """When it started, in epoch seconds."""
        return time.time() - seconds_since_boot() + self.started_after_boot_s

    @property
    def disk_bytes(self) -> int | None:
        """The bytes read and written together, if they may be read."""
        return None if self.read_bytes is None or self.written_bytes is None else self.read_bytes + self.written_bytes


def seconds_since_boot() -> float:
    """Return the time on the clock that /proc gives start times by. It counts time spent suspended."""
    return time.clock_gettime(_CLOCK_BOOTTIME)


def cpu_percent(cpu_s: float, elapsed_s: float) -> float | None:
    """Return CPU time as a percent of one core, or None if too little time has passed to tell."""
    return round(100 * max(0, cpu_s) / elapsed_s, 1) if elapsed_s >= _SHORTEST_CPU_SPAN_S else None


def shows_our_pids() -> bool:
    """Whether /proc numbers processes as this one does. In a new pid namespace it may still be the outer one's."""
    try:
        return os.readlink("/proc/self") == str(os.getpid())
    except OSError:
        return False


def pid_namespace() -> str | None:
    """Return a name for this process's machine and pid namespace, within which a pid means one process."""
    try:
        return os.uname().nodename + " " + os.readlink("/proc/self/ns/pid")
    except OSError:
        return None


def list_pids() -> dict[int, int]:
    """Return each pid with its folder's inode number, which changes when the pid is reused."""
    try:
        with os.scandir("/proc") as entries:
            return {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}
    except OSError:
        return {}


def read_proc_file(pid: int | str, name: str) -> bytes:
    """Return the content of /proc/PID/NAME, or no bytes if the process has gone or is hidden.

    It uses no file object, which would cost as much again as the read.
    """
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            content = block = os.read(descriptor, _READ_BYTES)
            # A status lists every group of the user's.
            while len(block) == _READ_BYTES:
                block = os.read(descriptor, _READ_BYTES)
                content += block
            return content
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def list_proc_folder(pid: int | str, name: str) -> list[str]:
    """Return the names in /proc/PID/NAME, or none if the process has gone or is hidden."""
    try:
        return os.listdir(f"/proc/{pid}/{name}")
    except OSError:
        return []


def read_environment(pid: int, names: Iterable[str]) -> dict[str, str]:
    """Return some of the variables that a process was started with. The others may hold secrets, and are not kept."""
    entries = (entry.partition(b"=") for entry in read_proc_file(pid, "environ").split(b"\0"))
    wanted = set(map(str.encode, names))
    return {name.decode(): value.decode(errors="replace") for name, _, value in entries if name in wanted}


def parent_of(pid: int) -> int | None:
    """Return the pid of a process's parent, or None if the process cannot be read."""
    fields = read_proc_file(pid, "stat").rpartition(b")")[2].split(maxsplit=2)
    return int(fields[1]) if fields else None


def read_process(pid: int | str = "self") -> ProcessReading | None:
    """Read a process, by default this one. Return None if it has gone or is hidden."""
    # The name, in brackets, may hold any byte but NUL.
    head, _, tail = read_proc_file(pid, "stat").rpartition(b")")
    if not tail:
        return None
    number, _, name = head.partition(b" (")
    # proc(5) numbers these from 3.
    stat = tail.split(maxsplit=20)
    state, threads, status_file = _state_of(stat[0]), int(stat[17]), "status"
    if state == "exited" and threads > 1:
        # The main thread has ended before the others, and only they still show the memory.
        live_thread = next(_live_threads(pid), None)
        if live_thread is not None:
            thread, state = live_thread
            threads, status_file = threads - 1, f"task/{thread}/status"
    status, disk = read_proc_file(pid, status_file), _DISK.search(read_proc_file(pid, "io"))
    memory, user = _MEMORY.search(status), _USER.search(status)
    switches = _SWITCHES.search(status)
    return ProcessReading(
        pid=int(number),
        parent=int(stat[1]),
        group=int(stat[2]),
        uid=int(user[1]) if user else None,
        is_kernel_thread=bool(int(stat[6]) & _PF_KTHREAD),
        name=name.decode(errors="replace"),
        # With no threads, it was being reaped as it was read, and its other fields are blank.
        state=state if threads else "exited",
        started_after_boot_s=int(stat[19]) / _TICKS_PER_S,
        cpu_s=(int(stat[11]) + int(stat[12])) / _TICKS_PER_S,
        reaped_cpu_s=(int(stat[13]) + int(stat[14])) / _TICKS_PER_S,
        has_reaped=stat[8] != b"0",
        threads=threads,
        page_ins=int(stat[9]),
        rss_max_bytes=int(memory[1]) * 1024 if memory else None,
        rss_bytes=int(memory[2]) * 1024 if memory else None,
        swap_bytes=int(memory[3]) * 1024 if memory else None,
        read_bytes=int(disk[1]) if disk else None,
        written_bytes=int(disk[2]) if disk else None,
        switches=int(switches[1]) if switches else None,
    )


def overall_state(reading: ProcessReading) -> str:
    """Return the state of a process's busiest thread. The main thread often only waits for the others."""
    state = reading.state
    if reading.threads > 1 and state not in ("running", "exited"):
        for _, thread_state in _live_threads(reading.pid):
            if thread_state == "running":
                return thread_state
            if thread_state == "disk-sleep":
                state = thread_state
    return state


def signal_set(pid: int, field: str) -> set[int]:
    """Return the signals in one of the masks of a process's status, such as SigIgn."""
    found = re.search(rb"\n%s:\s+(\w+)" % field.encode(), read_proc_file(pid, "status"))
    mask = int(found[1], 16) if found else 0
    return {bit + 1 for bit in range(mask.bit_length()) if mask & (1 << bit)}


def is_hidden(pid: int) -> bool:
    """Whether a process exists that /proc does not show. With hidepid, a setuid program of one's own is hidden too."""
    if read_proc_file(pid, "stat") or not shows_our_pids():
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def has_ended(pid: int) -> bool:
    """Return whether a process has exited, even if it has not been reaped. A hidden one has not."""
    reading = read_process(pid)
    return not is_hidden(pid) if reading is None else reading.state == "exited"


def _state_of(letter: bytes) -> str:
    return _STATES.get(letter, "unknown")


def _live_threads(pid: int | str) -> Iterator[tuple[str, str]]:
    """Yield the id and state of each of a process's threads that has not exited."""
    for thread in list_proc_folder(pid, "task"):
        letter = read_proc_file(pid, f"task/{thread}/stat").rpartition(b") ")[2][:1]
        if letter and _state_of(letter) != "exited":
            yield thread, _state_of(letter)
