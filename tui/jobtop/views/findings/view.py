"""The `findings` view."""

from operator import attrgetter
from typing import Literal

from msgspec import Struct

from jobtop.views.columns import DETAIL, METRICS, SERIAL, TEXT, Column, Unit
from jobtop.views.text import natural_key
from jobtop.views.view import View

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


class Finding(Struct, frozen=True):
    """It leads to its `exchange`, else its `process`, else its `node`. With none it is about the whole job."""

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


def _column(field: str, title: str, unit: Unit, priority: int) -> Column[Finding]:
    return Column(field, title, unit, attrgetter(field), priority)


FINDINGS: View[Finding] = View(
    "findings",
    [
        _column("source", "SOURCE", TEXT, 2),
        _column("job", "JOB", TEXT, 1),
        _column("rank", "#", SERIAL, 3),
        _column("kind", "KIND", TEXT, 2),
        Column("finding", "FINDING", TEXT, attrgetter("text"), 1),
        _column("evidence", "EVIDENCE", METRICS, DETAIL),
        _column("process", "PROCESS", TEXT, DETAIL),
        _column("node", "NODE", TEXT, DETAIL),
        _column("exchange", "EXCHANGE", TEXT, DETAIL),
    ],
    scope=None,
    key=attrgetter("source", "job", "kind", "process", "node"),
    order=lambda finding: f"{natural_key(finding.job or '')}\0{finding.job}\0{finding.source}\0{finding.rank:02}",
)
