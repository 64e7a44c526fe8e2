"""An exchange as the log keeps it: one row, or a packed chunk of them."""

from typing import Literal

from msgspec import Struct

ExchangeStatus = Literal["open", "ok", "error", "lost"]


class ExchangeRow(Struct, frozen=True, gc=False):
    number: int
    """Its place in the log, across all sources."""
    source: str
    seq: int
    id: str | None
    started: float
    name: str | None
    direction: Literal["send", "receive", "reply"] | None
    status: ExchangeStatus
    elapsed_s: float | None
    slow: bool
    slow_after_s: float | None
    job: str | None
    process: str | None
    node: str | None
    warning: str | None
    details: str | None
    missed_before: int
    """How many rows a relay numbered just before this one that never arrived."""

    @property
    def is_notable(self) -> bool:
        return self.slow or self.status != "ok"
