"""Simulates a cluster's nodes and its scheduler. The same seed and times give the same events."""

from collections.abc import Iterator
from itertools import count
from math import sin
from random import Random

from jobtop.model.activity import HISTORY_S
from jobtop.protocol.events import Event, Exchange, Job, Node, NodeState, SourceEvent, Sync, Wait
from jobtop.sources.demo.sweep import Sweep
from jobtop.sources.demo.workload import (
    ALIGN_READS,
    COMPLETED,
    CORES,
    EARLY_END_SHARE,
    EVALUATE_LLM,
    FINETUNE_LLM,
    GIB,
    GPU_TYPE,
    GPUS,
    INDEX_CORPUS,
    OUT_OF_MEMORY,
    OUTCOME_WEIGHTS,
    RANDOM_KINDS,
    USERS,
    JobKind,
    Outcome,
    SimulatedJob,
)
from jobtop.text.plurals import pluralize

STEP_S = 5
_PAST_PROGRESS_S = 30
_FAILURE_CYCLE_S = 1200
_OPENING_FAILURE_AGE_S = 120
"""A job ran out of memory this long before the demo opens."""
_KEPT_FINISHED_JOBS = 40
_UNAVAILABLE_NODES: tuple[tuple[NodeState, str], ...] = (
    ("down", "disk failure"),
    ("lost", "no heartbeat"),
    ("to_be_removed", "draining for a kernel update"),
    ("deploying", "installing image"),
    ("configuring", "running health checks"),
    ("asleep", "power saving"),
)


class Simulation:
    """A cluster with `nodes` nodes, a changing mix of jobs, and `rate` exchanges a second."""

    def __init__(self, now: float, nodes: int, rate: int, seed: int) -> None:
        self._random = Random(seed)
        self._rate = rate
        self._opened_at = int(now)
        self._now = self._stepped_at = self._history_start = float(self._opened_at - HISTORY_S - STEP_S)
        self._exchanges_due = 0.0
        width = max(3, len(str(nodes)))
        gpu_node_count = nodes // 6
        self._node_names = [f"n{n:0{width}}" for n in range(1, nodes - gpu_node_count + 1)]
        self._node_names += [f"gpu{n:0{width}}" for n in range(1, gpu_node_count + 1)]
        self._node_states: dict[str, NodeState] = {}
        self._free: set[str] = set()
        self._sweep = Sweep("4150", self._opened_at)
        self._job_ids = count(4160)
        self._pending: list[SimulatedJob] = []
        self._running: list[SimulatedJob] = []
        self._finished: list[SimulatedJob] = []
        self._failed_node: str | None = None

    def history(self) -> list[Event]:
        """Return the events of the quarter of an hour before now. Call it once, before `advance`."""
        events: list[Event] = [
            SourceEvent(ts=self._now, protocol=1, name="demo", status="started", simulated=True),
            Sync(stage="begin"),
            *self._initial_events(),
            Sync(stage="end"),
        ]
        while self._now < self._opened_at:
            # The past has few events, since it has to be ready before the first redraw.
            self._now += STEP_S
            events += self._step()
            most_exchanges = 2 if self._now < self._opened_at - 20 else 20
            events += self._exchanges(min(self._rate * STEP_S, most_exchanges), STEP_S)
            if (self._now - self._history_start) % _PAST_PROGRESS_S == 0:
                for job in self._running:
                    if job.has_straggler or job.outcome is OUT_OF_MEMORY:
                        events += job.progress(self._now, self._random)
                    else:
                        events.append(job.work_done_event(self._now))
        for job in self._running:
            events += job.progress(self._now, self._random)
        return events

    def advance(self, now: float) -> list[Event]:
        """Return the events since the last call."""
        # A reader that cannot keep up gets fewer exchanges, not a growing backlog.
        span_s, self._now = min(max(0, now - self._now), 1), max(now, self._now)
        self._exchanges_due += self._rate * span_s
        due, self._exchanges_due = divmod(self._exchanges_due, 1)
        events: list[Event] = [*self._exchanges(int(due), span_s)]
        if self._now >= self._stepped_at + STEP_S:
            events += self._step()
            for job in self._running:
                events += job.progress(self._now, self._random)
        return events

    def log(self, job_id: str) -> str | None:
        """Return what a job has written so far, or None if it has no log."""
        job = next((job for job in self._running + self._finished if job.id == job_id), None)
        return job.log(self._now) if job else self._sweep.log(job_id)

    def _initial_events(self) -> Iterator[Event]:
        for name in self._node_names:
            yield self._set_node(name, "free")
        cpu_names = [name for name in self._node_names if name.startswith("n")]
        group_size = max(1, len(self._node_names) // 100)
        groups = self._random.sample(range(len(cpu_names) // group_size), len(_UNAVAILABLE_NODES))
        for group, (state, reason) in zip(groups, _UNAVAILABLE_NODES, strict=True):
            first, size = group * group_size, 1 if state == "lost" else group_size
            for name in cpu_names[first : first + size]:
                yield self._set_node(name, state, reason)
        yield from self._sweep.events()
        yield self._submit_straggler().submit_event()
        duration_s = (HISTORY_S - _OPENING_FAILURE_AGE_S) / EARLY_END_SHARE
        yield self._submit(ALIGN_READS, max(2, len(self._node_names) // 32), duration_s, OUT_OF_MEMORY).submit_event()
        yield from self._submit_gpu_waster()
        yield from self._schedule()
        for _ in range(13):
            yield self._submit_random().submit_event()
        yield from self._schedule()

    def _step(self) -> Iterator[Event]:
        """End the jobs that are due, fail or recover a node, and submit and start more jobs."""
        self._stepped_at = self._now
        yield SourceEvent(ts=self._now)
        for job in [job for job in self._running if self._now >= job.ends_at]:
            yield from self._end(job)
        yield from self._fail_and_recover()
        # The share of busy nodes rises and falls, so that the charts have a shape.
        wanted_share = 0.72 + 0.2 * sin((self._now - self._history_start) / 68)
        demand = sum(job.size for job in self._running + self._pending)
        if not any(job.has_straggler for job in self._running + self._pending):
            yield self._submit_straggler().submit_event()
        elif not any(job.wastes_gpus for job in self._running + self._pending):
            yield from self._submit_gpu_waster()
        elif demand < (wanted_share + 0.1) * len(self._node_names):
            yield self._submit_random().submit_event()
        yield from self._schedule(keep_free=int((0.96 - wanted_share) * len(self._node_names)))

    def _fail_and_recover(self) -> Iterator[Event]:
        """Move a node through a failure: lost, down, configuring and free. One is lost when the demo opens."""
        moment_s = (self._now - self._opened_at + 40) % _FAILURE_CYCLE_S
        if (node := self._failed_node) is None:
            if moment_s < 150:
                yield from self._lose_node()
            return
        state = self._node_states[node]
        if state == "lost" and moment_s >= 150:
            yield Exchange(ts=self._now, id="probe", node=node, life="error", details="timeout")
            yield self._set_node(node, "down", "memory errors; rebooting")
        elif state == "down" and moment_s >= 220:
            yield self._set_node(node, "configuring", "running health checks")
        elif state == "configuring" and moment_s >= 250:
            self._failed_node = None
            yield self._set_node(node, "free")

    def _lose_node(self) -> Iterator[Event]:
        """Lose a node of the job that has run longest, apart from those with a finding to show, and requeue it."""
        job = next((job for job in self._running if not (job.has_straggler or job.wastes_gpus)), None)
        node = self._failed_node = job.nodes[-1] if job else min(self._free)
        yield self._set_node(node, "lost", "no answer to NodeInventory")
        yield Exchange(ts=self._now, id="probe", node=node, life="start", name="NodeInventory", direction="send")
        if job:
            self._running.remove(job)
            self._pending.insert(0, job)
            yield from job.requeue(self._now, node)
            yield from (self._set_node(name, "free") for name in job.nodes if name != node)

    def _submit_straggler(self) -> SimulatedJob:
        job = self._submit(INDEX_CORPUS, max(3, round(len(self._node_names) / 12)), duration_s=1500)
        job.has_straggler = True
        return job

    def _submit_gpu_waster(self) -> Iterator[Job]:
        """Submit a job that leaves most of its GPUs idle, and another that waits for it."""
        training = self._submit(FINETUNE_LLM, size=1, duration_s=3000)
        training.wastes_gpus = True
        evaluation = self._submit(EVALUATE_LLM, size=1, duration_s=300)
        evaluation.user, evaluation.depends_on = training.user, training
        yield training.submit_event()
        yield evaluation.submit_event()

    def _submit_random(self) -> SimulatedJob:
        kind = self._random.choice(RANDOM_KINDS)
        share = self._random.uniform(0.02, 0.05 if kind.queue == "gpu" else 0.09)
        [outcome] = self._random.choices(list(OUTCOME_WEIGHTS), list(OUTCOME_WEIGHTS.values()))
        duration_s = self._random.uniform(120, 900)
        if outcome.cause and self._now + duration_s * EARLY_END_SHARE < self._opened_at:
            # The first screen has room for one failure beside the lost node and the straggler.
            outcome = COMPLETED
        return self._submit(kind, max(1, round(share * len(self._node_names))), duration_s, outcome)

    def _submit(self, kind: JobKind, size: int, duration_s: float, outcome: Outcome = COMPLETED) -> SimulatedJob:
        job = SimulatedJob(
            id=str(next(self._job_ids)),
            kind=kind,
            user=self._random.choice(USERS),
            size=size,
            duration_s=duration_s,
            submitted=self._now,
            outcome=outcome,
        )
        self._pending.append(job)
        return job

    def _schedule(self, keep_free: int = 0) -> Iterator[Event]:
        """Start each pending job that fits, leaving at least `keep_free` nodes free."""
        for job in list(self._pending):
            usable = sorted(name for name in self._free if name.startswith("gpu") == (job.kind.queue == "gpu"))
            if wait := self._obstacle(job, min(len(usable), max(0, len(self._free) - keep_free))):
                yield from job.explain_wait(wait)
                continue
            self._pending.remove(job)
            self._running.append(job)
            yield from job.start(self._now, tuple(usable[: job.size]), self._random)
            yield from (self._set_node(name, "busy") for name in job.nodes)

    def _obstacle(self, job: SimulatedJob, available_nodes: int) -> Wait | None:
        """Return why a pending job cannot start now, if it cannot."""
        if job.depends_on and not job.depends_on.has_ended:
            return Wait(explanation=f"waits for {job.depends_on.id} ({job.depends_on.kind.name}) to complete")
        if self._now < job.held_until:
            return Wait(explanation="it was requeued, and may start again after a minute")
        if available_nodes < job.size:
            needed = pluralize(job.size, "node")
            explanation = f"it needs {needed} of {job.kind.queue}, and the scheduler can give it {available_nodes}"
            return Wait(explanation=explanation, advice="Wait, or ask for fewer nodes" if available_nodes else "Wait")
        return None

    def _end(self, job: SimulatedJob) -> Iterator[Event]:
        self._running.remove(job)
        yield from job.end(self._now, self._random)
        yield from (self._set_node(name, "free") for name in job.nodes)
        self._finished.append(job)
        if len(self._finished) > _KEPT_FINISHED_JOBS:
            yield Job(id=self._finished.pop(0).id, removed=True)

    def _exchanges(self, how_many: int, span_s: float) -> list[Exchange]:
        """Return exchanges of random running jobs, spread evenly over the last `span_s`."""
        weights = [3 if job.has_straggler else 1 for job in self._running]
        jobs = self._random.choices(self._running, weights, k=how_many) if self._running else []
        return [
            job.exchange(round(self._now - span_s * (1 - (index + 1) / how_many), 3), self._random)
            for index, job in enumerate(jobs)
        ]

    def _set_node(self, name: str, state: NodeState, reason: str | None = None) -> Node:
        self._node_states[name] = state
        if state == "free":
            self._free.add(name)
        else:
            self._free.discard(name)
        is_busy, has_gpus = state == "busy", name.startswith("gpu")
        gpus_used = GPUS if is_busy else 0
        return Node(
            id=name,
            state=state,
            reason=reason,
            groups=("gpu",) if has_gpus else ("batch",),
            cpus=CORES,
            cpus_used=CORES if is_busy else 0,
            gpus=GPUS if has_gpus else None,
            gpus_used=gpus_used if has_gpus else None,
            gpu_type=GPU_TYPE if has_gpus else None,
            memory_bytes=256 * GIB,
            memory_used_bytes=(180 if is_busy else 4) * GIB,
        )
