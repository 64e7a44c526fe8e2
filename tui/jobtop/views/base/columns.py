"""A column, defined once for the screen, the filter, sorting and export."""

import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.text import units
from jobtop.text.noderange import fold_names
from jobtop.text.sanitize import sanitize
from jobtop.text.sorting import natural_key
from jobtop.views.base.dependencies import Dependency

R = TypeVar("R")
UNKNOWN = "–"
DETAIL = 9
"""The priority of a column that appears only in a row's details, unless it is asked for."""
_UNIT_SUFFIX = re.compile(r"_(bytes_per_s|per_s|bytes|percent|s|w)$")


class Unit(Struct, frozen=True):
    """A kind of value: how it is shown, typed in a filter and sorted."""

    format: Callable[[Any], str]
    parse: Callable[[str], float] | None = None
    """Reads a value that a user typed. Only quantities have one."""
    sort_key: Callable[[Any], Any] | None = None
    is_text: bool = False
    """Whether a bare word in a filter searches it."""
    texts: Callable[[Any], Iterable[str]] | None = None
    """For a value that is not text, the texts that `field:value` in a filter is compared with."""

    @property
    def is_quantity(self) -> bool:
        """Whether it is a number of some kind, which is aligned right and compared with < and >."""
        return self.parse is not None

    @property
    def is_testable(self) -> bool:
        """Whether a filter's term can test it."""
        return self.is_text or self.is_quantity or self.texts is not None or self in (FLAG, TIME)


def _format_metrics(metrics: dict[str, float | None]) -> str:
    return " ".join(f"{name}={UNKNOWN if value is None else value}" for name, value in metrics.items())


TEXT = Unit(str, sort_key=natural_key, is_text=True)
NAMES = Unit(",".join, sort_key=lambda names: natural_key(",".join(names)), is_text=True)
NODE_NAMES = Unit(lru_cache(maxsize=256)(fold_names), sort_key=len, is_text=True)
FLAG = Unit(lambda flag: "yes" if flag else "no")
TIME = Unit(units.format_time)
METRICS = Unit(_format_metrics, sort_key=_format_metrics, texts=list)
SERIAL = Unit(str, units.parse_number)
NUMBER = Unit(units.format_number, units.parse_number)
PERCENT = Unit(units.format_percent, units.parse_number)
DURATION = Unit(units.format_duration, units.parse_duration)
AGE = Unit(units.format_age, units.parse_duration)
SIZE = Unit(units.format_size, units.parse_size)
RATE = Unit(lambda rate: units.format_size(rate) + "/s", units.parse_size)


@dataclass(frozen=True, eq=False)
class Column(Generic[R]):
    """One column of a view whose rows are of type `R`. Its id is its name in exports, filters and options."""

    id: str
    title: str
    unit: Unit
    value: Callable[[R], Any]
    """Returns the raw value; None when unknown."""
    priority: int = DETAIL
    """A narrow screen keeps the lowest numbers."""
    _: KW_ONLY
    describe: Callable[[R], str] | None = None
    """Formats a known value, where that takes more of the row than the value."""
    is_derived: bool = False
    """Computed for people to read. JSON and CSV carry it only on request."""
    is_recorded: bool = False
    """Read straight from the row or its record, so that it changes only with what its view depends on."""
    is_comparison: bool = False
    """Filled only under `--baseline`, which also adds it to JSON and CSV."""
    is_reason: bool = False
    """It says why. Once filled it shows last on screen, gets room before the figures do, and stays if it repeats."""
    needs_since: bool = False
    """Filled only under `--since`."""
    grows_with_time: bool = False
    """Whether the clock alone may change it. Every `AGE` is taken to."""
    depends_on: Dependency | None = None
    """For text that is not recorded, what it reads beyond its view's dependency."""

    @property
    def short_name(self) -> str:
        """Its id without the unit, which a filter accepts too: `rss` for `rss_bytes`."""
        return _UNIT_SUFFIX.sub("", self.id)

    def text(self, row: R) -> str:
        """Return the value as people read it, safe for a terminal."""
        value = self.value(row)
        if value is None:
            return UNKNOWN
        return sanitize(self.describe(row) if self.describe else self.unit.format(value))


class Entry(Struct, Generic[R], frozen=True, gc=False):
    """A row that is a node, job, process or phase, with the cluster that it belongs to."""

    cluster: Cluster
    record: R


SOURCE: Column[Any] = Column("source", "SOURCE", TEXT, attrgetter("cluster.name"), 2)
"""The `source` column of a view whose rows are `Entry`s."""


def record_column(
    field: str, title: str, unit: Unit = TEXT, priority: int = DETAIL, *, is_reason: bool = False
) -> Column[Any]:
    """Return a column that shows one field of an `Entry`'s record."""
    return Column(field, title, unit, attrgetter(f"record.{field}"), priority, is_recorded=True, is_reason=is_reason)


def attribute_column(
    field: str, title: str, unit: Unit = TEXT, priority: int = DETAIL, *, describe: Callable[[Any], str] | None = None
) -> Column[Any]:
    """Return a column that shows one attribute of the row itself."""
    return Column(field, title, unit, attrgetter(field), priority, describe=describe, is_recorded=True)
