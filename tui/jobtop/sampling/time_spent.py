"""Where a process's time goes: on a CPU, waiting for one, waiting for disk, or asleep.

The kernel counts the first two exactly. The rest is divided by the state that the process is found in at each sample.
With several threads, a process counts as running or waiting for a CPU whenever any of them is.
"""

from typing import TYPE_CHECKING

from jobtop.sampling.locks import awaited_lock
from jobtop.sampling.procfs import ProcessReading, list_proc_folder, read_proc_file

if TYPE_CHECKING:
    from jobtop.protocol.events import TimeSpent

PERIOD_S = 60
"""The recent shares cover the present period of this length and the one before."""
_SHORTEST_S = 0.15
"""The least time that is measured over, since CPU time is counted in hundredths of a second."""


class TimeTracker:
    """Divides one process's time between readings into kinds."""

    def __init__(self, *, is_from_start: bool) -> None:
        """With `is_from_start`, the first reading counts too, for the time since the process started."""
        self._is_from_start = is_from_start
        self._age_s = self._cpu_wait_s = 0.0
        self._last: ProcessReading | None = None
        self._is_cpu_wait_known = False
        self._was_in_disk_wait = False
        self._lock: str | None = None
        self._last_lock: str | None = None
        self._overall_s = dict.fromkeys(("all", "cpu", "cpu_wait", "disk_wait", "asleep", "lock"), 0.0)
        self._before_last_period_s = self._before_period_s = self._overall_s.copy()

    def add(self, reading: ProcessReading, state: str, age_s: float) -> None:
        """Add a reading, with the `overall_state` of the process and how long it has lived."""
        last, elapsed_s = self._last, age_s - self._age_s
        if elapsed_s < _SHORTEST_S and (self._is_from_start or last is not None):
            return
        self._last, self._age_s = reading, age_s
        cpu_s, cpu_wait_s = max(0, reading.cpu_s - (last.cpu_s if last else 0)), 0.0
        # Most processes have slept since the last reading, and need no further look.
        if last is None or cpu_s or state == "running" or reading.switches != last.switches:
            cpu_wait_s = self._read_cpu_wait(reading)
            self._lock = awaited_lock(reading.pid) if reading.state == "sleeping" else None
            self._last_lock = self._lock or self._last_lock
        if state not in ("running", "exited"):
            self._was_in_disk_wait = state == "disk-sleep"
        if last is not None or self._is_from_start:
            self._count(elapsed_s, cpu_s, cpu_wait_s)

    def recent(self) -> "TimeSpent | None":
        """Return the shares of the last minute or two."""
        return self._shares({kind: total - self._before_last_period_s[kind] for kind, total in self._overall_s.items()})

    def overall(self) -> "TimeSpent | None":
        """Return the shares of all the time that was seen."""
        return self._shares(self._overall_s)

    def _count(self, elapsed_s: float, cpu_s: float, cpu_wait_s: float) -> None:
        spent_s = self._overall_s
        if spent_s["all"] - self._before_period_s["all"] >= PERIOD_S:
            self._before_last_period_s, self._before_period_s = self._before_period_s, spent_s.copy()
        scale = elapsed_s / max(elapsed_s, cpu_s + cpu_wait_s)
        rest_s = max(0, elapsed_s - cpu_s - cpu_wait_s)
        spent_s["all"] += elapsed_s
        spent_s["cpu"] += scale * cpu_s
        spent_s["cpu_wait"] += scale * cpu_wait_s
        spent_s["disk_wait" if self._was_in_disk_wait else "asleep"] += rest_s
        spent_s["lock"] += rest_s if self._lock else 0

    def _read_cpu_wait(self, reading: ProcessReading) -> float:
        """Return how long its threads have waited for a CPU since the last call."""
        names = ["schedstat"]
        if reading.threads > 1:
            names = [f"task/{thread}/schedstat" for thread in list_proc_folder(reading.pid, "task")]
        texts = [read_proc_file(reading.pid, name) for name in names]
        # Nanoseconds on a CPU, nanoseconds waiting for one, and turns. A kernel that does not count them gives 0 turns.
        counts = [fields for fields in map(bytes.split, texts) if len(fields) == 3 and fields[2] != b"0"]
        if not counts:
            return 0
        total_s, before_s = sum(int(fields[1]) for fields in counts) / 1e9, self._cpu_wait_s
        self._cpu_wait_s, self._is_cpu_wait_known = total_s, True
        return max(0, total_s - before_s)

    def _shares(self, spent_s: dict[str, float]) -> "TimeSpent | None":
        if not spent_s["all"]:
            return None

        def percent(kind: str) -> int:
            return round(100 * spent_s[kind] / spent_s["all"])

        shares: TimeSpent = {"on_cpu_percent": percent("cpu"), "disk_wait_percent": percent("disk_wait")}
        # Without the kernel's count, a wait for a CPU cannot be told from sleep.
        if self._is_cpu_wait_known:
            shares["cpu_wait_percent"], shares["asleep_percent"] = percent("cpu_wait"), percent("asleep")
        if self._last_lock and percent("lock"):
            shares["lock"], shares["lock_percent"] = self._last_lock, percent("lock")
        return shares
