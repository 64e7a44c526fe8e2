"""The program that `--attach` runs on each node of a job.

It prints each sample as JSON Lines, which `sources.slurm.attach.messages` describes. Each line is under 1 KiB, since
Slurm may cut a longer one and put another node's output in between. It ends when its input does, or falls silent.
"""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from jobtop.sampling.gpu_device import GpuReading
from jobtop.sampling.gpus import GpuMonitor, gpus_of_job, use_of
from jobtop.sampling.idleness import IdleTimer
from jobtop.sampling.procfs import cpu_percent, overall_state, seconds_since_boot
from jobtop.sampling.slurm_job import JobProcesses, Member, ranks_of
from jobtop.sampling.time_spent import TimeTracker

SILENCE_S = 8
_FIRST_INTERVAL_S = 0.5
"""The time between the first two samples, which CPU use is measured over."""
_FIRST_GPUS_WAIT_S = 1.5
_REST_PER_WORK = 200
"""Sampling takes 0.5% of a core. Where samples cost more, they come less often."""
_LONGEST_REST_S = 60
_FIGURES = ("threads", "page_ins", "rss_bytes", "rss_max_bytes", "swap_bytes", "read_bytes", "written_bytes")


class _Tracked:
    """What is remembered of one process between samples."""

    def __init__(self, *, is_new: bool) -> None:
        self.last: tuple[float, float] | None = (0, 0) if is_new else None
        """Its age and CPU time at the last sample."""
        self.time = TimeTracker(is_from_start=is_new)
        self.idle = IdleTimer()

    def cpu_percent(self, age_s: float, cpu_s: float) -> float | None:
        last, self.last = self.last, (age_s, cpu_s)
        if last is None:
            return None
        last_age_s, last_cpu_s = last
        return cpu_percent(cpu_s - last_cpu_s, age_s - last_age_s)


class NodeSampler:
    """Samples the job's processes and GPUs on this node."""

    def __init__(self, max_processes: int) -> None:
        self._max_processes = max_processes
        self._job = JobProcesses()
        self._tracked: dict[tuple[int, float], _Tracked] = {}
        self._began = seconds_since_boot()

    def sample(self, gpus: Sequence[GpuReading]) -> list[dict[str, Any]]:
        """Return one sample's messages, of which the last is its end."""
        members = self._job.sample()
        processes = list(self._process_messages(members, gpus))
        if len(processes) > self._max_processes:
            processes.sort(key=lambda each: (each["idle_s"] is None, -(each["cpu_percent"] or 0)))
        shown = processes[: self._max_processes]
        environments = [os.environ, *(member.environment for member in members.values())]
        held = gpus_of_job(gpus, members, environments)
        messages = shown + [{"type": "gpu", "gpu": gpu} for gpu in held]
        return [*messages, {"type": "end", "count": len(messages), "left_out": len(processes) - len(shown)}]

    def _process_messages(self, members: Mapping[int, Member], gpus: Sequence[GpuReading]) -> Iterator[dict[str, Any]]:
        now, ranks = seconds_since_boot(), ranks_of(members)
        first_of_rank = _first_of_each_rank(members, ranks)
        uses = {pid: use_of(gpus, pid) for pid in members}
        trees: dict[int, list[int]] = {}
        for pid, first in first_of_rank.items():
            trees.setdefault(first, []).append(pid)
        before, self._tracked = self._tracked, {}
        for pid, member in members.items():
            reading = member.reading
            started, state = reading.started_after_boot_s, overall_state(reading)
            tracked = before.get((pid, started)) or _Tracked(is_new=started > self._began)
            self._tracked[pid, started] = tracked
            tracked.time.add(reading, state, now - started)
            idle_s = None
            if pid in trees:
                cpu_s = sum(members[each].reading.cpu_s + members[each].reading.reaped_cpu_s for each in trees[pid])
                uses_gpu = any(uses[each].busy_percent for each in trees[pid])
                idle_s = tracked.idle.update(now - started, cpu_s, uses_gpu=uses_gpu)
            yield {
                "type": "process",
                "pid": pid,
                "parent_pid": reading.parent,
                "start_clock": started,
                "age_s": round(max(0, now - started), 2),
                "name": reading.name,
                "state": state,
                "step": member.step,
                "rank": ranks[pid],
                "idle_s": idle_s,
                "cpu_percent": tracked.cpu_percent(now - started, reading.cpu_s),
                "time_spent": tracked.time.recent(),
                "gpu_percent": uses[pid].busy_percent,
                "gpu_memory_bytes": uses[pid].memory_bytes,
                **{name: getattr(reading, name) for name in _FIGURES},
            }


def _first_of_each_rank(members: Mapping[int, Member], ranks: Mapping[int, int | None]) -> dict[int, int]:
    """Return, for each process that has a rank, the oldest process of that rank in its step."""
    oldest: dict[tuple[str, int | None], int] = {}
    return {
        pid: oldest.setdefault((member.step, ranks[pid]), pid)
        for pid, member in members.items()
        if ranks[pid] is not None
    }


def _load_nvml() -> Any:
    # Not every build of Python has ctypes.
    from jobtop.sampling.nvml import Nvml

    return Nvml()


def _print(messages: Sequence[dict[str, Any]]) -> None:
    node = os.environ.get("SLURMD_NODENAME")
    for message in messages:
        known = {name: value for name, value in message.items() if value is not None}
        line = json.dumps({**known, "node": node}, separators=(",", ":"), ensure_ascii=False)
        sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def _sample_for_ever(interval_s: float, max_processes: int) -> None:
    try:
        sampler, gpus = NodeSampler(max_processes), GpuMonitor(_load_nvml)
        sampler.sample([])
        time.sleep(_FIRST_INTERVAL_S)
        gpus.has_read.wait(_FIRST_GPUS_WAIT_S)
        while True:
            began_s = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
            messages = sampler.sample(gpus.latest())
            work_s = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) - began_s
            rest_s = max(interval_s, min(_LONGEST_REST_S, _REST_PER_WORK * work_s))
            messages[-1]["next_in_s"] = rest_s
            _print(messages)
            time.sleep(rest_s)
    except Exception as error:
        with suppress(OSError):
            _print([{"type": "failure", "reason": f"the sampler failed: {error!r}"[:200]}])
    os._exit(0)


def main(interval_s: float, max_processes: int) -> None:
    """Sample in a thread, so that nothing that a sample waits for can keep this program alive."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        # If the job runs out of memory, the sampler goes first.
        file.write("1000")
    threading.Thread(target=_sample_for_ever, args=[interval_s, max_processes], daemon=True).start()
    signal.alarm(SILENCE_S)
    while sys.stdin.buffer.readline():
        signal.alarm(SILENCE_S)
    os._exit(0)
