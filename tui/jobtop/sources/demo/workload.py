"""A simulated job: its processes, phases, exchanges and log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil, sin
from random import Random
from typing import Literal, NamedTuple

from jobtop.protocol.events import (
    Event,
    Exchange,
    Gpu,
    Job,
    JobState,
    Life,
    Phase,
    Process,
    ResourcesUsed,
    TimeSpent,
    Wait,
    replace,
)

GIB = 2**30
CORES = 16
GPUS = 4
GPU_TYPE = "a100"
STRAGGLER_SLOWDOWN = 6.2
EARLY_END_SHARE = 0.7
_MAX_WORKERS = 16
_MEMORY_HEADROOM = 1.35
"""What a worker asks for, over what it is expected to use."""
_TIME_HEADROOM = 1.4
_DRIVER_LIMIT_BYTES = 4 * GIB
_REQUEUE_DELAY_S = 60
_GPU_MEMORY_BYTES = 80 * GIB
_LOG_INTERVAL_S = 5


class JobKind(NamedTuple):
    """A kind of work: its queue, the time that one item takes, its memory, and the names of its phases."""

    name: str
    queue: str
    item_s: float
    rss_gib: float
    phases: tuple[str, ...]


INDEX_CORPUS = JobKind("index-corpus", "batch", 1.8, 22, ("fetch", "tokenize", "build index", "merge"))
ALIGN_READS = JobKind("align-reads", "batch", 5.5, 34, ("stage in", "align", "sort", "stage out"))
FINETUNE_LLM = JobKind("finetune-llm", "gpu", 1.1, 180, ("load weights", "compile", "train", "save"))
EVALUATE_LLM = JobKind("evaluate-llm", "gpu", 0.9, 120, ("load weights", "compile", "evaluate", "report"))
RANDOM_KINDS = (
    JobKind("train-resnet", "gpu", 0.4, 61, ("load data", "warm up", "train", "evaluate")),
    ALIGN_READS,
    JobKind("climate-ensemble", "batch", 12.0, 96, ("initialise", "spin up", "integrate", "write output")),
    JobKind("render-frames", "batch", 7.0, 12, ("load scene", "bake", "render", "composite")),
    FINETUNE_LLM,
    JobKind("nightly-etl", "batch", 0.2, 6, ("extract", "validate", "transform", "load")),
    JobKind("cfd-wing", "batch", 3.2, 48, ("mesh", "decompose", "solve", "reconstruct")),
)
_USERS_BY_ACCOUNT = {"science": ("bio", "climate", "aero"), "ml": ("vision", "search"), "services": ("studio", "etl")}
USERS = tuple(user for users in _USERS_BY_ACCOUNT.values() for user in users)
_PHASE_EDGES = (0, 0.08, 0.22, 0.9, 1)
_PHASE_LOAD = (0.2, 0.6, 0.97, 0.35)


class Outcome(NamedTuple):
    """How a job ends. One worker has the `exit`, and the others are then stopped."""

    state: JobState
    exit: str
    cause: str | None = None
    reason: str | None = None


COMPLETED = Outcome("completed", "0")
CANCELLED = Outcome("cancelled", "SIGTERM", reason="by its owner")
OUT_OF_MEMORY = Outcome("failed", "SIGKILL", "out of memory")
OUTCOME_WEIGHTS = {
    COMPLETED: 88,
    CANCELLED: 6,
    OUT_OF_MEMORY: 2,
    Outcome("failed", "1", "disk quota exceeded"): 2,
    Outcome("failed", "SIGSEGV", "segmentation fault"): 2,
}


def account_of(user: str) -> str:
    """Return the account that a user's jobs are charged to."""
    return next(account for account, users in _USERS_BY_ACCOUNT.items() if user in users)


def log_path(user: str, job_id: str) -> str:
    """Return the name of a job's log. No such file exists: the source makes the text when it is asked."""
    return f"/scratch/{user}/{job_id}.out"


@dataclass
class SimulatedJob:
    """One job, with a driver (process 0) and a worker on each of its first nodes."""

    id: str
    kind: JobKind
    user: str
    size: int
    duration_s: float
    submitted: float
    has_straggler: bool = False
    wastes_gpus: bool = False
    """Whether each worker uses only the first of its node's GPUs."""
    outcome: Outcome = COMPLETED
    depends_on: "SimulatedJob | None" = None
    restarts: int = 0
    held_until: float = 0
    started: float = 0
    nodes: tuple[str, ...] = ()
    has_ended: bool = False
    _wait: Wait | None = None
    _peak_rss: dict[int, int] = field(default_factory=dict)

    @property
    def workers(self) -> tuple[str, ...]:
        """The node of each worker, which are numbered from 1."""
        return self.nodes[:_MAX_WORKERS]

    @property
    def straggler(self) -> int | None:
        """The number of the worker that is slow, if there is one."""
        return len(self.workers) * 2 // 3 if self.has_straggler else None

    @property
    def ends_at(self) -> float:
        """When it is due to end. A job that does not complete stops part of the way through."""
        return self.started + self.duration_s * (1 if self.outcome is COMPLETED else EARLY_END_SHARE)

    @property
    def _worker_limit_bytes(self) -> int:
        return round(self.kind.rss_gib * _MEMORY_HEADROOM) * GIB

    def submit_event(self) -> Job:
        """Return the job as it waits in the queue."""
        return Job(
            id=self.id,
            name=self.kind.name,
            user=self.user,
            account=account_of(self.user),
            queue=self.kind.queue,
            state="pending",
            reason="dependency" if self.depends_on else "resources",
            submitted=self.submitted,
            cpus=self.size * CORES,
            gpus=self.size * GPUS if self.kind.queue == "gpu" else None,
            gpu_type=GPU_TYPE if self.kind.queue == "gpu" else None,
            memory_limit_bytes=self.size * self._worker_limit_bytes,
            time_limit_s=ceil(self.duration_s * _TIME_HEADROOM / 300) * 300,
        )

    def explain_wait(self, wait: Wait) -> Iterator[Job]:
        """Yield why the job has not started, if that has changed."""
        if wait != self._wait:
            self._wait = wait
            yield Job(id=self.id, wait=wait)

    def start(self, now: float, nodes: tuple[str, ...], random: Random) -> Iterator[Event]:
        """Start the job on its nodes, and yield it and its processes."""
        self.started, self.nodes, self._wait = now, nodes, None
        self._peak_rss.clear()
        total = self._all_items_done(self.duration_s)
        yield Job(
            id=self.id,
            state="running",
            reason=None,
            wait=None,
            started=now,
            nodes=nodes,
            work_total=total,
            log_files=(log_path(self.user, self.id),),
        )
        for number, node in enumerate((nodes[0], *self.workers)):
            ready = now + random.uniform(1, 4)
            yield Process(
                job=self.id,
                id=str(number),
                name="worker" if number else "driver",
                role="worker" if number else "driver",
                node=node,
                pid=random.randrange(2000, 60000),
                state="running",
                init_started=now,
                init_ended=ready,
                run_started=ready,
                threads=CORES if number else 12,
                cpus=CORES if number else None,
                memory_limit_bytes=self._worker_limit_bytes if number else _DRIVER_LIMIT_BYTES,
            )

    def work_done_event(self, now: float) -> Job:
        """Return the job's count of finished items alone, which is much cheaper than `progress`."""
        return Job(id=self.id, work_done=self._all_items_done(min(now - self.started, self.duration_s)))

    def progress(self, now: float, random: Random) -> Iterator[Event]:
        """Yield the current figures of the job, its processes and its phases."""
        age_s = min(now - self.started, self.duration_s)
        phase = self._phase_at(age_s)
        done = errors = 0
        for number in range(1, len(self.workers) + 1):
            is_straggler, item_s = number == self.straggler, self._item_s(number)
            own_done = self._items_done(number, age_s)
            own_errors = own_done // 40 if is_straggler else 0
            done, errors = done + own_done, errors + own_errors
            rss_bytes = self._rss_bytes(number, age_s)
            self._peak_rss[number] = max(rss_bytes, self._peak_rss.get(number, 0))
            load = (0.16 if is_straggler else _PHASE_LOAD[phase]) * (0.88 + 0.12 * sin(age_s / 19 + number / 9))
            worker = Process(
                job=self.id,
                id=str(number),
                cpu_percent=round(100 * CORES * load * random.uniform(0.96, 1)),
                rss_bytes=rss_bytes,
                rss_max_bytes=self._peak_rss[number],
                swap_bytes=rss_bytes // 4 if is_straggler else 0,
                page_ins=int(age_s * 90) if is_straggler else number % 3,
                gc_s=round(age_s * (0.38 if is_straggler else 0.012), 1),
                work_done=own_done,
                work_error=own_errors,
                work_retry=own_errors,
                work_avg_s=item_s if own_done else None,
                work_min_s=item_s * 0.4 if own_done else None,
                work_max_s=item_s * 3.1 if own_done else None,
                time_spent=_time_spent(_PHASE_LOAD[phase], is_swapping=is_straggler),
            )
            yield self._with_gpus(worker, self.workers[number - 1], load, age_s) if self.kind.queue == "gpu" else worker
        yield Process(
            job=self.id,
            id="0",
            cpu_percent=random.randrange(8, 30),
            rss_bytes=2 * GIB,
            work_done=done,
            work_error=errors,
        )
        yield Job(id=self.id, work_done=done, work_error=errors)
        for number in range(phase + 1):
            begins_s, ends_s = (edge * self.duration_s for edge in _PHASE_EDGES[number : number + 2])
            yield Phase(
                job=self.id,
                id=str(number + 1),
                name=self.kind.phases[number],
                started=self.started + begins_s,
                duration_s=round(min(age_s, ends_s) - begins_s, 1),
                cpu_percent=round(100 * CORES * _PHASE_LOAD[number]),
                rss_bytes=int(self.kind.rss_gib * GIB * (0.7 + 0.3 * min(age_s, ends_s) / self.duration_s)),
                threads=CORES,
                disk_bytes_per_s=int((1 - _PHASE_LOAD[number]) * 0.6 * GIB),
            )

    def end(self, now: float, random: Random) -> Iterator[Event]:
        """Yield the last figures, and then the end of each process and of the job."""
        yield from self.progress(now, random)
        state, exit, cause, reason = self.outcome
        for number in range(len(self.workers) + 1):
            if cause is None:
                yield self._process_end(number, now, state, exit)
            elif number == self._failing_worker:
                yield self._process_end(number, now, state, exit, cause)
            else:
                yield self._process_end(number, now, "stopped", "SIGTERM")
        self.has_ended = True
        yield Job(
            id=self.id,
            state=state,
            reason=reason or cause,
            cause=cause,
            node_failed=False,
            ended=now,
            exit=exit,
            exceeded="memory" if self.outcome is OUT_OF_MEMORY else None,
            used=self._resources_used(now),
        )

    def requeue(self, now: float, lost_node: str) -> Iterator[Event]:
        """Send the job back to the queue because a node of it was lost, and discard what it had done."""
        self.restarts += 1
        self.held_until = now + _REQUEUE_DELAY_S
        yield Job(
            id=self.id,
            state="pending",
            reason=f"requeued: {lost_node} was lost",
            cause="node failure",
            node_failed=True,
            restarts=self.restarts,
            started=None,
            nodes=None,
            work_done=None,
            log_files=None,
        )
        yield from (Process(job=self.id, id=str(number), removed=True) for number in range(len(self.workers) + 1))
        yield from (Phase(job=self.id, id=str(number + 1), removed=True) for number in range(len(self.kind.phases)))

    def exchange(self, now: float, random: Random) -> Exchange:
        """Return one random exchange of a worker. The straggler has more than its share."""
        number = 1 + int(random.random() * len(self.workers))
        if self.straggler and random.random() < 0.4:
            number = self.straggler
        elapsed_s = round(0.002 + 0.2 * random.random() ** 4, 4)
        done, chance = self._items_done(number, now - self.started), random.random()
        direction: Literal["send", "receive", "reply"]
        life: Life | None = None
        if chance < 0.5:
            name, direction, details = "WorkItem", "send", f"item:{done + 1} queue:{int(chance * 60)}"
            if number == self.straggler:
                elapsed_s = round(self._item_s(number) * random.uniform(0.85, 1.6), 3)
        elif chance < 0.8:
            name, direction, details = "ProcessState", "receive", f"threads:{CORES} completed:{done}"
        elif chance < 0.99:
            name, direction, details = "Heartbeat", "reply", None
        else:
            name, direction, details, life = "WriteResult", "send", "storage busy; will retry", "error"
        return Exchange(
            ts=now,
            life=life,
            name=name,
            direction=direction,
            job=self.id,
            process=str(number),
            node=self.workers[number - 1],
            elapsed_s=elapsed_s,
            details=details,
        )

    def log(self, now: float) -> str:
        """Return what the job has written so far: its progress, and then how it ended."""
        lines = ["(simulated log)"]
        for age_s in range(0, int(min(now, self.ends_at) - self.started), _LOG_INTERVAL_S):
            phase = self.kind.phases[self._phase_at(age_s)]
            lines.append(f"[{age_s:5} s] {phase}: {self._all_items_done(age_s):,} items done")
        if self.has_ended and self.outcome.cause:
            lines.append(f"error: worker {self._failing_worker}: {self.outcome.cause}")
        elif self.has_ended:
            lines.append(self.outcome.state)
        return "".join(f"{line}\n" for line in lines)

    def _resources_used(self, now: float) -> ResourcesUsed:
        elapsed_s = now - self.started
        edges_s = [min(elapsed_s, edge * self.duration_s) for edge in _PHASE_EDGES]
        busy_s = sum(load * (end - start) for load, (start, end) in zip(_PHASE_LOAD, pairwise(edges_s), strict=True))
        return ResourcesUsed(
            elapsed_s=elapsed_s,
            cpu_s=round(busy_s * self.size * CORES),
            memory_bytes=sum(self._peak_rss.values()) * self.size // len(self.workers),
            node_memory_bytes=max(self._peak_rss.values()),
        )

    def _phase_at(self, age_s: float) -> int:
        return len([edge for edge in _PHASE_EDGES[1:-1] if edge * self.duration_s <= age_s])

    def _all_items_done(self, age_s: float) -> int:
        return sum(self._items_done(worker, age_s) for worker in range(1, len(self.workers) + 1))

    def _with_gpus(self, worker: Process, node: str, load: float, age_s: float) -> Process:
        gpus: list[Gpu] = []
        for index in range(GPUS):
            is_idle = self.wastes_gpus and index > 0
            busy_percent = 0 if is_idle else max(10, round(100 * load) - index)
            gpu = Gpu(
                id=f"GPU-{node}-{index}",
                index=index,
                model="simulated 80GB",
                busy_percent=busy_percent,
                memory_used_bytes=0 if is_idle else int(_GPU_MEMORY_BYTES * (0.55 + self.kind.item_s / 4)),
                memory_bytes=_GPU_MEMORY_BYTES,
                power_w=70 + 6 * busy_percent,
            )
            gpus.append(gpu | {"idle_s": int(age_s)} if is_idle else gpu)
        return replace(
            worker,
            gpu_percent=sum(gpu["busy_percent"] for gpu in gpus),
            gpu_memory_bytes=sum(gpu["memory_used_bytes"] for gpu in gpus),
            gpu_devices=tuple(gpus),
        )

    @property
    def _failing_worker(self) -> int:
        return (len(self.workers) + 1) // 2

    def _process_end(self, number: int, now: float, state: str, exit: str, cause: str | None = None) -> Process:
        return Process(
            job=self.id,
            id=str(number),
            state=state,
            exit=exit,
            failed=cause is not None,
            cause=cause,
            run_ended=now,
            cpu_percent=None,
            rss_bytes=None,
            gpu_percent=None,
            gpu_memory_bytes=None,
            gpu_devices=None,
        )

    def _rss_bytes(self, worker: int, age_s: float) -> int:
        """Return a worker's memory, which grows, and rises and falls as it fills and writes its buffers."""
        if self.outcome is OUT_OF_MEMORY and worker == self._failing_worker:
            return int(self._worker_limit_bytes * min(1, 0.4 + 0.6 * age_s / (self.ends_at - self.started)))
        share = 0.6 + 0.25 * age_s / self.duration_s + 0.15 * (age_s % 140) / 140
        return int(self.kind.rss_gib * GIB * share * (1 + worker % 5 / 50))

    def _item_s(self, worker: int) -> float:
        return round(self.kind.item_s * (STRAGGLER_SLOWDOWN if worker == self.straggler else 1 + worker % 7 / 60), 3)

    def _items_done(self, worker: int, age_s: float) -> int:
        return max(0, int(age_s / self._item_s(worker)))


def _time_spent(load: float, *, is_swapping: bool) -> TimeSpent:
    """Return a worker's shares. Under a light load it waits for its files, and a swapping one for its pages."""
    on_cpu = 16 if is_swapping else round(100 * load) - 2
    disk_wait = round((98 - on_cpu) * (0.9 if is_swapping else 0.6))
    return TimeSpent(
        on_cpu_percent=on_cpu, cpu_wait_percent=2, disk_wait_percent=disk_wait, asleep_percent=98 - on_cpu - disk_wait
    )
