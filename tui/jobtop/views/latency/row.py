"""A row of the `latency` view."""

from typing import Literal, NamedTuple


class LatencyRow(NamedTuple):
    """The figures of one source's exchanges of one name. The defaults are those of a name with no exchanges."""

    source: str
    name: str | None
    exchanges: int = 0
    rate_per_s: float | None = None
    p50_s: float | None = None
    p95_s: float | None = None
    p99_s: float | None = None
    max_s: float | None = None
    errors: int = 0
    slow: int = 0
    open: int = 0
    since: float | None = None
    listed_names: tuple[str | None, ...] | None = None
    """Only in the row of the names past the limit: its source's names that have a row of their own."""
    baseline: "LatencyRow | None" = None
    """The baseline's row of this name."""
    baseline_match: Literal["matched", "new", "missing"] | None = None

    @property
    def is_of_other_names(self) -> bool:
        """Whether it counts together all the names past the limit."""
        return self.listed_names is not None
