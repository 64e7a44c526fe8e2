"""`View`: a table's description of itself, from which the screen, the filter and export all work."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Baseline, Fleet
from jobtop.protocol.events import Job, Node, Scope
from jobtop.query.parser import parse_field
from jobtop.query.terms import Query, Term, label_name
from jobtop.text.suggestions import suggest
from jobtop.timing.steps import Steps
from jobtop.views.base.columns import Column, Entry
from jobtop.views.base.dependencies import Dependency, any_change
from jobtop.views.base.fields import (
    JOB_FIELD_BY_RECORD,
    SOURCE_FIELD,
    WHOLE_ROW,
    FilterField,
    job_field,
    node_field,
    state_field,
)
from jobtop.views.base.labels import label_column
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort

R = TypeVar("R")
FieldSlices = Iterable[list[tuple[Any, ...]]]
"""Some fields of many rows: a tuple for each row, in slices that each take one short step to process."""
_SOURCE_WORDS = {
    **dict.fromkeys(("partition", "namespace", "pool", "class"), "queue"),
    **dict.fromkeys(("pod", "step", "task"), "process"),
    **dict.fromkeys(("worker", "machine"), "node"),
}
"""The headings that the bundled sources give. Options and the config name columns before any source has answered."""


class Selection(NamedTuple):
    """The clusters and jobs that a filter leaves, before any row is tested. A view makes its rows from this."""

    fleet: Fleet
    query: Query
    clusters: Sequence[Cluster]
    job_ids: Mapping[str, Collection[str]] | None
    """By source, the only jobs that can match; None for any."""

    def jobs_of(self, cluster: Cluster) -> list[Job]:
        """Return a cluster's selected jobs as a new list, which ingest cannot change while a listing reads it."""
        by_id = cluster.jobs.by_id
        if self.job_ids is None:
            return list(by_id.values())
        return [by_id[job_id] for job_id in self.job_ids[cluster.name] if job_id in by_id]

    def jobs(self) -> Iterator[Entry[Job]]:
        """Yield the selected jobs of all the selected clusters."""
        for cluster in self.clusters:
            # `map`, for speed: there may be 100,000.
            yield from map(Entry, repeat(cluster), self.jobs_of(cluster))

    def nodes(self) -> Iterator[Entry[Node]]:
        """Yield all the nodes of the selected clusters, from copies of their tables."""
        for cluster in self.clusters:
            yield from map(Entry, repeat(cluster), list(cluster.nodes.by_id.values()))


class EmptyReason(NamedTuple):
    """Why a view has no rows, and what to do about it. Each text is whole sentences."""

    summary: str
    """A few words, which are all that a pane of one line may have room for."""
    detail: str = ""
    advice: str = ""
    """`{action}` stands for that action's key, and backticks mark what to type. So it must hold no outside text."""


class DrillDown(NamedTuple):
    """What opening a row leads to: another view, narrowed by some terms."""

    view: "View[Any]"
    terms: Sequence[Term]
    label: str


class Grouping(Struct, Generic[R], frozen=True):
    """How a view's rows are made by filtering another view's rows and then grouping them. `grouped_view` builds one."""

    members: "View[Any]"
    """The view whose rows are grouped. A term that applies to it selects these, and any other term selects groups."""
    member_terms: Callable[[R], Sequence[Term]]
    """Returns the terms that select one row's members."""
    label: Callable[[R], str]
    """Names one row's group, on the screen that lists its members."""
    fields: Sequence[str] = ()
    """The columns or hidden fields to read from each member, two or more."""
    aggregate: Callable[[FieldSlices, Selection], Steps[list[R]]] | None = None
    """Turns those fields of the matching members into rows. Without it, the view's `rows_in_steps` reads them."""
    selects_groups: Callable[[Term], bool] = lambda term: False
    """Whether a term selects groups even though it would apply to the members, as one on a column of both does."""
    by: Column[Any] | None = None
    """The members' column whose values the view's `group` column holds, and whose heading it takes."""


@dataclass(eq=False)
class View(Generic[R]):
    """One table of the model, with rows of type `R`.

    It needs a name, columns, a key, and one of `rows`, `rows_in_steps`, `grouping` and `listing`. Everything else has a
    default that is correct for any view, if not the fastest.
    """

    name: str
    columns: Sequence[Column[R]]
    _: KW_ONLY
    aliases: Sequence[str] = ()
    """Other names by which a user may choose it, such as the title of its pane."""
    key: Callable[[R], Hashable]
    """Identifies a row as the table changes."""
    lasting_key: Callable[[R], Hashable] | None = None
    """Identifies a row across a reconnection too, where `key` does not."""
    ended_at: Callable[[R], float | None] = lambda row: None
    """Returns when a row's subject ended or happened, on its source's clock. None is one that is still going on."""

    # Where the rows come from.

    rows: Callable[[Selection], Iterable[R]] | None = None
    """Returns the rows, which are filtered and sorted afterwards."""
    has_lazy_rows: bool = False
    """Whether `rows` may be read a slice at a time while ingest goes on. It must then iterate only copies."""
    rows_in_steps: Callable[[Selection], Steps[Iterable[R]]] | None = None
    """In place of `rows`, for rows that take long to compute."""
    grouping: Grouping[R] | None = None
    listing: "Callable[[View[R], Query, Sort], Listing[R]] | None" = None
    """Makes a listing of its own, in place of the standard one."""
    read_fields: "Callable[[View[R], Fleet, Query, Sequence[str]], FieldSlices] | None" = None
    """Reads some fields of the matching rows without building the rows, for the views that group this one."""
    order: Callable[[R], str] | None = None
    """The default sort key. Without one, rows keep the order in which they were made."""
    total: Callable[[Sequence[R]], R] | None = None
    """Adds up some rows, of which there is at least one, for the last line of its table on screen."""

    # What it depends on.

    depends_on: Dependency = any_change
    """Changes whenever the rows would. Naming less than everything saves rebuilding a big table."""
    scope: Scope | None = None
    """The scope that must have been read from a source. None if any will do."""
    stale_with: Scope | None = None
    """For a view that any scope will do for, one whose outage still makes most of its rows stale."""
    is_complete_after_sync: bool = True
    """Whether one sync gives all that the rows are made of. If not, they cover only the time that jobtop has read."""

    # The filter.

    is_filtered: bool = True
    """False for a summary of whole clusters, which only `source:` narrows."""
    filter_fields: Sequence[FilterField] = ()
    """Fields with a meaning of their own. Any column is a field; `source`, `job`, `node` and `state` have defaults."""
    field_aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names that a filter or an option may use for a column, and that column's id."""
    unshared_aliases: Mapping[str, str] = field(default_factory=dict)
    """The same, for names that mean another view's field in a filter that serves several."""
    hidden_fields: Mapping[str, Callable[[R], Any]] = field(default_factory=dict)
    """Values that its filter fields test and that are no column."""
    labels_from: str | None = None
    """The type of event whose labels its `labels_column` holds. With it, every `label.NAME` is a column too."""

    # What it says to the reader.

    summary: str = ""
    """What it shows, in one line for the help and the command palette."""
    needs_error_lines: bool = False
    """Whether its rows quote failed jobs' logs, which an export must then read first."""
    keywords: str = ""
    """Other words that should find it in the command palette, with spaces between."""
    why_empty: Callable[[Selection], EmptyReason] | None = None
    """Explains having no rows while no filter hides any. By default, none were reported."""
    title: str = ""
    """The heading of its pane. By default, its name."""
    row_title: str = ""
    """The heading of one row's details. By default, its name."""
    noun: tuple[str, str] = ("row", "rows")
    """What a row is, singular and plural."""
    notes: Callable[[Fleet, Sequence[R]], Iterable[str]] = lambda fleet, rows: ()
    """What a reader of these rows must know, such as that the baseline has nothing to compare them with."""
    limit_notes: Callable[[Fleet], Iterable[str]] | None = None
    """Says which rows are missing because of a bound. By default, a grouped view says what its members do."""
    baseline_problem: Callable[[Baseline], str | None] = lambda baseline: None
    """Says why a baseline is of no use to this view, if that should stop an export."""

    def __post_init__(self) -> None:
        if not (self.rows or self.rows_in_steps or self.grouping or self.listing):
            raise TypeError(f"the view {self.name} needs rows, rows_in_steps, grouping or listing")
        self.title = self.title or self.name.capitalize()
        self.row_title = self.row_title or self.name.capitalize()
        if self.members is not None:
            self.scope = self.scope or self.members.scope
            self.is_complete_after_sync = self.is_complete_after_sync and self.members.is_complete_after_sync
            self.limit_notes = self.limit_notes or self.members.limit_notes

    @property
    def members(self) -> "View[Any] | None":
        """The view whose rows this one groups, if any."""
        return self.grouping.members if self.grouping else None

    @property
    def compares_with_baseline(self) -> bool:
        """Whether `--baseline` fills some of its columns."""
        return any(column.is_comparison for column in self.columns)

    def drill_down(self, row: R) -> DrillDown | None:
        """Return what opening a row leads to. None leaves that to the screen."""
        if self.grouping is None:
            return None
        return DrillDown(self.grouping.members, self.grouping.member_terms(row), self.grouping.label(row))

    def find_column(self, column_id: str) -> Column[R] | None:
        """Return the column with this id, if there is one."""
        if self.labels_from and (name := label_name(column_id)) is not None:
            return label_column(self._columns_by_field["labels"], name)
        return next((column for column in self.columns if column.id == column_id), None)

    def column(self, column_id: str) -> Column[R]:
        """Return the column that a user named, as in a filter, or raise ValueError with a suggestion."""
        name = parse_field(column_id.strip())
        column = self.find_column(name) or self.column_for(name, is_shared=False)
        if column is None and (thing := _SOURCE_WORDS.get(name) or _SOURCE_WORDS.get(name.removesuffix("s"))):
            column = self.column_for(thing)
        if column is None or not name:
            ids = [column.id for column in self.columns] + (["label.NAME"] if self.labels_from else [])
            raise ValueError(f"{self.name} has no column {column_id!r}; {suggest(column_id, ids)}")
        return column

    def column_for(self, field_name: str, *, is_shared: bool = True) -> Column[R] | None:
        """Return the column that a filter's field names: by its heading, or its id with or without the unit."""
        if label_name(field_name) is not None:
            return self.find_column(field_name)
        if not is_shared:
            field_name = self.unshared_aliases.get(field_name, field_name)
        return self._columns_by_field.get(self.field_aliases.get(field_name, field_name))

    def filter_field(self, field_name: str) -> FilterField | None:
        """Return the declared or default meaning of a filter's field, if it is more than a column."""
        return self._filter_fields.get(self.field_aliases.get(field_name, field_name))

    def getter(self, field_name: str) -> Callable[[R], Any]:
        """Return how to read a column or hidden field from a row."""
        if field_name == WHOLE_ROW:
            return lambda row: row
        if field_name in self.hidden_fields:
            return self.hidden_fields[field_name]
        return (self.find_column(field_name) or self.column(field_name)).value

    @cached_property
    def _columns_by_field(self) -> dict[str, Column[R]]:
        columns: dict[str, Column[R]] = {}
        # `gc` could be gc_s or gc_percent; the one titled GC is the one that people see.
        for column in sorted(self.columns, key=lambda column: column.priority):
            columns.setdefault(column.id, column)
            columns.setdefault(column.short_name, column)
        for column in sorted(self.columns, key=lambda column: column.priority):
            columns.setdefault(parse_field(column.title), column)
        if "nodes" in columns:
            columns.setdefault("node", columns["nodes"])  # The parser reads `nodes` as `node`.
        return columns

    @cached_property
    def _filter_fields(self) -> dict[str, FilterField]:
        has_source = self.find_column("source") is not None
        defaults = [job_field("job", has_source=has_source) if self.find_column("job") else JOB_FIELD_BY_RECORD]
        if has_source:
            defaults.append(SOURCE_FIELD)
        node = self.column_for("node")
        if node is not None and node.unit.is_text:
            defaults.append(node_field(node.id))
        if self.find_column("state") is not None:
            # A value that any view accepts is valid, so without this check no view would explain a mistyped state.
            defaults.append(state_field())
        return {each.name: each for each in (*defaults, *self.filter_fields)}
