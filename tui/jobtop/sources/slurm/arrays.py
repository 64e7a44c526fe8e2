"""The one row that stands for an array."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from jobtop.protocol.events import FINISHED_JOB_STATES, JobState
from jobtop.protocol.framing import RawEvent
from jobtop.sources.slurm.field_parsers import parse_int, parse_task_ranges
from jobtop.sources.slurm.jobs import LEFT_UNSEEN
from jobtop.sources.slurm.records import JobRecord

FORGOTTEN_AFTER_S = 300
"""Slurm's default for how long it lists a job that has ended."""
_PRECEDENCE: tuple[JobState, ...] = ("running", "paused", "pending", "failed", "cancelled", "unknown", "completed")
_SHARED_FIELDS = ("name", "user", "queue", "submitted")


class _Task(NamedTuple):
    state: JobState
    detail: str
    started: float | None = None
    ended: float | None = None
    cpus: int | None = None
    gpus: float | None = None
    nodes: Sequence[str] | None = None
    completing_since: float | None = None


def _total_of(field: str, tasks: Iterable[_Task]) -> float:
    total: float = sum(filter(None, map(attrgetter(field), tasks)))
    return round(total, 4)


class JobArray:
    """Remembers tasks after Slurm has forgotten them, so that progress never goes back."""

    def __init__(self, array_id: str, first: RawEvent, now: float) -> None:
        self.id = array_id
        self.listed_ids: set[str] = set()
        """The ids of its records that Slurm still lists."""
        self._shared = {field: first[field] for field in _SHARED_FIELDS}
        self._tasks: dict[str, _Task] = {}
        self._unstarted: dict[str, tuple[JobRecord, RawEvent]] = {}
        self._total = 0
        self._may_have_missed_tasks = now - (first["submitted"] or now) > FORGOTTEN_AFTER_S

    def update(self, record: JobRecord, job: RawEvent) -> None:
        self.listed_ids.add(record.id)
        self._shared.update(name=job["name"], queue=job["queue"])
        if record.is_range:
            self._unstarted[record.id] = record, job
        else:
            self._tasks[record.id] = _Task._make(map(job.get, _Task._fields))

    def drop(self, record_id: str) -> None:
        self.listed_ids.discard(record_id)
        if record_id in self._tasks and self._tasks[record_id].state not in FINISHED_JOB_STATES:
            self._tasks[record_id] = _Task("unknown", LEFT_UNSEEN, self._tasks[record_id].started)
        elif record_id in self._unstarted and self._unstarted[record_id][1]["state"] not in FINISHED_JOB_STATES:
            del self._unstarted[record_id]

    def event(self, watched: Iterable[str]) -> RawEvent:
        """Its CPUs, GPUs and nodes are those of its running tasks. Limits are each task's own, so it has none."""
        tasks = self._tasks.values()
        counts = Counter(map(attrgetter("state", "detail"), tasks))
        ranges: list[range] = []
        notes: list[str] = []
        waiting: RawEvent = {}
        unstarted_count = 0
        for record, job in self._unstarted.values():
            own = parse_task_ranges(record.tasks)
            ranges += own or ()
            counts[job["state"], job["detail"]] += sum(map(len, own or ()))
            if job["state"] == "pending":
                unstarted_count += sum(map(len, own or ()))
                waiting, throttle = job, record.tasks.partition("%")[2]
                notes += [f"{throttle} at a time"] * bool(throttle)
            notes += [f"tasks {record.tasks} not counted"] * (own is None)
        self._total = max(self._total, counts.total())
        if self._total > counts.total():
            counts["unknown", LEFT_UNSEEN] += self._total - counts.total()
        notes += ["not counting any that Slurm had forgotten"] * self._may_have_missed_tasks
        states: Counter[JobState] = Counter()
        for (state, _), count in counts.items():
            states[state] += count
        state = next((state for state in _PRECEDENCE if state in states), "unknown")
        running = [task for task in tasks if task.state == "running"]
        completing = [task.completing_since for task in running if task.completing_since]
        is_completing = bool(running) and len(completing) == len(running) and not {"pending", "paused"} & states.keys()
        pending = [task for task in tasks if task.state == "pending"]

        def waited_for(field: str) -> float | None:
            total = _total_of(field, pending) + unstarted_count * (waiting.get(field) or 0)
            return total if total and state == "running" else None

        ends = [*map(attrgetter("ended"), tasks), *(job["ended"] for _, job in self._unstarted.values())]
        words = sorted(counts, key=lambda key: (_PRECEDENCE.index(key[0]), key[1]))
        return {
            "type": "job",
            "id": self.id,
            **self._shared,
            "aliases": [name for name in watched if self._is_unstarted_task(name, ranges)] or None,
            "state": state,
            "detail": ", ".join([*(f"{counts[key]:,} {key[1]}" for key in words if counts[key]), *notes]),
            "reason": waiting.get("reason"),
            "expected_start": waiting.get("expected_start"),
            "started": min(filter(None, map(attrgetter("started"), tasks)), default=None),
            "ended": max(filter(None, ends), default=None) if state in FINISHED_JOB_STATES else None,
            "nodes": sorted(set(chain.from_iterable(filter(None, map(attrgetter("nodes"), running))))) or None,
            "completing_since": max(completing) if is_completing else None,
            "cpus": _total_of("cpus", running) or None,
            "gpus": _total_of("gpus", running) or None,
            "cpus_pending": waited_for("cpus"),
            "gpus_pending": waited_for("gpus"),
            "work_total": self._total or None,
            "work_done": states["completed"],
            "work_error": states["failed"],
        }

    def _is_unstarted_task(self, name: str, ranges: Iterable[range]) -> bool:
        """A task that has not started has no row, so the array answers for it."""
        array_id, _, task = name.partition("_")
        number = parse_int(task)
        return array_id == self.id and number is not None and any(number in each for each in ranges)
