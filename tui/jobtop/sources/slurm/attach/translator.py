"""Turns the samples of one job's nodes into processes."""

from collections.abc import Iterator, Mapping
from typing import Any

from jobtop.protocol.events import Process, replace
from jobtop.sampling.idleness import IDLE_SHARE
from jobtop.sources.slurm.attach.messages import NodeSample, SampledProcess
from jobtop.sources.slurm.steps import rank_id

MAX_ENDED = 1000
"""Ranks that have ended stay as rows, up to this many. Other processes go when they end."""
_IDLE_SLACK_S = 10
"""A sampler's count of idle time starts a little after the attach, and is rounded down."""
_NO_FIGURES: dict[str, Any] = dict.fromkeys(
    ("cpu_percent", "rss_bytes", "swap_bytes", "threads", "idle_s", "gpu_percent", "gpu_memory_bytes", "gpu_devices")
)
_Key = tuple[int, float]
"""A pid and its start."""


class SampleTranslator:
    """The rows of one job's sampled processes. Their ids sort each under its step, and each child under its rank."""

    def __init__(self, job_id: str, known_idle_s: Mapping[str, float], now: float) -> None:
        """`known_idle_s` is for how long sstat had seen some ranks idle, by id."""
        self._job_id = job_id
        self._known_idle_s = dict(known_idle_s)
        self._began = now
        self._live: dict[str, dict[_Key, Process]] = {}
        """By node."""
        self._ended: dict[str, Process] = {}
        self._ids: set[str] = set()

    def live_rows(self) -> Iterator[Process]:
        """Yield every process that has not been seen to end."""
        for rows in self._live.values():
            yield from rows.values()

    def events(self, sample: NodeSample, now: float) -> Iterator[Process]:
        """Yield the processes of a new sample, and the end of those that it lacks."""
        before = self._live.get(sample.node, {})
        rows: dict[_Key, Process] = {}
        ids_by_pid: dict[int, str] = {}
        for each in sample.processes:
            key = each.pid, each.start_clock
            row = rows[key] = self._row(each, before.get(key), ids_by_pid.get(each.parent_pid), now)
            ids_by_pid[each.pid] = row.id
        if not rows:
            empty = Process(job=self._job_id, id=f"{self._job_id}@{sample.node}", node=sample.node, state="idle")
            rows[0, 0] = replace(empty, reason="the job has no process here", stale=None, gpu_devices=None)
        if sample.gpus:
            first = next(iter(rows))
            rows[first] = replace(rows[first], gpu_devices=sample.gpus)
        self._live[sample.node] = rows
        for key in before.keys() - rows.keys():
            yield from self._end(before[key], now, has_ended=not sample.left_out)
        yield from rows.values()

    def stale_events(self, node: str, reason: str) -> Iterator[Process]:
        """Yield a node's processes as stale."""
        rows = self._live.get(node, {})
        for key, row in rows.items():
            rows[key] = replace(row, stale=True, reason=reason)
        yield from rows.values()

    def removal_events(self, node: str | None = None) -> Iterator[Process]:
        """Remove one node's live rows, or else every row."""
        if node is None:
            rows = [*self.live_rows(), *self._ended.values()]
            self._live, self._ended = {}, {}
        else:
            rows = list(self._live.pop(node, {}).values())
        yield from map(self._removal, rows)

    def _row(self, sampled: SampledProcess, old: Process | None, parent_id: str | None, now: float) -> Process:
        is_rank = sampled.idle_s is not None
        process_id = old.id if old else self._new_id(sampled, is_rank=is_rank)
        step_id = f"{self._job_id}.{sampled.step}"
        return Process(
            job=self._job_id,
            id=process_id,
            parent=step_id if is_rank else parent_id or step_id,
            name=sampled.name,
            role="worker" if is_rank else None,
            rank=sampled.rank,
            node=sampled.node,
            pid=sampled.pid,
            state=sampled.state,
            reason=None,
            stale=None,
            run_started=old.run_started if old else round(now - sampled.age_s, 2),
            run_ended=None,
            cpu_percent=sampled.cpu_percent,
            threads=sampled.threads,
            page_ins=sampled.page_ins,
            rss_bytes=sampled.rss_bytes,
            rss_max_bytes=sampled.rss_max_bytes,
            swap_bytes=sampled.swap_bytes,
            read_bytes=sampled.read_bytes,
            written_bytes=sampled.written_bytes,
            idle_s=self._idle_s(process_id, sampled, now),
            time_spent=sampled.time_spent,
            gpu_percent=sampled.gpu_percent,
            gpu_memory_bytes=sampled.gpu_memory_bytes,
            gpu_devices=None,
        )

    def _new_id(self, sampled: SampledProcess, *, is_rank: bool) -> str:
        step_id = f"{self._job_id}.{sampled.step}"
        prefix = step_id if sampled.rank is None else rank_id(step_id, sampled.rank)
        choices = [f"{prefix}/{sampled.pid}", f"{prefix}/{sampled.pid}@{sampled.node}"]
        if is_rank:
            choices.insert(0, prefix)
        process_id = next((each for each in choices if each not in self._ids), f"{choices[-1]}+{sampled.start_clock}")
        self._ids.add(process_id)
        return process_id

    def _idle_s(self, process_id: str, sampled: SampledProcess, now: float) -> float | None:
        """Return a rank's idle time. What sstat saw before counts, for as long as the rank stays idle."""
        if sampled.idle_s is None or process_id not in self._known_idle_s:
            return sampled.idle_s
        attached_s = int(now - self._began)
        if sampled.idle_s + _IDLE_SLACK_S < attached_s or (sampled.cpu_percent or 0) > 100 * IDLE_SHARE:
            del self._known_idle_s[process_id]
            return sampled.idle_s
        return max(sampled.idle_s, self._known_idle_s[process_id] + attached_s)

    def _end(self, row: Process, now: float, *, has_ended: bool) -> Iterator[Process]:
        if row.role != "worker" or not has_ended:
            yield self._removal(row)
            return
        # Only a parent learns the exit code.
        self._ended[row.id] = replace(row, state="exited", run_ended=now, stale=None, reason=None, **_NO_FIGURES)
        yield self._ended[row.id]
        if len(self._ended) > MAX_ENDED:
            yield self._removal(self._ended.pop(next(iter(self._ended))))

    def _removal(self, row: Process) -> Process:
        self._ids.discard(row.id)
        return Process(job=self._job_id, id=row.id, removed=True)
