"""A row of the `findings` view."""

from typing import Literal

from msgspec import Struct

Kind = Literal[
    "node_down",
    "straggler",
    "memory_limit",
    "time_limit",
    "stale",
    "stuck",
    "no_progress",
    "slow_node",
    "swapping",
    "gc",
    "idle_cpus",
]
"""The most urgent first."""


class Finding(Struct, frozen=True):
    """One thing that is holding a job up, as a sentence with the figures behind it.

    It leads to its `exchange`, else its `process`, else its `node`. With none it is about the whole job.
    """

    kind: Kind
    text: str
    evidence: dict[str, float]
    process: str | None = None
    node: str | None = None
    exchange: str | None = None
    source: str = ""
    job: str | None = None
    """None for stuck exchanges that belong to no job."""
    rank: int = 0
    """Its place among its job's findings, from 1."""
