"""The `nodes` view."""

from collections.abc import Iterator
from functools import cache
from operator import attrgetter

from jobtop.model.boundedlog.masks import Match
from jobtop.model.exchanges.tracker import seconds_between
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import NODE_STATES, Node, replace
from jobtop.query.matchers import match_among, match_any, match_field, state_test
from jobtop.query.terms import Term
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import AGE, FLAG, NAMES, NUMBER, SIZE, SOURCE, TEXT, TIME, Column, Entry, record_column
from jobtop.views.base.dependencies import JOB_AND_PROCESS_TABLES, NODE_TABLES
from jobtop.views.base.fields import (
    SHOWN_JOB_STATES,
    condition_field,
    job_field,
    node_field,
    node_state_words,
    nodes_running,
    spelled_out,
    state_field,
    without_words_for,
    words_beyond,
)
from jobtop.views.base.labels import labels_column
from jobtop.views.base.notes import eviction_notes, no_nodes
from jobtop.views.base.view import Selection, View
from jobtop.views.gpu_types import GPU_TYPE_FIELD, node_gpu_type
from jobtop.views.states import state_name


def _time_in_state_s(entry: Entry[Node]) -> float | None:
    node = entry.record
    since = node.seen_changed if node.since is None else node.since
    return None if since is None else seconds_between(since, entry.cluster.clock.now)


def _compile_state(term: Term, fleet: Fleet) -> Match | None:
    """Match the node states that a term names, by jobtop's word or by a source's own."""
    known = node_state_words(term, fleet)
    matches = []
    if words_beyond(term, known).values:
        from jobtop.views import syntax

        of_jobs = (*SHOWN_JOB_STATES, *syntax.JOB_STATE_CODES, *syntax.JOB_STATE_CODES.values())
        term = spelled_out(without_words_for(term, of_jobs, known), syntax.NODE_STATE_CODES)
        if not term.values:
            return None
        is_in_detail = state_test(words_beyond(term, known))
        matches.append(
            match_field("detail", cache(lambda text: any(map(is_in_detail, (text, *syntax.node_detail_words(text))))))
        )
    is_named = state_test(term)
    return match_any([match_among("state", [state for word, state in known.items() if is_named(word)]), *matches])


def _describe_state(entry: Entry[Node]) -> str:
    return state_name([entry.cluster], entry.record.state)


def _shown_states(fleet: Fleet) -> Iterator[str]:
    return (state_name(list(fleet.clusters.values()), state).replace(" ", "_") for state in NODE_STATES)


NODES: View[Entry[Node]] = View(
    "nodes",
    [
        SOURCE,
        record_column("id", "NODE", TEXT, 1),
        Column("state", "STATE", TEXT, attrgetter("record.state"), 1, describe=_describe_state, is_recorded=True),
        Column("for_s", "FOR", AGE, _time_in_state_s, 2, is_derived=True),
        record_column("since", "SINCE", TIME),
        record_column("detail", "DETAIL", TEXT, 3),
        record_column("groups", "GROUPS", NAMES, 4),
        record_column("locked", "LOCKED", FLAG, 4),
        record_column("cpus_used", "CPUS USED", NUMBER, 3),
        record_column("cpus", "CPUS", NUMBER, 3),
        record_column("gpus_used", "GPUS USED", NUMBER, 5),
        record_column("gpus", "GPUS", NUMBER, 5),
        record_column("memory_used_bytes", "MEM USED", SIZE, 6),
        record_column("memory_bytes", "MEMORY", SIZE, 6),
        record_column("reason", "REASON", TEXT, 1, is_reason=True),
        labels_column(lambda entry: entry.record.labels),
        Column("gpu_type", "GPU TYPE", TEXT, node_gpu_type, 5, is_recorded=True),
        record_column("schedulable", "SCHEDULABLE", FLAG, 5),
        record_column("closed_groups", "CLOSED GROUPS", NAMES, 6),
    ],
    key=lambda entry: (entry.cluster.name, entry.record.id),
    rows=Selection.nodes,
    has_lazy_rows=True,
    order=lambda entry: f"{entry.cluster.name}\0{natural_key(entry.record.id)}",
    depends_on=NODE_TABLES,
    scope="nodes",
    filter_fields=[
        # Which nodes a job runs on is known only from the job and its processes.
        replace(job_field("id", nodes_running), depends_on=JOB_AND_PROCESS_TABLES, scope="jobs"),
        node_field("id"),
        state_field(_compile_state, _shown_states),
        GPU_TYPE_FIELD,
        condition_field({"locked": match_field("locked", bool)}),
    ],
    field_aliases={"group": "groups", "partition": "groups"},
    labels_from="node",
    summary="Each node, with its state, reason, CPUs, GPUs and memory",
    keywords="host machine worker sinfo drain",
    why_empty=no_nodes,
    row_title="Node",
    noun=("node", "nodes"),
    limit_notes=eviction_notes("nodes"),
)
