"""Which file lock a process is blocked on."""

import os
import re

from jobtop.sampling.procfs import list_proc_folder, read_proc_file

_LOCK_FUNCTIONS = re.compile(rb"lock_inode_wait|lock_file_wait|setlk")
"""Where in the kernel such a process sleeps."""
_MAX_PATH_CHARS = 100
_MAX_DESCRIPTORS = 1024
_MAX_LOCKS_BYTES = 2**18
"""How much of /proc/locks is read: about 4,000 locks."""


def awaited_lock(pid: int) -> str | None:
    """Return the path of the file whose lock a process's main thread waits for, if there is one."""
    # Reading /proc/locks briefly stops all locking on the machine, so it is done only for a process that does wait.
    if not _LOCK_FUNCTIONS.search(read_proc_file(pid, "wchan")):
        return None
    waiter = re.search(rb"-> \w+ +\w+ +\w+ +%d +\w+:\w+:(\d+) " % pid, _read_locks())
    if waiter is None:
        return None
    # Asking the file itself for its inode could hang on a dead mount.
    for descriptor in list_proc_folder(pid, "fd")[:_MAX_DESCRIPTORS]:
        if b"\nino:\t%s\n" % waiter[1] in read_proc_file(pid, f"fdinfo/{descriptor}"):
            try:
                path = os.readlink(f"/proc/{pid}/fd/{descriptor}".encode()).decode(errors="replace")
            except OSError:
                break
            return path if len(path) <= _MAX_PATH_CHARS else "…" + path[1 - _MAX_PATH_CHARS :]
    return "inode " + waiter[1].decode()


def _read_locks() -> bytes:
    """Return the start of /proc/locks. It comes a page at a time, which `read_proc_file` would take for its end."""
    try:
        with open("/proc/locks", "rb") as file:
            return file.read(_MAX_LOCKS_BYTES)
    except OSError:
        return b""
