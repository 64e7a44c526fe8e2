"""Where a process's time goes: on a CPU, waiting for one, waiting for disk, or asleep.

The kernel counts the first two exactly. The rest is divided by the state that the process is found in at each sample.
With several threads, a process counts as running or waiting for a CPU whenever any of them is.
"""

from collections import Counter
from typing import TYPE_CHECKING

from jobtop.sampling.locks import awaited_lock
from jobtop.sampling.procfs import ProcessReading, list_proc_folder, read_proc_file

if TYPE_CHECKING:
    from jobtop.protocol.events import TimeSpent

PERIOD_S = 60
"""The recent shares cover the present period of this length and the one before."""
_SHORTEST_S = 0.15
"""CPU time is counted in hundredths of a second."""


class TimeTracker:
    """Divides one process's time between readings into kinds."""

    def __init__(self, *, is_from_start: bool) -> None:
        """With `is_from_start`, the first reading counts too, for the time since the process started."""
        self._is_from_start = is_from_start
        self._age_s = self._cpu_s = self._cpu_wait_s = 0.0
        self._schedstat: bytes | None = None
        self._is_cpu_wait_known = False
        self._was_in_disk_wait = False
        self._lock: str | None = None
        self._last_lock: str | None = None
        self._earlier: Counter[str] = Counter()
        self._present: Counter[str] = Counter()
        self._overall: Counter[str] = Counter()

    def add(self, reading: ProcessReading, state: str, age_s: float) -> None:
        """Add a reading, with the `overall_state` of the process and how long it has lived."""
        elapsed_s, is_first = age_s - self._age_s, self._schedstat is None
        if elapsed_s < _SHORTEST_S and (self._is_from_start or not is_first):
            return
        cpu_s = max(0, reading.cpu_s - self._cpu_s)
        cpu_wait_s = self._read_cpu_wait(reading, has_used_cpu=cpu_s > 0)
        self._age_s, self._cpu_s = age_s, reading.cpu_s
        if state not in ("running", "exited"):
            self._was_in_disk_wait = state == "disk-sleep"
        if is_first and not self._is_from_start:
            return
        scale = min(1, elapsed_s / (cpu_s + cpu_wait_s or 1e-9))
        rest_s = max(0, elapsed_s - cpu_s - cpu_wait_s)
        spent_s = {
            "all": elapsed_s,
            "cpu": scale * cpu_s,
            "cpu_wait": scale * cpu_wait_s,
            "disk_wait" if self._was_in_disk_wait else "asleep": rest_s,
            "lock": rest_s if self._lock else 0,
        }
        if self._present["all"] >= 1000 * PERIOD_S:
            self._earlier, self._present = self._present, Counter()
        for kind, seconds in spent_s.items():
            self._present[kind] += round(1000 * seconds)
            self._overall[kind] += round(1000 * seconds)

    def recent(self) -> "TimeSpent | None":
        """Return the shares of the last minute or two."""
        return self._shares(self._earlier + self._present)

    def overall(self) -> "TimeSpent | None":
        """Return the shares of all the time that was seen."""
        return self._shares(self._overall)

    def _read_cpu_wait(self, reading: ProcessReading, *, has_used_cpu: bool) -> float:
        """Return how long its threads have waited for a CPU since the last call, and look for an awaited lock."""
        schedstat, before = read_proc_file(reading.pid, "schedstat"), self._schedstat
        self._schedstat = schedstat
        if schedstat == before and not has_used_cpu:
            return 0
        self._lock = awaited_lock(reading.pid) if reading.state == "sleeping" else None
        self._last_lock = self._lock or self._last_lock
        texts = [schedstat]
        if reading.threads > 1:
            threads = list_proc_folder(reading.pid, "task")
            texts = [read_proc_file(reading.pid, f"task/{thread}/schedstat") for thread in threads]
        # Nanoseconds on a CPU, nanoseconds waiting for one, and turns. A kernel that does not count them gives 0 turns.
        counts = [fields for fields in map(bytes.split, texts) if len(fields) == 3 and fields[2] != b"0"]
        if not counts:
            return 0
        total_s, before_s = sum(int(fields[1]) for fields in counts) / 1e9, self._cpu_wait_s
        self._cpu_wait_s, self._is_cpu_wait_known = total_s, True
        return max(0, total_s - before_s)

    def _shares(self, spent_ms: "Counter[str]") -> "TimeSpent | None":
        if not spent_ms["all"]:
            return None

        def percent(kind: str) -> int:
            return round(100 * spent_ms[kind] / spent_ms["all"])

        shares: TimeSpent = {"on_cpu_percent": percent("cpu"), "disk_wait_percent": percent("disk_wait")}
        # Without the kernel's count, a wait for a CPU cannot be told from sleep.
        if self._is_cpu_wait_known:
            shares["cpu_wait_percent"], shares["asleep_percent"] = percent("cpu_wait"), percent("asleep")
        if self._last_lock and percent("lock"):
            shares["lock"], shares["lock_percent"] = self._last_lock, percent("lock")
        return shares
