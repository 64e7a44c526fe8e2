"""A row of the `findings` view."""

from typing import Literal, get_args

from msgspec import Struct

Kind = Literal[
    "node_down",
    "restarting",
    "failed",
    "never_starts",
    "gpu_fault",
    "idle_rank",
    "straggler",
    "memory_limit",
    "time_limit",
    "stale",
    "stuck",
    "no_progress",
    "shared_wait",
    "idle_gpus",
    "slow_node",
    "swapping",
    "spilling",
    "gc",
    "idle_cpus",
    "waiting",
    "over_requested",
]
"""The most urgent first."""
_KINDS: tuple[Kind, ...] = get_args(Kind)
CURRENT_S = 600
"""A failure is marked as past once it is this old."""
KEPT_S = 1800
"""A failure that is this old no longer heads the dashboard, and has a finding only while a record still shows it."""


class Finding(Struct, frozen=True):
    """One thing that has gone wrong with a job or is holding it up, as a sentence with the figures behind it.

    It leads to its `exchange`, else its `process`, else its `node`. With none it is about the whole job.
    """

    kind: Kind
    text: str
    evidence: dict[str, float]
    process: str | None = None
    node: str | None = None
    exchange: str | None = None
    time: float | None = None
    """When it last happened, if it is an event and not a lasting condition."""
    is_past: bool = False
    options: str | None = None
    """What it advises, as options to paste."""
    source: str = ""
    job: str | None = None
    """None for stuck exchanges that belong to no job."""
    rank: int = 0
    """Its place among its job's findings, from 1."""
    outage: str | None = None
    """For `node_down`, the part of `text` that is the same for all of the node's jobs."""
    job_count: int = 1
    """How many jobs it stands for. Only a headline may stand for several, of which `job` is the first."""


def urgency_of(finding: Finding) -> tuple[bool, int]:
    """Return a sort key that puts the most urgent first, then those that are past. Advice comes last."""
    return finding.is_past or finding.kind == "over_requested", _KINDS.index(finding.kind)
