"""The Changes pane."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import inf

from jobtop.model.changes import is_notable
from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Change
from jobtop.query.terms import Query, exactly
from jobtop.text.noderange import fold_names
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_time
from jobtop.timing.steps import run_steps
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import Destination, Navigate, OneJob, OtherPane, PastMoment, RowsOfView
from jobtop.ui.panes.following import FollowingTable
from jobtop.ui.styled_text import Line, Span
from jobtop.views.base.columns import UNKNOWN, Column, Entry
from jobtop.views.base.view import View
from jobtop.views.base.words import word_for
from jobtop.views.changes.bursts import BURSTS, Burst, members_of
from jobtop.views.changes.view import CHANGES, is_failure, relayed_since
from jobtop.views.failures import count_causes
from jobtop.views.nodes import NODES
from jobtop.views.outages import Victim, find_victims, name_victims

_SHOWN_COLUMNS = ("source", "time", "id", "new_state", "reason")
"""Each but the first two says more here than in an export, and so stands for the other columns too."""
_MOST_NODES_FOLDED = 500
_FIRST_LISTING_S = 10
"""A recording that starts no longer than this before the first listing has no earlier changes."""


class ChangesTable(FollowingTable[Entry[Change]]):
    """The change log, with a line for each change or burst. With `view`, it lists a burst's changes one by one."""

    HINTS = ("open", "go_to_change", "details")
    HEADER_LINES = 0
    view = BURSTS

    def __init__(self, context: UiContext, view: View[Entry[Change]] = BURSTS) -> None:
        self.view = view
        super().__init__(context, id="changes")
        self._victims: dict[str, tuple[Hashable, dict[str, list[Victim]]]] = {}
        """By source: what they were found from, and the victims by node."""

    def destination_of(self, row: Entry[Change]) -> Destination:
        """Return a burst's changes, or else the node, job or process that changed."""
        from jobtop.views.processes import PROCESSES

        source, change = row.cluster.name, row.record
        if isinstance(row, Burst):
            return RowsOfView(*members_of(row))
        if change.job is None:
            return RowsOfView(NODES, [exactly("source", source), exactly("node", change.id)], self._subject(row))
        if change.job not in row.cluster.jobs.by_id:
            return self.details_of(row)
        if change.kind == "job":
            return OneJob(source, change.job)
        return OneJob(source, change.job, OtherPane(PROCESSES, Query(), row_key=(source, change.job, change.id)))

    def go_to_current_change(self) -> None:
        """Go to the time of the row under the cursor, once the rows are ready. A burst has happened when it is over."""

        def go() -> None:
            if (row := self.current_row()) is not None and self.is_current and self.screen.is_active:
                time = row.group.last_time if isinstance(row, Burst) else row.record.time
                self.post_message(Navigate(PastMoment(time, row.cluster.name, row.record)))

        self._updater.after_switch(go)

    def default_columns(self) -> Sequence[Column[Entry[Change]]]:
        return [CHANGES.column(column_id) for column_id in _SHOWN_COLUMNS]

    def rows_note(self) -> Line:
        """Say since when a relay's changes are known, and how to go further back if that is possible."""
        starts = [(since, each.clock.now) for each in self.clusters if (since := relayed_since(each))]
        if not starts:
            return []
        since, now = max(starts)
        text = f"known since {format_time(since, now)}"
        if self.context.playback.start < since - _FIRST_LISTING_S:
            return [(f"{text}; {self.context.key_label('go_to_time')} goes further back", "warning")]
        return [(text, "muted")]

    def row_mark(self, row: Entry[Change]) -> Span:
        if is_failure(row.record):
            return ("✕", "error")
        return ("▲", "warning") if row.record.kind != "node" and is_notable(row.record) else (" ", "text")

    def cell_role(self, column: Column[Entry[Change]], row: Entry[Change]) -> str:
        if column.id == "time":
            return "muted"
        return self.row_mark(row)[1] if column.id == "new_state" else "text"

    def cell_text(self, column: Column[Entry[Change]], row: Entry[Change]) -> str:
        match column.id:
            case "id":
                return sanitize(self._subject(row))
            case "new_state":
                return sanitize(_transition(row))
            case "reason":
                return sanitize(self._reason(row))
        return super().cell_text(column, row)

    def text_to_copy(self) -> str | None:
        row = self.current_row()
        return None if row is None else "\t".join(self.cell_text(slot.column, row) for slot in self.slots)

    def detail_fields(self, row: Entry[Change]) -> dict[str, str]:
        if not isinstance(row, Burst):
            return super().detail_fields(row)
        return {
            "from": format_time(row.group.first_time),
            "to": format_time(row.group.last_time),
            "what": sanitize(self._subject(row)),
            "change": sanitize(_transition(row)),
            "reasons": sanitize(self._reason(row)),
        }

    def _subject(self, row: Entry[Change]) -> str:
        """Name what changed, as in `node n04` or `500 tasks of 24`."""
        change = row.record
        if change.kind == "job":
            noun, owner = (("task", "tasks") if change.parent else ("job", "jobs")), change.parent
        else:
            noun, owner = word_for(change.kind, [row.cluster]), change.job
        if isinstance(row, Burst) and len(row.group.ids) > 1:
            return pluralize(len(row.group.ids), *noun) + (f" of {owner}" if owner else "")
        # The id of a task, and that of a pod, has its owner's in it.
        is_clear = owner is None or owner.rpartition("/")[2] in change.id
        name = f"{noun[0]} {change.id}" + ("" if is_clear else f" of {owner}")
        return f"{name}, {len(row.group.changes):,} times" if isinstance(row, Burst) else name

    def _reason(self, row: Entry[Change]) -> str:
        """Give the reason or the commonest ones, and for failed nodes the jobs that were running there."""
        changes = row.group.changes if isinstance(row, Burst) else [row.record]
        reason = row.record.reason or ""
        if isinstance(row, Burst) and (reasons := row.group.reasons):
            reason = next(iter(reasons)) if [*reasons.values()] == [len(changes)] else count_causes(reasons)
        if row.record.kind != "node" or not is_failure(row.record):
            return reason
        if isinstance(row, Burst) and 1 < len(row.group.ids) <= _MOST_NODES_FOLDED:
            reason = ": ".join(filter(None, (fold_names(row.group.ids), reason)))
        jobs = self._jobs_hit_by(row.cluster, changes)
        if not jobs:
            return reason
        running = f"{'it was' if len(changes) == 1 else 'they were'} running {name_victims(jobs)}"
        return "; ".join(filter(None, (reason, running)))

    def _jobs_hit_by(self, cluster: Cluster, changes: Sequence[Change]) -> set[str]:
        basis = (cluster, *cluster.changes.notable[-1:])
        if cluster.name not in self._victims or self._victims[cluster.name][0] != basis:
            by_node = defaultdict(list)
            for victims in run_steps(find_victims(cluster)).values():
                for victim in victims:
                    by_node[victim.outage.node].append(victim)
            self._victims[cluster.name] = (basis, by_node)
        return {
            victim.run.job
            for change in changes
            for victim in self._victims[cluster.name][1].get(change.id, ())
            if (victim.outage.since or 0) <= change.time <= (victim.outage.until or inf)
        }


def _transition(row: Entry[Change]) -> str:
    """Write the old and the new state, a node's in its source's own words. What has just appeared is `new`.

    A burst from several states gives only the new one.
    """
    change = row.record
    words = row.cluster.state_names if change.kind == "node" else {}
    old, new = (words.get(state, state) if state else None for state in (change.old_state, change.new_state))
    if isinstance(row, Burst) and len(row.group.old_states) > 1:
        return f"→ {new or UNKNOWN}"
    return f"{old or 'new'} → {new or UNKNOWN}"
