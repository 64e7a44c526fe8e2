"""The `latency` view: the exchanges that match the filter, grouped by name."""

from typing import Literal, NamedTuple


class LatencyRow(NamedTuple):
    source: str
    name: str | None
    exchanges: int
    rate_per_s: float | None
    p50_s: float | None
    p95_s: float | None
    p99_s: float | None
    max_s: float | None
    errors: int
    slow: int
    open: int
    since: float | None
    listed_names: tuple[str | None, ...] | None = None
    """Only in the row of the names past the limit: its source's names that have a row of their own."""
    baseline: "LatencyRow | None" = None
    """The baseline's row of this name."""
    baseline_match: Literal["matched", "new", "missing"] | None = None

    @property
    def is_of_other_names(self) -> bool:
        return self.listed_names is not None
