"""An exchange as a row of the exchange log."""

from typing import Literal

from jobtop.model.boundedlog.schema import NumberedRow
from jobtop.protocol.events import Labels

ExchangeStatus = Literal["open", "ok", "error", "lost"]


class ExchangeRow(NumberedRow, frozen=True, gc=False):
    """One exchange, from its start to its end. Its `number` counts across all clusters."""

    source: str
    """The name of its cluster."""
    seq: int
    """Its position among its own cluster's rows, counted from 1."""
    id: str | None
    started: float
    name: str | None
    direction: Literal["send", "receive", "reply"] | None
    status: ExchangeStatus
    elapsed_s: float | None
    """How long it took. None while it is open, until `Fleet.with_age` fills in this and `slow`."""
    slow: bool
    slow_after_s: float | None
    """The event's own slow threshold."""
    job: str | None
    process: str | None
    node: str | None
    warning: str | None
    details: str | None
    labels: Labels | None
    missed_before: int
    """How many rows a relay numbered just before this one that never arrived."""
