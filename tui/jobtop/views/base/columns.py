"""A column, defined once for the screen, the filter, sorting and export."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.text import units
from jobtop.text.noderange import fold_names
from jobtop.text.sanitize import sanitize
from jobtop.text.sorting import natural_key

R = TypeVar("R")
UNKNOWN = "–"
DETAIL = 9
"""The priority of a column that appears only in a row's details, unless it is asked for."""


@dataclass(frozen=True)
class Unit:
    format: Callable[[Any], str]
    parse: Callable[[str], float] | None = None
    """Set for quantities, which are aligned right and compared with < and >."""
    sort_key: Callable[[Any], Any] | None = None
    is_text: bool = False
    """Whether a bare word in a filter searches it."""
    labels: Callable[[Any], Iterable[str]] | None = None
    """For a value that is not text, the texts that `field:value` in a filter is compared with."""


def _format_metrics(metrics: dict[str, float | None]) -> str:
    return " ".join(f"{name}={UNKNOWN if value is None else value}" for name, value in metrics.items())


TEXT = Unit(str, sort_key=natural_key, is_text=True)
NAMES = Unit(",".join, sort_key=lambda names: natural_key(",".join(names)), is_text=True)
NODE_NAMES = Unit(lru_cache(maxsize=256)(fold_names), sort_key=len, is_text=True)
FLAG = Unit(lambda flag: "yes" if flag else "no")
TIME = Unit(units.format_time)
METRICS = Unit(_format_metrics, sort_key=_format_metrics, labels=list)
SERIAL = Unit(str, units.parse_number)
NUMBER = Unit(units.format_number, units.parse_number)
PERCENT = Unit(units.format_percent, units.parse_number)
DURATION = Unit(units.format_duration, units.parse_duration)
AGE = Unit(units.format_age, units.parse_duration)
SIZE = Unit(units.format_size, units.parse_size)
RATE = Unit(lambda rate: units.format_size(rate) + "/s", units.parse_size)


@dataclass(frozen=True, eq=False)
class Column(Generic[R]):
    id: str
    title: str
    unit: Unit
    value: Callable[[R], Any]
    """The raw value; None when unknown."""
    priority: int = DETAIL
    """A narrow screen keeps the lowest numbers."""
    is_derived: bool = False
    """Worked out for people to read. JSON and CSV carry it only on request."""
    describe: Callable[[R], str] | None = None
    """Formats a known value, where that takes more of the row than the value."""
    is_recorded: bool = False
    """Read straight from the row's record, so that it changes neither with the clock nor with another table."""

    def text(self, row: R) -> str:
        """Return the value as people read it, safe for a terminal."""
        value = self.value(row)
        if value is None:
            return UNKNOWN
        return sanitize(self.describe(row) if self.describe else self.unit.format(value))


class Entry(Struct, Generic[R], frozen=True, gc=False):
    """A node, job, process or phase, with the source that it belongs to."""

    cluster: Cluster
    record: R


SOURCE: Column[Any] = Column("source", "SOURCE", TEXT, attrgetter("cluster.name"), 2)


def record_column(field: str, title: str, unit: Unit = TEXT, priority: int = DETAIL) -> Column[Any]:
    """A column that shows one field of an `Entry`'s record."""
    return Column(field, title, unit, attrgetter(f"record.{field}"), priority, is_recorded=True)
