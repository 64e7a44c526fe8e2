"""The `changes` view."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import repeat
from operator import attrgetter

from jobtop.model.boundedlog.masks import Match
from jobtop.model.changes import first_time_of, is_notable
from jobtop.model.cluster import Cluster
from jobtop.model.failures import FAILED_NODE_STATES
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Change, replace
from jobtop.query.matchers import match_any, match_field, state_test
from jobtop.query.terms import Term
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_time
from jobtop.views.base.columns import NODE_NAMES, SOURCE, TEXT, TIME, Column, Entry, record_column
from jobtop.views.base.dependencies import per_cluster
from jobtop.views.base.fields import (
    WHOLE_ROW,
    condition_field,
    job_field,
    job_names,
    node_state_words,
    spelled_out,
    state_field,
)
from jobtop.views.base.notes import eviction_notes
from jobtop.views.base.view import EmptyReason, Selection, View


def nodes_of(change: Change) -> tuple[str, ...] | None:
    """Return the node that changed, or those on which the job or process ran."""
    return (change.id,) if change.kind == "node" else change.nodes


def is_failure(change: Change) -> bool:
    """Return whether a job or process failed, or a node went down or was lost."""
    if change.kind == "node":
        return change.new_state in FAILED_NODE_STATES
    return change.cause is not None or (change.kind == "job" and change.new_state == "failed")


def _rows(selection: Selection) -> Iterator[Entry[Change]]:
    for cluster in selection.clusters:
        yield from map(Entry, repeat(cluster), cluster.changes.after(0))


def _lasting_key(entry: Entry[Change]) -> Hashable:
    """Return what a change says. A relay sends its changes again after a reconnection, and they get new numbers."""
    change = entry.record
    subject = entry.cluster.name, change.kind, change.job, change.id, change.nodes
    return subject, first_time_of(change), change.old_state, change.new_state, change.reason


def _compile_state(term: Term, fleet: Fleet) -> Match | None:
    """Match the new state, in jobtop's words or a source's. A source's word for a failure is its cause."""
    from jobtop.views.syntax import JOB_STATE_CODES

    is_named = state_test(replace(term, values=(*term.values, *spelled_out(term, JOB_STATE_CODES).values)))
    node_states = {state for word, state in node_state_words(term, fleet).items() if is_named(word)}

    def is_failure_named(entry: Entry[Change]) -> bool:
        return entry.record.new_state == "failed" and is_named(entry.record.cause or "")

    by_state = match_field("new_state", lambda state: state in node_states or is_named(state))
    return match_any([by_state, match_field(WHOLE_ROW, is_failure_named)])


def relayed_since(cluster: Cluster) -> float | None:
    """Return since when a live relay knows a cluster's changes. Its viewers cannot tell when it last started."""
    return cluster.changes.known_since if cluster.first_relays and not cluster.is_from_file else None


def _notes(fleet: Fleet, rows: Sequence[Entry[Change]]) -> Iterator[str]:
    for cluster in fleet.clusters.values():
        if (since := relayed_since(cluster)) is not None:
            note = f"changes are known since {format_time(since)}; if the relay records, --at gives earlier ones"
            yield note if len(fleet.clusters) == 1 else f"{sanitize(cluster.name)}: {note}"


def _why_empty(selection: Selection) -> EmptyReason:
    detail = "Each new state of a node, job or process shows here, from when its source was first read."
    if starts := [(since, each.clock.now) for each in selection.clusters if (since := relayed_since(each))]:
        advice = "If the relay records, {go_to_time} goes back to earlier ones."
        return EmptyReason(f"Nothing has changed since {format_time(*max(starts))}.", detail, advice)
    return EmptyReason("Nothing has changed.", detail)


CHANGES: View[Entry[Change]] = View(
    "changes",
    [
        SOURCE,
        record_column("time", "TIME", TIME, 1),
        record_column("kind", "KIND", TEXT, 3),
        record_column("id", "ID", TEXT, 1),
        record_column("job", "JOB", TEXT, 4),
        Column("nodes", "NODES", NODE_NAMES, lambda entry: nodes_of(entry.record), 4, is_recorded=True),
        record_column("old_state", "FROM", TEXT, 2),
        record_column("new_state", "TO", TEXT, 1),
        record_column("reason", "REASON", TEXT, 1),
    ],
    key=lambda entry: (entry.cluster.name, entry.record.seq),
    lasting_key=_lasting_key,
    ended_at=attrgetter("record.time"),
    rows=_rows,
    has_lazy_rows=True,
    order=lambda entry: f"{entry.record.time:019.6f}",
    depends_on=per_cluster(lambda cluster: cluster.changes.version),
    is_complete_after_sync=False,
    filter_fields=[
        job_field("job", job_names),
        state_field(_compile_state),
        condition_field({"failed": match_field("change", is_failure), "trouble": match_field("change", is_notable)}),
    ],
    field_aliases={"from": "old_state", "to": "new_state"},
    hidden_fields={"change": attrgetter("record")},
    summary="Each new state of a node, job or process, with its time",
    keywords="events history happened",
    why_empty=_why_empty,
    row_title="Change",
    noun=("change", "changes"),
    notes=_notes,
    limit_notes=eviction_notes("changes"),
)
