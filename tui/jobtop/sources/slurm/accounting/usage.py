"""Works out what a finished run used, from its steps. The run's own row has no memory, and too little CPU time."""

import zlib
from base64 import b64decode
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import MsgspecError, Struct, json

from jobtop.protocol.events import ResourcesUsed
from jobtop.sources.slurm.accounting.records import AccountingRecord, state_of
from jobtop.sources.slurm.field_parsers import parse_duration_s, parse_int, parse_size, parse_tres

UNSAMPLED_STEP_S = 30
"""Slurm's default time between samples. A shorter step may have had none, and cannot have used much."""
_JOBSTATS_PREFIX = "JS1:"
_MAX_JOBSTATS_BYTES = 4 * 2**20


class RecordedStep(NamedTuple):
    """A finished step. None is a figure that was not measured."""

    key: str
    """Its number, or a word such as batch."""
    name: str
    state: str
    exit: str
    nodes: str
    started: int
    ended: int
    elapsed_s: int
    task_count: int
    cpu_s: float | None
    memory_bytes: int | None
    """The sum of its tasks' peaks."""
    node_memory_bytes: int | None
    """The most that can have been on one node."""
    gpu_percent: int | None
    """The sum of its GPUs' peaks."""


def recorded_step(row: AccountingRecord) -> RecordedStep:
    """Parse a step's row."""
    totals, tasks = parse_tres(row.totals_in), parse_int(row.task_count) or 1
    largest_task = parse_size(row.largest_task_rss) or None
    memory = on_one_node = parse_size(totals.get("mem", "")) or None
    if memory and largest_task and tasks > 1:
        # Slurm does not say how the tasks were spread, only that each node had one.
        node_count = parse_int(parse_tres(row.allocated).get("node", "")) or 1
        on_one_node = min(memory, largest_task * max(1, tasks - node_count + 1))
    # TotalCPU lacks the children of a step that was killed, and the sampled figure lacks the last seconds.
    reported = (parse_duration_s(row.cpu_time) or 0) + (parse_int(row.cpu_time.partition(".")[2]) or 0) / 1000
    sampled = parse_duration_s(totals.get("cpu", ""))
    started = parse_int(row.started) or 0
    return RecordedStep(
        key=row.id.partition(".")[2],
        name=row.name,
        state=state_of(row),
        exit=row.exit,
        nodes=row.nodes,
        started=started,
        ended=parse_int(row.ended) or started,
        elapsed_s=parse_int(row.elapsed_s) or 0,
        task_count=tasks,
        cpu_s=(reported or None) if sampled is None else max(reported, sampled),
        memory_bytes=memory,
        node_memory_bytes=on_one_node,
        gpu_percent=parse_int(totals.get("gres/gpuutil", "")),
    )


def resources_used(run: AccountingRecord, steps: Sequence[RecordedStep], asked_ranks: int | None) -> ResourcesUsed:
    """Return a run's totals. `asked_ranks` is the number of tasks in its request, if that is known."""
    elapsed_s = parse_int(run.elapsed_s) or 0
    used = ResourcesUsed(elapsed_s=elapsed_s)
    # The extern step holds only logins to the node, and on some releases has no figures without one.
    own = [step for step in steps if step.key != "extern"]
    lasting = [step for step in own if step.elapsed_s > UNSAMPLED_STEP_S]
    if any(step.cpu_s is not None for step in own) and all(step.cpu_s is not None for step in lasting):
        used["cpu_s"] = round(sum(step.cpu_s or 0 for step in steps), 3)
    if any(step.memory_bytes for step in own) and all(step.memory_bytes for step in lasting):
        used["memory_bytes"] = max(step.memory_bytes or 0 for step in steps)
        used["node_memory_bytes"] = _most_at_once((step, step.node_memory_bytes or 0) for step in steps)
    launched = [step for step in own if step.key != "batch"]
    if ranks := asked_ranks or _most_at_once((step, step.task_count) for step in launched):
        used["ranks"] = ranks
    unsampled_s = sum(step.elapsed_s for step in launched if not step.memory_bytes)
    if unsampled_s > elapsed_s / 10 or any(step.state != "COMPLETED" for step in own):
        used["is_partial"] = True
    _add_gpu_use(used, run, steps)
    return used


def _most_at_once(amounts: Iterable[tuple[RecordedStep, int]]) -> int:
    """Return the greatest sum over steps that ran together. Times are whole seconds, so a step lasts at least one."""
    changes = []
    for step, amount in amounts:
        changes += [(step.started, amount), (max(step.ended, step.started + 1), -amount)]
    return max(accumulate(amount for _, amount in sorted(changes)), default=0)


def _add_gpu_use(used: ResourcesUsed, run: AccountingRecord, steps: Sequence[RecordedStep]) -> None:
    peaks = [(step, step.gpu_percent) for step in steps if step.gpu_percent is not None]
    if (mean := _jobstats_gpu_percent(run.admin_comment)) is not None:
        used["gpu_percent"] = mean
    elif peaks and (gpus := parse_int(parse_tres(run.allocated).get("gres/gpu", ""))):
        used["gpu_percent"], used["is_gpu_peak"] = min(100, round(_most_at_once(peaks) / gpus, 1)), True


class _JobstatsNode(Struct):
    gpu_utilization: dict[str, float] = {}


class _Jobstats(Struct):
    nodes: dict[str, _JobstatsNode]


def _jobstats_gpu_percent(comment: str) -> float | None:
    """Return the GPUs' mean use from the summary that Princeton's jobstats leaves in a job's AdminComment."""
    if not comment.startswith(_JOBSTATS_PREFIX):
        return None
    try:
        packed = b64decode(comment.removeprefix(_JOBSTATS_PREFIX))
        text = zlib.decompressobj(wbits=zlib.MAX_WBITS + 16).decompress(packed, _MAX_JOBSTATS_BYTES)
        nodes = json.decode(text, type=_Jobstats).nodes.values()
    except (ValueError, zlib.error, MsgspecError, RecursionError):
        return None
    percents = [percent for node in nodes for percent in node.gpu_utilization.values() if 0 <= percent <= 100]
    return round(sum(percents) / len(percents), 1) if percents else None
