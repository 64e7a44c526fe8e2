"""Finds and samples the command's descendants."""

import os
from collections.abc import Collection, Iterable

from jobtop.report.usage import Reading, Usage, parent_of, read_process


def all_pids() -> set[int]:
    try:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208 (Paths cost 5 times more)
    except OSError:
        return set()


class Tree:
    def __init__(self, root_pid: int, earlier_pids: set[int]) -> None:
        self.members: dict[int, Reading] = {}
        """Once seen, a process stays a member even if it is orphaned."""
        self._root_pid = root_pid
        self._taken = 0.0
        self._known_pids = earlier_pids
        self._children: dict[int | None, list[int]] = {}
        self._gone_cpu_s, self._gone_disk_bytes = 0.0, 0
        """Of orphans that ended. What the others used passes to the parent that waits for them."""

    def sample(self, now: float) -> None:
        self._taken = now
        # Only new processes are asked who their parent is, so a crowded machine costs little more.
        pids, old = all_pids(), self.members
        self._children = _by_parent((pid, parent_of(pid)) for pid in pids - self._known_pids - {self._root_pid})
        self._known_pids = pids
        self.members = {}
        for pid in self._with_descendants({self._root_pid, *old}):
            reading = read_process(pid)
            # Pids are reused.
            if reading and old.get(pid, reading).started_after_boot_s == reading.started_after_boot_s:
                self.members[pid] = reading
        for pid in old.keys() - self.members.keys() - {self._root_pid}:
            if old[pid].parent not in old:
                self._gone_cpu_s += old[pid].cpu_s + old[pid].reaped_cpu_s
                self._gone_disk_bytes += old[pid].disk_bytes or 0
        self._children = _by_parent((pid, reading.parent) for pid, reading in self.members.items())

    def usage(self, pid: int) -> Usage:
        """Return what a member and its descendants use. The root answers for orphans too."""
        is_root = pid == self._root_pid
        readings = [self.members[each] for each in (self.members if is_root else self._with_descendants([pid]))]
        cpu_s = sum(reading.cpu_s + reading.reaped_cpu_s for reading in readings) + is_root * self._gone_cpu_s
        disks = [disk_bytes for reading in readings if (disk_bytes := reading.disk_bytes) is not None]
        return Usage(
            self._taken,
            cpu_s,
            sum(disks) + is_root * self._gone_disk_bytes if disks else None,
            sum(reading.rss_bytes or 0 for reading in readings),
            sum(reading.threads for reading in readings if reading.state != "exited"),
            round(cpu_s - self.members[pid].cpu_s, 3) if pid in self.members else cpu_s,
            len(readings) - (pid in self.members),
        )

    def _with_descendants(self, pids: Collection[int]) -> list[int]:
        found = dict.fromkeys(pids)
        waiting = list(pids)
        while waiting:
            fresh = [child for child in self._children.get(waiting.pop(), ()) if child not in found]
            found.update(dict.fromkeys(fresh))
            waiting += fresh
        return sorted(found)


def _by_parent(pairs: Iterable[tuple[int, int | None]]) -> dict[int | None, list[int]]:
    children: dict[int | None, list[int]] = {}
    for pid, parent in pairs:
        children.setdefault(parent, []).append(pid)
    return children
