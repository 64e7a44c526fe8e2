"""What every view consists of."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Scope
from jobtop.text.suggestions import suggest
from jobtop.views.base.columns import Column

R = TypeVar("R")


class Selection(NamedTuple):
    """What a filter leaves of the model, before any row is tested."""

    fleet: Fleet
    clusters: Sequence[Cluster]
    job_ids: Mapping[str, Collection[str]] | None
    """By source, the only jobs that can match; None for any."""


@dataclass(frozen=True, eq=False)
class View(Generic[R]):
    name: str
    columns: Sequence[Column[R]]
    scope: Scope | None
    """The part of a source that it needs. None if any part will do."""
    key: Callable[[R], Hashable]
    """Identifies a row as the table changes."""
    rows: Callable[[Selection], Iterable[R]] | None = None
    """None where a listing of its own makes the rows, in steps: the exchange log, and what is worked out from it."""
    order: Callable[[R], str] | None = None
    """The default sort key."""
    version: Callable[[Cluster], Hashable] = field(default=lambda cluster: (cluster.nodes.version, cluster.clock.now))
    """Changes whenever `rows` would."""
    field_aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names that a filter may use for a column, and that column's id."""
    notes: Callable[[Fleet, Sequence[R]], Iterable[str]] = field(default=lambda fleet, rows: ())
    """What a reader of these rows must know, such as that the baseline has nothing to compare them with."""

    def find_column(self, column_id: str) -> Column[R] | None:
        return next((column for column in self.columns if column.id == column_id), None)

    def column(self, column_id: str) -> Column[R]:
        """Return the column that a user named, or raise ValueError with the way out."""
        column = self.find_column(column_id.strip().lower())
        if column is None:
            ids = [column.id for column in self.columns]
            raise ValueError(f"{self.name} has no column {column_id!r}; {suggest(column_id, ids)}")
        return column
