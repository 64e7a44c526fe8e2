"""Bursts: many like changes at about one time, such as an array's tasks ending, which the screen shows as one line."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from jobtop.model.boundedlog.masks import ObjectBlock, apply_mask
from jobtop.model.changes import is_notable
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Change
from jobtop.query.terms import Query
from jobtop.text.plurals import pluralize
from jobtop.timing.steps import Steps, in_slices, run_steps
from jobtop.views.base.columns import Entry
from jobtop.views.base.dependencies import per_cluster
from jobtop.views.base.filters import compile_filter, selection_for
from jobtop.views.base.listing import Listing
from jobtop.views.base.sorting import Sort, sort_in_steps, sort_key
from jobtop.views.base.standard_listing import stamp_of
from jobtop.views.base.view import DrillDown, Selection, View
from jobtop.views.changes.view import CHANGES

MIN_BURST = 4
MAX_GAP_S = 30
"""The longest time between two changes of a burst. It is more than a poll takes to come round."""
MAX_SPAN_S = 300


class Burst(Entry[Change], frozen=True, gc=False):
    """A row that stands for several changes. Its record is the one that was seen last."""

    group: "Group"


class Group:
    """Like changes that came close together. It is a burst once there are `MIN_BURST` of them."""

    __slots__ = ("changes", "cluster", "first_time", "ids", "last_time", "old_states", "reasons", "rows")

    def __init__(self, cluster: Cluster, time: float) -> None:
        self.cluster = cluster
        self.first_time = self.last_time = time
        self.changes: list[Change] = []
        self.ids: set[str] = set()
        self.old_states: set[str | None] = set()
        self.reasons: Counter[str] = Counter()
        self.rows: list[Entry[Change]] = []

    def accepts(self, time: float) -> bool:
        """Return whether a like change at this time belongs here."""
        is_near = self.first_time - MAX_GAP_S <= time <= self.last_time + MAX_GAP_S
        return is_near and max(time, self.last_time) - min(time, self.first_time) <= MAX_SPAN_S

    def add(self, entry: Entry[Change]) -> None:
        """Add a change, and bring `rows` up to date."""
        change = entry.record
        self.first_time, self.last_time = min(change.time, self.first_time), max(change.time, self.last_time)
        self.changes.append(change)
        self.ids.add(change.id)
        self.old_states.add(change.old_state)
        if reason := _cause_of(change) or change.reason:
            self.reasons[reason] += 1
        self.rows = [*self.rows, entry] if len(self.changes) < MIN_BURST else [Burst(self.cluster, change, self)]


def burst_key(change: Change) -> Hashable:
    """Return what the changes of one burst have in common. Their old states may differ."""
    owner = change.job if change.kind == "process" else change.parent
    return change.kind, owner, change.new_state, _cause_of(change) is None, is_notable(change)


def _cause_of(change: Change) -> str | None:
    """Return why a job or process failed. A node's `cause` is about the state that it left."""
    return None if change.kind == "node" else change.cause


class BurstListing(Listing[Entry[Change]]):
    """The changes that match, with each burst as one row. An update reads only those that are new."""

    def __init__(self, view: View[Entry[Change]], query: Query, sort: Sort) -> None:
        super().__init__(view.key, query, sort)
        self._groups: list[Group] = []
        self._open: dict[Hashable, Group] = {}
        """The latest group of each source and `burst_key`."""
        self._read_to: dict[str, int] = {}
        self._basis: Hashable = None
        """Changes when the groups must be made anew."""

    def rows_for_export(self, fleet: Fleet) -> Sequence[Entry[Change]]:
        """Return every change, since a file needs no folding."""
        entries = [Entry(group.cluster, change) for group in self._groups for change in group.changes]
        return run_steps(self._sorted(sorted(entries, key=_time_order)))

    def _notes_on_rows(self, fleet: Fleet) -> Iterable[str]:
        return CHANGES.notes(fleet, self.rows)

    def _stamp_of(self, fleet: Fleet) -> Hashable:
        return stamp_of(CHANGES, fleet, self.query, self.sort)

    def _select(self, fleet: Fleet) -> Steps[Sequence[Entry[Change]]]:
        if self._basis != (basis := stamp_of(_REWRITES, fleet, self.query, Sort())):
            self._groups, self._open, self._read_to, self._basis = [], {}, {}, basis
        match = compile_filter(CHANGES, fleet, self.query)
        for cluster in selection_for(fleet, self.query).clusters:
            for changes in in_slices(cluster.changes.after(self._read_to.get(cluster.name, 0))):
                entries = [Entry(cluster, change) for change in changes]
                self._add(
                    entries if match is None else apply_mask(entries, match(ObjectBlock(entries, CHANGES.getter)))
                )
                self._read_to[cluster.name] = changes[-1].seq
                yield
        return (yield from self._sorted(sorted([row for group in self._groups for row in group.rows], key=_time_order)))

    def _add(self, entries: Iterable[Entry[Change]]) -> None:
        for entry in entries:
            key, time = (entry.cluster.name, burst_key(entry.record)), entry.record.time
            group = self._open.get(key)
            if group is None or not group.accepts(time):
                group = self._open[key] = Group(entry.cluster, time)
                self._groups.append(group)
            group.add(entry)

    def _sorted(self, rows: list[Entry[Change]]) -> Steps[list[Entry[Change]]]:
        if self.sort.column is not None:
            return (yield from sort_in_steps(rows, sort_key(self.sort.column), is_reversed=self.sort.is_reversed))
        return rows[::-1] if self.sort.is_reversed else rows


def members_of(burst: Burst) -> DrillDown:
    """Return a table of one burst's changes, which follows the model as any other does."""
    source, key, group = burst.cluster.name, burst_key(burst.record), burst.group
    first_seq, last_seq = group.changes[0].seq, burst.record.seq

    def rows(selection: Selection) -> Iterator[Entry[Change]]:
        for cluster in selection.clusters:
            changes = cluster.changes.after(first_seq - 1) if cluster.name == source else []
            yield from [Entry(cluster, each) for each in changes if each.seq <= last_seq and burst_key(each) == key]

    return DrillDown(replace(CHANGES, rows=rows), (), pluralize(len(group.changes), *CHANGES.noun))


def _key_of(row: Entry[Change]) -> Hashable:
    """Identify a burst by its first change, so that the cursor stays on it as it grows."""
    return row.cluster.name, (row.group.changes[0] if isinstance(row, Burst) else row.record).seq


_time_order = attrgetter("record.time", "record.seq")
_REWRITES = replace(CHANGES, depends_on=per_cluster(lambda cluster: cluster.changes.rewrites))
"""Depends on all that `CHANGES` does, but for the log's growth."""
BURSTS: View[Entry[Change]] = replace(CHANGES, listing=BurstListing, key=_key_of)
