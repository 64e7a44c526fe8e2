"""One step of samplers in one job, from its start to its end."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from math import inf

from jobtop.errors import log_source_fault
from jobtop.protocol.events import Process
from jobtop.sampling.node_sampler import SILENCE_S
from jobtop.sources.child import Child
from jobtop.sources.slurm.attach.command import sampled_node_count, srun_command, srun_environment
from jobtop.sources.slurm.attach.messages import NodeSample, SampleReader, SamplerFailure
from jobtop.sources.slurm.attach.program import program_line
from jobtop.sources.slurm.attach.translator import SampleTranslator
from jobtop.sources.slurm.field_parsers import parse_int, parse_node_list
from jobtop.sources.slurm.jobs import node_count
from jobtop.sources.slurm.records import JobRecord
from jobtop.sources.slurm.site_config import SiteConfig
from jobtop.text.noderange import fold_names
from jobtop.text.units import format_age

INTERVAL_S = 2.0
MAX_PROCESSES = 20_000
"""How many of one job's processes are reported, divided evenly between its nodes."""
MAX_PROCESSES_PER_NODE = 1000
PROCESSES_PER_S = 500
"""A large job is sampled less often, taking it to have a process for each CPU."""
START_TIMEOUT_S = 30
LATE_S = 10
"""A node is late when its next sample is this much overdue, or its first is this far behind another node's."""
_HEARTBEAT_S = 1
_EXIT_GRACE_S = 5
"""How long the samplers have to exit 0 once their input closes. A signal to srun would leave the step cancelled."""


class Attachment:
    """Runs the step as a task, and keeps the newest sample of each node until `drain` turns it into events."""

    def __init__(
        self, job: JobRecord, config: SiteConfig, known_idle_s: Mapping[str, float], on_change: Callable[[], None]
    ) -> None:
        self.job = job
        self.has_started = asyncio.Event()
        """Set once every node has answered or is late, or the step has ended."""
        self.failure: str | None = None
        """Why it ended, unless it was told to."""
        self.translator = SampleTranslator(job.id, known_idle_s, time.time())
        self._on_change = on_change
        self._unsent: dict[str, tuple[NodeSample, float]] = {}
        self._due_at: dict[str, float] = {}
        """By node: when its next sample is due, on the monotonic clock."""
        self._first_answer_at = inf
        self._late: set[str] = set()
        self._left_out: dict[str, int] = {}
        self._node_failures: dict[str, str] = {}
        self._missed_heartbeats = False
        self.task = asyncio.create_task(self._run(config))
        self.task.add_done_callback(self._on_end)

    @property
    def is_sampling(self) -> bool:
        """Whether it has started, and not ended."""
        return self.has_started.is_set() and not self.task.done()

    @property
    def coverage_note(self) -> str | None:
        """Which nodes and processes the samples leave out, if any."""
        parts = self._describe_node_failures()
        if (count := sampled_node_count(self.job)) < node_count(self.job):
            parts.append(f"only {count:,} of its {node_count(self.job):,} nodes are sampled")
        elif silent := self._silent_nodes():
            parts.append(f"no sample yet from {fold_names(silent)}")
        if left_out := sum(self._left_out.values()):
            parts.append(f"{left_out:,} of its least busy processes are left out")
        return "; ".join(parts) or None

    def drain(self) -> Iterator[Process]:
        """Yield what has changed since the last call."""
        unsent, self._unsent = self._unsent, {}
        for sample, received_at in unsent.values():
            self._late.discard(sample.node)
            yield from self.translator.events(sample, received_at)
        for node in self._node_failures:
            yield from self.translator.removal_events(node)
        for node in self._newly_late():
            self._late.add(node)
            yield from self.translator.stale_events(node, "its sampler does not answer")

    async def _run(self, config: SiteConfig) -> None:
        try:
            self.failure = await self._run_step(config)
        except OSError as error:
            self.failure = f"cannot run srun: {error.strerror}"
        except Exception as error:
            self.failure = str(log_source_fault(error))

    def _on_end(self, _task: object) -> None:
        self.has_started.set()
        self._on_change()

    async def _run_step(self, config: SiteConfig) -> str:
        """Return why the step ended."""
        count = sampled_node_count(self.job)
        interval_s = max(INTERVAL_S, min(parse_int(self.job.cpus) or 0, MAX_PROCESSES) / PROCESSES_PER_S)
        program = program_line(interval_s, min(MAX_PROCESSES_PER_NODE, MAX_PROCESSES // count))
        argv = srun_command(self.job, config)
        async with Child(argv, has_stdin=True, env=srun_environment(), exit_grace_s=_EXIT_GRACE_S) as srun:
            srun.stdin.write(program)
            reading = asyncio.create_task(self._read(srun))
            try:
                if not await self._send_heartbeats(srun, until=reading):
                    return srun.last_error_line or f"no sampler answered in {START_TIMEOUT_S} s"
            finally:
                reading.cancel()
            reading.result()
            await asyncio.to_thread(srun.wait_briefly)
            return self._describe_end(srun)

    async def _send_heartbeats(self, srun: Child, until: asyncio.Task[None]) -> bool:
        """Keep the samplers alive until their output ends. Return False if none has answered in time."""
        began = sent_at = time.monotonic()
        while not until.done():
            now = time.monotonic()
            self._missed_heartbeats = self._missed_heartbeats or now - sent_at >= SILENCE_S
            sent_at = now
            if not srun.stdin.is_closing():
                srun.stdin.write(b"\n")
            if self._first_answer_at == inf and now - began > START_TIMEOUT_S:
                return False
            if now - self._first_answer_at > LATE_S:
                self.has_started.set()
            if self._newly_late():
                self._on_change()
            await asyncio.wait([until], timeout=_HEARTBEAT_S)
        self._missed_heartbeats = self._missed_heartbeats or time.monotonic() - sent_at >= SILENCE_S
        return True

    async def _read(self, srun: Child) -> None:
        reader = SampleReader()
        while not srun.stdout.at_eof():
            # A line that is too long is not a sampler's.
            with suppress(ValueError):
                if (message := reader.add_line(await srun.stdout.readline())) is not None:
                    self._receive(message)

    def _receive(self, message: NodeSample | SamplerFailure) -> None:
        now = time.monotonic()
        self._first_answer_at = min(self._first_answer_at, now)
        if isinstance(message, SamplerFailure):
            self._node_failures.setdefault(message.node, message.reason)
        else:
            self._unsent[message.node] = message, time.time()
            self._due_at[message.node], self._left_out[message.node] = now + message.next_in_s, message.left_out
        if self._due_at and len(self._due_at.keys() | self._node_failures.keys()) >= sampled_node_count(self.job):
            self.has_started.set()
        self._on_change()

    def _newly_late(self) -> list[str]:
        limit = time.monotonic() - LATE_S
        late = (node for node, due_at in self._due_at.items() if due_at < limit)
        return [node for node in late if node not in self._late and node not in self._node_failures]

    def _silent_nodes(self) -> tuple[str, ...]:
        nodes = parse_node_list(self.job.nodes) or ()
        return tuple(node for node in nodes if node not in self._due_at and node not in self._node_failures)

    def _describe_node_failures(self) -> list[str]:
        nodes_by_reason: dict[str, list[str]] = {}
        for node, reason in self._node_failures.items():
            nodes_by_reason.setdefault(reason, []).append(node)
        return [f"{reason} on {fold_names(tuple(nodes))}" for reason, nodes in list(nodes_by_reason.items())[:3]]

    def _describe_end(self, srun: Child) -> str:
        if self._missed_heartbeats:
            return f"the samplers ended, since jobtop was stopped for over {format_age(SILENCE_S)}"
        errors = [line for line in srun.error_lines if "error" in line.lower()]
        has_sampled, failures = bool(self._due_at), self._describe_node_failures()
        if has_sampled and (not failures or any("CANCELLED" in line for line in errors)):
            return "the samplers ended with the job, or their step was cancelled"
        if failures:
            return "; ".join(failures)
        lines = errors or srun.error_lines
        return lines[-1].replace("error: ", "", 1) if lines else "srun ended at once"
