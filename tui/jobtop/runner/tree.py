"""Finds and samples the command's descendants."""

from collections.abc import Collection, Iterable

from jobtop.report.resources import ResourceSample
from jobtop.sampling.procfs import ProcessReading, is_hidden, list_pids, parent_of, read_process, shows_our_pids


class ProcessTree:
    """A command's processes, as of the last sample."""

    def __init__(self, root_pid: int, earlier_pids: dict[int, int]) -> None:
        """`earlier_pids` is `list_pids` from before the command started."""
        self.members: dict[int, ProcessReading] = {}
        """Once seen, a process stays a member even if it is orphaned."""
        self.hidden: dict[int, ProcessReading] = {}
        """The last readings of members that still run, but that /proc no longer shows."""
        self._root_pid = root_pid
        self._can_read = shows_our_pids()
        self._sampled_at = 0.0
        self._known_pids = earlier_pids
        self._children: dict[int | None, list[int]] = {}
        self._gone_cpu_s, self._gone_disk_bytes = 0.0, 0
        """What the orphans that have ended used. What other processes used passes to the parent that waits for them."""

    def sample(self, now: float) -> None:
        """Read every member again, add new descendants, and drop those that have gone."""
        self._sampled_at = now
        if not self._can_read:
            return
        pids, old = list_pids(), self.hidden | self.members
        self.members, self.hidden, reused = {}, {}, set()
        for pid in {self._root_pid, *old}:
            if (reading := read_process(pid)) is None:
                if pid in old and is_hidden(pid):
                    self.hidden[pid] = old[pid]
            elif old.get(pid, reading).started_after_boot_s == reading.started_after_boot_s:
                self.members[pid] = reading
            else:
                reused.add(pid)
        # Left for the next sample to find, so that this one shows the end of the pid's earlier process.
        pids = {pid: inode for pid, inode in pids.items() if pid not in reused}
        self._add_descendants({pid for pid, _ in pids.items() - self._known_pids.items()})
        self._known_pids = pids
        for pid in old.keys() - self.members.keys() - self.hidden.keys() - {self._root_pid}:
            if old[pid].parent not in old:
                self._gone_cpu_s += old[pid].cpu_s + old[pid].reaped_cpu_s
                self._gone_disk_bytes += old[pid].disk_bytes or 0
        self.members = dict(sorted(self.members.items()))
        self._children = _by_parent((pid, reading.parent) for pid, reading in self.members.items())

    def _add_descendants(self, new_pids: set[int]) -> None:
        """Add the new processes that descend from a member. Only they are read, so a crowded machine costs little."""
        known = {self._root_pid, *self.members, *self.hidden}
        self._children = _by_parent((pid, parent_of(pid)) for pid in new_pids - known)
        for pid in self._with_descendants(known):
            if pid not in known and (reading := read_process(pid)):
                self.members[pid] = reading

    def resources_of(self, pid: int) -> ResourceSample:
        """Return what a member and its descendants use. Orphans count towards the root."""
        is_root = pid == self._root_pid
        pids = self.members if is_root else self._with_descendants([pid])
        readings = [self.members[member] for member in pids]
        cpu_s = sum(reading.cpu_s + reading.reaped_cpu_s for reading in readings)
        known_disk_bytes = [reading.disk_bytes for reading in readings if reading.disk_bytes is not None]
        disk_bytes = sum(known_disk_bytes)
        if is_root:
            cpu_s += self._gone_cpu_s
            disk_bytes += self._gone_disk_bytes
        own = self.members.get(pid)
        return ResourceSample(
            ts=self._sampled_at,
            cpu_s=cpu_s,
            disk_bytes=disk_bytes if known_disk_bytes else None,
            rss_bytes=sum(reading.rss_bytes or 0 for reading in readings),
            threads=sum(reading.threads for reading in readings if reading.state != "exited"),
            children_cpu_s=cpu_s if own is None else round(cpu_s - own.cpu_s, 3),
            children=len(readings) if own is None else len(readings) - 1,
        )

    def _with_descendants(self, pids: Collection[int]) -> list[int]:
        found = dict.fromkeys(pids)
        waiting = list(pids)
        while waiting:
            new = [child for child in self._children.get(waiting.pop(), ()) if child not in found]
            found.update(dict.fromkeys(new))
            waiting += new
        return sorted(found)


def _by_parent(pairs: Iterable[tuple[int, int | None]]) -> dict[int | None, list[int]]:
    children: dict[int | None, list[int]] = {}
    for pid, parent in pairs:
        children.setdefault(parent, []).append(pid)
    return children
